"""Binary labels, as logs spell them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unflip.options.declaring import mention
from unflip.schema import folded
from unflip.targets.normaliser import LabelNormaliser, is_list_of, only_label, undecorated
from unflip_records.arrays import Flags, Floats, Ints, Signs
from unflip_records.distinct import distinct
from unflip_records.objects import from_objects
from unflip_records.records import LIST_SUFFIX, Problem, Records
from unflip_records.values import MISSING_SPELLINGS

_WORDS = {"yes": 1, "y": 1, "t": 1, "no": -1, "n": -1, "f": -1}
_NUMBERS = {"1": 1.0, "true": 1.0, "0": 0.0, "false": 0.0, "-1": -1.0}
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

    def filled(self, other: "SignList") -> "SignList":
        """With the label from `other` in each row that has none."""
        return SignList(self.signs + other.signs * (self.signs == 0))

    def negative_where(self, rows: Flags) -> "SignList":
        return SignList(self.signs - rows)

    def tolist(self) -> list[int | None]:
        """The inverse of `of`."""
        return [sign or None for sign in self.signs.tolist()]


class SignReader:
    """Reads binary labels. With a `positive` value, every other one that is given is negative."""

    def __init__(
        self,
        positive: str | None,
        abstain: str | None = None,
        normaliser: LabelNormaliser | None = None,
        *,
        also_plain: bool = False,
    ) -> None:
        """With `also_plain`, 1, true and yes are positive too, if `positive` is some other word."""
        self._positive, self._abstain = _spellings(positive), _spellings(abstain)
        self._positive_number, self._abstain_number = map(_number, (positive, abstain))
        is_word = np.isnan(self._positive_number) and self._positive.isdisjoint(_WORDS)
        self._also_plain = also_plain and is_word and positive is not None
        self._normaliser = normaliser or LabelNormaliser()

    def read(self, records: Records, fields: list[int], name: str) -> tuple[SignList, Ints]:
        """The labels in `fields`, of which one is called `name`, and the cells that are none."""
        if not fields:
            return SignList(np.zeros(len(records), np.int8)), np.empty(0, np.int64)
        names = {field: records.fields[field] for field in fields}
        plain = [
            at for at, it in names.items() if folded(it) == folded(name) or is_list_of(it, name)
        ]
        cells, signs = records.cells_of(plain), np.zeros(len(records), np.int8)
        found, rows = self.signs(records, cells), records.rows_of(cells)
        if any(LIST_SUFFIX in names[field] for field in plain):
            found[np.diff(rows, prepend=-1) == 0] = _UNKNOWN  # a list may hold only one
        is_unknown = found == _UNKNOWN
        signs[rows] = found * ~is_unknown
        unknown = cells[is_unknown]
        if len(plain) < len(fields):
            nested = records.cells_of([field for field in fields if field not in plain])
            unknown = np.append(unknown, nested[~np.isin(records.rows_of(nested), rows)])
        return SignList(signs), unknown

    def signs(self, records: Records, cells: Ints) -> Signs:
        """Per cell: +1, -1, 0 for no label, or 2 for one that cannot be read."""
        numbers, codes = records.cells.number[cells], self._normaliser.codes(records, cells)
        signs = self._number_signs(numbers, codes)
        if (is_text := np.isnan(numbers)).any():
            spellings, which = distinct(records, cells[is_text])
            signs[is_text] = np.array([self._word_sign(it, codes) for it in spellings])[which]
        return signs

    def word(self, spelling: str, number: float = np.nan) -> str:
        """The name of the label that a cell with this text and number holds."""
        if number == number:
            names = self._normaliser.declared
            return names[int(number)] if number in range(len(names)) else spelling
        return self._normaliser.name(only_label(spelling) or "")

    def _number_signs(self, numbers: Floats, codes: list[str]) -> Signs:
        positive = 1 if not self._positive or self._also_plain else self._positive_number
        positive = next(
            (at for at, it in enumerate(codes) if folded(it) in self._positive), positive
        )
        is_positive = numbers == positive
        signs: Signs = is_positive.view(np.int8) * np.int8(2) - np.int8(1)
        if not self._positive:
            signs[~(is_positive | (numbers == 0) | (numbers == -1))] = _UNKNOWN
        if self._abstain:
            signs[numbers == self._abstain_number] = 0
        if codes:
            unused = [at for at, it in enumerate(codes) if folded(it) in self._abstain]
            signs[np.isin(numbers, [-1, *unused])] = 0
        return signs

    def _word_sign(self, spelling: str, codes: list[str]) -> int:
        if folded(spelling) not in self._positive and only_label(spelling) is None:
            return _UNKNOWN
        word = folded(self.word(spelling))
        if word in self._abstain:
            return 0
        if self._positive & {word, folded(spelling)} or (self._also_plain and word == "yes"):
            return 1
        if word in MISSING_SPELLINGS and not (self._positive and word in ("none", "-")):
            return 0
        numbers = _NUMBERS | {folded(name): code for code, name in enumerate(codes)}
        if word in numbers:
            return int(self._number_signs(np.array([numbers[word]]), codes)[0])
        return -1 if self._positive else _WORDS.get(word, _UNKNOWN)


def _spellings(word: str | None) -> set[str]:
    return {folded(word), folded(undecorated(word))} if word else set()


def _number(word: str | None) -> float:
    return np.nan if word is None else float(from_objects([{"": word}]).cells.number[0])


def unknown_label(records: Records, cell: int) -> Problem:
    """Why a cell is no binary label."""
    field = records.fields[records.cells.field[cell]]
    if LIST_SUFFIX in field or only_label(records.spelling(cell)) is None:
        advice = f"Several need {mention('task')} multilabel, or as votes multiclass"
        return Problem(
            "bad_label", f"{records.quote(cell)}, in a list that is no yes or no. {advice}"
        )
    return Problem("bad_label", f"{records.quote(cell)}, and not 0/1, -1/1, true/false or yes/no")


def classes(records: Records, fields: list[int]) -> dict[str, int]:
    """How often each label is given, commonest first."""
    cells = records.cells_of(fields)
    spellings, which = distinct(records, cells[records.usable()[records.rows_of(cells)]])
    counts = zip(spellings, np.bincount(which).tolist(), strict=True)
    given = [(word, count) for word, count in counts if word.lower() not in MISSING_SPELLINGS]
    return dict(sorted(given, key=lambda pair: -pair[1]))
