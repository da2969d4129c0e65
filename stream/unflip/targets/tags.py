"""Multi-label targets: as they are written, and as a matrix."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from unflip.state import State
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.records import gather_ranges, starts_of

MAX_LABELS = 2048
TOO_MANY_LABELS = f"it would take the number of labels past the limit of {MAX_LABELS}"


class Tags(NamedTuple):
    """The labels of some events. Columns are numbered in order of first appearance.

    Nothing done for row i may depend on the columns from `known[i]` on: they exist only because a
    later row of the same block names them.
    """

    names: list[str]
    values: Floats  # (rows, labels): +1 present, -1 absent, or a real number for a garbled label
    known: Ints  # per row: how many labels had appeared, this row's included


class TagLists(NamedTuple):
    """The labels that each event names, before they have columns."""

    names: list[str]
    starts: Ints  # row i has the entries starts[i] to starts[i + 1]
    name: Ints  # per entry: an index into `names`
    value: Floats
    present: Flags  # per row: whether it is labelled, if only with the empty set

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, float] | None]) -> "TagLists":
        index: dict[str, int] = {}
        name = [index.setdefault(tag, len(index)) for row in rows for tag in row or ()]
        value = [value for row in rows if row for value in row.values()]
        starts = starts_of([len(row or ()) for row in rows])
        present = np.array([row is not None for row in rows], np.bool_)
        return cls(list(index), starts, np.array(name, np.int64), np.array(value, float), present)

    @classmethod
    def none(cls, rows: int) -> "TagLists":
        starts = np.zeros(rows + 1, np.int64)
        return cls([], starts, np.empty(0, np.int64), np.empty(0), np.zeros(rows, np.bool_))

    def take(self, rows: Ints) -> "TagLists":
        starts, entries = gather_ranges(self.starts, rows)
        return TagLists(
            self.names, starts, self.name[entries], self.value[entries], self.present[rows]
        )

    def rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.present)), np.diff(self.starts))

    def united(self, other: "TagLists") -> "TagLists":
        """In each row, these entries and then the other's."""
        order = np.argsort(np.append(self.rows(), other.rows()), kind="stable")
        return TagLists(
            self.names + other.names,
            self.starts + other.starts,
            np.append(self.name, other.name + len(self.names))[order],
            np.append(self.value, other.value)[order],
            self.present | other.present,
        )

    def only(self, rows: Flags) -> "TagLists":
        """The other rows lose their labels."""
        lengths = np.diff(self.starts)
        kept, starts = rows.repeat(lengths), starts_of(lengths * rows)
        return TagLists(self.names, starts, self.name[kept], self.value[kept], self.present & rows)

    def filled(self, other: "TagLists") -> "TagLists":
        """With the tags of `other` in each row that has no label."""
        return self.united(other.only(~self.present)) if other.present.any() else self

    def negative_where(self, rows: Flags) -> "TagLists":
        return self._replace(present=self.present | rows)

    def tolist(self) -> list[dict[str, float] | None]:
        """The inverse of `of`."""
        entries = list(zip([self.names[n] for n in self.name], self.value.tolist(), strict=True))
        spans = zip(self.starts[:-1].tolist(), self.starts[1:].tolist(), self.present, strict=True)
        return [dict(entries[begin:end]) if present else None for begin, end, present in spans]


class TagVocabulary:
    """A column for each label. With `fold_case`, names that differ only in case share one."""

    def __init__(self, *, fold_case: bool = False) -> None:
        self.names: list[str] = []
        self.fold_case = fold_case
        self.places = 0  # the length of multi-hot lists, if labels come as such
        self._columns: dict[str, int] = {}

    def admit(self, lists: TagLists) -> Flags:
        """Give new labels their columns. Per row: False if its labels find no room."""
        admitted = np.ones(len(lists.present), np.bool_)
        new = np.flatnonzero(self.look_up(lists.names)[lists.name] < 0)
        if len(self.names) + len(lists.names) <= MAX_LABELS:  # each fits where it first appears
            new = new[np.unique(lists.name[new], return_index=True)[1]]
        for row in np.unique(np.searchsorted(lists.starts, new, side="right") - 1).tolist():
            named = lists.name[lists.starts[row] : lists.starts[row + 1]].tolist()
            admitted[row] = self._add([lists.names[name] for name in named])
        return admitted

    def encode(self, lists: TagLists) -> Tags:
        """The matrix of `lists`. Labels past the limit are left out."""
        before, rows = len(self.names), len(lists.present)
        self.admit(lists)
        row, column = lists.rows(), self.look_up(lists.names)[lists.name]
        kept = column >= 0
        values, known = np.full((rows, len(self.names)), -1.0), np.full(rows, before)
        values[row[kept], column[kept]] = lists.value[kept]
        np.maximum.at(known, row, column + 1)
        return Tags(list(self.names), values, np.maximum.accumulate(known))

    def fitting(self, lists: TagLists) -> Flags:
        """Per row: whether its labels would find room. Nothing changes."""
        if len(self.names) + len(lists.names) <= MAX_LABELS:
            return np.ones(len(lists.present), np.bool_)
        trial = TagVocabulary(fold_case=self.fold_case)
        trial.restore(self.state())
        return trial.admit(lists)

    def encode_one(self, y: Any) -> Tags:
        """A list of names, or a map from name to truth value or real number."""
        return self._encode_known(y) or self._encode_whole([y])

    def _encode_known(self, y: Any) -> Tags | None:
        """The quick way, for labels that have their columns, with plain truth values if any."""
        is_map = type(y) is dict and {*map(type, y.values())} <= {bool, np.bool_}
        if not (is_map or (type(y) in (list, set) and not self.places)):
            return None
        columns: list[Any] = list(map(self._columns.get, map(str, y)))
        if None in columns or not {*map(type, y)} <= {str, int}:
            return None
        values = np.full((1, len(self.names)), -1.0)
        values.put(list(compress(columns, y.values())) if is_map else columns, 1.0)
        return Tags(list(self.names), values, np.array([len(self.names)]))

    def encode_frame(self, Y: Any) -> Tags:
        """A frame or array with a column for each label, or a sequence of label sets."""
        import narwhals.stable.v2 as nw  # every job imports this module, and few need frames

        table = nw.from_native(Y, eager_only=True, allow_series=True, pass_through=True)
        if isinstance(table, nw.DataFrame):
            return self._encode_matrix(list(map(str, table.columns)), table.to_numpy())
        if isinstance(Y, np.ndarray) and Y.ndim == 2:
            return self._encode_matrix(list(map(str, range(Y.shape[1]))), Y)
        rows = table.to_list() if isinstance(table, nw.Series) else Y
        if not isinstance(rows, Iterable) or isinstance(rows, str | Mapping):
            raise ValueError(
                f"Y must be a frame or a sequence of label sets, not {type(Y).__name__}"
            )
        return self._encode_whole(list(rows))

    def _encode_matrix(self, names: list[str], matrix: Any) -> Tags:
        try:
            values = np.asarray(matrix, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"labels must be truth values or numbers: {error}") from error
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(f"row {row}: label {names[column]!r} is {values[row, column]}")
        rows, width = values.shape
        name, value = np.tile(np.arange(width), rows), np.where(values == 0, -1.0, values).ravel()
        present = np.ones(rows, np.bool_)
        return self._encode_all(TagLists(names, np.arange(rows + 1) * width, name, value, present))

    def _encode_whole(self, rows: list[Any]) -> Tags:
        are_first_bits = not self.names and all(map(_is_multi_hot, rows))
        is_even = are_first_bits and len(set(map(len, rows))) == 1
        if is_even and any(len(set(y)) < len(y) for y in rows):  # [0, 1] alone is a set of ids
            self.places = len(rows[0])
        return self._encode_all(TagLists.of([_checked(self._by_place(y)) for y in rows]))

    def _by_place(self, y: Any) -> Any:
        if not (self.places and isinstance(y, list | tuple | np.ndarray) and len(y)):
            return y
        if len(y) != self.places or not _is_multi_hot(y):
            raise ValueError(f"labels have been lists of {self.places} 0s and 1s, and {y!r} is not")
        return dict(enumerate(y))

    def _encode_all(self, lists: TagLists) -> Tags:
        if not self.fitting(lists).all():
            raise ValueError(f"the call is refused, because {TOO_MANY_LABELS}")
        return self.encode(lists)

    def _key(self, name: str) -> str:
        return name.casefold() if self.fold_case else name

    def has(self, name: str) -> bool:
        return self._key(name) in self._columns

    def look_up(self, names: list[str]) -> Indices:
        return np.array([self._columns.get(self._key(name), -1) for name in names], np.int32)

    def _add(self, names: list[str]) -> bool:
        new = {self._key(name): name for name in names if self._key(name) not in self._columns}
        if len(self.names) + len(new) > MAX_LABELS:
            return False
        self._columns.update({key: column for column, key in enumerate(new, len(self.names))})
        self.names += new.values()
        return True

    def state(self) -> State:
        return {"names": self.names, "places": self.places}

    def restore(self, state: State) -> None:
        self.names, self._columns, self.places = [], {}, state["places"]
        self._add(state["names"])

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        """Take in the workers' labels, and say where each worker's columns now lie."""
        if not self._add([name for part in parts for name in part.names]):
            raise ValueError(f"the workers together met more than {MAX_LABELS} labels")
        return [self.look_up(part.names) for part in parts]


def _is_multi_hot(y: Any) -> bool:
    is_list = isinstance(y, list | tuple | np.ndarray)
    return is_list and all(isinstance(bit, Real | np.bool_) and bit in (0, 1, -1) for bit in y)


def _checked(y: Any) -> dict[str, float]:
    if isinstance(y, Mapping):
        for name, value in y.items():
            if not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
                raise ValueError(f"label {name!r} is {value!r}: give a truth value or a number")
        return {str(name): float(value) or -1.0 for name, value in y.items()}
    if not isinstance(y, list | tuple | set | frozenset | np.ndarray):
        raise ValueError(f"labels must be a list of names or a map from name to value, not {y!r}")
    for name in y:
        if name is None or isinstance(name, list | dict | set):
            raise ValueError(f"{name!r} cannot be the name of a label")
    names = list(map(str, y))
    return dict.fromkeys(sorted(names) if isinstance(y, set | frozenset) else names, 1.0)
