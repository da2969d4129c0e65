"""Streaming NMLD as the engine drives it: score each row, and learn a mini-batch at a time."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.scaling import Scaler
from unflip.features.tags import Tags
from unflip.learners.base import Cleaned, ScoredTags
from unflip.learners.nmld.calibration import BINS, Calibration, sigmoid, tally
from unflip.learners.nmld.cleaning import Cleaning
from unflip.learners.nmld.kernel import merge_atoms
from unflip.learners.nmld.linear import add_aligned, padded, slots_used
from unflip.learners.nmld.narrow import NarrowModel
from unflip.learners.nmld.pending import Examples, PendingRows
from unflip.learners.nmld.settings import Settings
from unflip.learners.nmld.threads import one_blas_thread
from unflip.learners.nmld.wide import WideModel
from unflip.state import Alignment, State
from unflip_records.arrays import Flags, Floats, Ints

_GROWTH = 8  # a mini-batch holds at most one row for this many learned, so early ones are small
_WARM_UP = 64  # rows learned as seen: against a W that knows nothing, all positives look like noise
_ROUNDS = 3


class StreamingLearner:
    """The `MultiLabelLearner` of `MiniBatchNMLD`. The weights change only between mini-batches."""

    def __init__(
        self, settings: Settings, batch_size: int, half_life: float | None, narrow_limit: int
    ) -> None:
        self._settings = settings
        self._batch_size = batch_size
        self._half_life = half_life
        self._narrow_limit = narrow_limit
        self._scaler = Scaler()
        self._pending = PendingRows()
        self._model: NarrowModel | WideModel = NarrowModel(settings)
        self._calibration = Calibration()
        self._tallies = np.zeros((0, BINS, 3))
        self._atoms = np.zeros((0, 0))
        self._learned = 0
        self._loss = 0.0
        self.window_events = 0  # the rows of the last mini-batch, which the window regret covers
        self._window_regret: float | None = None

    def process(
        self, batch: Batch, tags: Tags, labelled: Flags, events: Ints
    ) -> tuple[ScoredTags, list[Cleaned]]:
        """Score each row and then learn from it. Rows that are not `labelled` change nothing."""
        batch = self._scaler.scale(batch, labelled)
        probabilities = np.zeros(tags.values.shape)
        finished = []
        start = 0
        while start < batch.rows:
            # The rows up to the one that fills the mini-batch are scored with the same weights.
            rows = start + np.flatnonzero(labelled[start:])[: self._room()]
            stop = int(rows[-1]) + 1 if len(rows) == self._room() else batch.rows
            segment = _rows_between(batch, start, stop)
            probabilities[start:stop, : self._model.labels] = self._probabilities(segment)
            if len(rows):
                seen = tags.values[rows, : tags.known[rows].max()]
                self._pending.add(Examples(batch.take(rows), seen, events[rows]))
            if not self._room():
                finished.append(self.flush())
            start = stop
        return ScoredTags(probabilities, probabilities > 0.5), finished

    def learn(self, batch: Batch, tags: Tags) -> None:
        """Like `process` on labelled rows, without the cost of reporting scores and noise."""
        batch = self._scaler.scale(batch, np.ones(batch.rows, np.bool_))
        start = 0
        while start < batch.rows:
            stop = min(start + self._room(), batch.rows)
            seen = tags.values[start:stop, : tags.known[stop - 1]].copy()
            first_event = self._learned + self._pending.rows
            events = np.arange(first_event, first_event + stop - start)
            self._pending.add(Examples(_rows_between(batch, start, stop), seen, events))
            if not self._room():
                self._learn(*self._pending_with_scores())
            start = stop

    def score(self, batch: Batch, labels: int) -> ScoredTags:
        """The chance of each of `labels` labels; 0 for one not yet learned. Nothing changes."""
        scaled = self._scaler.scale(batch, np.zeros(batch.rows, np.bool_))
        probabilities = padded(self._probabilities(scaled), 0, labels)
        return ScoredTags(probabilities, probabilities > 0.5)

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
                exact = self._loss - self._model.loss()
        return {"bound": None, "certificate": None, "window": self._window_regret, "exact": exact}

    def weights(self) -> Floats:
        """The weight of each slot (rows) for each label (columns), on scaled features."""
        return self._model.weights[: self._model.slots]

    def state(self) -> State:
        return {
            "scaler": self._scaler.state(),
            "pending": self._pending.state(),
            "wide": isinstance(self._model, WideModel),
            "model": self._model.state(),
            "pooled_curve": self._calibration.pooled,
            "label_curves": self._calibration.by_label,
            "tallies": self._tallies,
            "atoms": self._atoms,
            "learned": self._learned,
            "loss": self._loss,
            "window_events": self.window_events,
            "window_regret": self._window_regret,
        }

    def restore(self, state: State) -> None:
        self._scaler.restore(state["scaler"])
        self._pending.restore(state["pending"])
        self._model = (WideModel if state["wide"] else NarrowModel)(self._settings)
        self._model.restore(state["model"])
        self._calibration.pooled = np.array(state["pooled_curve"])
        self._calibration.by_label = np.array(state["label_curves"])
        self._tallies, self._atoms = np.array(state["tallies"]), np.array(state["atoms"])
        self._learned, self._loss = state["learned"], state["loss"]
        self.window_events, self._window_regret = state["window_events"], state["window_regret"]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Take in the parts. Waiting rows, theirs and ours, are learned first, as by `flush`."""
        for learner in (self, *parts):
            learner.flush()
        news = [part._learned - self._learned for part in parts]
        if not any(news):
            return
        self._scaler.merge([part._scaler for part in parts], alignments)
        # Each part's sums hold a faded copy of ours, and exactly one such copy must remain.
        own_share = self._kept(sum(news)) - sum(self._kept(rows) for rows in news)
        with one_blas_thread():
            self._merge_models([part._model for part in parts], alignments, own_share)
            self._tallies = own_share * padded(self._tallies, self._model.labels)
            for part, alignment in zip(parts, alignments, strict=True):
                add_aligned(self._tallies, part._tallies, alignment.labels)
            self._learned += sum(news)
            self._refit_calibration(steps=10)
        columns = [alignment.labels for alignment in alignments]
        atoms = merge_atoms(
            len(self._atoms), [part._atoms for part in parts], columns, news, self._model.labels
        )
        self._atoms = atoms[: self._settings.atoms]
        self._loss += sum(part._loss - self._loss for part in parts)
        busiest = parts[news.index(max(news))]
        self.window_events, self._window_regret = busiest.window_events, busiest._window_regret

    def _merge_models(
        self,
        models: Sequence[NarrowModel | WideModel],
        alignments: Sequence[Alignment],
        own_share: float,
    ) -> None:
        pairs = list(zip(models, alignments, strict=True))
        shape = (
            max(int(where.slots[: model.slots].max(initial=-1)) + 1 for model, where in pairs),
            max(int(where.labels[: model.labels].max(initial=-1)) + 1 for model, where in pairs),
        )
        if isinstance(self._model, NarrowModel) and shape[0] <= self._narrow_limit:
            narrow = [model for model in models if isinstance(model, NarrowModel)]
            self._model.merge(narrow, alignments, own_share, shape)
        else:
            self._model = WideModel.continuing(self._model)
            wide = [WideModel.continuing(model) for model in models]
            self._model.merge(wide, alignments, own_share, shape)

    def _room(self) -> int:
        size = min(max(self._learned // _GROWTH, 1), self._batch_size)
        return size - self._pending.rows

    def _kept(self, rows: int) -> float:
        """The share of the past that is still remembered after this many rows."""
        return math.exp2(-rows / self._half_life) if self._half_life else 1.0

    def _probabilities(self, batch: Batch) -> Floats:
        return sigmoid(self._calibration.log_odds(self._model.scores(batch, self._model.labels)))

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
        self._refit_calibration(steps=2)

        if slots_used(batch) > self._narrow_limit:
            self._model = WideModel.continuing(self._model)
        self._model.learn(batch, cleaned + 1, kept)

        loss = _squared_loss(scores, cleaned)
        self._loss += loss
        self.window_events = batch.rows
        self._window_regret = loss - _squared_loss(self._model.scores(batch, labels), cleaned)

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


def _rows_between(batch: Batch, start: int, stop: int) -> Batch:
    return batch if stop - start == batch.rows else batch.take(np.arange(start, stop))
