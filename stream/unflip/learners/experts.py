"""The interface for further experts in the stack, and the part that schedules their learning."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from unflip.features.batch import Batch, PendingRows
from unflip.registry import EXPERTS, part
from unflip.state import Alignment, State, Stateful
from unflip_records.arrays import Flags, Floats


class ExpertRows(NamedTuple):
    """Labelled rows for an expert to learn. With two classes, column 0 is the negative one."""

    inputs: Batch  # as `Expert.score` got them, without keys or sources
    predicted: Floats  # [row, class]: the stack's probabilities before the label
    truth: Floats  # the same after it, by the noise model. Certain where the label was verified
    weight: Floats
    is_repeat: Flags  # the row was learned before, and has had an audit or more votes since


class Expert(Stateful, Protocol):
    """A model whose scores the stack weighs beside those of the linear models and the trees.

    It is built from a seed, and serves any number of classes. It sees no label before it has scored
    that row, and `learn` gets the same mini-batches however the stream is cut into blocks.
    """

    @property
    def prior_weights(self) -> tuple[float, ...]:
        """The stack's first weight for each of this expert's scores."""

    @property
    def batch_size(self) -> int:
        """The rows that `learn` wants next. Only `learn` may change it, or `is_awake`."""

    @property
    def is_awake(self) -> bool:
        """Whether to call `score`. A sleeping expert goes on learning, and its scores are 0."""

    def score(self, inputs: Batch, classes: int) -> Floats:
        """[row, score, class] for scaled rows, as log probabilities up to a constant.

        It must change nothing, and a row's scores must not depend on the rows beside it.
        `classes` may count some that `learn` has not met.
        """

    def learn(self, rows: ExpertRows) -> None:
        """Take in a mini-batch. One that a merge cuts short has fewer than `batch_size` rows."""


class ExpertSet:
    """A model's registered experts, each with the rows that wait for its next mini-batch.

    A stored model keeps the experts that it was made with, whatever has been registered since.
    """

    def __init__(self, names: Iterable[str] = (), seed: int = 0) -> None:
        self._seed = seed
        self._start(names)

    def _start(self, names: Iterable[str]) -> None:
        self._members: dict[str, tuple[Expert, PendingRows]] = {
            name: (part(EXPERTS[name])(self._seed), PendingRows()) for name in names
        }

    def __len__(self) -> int:
        return len(self._members)

    @property
    def prior_weights(self) -> tuple[float, ...]:
        return tuple(it for expert, _ in self._members.values() for it in expert.prior_weights)

    @property
    def is_awake(self) -> bool:
        return any(expert.is_awake for expert, _ in self._members.values())

    def score(self, inputs: Batch, classes: int) -> Floats:
        """[row, score, class] by all the experts, in the order of `prior_weights`."""
        scores, first = np.zeros((inputs.rows, len(self.prior_weights), classes)), 0
        for expert, _ in self._members.values():
            own = slice(first, first := first + len(expert.prior_weights))
            if expert.is_awake and scores.size:
                scores[:, own] = expert.score(inputs, classes)
        return scores

    def stop(self, learned: Flags, start: int) -> int:
        """The end of the rows from `start` that can be scored before some expert learns."""
        wanted = [expert.batch_size - rows.rows for expert, rows in self._members.values()]
        return end_of_first(min(wanted), learned, start) if wanted else len(learned)

    def learn(self, rows: ExpertRows, learned: Flags) -> None:
        """Queue the `learned` rows of a run that `stop` ended, and teach any full mini-batch."""
        if not len(at := np.flatnonzero(learned)):
            return
        columns = {name: it[at] for name, it in rows._asdict().items() if name != "inputs"}
        inputs = rows.inputs.take(at)
        for expert, pending in self._members.values():
            pending.add(inputs, **columns)
            if pending.rows >= expert.batch_size:
                _flush(expert, pending)

    def state(self) -> State:
        return {
            name: {"place": place, "expert": expert.state(), "pending": pending.state()}
            for place, (name, (expert, pending)) in enumerate(self._members.items())
        }

    def restore(self, state: State) -> None:
        self._start(sorted(state, key=lambda name: state[name]["place"]))
        for name, (expert, pending) in self._members.items():
            expert.restore(state[name]["expert"])
            pending.restore(state[name]["pending"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Waiting rows are learned first, since their slots and classes are each worker's own."""
        for name, (expert, _) in self._members.items():
            for experts in self, *parts:
                _flush(*experts._members[name])
            expert.merge([experts._members[name][0] for experts in parts], alignments)


def end_of_first(count: int, learned: Flags, start: int) -> int:
    """The row after the `count`th learned one from `start`, or the end if there are fewer."""
    if count > np.count_nonzero(learned[start:]):
        return len(learned)
    return start + int(np.flatnonzero(learned[start:])[count - 1]) + 1


def _flush(expert: Expert, pending: PendingRows) -> None:
    if pending.rows:
        inputs, columns = pending.joined()
        pending.clear()
        expert.learn(ExpertRows(inputs, **columns))
