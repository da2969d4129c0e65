"""Binary labels, as logs spell them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unflip.options.declaring import mention
from unflip.schema import folded
from unflip_records.arrays import Flags, Floats, Ints, Signs
from unflip_records.distinct import distinct
from unflip_records.objects import from_objects
from unflip_records.records import LIST_SUFFIX, Problem, Records
from unflip_records.values import MISSING_SPELLINGS

_WORDS = {"yes": 1, "y": 1, "t": 1, "no": -1, "n": -1, "f": -1}
_UNKNOWN = 2


class BinaryLabels(NamedTuple):
    """What a learner is given: +1, -1, or 0 for none. A row with neither label is only scored."""

    seen: Signs
    audited: Signs
    weight: Floats
    # What undoes each audit's chance of being drawn: 0 for a correction. None if it is 1 for all.
    audit_weight: Floats | None = None
    is_late: bool = False  # the rows were learned before, and now come with their verified label

    def audit_weights(self) -> Floats:
        return np.ones(len(self.seen)) if self.audit_weight is None else self.audit_weight

    def take(self, rows: Ints | slice) -> "BinaryLabels":
        drawn = None if self.audit_weight is None else self.audit_weight[rows]
        return BinaryLabels(
            self.seen[rows], self.audited[rows], self.weight[rows], drawn, self.is_late
        )


class SignList(NamedTuple):
    """A binary label for each row: +1, -1, or 0 for none."""

    signs: Signs

    @classmethod
    def of(cls, rows: Sequence[int | None]) -> "SignList":
        return cls(np.array([sign or 0 for sign in rows], np.int8))

    @property
    def present(self) -> Flags:
        return np.not_equal(self.signs, 0)

    def take(self, rows: Ints) -> "SignList":
        return SignList(self.signs[rows])

    def negative_where(self, rows: Flags) -> "SignList":
        return SignList(self.signs - rows)

    def tolist(self) -> list[int | None]:
        """The inverse of `of`."""
        return [sign or None for sign in self.signs.tolist()]


class SignReader:
    """With a `positive` value, every other value that is not missing is negative."""

    def __init__(
        self, positive: str | None, abstain: str | None = None, *, also_plain: bool = False
    ) -> None:
        """With `also_plain`, 1, true and yes are positive too, if `positive` is some other word."""
        self._positive = positive and folded(positive)
        self._abstain = abstain and folded(abstain)
        self._positive_number, self._abstain_number = map(_number, (positive, abstain))
        is_word = np.isnan(self._positive_number) and self._positive not in _WORDS
        self._also_plain = also_plain and is_word

    def read(self, records: Records, fields: list[int], name: str) -> tuple[SignList, Ints]:
        """The labels in `fields`, of which one is called `name`, and the cells that are none."""
        if not fields:
            return SignList(np.zeros(len(records), np.int8)), np.empty(0, np.int64)
        plain = [field for field in fields if folded(records.fields[field]) == folded(name)]
        cells, signs = records.cells_of(plain), np.zeros(len(records), np.int8)
        found = self.signs(records, cells)
        rows, is_unknown = records.rows_of(cells), found == _UNKNOWN
        signs[rows] = found * ~is_unknown
        unknown = cells[is_unknown]
        if len(plain) < len(fields):
            nested = records.cells_of([field for field in fields if field not in plain])
            unknown = np.append(unknown, nested[~np.isin(records.rows_of(nested), rows)])
        return SignList(signs), unknown

    def signs(self, records: Records, cells: Ints) -> Signs:
        numbers = records.cells.number[cells]
        is_plain = self._positive is None
        is_positive = numbers == (1 if is_plain or self._also_plain else self._positive_number)
        signs: Signs = is_positive.view(np.int8) * np.int8(2) - np.int8(1)
        if is_plain:
            signs[~(is_positive | (numbers == 0) | (numbers == -1))] = _UNKNOWN
        if self._abstain:
            signs[numbers == self._abstain_number] = 0
        if (is_text := np.isnan(numbers)).any():
            spellings, which = distinct(records, cells[is_text])
            signs[is_text] = np.array([self._word_sign(folded(word)) for word in spellings])[which]
        return signs

    def _word_sign(self, word: str) -> int:
        if word == self._abstain:
            return 0
        if word == self._positive or (self._also_plain and word == "yes"):
            return 1
        if word in MISSING_SPELLINGS and not (self._positive and word in ("none", "-")):
            return 0
        return _WORDS.get(word, _UNKNOWN) if self._positive is None else -1


def _number(word: str | None) -> float:
    return np.nan if word is None else float(from_objects([{"": word}]).cells.number[0])


def unknown_label(records: Records, cell: int) -> Problem:
    field = records.fields[records.cells.field[cell]]
    if field.endswith(LIST_SUFFIX):
        return Problem(
            "bad_label", f"{field} is a list, in a binary job. Lists need {mention('learner')} nmld"
        )
    return Problem("bad_label", f"{records.quote(cell)}, and not 0/1, -1/1, true/false or yes/no")


def classes(records: Records, fields: list[int]) -> dict[str, int]:
    """How often each label is given, commonest first."""
    cells = records.cells_of(fields)
    spellings, which = distinct(records, cells[records.usable()[records.rows_of(cells)]])
    counts = zip(spellings, np.bincount(which).tolist(), strict=True)
    given = [(word, count) for word, count in counts if word.lower() not in MISSING_SPELLINGS]
    return dict(sorted(given, key=lambda pair: -pair[1]))
