"""A set of labels for each event."""

from functools import partial
from typing import Any

from unflip.learners.nmld.building import SetLearner
from unflip.monitors.base import Monitor
from unflip.monitors.label_sets.audited import AuditedSets
from unflip.monitors.label_sets.figures import HeldOutFigures, LabelSetFigures
from unflip.monitors.label_sets.noise import TagNoise
from unflip.monitors.label_sets.trivial import TrivialGuess
from unflip.monitors.periods import label_set_periods
from unflip.options.settings import Settings
from unflip.targets.label_sets import LabelSetTarget
from unflip.tasks.base import Task


def build(settings: Settings, model: Any) -> Task:
    figures = LabelSetFigures(model, settings)
    monitors: dict[str, Monitor] = {
        "quality": figures,
        "trivial": TrivialGuess(settings.window),
        "noise": TagNoise(model.tags, settings.window),
        # After the others, since what the audits show overrules their figures.
        "audited": AuditedSets(figures.quality.observed, model.tags, settings.window),
    }
    if settings.time:
        monitors["periods"] = label_set_periods()
    return Task(
        LabelSetTarget(settings, model.tags),
        SetLearner(model.learner, settings),
        monitors,
        figures.suspects,
        partial(HeldOutFigures, model.tags),
        block_rows=lambda: 1024,
        flush=figures.flush,
    )
