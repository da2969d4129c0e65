"""Classes and votes, as logs write them: one field, a map, lists, or a column per labeller."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unflip.options.declaring import mention
from unflip.schema import folded, is_named
from unflip.targets.class_names import class_key
from unflip.targets.normaliser import LabelNormaliser, answer_in, collection_in, is_bin, is_list_of
from unflip.targets.votes import ANONYMOUS, Vote, VoteLists
from unflip_records.arrays import Ints
from unflip_records.distinct import distinct
from unflip_records.limits import MAX_NAME_BYTES
from unflip_records.lists import UNKNOWN, Place, item_places
from unflip_records.printed import Value
from unflip_records.records import LIST_SUFFIX, Problem, Records, starts_of
from unflip_records.values import MISSING_SPELLINGS

_NO_CLASS = MISSING_SPELLINGS - {"none", "-"}  # those two are often classes


class _Item(NamedTuple):
    """One value among a record's labels or labellers."""

    word: str  # empty if there is none
    place: Place = ()
    labeller: str | None = None  # if its column or its key names one


class VoteReader:
    """Reads who said which class. Each method also gives the cells that are malformed."""

    def __init__(self, abstain: str | None, normaliser: LabelNormaliser) -> None:
        self._abstain, self._normaliser = (
            abstain and class_key(abstain),
            normaliser,
        )

    def classes(
        self, records: Records, fields: list[int], name: str, labeller_fields: Sequence[int] = ()
    ) -> tuple[VoteLists, Ints]:
        """The label `name` among `fields`. Each item of a list in its path is a vote."""
        if not fields:
            return VoteLists.none(len(records)), np.empty(0, np.int64)
        plain = [at for at in fields if folded(records.fields[at]) == folded(name)]
        plain = sorted({*plain, *(at for at in fields if is_list_of(records.fields[at], name))})
        cells = records.cells_of(plain)
        votes, malformed = self._read(
            records, cells, {}, labeller_fields, are_votes=False, by_place=LIST_SUFFIX in name
        )
        if len(plain) < len(fields):
            nested = records.cells_of([field for field in fields if field not in plain])
            has_none = ~np.isin(records.rows_of(nested), records.rows_of(cells))
            malformed = np.append(malformed, nested[has_none])
        return votes, malformed

    def votes(
        self, records: Records, fields: list[int], patterns: Sequence[str]
    ) -> tuple[VoteLists, Ints]:
        """A labeller is named by its key in a map, its column, or its place in a list."""
        names = {field: _labeller_in(records.fields[field], patterns) for field in fields}
        nested = [field for field, name in names.items() if name and LIST_SUFFIX in name]
        cells = records.cells_of([field for field in names if field not in nested])
        votes, malformed = self._read(records, cells, names, (), are_votes=True, by_place=True)
        return votes, np.append(malformed, records.cells_of(nested))

    def _read(
        self,
        records: Records,
        cells: Ints,
        columns: dict[int, str | None],
        labeller_fields: Sequence[int],
        *,
        are_votes: bool,
        by_place: bool,
    ) -> tuple[VoteLists, Ints]:
        spellings, which = self._normaliser.spellings(records, cells)
        labeller_cells = records.cells_of(labeller_fields)
        names, named = distinct(records, labeller_cells)
        labellers = list(map(_labellers_in, names))
        has_bins = not (are_votes or any(it and it[0].place for it in labellers))
        items = [self._items(it, are_votes=are_votes, has_bins=has_bins) for it in spellings]
        used = np.flatnonzero(np.bincount(records.cells.field[np.append(cells, labeller_cells)]))
        is_listed = any(LIST_SUFFIX in records.fields[field] for field in used.tolist())
        is_plain = all(it is None or (len(it) == 1 and it[0][1:] == ((), None)) for it in items)
        if is_listed or not is_plain or any(len(it) != 1 or it[0].place for it in labellers):
            given, malformed = _by_record(records, cells, [items[at] for at in which], columns)
            who, _ = _by_record(records, labeller_cells, [labellers[at] for at in named], {})
            lists = {records.fields[field].partition(LIST_SUFFIX)[0] for field in used.tolist()}
            found = {
                row: _votes(own, who[row], are_votes, by_place, len(lists) == 1)
                for row, own in given.items()
            }
            unclear = [row for row, votes in found.items() if votes is None]
            malformed = np.append(
                malformed, cells[np.searchsorted(records.rows_of(cells), unclear)]
            )
            return VoteLists.of([found.get(row) for row in range(len(records))]), malformed
        rows, words = records.rows_of(cells), [it[0].word if it else "" for it in items]
        kept = np.array(list(map(bool, words)), np.bool_)[which]
        if are_votes:
            names = [name or records.fields[field].strip() for field, name in columns.items()]
            labeller = np.searchsorted(list(columns), records.cells.field[cells])
        else:
            kept &= np.diff(rows, append=-1) != 0  # of keys that differ only in case, the last
            names = [ANONYMOUS, *(it[0].word for it in labellers)]
            labeller = np.zeros(len(records), np.int64)
            labeller[records.rows_of(labeller_cells)[::-1]] = named[::-1] + 1  # the first holds
            labeller = labeller[rows]
        starts = starts_of(np.bincount(rows[kept], minlength=len(records)))
        votes = VoteLists.whole(names, words, starts, labeller[kept], which[kept])
        return votes, cells[np.array([it is None for it in items], np.bool_)[which]]

    def _items(self, spelling: str, *, are_votes: bool, has_bins: bool) -> list[_Item] | None:
        """The values in one cell, or None if they are no classes."""
        found: Value = collection_in(spelling)
        if found is None or (has_bins and is_bin(found)) or self._normaliser.is_known(spelling):
            found = spelling
        elif isinstance(found, dict) and not are_votes:
            found = answer_in(found)
        values: list[tuple[Value, Place, str | None]]
        if isinstance(found, list):
            values = [(it, (place,), None) for place, it in enumerate(found)]
        elif isinstance(found, dict) and are_votes:
            values = [(it, (place,), key) for place, (key, it) in enumerate(found.items())]
        else:
            values = [(found, (), None)]
        words = [self._class(value) for value, _, _ in values]
        items = [_Item(word or "", *it[1:]) for word, it in zip(words, values, strict=True)]
        return None if None in words else items

    def _class(self, value: Value) -> str | None:
        """Empty for no label, and None for what cannot be a class."""
        if value is None:
            return ""
        if isinstance(value, list | dict) or len(value) > MAX_NAME_BYTES:
            return None
        if value.startswith(("{", "['", '["')) and not self._normaliser.is_known(value):
            return None
        word = self._normaliser.name(value)
        is_none = word.lower() in _NO_CLASS or self._abstain in (class_key(word), class_key(value))
        return "" if is_none else word


def unreadable_class(records: Records, cell: int) -> Problem:
    """Why a cell that `VoteReader` gave as malformed is no class, and what to do."""
    field, spelling = records.fields[records.cells.field[cell]], records.spelling(cell)
    if f"{LIST_SUFFIX}." in field or "{" in spelling:
        advice = (
            f"For objects, name the key, as in {mention('label')} 'answers[].value' "
            f"{mention('labeller')} 'answers[].user'"
        )
    elif LIST_SUFFIX in field or collection_in(spelling):
        advice = (
            f"Several need {mention('task')} multilabel if they are tags. Votes need "
            f"{mention('votes')}, or as many names in the list of {mention('labeller')}"
        )
    else:
        advice = f"Name the field that holds it with {mention('label')}"
    return Problem("bad_label", f"{records.quote(cell)}; a class is one word or number. {advice}")


def _labellers_in(spelling: str) -> list[_Item]:
    def tidy(name: Value) -> str:
        return name[:MAX_NAME_BYTES] if isinstance(name, str) and name.lower() != "null" else ""

    found = collection_in(spelling)
    if not isinstance(found, list):
        return [_Item(tidy(spelling))]
    return [_Item(tidy(name), (place,)) for place, name in enumerate(found)]


def _by_record(
    records: Records,
    cells: Ints,
    items: Sequence[list[_Item] | None],
    columns: dict[int, str | None],
) -> tuple[dict[int, list[_Item]], Ints]:
    """The `items` of these cells, each with its whole place, and the cells that have none."""
    found = defaultdict(list)
    rows, fields = records.rows_of(cells).tolist(), records.cells.field[cells].tolist()
    places = item_places(records, cells)
    for row, field, place, own in zip(rows, fields, places, items, strict=True):
        for word, inner, key in own or ():
            found[row].append(_Item(word, place + inner, columns.get(field) or key))
    return found, cells[np.array([it is None for it in items], np.bool_)]


def _votes(
    given: list[_Item], labellers: list[_Item], are_votes: bool, by_place: bool, in_one_list: bool
) -> list[Vote] | None:
    """One record's votes, or None if someone gave several or it is not clear who gave which."""
    names = {it.place: it.word for it in reversed(labellers)}  # of an object, the first value
    listed = {place[0] for place in names if place}
    given = [it._replace(place=it.place or (0,)) for it in given]
    is_uneven = listed and not in_one_list and listed != {it.place[0] for it in given}
    votes: dict[Place | str, Vote] = {}
    for word, place, name in (it for it in given if it.word):
        around = [place[:depth] for depth in range(len(place), -1, -1) if place[:depth] in names]
        source = name or (around[0] if around else place[:1] if by_place or listed else ())
        if source in votes or UNKNOWN in (*place, *listed) or (is_uneven and any(names.values())):
            return None
        if not name and by_place and not names:
            name = str(place[0]) if are_votes or len(given) > 1 else ANONYMOUS
        votes[source] = name or (names[around[0]] if around else ANONYMOUS), word
    return list(votes.values())


def _labeller_in(field: str, patterns: Sequence[str]) -> str | None:
    """The labeller that a field of votes names. None for the one list or cell that holds all."""
    field = field.strip()
    [pattern, *_] = (it.removesuffix(".*") for it in patterns if is_named(field, it))
    if "*" in pattern or len(patterns) > 1:
        return field.removesuffix(LIST_SUFFIX)
    if folded(field) in (folded(pattern), folded(pattern) + LIST_SUFFIX):
        return None
    parts = field.split(".", pattern.count(".") + 1)
    is_nested = parts[-2].endswith(LIST_SUFFIX) or not parts[-1]
    return field if is_nested else parts[-1].removesuffix(LIST_SUFFIX)
