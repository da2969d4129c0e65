"""From a job's settings to a multi-class classifier."""

from unflip.learners.classes.classifier import MultiClassClassifier
from unflip.options.classes import is_matrix_file
from unflip.options.declaring import mention
from unflip.options.settings import Settings


def auto(settings: Settings) -> MultiClassClassifier:
    """A matrix file is the target's to read, since a resumed job has no need of it."""
    if settings.noise != "auto" and not is_matrix_file(settings.noise):
        raise ValueError(
            f"{mention('noise')} {settings.noise} is for binary labels, and this job is "
            f"multi-class. Name the positive class with {mention('positive')}, or give a matrix in "
            "a .json or .csv file."
        )
    return _classifier(settings, "auto")


def plain(settings: Settings) -> MultiClassClassifier:
    if settings.noise != "auto":
        raise ValueError(f"{mention('learner')} plain takes no {mention('noise')} for classes.")
    return _classifier(settings, None)


def _classifier(settings: Settings, noise: str | None) -> MultiClassClassifier:
    others = [name for name in ("labeller", "inject", "label") if name in settings.changed()]
    if settings.votes and others:
        raise ValueError(f"give {mention('votes')} or {mention(others[0])}, not both.")
    if settings.labeller and settings.inject:
        raise ValueError(f"give {mention('labeller')} or {mention('inject')}, not both.")
    trees = getattr(settings, "trees", "auto")
    return MultiClassClassifier(noise, trees, settings.seed, schema=settings.schema)
