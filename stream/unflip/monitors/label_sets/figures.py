"""The summary's figures for label sets, and the suspects of each mini-batch."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.learners.base import Cleaned, MultiLabelLearner, ScoredTags
from unflip.monitors.base import Monitor
from unflip.monitors.label_sets.agreement import Metrics
from unflip.monitors.label_sets.quality import HeldOutMetrics, MultiLabelMonitor
from unflip.monitors.label_sets.suspects import find_suspects
from unflip.origins import Origin, Origins
from unflip.review.suspects import Suspects
from unflip.state import Alignment, State
from unflip.steps import Labels, Observation, Predictions
from unflip.targets.label_sets import rows_of
from unflip.targets.tags import TagVocabulary


class LabelSetFigures(Monitor):
    def __init__(self, learner: MultiLabelLearner, tags: TagVocabulary, window: int) -> None:
        self._learner, self._tags = learner, tags
        self._quality = MultiLabelMonitor(window)
        self._uncleaned: list[Origin] = []  # the rows of the unfinished mini-batch
        self._found: Suspects | None = None
        self._is_repeat = False

    def update(self, observation: Observation) -> None:
        labels, origins = observation.labels, observation.step.origins
        self._is_repeat, rows = observation.is_repeat, np.flatnonzero(labels.labelled)
        self._uncleaned += origins.take(np.flatnonzero(labels.taught)).tolist(with_places=True)
        if not observation.is_repeat:
            scores, predicted, _ = observation.predictions.take(rows)
            seen = rows_of(labels.tags, rows)
            self._quality.update(ScoredTags(scores, predicted), seen, *observation.true)
        self._found = self._close(observation.scored.finished)

    def suspects(self, observation: Observation) -> Suspects | None:
        return self._found

    def flush(self) -> Suspects | None:
        return self._close([self._learner.flush()] if self._uncleaned else [])

    def _close(self, finished: list[Cleaned]) -> Suspects | None:
        suspects = None
        if finished and not self._is_repeat:
            suspects = self._suspects_in(finished)
            for cleaned in finished:
                self._quality.note_noise(cleaned)
        del self._uncleaned[: sum(len(cleaned.events) for cleaned in finished)]
        return suspects

    def _suspects_in(self, batches: list[Cleaned]) -> Suspects:
        found = [find_suspects(cleaned) for cleaned in batches]
        events, labels, seen, correction, noise = map(np.concatenate, zip(*found, strict=True))
        origins = Origins.of(self._uncleaned)
        order = np.argsort(origins.events)
        rows = order[np.searchsorted(origins.events, events, sorter=order)]
        names = np.array(self._tags.names, object)[labels]
        columns = {"label": names, "correction": correction, "seen": seen, "noise": noise}
        return Suspects(origins.take(rows), columns)

    def report(self, *, solve: bool) -> dict[str, Any]:
        """Cleaning the unfinished mini-batch is slow, so only a solved report counts its noise."""
        none = np.empty((0, len(self._tags.names)))
        pending = self._learner.pending() if solve else Cleaned(np.empty(0, np.int64), none, none)
        regret, per_event = self._learner.regret(), self._learner.regret_per_event()
        report = self._quality.report(self._tags.names, pending)
        return {**report, "regret": regret, "regret_per_event": per_event}

    def state(self) -> State:
        return {"uncleaned": self._uncleaned, **self._quality.state()}

    def restore(self, state: State) -> None:
        self._uncleaned = [tuple(origin) for origin in state["uncleaned"]]
        self._quality.restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._quality.merge([part._quality for part in parts], alignments)


class HeldOutFigures:
    def __init__(self, tags: TagVocabulary) -> None:
        self._metrics, self._tags = HeldOutMetrics(tags.names), TagVocabulary(fold_case=True)
        self._tags.restore(tags.state())

    def update(self, predictions: Predictions, labels: Labels) -> None:
        for lists, used in (labels.true, labels.true.present), (labels.seen, ~labels.true.present):
            if len(rows := np.flatnonzero(used)):
                scores, predicted, _ = predictions.take(rows)
                true = self._tags.encode(lists.take(rows))
                self._metrics.update(ScoredTags(scores, predicted), true)

    def metrics(self) -> Metrics | None:
        return self._metrics.metrics()
