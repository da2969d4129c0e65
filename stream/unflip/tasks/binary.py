"""A binary label."""

from functools import partial
from typing import Any

import numpy as np

from unflip.batches import Observation
from unflip.learners.base import BinaryLearner
from unflip.monitors.base import Monitor
from unflip.monitors.binary.drift import DriftMonitor
from unflip.monitors.binary.figures import BinaryFigures, HeldOutFigures
from unflip.monitors.binary.leaks import LeakMonitor
from unflip.monitors.binary.runs import LabelRuns
from unflip.monitors.model import ModelFigures
from unflip.monitors.periods import binary_periods
from unflip.monitors.regret.watching import WatchedRegret
from unflip.noise.flips.model import FlipModel
from unflip.options.settings import Settings
from unflip.review.suspects import Suspects
from unflip.targets.binary import BinaryTarget
from unflip.tasks.base import Task


def build(settings: Settings, model: Any) -> Task:
    learner: BinaryLearner = model.learner
    # The plain learner ignores the rates. If they are given, the monitors still use them.
    is_plain = settings.learner == "plain"
    noise = FlipModel(settings.rates) if is_plain and settings.rates else learner.noise
    monitors: dict[str, Monitor] = {
        "runs": LabelRuns(),
        "quality": BinaryFigures(
            noise, settings, can_estimate=not is_plain or bool(settings.rates)
        ),
        "drift": DriftMonitor(),
        "model": ModelFigures(model),
        "leaks": LeakMonitor(model.encoder),
    }
    if hasattr(learner, "regret_terms"):
        monitors["regret"] = WatchedRegret(learner, settings.window, settings.exact_regret)
    if settings.time:
        monitors["periods"] = binary_periods()
    target = BinaryTarget(settings)
    return Task(
        target,
        learner,
        monitors,
        partial(_suspects, target, settings.suspect_threshold),
        HeldOutFigures,
        block_rows=lambda: 16_384 if settings.kernel == "linear" else 1024,  # kernel rows are wide
    )


def _suspects(target: BinaryTarget, least_doubt: float, observation: Observation) -> Suspects:
    doubt = observation.scored.doubt
    rows = np.flatnonzero(doubt >= least_doubt)
    origins, is_positive = observation.step.origins.take(rows), observation.labels.seen[rows] > 0
    words = target.spellings.words(is_positive, origins.events)
    columns = {
        "label": is_positive,
        "correction": ~is_positive,
        "doubt": doubt[rows],
        "class": words,
        "correction_class": words._replace(which=words.which ^ 1),  # the words come in pairs
        "prediction": observation.predictions.predicted[rows, 0],
        "probability": observation.predictions.scores[rows, 0],
    }
    return Suspects(origins, columns)
