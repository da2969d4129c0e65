"""From a job's settings to a multi-class classifier."""

from unflip.learners.classes.classifier import MultiClassClassifier
from unflip.noise.matrices.given import give_file
from unflip.options.classes import is_matrix_file
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.wording import listing
from unflip_records.errors import InputError

_EXCLUSIVE = ("votes", "labeller"), ("votes", "label"), ("votes", "inject"), ("labeller", "inject")


def auto(settings: Settings) -> MultiClassClassifier:
    """A matrix file is the target's to read, since a resumed job has no need of it."""
    _check(settings)
    return MultiClassClassifier("auto", settings.trees, settings.seed, schema=settings.schema)


def plain(settings: Settings) -> MultiClassClassifier:
    _check(settings)
    return MultiClassClassifier(None, settings.trees, settings.seed, schema=settings.schema)


def retune(model: MultiClassClassifier, settings: Settings) -> None:
    """Let a model that was restored under its saved settings go on under these."""
    noise, names = model.learner.noise, model.class_names
    model.learner.set_trees(settings.trees)
    if settings.noise == "auto" and noise.source:
        noise.release()
    elif is_matrix_file(settings.noise) and settings.noise != noise.source and (met := len(names)):
        give_file(noise, settings.noise, names)
        if len(names) > met:
            raise InputError(
                f"{mention('noise')} {settings.noise} has classes that the model has not met: "
                f"{listing(names.names[met:])}."
            )


def _check(settings: Settings) -> None:
    if settings.learner == "plain" and settings.noise != "auto":
        raise ValueError(f"{mention('learner')} plain takes no {mention('noise')} for classes.")
    if settings.noise != "auto" and not is_matrix_file(settings.noise):
        raise ValueError(
            f"{mention('noise')} {settings.noise} is for binary labels, and this job is "
            f"multi-class. Name the positive class with {mention('positive')}, or give a matrix in "
            "a .json or .csv file."
        )
    changed = settings.changed()
    for pair in _EXCLUSIVE:
        if changed.keys() >= set(pair):
            raise ValueError(f"give {' or '.join(map(mention, pair))}, not both.")
