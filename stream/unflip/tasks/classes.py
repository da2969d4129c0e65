"""One class out of several, by one label or by votes."""

from functools import partial
from typing import Any

from unflip.monitors.base import Monitor
from unflip.monitors.classes.alarms import ClassAlarms
from unflip.monitors.classes.figures import ClassFigures, HeldOutFigures
from unflip.monitors.model import ModelFigures
from unflip.monitors.periods import class_periods
from unflip.options.settings import Settings
from unflip.review.inferred import InferredLabels
from unflip.tasks.base import Task
from unflip.tasks.class_target import ClassTarget

_FEW_CLASSES = 32  # a step holds several numbers for each row and class


def build(settings: Settings, model: Any) -> Task:
    learner, classes = model.learner, model.class_names
    inferred = InferredLabels(classes, settings.suspect_threshold, is_frozen=settings.frozen)
    monitors: dict[str, Monitor] = {
        "inferred": inferred,
        "quality": ClassFigures(learner, classes, inferred, settings),
        "drift": ClassAlarms(learner.noise, inferred),
        "model": ModelFigures(model),
    }
    if settings.time:
        monitors["periods"] = class_periods(inferred.classes_to_judge)
    return Task(
        ClassTarget(settings, classes, learner.noise, inferred),
        learner,
        monitors,
        inferred.suspects,
        partial(HeldOutFigures, classes),
        block_rows=lambda: 16_384 if 0 < len(classes) <= _FEW_CLASSES else 4096,
    )
