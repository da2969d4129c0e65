"""One class out of several, by one label or by votes."""

from functools import partial
from typing import Any

from unflip.monitors.base import Monitor
from unflip.monitors.classes.alarms import ClassAlarms
from unflip.monitors.classes.figures import ClassFigures, HeldOutFigures
from unflip.options.settings import Settings
from unflip.review.inferred import InferredLabels
from unflip.targets.classes import ClassTarget
from unflip.tasks.base import Task


def build(settings: Settings, model: Any) -> Task:
    learner, classes = model.learner, model.class_names
    inferred = InferredLabels(classes, settings.suspect_threshold)
    monitors: dict[str, Monitor] = {
        "inferred": inferred,
        "quality": ClassFigures(learner, classes, inferred, settings),
        "drift": ClassAlarms(learner.noise, inferred),
    }
    return Task(
        ClassTarget(settings, classes, learner.noise, inferred.uncertainty),
        learner,
        monitors,
        inferred.suspects,
        partial(HeldOutFigures, classes),
        block_rows=4096,
    )
