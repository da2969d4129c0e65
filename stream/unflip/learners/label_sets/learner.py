"""The default learner for label sets, which stacks further parts on streaming NMLD."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch, PendingRows, concatenate
from unflip.features.scaler import Scaler
from unflip.learners.base import Cleaned
from unflip.learners.experts import end_of_first, marks_of
from unflip.learners.label_sets.rates import TagRates
from unflip.learners.label_sets.stack import TagLessons, TagStack
from unflip.learners.nmld.calibration import BINS, Calibration, tally
from unflip.learners.nmld.learner import (
    USUAL_GARBLING,
    WARM_UP,
    StreamingLearner,
    TagAudits,
    TagScores,
)
from unflip.learners.nmld.linear import Retention
from unflip.learners.nmld.models import NewLabelDetector
from unflip.learners.nmld.objective import LARGEST_LABEL, Terms, one_blas_thread
from unflip.state import Alignment, Kept, Nested, State
from unflip.tables import padded
from unflip.targets.tags import Tags
from unflip_records.arrays import Flags, Floats, Hashes, Ints

_SMALL, _LAG, _MOST_ROWS = 8, 20, 256  # a mini-batch is 1 / _LAG of the rows so far
_MOST_ENTRIES = 1 << 17  # rows times tags, in a mini-batch and in a run that is scored at once
_VERIFIED_WEIGHT = 3.0
_FADING = 4  # a tally counts as this power of its place in the stream


class _Run(NamedTuple):
    """Some rows, as the stack saw them before their labels."""

    parts: Floats  # [part, row, tag]
    chances: Floats  # of each tag being seen
    level: Floats  # around ±1, and as if all tags had the same flip rates


def _lessons(
    inputs: Batch, marks: Hashes, tags: Floats, verified: Flags, *, is_repeat: bool
) -> TagLessons:
    targets, weight = np.clip((tags + 1) / 2, 0.0, 1.0), np.where(verified, _VERIFIED_WEIGHT, 1.0)
    return TagLessons(inputs, marks, targets, weight, np.full(inputs.rows, is_repeat))


class StackedSetLearner(StreamingLearner):
    """The learner of `MultiLabelClassifier`. Its stack has smaller mini-batches than NMLD's.

    Every part predicts the seen tags. Each tag's flip rates are then taken out of the stack's
    answer, so that nothing has to be learned again when they change.
    """

    _stack: Nested[TagStack]
    _stack_scaler: Nested[Scaler]
    _rates: Nested[TagRates]
    _curves: Nested[Calibration]
    _stack_tallies: Kept[Floats]
    _waiting: Nested[PendingRows]
    _newcomers: Nested[NewLabelDetector]
    _stacked: Kept[int] = 0  # rows
    _last_newcomer: Kept[int] = 0

    def __init__(
        self, settings: Terms, batch_size: int, half_life: float | None, narrow_limit: int
    ) -> None:
        super().__init__(settings, batch_size, half_life, narrow_limit)
        self._stack, self._stack_scaler, self._rates = TagStack(), Scaler(), TagRates()
        self._curves, self._stack_tallies = Calibration(), np.zeros((0, BINS, 3))
        self._waiting, self._newcomers = PendingRows(fill=-1.0), NewLabelDetector()
        self._held: list[tuple[Batch, Floats]] = []  # single rows that nobody has asked about

    def process(
        self,
        batch: Batch,
        tags: Tags,
        labelled: Flags,
        events: Ints,
        verified: Flags | None = None,
        *,
        defer: bool = False,
        audits: TagAudits | None = None,
    ) -> tuple[TagScores, list[Cleaned]]:
        """Each row's tags are judged at once, by the scores that it got."""
        self._release()
        verified = np.zeros(batch.rows, np.bool_) if verified is None else verified
        if labelled.any():
            scored = super().process(batch, tags, labelled, events, verified, defer=defer)[0]
        else:
            scored = super().score(batch, tags.values.shape[1])
        inputs, marks = self._stack_scaler.scale(batch, labelled), marks_of(batch)
        judged, start = [], 0
        given, audit_weight = audits or TagAudits(tags.values, np.zeros(batch.rows))
        while start < batch.rows:
            stop = self._end_of_run(tags, labelled, start)
            own, at = inputs.between(start, stop), np.flatnonzero(labelled[start:stop])
            run = self._run(own, marks[start:stop], scored.raw[start:stop])
            chances, cells = self._curves.probability(run.level), np.s_[start:stop, : self._tags]
            scored.scores[cells], scored.predicted[cells] = (
                chances,
                chances > self._curves.threshold,
            )
            if len(rows := start + at):
                labels = rows, slice(tags.known[rows[-1]])
                seen = np.clip(tags.values[labels], -LARGEST_LABEL, LARGEST_LABEL)
                judged.append(self._judge(run.level[at], seen, events[rows], verified[rows]))
                self._waiting.add(
                    own.take(at),
                    marks=marks[rows],
                    parts=run.parts[:, at].swapaxes(0, 1).reshape(len(at), -1).astype(np.float32),
                    chances=run.chances[at],
                    seen=seen,
                    verified=verified[rows],
                    given=given[labels],
                    audit_weight=audit_weight[rows],
                )
                if self._waiting.rows >= self._mini_batch or self._newcomers.is_due:
                    self._learn_waiting()
            start = stop
        return scored, judged

    def _end_of_run(self, tags: Tags, labelled: Flags, start: int) -> int:
        """A run ends where the mini-batch is full, or where a tag has come into use."""
        stop = end_of_first(max(self._mini_batch - self._waiting.rows, 1), labelled, start)
        stop = min(stop, start + self._most_rows)
        if len(rows := start + np.flatnonzero(labelled[start:stop])):
            seen = np.ascontiguousarray(tags.values[rows, : tags.known[rows[-1]]])
            count = self._newcomers.watch(seen, self._stacked + self._waiting.rows)
            stop = int(rows[count - 1]) + 1 if self._newcomers.is_due else stop
        return stop

    @property
    def _tags(self) -> int:
        return self._stack.tags

    @property
    def _most_rows(self) -> int:
        return _MOST_ENTRIES // max(self._tags, 1)

    @property
    def _mini_batch(self) -> int:
        age = self._stacked - self._last_newcomer
        size = max(min(age, _SMALL), age // _LAG, 1)
        return min(size, _MOST_ROWS, self._most_rows, self._batch_size)

    def _run(self, inputs: Batch, marks: Hashes, nmld: Floats) -> _Run:
        if not self._tags:
            return _Run(np.zeros((0, inputs.rows, 0)), *np.zeros((2, inputs.rows, 0)))
        parts = self._stack.parts(inputs, marks, padded(nmld, 0, self._tags, fill=-1.0))
        chances = self._stack.chances(parts)
        return _Run(parts, chances, 2 * self._rates.levelled(chances) - 1)

    def _judge(self, level: Floats, seen: Floats, events: Ints, verified: Flags) -> Cleaned:
        seen = seen[:, : level.shape[1]]
        cleaned = seen.copy()
        if self._stacked >= WARM_UP:
            cleaned = self._curves.corrected(level, seen, USUAL_GARBLING)
        cleaned[verified] = np.nan  # not judged
        return Cleaned(events, seen, cleaned)

    def _learn_waiting(self) -> None:
        if not self._waiting.rows:
            return
        inputs, columns = self._waiting.joined()
        self._waiting.clear()
        kept, is_plain, old = self._kept(inputs.rows), ~columns["verified"], self._tags
        seen = padded(columns["seen"], 0, old, fill=-1.0)
        rows = _lessons(inputs, columns["marks"], seen, columns["verified"], is_repeat=False)
        self._stacked += inputs.rows
        if self._newcomers.is_due:
            self._last_newcomer = int(self._newcomers.take()[1].max())
        if not seen.size:
            return
        with one_blas_thread():
            # The stack follows a change in the noise soon, so its curves need a short memory.
            fading = kept * (1 - inputs.rows / self._stacked) ** _FADING
            tallies = fading * padded(self._stack_tallies, seen.shape[1])
            if old:
                parts = columns["parts"].reshape(inputs.rows, -1, old).transpose(1, 0, 2)
                self._stack.weigh(parts, rows.targets, rows.weight, kept)
                level = 2 * self._rates.levelled(columns["chances"]) - 1
                tallies[:old] += tally(level, seen[:, :old])
                chances = padded(columns["chances"], 0, seen.shape[1])
                self._rates.add(chances[is_plain], seen[is_plain])
            self._rates.count_verified(
                float(rows.weight[~is_plain].sum()), float(rows.weight.sum())
            )
            self._stack_tallies = tallies
            self._rates.add_audits(columns["given"], columns["seen"], columns["audit_weight"])
            self._teach(rows, kept)

    def _teach(self, rows: TagLessons, kept: float) -> None:
        self._stack.learn(rows, kept)
        self._renew(kept)

    def _renew(self, kept: float) -> None:
        self._rates.renew(self._tags, kept)
        self._stack_tallies = padded(self._stack_tallies, self._tags)
        self._curves.refit(self._stack_tallies, steps=1)

    def learn(self, batch: Batch, tags: Tags) -> None:
        """Single rows are held until they are asked about, since a run of them costs much less."""
        if batch.rows > 1:
            self.process(batch, tags, np.ones(batch.rows, np.bool_), np.zeros(batch.rows, np.int64))
            return
        self._held.append((batch._replace(dense=batch.dense.copy()), tags.values))
        if len(self._held) >= _MOST_ROWS:
            self._release()

    def _release(self) -> None:
        if held := self._held:
            self._held, known = [], np.array([values.shape[1] for _, values in held])
            values = np.vstack([padded(it, 0, known[-1], fill=-1.0) for _, it in held])
            batch, every = concatenate([row for row, _ in held]), np.ones(len(held), np.bool_)
            self.process(batch, Tags([], values, known), every, np.zeros(len(held), np.int64))

    def learn_verified(self, batch: Batch, true: Floats, audits: TagAudits) -> None:
        super().learn_verified(batch, true, audits)
        self._learn_waiting()
        self._rates.add_audits(audits.seen, true, audits.weight)
        if true.size:
            none, true = (
                np.zeros(batch.rows, np.bool_),
                padded(true, 0, self._tags, fill=-1.0),
            )
            inputs = self._stack_scaler.scale(batch, none)
            with one_blas_thread():
                self._teach(_lessons(inputs, marks_of(batch), true, ~none, is_repeat=True), 1.0)

    def score(self, batch: Batch, labels: int) -> TagScores:
        none = np.zeros(batch.rows, np.bool_)
        blank = Tags([], np.empty((batch.rows, labels)), np.zeros(batch.rows, np.int64))
        return self.process(batch, blank, none, blank.known)[0]

    def judge(self, batch: Batch, seen: Floats, events: Ints) -> Cleaned:
        none, judged = np.zeros(batch.rows, np.bool_), []
        nmld = super().score(batch, max(seen.shape[1], self._tags)).raw
        inputs, marks = self._stack_scaler.scale(batch, none), marks_of(batch)
        for start in range(0, max(batch.rows, 1), self._most_rows):
            at = slice(start, start + self._most_rows)
            level = self._run(inputs.between(at.start, at.stop), marks[at], nmld[at]).level
            judged.append(self._judge(level, seen[at], events[at], none[at]))
        return Cleaned._make(map(np.concatenate, zip(*judged, strict=True)))

    def pending(self) -> Cleaned:
        """No row waits to be judged."""
        return Cleaned(np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0)))

    def flush(self) -> Cleaned:
        self._release()
        self._learn_waiting()
        return super().flush()

    def state(self) -> State:
        self._release()
        return super().state()

    def restore(self, state: State) -> None:
        self._held = []
        super().restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The first worker's flip rates and curves stand."""
        super().merge(parts, alignments)
        news = [part._stacked - self._stacked for part in parts]
        if not (any(news) and any(part._stack.tags for part in parts)):
            return
        past = Retention([self._kept(rows) for rows in news], self._kept(sum(news)))
        self._stack_scaler.merge([part._stack_scaler for part in parts], alignments)
        self._newcomers.merge([part._newcomers for part in parts], alignments)
        self._last_newcomer = max(part._last_newcomer for part in parts)
        self._rates.restore(parts[0]._rates.state())
        self._curves.restore(parts[0]._curves.state())
        self._stacked, self._stack_tallies = (
            self._stacked + sum(news),
            parts[0]._stack_tallies.copy(),
        )
        with one_blas_thread():
            self._stack.merge([part._stack for part in parts], alignments, past)
            self._renew(1.0)
