"""The summary's figures for label sets, and the suspects of each mini-batch."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import Labels, Observation, Predictions
from unflip.learners.base import Cleaned, ScoredTags
from unflip.learners.nmld.minibatch import MiniBatchNMLD
from unflip.learners.nmld.models import MOST_YOUNG
from unflip.learners.nmld.wide import MOST_WEIGHTS, most_slots
from unflip.monitors.base import Monitor
from unflip.monitors.label_sets.agreement import Metrics
from unflip.monitors.label_sets.quality import HeldOutMetrics, MultiLabelMonitor
from unflip.monitors.label_sets.suspects import find_suspects
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.origins import Origin, Origins
from unflip.review.context import contexts_of
from unflip.review.suspects import Suspects
from unflip.state import Alignment, State
from unflip.store.packed import Packed
from unflip.summary import Summary
from unflip.targets.label_sets import rows_of
from unflip.targets.tags import TagVocabulary


class LabelSetFigures(Monitor):
    def __init__(self, model: MiniBatchNMLD, settings: Settings) -> None:
        self._learner, self._tags, self._settings = model.learner, model.tags, settings
        self.quality = MultiLabelMonitor(settings.window)
        self._uncleaned: list[Origin] = []  # the rows of the unfinished mini-batch
        self._contexts: list[bytes] = []  # and their events, for the suspects among them
        self._found: Suspects | None = None
        self._is_repeat = False

    def update(self, observation: Observation) -> None:
        labels, origins = observation.labels, observation.step.origins
        self._is_repeat, rows = observation.is_repeat, np.flatnonzero(labels.labelled)
        if not observation.is_repeat:
            scores, predicted, _ = observation.predictions.take(rows)
            seen = rows_of(labels.tags, rows)
            self.quality.update(ScoredTags(scores, predicted), seen, *observation.true)
        finished = observation.scored.finished
        if self._settings.frozen:  # each row is judged at once
            self._found = self._note(finished, origins)
            return
        taught = origins.take(np.flatnonzero(labels.taught))
        self._uncleaned += taught.tolist(with_places=True)
        self._contexts += contexts_of(taught)
        self._found = self._close(finished)

    def suspects(self, observation: Observation) -> Suspects | None:
        return self._found

    def flush(self) -> Suspects | None:
        return None if self._settings.frozen else self._close([self._learner.flush()])

    def _close(self, finished: list[Cleaned]) -> Suspects | None:
        if not (rows := sum(len(cleaned.events) for cleaned in finished)):
            return None
        contexts = Packed.of(self._contexts[:rows])
        origins = Origins.of(self._uncleaned[:rows])._replace(context=contexts.take)
        del self._uncleaned[:rows], self._contexts[:rows]
        return self._note(finished, origins)

    def _note(self, finished: list[Cleaned], origins: Origins) -> Suspects | None:
        if self._is_repeat or not finished:
            return None
        for cleaned in finished:
            self.quality.note_noise(cleaned)
        found = [find_suspects(cleaned, self._settings.suspect_threshold) for cleaned in finished]
        events, labels, seen, correction, noise, doubt = map(
            np.concatenate, zip(*found, strict=True)
        )
        order = np.argsort(origins.events)
        rows = order[np.searchsorted(origins.events, events, sorter=order)]
        names = np.array(self._tags.names, object)[labels]
        columns = {"label": names, "correction": correction, "seen": seen, "noise": noise}
        return Suspects(origins.take(rows), {**columns, "doubt": doubt})

    def report(self, *, solve: bool) -> dict[str, Any]:
        """Cleaning the unfinished mini-batch is slow, so only a solved report counts its noise."""
        none = np.empty((0, len(self._tags.names)))
        pending = self._learner.pending() if solve else Cleaned(np.empty(0, np.int64), none, none)
        regret, per_event = self._learner.regret(), self._learner.regret_per_event()
        report = self.quality.report(self._tags.names, pending)
        return {**report, "regret": regret, "regret_per_event": per_event}

    def warnings(self, summary: Summary) -> Iterator[str]:
        tags, features = len(self._tags.names), summary["features"]["slots"]
        if features > (kept := max(most_slots(tags), len(self._learner.weights()))):
            yield (
                f"{features:,} features for {tags:,} labels need more than the "
                f"{8 * MOST_WEIGHTS >> 20} MiB that weights may take, so the last "
                f"{features - kept:,} to appear are not learned. Use fewer labels, or "
                f"{mention('ignore')} a field."
            )
        if passed_over := self._learner.models.passed_over:
            yield (
                f"{passed_over:,} labels came into use while {MOST_YOUNG} others were still new, "
                f"and are learned slowly. {mention('half_life')} forgets the time before them."
            )

    def state(self) -> State:
        contexts = Packed.of(self._contexts)._asdict()
        return {"uncleaned": self._uncleaned, "contexts": contexts, **self.quality.state()}

    def restore(self, state: State) -> None:
        self._uncleaned = [tuple(origin) for origin in state["uncleaned"]]
        self._contexts = Packed(**state["contexts"]).tolist()
        self.quality.restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self.quality.merge([part.quality for part in parts], alignments)


class HeldOutFigures:
    def __init__(self, tags: TagVocabulary) -> None:
        self._metrics, self._tags = HeldOutMetrics(tags.names), TagVocabulary(fold_case=True)
        self._tags.restore(tags.state())

    def update(self, predictions: Predictions, labels: Labels) -> None:
        left = np.ones(len(labels.true.present), np.bool_)
        for lists in labels.true, labels.audited, labels.corrected, labels.seen:
            rows, left = np.flatnonzero(left & lists.present), left & ~lists.present
            if len(rows):
                scores, predicted, _ = predictions.take(rows)
                true = self._tags.encode(lists.take(rows))
                self._metrics.update(ScoredTags(scores, predicted), true)

    def metrics(self) -> Metrics | None:
        return self._metrics.metrics()
