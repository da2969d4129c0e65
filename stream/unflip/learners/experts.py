"""The interface for further experts in the stack, and the part that schedules their learning."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import Batch, PendingRows, Vectors
from unflip.learners.probation import Probation, gains_of
from unflip.registry import EXPERTS, resolve
from unflip.state import Alignment, DeclaredState, Kept, Nested, State, Stateful
from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.splitmix import finished

_SHARE_STEP = 0.1  # for each mini-batch
_CURVED = "neighbours"  # the expert that goes with the trees, as the linear learner has neither


class ExpertRows(NamedTuple):
    """Labelled rows for an expert to learn. With two classes, column 0 is the negative one."""

    inputs: Batch  # as `Expert.score` got them, without keys or sources
    marks: Hashes
    predicted: Floats  # [row, class]: the stack's probabilities before the label
    truth: Floats  # the same after it, by the noise model. Certain where the label was verified
    weight: Floats  # negative where an earlier lesson is taken back
    is_repeat: Flags  # the row was learned before, and has had an audit or more votes since
    is_corrected: Flags  # its label was verified, and the one that it came with was wrong


class ExpertScores(NamedTuple):
    """What the experts said of some rows, and what the stack made of it."""

    scores: Floats  # [row, score, class]. With no expert awake there are no scores
    weights: Floats  # [row, score]: the stack fills in its factor for each


class Expert(Stateful, Protocol):
    """A model whose scores the stack weighs beside those of the linear models and the trees.

    It is built from a seed, and serves any number of classes. It sees no label before it has scored
    that row, and `learn` gets the same mini-batches however the stream is cut into blocks.
    """

    @property
    def prior_weights(self) -> tuple[float, ...]:
        """The stack's first weight for each of this expert's scores."""

    @property
    def reads_vectors(self) -> bool:
        """Whether it learns only from rows that have a vector, and so costs nothing without."""

    @property
    def warm_up(self) -> int:
        """The rows that it needs after a sleep. With 0 it is never put to sleep."""

    @property
    def batch_size(self) -> int:
        """The rows that `learn` wants next. Only `learn` may change it, or `is_awake`."""

    @property
    def is_awake(self) -> bool:
        """Whether to call `score`. Otherwise its scores are 0."""

    def score(self, inputs: Batch, marks: Hashes, classes: int) -> Floats:
        """[row, score, class] for scaled rows, as log probabilities up to a constant.

        It must change nothing, and a row's scores must not depend on the rows beside it.
        `classes` may count some that `learn` has not met. Rows with the same features before
        scaling have the same mark, as has an event that is taught again.
        """

    def learn(self, rows: ExpertRows) -> None:
        """Take in a mini-batch. One that a merge cuts short has fewer than `batch_size` rows."""

    def forget(self) -> None:
        """Let go of what would be stale after a sleep."""


@runtime_checkable
class ByColumn(Protocol):
    """An expert that is linear in the vectors."""

    def column_parts(self, inputs: Batch, factors: Floats, classes: Floats) -> Floats:
        """[row, column]: each one's part in the sum of `factors[row]` × scores × `classes[row]`."""


class _Member(DeclaredState):
    """An expert, with its record and the rows that wait for its next mini-batch."""

    expert: Nested[Expert]
    pending: Nested[PendingRows]
    probation: Nested[Probation]
    is_off: Kept[bool] = False
    share: Kept[float] = 0.0  # of the variance of recent scores, if it reads vectors

    def __init__(self, expert: Expert, first: int) -> None:
        self.expert, self.pending, self.probation = expert, PendingRows(), Probation()
        self.scores = slice(first, first + len(expert.prior_weights))

    @property
    def is_awake(self) -> bool:
        return self.probation.is_at_work and self.expert.is_awake

    @property
    def wanted(self) -> int:
        """The rows until something changes."""
        size = self.expert.warm_up if self.probation.is_warming else self.expert.batch_size
        return self.probation.rest or max(size - self.pending.rows, 1)

    def learn(self, rows: ExpertRows, said: ExpertScores, at: Ints) -> None:
        is_due, part = len(at) >= self.wanted, np.zeros((len(at), rows.truth.shape[1]))
        if self.is_awake:
            for score in range(self.scores.start, self.scores.stop):
                part += said.weights[at, score, None] * said.scores[at, score]
        columns = {name: it[at] for name, it in rows._asdict().items() if name != "inputs"}
        self.pending.add(rows.inputs.take(at), part=part, **columns)
        if is_due:
            self.flush()

    def flush(self, *, may_sleep: bool = True) -> None:
        if not self.pending.rows:
            return
        inputs, columns = self.pending.joined()
        part, rows = columns.pop("part"), ExpertRows(inputs, **columns)
        self.pending.clear()
        if self.probation.is_warming:
            self.probation.warmed_up(inputs.rows)
        else:
            weight = np.clip(rows.weight, 0.0, 1.0) * ~rows.is_repeat
            gains = gains_of(part, rows.predicted, rows.truth, weight)
            self.probation.judge(
                inputs.rows, gains, may_sleep=may_sleep and self.expert.warm_up > 0
            )
        if self.expert.reads_vectors:
            self._follow_share(part, np.log(np.maximum(rows.predicted, 1e-12)))
        if self.probation.rest:
            self.expert.forget()
        else:
            self.expert.learn(rows)

    def _follow_share(self, part: Floats, scores: Floats) -> None:
        scores = scores - scores.mean(axis=0)
        scores -= scores.mean(axis=1, keepdims=True)
        if variance := float(np.vdot(scores, scores)):
            self.share += _SHARE_STEP * (float(np.vdot(part, scores)) / variance - self.share)


class ExpertSet:
    """A model's registered experts, which it teaches in mini-batches and puts to sleep.

    A stored model keeps the experts that it was made with, whatever has been registered since.
    """

    def __init__(self, names: Iterable[str] = (), seed: int = 0) -> None:
        self._seed = seed
        self._start(names)

    def _start(self, names: Iterable[str]) -> None:
        self._members: dict[str, _Member] = {}
        self.prior_weights: tuple[float, ...] = ()
        for name in names:
            expert = resolve(EXPERTS[name])(self._seed)
            self._members[name] = _Member(expert, len(self.prior_weights))
            self.prior_weights += expert.prior_weights

    @property
    def is_awake(self) -> bool:
        return any(member.is_awake for member in self._members.values())

    def _readers(self, *, has_vectors: bool) -> Iterator[_Member]:
        for member in self._members.values():
            if not member.is_off and (has_vectors or not member.expert.reads_vectors):
                yield member

    def _offers(self, inputs: Batch, taught: Flags) -> Iterator[tuple[_Member, Flags]]:
        for member in self._readers(has_vectors=inputs.vector_width > 0):
            yield member, taught & has_vector(inputs) if member.expert.reads_vectors else taught

    def are_resting(self, *, has_vectors: bool) -> bool:
        """Whether such rows need only be counted, by `pass_over`."""
        readers = self._readers(has_vectors=has_vectors)
        return not self.is_awake and all(member.probation.rest for member in readers)

    def rows_to_stop(self) -> int:
        """The rows with no vector that can be taught before some expert changes."""
        return min((it.wanted for it in self._readers(has_vectors=False)), default=sys.maxsize)

    def stop(self, inputs: Batch, taught: Flags, start: int) -> int:
        """The end of the rows from `start` that can be scored before some expert changes."""
        stop = inputs.rows
        for member in self._readers(has_vectors=inputs.vector_width > 0):
            is_picky = member.expert.reads_vectors
            # Looking at the vectors of all later rows would take quadratic time.
            end = end_of_first(member.wanted, taught, start)
            if is_picky and not has_vector(inputs.between(start, end))[taught[start:end]].all():
                end = end_of_first(member.wanted, taught & has_vector(inputs), start)
            stop = min(stop, end)
        return stop

    def score(self, inputs: Batch, marks: Hashes, classes: int) -> ExpertScores:
        """By all the experts, in the order of `prior_weights`."""
        awake = [member for member in self._members.values() if member.is_awake]
        scores = np.zeros((inputs.rows, len(self.prior_weights) if awake else 0, classes))
        for member in awake if scores.size else ():
            scores[:, member.scores] = member.expert.score(inputs, marks, classes)
        return ExpertScores(scores, np.zeros(scores.shape[:2]))

    def _on_vectors(self) -> list[_Member]:
        return [it for it in self._members.values() if it.expert.reads_vectors and it.is_awake]

    def vector_parts(self, inputs: Batch, said: ExpertScores, classes: Floats) -> Vectors:
        """[row, column]: what the vectors have added to a sum of the scores of `classes[row]`.

        The linear expert gives each column's part. The rest is shared out by the size of those.
        """
        parts, total = np.zeros(inputs.vectors.shape), np.zeros(inputs.rows)
        for member in self._on_vectors():
            factors, scores = said.weights[:, member.scores], said.scores[:, member.scores]
            total += np.einsum("rs,rsc,rc->r", factors, scores, classes)
            if isinstance(member.expert, ByColumn):
                parts += member.expert.column_parts(inputs, factors, classes)
        sizes = (np.abs(parts) + 1e-12) * (inputs.vectors != 0)
        rest = (total - parts.sum(axis=1)) / np.maximum(sizes.sum(axis=1), 1e-300)
        return np.asarray(parts + rest[:, None] * sizes, np.float32)

    def vector_share(self) -> float:
        return min(max(sum(it.share for it in self._on_vectors()), 0.0), 1.0)

    def named(self, name: str) -> Expert | None:
        return self._members[name].expert if name in self._members else None

    def pass_over(self, inputs: Batch, taught: Flags) -> None:
        """In place of `learn`, while `are_resting`."""
        for member, offered in self._offers(inputs, taught):
            member.probation.pass_over(int(np.count_nonzero(offered)))

    def learn(self, rows: ExpertRows, said: ExpertScores, taught: Flags) -> list[int]:
        """Take in the `taught` rows of a run that `stop` ended. Gives the scores that now sleep."""
        asleep: list[int] = []
        for member, offered in self._offers(rows.inputs, taught):
            if member.probation.rest:
                member.probation.pass_over(int(np.count_nonzero(offered)))
            elif len(at := np.flatnonzero(offered)):
                member.learn(rows, said, at)
                asleep += range(
                    member.scores.start, member.scores.stop * bool(member.probation.rest)
                )
        return asleep

    def set_linear(self, *, is_linear: bool) -> list[int]:
        """Switch the neighbours among fields off, or on again. Gives the scores that now sleep."""
        member = self._members.get(_CURVED)
        if member is None or member.is_off == is_linear:
            return []
        was_awake, member.is_off, member.probation = member.is_awake, is_linear, Probation()
        member.pending.clear()
        member.expert.forget()
        return list(range(member.scores.start, member.scores.stop * was_awake))

    @property
    def earned(self) -> float:
        """The log likelihood that the experts have added since `clear_earnings`."""
        return sum(max(float(it.probation.earned.min()), 0.0) for it in self._members.values())

    def clear_earnings(self) -> None:
        for member in self._members.values():
            member.probation.earned = np.zeros_like(member.probation.earned)

    def state(self) -> State:
        members = enumerate(self._members.items())
        return {name: {"place": place, **member.state()} for place, (name, member) in members}

    def restore(self, state: State) -> None:
        self._start(sorted(state, key=lambda name: state[name]["place"]))
        for name, member in self._members.items():
            member.restore(state[name])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Waiting rows are learned first, since their slots and classes are each worker's own.

        An expert then sleeps or works as it does in the first part.
        """
        for name, member in self._members.items():
            theirs = [experts._members[name] for experts in parts]
            for each in member, *theirs:
                each.flush(may_sleep=False)
            member.expert.merge([it.expert for it in theirs], alignments)
            member.probation.restore(theirs[0].probation.state())
            member.share = theirs[0].share
            if member.probation.rest:
                member.expert.forget()


def has_vector(rows: Batch) -> Flags:
    """Per row: whether it has a vector that is not all zeros."""
    if not rows.vector_width:
        return np.zeros(rows.rows, np.bool_)
    found: Flags = rows.vectors[:, 0] != 0  # which settles most rows
    found[~found] = rows.vectors[~found].any(axis=1)
    return found


@inlined
def _mixed(column: int, bits: np.uint64) -> np.uint64:
    return finished(finished(np.uint64(column + 1)) ^ bits)


@compiled
def _mark(
    dense: Hashes,
    starts: Ints,
    slots: Indices,
    values: Hashes,
    vectors: NDArray[np.uint32],
    vector_keys: Hashes,
    marks: Hashes,
) -> None:
    for row in range(len(marks)):
        mark = np.uint64(0)
        for slot in range(dense.shape[1]):
            mark += _mixed(slot, dense[row, slot])
        for entry in range(starts[row], starts[row + 1]):
            mark += _mixed(slots[entry] + 0, values[entry])
        for column in range(vectors.shape[1]):
            if vectors[row, column]:
                mark += finished(vector_keys[column] ^ np.uint64(vectors[row, column]))
        marks[row] = mark


@lru_cache(maxsize=1)
def _vector_keys(width: int) -> Any:
    """What `_mixed` makes of the columns of the vectors, which stand as ~0, ~1 and so on."""
    numbers: Any = (-np.arange(width)).view(np.uint64)
    return finished(numbers)


def marks_of(rows: Batch) -> Hashes:
    """A hash of each row's features, before scaling."""
    marks, sparse = np.empty(rows.rows, np.uint64), (rows.slots, rows.values.view(np.uint64))
    vectors = rows.vectors.view(np.uint32), _vector_keys(rows.vector_width)
    _mark(rows.dense.view(np.uint64), rows.starts, *sparse, *vectors, marks)
    return marks


def end_of_first(count: int, learned: Flags, start: int) -> int:
    """The row after the `count`th learned one from `start`, or the end if there are fewer."""
    if np.count_nonzero(learned[start : start + count]) == count:
        return start + count
    if count > np.count_nonzero(learned[start:]):
        return len(learned)
    return start + int(np.flatnonzero(learned[start:])[count - 1]) + 1
