"""Vector fields: long lists of numbers, which become one dense block and get no slot for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import NO_VECTORS, Vectors
from unflip.options.declaring import mention
from unflip.schema import Roles, folded
from unflip.state import State
from unflip_records.arrays import Flags, Ints
from unflip_records.packed import SPARK_VALUES
from unflip_records.records import LIST_SUFFIX, Problem, Records, starts_of, unfolded
from unflip_records.values import MISSING_SPELLINGS

SHORTEST = 16  # the numbers of a shorter list serve better one by one, which trees can split on
MAX_WIDTH = 8192  # of all of a model's vectors together
_MOST_LISTS = 1024  # later lists are no vectors
_NO_VECTOR = 0  # in place of a length


class VectorField(NamedTuple):
    """One of the vectors in a batch."""

    fields: list[str]  # that it comes from: itself, or the texts whose meaning it is
    name: str  # as a feature
    stop: int  # the column after its last


class _Lists(NamedTuple):
    """One field's lists in a block."""

    name: str  # as the block spells it
    cells: Ints
    starts: Ints  # record i has cells[starts[i]:starts[i + 1]]
    is_given: Flags  # per record: its list has some item that is not missing

    @classmethod
    def of(cls, records: Records, fields: list[int]) -> "_Lists":
        at, cells = records.cells_of(fields), records.cells
        starts = np.searchsorted(at, cells.starts)
        holds = ~np.isnan(cells.number[at])
        for item in np.flatnonzero(~holds & (cells.end[at] > cells.begin[at])).tolist():
            holds[item] = records.spelling(at[item]).lower() not in MISSING_SPELLINGS
        return cls(records.fields[fields[0]], at, starts, np.diff(starts_of(holds)[starts]) > 0)

    def vector_length(self, records: Records, row: int) -> int:
        """The length of this record's list, if it looks like a vector. Whole numbers may be ids."""
        if self.name in records.matrices:
            numbers = records.matrices[self.name][row]
        else:
            numbers = records.cells.number[self.cells[self.starts[row] : self.starts[row + 1]]]
        is_vector = np.count_nonzero(~np.isnan(numbers)) >= SHORTEST
        return len(numbers) if is_vector and (numbers > np.floor(numbers)).any() else _NO_VECTOR

    def read(self, records: Records, length: int, wanted: Flags) -> Vectors:
        """A row for each record. A wanted one whose list is no such vector is rejected."""
        matrix, lengths = records.matrices.get(self.name), np.diff(self.starts)
        if matrix is not None:
            lengths = lengths * matrix.shape[1]
        fits = self.is_given & (lengths == length)
        with np.errstate(over="ignore", invalid="ignore"):
            if matrix is not None and matrix.shape[1] == length:
                block = matrix.astype(np.float32)
            else:
                block = np.zeros((len(records), length), np.float32)
                at = self.cells if fits.all() else self.cells[np.repeat(fits, np.diff(self.starts))]
                block[fits] = records.cells.number[at].reshape(-1, length)
            is_sound = fits & np.isfinite(block.sum(axis=1))
        name = self.name.removesuffix(LIST_SUFFIX)
        for row in np.flatnonzero(wanted & self.is_given & ~is_sound).tolist():
            problem = Problem("not_finite", f"{name} has an item that is not a finite number")
            if not fits[row]:
                detail = f"{name} has {lengths[row]:,} numbers, and its vectors have {length:,}"
                advice = f"If its length may vary, start again with {mention('numeric')} {name}"
                problem = Problem("cell_count", f"{detail}. {advice}")
            records.problems.setdefault(row, problem)
        block[~is_sound] = 0.0
        return block


class VectorFields:
    """Decides by its first value whether a list is a vector, and reads those that are."""

    def __init__(self, roles: Roles, *, is_on: bool) -> None:
        """Unless it `is_on`, no list is a vector."""
        self._roles, self.is_on = roles, is_on
        self._lengths: dict[str, int] = {}  # of each list, by its folded name, in order of arrival

    @property
    def width(self) -> int:
        return sum(self._lengths.values())

    def lengths(self) -> dict[str, int]:
        """Of the vector fields, by their folded names, as they lie side by side in a batch."""
        return {name: length for name, length in self._lengths.copy().items() if length}

    def length_of(self, field: str) -> int:
        """0 unless the field is read as a vector."""
        length = self._lengths.get(folded(field), _NO_VECTOR)
        return length if length and self._may_be_vector(field) else _NO_VECTOR

    def _may_be_vector(self, field: str) -> bool:
        is_flat_list = field.endswith(LIST_SUFFIX) and field.count(LIST_SUFFIX) == 1
        return self.is_on and is_flat_list and self._roles.of(field) is None

    def unfolded(self, records: Records) -> Records:
        """`records`, with a cell for each number of the matrices that other steps read."""

        def may_stay(name: str) -> bool:
            is_sparks = name.endswith(SPARK_VALUES)
            return not is_sparks and (self._may_be_vector(name) or self._is_ignored(name))

        names = [it for it in records.matrices if self._roles.indexed or not may_stay(it)]
        return unfolded(records, names)

    def _is_ignored(self, field: str) -> bool:
        return self._roles.of(field) == "ignore"

    def read(self, records: Records, wanted: Flags, *, learn: bool) -> tuple[Records, Vectors]:
        """The records with one constant cell in place of each vector, and the vectors.

        The cell gets a slot, by which the field is listed, watched and missed like any other.
        """
        fields: dict[str, list[int]] = {}
        for at, name in enumerate(records.fields if self.is_on else ()):
            if name.endswith(LIST_SUFFIX) and self._lengths.get(folded(name), learn):
                fields.setdefault(folded(name), []).append(at)
        fields = {it: at for it, at in fields.items() if self._may_be_vector(records.fields[at[0]])}
        if not (fields or records.matrices):
            return records, NO_VECTORS
        # A field that is spelled in two ways may be a matrix under only one of them.
        twins = {records.fields[at] for own in fields.values() if len(own) > 1 for at in own}
        records = unfolded(records, twins & records.matrices.keys())
        lists = {name: _Lists.of(records, at) for name, at in fields.items()}
        blocks = {
            name: lists[name].read(records, length, wanted)
            for name, length in self.lengths().items()
            if name in lists
        }
        while new := self._admit_next(records, lists, wanted & records.usable()):
            blocks[new] = lists[new].read(records, self._lengths[new], wanted)
        vectors = [lists[name] for name in blocks]
        read = {it.name for it in vectors}
        others = [it for it in records.matrices if it not in read and not self._is_ignored(it)]
        shortened = unfolded(_with_one_cell(records, vectors), others)
        return shortened, self._side_by_side(blocks, len(records))

    def _admit_next(self, records: Records, lists: dict[str, _Lists], usable: Flags) -> str | None:
        """Decide on new lists in the order of their first values, up to one that is a vector."""
        firsts = [
            (int(rows[0]), name)
            for name, own in lists.items()
            if name not in self._lengths and len(rows := np.flatnonzero(own.is_given & usable))
        ]
        for row, name in sorted(firsts)[: _MOST_LISTS - len(self._lengths)]:
            length = lists[name].vector_length(records, row)
            self._lengths[name] = length if self.width + length <= MAX_WIDTH else _NO_VECTOR
            if self._lengths[name]:
                return name
        return None

    def _side_by_side(self, blocks: dict[str, Vectors], rows: int) -> Vectors:
        if not blocks:
            return NO_VECTORS
        parts = [
            blocks[name] if name in blocks else np.zeros((rows, length), np.float32)
            for name, length in self.lengths().items()
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def shortened(self, records: Records, rows: Ints) -> tuple[Records, Ints]:
        """Records with one cell for each vector, and where `rows` lie in them, for a reviewer."""
        names = records.fields if self.width else []
        fields = [at for at, name in enumerate(names) if self.length_of(name)]
        if not (fields or records.matrices):
            return records, rows
        own = records.take(rows)
        own = _with_one_cell(own, [_Lists.of(own, [field]) for field in fields])
        return unfolded(own, own.matrices), np.arange(len(rows))

    def copy(self) -> "VectorFields":
        twin = VectorFields(self._roles, is_on=self.is_on)
        twin._lengths = self._lengths.copy()
        return twin

    def state(self) -> State:
        return {"is_on": self.is_on, "lengths": [list(it) for it in self._lengths.items()]}

    def restore(self, state: State) -> None:
        self.is_on, self._lengths = state["is_on"], dict(state["lengths"])

    def merge(self, parts: Sequence[Self]) -> None:
        """Raises ValueError where workers have given the same columns to different fields."""
        for part in parts:
            ours, theirs = list(self.lengths().items()), list(part.lengths().items())
            differs = any(self._lengths.get(name, it) != it for name, it in part._lengths.items())
            if differs or ours[: len(theirs)] != theirs[: len(ours)]:
                raise ValueError("the workers have met different new vector fields")
            self._lengths |= part._lengths


def _with_one_cell(records: Records, vectors: list[_Lists]) -> Records:
    """`records` with a single 1 in place of each of these lists."""
    cells, is_kept = records.cells, np.ones(len(records.cells.field), np.bool_)
    firsts = [own.cells[own.starts[:-1][own.is_given]] for own in vectors]
    for own, first in zip(vectors, firsts, strict=True):
        is_kept[own.cells], is_kept[first] = False, True
    kept = np.flatnonzero(is_kept)
    cells = cells.select(np.searchsorted(kept, cells.starts), kept)
    at = np.searchsorted(kept, np.concatenate([np.empty(0, np.int64), *firsts]))
    cells.number[at], cells.end[at], cells.quoted[at] = 1.0, cells.begin[at], False
    read = {own.name for own in vectors}
    matrices = {name: it for name, it in records.matrices.items() if name not in read}
    return replace(records, cells=cells, matrices=matrices, is_grid=False)
