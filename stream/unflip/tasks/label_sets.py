"""A set of labels for each event."""

from functools import partial
from typing import Any

from unflip.learners.nmld.building import SetLearner
from unflip.monitors.label_sets.figures import HeldOutFigures, LabelSetFigures
from unflip.options.settings import Settings
from unflip.targets.label_sets import LabelSetTarget
from unflip.tasks.base import Task


def build(settings: Settings, model: Any) -> Task:
    figures = LabelSetFigures(model.learner, model.tags, settings.window)
    return Task(
        LabelSetTarget(settings, model.tags),
        SetLearner(model.learner),
        {"quality": figures},
        figures.suspects,
        partial(HeldOutFigures, model.tags),
        block_rows=1024,
        flush=figures.flush,
    )
