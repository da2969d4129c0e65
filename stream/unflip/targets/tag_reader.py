"""Label sets, as logs write them: a list, a map, a delimited cell, or several columns."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from unflip.options.settings import Settings
from unflip.schema import FieldsByRole, folded
from unflip.targets.normaliser import LabelNormaliser, answer_in, collection_in, is_bin, is_list_of
from unflip.targets.tags import TagLists
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.blocks import Block
from unflip_records.distinct import distinct
from unflip_records.limits import MAX_NAME_BYTES
from unflip_records.lists import item_places
from unflip_records.printed import Bare, Value
from unflip_records.records import LIST_SUFFIX, Records, gather_ranges, starts_of
from unflip_records.values import MISSING_SPELLINGS

_WORD_VALUES = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": -1.0, "n": -1.0, "false": -1.0}
_SYNTAX = re.compile(r"""[\[{]['"{]|['"][\]}]|^[^\[{]*[\]}]|[\[{][^\]}]*$""")
_SEVERAL_SHARE = 0.1  # of labels, which are then sets though the others are bare names
_LEAST_SINGLES = 50  # lists of one name each, which are classes if no list has more
_BITS = {"0": -1.0, "0.0": -1.0, "0.": -1.0, "-1": -1.0, "-1.0": -1.0, "false": -1.0}
_BITS |= {"1": 1.0, "1.0": 1.0, "1.": 1.0, "true": 1.0}
_LARGEST_VALUE = 1e6
T = TypeVar("T")


class _Found(NamedTuple):
    """What the cells of one form say."""

    names: list[str]
    cell: Ints  # per entry
    name: Ints
    value: Floats
    labelling: Ints  # the cells that make their record a labelled one
    malformed: Ints


def holds_sets(records: Records, fields: list[int], name: str) -> bool | None:
    """Whether the labels here are sets, and not one class or vote each. None if there are none."""
    cells = records.cells_of(fields)
    spellings, which = distinct(records, cells)
    printed = list(map(collection_in, spellings))
    listed = [field for field in fields if is_list_of(records.fields[field], name)]
    plain = [field for field in fields if folded(records.fields[field]) == folded(name)]
    in_list, is_plain = (np.isin(records.cells.field[cells], it) for it in (listed, plain))
    is_printed = _each(printed, _is_set)[which]
    is_set, is_given = ~is_plain | is_printed, _each(spellings, bool)[which]
    rows = records.rows_of(cells)
    sets, scalars = len(np.unique(rows[is_set])), int((is_given & ~is_set).sum())
    if not (sets or scalars):
        return None
    has_several = ~(is_plain | in_list) | (is_printed & _each(printed, _has_several)[which])
    has_several[in_list] = [place[-1] != 0 for place in item_places(records, cells[in_list])]
    is_empty = _each(printed, lambda it: it == [])[which] | ~is_given
    singles = which[is_set & ~is_empty]
    if not has_several.any():
        return sets > scalars and (len(singles) < _LEAST_SINGLES or len(set(singles)) < 2)
    is_wordy = ~_each(printed, is_bin)[which] & (is_plain | in_list)
    several = len(np.unique(rows[has_several & is_wordy]))
    return sets > scalars or several >= max(3, _SEVERAL_SHARE * (sets + scalars))


def _is_set(printed: Value) -> bool:
    """{"label": "yes"} is one answer, and {"red": true} a set."""
    if isinstance(printed, dict) and (answer := answer_in(printed)) is not printed:
        return len(printed) > 1 and isinstance(answer, Bare) and _is_valued(printed)
    return isinstance(printed, list) or _is_valued(printed)


def _is_valued(printed: Value) -> bool:
    """Whether this is a map from name to truth value or number."""
    return isinstance(printed, dict) and not np.isinf(list(map(_value, printed.values()))).any()


def _has_several(printed: Value) -> bool:
    return isinstance(printed, dict) or len(printed or ()) > 1


def _value(word: Value) -> float:
    """What a map says of a tag: NaN if nothing, and infinite if it is no truth value or number."""
    if isinstance(word, list | dict):
        return np.inf
    if word is None or word.lower() in MISSING_SPELLINGS:
        return np.nan
    is_number = isinstance(word, Bare) and not word.is_word and word.lower() not in _WORD_VALUES
    return (float(word) or -1.0) if is_number else _WORD_VALUES.get(word.lower(), np.inf)


def claims(block: Block, fields: FieldsByRole, settings: Settings) -> bool:
    """Whether the block's labels call for a job of label sets."""
    return bool(holds_sets(block.records, fields["label"], settings.label[0]))


class TagReader:
    """Reads the set of tags of each record."""

    def __init__(
        self,
        names: tuple[str, ...],
        separator: str | None,
        normaliser: LabelNormaliser,
        *,
        takes_bits: bool = False,
    ) -> None:
        """With `takes_bits`, lists may hold true and false."""
        self._separator, self._normaliser, self._takes_bits = separator, normaliser, takes_bits
        self._is_columns = len(names) > 1 or "*" in names[0]
        self._name = folded(names[0])
        wildcards = [
            re.escape(name.strip()).replace(r"\*", "(.*)", 1) for name in names if "*" in name
        ]
        self._wildcards = [re.compile(wildcard, re.I) for wildcard in wildcards]

    def read(self, records: Records, fields: list[int]) -> tuple[TagLists, Ints]:
        """The label sets in `fields`, and the cells that are malformed."""
        by_form: dict[Callable[[Records, list[int]], _Found], list[int]] = {self._nothing: []}
        for field in fields:
            by_form.setdefault(self._form(folded(records.fields[field])), []).append(field)
        parts = [form(records, chosen) for form, chosen in by_form.items()]
        firsts = starts_of([len(part.names) for part in parts])
        cell = np.concatenate([part.cell for part in parts])
        name = np.concatenate(
            [part.name + first for part, first in zip(parts, firsts, strict=False)]
        )
        value, order = (
            np.concatenate([part.value for part in parts]),
            np.argsort(cell, kind="stable"),
        )
        present = np.zeros(len(records), np.bool_)
        present[records.rows_of(np.concatenate([part.labelling for part in parts]))] = True
        starts = starts_of(np.bincount(records.rows_of(cell), minlength=len(records)))
        names = [tag for part in parts for tag in part.names]
        too_long = np.array([len(tag) > MAX_NAME_BYTES for tag in names], np.bool_)[name]
        malformed = np.concatenate([cell[too_long], *(part.malformed for part in parts)])
        return TagLists(names, starts, name[order], value[order], present), malformed

    def _form(self, field: str) -> Callable[[Records, list[int]], _Found]:
        if self._is_columns:
            return self._nothing if LIST_SUFFIX in field else self._valued
        if field == self._name:
            return self._delimited
        if is_list_of(field, self._name):
            return self._listed
        return self._nothing if LIST_SUFFIX in field[len(self._name) :] else self._valued

    def _nothing(self, records: Records, fields: list[int]) -> _Found:
        none = np.empty(0, np.int64)
        return _Found([], none, none, np.empty(0), none, records.cells_of(fields))

    def _listed(self, records: Records, fields: list[int]) -> _Found:
        cells = records.cells_of(fields)
        spellings, which = self._normaliser.spellings(records, cells)
        spellings = list(map(self._normaliser.name, spellings))
        number, is_quoted = records.cells.number[cells], records.cells.quoted[cells]
        literals = ("null",) if self._takes_bits else ("null", "true", "false")
        is_literal = _each(spellings, literals.__contains__)[which]
        is_bad = ~is_quoted & (
            is_literal | (np.nan_to_num(number, posinf=0.5, neginf=0.5) % 1 != 0)
        )
        named = _each(spellings, bool)[which]
        return _Found(
            spellings, cells[named], which[named], np.ones(named.sum()), cells, cells[is_bad]
        )

    def _delimited(self, records: Records, fields: list[int]) -> _Found:
        """In a table an empty cell is the empty set, and NA is no label."""
        cells = records.cells_of(fields)
        spellings, which = distinct(records, cells)
        is_missing = _each(
            spellings, lambda word: word.lower() in MISSING_SPELLINGS - {"", "none"}
        )[which]
        if not records.tabular:
            is_missing |= ~_each(spellings, bool)[which] & ~records.cells.quoted[cells]
        cells, which = cells[~is_missing], which[~is_missing]
        sets = list(map(self._tags_in, spellings))
        starts, name = gather_ranges(starts_of([len(tags or ()) for tags in sets]), which)
        names, cell = [tag for tags in sets for tag, _ in tags or ()], cells.repeat(np.diff(starts))
        values = np.array([value for tags in sets for _, value in tags or ()], float)
        is_bad = _each(sets, lambda tags: tags is None)[which]
        if not records.tabular and self._separator is None:
            is_bad |= ~records.cells.quoted[cells]
        return _Found(names, cell, name, values[name], cells, cells[is_bad])

    def _tags_in(self, cell: str) -> list[tuple[str, float]] | None:
        """The tags in a cell of text. None if one would hold a piece of a collection's syntax."""
        found = collection_in(cell)
        if isinstance(found, dict) and _is_valued(found):
            values = {tag: _value(it) for tag, it in found.items()}
            is_sound = not any(abs(it) > _LARGEST_VALUE for it in values.values())
            return [(tag, it) for tag, it in values.items() if it == it] if is_sound else None
        words: list[str] = []
        for item in (
            [Bare(cell)] if found is None else [found] if isinstance(found, dict) else found
        ):
            if isinstance(item, list | dict):
                return None
            words += self._split(item) if isinstance(item, Bare) else [item or ""]
        if found is None and any(map(_SYNTAX.search, words)):
            return None
        return [(tag, 1.0) for tag in map(self._normaliser.name, words) if tag]

    def _split(self, text: str) -> list[str]:
        tags = text.split(self._separator) if self._separator else re.split("[,;|]", text)
        return [tag.strip() for tag in tags]

    def _valued(self, records: Records, fields: list[int]) -> _Found:
        cells = records.cells_of(fields)
        value = records.cells.number[cells]
        is_text = np.isnan(value)
        spellings, which = distinct(records, cells[is_text])
        value[is_text] = np.array(list(map(_value, spellings)))[which]
        given, names = ~np.isnan(value), [self._tag(records.fields[field]) for field in fields]
        name = np.searchsorted(fields, records.cells.field[cells[given]])
        malformed = cells[np.abs(value) > _LARGEST_VALUE]
        value = np.where(value == 0, -1.0, value)
        return _Found(names, cells[given], name, value[given], cells[given], malformed)

    def _tag(self, field: str) -> str:
        """A column's label is its name, or the part of it that `*` stands for."""
        if not self._is_columns:
            return field.strip().split(".", self._name.count(".") + 1)[-1].strip()
        matches = (wildcard.fullmatch(field.strip()) for wildcard in self._wildcards)
        return next((match[1] for match in matches if match and match[1]), field.strip())


def _each(values: list[T], test: Callable[[T], bool]) -> Flags:
    return np.array([test(it) for it in values], np.bool_)


def are_bits(names: Iterable[str]) -> bool:
    """Whether these names could be the 0s and 1s of multi-hot lists, such as [0, 1, 0, 1]."""
    return all(name.lower() in _BITS for name in names)


def places_in(lists: TagLists) -> int:
    """The length of multi-hot lists, or 0 if these are names.

    Nearly all must hold only bits and be equally long. Some must repeat one, as no set of ids does.
    """
    lengths, bits = np.diff(lists.starts), _bits(lists)
    places = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    fits = _fitting(lists, bits, places)
    if places < 2 or fits.sum() < 0.9 * np.count_nonzero(lengths):
        return 0
    firsts = lists.starts[:-1][fits]
    return places if places > 2 or (lists.name[firsts] == lists.name[firsts + 1]).any() else 0


def by_place(lists: TagLists, places: int) -> tuple[TagLists, Flags]:
    """The labels "0", "1" and so on, and the rows that are neither empty nor such a list."""
    lengths, bits = np.diff(lists.starts), _bits(lists)
    fits = _fitting(lists, bits, places)
    misfits = ~fits & (lengths > 0)
    names, name = list(map(str, range(places))), np.tile(np.arange(places), fits.sum())
    values = bits[fits.repeat(lengths)]
    return TagLists(
        names, starts_of(lengths * fits), name, values, lists.present & ~misfits
    ), misfits


def _bits(lists: TagLists) -> Floats:
    """Per entry: ±1, or 0 for what is no bit."""
    by_name = np.array([_BITS.get(name.lower(), 0.0) for name in lists.names])
    bits: Floats = by_name[lists.name] * (lists.value == 1)
    return bits


def _fitting(lists: TagLists, bits: Floats, places: int) -> Flags:
    counts = np.diff(starts_of((bits != 0).astype(np.int64))[lists.starts])
    fits: Flags = (np.diff(lists.starts) == places) & (counts == places)
    return fits
