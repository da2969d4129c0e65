"""Signs that a log's labels make its figures misleading: a leak, or a sorted log."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from unflip.evaluation.sums import Sums
from unflip.features.batch import Batch
from unflip.options.declaring import mention
from unflip.state import Alignment, Declared, Kept, Nested, State, Summed
from unflip.summary import Notice
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.jit import compiled, inlined

WATCHED_LABELS = 16  # the first classes or tags
_SLOTS = 4096  # a copy of the label is among the first features, as it comes with every event
_FEWEST, _FEWEST_OF_MANY, _ENOUGH = 30, 10, 2000  # events of a class
_MOST_LOOKED_AT = 300_000  # labelled events
_ALIKE, _EQUAL = 0.95, 0.995  # correlations, were both sides equally common
_LARGEST = 1e100
_PRESENT, _TOTAL, _SQUARES = range(3)
_ALL, _LOOKED_AT = WATCHED_LABELS, WATCHED_LABELS + 1

_FEWEST_CHANGES = 20  # of label that a shuffled log would have, before their lack means anything
_SORTED_SHARE = 0.05  # of those


class LeakCheck(Declared):
    """Looks in the first events of each class or tag for a feature that all but equals it."""

    _sums: Nested[Sums]

    def __init__(self) -> None:
        self._sums = Sums()

    def _tables(self) -> tuple[Floats, Floats]:
        """Events by label, and each feature's sums by label. Row `_ALL` is over all of them."""
        return self._sums.table("events", _LOOKED_AT + 1), self._sums.table(
            "features", 3, _ALL + 1, _SLOTS
        )

    @property
    def is_looking(self) -> bool:
        """Whether `add` can still change anything."""
        return bool(self._tables()[0][_LOOKED_AT] < _MOST_LOOKED_AT)

    def add(self, batch: Batch, members: Flags, is_labelled: Flags) -> None:
        """`members` says which of the first `WATCHED_LABELS` classes or tags each row has."""
        features = batch.dense, batch.starts, batch.slots, batch.values
        events, sums = self._tables()
        _count(events, sums, np.ascontiguousarray(members), is_labelled, *features)

    def notices(self, name: Callable[[int], str]) -> Iterator[Notice]:
        """`name` gives the name of a feature's slot."""
        events, sums = self._tables()
        used = np.flatnonzero(sums[_PRESENT, _ALL])
        counts, own = events[:_ALL], sums[:, :_ALL, used]
        fewest = _FEWEST_OF_MANY if np.count_nonzero(counts) > 2 else _FEWEST
        judged = np.flatnonzero((counts >= fewest) & (events[_ALL] - counts >= _FEWEST))
        if not (len(judged) and len(used)):
            return
        counts, own = counts[judged], own[:, judged]
        inside = own / counts[:, None]
        outside = (sums[:, _ALL][:, None, used] - own) / (events[_ALL] - counts)[:, None]
        likeness = np.maximum(
            _correlation(inside[[_PRESENT, _PRESENT]], outside[[_PRESENT, _PRESENT]]),
            _correlation(inside[_TOTAL:], outside[_TOTAL:]),
        )
        if len(judged) > 2:  # a number may code the class, and so tell each from the next
            ordered = np.take_along_axis(inside[_TOTAL:], inside[None, _TOTAL].argsort(axis=1), 1)
            likeness = np.maximum(
                likeness, _correlation(ordered[:, 1:], ordered[:, :-1]).min(axis=0)
            )
        best = likeness.max(axis=1)
        is_given_away = counts[best >= _ALIKE].sum() >= counts.sum() / 2
        if is_given_away or ((best >= _EQUAL) & (counts >= _FEWEST)).any():
            slot = int(used[likeness.max(axis=0).argmax()])
            yield Notice(
                "leak",
                f"The feature {name(slot)!r} all but equals the label. If it is only known once "
                "the label is, the figures are far too good: leave its field out with "
                f"{mention('ignore')}.",
            )

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """It goes on from the first worker, whose features and labels keep their places."""
        self.restore(parts[0].state())


class OrderCheck(Declared):
    """Counts the labels of each class, and how often one differs from the one before."""

    _counts: Summed[dict[str, int]]
    _changes: Summed[int] = 0
    _last: Kept[int] = -1

    def __init__(self) -> None:
        self._counts = {}

    def add(self, classes: Ints, names: Sequence[str]) -> None:
        """`classes` index `names`, which only ever grows."""
        if len(classes):
            self._changes += int(np.count_nonzero(classes[1:] != classes[:-1]))
            self._changes += self._last not in (-1, classes[0])
            self._last = int(classes[-1])
            for name, count in zip(names, np.bincount(classes).tolist(), strict=False):
                self._counts[name] = self._counts.get(name, 0) + count

    def state(self) -> State:
        counts = sorted(pair for pair in self._counts.items() if pair[1])
        return {**super().state(), "counts": [list(pair) for pair in counts]}  # a name is no key

    def restore(self, state: State) -> None:
        super().restore({**state, "counts": dict(state["counts"])})

    def notices(self, advice: Mapping[str, str]) -> Iterator[Notice]:
        """`advice` is added, by the class, if every label is of that one."""
        counts = {name: count for name, count in self._counts.items() if count}
        if len(counts) == 1:
            [name] = counts
            text = f"Every label is {name}, so the figures say little. {advice.get(name, '')}"
            yield Notice("one_class", text.strip())
        labels = max(sum(counts.values()), 1)
        expected = labels - sum(count**2 for count in counts.values()) / labels
        if expected >= _FEWEST_CHANGES and self._changes <= _SORTED_SHARE * expected:
            yield Notice(
                "sorted",
                "The labels come in very long runs. If the log is sorted by label, the figures "
                f"flatter the model, which only follows the last label: use {mention('shuffle')}.",
            )


def _correlation(one: Floats, other: Floats) -> Floats:
    """Of a value with the side that its event is on, from its mean and mean square on each."""
    gap = np.abs(one[0] - other[0])
    # The last term covers rounding.
    spread = sum(np.maximum(square - mean**2, 0) + 1e-12 * square for mean, square in (one, other))
    correlation: Floats = gap / np.sqrt(gap**2 + 2 * np.abs(spread) + math.ulp(0.0))
    return correlation


@inlined
def _add(sums: Floats, label: int, slot: int, value: float) -> None:
    if slot < _SLOTS and 0.0 < abs(value) < _LARGEST:
        sums[_PRESENT, label, slot] += 1.0
        sums[_TOTAL, label, slot] += value
        sums[_SQUARES, label, slot] += value * value


@compiled
def _count(
    events: Floats,
    sums: Floats,
    members: Flags,
    is_labelled: Flags,
    dense: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
) -> None:
    """Count each row that has a label of which there are not yet enough, or no watched one."""
    for row in range(len(members)):
        if not is_labelled[row] or events[_LOOKED_AT] >= _MOST_LOOKED_AT:
            continue
        is_wanted, is_watched = False, False
        for label in range(members.shape[1]):
            is_wanted |= members[row, label] and events[label] < _ENOUGH
            is_watched |= members[row, label]
        is_wanted |= not is_watched and events[_LOOKED_AT] < _ENOUGH
        for label in range(_ALL + 1 if is_wanted else 0):
            if label == _ALL or (label < members.shape[1] and members[row, label]):
                events[label] += 1.0
                for slot in range(dense.shape[1]):
                    _add(sums, label, slot, dense[row, slot])
                for entry in range(starts[row], starts[row + 1]):
                    _add(sums, label, slots[entry], values[entry])
        events[_LOOKED_AT] += 1.0
