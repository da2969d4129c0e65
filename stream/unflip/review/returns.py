"""Answers as they come back in a source: in a filled-in sheet, or in records of their own.

A sheet is the audit queue, the suspects or the review page's log. Its rows repeat their events'
fields and labels, and must not be taken for new events.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

import numpy as np

from unflip.batches import Labels
from unflip.options.declaring import mention
from unflip.options.review import ReviewOptions
from unflip.review.verified import Provenance
from unflip.review.vocabulary import answer_words
from unflip.schema import FieldsByRole, Role, Roles, is_named
from unflip.targets.base import Target
from unflip.targets.class_names import class_key
from unflip.wording import listing
from unflip_records.arrays import Flags, Ints
from unflip_records.blocks import Block
from unflip_records.records import TOMBSTONE, Problem, Records, starts_of

AS_TEXT = "'"  # before a cell that a spreadsheet is to leave as it is

# A row with an id and one of these sets of fields is a sheet's.
_SHEETS = (
    ("event", "chance", "prediction"),
    ("event", "doubt", "correction"),
    ("event", "chance", "reviewer"),
)
_NO_ANSWERS = {"unsure", "not sure", "cannot tell", "can't tell", "don't know", "unclear", "skip"}
_NEAR = 0.8  # the likeness of a typo to its label
_MOST_PENDING = 1 << 16


class Sheet(NamedTuple):
    """The rows of a sheet within a block."""

    rows: Ints
    given_by: list[Provenance]
    adds_labels: Ints  # the rows whose reviewer means a label that is new


def cut_sheet(block: Block, roles: Roles) -> Sheet | None:
    """Cut a block's rows of a sheet down to their ids and answers. None if it has no such row."""
    records = block.records
    if "event" not in records.fields or not (roles.id and roles.audit_label):
        return None
    fields = roles.fields_of(records.fields)
    id_fields = fields["id"] if "id" not in records.fields else [records.fields.index("id")]
    is_row = np.zeros(len(records), np.bool_)
    for names in _SHEETS:
        is_row |= np.all([_has(records, _named(records, name)) for name in names], axis=0)
    if not len(rows := np.flatnonzero(is_row & _has(records, id_fields) & records.usable())):
        return None
    sheet = records.take(rows)
    reviewers = _texts(sheet, fields["reviewer"] or _named(sheet, "reviewer"))
    given_by = [
        Provenance(reviewer or block.origin(row)["source"], _chance(chance), withdrawn, settles)
        for row, reviewer, chance, withdrawn, settles in zip(
            rows.tolist(),
            reviewers,
            _texts(sheet, _named(sheet, "chance")),
            _ticked(sheet, "withdrawn"),
            _ticked(sheet, "settles"),
            strict=True,
        )
    ]
    answers = _answers(sheet, id_fields[0], roles)
    block.records = answers if len(rows) == len(records) else records.replaced(rows, answers)
    return Sheet(rows, given_by, rows[_ticked(sheet, "new_label")])


def _answers(sheet: Records, id_field: int, roles: Roles) -> Records:
    """Only the id and the answer, under the job's names for them."""
    names, known = {id_field: roles.id[0]}, roles.fields_of(sheet.fields)
    # Suspects were not drawn by chance, whichever column their answers were typed in.
    is_picked = "doubt" in sheet.fields and "chance" not in sheet.fields
    columns: list[tuple[Role, str]] = [("audit_label", roles.audit_label[0])]
    columns += [("correction_label", name) for name in roles.correction_label]
    for role, name in columns:
        for field in known[role] + _named(sheet, role):
            own = role if is_named(sheet.fields[field], role) else name
            nested = sheet.fields[field].strip()[len(own) :]
            names[field] = (columns[-1][1] if is_picked else name) + nested
    is_kept = np.isin(sheet.cells.field, list(names))
    starts = starts_of(is_kept.astype(np.int64))[sheet.cells.starts]
    cells = sheet.cells.select(starts, np.flatnonzero(is_kept))
    new_names = list(dict.fromkeys([*names.values(), *roles.audit_label]))
    renumbered = np.zeros(len(sheet.fields), np.int32)
    renumbered[list(names)] = list(map(new_names.index, names.values()))
    cells = cells._replace(field=renumbered[cells.field])
    if sheet.tabular:
        is_blank = (cells.end == cells.begin) & np.isnan(cells.number)
        starts = starts_of((~is_blank).astype(np.int64))[cells.starts]
        cells = cells.select(starts, np.flatnonzero(~is_blank))
        texts = np.flatnonzero(cells.end > cells.begin)
        marked = texts[cells.text[cells.begin[texts]] == ord(AS_TEXT)]
        cells.begin[marked] += 1
        cells.quoted[marked] = True
        cells.quoted[texts[cells.field[texts] > 0]] = True  # as typed, be it a list of tags
    return Records(new_names, cells)


def _named(records: Records, name: str) -> list[int]:
    return [at for at, field in enumerate(records.fields) if is_named(field, name)]


def _has(records: Records, fields: list[int]) -> Flags:
    has = np.full(len(records), bool(fields) and records.tabular)
    has[records.rows_of(records.cells_of(fields))] = True
    return has


def _texts(records: Records, fields: list[int]) -> list[str]:
    texts, cells = [""] * len(records), records.cells_of(fields)
    for row, cell in zip(records.rows_of(cells).tolist(), cells.tolist(), strict=True):
        texts[row] = records.spelling(cell).strip()
    return texts


def _ticked(records: Records, name: str) -> list[bool]:
    texts = _texts(records, _named(records, name))
    return [text.lower() in ("true", "1", "yes", "y", "x") for text in texts]


def _chance(text: str) -> float:
    """A spreadsheet may have saved it with a decimal comma."""
    is_number = re.fullmatch(r"\d*[.,]?\d+(e-?\d+)?", text, re.I)
    chance = float(text.replace(",", ".")) if is_number else 0.0
    return chance if 0 < chance <= 1 else np.nan


class AnswerScreen:
    """Rejects answers that name no label of the job, and notes who gave the others."""

    def __init__(self, options: ReviewOptions, target: Target) -> None:
        self._target, self._words = target, answer_words(target)
        self._has_reviewers, self._declared = bool(options.reviewer), options.new_labels
        self._ahead: set[str] = set()
        self._pending: dict[int, Provenance] = {}  # by the number of the record

    def expect_labels(self, records: Records, roles: Roles) -> None:
        """Note the labels of records that the job has yet to read, as answers may come first."""
        fields = roles.fields_of(records.fields)
        self._ahead |= self._seen_words(records, fields, self._target.read(records, fields))

    def _seen_words(self, records: Records, fields: FieldsByRole, labels: Labels) -> set[str]:
        return {word for _, word in self._words.spelled(records, fields["label"], labels.seen)}

    def screen(self, block: Block, roles: Roles, numbers: Ints, sheet: Sheet | None) -> int:
        """Give the records that are no answers their problems. Return the rows left blank."""
        records, fields = block.records, roles.fields_of(block.records.fields)
        if not (fields["audit_label"] or fields["correction_label"]):
            return 0
        labels = self._target.read(records, fields)
        is_answer = labels.audited.present | labels.corrected.present
        if is_answer.any():
            self._reject_unknown(records, fields, labels, sheet)
        rows = np.flatnonzero(is_answer & (~labels.seen.present | self._has_reviewers))
        if len(rows) and fields["id"]:
            names = _texts(records.take(rows), fields["reviewer"])
            for row, name in zip(rows.tolist(), names, strict=True):
                self._pending[int(numbers[row])] = Provenance(name or block.origin(row)["source"])
        if sheet:
            self._pending.update(zip(numbers[sheet.rows].tolist(), sheet.given_by, strict=True))
        for number in list(islice(self._pending, max(len(self._pending) - _MOST_PENDING, 0))):
            del self._pending[number]  # it has met its event in the join
        blank = sheet.rows[(~is_answer & records.usable())[sheet.rows]].tolist() if sheet else []
        records.problems.update(dict.fromkeys(blank, TOMBSTONE))
        return len(blank)

    def provenance(self, numbers: Ints) -> list[Provenance]:
        """Of the answers in the records with these numbers."""
        return [self._pending.pop(number, Provenance()) for number in numbers.tolist()]

    def _reject_unknown(
        self, records: Records, fields: FieldsByRole, labels: Labels, sheet: Sheet | None
    ) -> None:
        """An audit on its event may name a class that no label does, so only slips go there."""
        if not (
            met := self._words.accepted(
                sorted(self._ahead | self._seen_words(records, fields, labels))
            )
        ):
            return
        known = {class_key(word): word for word in reversed([*met, *self._declared])}
        adding = set(sheet.adds_labels.tolist()) if sheet else set()
        is_event, usable = labels.seen.present.copy(), records.usable()
        is_event[records.rows_of(records.cells_of(fields[None] + fields["text"]))] = True
        for row, word in self._answered_words(records, fields, labels):
            if row in adding:
                known.setdefault(class_key(word), word)
            if class_key(word) in known or not usable[row]:
                continue
            if not is_event[row] or _is_slip(class_key(word), list(known)):
                records.problems.setdefault(row, _unknown(word, known))

    def _answered_words(
        self, records: Records, fields: FieldsByRole, labels: Labels
    ) -> Iterator[tuple[int, str]]:
        yield from self._words.spelled(records, fields["audit_label"], labels.audited)
        yield from self._words.spelled(records, fields["correction_label"], labels.corrected)


def _is_slip(key: str, known: list[str]) -> bool:
    """Numbered classes look alike, and are no typos of each other."""
    is_near = not re.search(r"\d", key) and get_close_matches(key, known, 1, _NEAR)
    return bool(is_near) or key in _NO_ANSWERS or key == "?"


def _unknown(word: str, known: dict[str, str]) -> Problem:
    nearest = known[get_close_matches(class_key(word), list(known), 1, 0.0)[0]]
    return Problem(
        "bad_label",
        f"the answer {word[:60]!r} is no label of this job. The nearest is {nearest!r}, of "
        f"{listing(sorted(known.values()), 10)}. Leave an answer empty if you cannot tell, or add "
        f"a label with {mention('new_labels')}",
    )
