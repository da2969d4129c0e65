"""Streaming NMLD as the engine drives it: score each row, and learn a mini-batch at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.scaling import Scaler
from unflip.learners.base import Cleaned, ScoredTags
from unflip.learners.nmld.calibration import BINS, Calibration, tally
from unflip.learners.nmld.cleaning import Cleaning
from unflip.learners.nmld.kernel import merge_atoms
from unflip.learners.nmld.linear import padded, slots_used
from unflip.learners.nmld.merging import Past, add_aligned, merged_shape
from unflip.learners.nmld.narrow import NarrowModel
from unflip.learners.nmld.pending import Examples, PendingRows
from unflip.learners.nmld.settings import Settings
from unflip.learners.nmld.threads import one_blas_thread
from unflip.learners.nmld.wide import WideModel
from unflip.state import Alignment, State
from unflip.targets.tags import Tags
from unflip_records.arrays import Flags, Floats, Ints

# Mini-batches start at one row and double up to `_SMALL`. From there each is this share of the rows
# learned so far, so the model is never far behind a short stream.
_SMALL, _SHARE = 32, 1 / 8
_WARM_UP = 64  # rows learned as seen: against a W that knows nothing, all positives look like noise
_ROUNDS = 3


class _Losses(NamedTuple):
    """Half the squared error of the scores against the cleaned labels."""

    total: float = 0.0
    window_events: int = 0  # the rows of the last mini-batch
    window_regret: float | None = None


class StreamingLearner:
    """The `MultiLabelLearner` of `MiniBatchNMLD`. The weights change only between mini-batches."""

    def __init__(
        self, settings: Settings, batch_size: int, half_life: float | None, narrow_limit: int
    ) -> None:
        self._settings = settings
        # Forgetting is pointless if the weights wait longer than the memory lasts.
        self._batch_size = min(batch_size, math.ceil(half_life / 4)) if half_life else batch_size
        self._half_life = half_life
        self._narrow_limit = narrow_limit
        self._scaler = Scaler()
        self._pending = PendingRows()
        self._model: NarrowModel | WideModel = NarrowModel(settings)
        self._calibration = Calibration()
        self._tallies = np.zeros((0, BINS, 3))
        self._atoms = np.zeros((0, 0))
        self._learned = 0
        self._losses = _Losses()

    def process(
        self, batch: Batch, tags: Tags, labelled: Flags, events: Ints
    ) -> tuple[ScoredTags, list[Cleaned]]:
        """Score each row and then learn from it. Rows that are not `labelled` change nothing."""
        batch = self._scaler.scale(batch, labelled)
        probabilities = np.zeros(tags.values.shape)
        thresholds = np.empty((batch.rows, 1))
        finished = []
        start = 0
        while start < batch.rows:
            # The rows up to the one that fills the mini-batch are scored with the same weights.
            rows = start + np.flatnonzero(labelled[start:])[: self._room()]
            stop = int(rows[-1]) + 1 if len(rows) == self._room() else batch.rows
            segment = batch.between(start, stop)
            probabilities[start:stop, : self._model.labels] = self._probabilities(segment)
            thresholds[start:stop] = self._calibration.threshold
            if len(rows):
                seen = tags.values[rows, : tags.known[rows].max()]
                self._pending.add(Examples(batch.take(rows), seen, events[rows]))
            if not self._room():
                finished.append(self.flush())
            start = stop
        return ScoredTags(probabilities, probabilities > thresholds), finished

    def learn(self, batch: Batch, tags: Tags) -> None:
        """Like `process` on labelled rows, without the cost of reporting scores and noise."""
        batch = self._scaler.scale(batch, np.ones(batch.rows, np.bool_))
        start = 0
        while start < batch.rows:
            stop = min(start + self._room(), batch.rows)
            seen = tags.values[start:stop, : tags.known[stop - 1]].copy()
            first_event = self._learned + self._pending.rows
            events = np.arange(first_event, first_event + stop - start)
            self._pending.add(Examples(batch.take(np.arange(start, stop)), seen, events))
            if not self._room():
                self._learn(*self._pending_with_scores())
            start = stop

    def score(self, batch: Batch, labels: int) -> ScoredTags:
        """The chance of each of `labels` labels; 0 for one not yet learned. Nothing changes."""
        scaled = self._scaler.scale(batch, np.zeros(batch.rows, np.bool_))
        probabilities = padded(self._probabilities(scaled), 0, labels)
        return ScoredTags(probabilities, probabilities > self._calibration.threshold)

    def pending(self) -> Cleaned:
        """The unfinished mini-batch as it would be cleaned now. Nothing changes."""
        if not self._pending.rows:
            return Cleaned(np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0)))
        return self._judged(*self._pending_with_scores())

    def flush(self) -> Cleaned:
        """Learn the waiting rows now, however few they are."""
        if not self._pending.rows:
            return self.pending()
        examples, scores = self._pending_with_scores()
        cleaned = self._judged(examples, scores)
        self._learn(examples, scores)
        return cleaned

    def regret(self) -> dict[str, float | None]:
        """The squared loss to the cleaned labels, less that of the present weights.

        `window` covers the last mini-batch. `exact` covers the stream, so it needs whole sums.
        """
        exact = None
        if isinstance(self._model, NarrowModel) and self._half_life is None and self._learned:
            with one_blas_thread():
                exact = self._losses.total - self._model.loss()
        window = self._losses.window_regret
        return {"bound": None, "certificate": None, "window": window, "exact": exact}

    def regret_per_event(self) -> dict[str, float | None]:
        """Each figure of `regret`, over the number of events that it covers."""
        events = {"window": self._losses.window_events, "exact": self._learned}
        return {name: total and total / events[name] for name, total in self.regret().items()}

    def weights(self) -> Floats:
        """The weight of each slot (rows) for each label (columns), on scaled features."""
        return self._model.weights[: self._model.slots]

    def state(self) -> State:
        return {
            "scaler": self._scaler.state(),
            "pending": self._pending.state(),
            "wide": isinstance(self._model, WideModel),
            "model": self._model.state(),
            "calibration": self._calibration.state(),
            "tallies": self._tallies,
            "atoms": self._atoms,
            "learned": self._learned,
            "losses": self._losses._asdict(),
        }

    def restore(self, state: State) -> None:
        self._scaler.restore(state["scaler"])
        self._pending.restore(state["pending"])
        self._model = (WideModel if state["wide"] else NarrowModel)(self._settings)
        self._model.restore(state["model"])
        self._calibration.restore(state["calibration"])
        self._tallies, self._atoms = np.array(state["tallies"]), np.array(state["atoms"])
        self._learned, self._losses = state["learned"], _Losses(**state["losses"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Take in the parts. Waiting rows, theirs and ours, are learned first, as by `flush`."""
        for learner in (self, *parts):
            learner.flush()
        news = [part._learned - self._learned for part in parts]
        if not any(news):
            return
        self._scaler.merge([part._scaler for part in parts], alignments)
        past = Past([self._kept(rows) for rows in news], self._kept(sum(news)))
        with one_blas_thread():
            self._merge_models([part._model for part in parts], alignments, past)
            self._tallies = past.own_share * padded(self._tallies, self._model.labels)
            for part, alignment in zip(parts, alignments, strict=True):
                add_aligned(self._tallies, part._tallies, alignment.labels)
            self._learned += sum(news)
            self._refit_calibration(steps=10)
        columns = [alignment.labels for alignment in alignments]
        atoms = merge_atoms(
            len(self._atoms), [part._atoms for part in parts], columns, news, self._model.labels
        )
        self._atoms = atoms[: self._settings.atoms]
        total = self._losses.total + sum(part._losses.total - self._losses.total for part in parts)
        self._losses = parts[news.index(max(news))]._losses._replace(total=total)

    def _merge_models(
        self,
        models: Sequence[NarrowModel | WideModel],
        alignments: Sequence[Alignment],
        past: Past,
    ) -> None:
        slots, _ = merged_shape(models, alignments)
        if isinstance(self._model, NarrowModel) and slots <= self._narrow_limit:
            narrow = [model for model in models if isinstance(model, NarrowModel)]
            self._model.merge(narrow, alignments, past)
        else:
            self._model = WideModel.continuing(self._model)
            wide = [WideModel.continuing(model) for model in models]
            self._model.merge(wide, alignments, past)

    def _room(self) -> int:
        size = max(min(self._learned, _SMALL), int(_SHARE * self._learned), 1)
        return min(size, self._batch_size) - self._pending.rows

    def _kept(self, rows: int) -> float:
        """The share of the past that is still remembered after this many rows."""
        return math.exp2(-rows / self._half_life) if self._half_life else 1.0

    def _probabilities(self, batch: Batch) -> Floats:
        return self._calibration.probability(self._model.scores(batch, self._model.labels))

    def _pending_with_scores(self) -> tuple[Examples, Floats]:
        examples = self._pending.joined()
        seen = padded(examples.seen, 0, self._model.labels, fill=-1.0)
        return examples._replace(seen=seen), self._model.scores(examples.batch, seen.shape[1])

    def _judged(self, examples: Examples, scores: Floats) -> Cleaned:
        """The labels with their corrections. Nothing can be said against a label that is new."""
        cleaned = examples.seen.copy()
        if self._learned >= _WARM_UP:
            old = np.s_[:, : self._model.labels]
            cleaned[old] = self._calibration.corrected(scores[old], examples.seen[old])
        return Cleaned(examples.events, examples.seen, cleaned)

    def _learn(self, examples: Examples, scores: Floats) -> None:
        with one_blas_thread():
            self._step(examples.batch, examples.seen, scores)
        self._pending = PendingRows()

    def _step(self, batch: Batch, seen: Floats, scores: Floats) -> None:
        labels, kept = seen.shape[1], self._kept(batch.rows)
        cleaned = self._cleaned(seen, scores)
        self._learned += batch.rows

        # Later scores come from a better model, so they count for more.
        old = np.s_[:, : self._model.labels]
        new_tallies = self._learned * padded(tally(scores[old], seen[old]), labels)
        self._tallies = kept * padded(self._tallies, labels) + new_tallies
        self._refit_calibration(steps=1)

        if slots_used(batch) > self._narrow_limit:
            self._model = WideModel.continuing(self._model)
        self._model.learn(batch, cleaned + 1, kept)

        loss = _squared_loss(scores, cleaned)
        hindsight = _squared_loss(self._model.scores(batch, labels), cleaned)
        self._losses = _Losses(self._losses.total + loss, batch.rows, loss - hindsight)

    def _cleaned(self, seen: Floats, scores: Floats) -> Floats:
        if self._learned < _WARM_UP or not seen.size:
            return np.clip(seen, -1.0, 1.0)
        cleaning = Cleaning(self._settings, seen, padded(self._atoms, 0, seen.shape[1], fill=-1.0))
        cleaning.run(scores, _ROUNDS)
        self._atoms = cleaning.atoms
        return cleaning.cleaned

    def _refit_calibration(self, steps: int) -> None:
        self._calibration.refit(self._tallies / self._learned, steps)


def _squared_loss(scores: Floats, labels: Floats) -> float:
    return float(np.sum((scores - labels) ** 2)) / 2
