"""Steps as rows of bytes, and back. Every number survives exactly."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from unflip.batches import LabelledBatch, Labels
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.join import layout
from unflip.join.labels import PACKERS
from unflip.join.sparse import Sparse
from unflip.origins import Origins
from unflip.state import State
from unflip.store.ids import Ids
from unflip.store.packed import Packed
from unflip.store.parts import Part, Rows, interleaved
from unflip.store.places import MOST_UNITS, Form, Places
from unflip_records.arrays import Flags, Ints


class Packer:
    def __init__(self, task: str, encoder: Encoder, *, with_places: bool) -> None:
        self.task, self.labels = task, PACKERS[task]()
        self._encoder, self._with_places = encoder, with_places
        self._forms: list[Form] = [()]
        self._width = 0  # of the dense features

    def pack(self, step: LabelledBatch, featured: Flags | None = None) -> Packed:
        return interleaved([self.parts(step, featured)], [np.arange(step.batch.rows)])

    def parts(self, step: LabelledBatch, featured: Flags | None = None) -> dict[int, Part]:
        """The rows that are not `featured` lose their features."""
        rows = np.arange(step.batch.rows)
        parts = {**self._label_parts(step.labels), **self._origin_parts(step.origins, rows)}
        parts[layout.WEIGHT] = Part(Packed.of_array(step.weight), step.weight != 1)
        if step.time is not None:
            parts[layout.TIME] = Part(Packed.of_array(step.time), np.ones(len(rows), np.bool_))
        featured = np.ones(len(rows), np.bool_) if featured is None else featured
        if featured.any():
            parts.update(self._feature_parts(step.batch, featured))
        return parts

    def _label_parts(self, labels: Labels) -> dict[int, Part]:
        parts = {
            index: Part(self.labels.pack(column), column.present)
            for index, column in enumerate(labels)
            if column.present.any()
        }
        if layout.SEEN in parts and (digests := self.labels.digests(labels.seen)) is not None:
            parts[layout.DIGEST] = Part(Packed.of_array(digests), labels.seen.present)
        return parts

    def _origin_parts(self, origins: Origins, rows: Ints) -> dict[int, Part]:
        every, numbers = np.ones(len(rows), np.bool_), 2 * origins.events
        parts = {}
        if origins.ids:
            ids = origins.ids(rows)
            parts[layout.ID], numbers = Part(ids.text, ids.present), numbers + ids.is_number
        parts[layout.NUMBER] = Part(Packed.of_array(numbers), every)
        if self._with_places:
            places = origins.places(rows)
            self._forms += [form for form in places.forms if form not in self._forms]
            form = np.array(list(map(self._forms.index, places.forms)), np.int64)[places.form]
            table = np.column_stack([form, places.numbers])
            parts[layout.PLACE] = Part(Packed.of_array(table), every)
        if origins.context and self._with_places:
            parts[layout.CONTEXT] = Part(origins.context(rows), every)
        return parts

    def _feature_parts(self, batch: Batch, featured: Flags) -> dict[int, Part]:
        self._width = max(self._width, batch.dense.shape[1])
        parts = {layout.DENSE: Part(Packed.of_array(batch.dense), featured)}
        if len(batch.slots):
            numbers = 2 * batch.slots.astype(np.int64) + batch.measured
            packed = Sparse(batch.starts, numbers, batch.values).packed()
            parts[layout.SPARSE] = Part(packed, featured & (packed.lengths > 0))
        return parts

    def unpack(self, packed: Packed) -> LabelledBatch:
        rows = Rows.of(packed)
        return self.step(rows, self.labels_of([rows] * len(layout.LABEL_PARTS)))

    def labels_of(self, sources: Sequence[Rows]) -> Labels:
        """Each column from rows of its own."""
        return Labels(*(self.labels.unpack(rows.part(index)) for index, rows in enumerate(sources)))

    def step(self, rows: Rows, labels: Labels) -> LabelledBatch:
        time = (
            rows.numbers(layout.TIME, np.full(1, np.nan))[:, 0] if rows.has(layout.TIME) else None
        )
        weight = rows.numbers(layout.WEIGHT, np.ones(1))[:, 0]
        return LabelledBatch(self._batch(rows), labels, self.origins(rows), weight, time)

    def _batch(self, rows: Rows) -> Batch:
        dense = rows.numbers(layout.DENSE, np.full(self._width, np.nan))
        starts, numbers, values = Sparse.unpacked(rows.part(layout.SPARSE).packed)
        slots, measured = (numbers >> 1).astype(np.int32), (numbers & 1).astype(np.bool_)
        encoder = self._encoder
        return Batch(dense, starts, slots, values, measured, encoder.keys, encoder.sources)

    def origins(self, rows: Rows) -> Origins:
        numbers = rows.numbers(layout.NUMBER, np.zeros(1, np.int64))[:, 0]
        text, place, context = map(rows.part, (layout.ID, layout.PLACE, layout.CONTEXT))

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
        )

    def state(self) -> State:
        return {"width": self._width, "forms": self._forms, "labels": self.labels.state()}

    def restore(self, state: State) -> None:
        self._width, self._forms = state["width"], list(map(tuple, state["forms"]))
        self.labels.restore(state["labels"])
