"""Streaming NMLD as the engine drives it: score each row, and learn a mini-batch at a time."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from unflip.batches import Predictions
from unflip.features.batch import Batch, PendingRows
from unflip.features.scaler import Scaler
from unflip.learners.base import Cleaned, Contributions
from unflip.learners.nmld.calibration import BINS, Calibration, tally
from unflip.learners.nmld.linear import NarrowModel, Retention
from unflip.learners.nmld.models import LabelModels, NewLabelDetector
from unflip.learners.nmld.objective import (
    LARGEST_LABEL,
    Cleaning,
    Terms,
    merge_atoms,
    one_blas_thread,
)
from unflip.state import Alignment, DeclaredState, Kept, Nested, State
from unflip.tables import add_aligned, padded
from unflip.targets.label_sets import SetLabels
from unflip.targets.tags import Tags
from unflip_records.arrays import Flags, Floats, Ints

# Mini-batches start at one row and double up to `_SMALL`. From there each is this share of the rows
# learned so far, so the model is never far behind a short stream. A new label starts this again.
_SMALL, _SHARE = 32, 1 / 8
WARM_UP = 64  # rows learned as seen: against a W that knows nothing, all positives look like noise
_ROUNDS = 3
USUAL_GARBLING = 4.0  # a variance, for rows that are judged outside any mini-batch


_TIE_BREAK = 1e-9  # of the raw score, since a chance levels off at either end
_HEAVY = 1 << 15  # weights. With fewer, a mini-batch is learned in milliseconds


class LabelledRows(NamedTuple):
    """Labelled rows, after scaling."""

    batch: Batch
    seen: Floats
    events: Ints
    verified: Flags  # by an audit or a correction, and so not to be cleaned


class TagAudits(NamedTuple):
    """What verified rows say of the flip rates, for which NMLD itself has no use."""

    seen: Floats  # the tags as they were given
    weight: Floats  # the events that each row stands for: 0 unless it was drawn by chance


class TagScores(NamedTuple):
    """The scores and decisions of the multi-label learner, per row and label."""

    scores: Floats  # the chance that it is truly there
    predicted: Flags
    raw: Floats  # of the linear model, around ±1

    @classmethod
    def unlearned(cls, rows: int, labels: int) -> Self:
        shape = rows, labels
        return cls(np.zeros(shape), np.zeros(shape, np.bool_), np.full(shape, -1.0))

    def put(self, start: int, part: "TagScores") -> None:
        for table, values in zip(self, part, strict=True):
            table[start : start + len(values), : values.shape[1]] = values


class _Losses(NamedTuple):
    """Half the squared error of the scores against the cleaned labels."""

    total: float = 0.0
    window_events: int = 0  # the rows of the last mini-batch
    window_regret: float | None = None


class StreamingLearner(DeclaredState):
    """The learner of `MiniBatchNMLD`. Only whole mini-batches and late audits move the weights."""

    scaler: Nested[Scaler]
    _pending: Nested[PendingRows]
    _arrivals: Nested[NewLabelDetector]
    _calibration: Nested[Calibration]
    _tallies: Kept[Floats]
    _atoms: Kept[Floats]
    _losses: Kept[_Losses] = _Losses()
    _learned: Kept[int] = 0
    _last_arrival: Kept[int] = 0

    def __init__(
        self, settings: Terms, batch_size: int, half_life: float | None, narrow_limit: int
    ) -> None:
        self._settings = settings
        # Forgetting is pointless if the weights wait longer than the memory lasts.
        self._batch_size = min(batch_size, math.ceil(half_life / 4)) if half_life else batch_size
        self._half_life = half_life
        self.scaler = Scaler()
        self._pending = PendingRows(fill=-1.0)
        self._arrivals = NewLabelDetector()
        self.models = LabelModels(settings, narrow_limit)
        self._calibration = Calibration()
        self._tallies = np.zeros((0, BINS, 3))
        self._atoms = np.zeros((0, 0))
        # While reasons are wanted: for each run that was scored, its rows and its explainer.
        self.explainers: list[tuple[int, Callable[[Floats], Contributions]]] | None = None
        self._publish()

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
        """Score each row and then learn from it. Rows that are not `labelled` change nothing.

        With `defer`, a mini-batch that the last row fills is judged, but left to `catch_up`.
        """
        if not labelled.any():
            return self.score(batch, tags.values.shape[1]), []
        self.catch_up()
        batch = self.scaler.scale(batch, labelled)
        verified = np.zeros(batch.rows, np.bool_) if verified is None else verified
        scored = TagScores.unlearned(*tags.values.shape)
        finished, start = [], 0
        while start < batch.rows:
            # The rows up to the one that fills the mini-batch are scored with the same weights.
            rows = start + np.flatnonzero(labelled[start:])[: self.rows_to_fill]
            if len(rows):
                rows = self._take(batch, tags, rows, events, verified)
            stop = batch.rows if self.rows_to_fill else int(rows[-1]) + 1
            scored.put(start, self.scored(batch.between(start, stop)))
            if not self.rows_to_fill:
                examples, scores = self._pending_with_scores()
                finished.append(self._judged(examples, scores))
                if stop < batch.rows or not defer:
                    self._learn(examples, scores)
            start = stop
        return scored, finished

    def learn(self, batch: Batch, tags: Tags) -> None:
        """Like `process` on labelled rows, without the cost of reporting scores and noise."""
        self.catch_up()
        batch = self.scaler.scale(batch, np.ones(batch.rows, np.bool_))
        events = self._learned + self._pending.rows + np.arange(batch.rows)
        start, verified = 0, np.zeros(batch.rows, np.bool_)
        if batch.rows == 1:  # nothing to cut, or to copy
            self._arrivals.watch(tags.values, int(events[0]))
            self._pending.add(batch, seen=tags.values, events=events, verified=verified)
            self.catch_up()
            return
        while start < batch.rows:
            rows = np.arange(start, min(start + self.rows_to_fill, batch.rows))
            start += len(self._take(batch, tags, rows, events, verified))
            self.catch_up()

    def learn_verified(self, batch: Batch, true: Floats, audits: TagAudits) -> None:
        """Learn again, at once, from rows whose labels have been checked since."""
        self.catch_up()
        batch = self.scaler.scale(batch, np.zeros(batch.rows, np.bool_))
        true = np.clip(true, -1.0, 1.0)
        loss = _squared_loss(self.models.main.scores(batch, true.shape[1]), true)
        self._losses = self._losses._replace(total=self._losses.total + loss)
        with one_blas_thread():
            self.models.learn(batch, true, 1.0)
        self._publish()

    def catch_up(self) -> None:
        """Learn the mini-batch if it is full. Other threads may score meanwhile."""
        if not self.rows_to_fill:
            self._learn(*self._pending_with_scores())

    @property
    def rows_to_fill(self) -> int:
        """The labelled rows that will fill the mini-batch, unless a new label cuts it short."""
        return 0 if self._arrivals.is_due else max(self._size - self._pending.rows, 0)

    def score(self, batch: Batch, labels: int) -> TagScores:
        """The chance of each of `labels` labels; 0 for one not yet learned. Nothing changes."""
        scored = self.scored(self.scaler.scale(batch, np.zeros(batch.rows, np.bool_)))
        if scored.scores.shape[1] == labels:
            return scored
        wider = TagScores.unlearned(batch.rows, labels)
        wider.put(0, scored)
        return wider

    def scored(self, scaled: Batch) -> TagScores:
        """For the labels that have been learned."""
        model, calibration = self.scoring
        if self.explainers is not None:
            self.explainers.append((scaled.rows, model.explainer(scaled)))
        raw = model.scores(scaled, model.labels)
        probabilities = calibration.probability(raw)
        return TagScores(probabilities, probabilities > calibration.threshold, raw)

    def judge(self, batch: Batch, seen: Floats, events: Ints) -> Cleaned:
        """Rows that will not be learned, each judged by itself. Nothing changes."""
        none, labels = np.zeros(batch.rows, np.bool_), len(self._tallies)
        examples = LabelledRows(self.scaler.scale(batch, none), seen[:, :labels], events, none)
        scores = self.models.main.scores(examples.batch, self.models.main.labels)
        return self._judged(examples, scores, USUAL_GARBLING)

    def pending(self) -> Cleaned:
        """The unfinished mini-batch as it would be cleaned now. Nothing changes."""
        if not (self._pending.rows and self.rows_to_fill):
            return Cleaned(np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0)))
        return self._judged(*self._pending_with_scores())

    def flush(self) -> Cleaned:
        """Learn the waiting rows now, however few they are."""
        cleaned = self.pending()
        if self._pending.rows:
            self._learn(*self._pending_with_scores())
        return cleaned

    def regret(self) -> dict[str, float | None]:
        """The squared loss to the cleaned labels, less that of the present weights.

        `window` covers the last mini-batch. `exact` covers the stream, so it needs whole sums.
        """
        exact = None
        if isinstance(self.models.main, NarrowModel) and self._half_life is None and self._learned:
            with one_blas_thread():
                exact = self._losses.total - self.models.main.loss()
        window = self._losses.window_regret
        return {"bound": None, "certificate": None, "window": window, "exact": exact}

    def regret_per_event(self) -> dict[str, float | None]:
        """Each figure of `regret`, over the number of events that it covers."""
        events = {"window": self._losses.window_events, "exact": self._learned}
        return {name: total and total / events[name] for name, total in self.regret().items()}

    def weights(self) -> Floats:
        """The weight of each slot (rows) for each label (columns), on scaled features."""
        return self.models.main.weights[: self.models.main.slots]

    def state(self) -> State:
        return {**super().state(), **self.models.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.models.restore(state)
        self._publish()

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Take in the parts. Waiting rows, theirs and ours, are learned first, as by `flush`."""
        for learner in (self, *parts):
            learner.flush()
        news = [part._learned - self._learned for part in parts]
        if not any(news):
            return
        self.scaler.merge([part.scaler for part in parts], alignments)
        self._arrivals.merge([part._arrivals for part in parts], alignments)
        self._last_arrival = max(part._last_arrival for part in parts)
        past = Retention([self._kept(rows) for rows in news], self._kept(sum(news)))
        with one_blas_thread():
            self.models.merge([part.models for part in parts], alignments, past)
            self._tallies = past.own_share * padded(self._tallies, self.models.main.labels)
            for part, alignment in zip(parts, alignments, strict=True):
                add_aligned(self._tallies, part._tallies, alignment.labels)
            self._learned += sum(news)
            self._refit_calibration(steps=10)
        columns = [alignment.labels for alignment in alignments]
        atoms = merge_atoms(
            len(self._atoms),
            [part._atoms for part in parts],
            columns,
            news,
            self.models.main.labels,
        )
        self._atoms = atoms[: self._settings.atoms]
        total = self._losses.total + sum(part._losses.total - self._losses.total for part in parts)
        self._losses = parts[news.index(max(news))]._losses._replace(total=total)
        self._publish()

    def _take(self, batch: Batch, tags: Tags, rows: Ints, events: Ints, verified: Flags) -> Ints:
        """Put these rows in the mini-batch, or those up to a new label's arrival. Say which."""
        seen = np.ascontiguousarray(tags.values[rows, : tags.known[rows[-1]]])
        rows = rows[: self._arrivals.watch(seen, self._learned + self._pending.rows)]
        seen = seen[: len(rows), : tags.known[rows[-1]]]
        self._pending.add(batch.take(rows), seen=seen, events=events[rows], verified=verified[rows])
        return rows

    def _publish(self) -> None:
        """One assignment, so that another thread never scores with parts of two shapes."""
        self.scoring = self.models.scoring_copy(), copy.copy(self._calibration)
        age = self._learned - self._last_arrival
        self._size = min(max(min(age, _SMALL), int(_SHARE * age), 1), self._batch_size)

    def _kept(self, rows: int) -> float:
        """The share of the past that is still remembered after this many rows."""
        return math.exp2(-rows / self._half_life) if self._half_life else 1.0

    def _pending_with_scores(self) -> tuple[LabelledRows, Floats]:
        batch, columns = self._pending.joined()
        seen = np.clip(columns.pop("seen"), -LARGEST_LABEL, LARGEST_LABEL)
        seen = padded(seen, 0, self.models.main.labels, fill=-1.0)
        return LabelledRows(batch, seen, **columns), self.models.main.scores(batch, seen.shape[1])

    def _judged(
        self, examples: LabelledRows, scores: Floats, garbling: float | None = None
    ) -> Cleaned:
        """The labels with their corrections. Nothing can be said against a label that is new."""
        cleaned = examples.seen.copy()
        if self._learned >= WARM_UP:
            old = np.s_[:, : len(self._tallies)]
            cleaned[old] = self._calibration.corrected(scores[old], examples.seen[old], garbling)
        cleaned[examples.verified] = np.nan  # not judged
        return Cleaned(examples.events, examples.seen, cleaned)

    def _learn(self, examples: LabelledRows, scores: Floats) -> None:
        with one_blas_thread():
            self._step(examples, scores)
        self._pending.clear()
        self._publish()

    def _step(self, examples: LabelledRows, scores: Floats) -> None:
        batch, seen, _, verified = examples
        labels, kept, first_row = seen.shape[1], self._kept(batch.rows), self._learned
        cleaned = self._cleaned(seen, scores)
        cleaned[verified] = np.clip(seen[verified], -1.0, 1.0)
        self._learned += batch.rows

        # Later scores come from a better model, so they count for more.
        old = np.s_[:, : self.models.main.labels]
        new_tallies = self._learned * padded(tally(scores[old], seen[old]), labels)
        self._tallies = kept * padded(self._tallies, labels) + new_tallies
        self._refit_calibration(steps=1)

        self.models.learn(batch, cleaned, kept, seen)
        if self._arrivals.is_due:
            columns, starts = self._arrivals.take()
            self.models.admit(columns, np.maximum(starts - first_row, 0), batch, seen)
            self._last_arrival = int(starts.max())

        loss = _squared_loss(scores, cleaned)
        hindsight = _squared_loss(self.models.main.scores(batch, labels), cleaned)
        self._losses = _Losses(self._losses.total + loss, batch.rows, loss - hindsight)

    def _cleaned(self, seen: Floats, scores: Floats) -> Floats:
        if self._learned < WARM_UP or not seen.size:
            return np.clip(seen, -1.0, 1.0)
        cleaning = Cleaning(self._settings, seen, padded(self._atoms, 0, seen.shape[1], fill=-1.0))
        cleaning.run(scores, _ROUNDS)
        self._atoms = cleaning.atoms
        return cleaning.cleaned

    def _refit_calibration(self, steps: int) -> None:
        self._calibration.refit(self._tallies / self._learned, steps)


def _squared_loss(scores: Floats, labels: Floats) -> float:
    return float(np.sum((scores - labels) ** 2)) / 2


class ScoredSets(NamedTuple):
    """The predictions for a batch, and the mini-batches that it completed."""

    predictions: Predictions
    raw: Floats  # the linear scores, around ±1
    finished: list[Cleaned]


class SetLearner:
    """The streaming learner as a job drives it, with late audits and deferred refits."""

    def __init__(self, learner: StreamingLearner, *, is_frozen: bool) -> None:
        self._learner, self._is_frozen = learner, is_frozen
        self._trace: list[Contributions] = []
        self._untaught = 0  # rows since the last label

    def process(self, batch: Batch, labels: SetLabels) -> ScoredSets:
        learner, taught = self._learner, labels.taught
        if labels.is_late:
            if len(rows := np.flatnonzero(taught)):
                audits = TagAudits(labels.tags.values[rows], labels.audit_weight[rows])
                learner.learn_verified(batch.take(rows), labels.best.values[rows], audits)
            taught = np.zeros_like(taught)
        scored, finished = learner.process(
            *(batch, labels.best, taught, labels.events, labels.verified),
            defer=self._defers,
            audits=TagAudits(labels.tags.values, labels.audit_weight),
        )
        self._explain(scored)
        if self._is_frozen and len(rows := np.flatnonzero(labels.labelled)):
            seen, events = labels.tags.values[rows], labels.events[rows]
            finished = [learner.judge(batch.take(rows), seen, events)]
        self._untaught = 0 if taught.any() else self._untaught + batch.rows
        known = np.append(labels.known_before, labels.tags.known[:-1])
        return ScoredSets(Predictions(scored.scores, scored.predicted, known), scored.raw, finished)

    @property
    def _defers(self) -> bool:
        return self._learner.weights().size >= _HEAVY

    def rows_before_refit(self) -> int | None:
        """Batches that end with a mini-batch let it be learned outside the lock.

        Results do not depend on it, so batches may grow during a long run of unlabelled rows.
        """
        rows = self._learner.rows_to_fill
        return rows and (max(rows, self._untaught // 2) if self._defers else None)

    def prepare_refit(self) -> None:
        self._learner.catch_up()

    @contextmanager
    def trace(self) -> Iterator[list[Contributions]]:
        """Collect each feature's part in NMLD's raw score for each row's likeliest tag."""
        self._learner.explainers, self._trace = [], []
        try:
            yield self._trace
        finally:
            self._learner.explainers = None

    def _explain(self, scored: TagScores) -> None:
        start = 0
        while self._learner.explainers:
            rows, explain = self._learner.explainers.pop(0)
            own = slice(start, start := start + rows)
            self._trace.append(explain(scored.scores[own] + _TIE_BREAK * scored.raw[own]))

    def contributions(self, batch: Batch) -> Contributions:
        with self.trace() as pieces:
            self._explain(self._learner.score(batch, max(self._learner.weights().shape[1], 1)))
        return Contributions.joined(pieces)

    def weights(self) -> Floats:
        return self._learner.weights()

    def state(self) -> State:
        return self._learner.state()

    def restore(self, state: State) -> None:
        self._learner.restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._learner.merge([part._learner for part in parts], alignments)
