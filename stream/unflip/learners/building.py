"""From a job's settings to a binary classifier."""

from contextlib import suppress
from typing import Any

from unflip.learners.auto import AutoClassifier
from unflip.learners.classifier import BinaryClassifier
from unflip.options.declaring import mention
from unflip.options.settings import Settings


def auto(settings: Settings) -> BinaryClassifier:
    return AutoClassifier(**_shared(settings), trees=settings.trees)


def unbiased(settings: Settings) -> BinaryClassifier:
    from unflip.learners.linear.unbiased import UnbiasedClassifier

    return UnbiasedClassifier(**_shared(settings), **_descent(settings))


def weighted(settings: Settings) -> BinaryClassifier:
    from unflip.learners.linear.weighted import WeightedClassifier

    return WeightedClassifier(**_shared(settings), **_descent(settings))


def plain(settings: Settings) -> BinaryClassifier:
    """The default learner, or Algorithm 1 if it has settings, with no correction."""
    if _descent(settings) and settings.trees == "on":
        raise ValueError(f"{mention('trees')} on does not go with Algorithm 1's settings.")
    return (unbiased if _descent(settings) else auto)(settings)


def retune(model: BinaryClassifier, settings: Settings) -> None:
    """Let a model that was restored under its saved settings go on under these."""
    model.noise, model.utility = _shared(settings)["noise"], settings.utility
    if isinstance(model, AutoClassifier):
        model.trees = settings.trees
    elif settings.trees == "on":
        raise ValueError(f"{mention('trees')} on needs {mention('learner')} auto.")


def _shared(settings: Settings) -> dict[str, Any]:
    if settings.noise.lower().endswith((".json", ".csv")):
        raise ValueError(f"{mention('noise')} {settings.noise}: a binary job takes two rates.")
    noise = tuple("auto" if rate is None else rate for rate in settings.known_rates or ()) or "auto"
    noise = (0.0, 0.0) if settings.learner == "plain" else noise
    names = "utility", "kernel", "seed", "schema"
    return {"noise": noise, **{name: getattr(settings, name) for name in names}}


def _descent(settings: Settings) -> dict[str, Any]:
    changed = settings.changed()
    own = {
        name: it for name, it in changed.items() if name in ("loss", "step", "radius", "horizon")
    }
    if "step" in own and not own["step"].isalpha():
        with suppress(ValueError):
            return {**own, "step": float(own["step"])}
        raise ValueError(
            f"{mention('step')} {own['step']}: give adaptive, paper, anytime or a number."
        )
    return own
