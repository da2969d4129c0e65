"""Labelled events as rows of bytes, and back. Every number survives exactly."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from unflip.batches import LabelledBatch, Labels
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.join import layout
from unflip.join.layout import SparseRows
from unflip.origins import Origins
from unflip.state import DeclaredState, Kept, Nested, State
from unflip.store.ids import Ids
from unflip.store.packed import Packed
from unflip.store.parts import PackedPart, PartReader, interleaved
from unflip.store.places import MOST_UNITS, Form, Places
from unflip.targets.signs import SignList
from unflip.targets.tags import TagLists
from unflip.targets.votes import VoteLists
from unflip_records.arrays import Flags, Hashes, Ints
from unflip_records.records import starts_of

MAX_TAG_NAMES = 1 << 16
# Added to a tag's number, so that all take three bytes, in whatever order they were numbered.
_FIRST_TAG = 1 << 12
_END_OF_WORD = b"\xff"  # in no UTF-8 text
_HALF = np.uint64(32)
_VECTOR_ITEM = 4  # bytes


class LabelPacker(DeclaredState, ABC):
    """Turns one kind of label column into bytes, and back."""

    left_out = 0  # values that found no space

    @abstractmethod
    def pack(self, column: Any) -> Packed: ...

    @abstractmethod
    def unpack(self, part: PackedPart) -> Any: ...

    def digests(self, column: Any) -> Hashes | None:
        """Equal for equal labels. None if their packed form is a byte, which says as much."""
        return None


class SignPacker(LabelPacker):
    """Packs a binary label as one byte."""

    def pack(self, column: SignList) -> Packed:
        return Packed.of_array(column.signs)

    def unpack(self, part: PackedPart) -> SignList:
        signs = np.zeros(len(part.present), np.int8)
        signs[part.present] = part.packed.as_array(np.int8)
        return SignList(signs)


class TagPacker(LabelPacker):
    """Packs label sets as numbered tags.

    Each name is held once. Past MAX_TAG_NAMES, far more than can be learned, it is left out.
    """

    _names: Kept[list[str]]
    left_out: Kept[int]

    def __init__(self) -> None:
        self._names = []
        self._numbers: dict[str, int] = {}

    def pack(self, column: TagLists) -> Packed:
        numbers, firsts = np.full((2, len(column.names)), -1)
        firsts[column.name[::-1]] = np.arange(len(column.name))[::-1]
        for used in column.name[np.sort(firsts[firsts >= 0])].tolist():
            numbers[used] = self._number(column.names[used])
        kept = numbers[column.name] >= 0
        self.left_out += len(kept) - int(kept.sum())
        starts = starts_of(kept.astype(np.int64))[column.starts]
        return SparseRows(
            starts, numbers[column.name[kept]] + _FIRST_TAG, column.value[kept]
        ).packed()

    def _number(self, name: str) -> int:
        if name not in self._numbers and len(self._names) < MAX_TAG_NAMES:
            self._numbers[name] = len(self._names)
            self._names.append(name)
        return self._numbers.get(name, -1)

    def unpack(self, part: PackedPart) -> TagLists:
        data, places = part.packed
        starts, numbers, values = SparseRows.unpacked(data, places[:-1], places)
        is_used = np.bincount(numbers - _FIRST_TAG) > 0
        names = [self._names[number] for number in np.flatnonzero(is_used).tolist()]
        name = (np.cumsum(is_used) - 1)[numbers - _FIRST_TAG]
        return TagLists(names, starts, name, values, part.present)

    def digests(self, column: TagLists) -> Hashes:
        """Neither the order nor the case of the tags counts, nor those that are named as absent."""
        names = _words([name.casefold() for name in column.names]).hashes()
        entries = _hashes(names[column.name] ^ column.value.view(np.uint64))
        return _sums(entries * (column.value != -1), column.starts)

    def restore(self, state: State) -> None:
        super().restore(state)
        self._numbers = {name: number for number, name in enumerate(self._names)}


class VotePacker(LabelPacker):
    """Packs each vote as its two words, so that no list of labellers outlives their events.

    The packed votes of several rows, one after another, are those of one row.
    """

    def pack(self, column: VoteLists) -> Packed:
        pairs = np.column_stack([column.labeller, len(column.labellers) + column.choice])
        words = _words([*column.labellers, *column.classes]).take(pairs.ravel())
        return Packed(words.data, words.starts[2 * column.starts])

    def unpack(self, part: PackedPart) -> VoteLists:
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


_PACKERS: dict[str, type[LabelPacker]] = {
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


class Packer(DeclaredState):
    """Turns labelled events into rows of bytes for the join and the review, and back."""

    labels: Nested[LabelPacker]
    _forms: Kept[list[Form]]  # of the places
    _width: Kept[int] = 0  # of the dense features

    def __init__(self, task: str, encoder: Encoder, *, with_places: bool) -> None:
        self.task, self.labels = task, _PACKERS[task]()
        self.encoder, self._with_places = encoder, with_places
        self._forms = [()]

    def pack(self, step: LabelledBatch, featured: Flags | None = None) -> Packed:
        return interleaved([self.parts(step, featured)], [np.arange(step.features.rows)])

    def parts(self, step: LabelledBatch, featured: Flags | None = None) -> dict[int, PackedPart]:
        """Return the parts by their place. Rows that are not `featured` get no features."""
        rows = np.arange(step.features.rows)
        parts = {**self._label_parts(step.labels), **self._origin_parts(step.origins, rows)}
        # No weight is negative, so its sign is free to mark a blocked event.
        weight = step.weight * (1 if step.blocked is None else 1 - 2 * step.blocked)
        parts[layout.WEIGHT] = PackedPart(Packed.of_array(weight), weight != 1)
        if step.time is not None:
            parts[layout.TIME] = PackedPart(
                Packed.of_array(step.time), np.ones(len(rows), np.bool_)
            )
        featured = np.ones(len(rows), np.bool_) if featured is None else featured
        if featured.any():
            parts.update(self._feature_parts(step.features, featured))
        return parts

    def _label_parts(self, labels: Labels) -> dict[int, PackedPart]:
        parts = {
            index: PackedPart(self.labels.pack(column), column.present)
            for index, column in enumerate(labels)
            if column.present.any()
        }
        if layout.SEEN in parts and (digests := self.labels.digests(labels.seen)) is not None:
            parts[layout.DIGEST] = PackedPart(Packed.of_array(digests), labels.seen.present)
        return parts

    def _origin_parts(self, origins: Origins, rows: Ints) -> dict[int, PackedPart]:
        every, numbers = np.ones(len(rows), np.bool_), 2 * origins.events
        parts = {}
        if origins.ids:
            ids = origins.ids(rows)
            parts[layout.ID], numbers = PackedPart(ids.text, ids.present), numbers + ids.is_number
        parts[layout.NUMBER] = PackedPart(Packed.of_array(numbers), every)
        if origins.segments is not None:
            parts[layout.SEGMENTS] = PackedPart(Packed.of_array(origins.segments), every)
        if self._with_places:
            places = origins.places(rows)
            self._forms += [form for form in places.forms if form not in self._forms]
            form = np.array(list(map(self._forms.index, places.forms)), np.int64)[places.form]
            table = np.column_stack([form, places.numbers])
            parts[layout.PLACE] = PackedPart(Packed.of_array(table), every)
        if origins.context and self._with_places:
            parts[layout.CONTEXT] = PackedPart(origins.context(rows), every)
        return parts

    def _feature_parts(self, batch: Batch, featured: Flags) -> dict[int, PackedPart]:
        self._width = max(self._width, batch.dense.shape[1])
        parts = {layout.DENSE: PackedPart(Packed.of_array(batch.dense), featured)}
        if len(batch.slots):
            numbers = 2 * batch.slots.astype(np.int64) + batch.measured
            packed = SparseRows(batch.starts, numbers, batch.values).packed()
            parts[layout.SPARSE] = PackedPart(packed, featured & (packed.lengths > 0))
        if batch.vector_width:
            # Without the zeros at its end, a row's size does not depend on the rows beside it.
            is_used = batch.vectors[:, ::-1] != 0
            lengths = (batch.vector_width - is_used.argmax(axis=1)) * is_used.any(axis=1)
            whole = Packed.of_array(batch.vectors)
            packed = Packed.of_spans(whole.data, whole.starts[:-1], _VECTOR_ITEM * lengths)
            parts[layout.VECTORS] = PackedPart(packed, featured & (lengths > 0))
        return parts

    def unpack(self, packed: Packed) -> LabelledBatch:
        rows = PartReader.of(packed)
        return self.labelled_batch(rows, self.labels_of([rows] * len(layout.LABEL_PARTS)))

    def labels_of(self, sources: Sequence[PartReader]) -> Labels:
        """Unpack each label column from rows of its own."""
        return Labels(*(self.labels.unpack(rows.part(index)) for index, rows in enumerate(sources)))

    def labelled_batch(self, rows: PartReader, labels: Labels) -> LabelledBatch:
        """Unpack events, and give them these labels."""
        time = (
            rows.numbers(layout.TIME, np.full(1, np.nan))[:, 0] if rows.has(layout.TIME) else None
        )
        weight = rows.numbers(layout.WEIGHT, np.ones(1))[:, 0]
        step = LabelledBatch(self._batch(rows), labels, self.origins(rows), abs(weight), time)
        return step._replace(blocked=blocked) if (blocked := np.signbit(weight)).any() else step

    def _batch(self, rows: PartReader) -> Batch:
        dense = rows.numbers(layout.DENSE, np.full(self._width, np.nan))
        starts, numbers, values = SparseRows.unpacked(rows.data, *rows.spans(layout.SPARSE))
        slots, measured = (numbers >> 1).astype(np.int32), (numbers & 1).astype(np.bool_)
        encoder = self.encoder
        batch = Batch(dense, starts, slots, values, measured, encoder.keys, encoder.sources)
        if not rows.has(layout.VECTORS):
            return batch
        width = int(rows.part(layout.VECTORS).packed.lengths.max()) // _VECTOR_ITEM
        return batch._replace(vectors=rows.numbers(layout.VECTORS, np.zeros(width, np.float32)))

    def origins(self, rows: PartReader) -> Origins:
        """Unpack the numbers, ids and places of events."""
        numbers = rows.numbers(layout.NUMBER, np.zeros(1, np.int64))[:, 0]
        text, place, context = map(rows.part, (layout.ID, layout.PLACE, layout.CONTEXT))

        width = int(rows.part(layout.SEGMENTS).packed.lengths.max(initial=0)) // 8

        def ids(at: Ints) -> Ids:
            return Ids.spelled(text.packed.take(at), (numbers[at] & 1).astype(np.bool_))

        @cache
        def places() -> Places:
            table = np.zeros((len(numbers), 1 + MOST_UNITS), np.int64)
            table[place.present] = place.packed.as_array(np.int64).reshape(-1, 1 + MOST_UNITS)
            return Places(self._forms, table[:, 0], table[:, 1:])

        return Origins(
            numbers >> 1,
            ids if text.present.any() else None,
            lambda at: places().take(at),
            context.packed.take if context.present.any() else None,
            rows.numbers(layout.SEGMENTS, np.full(width, np.nan)) if width else None,
        )

    def restore(self, state: State) -> None:
        super().restore(state)
        self._forms = list(map(tuple, self._forms))  # JSON has made lists of them
