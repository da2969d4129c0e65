"""The streaming linear model in two forms: FISTA on sums, and proximal steps on wide input."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import NO_VECTORS, Batch
from unflip.learners.base import Contributions
from unflip.learners.nmld.objective import Penalty, Terms, fista
from unflip.state import Alignment, DeclaredState, Kept, State, grown
from unflip.tables import add_aligned, padded
from unflip_records.arrays import Floats, Indices, Ints
from unflip_records.jit import compiled, inlined

_SPARSE_SHARE = 0.2  # with fewer non-zeros than this, visiting them beats BLAS


# A mini-batch moves the solution by about its share of the rows, and gets FISTA steps to match.
_FEWEST_STEPS, _MOST_STEPS, _STEPS_PER_SHARE = 2, 5, 45
_STEPS_PER_MERGE = 30


_PRIOR = 2.0  # the evidence that a new feature starts with, in ridge penalties
MOST_WEIGHTS = 1 << 26  # 512 MiB


@inlined
def add_weights(total: Floats, weights: Floats, slot: int, value: float) -> None:
    """Add one feature's share of each label's score."""
    if value != 0.0 and slot < len(weights):
        for label in range(weights.shape[1]):
            total[label] += value * weights[slot, label]


@compiled
def _add_scores(
    weights: Floats, dense: Floats, starts: Ints, slots: Indices, values: Floats, scores: Floats
) -> None:
    # Not BLAS, whose rounding depends on how many rows come together.
    for row in range(len(scores)):
        total = scores[row]
        for slot in range(dense.shape[1]):
            add_weights(total, weights, slot, dense[row, slot])
        for entry in range(starts[row], starts[row + 1]):
            add_weights(total, weights, slots[entry], values[entry])


class LinearModel(DeclaredState):
    """Weights by slot and label, and an intercept.

    It is fitted to the labels plus 1. A label that has not yet appeared was then 0 in every row so
    far, like a feature that has not, and every table grows by zeros.
    """

    weights: Kept[Floats]  # it may have more rows than `slots`
    intercept: Kept[Floats]
    rows: Kept[float] = 0.0  # learned so far, less what has been forgotten

    def __init__(self) -> None:
        self.slots, self.weights, self.intercept = 0, np.zeros((0, 0)), np.zeros(0)

    def restore(self, state: State) -> None:
        super().restore(state)
        self.slots = len(self.weights)

    @property
    def labels(self) -> int:
        return len(self.intercept)

    def scores(self, batch: Batch, labels: int) -> Floats:
        """On the scale of ±1. `labels` may count some that have not been learned."""
        scores = np.empty((batch.rows, labels))
        scores[:] = padded(self.intercept, labels) - 1
        _add_scores(self.weights, batch.dense, batch.starts, batch.slots, batch.values, scores)
        return scores

    def explainer(self, batch: Batch) -> Callable[[Floats], Contributions]:
        """Gives each feature's part in the score of each row's top label, by the present weights.

        It takes the scores that say which label that is, and may be called after more is learned.
        """
        labels, known = max(self.labels, 1), batch.slots < len(self.weights)
        first = padded(self.weights[: batch.dense.shape[1]], batch.dense.shape[1], labels).copy()
        slots, which = np.unique(batch.slots[known], return_inverse=True)
        weights, bases = self.weights[slots], padded(self.intercept, labels) - 1

        def explain(scores: Floats) -> Contributions:
            top, values = padded(scores, 0, 1)[:, :labels].argmax(axis=1), np.zeros(len(known))
            values[known] = batch.values[known] * weights[which, top[batch.entry_rows()][known]]
            dense = batch.dense * first.T[top]
            return Contributions(
                batch._replace(dense=dense, values=values, vectors=NO_VECTORS), bases[top]
            )

        return explain


def label_powers(targets: Floats) -> Floats:
    """Per label, the sums of its first two powers."""
    return np.column_stack([targets.sum(axis=0), (targets**2).sum(axis=0)])


def label_spread(powers: Floats, rows: float) -> Floats:
    mean, square = powers.T / rows
    spread: Floats = np.sqrt(np.maximum(square - mean**2, 0.0))
    return spread


def as_sparse(batch: Batch) -> tuple[Ints, Indices, Floats]:
    """The dense and the sparse entries together, as compressed rows."""
    rows, slots = np.nonzero(batch.dense)
    places = batch.starts[rows]
    return (
        batch.starts + np.searchsorted(rows, np.arange(batch.rows + 1)),
        np.insert(batch.slots, places, slots),
        np.insert(batch.values, places, batch.dense[rows, slots]),
    )


def slots_used(batch: Batch) -> int:
    return max(batch.dense.shape[1], int(batch.slots.max(initial=-1)) + 1)


class Retention(NamedTuple):
    """How much is still remembered of the model that all workers began with."""

    in_parts: list[float]
    in_whole: float

    @property
    def own_share(self) -> float:
        """Added to the parts' sums, this share of the first model's leaves one faded copy."""
        return self.in_whole - sum(self.in_parts)


def merged_shape(models: Sequence[LinearModel], alignments: Sequence[Alignment]) -> tuple[int, int]:
    """The slots and the labels that the models use together."""
    pairs = list(zip(models, alignments, strict=True))
    return (
        max(int(places.slots[: model.slots].max(initial=-1)) + 1 for model, places in pairs),
        max(int(places.labels[: model.labels].max(initial=-1)) + 1 for model, places in pairs),
    )


class RegressionSums(NamedTuple):
    """All that least squares needs to know of the rows X and their targets Y."""

    gram: Floats  # XᵀX
    cross: Floats  # XᵀY
    features: Floats  # per feature, the sums of its first four powers
    targets: Floats  # per label, the sums of its first two powers

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, 4)), np.zeros((0, 2)))

    def faded(self, share: float, slots: int, labels: int) -> "RegressionSums":
        """This share of the sums, padded to so many slots and labels. It may reuse them."""
        shapes = (slots, slots), (slots, labels), (slots,), (labels,)
        return RegressionSums._make(
            padded(table if share == 1 else share * table, *shape)
            for table, shape in zip(self, shapes, strict=True)
        )

    def add(self, batch: Batch, targets: Floats) -> None:
        self.targets[:] += label_powers(targets)
        non_zeros = np.count_nonzero(batch.dense) + len(batch.values)
        if non_zeros < _SPARSE_SHARE * batch.rows * len(self.gram):
            _add_rows(self.gram, self.cross, self.features, *as_sparse(batch), targets)
            return
        rows = _as_matrix(batch, len(self.gram))
        squares = rows * rows
        pairs = (rows, rows), (squares, rows), (squares, squares)
        powers = [rows.sum(axis=0), *(np.einsum("ij,ij->j", *pair) for pair in pairs)]
        self.gram[:] += rows.T @ rows
        self.cross[:] += rows.T @ targets
        self.features[:] += np.column_stack(powers)


@compiled
def _add_rows(
    gram: Floats,
    cross: Floats,
    powers: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    targets: Floats,
) -> None:
    for row in range(len(targets)):
        row_slots = slots[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        for entry in range(len(row_slots)):
            slot, value = row_slots[entry], row_values[entry]
            for other in range(len(row_slots)):
                gram[slot, row_slots[other]] += value * row_values[other]
            for label in range(targets.shape[1]):
                cross[slot, label] += value * targets[row, label]
            power = 1.0
            for degree in range(powers.shape[1]):
                power *= value
                powers[slot, degree] += power


def _as_matrix(batch: Batch, slots: int) -> Floats:
    matrix = np.zeros((batch.rows, slots))
    matrix[:, : batch.dense.shape[1]] = batch.dense
    matrix[batch.entry_rows(), batch.slots] = batch.values
    return matrix


class NarrowModel(LinearModel):
    """The model for few features: near the batch solution, by a features × features matrix."""

    sums: Kept[RegressionSums]
    _lipschitz: Kept[float] = 1.0

    def __init__(self, settings: Terms) -> None:
        super().__init__()
        self.settings, self.sums = settings, RegressionSums.empty()

    def learn(self, batch: Batch, targets: Floats, kept: float) -> None:
        """Fade the past to the share `kept`, and take in one mini-batch."""
        self.slots = max(self.slots, slots_used(batch))
        self.sums = self.sums.faded(kept, self.slots, targets.shape[1])
        self.sums.add(batch, targets)
        self.rows = kept * self.rows + batch.rows
        self.weights = padded(self.weights, *self.sums.cross.shape)
        steps = int(_STEPS_PER_SHARE * batch.rows / self.rows)
        self._solve(min(max(steps, _FEWEST_STEPS), _MOST_STEPS))

    def loss(self) -> float:
        """Half the squared error of the present weights over all the rows in the sums."""
        gram, cross, features, targets = self.sums
        linear = np.vdot(self.weights, gram @ self.weights - 2 * cross)
        offset = self.rows * self.intercept + 2 * (features[:, 0] @ self.weights - targets[:, 0])
        return float(targets[:, 1].sum() + linear + self.intercept @ offset) / 2

    def merge(
        self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Retention
    ) -> None:
        """Add up the sums, and solve from the parts' mean weights."""
        shape = merged_shape(parts, alignments)
        sums = self.sums.faded(past.own_share, *shape)
        self.slots, self.weights = shape[0], np.zeros(shape)
        rows = sum(part.rows for part in parts)
        for part, (slots, labels) in zip(parts, alignments, strict=True):
            add_aligned(sums.gram, part.sums.gram, slots, slots)
            add_aligned(sums.cross, part.sums.cross, slots, labels)
            add_aligned(sums.features, part.sums.features, slots)
            add_aligned(sums.targets, part.sums.targets, labels)
            add_aligned(self.weights, part.weights * (part.rows / rows), slots, labels)
        self.sums, self.rows = sums, past.own_share * self.rows + rows
        self._lipschitz = max(part._lipschitz for part in parts)
        self._solve(_STEPS_PER_MERGE)

    def _solve(self, steps: int) -> None:
        gram, cross, features, targets = self.sums
        totals = features[:, :1]
        mean, target_mean = totals[:, 0] / self.rows, targets[:, 0] / self.rows
        penalty = Penalty.sized(
            self.settings, self.rows, features.T, label_spread(targets, self.rows)
        )
        self.weights, self._lipschitz = fista(
            # The Gram matrix is symmetric, and BLAS is faster with the thin factor first.
            lambda weights: (weights.T @ gram).T - totals * (mean @ weights),
            cross - totals * target_mean,
            penalty,
            self.weights,
            max(0.8 * self._lipschitz, 1.0),  # it falls as chance correlations fade
            steps,
        )
        self.intercept = target_mean - mean @ self.weights


def most_slots(labels: int) -> int:
    """The features that get weights. They are the first to appear, and so mostly the commonest."""
    return MOST_WEIGHTS // max(labels, 1)


def within(batch: Batch, slots: int) -> Batch:
    """Without the sparse entries from this slot on."""
    kept = batch.slots < slots
    if kept.all():
        return batch
    starts = np.append(0, np.cumsum(kept))[batch.starts]
    sparse = batch.slots[kept], batch.values[kept], batch.measured[kept]
    return Batch(batch.dense, starts, *sparse, batch.keys)


@compiled
def _learn_rows(
    weights: Floats,
    intercept: Floats,
    evidence: Floats,
    prior: float,
    rows_before: float,
    lasso: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    errors: Floats,
) -> None:
    """A Kalman step per row, with a diagonal covariance. `errors` comes in as minus the targets."""
    for row in range(len(errors)):
        error = errors[row]
        intercept_step = 1.0 / (1.0 + rows_before + row)
        leverage = intercept_step
        for entry in range(starts[row], starts[row + 1]):
            add_weights(error, weights, slots[entry], values[entry])
            leverage += values[entry] ** 2 / (prior + evidence[slots[entry]])
        for label in range(len(error)):
            # Dividing by the leverage keeps a step from overshooting, however long the row.
            error[label] = (error[label] + intercept[label]) / (1.0 + leverage)
            intercept[label] -= intercept_step * error[label]
        for entry in range(starts[row], starts[row + 1]):
            slot, value = slots[entry], values[entry]
            before = evidence[slot]
            evidence[slot] += value * value
            step = 1.0 / (prior + before)
            # The batch penalty grows as the root of the evidence: this row pays its increase.
            shrinkage = step * (math.sqrt(evidence[slot]) - math.sqrt(before)) / (1.0 + leverage)
            for label in range(len(error)):
                moved = weights[slot, label] - step * value * error[label]
                threshold = shrinkage * lasso[label]
                weights[slot, label] = moved - min(max(moved, -threshold), threshold)


class WideModel(LinearModel):
    """The model for wide sparse input. Time per row follows its non-zeros, and memory has a cap."""

    _evidence: Kept[Floats]  # per slot, the sum of squared values
    _totals: Kept[Floats]  # per slot, the sum of values
    _targets: Kept[Floats]  # per label, the sums of its first two powers

    def __init__(self, settings: Terms) -> None:
        super().__init__()
        self.settings = settings
        self._evidence, self._totals, self._targets = np.zeros(0), np.zeros(0), np.zeros((0, 2))

    @classmethod
    def continuing(cls, model: "NarrowModel | WideModel") -> "WideModel":
        """A wide model that knows what `model` knows."""
        if isinstance(model, WideModel):
            return model
        wide = cls(model.settings)
        totals, evidence = model.sums.features[:, :2].T
        sums = {"totals": totals, "evidence": evidence, "targets": model.sums.targets}
        wide.restore(model.state() | sums)
        return wide

    def learn(self, batch: Batch, targets: Floats, kept: float) -> None:
        """Fade the past to the share `kept`, and take in one mini-batch."""
        self._reserve(slots_used(batch), targets.shape[1])
        starts, slots, values = as_sparse(within(batch, self.slots))
        self._evidence *= kept
        self._totals *= kept
        np.add.at(self._totals, slots, values)
        self._targets = kept * self._targets + label_powers(targets)
        rows_before = kept * self.rows
        self.rows = rows_before + batch.rows
        squared_row_length = (self._evidence[: self.slots].sum() + values @ values) / self.rows
        prior = max(_PRIOR * self.settings.ridge * squared_row_length, 1.0)
        lasso = self.settings.lasso * label_spread(self._targets, self.rows)
        tables = self.weights, self.intercept, self._evidence
        _learn_rows(*tables, prior, rows_before, lasso, starts, slots, values, -targets)

    def state(self) -> State:
        state = super().state()
        return state | {
            name: state[name][: self.slots] for name in ("weights", "evidence", "totals")
        }

    def merge(
        self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Retention
    ) -> None:
        """Add up what the parts gained. Each slot's weights count by the evidence gained for it."""
        self._reserve(*merged_shape(parts, alignments))
        changes, gained = np.zeros_like(self.weights), np.zeros_like(self._evidence)
        self._totals *= past.own_share
        self._targets *= past.own_share
        self.rows = past.own_share * self.rows + sum(part.rows for part in parts)
        for part, (slots, labels), kept in zip(parts, alignments, past.in_parts, strict=True):
            own = np.flatnonzero(slots[: part.slots] < self.slots)
            slots, labels = slots[own], labels[: part.labels]
            gain = np.maximum(part._evidence[own] - kept * self._evidence[slots], 0.0)
            change = part.weights[own] - self.weights[np.ix_(slots, labels)]
            add_aligned(changes, change * gain[:, None], slots, labels)
            add_aligned(gained, gain, slots)
            add_aligned(self._totals, part._totals[own], slots)
            add_aligned(self._targets, part._targets, labels)
        self.weights += changes / np.maximum(gained, 1e-300)[:, None]
        self._evidence = past.in_whole * self._evidence + gained
        # No worker's intercept suits the mixed weights. This one makes the mean score right.
        explained = self._totals[: self.slots] @ self.weights[: self.slots]
        self.intercept = (self._targets[:, 0] - explained) / self.rows

    def _reserve(self, slots: int, labels: int) -> None:
        # A stored model may be past the cap. It keeps what it has until a label is added.
        most = max(most_slots(labels), self.slots if labels <= self.labels else 0)
        self.slots = min(max(self.slots, slots), most)
        self._evidence = grown(self._evidence, self.slots)[:most]
        self._totals = grown(self._totals, self.slots)[:most]
        self.weights = padded(self.weights[:most], len(self._evidence), labels)
        self.intercept = padded(self.intercept, labels)
        self._targets = padded(self._targets, labels)
