"""From a job's settings to a binary classifier."""

from contextlib import suppress
from typing import Any

from unflip.learners.auto import AutoClassifier
from unflip.learners.classifier import BinaryClassifier
from unflip.options.declaring import mention
from unflip.options.settings import Settings


def auto(settings: Settings) -> BinaryClassifier:
    return AutoClassifier(**_shared(settings))


def unbiased(settings: Settings) -> BinaryClassifier:
    from unflip.learners.linear.unbiased import UnbiasedClassifier

    return _descending(UnbiasedClassifier, settings)


def weighted(settings: Settings) -> BinaryClassifier:
    from unflip.learners.linear.weighted import WeightedClassifier

    return _descending(WeightedClassifier, settings)


def plain(settings: Settings) -> BinaryClassifier:
    """The default learner, or Algorithm 1 if it has settings, with no correction."""
    return (unbiased if _descent(settings) else auto)(settings)


def _descending(kind: type[BinaryClassifier], settings: Settings) -> BinaryClassifier:
    shared = _shared(settings)
    schema, model = shared.pop("schema"), kind(**shared, **_descent(settings))
    model._read_as(None, None, schema)
    return model


def _shared(settings: Settings) -> dict[str, Any]:
    noise = (0.0, 0.0) if settings.learner == "plain" else tuple(settings.rates or ()) or "auto"
    names = "utility", "kernel", "seed", "schema"
    return {"noise": noise, **{name: getattr(settings, name) for name in names}}


def _descent(settings: Settings) -> dict[str, Any]:
    changed = settings.changed()
    own = {name: changed[name] for name in ("loss", "step", "radius", "horizon") if name in changed}
    if "step" in own and not own["step"].isalpha():
        with suppress(ValueError):
            return {**own, "step": float(own["step"])}
        raise ValueError(
            f"{mention('step')} {own['step']}: give adaptive, paper, anytime or a number."
        )
    return own
