"""Classes and votes, as logs write them: one field, a map, a list, or a column per labeller."""

from collections.abc import Sequence

import numpy as np

from unflip.schema import folded, is_named
from unflip.targets.class_names import class_key
from unflip.targets.votes import ANONYMOUS, VoteLists
from unflip_records.arrays import Ints
from unflip_records.distinct import distinct
from unflip_records.limits import MAX_NAME_BYTES
from unflip_records.records import LIST_SUFFIX, Records, starts_of
from unflip_records.values import MISSING_SPELLINGS

_NO_CLASS = MISSING_SPELLINGS - {"none", "-"}  # those two are often classes


class VoteReader:
    """Each method also gives the cells that are malformed, which it leaves out."""

    def __init__(self, abstain: str | None) -> None:
        self._abstain = abstain and class_key(abstain)

    def classes(
        self, records: Records, fields: list[int], name: str, labeller_fields: Sequence[int] = ()
    ) -> tuple[VoteLists, Ints]:
        """One class for each record, from the one of `fields` that is called `name`."""
        if not fields:
            return VoteLists.none(len(records)), np.empty(0, np.int64)
        plain = [field for field in fields if folded(records.fields[field]) == folded(name)]
        cells = records.cells_of(plain)
        rows = records.rows_of(cells)
        is_last = np.diff(rows, append=-1) != 0  # of a key that a JSON object repeats
        cells, rows = cells[is_last], rows[is_last]
        names, labeller = _labellers(records, labeller_fields)
        votes, malformed = self._votes(records, cells, names, labeller[rows])
        if len(plain) < len(fields):
            nested = records.cells_of([field for field in fields if field not in plain])
            malformed = np.append(malformed, nested[~np.isin(records.rows_of(nested), rows)])
        return votes, malformed

    def votes(
        self, records: Records, fields: list[int], patterns: Sequence[str]
    ) -> tuple[VoteLists, Ints]:
        """A labeller is named by its key in a map, its place in a list, or its column."""
        cells = records.cells_of(fields)
        column = np.searchsorted(fields, records.cells.field[cells])
        names = [_labeller_in(records.fields[field], patterns) for field in fields]
        is_listed = np.array([name == LIST_SUFFIX for name in names], np.bool_)[column]
        if is_listed.any():
            rows = records.rows_of(cells[is_listed])
            places = np.arange(len(rows)) - np.searchsorted(rows, rows)
            column[is_listed] = len(names) + places
            names += map(str, range(places.max() + 1))
        is_nested = np.array([LIST_SUFFIX in name for name in names], np.bool_)[column]
        votes, malformed = self._votes(records, cells[~is_nested], names, column[~is_nested])
        return votes, np.append(malformed, cells[is_nested])

    def _votes(
        self, records: Records, cells: Ints, labellers: list[str], labeller: Ints
    ) -> tuple[VoteLists, Ints]:
        words, choice = distinct(records, cells)
        is_none = np.array(list(map(self.is_none, words)), np.bool_)[choice]
        is_bad = np.array([len(it) > MAX_NAME_BYTES or it[:1] == "{" for it in words], np.bool_)
        kept = ~(is_none | is_bad[choice])
        starts = starts_of(np.bincount(records.rows_of(cells[kept]), minlength=len(records)))
        votes = VoteLists.whole(labellers, words, starts, labeller[kept], choice[kept])
        return votes, cells[is_bad[choice]]

    def is_none(self, word: str) -> bool:
        return word.lower() in _NO_CLASS or class_key(word) == self._abstain


def _labellers(records: Records, fields: Sequence[int]) -> tuple[list[str], Ints]:
    """Their names, and who labelled each record. Of a nested field, the first value is the name."""
    cells, labeller = records.cells_of(fields)[::-1], np.zeros(len(records), np.int64)
    names, which = distinct(records, cells)
    labeller[records.rows_of(cells)] = which + 1
    tidy = (name[:MAX_NAME_BYTES] for name in names)
    return [ANONYMOUS, *(ANONYMOUS if it.lower() in ("", "null") else it for it in tidy)], labeller


def _labeller_in(field: str, patterns: Sequence[str]) -> str:
    field = field.strip()
    [pattern, *_] = (it.removesuffix(".*") for it in patterns if is_named(field, it))
    if "*" in pattern or len(patterns) > 1 or folded(field) == folded(pattern):
        return field
    if folded(field) == folded(pattern) + LIST_SUFFIX:
        return LIST_SUFFIX
    parts = field.split(".", pattern.count(".") + 1)
    return field if parts[-2].endswith(LIST_SUFFIX) or not parts[-1] else parts[-1]
