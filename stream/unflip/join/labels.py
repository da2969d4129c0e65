"""Each kind of label column as bytes, and back."""

from typing import Any, Protocol

import numpy as np

from unflip.join.sparse import Sparse
from unflip.state import State
from unflip.store.packed import Packed
from unflip.store.parts import Part
from unflip.targets.signs import SignList
from unflip.targets.tags import TagLists
from unflip.targets.votes import VoteLists
from unflip_records.arrays import Hashes, Ints
from unflip_records.records import starts_of

MAX_TAG_NAMES = 1 << 16
# Added to a tag's number, so that all take three bytes, in whatever order they were numbered.
_FIRST_TAG = 1 << 12
_END_OF_WORD = b"\xff"  # in no UTF-8 text
_HALF = np.uint64(32)


class LabelPacker(Protocol):
    left_out: int = 0  # values that found no room

    def pack(self, column: Any) -> Packed: ...

    def unpack(self, part: Part) -> Any: ...

    def digests(self, column: Any) -> Hashes | None:
        """Equal for equal labels. None if their packed form is a byte, which says as much."""
        return None

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        """Most packers remember nothing."""
        return


class SignPacker(LabelPacker):
    def pack(self, column: SignList) -> Packed:
        return Packed.of_array(column.signs)

    def unpack(self, part: Part) -> SignList:
        signs = np.zeros(len(part.present), np.int8)
        signs[part.present] = part.packed.as_array(np.int8)
        return SignList(signs)


class TagPacker(LabelPacker):
    """Each name is held once. Past MAX_TAG_NAMES, far more than can be learned, it is left out."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._names: list[str] = []

    def pack(self, column: TagLists) -> Packed:
        numbers, firsts = np.full((2, len(column.names)), -1)
        firsts[column.name[::-1]] = np.arange(len(column.name))[::-1]
        for used in column.name[np.sort(firsts[firsts >= 0])].tolist():
            numbers[used] = self._number(column.names[used])
        kept = numbers[column.name] >= 0
        self.left_out += len(kept) - int(kept.sum())
        starts = starts_of(kept.astype(np.int64))[column.starts]
        return Sparse(starts, numbers[column.name[kept]] + _FIRST_TAG, column.value[kept]).packed()

    def _number(self, name: str) -> int:
        if name not in self._numbers and len(self._names) < MAX_TAG_NAMES:
            self._numbers[name] = len(self._names)
            self._names.append(name)
        return self._numbers.get(name, -1)

    def unpack(self, part: Part) -> TagLists:
        starts, numbers, values = Sparse.unpacked(part.packed)
        is_used = np.bincount(numbers - _FIRST_TAG) > 0
        names = [self._names[number] for number in np.flatnonzero(is_used).tolist()]
        name = (np.cumsum(is_used) - 1)[numbers - _FIRST_TAG]
        return TagLists(names, starts, name, values, part.present)

    def digests(self, column: TagLists) -> Hashes:
        """Neither the order nor the case of the tags counts, nor those that are named as absent."""
        names = _words([name.casefold() for name in column.names]).hashes()
        entries = _hashes(names[column.name] ^ column.value.view(np.uint64))
        return _sums(entries * (column.value != -1), column.starts)

    def state(self) -> State:
        return {"names": self._names, "left_out": self.left_out}

    def restore(self, state: State) -> None:
        self._names, self.left_out = list(state["names"]), state["left_out"]
        self._numbers = {name: number for number, name in enumerate(self._names)}


class VotePacker(LabelPacker):
    """A vote is its two words, so nothing is left of a labeller whose events have gone.

    The packed votes of several rows, one after another, are those of one row.
    """

    def pack(self, column: VoteLists) -> Packed:
        pairs = np.column_stack([column.labeller, len(column.labellers) + column.choice])
        words = _words([*column.labellers, *column.classes]).take(pairs.ravel())
        return Packed(words.data, words.starts[2 * column.starts])

    def unpack(self, part: Part) -> VoteLists:
        data, starts = part.packed
        words = Packed(data, np.append(0, np.flatnonzero(data == ord(_END_OF_WORD)) + 1))
        labellers, labeller = _distinct(words.take(np.arange(0, words.rows, 2)))
        classes, choice = _distinct(words.take(np.arange(1, words.rows, 2)))
        firsts = np.searchsorted(words.starts, starts) // 2
        return VoteLists.whole(labellers, classes, firsts, labeller, choice)

    def digests(self, column: VoteLists) -> Hashes:
        labellers = _words(column.labellers).hashes()[column.labeller]
        classes = _words([name.casefold() for name in column.classes]).hashes()[column.choice]
        votes = _sums(_hashes(labellers + _hashes(classes)), column.starts)
        return votes << _HALF | _sums(labellers, column.starts) >> _HALF


PACKERS: dict[str, type[LabelPacker]] = {
    "binary": SignPacker,
    "multilabel": TagPacker,
    "multiclass": VotePacker,
}


def _words(words: list[str]) -> Packed:
    return Packed.of([word.encode(errors="replace") + _END_OF_WORD for word in words])


def _distinct(words: Packed) -> tuple[list[str], Ints]:
    """The words in order of first appearance, and which of them each row is."""
    _, firsts, which = np.unique(words.hashes(), return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    spelled = [word[:-1].decode() for word in words.take(firsts[order]).tolist()]
    return spelled, np.argsort(order)[which]


def _hashes(numbers: Hashes) -> Hashes:
    return Packed.of_array(numbers).hashes()


def _sums(entries: Hashes, starts: Ints) -> Hashes:
    before = np.append(np.uint64(0), np.cumsum(entries))[starts]
    return np.subtract(before[1:], before[:-1])
