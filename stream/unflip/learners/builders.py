"""From a job's options to its model. Each kind of model is imported only when a job needs it."""

from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from typing import TYPE_CHECKING, Any, TypeVar

from unflip.options.classes import is_matrix_file
from unflip.options.declaring import mention
from unflip.options.learner import parse_noise
from unflip.options.settings import Settings
from unflip.schema import Roles, Schema
from unflip.wording import listing
from unflip_records.errors import InputError

if TYPE_CHECKING:
    from river.base import Classifier

    from unflip.learners.arguments import Noise
    from unflip.learners.classes.classifier import MultiClassClassifier
    from unflip.learners.classifier import BinaryClassifier
    from unflip.learners.nmld.minibatch import MiniBatchNMLD
    from unflip.learners.outside.base import ModelSource, Watcher

Model = TypeVar("Model")


def from_options(builder: Callable[..., Model]) -> Callable[[Settings], Model]:
    """Call `builder` with just the settings that its parameters name."""
    names = signature(builder).parameters
    return lambda settings: builder(**{name: getattr(settings, name) for name in names})


@from_options
def binary(
    learner: str,
    noise: str | None,
    utility: str,
    kernel: str,
    seed: int,
    trees: str,
    loss: str | None,
    step: str | None,
    radius: float | None,
    horizon: int | None,
    schema: Schema,
) -> "BinaryClassifier":
    """A binary classifier. The plain one is the default, or Algorithm 1 if it has its settings."""
    shared = _given(utility=utility, kernel=kernel, seed=seed, schema=schema)
    shared["noise"] = _binary_noise(learner, noise)
    descent = _given(loss=loss, step=step and _step(step), radius=radius, horizon=horizon)
    if learner == "auto" or (learner == "plain" and not descent):
        from unflip.learners.classifier import AutoClassifier

        return AutoClassifier(**shared, trees=trees)
    if trees == "on":
        raise ValueError(f"{mention('trees')} on does not go with Algorithm 1's settings.")
    from unflip.learners.linear.classifiers import UnbiasedClassifier, WeightedClassifier

    kind = WeightedClassifier if learner == "weighted" else UnbiasedClassifier
    return kind(**shared, **descent)


@from_options
def classes(
    learner: str, noise: str | None, trees: str, seed: int, inject: str | None, schema: Schema
) -> "MultiClassClassifier":
    """A multi-class classifier. A matrix file is left to the target: a resume needs none."""
    from unflip.learners.classes.classifier import MultiClassClassifier

    noise = noise or "auto"
    if learner == "plain" and noise != "auto":
        raise ValueError(f"{mention('learner')} plain takes no {mention('noise')} for classes.")
    _check_classes(noise, inject, schema.roles)
    return MultiClassClassifier(None if learner == "plain" else "auto", trees, seed, schema=schema)


def _check_classes(noise: str | None, inject: str | None, roles: Roles) -> None:
    if noise not in (None, "auto") and not is_matrix_file(noise):
        raise ValueError(
            f"{mention('noise')} {noise} is for binary labels, and this job is "
            f"multi-class. Name the positive class with {mention('positive')}, or give a matrix in "
            "a .json or .csv file."
        )
    for first, second, are_both_given in (
        ("votes", "labeller", roles.votes and roles.labeller),
        ("votes", "label", roles.votes and roles.label != ("label",)),
        ("votes", "inject", roles.votes and inject),
        ("labeller", "inject", roles.labeller and inject),
    ):
        if are_both_given:
            raise ValueError(f"give {mention(first)} or {mention(second)}, not both.")


@from_options
def label_sets(
    learner: str, noise: str | None, batch_size: int | None, half_life: float | None, schema: Schema
) -> "MiniBatchNMLD":
    """A multi-label classifier: the default, or NMLD alone."""
    from unflip.learners.label_sets.classifier import MultiLabelClassifier
    from unflip.learners.nmld.minibatch import MiniBatchNMLD

    _check_label_sets(noise)
    kind = MiniBatchNMLD if learner == "nmld" else MultiLabelClassifier
    return kind(**_given(batch_size=batch_size, half_life=half_life), schema=schema)


def _check_label_sets(noise: str | None) -> None:
    if noise not in (None, "auto"):
        raise ValueError(f"{mention('noise')} {noise} is not for label sets, which take only auto.")


def outside(settings: Settings, river_model: "Classifier | None" = None) -> "Watcher":
    """The stand-in for a model whose outputs are in the log, or for a caller's River classifier."""
    source = _outside_source(settings, river_model)
    is_estimated = settings.noise and not (settings.rates or is_matrix_file(settings.noise))
    if is_estimated and not source.has_scores:
        raise ValueError(
            f"{mention('noise')} {settings.noise} needs the model's probabilities: decisions alone "
            "cannot tell its errors from those of the labels. Give the noise, or audit some events."
        )
    if settings.kind == "multilabel":
        from unflip.learners.outside.tags import TagWatcher

        _check_label_sets(settings.noise)
        return TagWatcher(source)
    if settings.kind == "multiclass":
        from unflip.learners.outside.classes import ClassWatcher

        _check_classes(settings.noise, settings.inject, settings.schema.roles)
        return ClassWatcher(source)
    from unflip.learners.arguments import threshold_of
    from unflip.learners.outside.binary import BinaryWatcher

    _binary_noise(settings.learner, settings.noise)
    if settings.prediction or not source.has_scores:
        decided = mention("prediction") if settings.prediction else "a model without probabilities"
        for name in settings.changed().keys() & {"threshold", "flag_share", "utility"}:
            raise ValueError(f"{mention(name)} does not go with {decided}: it has decided already.")
    if (threshold := threshold_of(settings.utility)) is None:
        raise ValueError(
            f"{mention('utility')} am needs one of unflip's own learners. "
            f"Give {mention('threshold')} the share of positives instead."
        )
    return BinaryWatcher(source, settings.known_rates, threshold)


def _outside_source(settings: Settings, river_model: "Classifier | None") -> "ModelSource":
    if river_model is not None:
        from unflip.learners.outside.river import RiverModel

        if watched := settings.watched_option:
            raise ValueError(f"give a model or {mention(watched)}, not both.")
        return RiverModel(river_model, settings)
    from unflip.learners.outside.fields import ModelFields

    if not settings.watched_option:
        raise ValueError(f"an outside model needs {mention('score')} or {mention('prediction')}.")
    return ModelFields(settings)


def retune(model: Any, settings: Settings) -> None:
    """Let a model that was restored under its saved settings go on under these.

    NMLD needs no step, since its state holds none of its settings.
    """
    if settings.learner == "outside" and settings.kind == "binary":
        model.retune(settings.known_rates)
    elif settings.kind == "binary":
        _retune_binary(model, settings.learner, settings.noise, settings.utility, settings.trees)
    elif settings.kind == "multiclass":
        if settings.learner != "outside":
            model.learner.set_trees(settings.trees)
        _retune_classes(model, settings.noise or "auto")


def _retune_binary(
    model: "BinaryClassifier", learner: str, noise: str | None, utility: str, trees: str
) -> None:
    from unflip.learners.classifier import AutoClassifier

    model.noise, model.utility = _binary_noise(learner, noise), utility
    if isinstance(model, AutoClassifier):
        model.trees = trees
    elif trees == "on":
        raise ValueError(f"{mention('trees')} on needs {mention('learner')} auto.")


def _retune_classes(model: "MultiClassClassifier", noise: str) -> None:
    from unflip.noise.matrices.given import give_file

    matrices, names = model.learner.noise, model.class_names
    if noise == "auto" and matrices.source:
        matrices.release()
    elif is_matrix_file(noise) and noise != matrices.source and (met := len(names)):
        give_file(matrices, noise, names)
        if len(names) > met:
            raise InputError(
                f"{mention('noise')} {noise} has classes that the model has not met: "
                f"{listing(names.names[met:])}."
            )


def _binary_noise(learner: str, noise: str | None) -> "Noise":
    if is_matrix_file(noise):
        raise ValueError(f"{mention('noise')} {noise}: a binary job takes two rates.")
    known = (0.0, 0.0) if learner == "plain" else parse_noise(noise or "auto")
    if known is None:
        return "auto"
    rho_pos, rho_neg = known
    return "auto" if rho_pos is None else rho_pos, "auto" if rho_neg is None else rho_neg


def _step(step: str) -> str | float:
    with suppress(ValueError):
        return step if step.isalpha() else float(step)
    raise ValueError(f"{mention('step')} {step}: give adaptive, paper, anytime or a number.")


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
