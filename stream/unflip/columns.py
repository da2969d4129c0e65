"""Columns of outputs that are no plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from unflip_records.arrays import Flags, Floats, Ints


class Words(NamedTuple):
    """For each row, one of a few words."""

    words: Sequence[str | None]
    which: Ints

    def tolist(self) -> list[str | None]:
        return [self.words[at] for at in self.which.tolist()]


class ByName(NamedTuple):
    """For each row, a map from its first `known` names to their values."""

    names: Sequence[str]
    values: Floats
    known: Ints

    def tolist(self) -> list[dict[str, float]]:
        rows = zip(self.values.tolist(), self.known.tolist(), strict=True)
        return [dict(zip(self.names[:known], row, strict=False)) for row, known in rows]


class Chosen(NamedTuple):
    """For each row, a list of those of its first `known` names that are flagged."""

    names: Sequence[str]
    flags: Flags
    known: Ints

    def tolist(self) -> list[list[str]]:
        rows = zip(self.flags.tolist(), self.known.tolist(), strict=True)
        return [
            [name for name, flag in zip(self.names[:known], row, strict=False) if flag]
            for row, known in rows
        ]


class ObjectLists(NamedTuple):
    """For each row, a list of its first `counts` objects. Each of `places` has a column per key."""

    places: Sequence[Mapping[str, Words | Floats]]
    counts: Ints

    def tolist(self) -> list[list[dict[str, Any]]]:
        lists: list[list[dict[str, Any]]] = [[] for _ in self.counts]
        for place, columns in enumerate(self.places):
            objects = zip(*(it.tolist() for it in columns.values()), strict=True)
            for own, count, values in zip(lists, self.counts.tolist(), objects, strict=True):
                own += [dict(zip(columns, values, strict=True))] * (place < count)
        return lists


class Values(NamedTuple):
    """Any JSON value for each row."""

    values: list[Any]

    def tolist(self) -> list[Any]:
        return self.values
