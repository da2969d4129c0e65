"""A verified label: the one form that it takes, however it arrives.

It may be on its event, in a record of its own, or in a row of the audit queue that is fed back.
Such a row repeats its event's fields and label, and must not be taken for a new event.
"""

import re
from typing import Generic, NamedTuple

import numpy as np

from unflip.batches import L
from unflip.review.sheet import AS_TEXT
from unflip.schema import FieldsByRole
from unflip.store.ids import read_ids
from unflip_records.arrays import Flags, Floats, Hashes, Ints
from unflip_records.records import Records, starts_of

_OWN_FIELDS = ("id", "event", "chance", "prediction")


class VerifiedLabels(NamedTuple, Generic[L]):
    """Labels that somebody has checked, each for the event with that key."""

    keys: Hashes
    label: L
    # With which the event was drawn. NaN if it is only said to be random, and 0 for a correction:
    # an event that somebody picked stands for no others.
    chance: Floats
    numbers: Ints  # of their records, or 0 for one that did not come after its event

    @classmethod
    def of(
        cls, keys: Hashes, audited: L, corrected: L, chance: Floats, numbers: Ints
    ) -> "VerifiedLabels[L]":
        """From the two columns that they are read in. An audit overrules a correction."""
        return cls(keys, audited.filled(corrected), np.where(audited.present, chance, 0.0), numbers)

    @property
    def is_audit(self) -> Flags:
        return np.not_equal(self.chance, 0)

    def take(self, rows: Ints) -> "VerifiedLabels[L]":
        return VerifiedLabels(
            self.keys[rows], self.label.take(rows), self.chance[rows], self.numbers[rows]
        )


class Returned(NamedTuple):
    """A block that holds rows of the audit queue."""

    records: Records  # in which each row of the queue has only its id and its answer
    is_row: Flags
    chances: dict[int, float]  # by the key of the id


def returned(records: Records, fields: FieldsByRole, id_name: str) -> Returned | None:
    """Cut the rows of the queue down to their answers. None if no record is such a row."""
    if not (fields["audit_label"] and set(_OWN_FIELDS) <= set(records.fields)):
        return None
    own = {name: records.fields.index(name) for name in _OWN_FIELDS}
    is_row = records.usable()
    for field in () if records.tabular else own.values():
        is_row &= np.isin(np.arange(len(records)), records.rows_of(records.cells_of([field])))
    if not len(rows := np.flatnonzero(is_row)):
        return None
    sheet = records.take(rows)
    kept = [own["id"], *fields["audit_label"], *fields["correction_label"]]
    is_kept = np.isin(sheet.cells.field, kept)
    starts = starts_of(is_kept.astype(np.int64))[sheet.cells.starts]
    cells = sheet.cells.select(starts, np.flatnonzero(is_kept))
    renumbered = np.zeros(len(records.fields), np.int32)
    renumbered[kept] = np.arange(len(kept))
    cells = cells._replace(field=renumbered[cells.field])
    if records.tabular:
        ids = np.flatnonzero((cells.field == 0) & (cells.end > cells.begin))
        ids = ids[cells.text[cells.begin[ids]] == ord(AS_TEXT)]
        cells.begin[ids] += 1
        cells.quoted[ids] = True
    answers = Records([id_name, *(records.fields[field] for field in kept[1:])], cells)
    keys, chances = read_ids(answers, [0]).keys, _chances(sheet, own["chance"])
    whole = answers if is_row.all() else records.replaced(rows, answers)
    return Returned(whole, is_row, dict(zip(keys.tolist(), chances.tolist(), strict=True)))


def _chances(sheet: Records, field: int) -> Floats:
    chances, cells = np.full(len(sheet), np.nan), sheet.cells_of([field])
    numbers = sheet.cells.number[cells]
    for at in np.flatnonzero(np.isnan(numbers)).tolist():
        if re.fullmatch(r"0,\d+", text := sheet.spelling(cells[at])):  # as a spreadsheet saved it
            numbers[at] = float(text.replace(",", "."))
    chances[sheet.rows_of(cells)] = numbers
    return np.where((chances > 0) & (chances <= 1), chances, np.nan)
