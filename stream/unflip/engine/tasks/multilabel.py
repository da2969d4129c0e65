"""Mini-batch NMLD with its labels, injected noise and monitors."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from unflip.engine.tasks.base import FieldsByRole, Settle
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import Cleaned, MultiLabelLearner, ScoredTags
from unflip.learners.nmld.minibatch import MiniBatchNMLD
from unflip.monitors.label_sets.quality import HeldOutMetrics, MultiLabelMonitor
from unflip.monitors.label_sets.suspects import find_suspects
from unflip.options.settings import NMLD_SETTINGS, Settings
from unflip.state import Alignment, State
from unflip.steps import Labels, Origin, Origins, Predictions, Step, Suspects
from unflip.targets.tag_reader import TagReader
from unflip.targets.tags import TOO_MANY_LABELS, TagLists, Tags, TagVocabulary
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.errors import InputError
from unflip_records.records import Problem, Records

_FORMS = (
    "a list of names, a map from name to truth value or number, or text. "
    "A bare number needs --label-separator"
)


class MultiLabelTask:
    block_rows = 1024

    def __init__(self, settings: Settings, *, with_places: bool) -> None:
        own = {name: value for name, value in settings.changed().items() if name in NMLD_SETTINGS}
        try:
            self.model = MiniBatchNMLD(**own)
        except ValueError as error:
            raise InputError(str(error)) from error
        self.model.encoder = self.encoder = Encoder(settings.roles)
        self.model.tags = self._tags = TagVocabulary(fold_case=True)
        self.negative: dict[str, float] = {}
        self._learner: MultiLabelLearner = self.model.learner
        self._true_tags = TagVocabulary(fold_case=True)  # apart, so the learner never meets them
        self._test_tags = TagVocabulary(fold_case=True)
        self._seen_reader = TagReader(settings.label, settings.label_separator)
        self._true_reader = TagReader((settings.true_label,), settings.label_separator)
        self._injection, self._with_places = settings.injection, with_places
        self._monitor = MultiLabelMonitor(settings.window)
        self._held_out: HeldOutMetrics | None = None
        self._uncleaned: list[Origin] = []  # the rows of the unfinished mini-batch
        self.injected = 0
        self._is_first_pass = True

    def read_labels(self, records: Records, fields: FieldsByRole) -> Labels:
        seen, malformed = self._seen_reader.read(records, fields["label"])
        records.reject(
            malformed,
            lambda at: Problem("bad_label", f"{records.quote(at)}; labels must be {_FORMS}"),
        )
        usable = np.flatnonzero(records.usable())
        for row in usable[~self._tags.fitting(seen.take(usable))].tolist():
            records.problems[row] = Problem("too_large", TOO_MANY_LABELS)
        true, malformed = self._true_reader.read(records, fields["true_label"])
        true.present[records.rows_of(malformed)] = False
        return Labels(seen, TagLists.of([None] * len(records)), true)

    def labels_of_rows(self, rows: Sequence[Sequence[Any]]) -> Labels:
        return Labels(*(TagLists.of([row[part] for row in rows]) for part in range(3)))

    def learn(self, step: Step, settle: Settle) -> tuple[Predictions, Suspects | None]:
        labelled, known_before = step.answers.seen.present, len(self._tags.names)
        rows = np.flatnonzero(labelled)
        seen = self._tags.encode(step.answers.seen)
        has_true: Flags | None = None
        if self._injection:
            seen, true = self._corrupted(seen, rows), _rows(seen, rows)
        else:
            true = self._true_tags.encode(step.answers.true.take(rows))
            has_true = step.answers.true.present[rows]
        self._uncleaned += step.origins.take(rows).tolist(with_places=self._with_places)
        scored, finished = self._learner.process(step.batch, seen, labelled, step.origins.events)
        verdicts = Predictions(*scored, np.append(known_before, seen.known[:-1]))
        first = settle(verdicts)
        if self._is_first_pass:
            judged = ScoredTags(first.scores[rows], first.predicted[rows])
            self._monitor.update(judged, _rows(seen, rows), true, has_true)
        return verdicts, self._close(finished)

    def flush(self) -> Suspects | None:
        return self._close([self._learner.flush()] if self._uncleaned else [])

    def _close(self, finished: list[Cleaned]) -> Suspects | None:
        suspects = None
        if finished and self._is_first_pass:
            suspects = self._suspects(finished)
            for cleaned in finished:
                self._monitor.note_noise(cleaned)
        del self._uncleaned[: sum(len(cleaned.events) for cleaned in finished)]
        return suspects

    def _corrupted(self, true: Tags, rows: Ints) -> Tags:
        assert self._injection is not None
        values = true.values.copy()
        clean = np.where(values[rows] > 0, 1.0, -1.0)
        values[rows] = self._injection.corrupt(clean, true.known[rows], self.injected)
        self.injected += len(rows)
        return true._replace(values=values)

    def _suspects(self, batches: list[Cleaned]) -> Suspects:
        found = [find_suspects(cleaned) for cleaned in batches]
        events, labels, seen, correction, noise = map(np.concatenate, zip(*found, strict=True))
        origins = Origins.of(self._uncleaned)
        order = np.argsort(origins.events)
        rows = order[np.searchsorted(origins.events, events, sorter=order)]
        names = np.array(self._tags.names, object)[labels]
        columns = {"label": names, "correction": correction, "seen": seen, "noise": noise}
        return Suspects(origins.take(rows), columns)

    def start_again(self) -> None:
        self.injected, self._is_first_pass = 0, False

    def score(self, batch: Batch) -> Predictions:
        tags = self._tags.encode(TagLists.of([None] * batch.rows))
        scored, _ = self._learner.process(batch, tags, np.zeros(batch.rows, np.bool_), tags.known)
        return Predictions(*scored, tags.known)

    def test(self, batch: Batch, answers: Labels) -> None:
        if self._held_out is None:
            self._held_out = HeldOutMetrics(self._tags.names)
            self._test_tags.restore(self._tags.state())
        for lists, used in (
            (answers.true, answers.true.present),
            (answers.seen, ~answers.true.present),
        ):
            if len(rows := np.flatnonzero(used)):
                scores, predicted, _ = self.score(batch.take(rows))
                self._held_out.update(
                    ScoredTags(scores, predicted), self._test_tags.encode(lists.take(rows))
                )

    def label_names(self) -> list[str]:
        return self._tags.names

    def weights(self) -> Floats:
        return self._learner.weights()

    def report(self, *, solve: bool) -> dict[str, Any]:
        """Cleaning the unfinished mini-batch is slow, so only a solved report counts its noise."""
        none = np.empty((0, len(self._tags.names)))
        pending = self._learner.pending() if solve else Cleaned(np.empty(0, np.int64), none, none)
        report = self._monitor.report(self._tags.names, pending)
        report["metrics"]["test"] = self._held_out and self._held_out.metrics()
        regret, per_event = self._learner.regret(), self._learner.regret_per_event()
        return {**report, "regret": regret, "regret_per_event": per_event, "drift": None}

    def warnings(self) -> Iterable[str]:
        return ()

    def background_work(self) -> None:
        return None

    def state(self) -> State:
        return {
            "injected": self.injected,
            "uncleaned": self._uncleaned,
            "tags": self._tags.state(),
            "true_tags": self._true_tags.state(),
            "learner": self._learner.state(),
            "monitor": self._monitor.state(),
        }

    def restore(self, state: State) -> None:
        self.injected = state["injected"]
        self._uncleaned = [tuple(stamp) for stamp in state["uncleaned"]]
        self._tags.restore(state["tags"])
        self._true_tags.restore(state["true_tags"])
        self._learner.restore(state["learner"])
        self._monitor.restore(state["monitor"])

    def merge(self, parts: Sequence[Self], slots: Sequence[Indices]) -> None:
        labels = self._tags.merge([part._tags for part in parts])
        self._true_tags.merge([part._true_tags for part in parts])
        alignments = list(map(Alignment, slots, labels))
        self._learner.merge([part._learner for part in parts], alignments)
        self._monitor.merge([part._monitor for part in parts], alignments)
        self.injected = max(part.injected for part in parts)


def _rows(tags: Tags, rows: Ints) -> Tags:
    return Tags(tags.names, tags.values[rows], tags.known[rows])
