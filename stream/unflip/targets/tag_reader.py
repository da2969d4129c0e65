"""Label sets, as logs write them: a list, a map, a delimited cell, or several columns."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unflip.options.settings import Settings
from unflip.schema import FieldsByRole, folded
from unflip.targets.tags import TagLists
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.blocks import Block
from unflip_records.distinct import distinct
from unflip_records.limits import MAX_NAME_BYTES
from unflip_records.records import LIST_SUFFIX, Records, gather_ranges, starts_of
from unflip_records.values import MISSING_SPELLINGS

_WORD_VALUES = {"yes": 1.0, "y": 1.0, "no": -1.0, "n": -1.0}
_LARGEST_VALUE = 1e6


class _Found(NamedTuple):
    """What the cells of one form say."""

    names: list[str]
    cell: Ints  # per entry
    name: Ints
    value: Floats
    labelling: Ints  # the cells that make their record a labelled one
    malformed: Ints


def holds_sets(records: Records, fields: list[int], name: str) -> bool | None:
    """Whether most labels here are lists or maps. None if there are no labels."""
    plain = [field for field in fields if folded(records.fields[field]) == folded(name)]
    cells = records.cells_of(plain)
    given = ~np.isnan(records.cells.number[cells]) | (
        records.cells.end[cells] > records.cells.begin[cells]
    )
    nested = records.cells_of([field for field in fields if field not in plain])
    bracketed = int((given & (records.cells.text[records.cells.begin[cells]] == ord("["))).sum())
    sets, scalars = (
        len(np.unique(records.rows_of(nested))) + bracketed,
        int(given.sum()) - bracketed,
    )
    return sets > scalars if sets or scalars else None


def claims(block: Block, fields: FieldsByRole, settings: Settings) -> bool:
    return bool(holds_sets(block.records, fields["label"], settings.label[0]))


class TagReader:
    def __init__(
        self, names: tuple[str, ...], separator: str | None, *, takes_bits: bool = False
    ) -> None:
        """With `takes_bits`, lists may hold true and false, or be printed as NumPy prints them."""
        self._separator, self._takes_bits = separator, takes_bits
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
        if field == self._name + LIST_SUFFIX:
            return self._listed
        return self._nothing if LIST_SUFFIX in field[len(self._name) :] else self._valued

    def _nothing(self, records: Records, fields: list[int]) -> _Found:
        none = np.empty(0, np.int64)
        return _Found([], none, none, np.empty(0), none, records.cells_of(fields))

    def _listed(self, records: Records, fields: list[int]) -> _Found:
        cells = records.cells_of(fields)
        spellings, which = distinct(records, cells)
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
        sets = [self._split(word) for word in spellings]
        starts, name = gather_ranges(starts_of([len(tags) for tags in sets]), which)
        names, cell = [tag for tags in sets for tag in tags], cells.repeat(np.diff(starts))
        is_typed = not records.tabular and self._separator is None
        malformed = cells[~records.cells.quoted[cells]] if is_typed else cells[:0]
        return _Found(names, cell, name, np.ones(len(name)), cells, malformed)

    def _split(self, cell: str) -> list[str]:
        if cell.startswith("[") and cell.endswith("]"):  # a list that was saved as text
            inner = (
                cell[1:-1].replace(",", " ").split() if self._takes_bits else cell[1:-1].split(",")
            )
            tags = [tag.strip().strip("'\"") for tag in inner]
        else:
            tags = cell.split(self._separator) if self._separator else re.split("[,;|]", cell)
        return [tag.strip() for tag in tags if tag.strip()]

    def _valued(self, records: Records, fields: list[int]) -> _Found:
        cells = records.cells_of(fields)
        value = records.cells.number[cells]
        is_text = np.isnan(value)
        spellings, which = distinct(records, cells[is_text])
        words = [
            np.nan if w.lower() in MISSING_SPELLINGS else _WORD_VALUES.get(w.lower(), np.inf)
            for w in spellings
        ]
        value[is_text] = np.array(words)[which]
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


def _each(spellings: list[str], test: Callable[[str], bool]) -> Flags:
    return np.array([test(word) for word in spellings], np.bool_)
