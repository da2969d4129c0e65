"""An outside model's scores and decisions, as a log holds them."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.cell_loop import Content, find_content
from unflip.features.encoder import Encoder
from unflip.features.vocabulary import CAPACITY
from unflip.learners.outside.base import Lessons, ModelOutputs
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import FieldsByRole, folded
from unflip.state import Alignment, DeclaredState, Nested
from unflip.targets.base import Target
from unflip.targets.class_names import MAX_CLASSES
from unflip.targets.signs import BinaryLabels
from unflip.targets.tags import MAX_LABELS, TagLists, TagVocabulary
from unflip_records.arrays import Flags, Floats, Ints, Signs
from unflip_records.distinct import distinct
from unflip_records.records import LIST_SUFFIX, Problem, Records, starts_of
from unflip_records.values import MISSING_SPELLINGS

_FORMS = f"a map from name to probability, or columns, as in {mention('score')} 'p_*'"
_WANTED = {
    "binary": (
        "a binary job takes one probability. Name the positive class's, or give "
        f"{mention('task')} multiclass or multilabel"
    ),
    "multiclass": f"classes need {_FORMS}. One number needs its class in {mention('prediction')}",
    "multilabel": f"tags need {_FORMS}",
}


class _WatchedEncoder(Encoder):
    """Encodes the other fields, to be searched. Only the model's own make a record an event."""

    has_sets = False

    def content(self, records: Records) -> Signs:
        fields = self.roles.fields_of(records.fields)
        own, found = fields["score"] + fields["prediction"], np.zeros(len(records), np.int8)
        at_most = np.zeros(len(records.fields), np.int8)
        at_most[own] = Content.FEATURES
        find_content(records.cells, at_most, found)
        if self.roles.score or not self.has_sets:  # else an empty cell may be the empty set
            found[found == Content.BLANK] = Content.NONE
        if self.has_sets:
            found[_with_lists(records, own)] = Content.FEATURES
        return found


class ModelFields(DeclaredState):
    """Reads the fields of `--score` and `--prediction`.

    A binary model's decision and probability become the last dense columns of a batch. Classes
    and tags become sparse entries, in slots beyond any feature's, and the last dense column counts
    the names so far.
    """

    is_fixed = True
    _names: Nested[TagVocabulary]

    def __init__(self, settings: Settings) -> None:
        self._score, self._prediction, self._kind = (
            settings.score,
            settings.prediction,
            settings.kind,
        )
        encoder = _WatchedEncoder(settings.schema.roles)
        encoder.has_sets = self._kind == "multilabel"
        self.encoder: Encoder = encoder
        self.has_scores, self._names = bool(self._score), TagVocabulary()

    def read(
        self, records: Records, are_events: Flags, target: Target
    ) -> tuple[TagLists, TagLists]:
        """The scores and the decisions. An event that lacks either gets a problem, and none."""
        fields = self.encoder.roles.fields_of(records.fields)
        scores = decisions = TagLists.none(len(records))
        if self._prediction:
            decisions = target.decisions(records, fields)
            _require(records, are_events & ~decisions.present, self._prediction)
        if self._score:
            scores = self._scores(records, fields, decisions, self._score)
            _require(records, are_events & ~scores.present, self._score)
        usable = records.usable()
        return scores.only(usable), decisions.only(usable)

    def _scores(
        self, records: Records, fields: FieldsByRole, decisions: TagLists, option: str
    ) -> TagLists:
        cells = _probabilities(records, records.cells_of(fields["score"]))
        keys = [_key(records.fields[field], option) for field in fields["score"]]
        rows = records.rows_of(cells)
        name = np.searchsorted(fields["score"], records.cells.field[cells])
        is_plain, is_listed = (
            np.array([key == it for key in keys], np.bool_)[name] for it in ("", LIST_SUFFIX)
        )
        is_odd = is_plain if self._kind != "binary" else ~is_plain
        if is_listed.any():  # named by their places, or as the source names its classes
            places = np.arange(len(cells)) - np.searchsorted(rows, rows)
            declared = [records.class_names.get(records.fields[it]) for it in fields["label"]]
            names = next(filter(None, declared), [])
            name = np.where(is_listed, len(keys) + places, name)
            keys += [*names, *map(str, range(len(names), places.max() + 1))]
        if self._kind == "multiclass" and self._prediction:  # one number is the confidence
            decided = np.full(len(records), -1)
            decided[decisions.rows()] = len(keys) + decisions.name
            name, keys = np.where(is_plain, decided[rows], name), [*keys, *decisions.names]
            is_odd = name < 0
        wanted = _WANTED[self._kind]
        records.reject(
            cells[is_odd], lambda at: Problem("malformed", f"{records.quote(at)}; {wanted}")
        )
        counts = np.bincount(rows, minlength=len(records))
        present = counts > 0
        if self._kind == "multilabel":
            present[_with_lists(records, fields["score"])] = True
        return TagLists(keys, starts_of(counts), name, records.cells.number[cells], present)

    def inputs(
        self, records: Records, batch: Batch, events: Ints, are_events: Flags, target: Target
    ) -> Batch:
        scores, decisions = self.read(records, are_events, target)
        if self._kind == "binary":
            columns = np.zeros((len(records), 2))
            for at, lists in enumerate((decisions, scores)):
                columns[lists.rows(), at] = lists.value
            own = columns if self._prediction else columns[:, 1:]
            return batch._replace(dense=np.hstack([batch.dense, own]))
        both, before = scores.united(decisions), len(self._names.names)
        if learns := bool(len(events) and events[0] > 0):
            self._names.admit(both)
        rows, name = both.rows(), self._names.look_up(both.names)[both.name]
        most = MAX_CLASSES if self._kind == "multiclass" else MAX_LABELS
        for at in np.flatnonzero((name < 0) | (name >= most)).tolist():
            cause = f"is past the limit of {most:,} names" if learns else "this job has never met"
            detail = f"the model names {both.names[both.name[at]]!r}, which {cause}"
            records.problems.setdefault(int(rows[at]), Problem("too_large", detail))
        covered = np.full(len(records), before)
        np.maximum.at(covered, rows, name + 1)
        is_decision = both.name >= len(scores.names)
        slots = (CAPACITY + 2 * name + is_decision).astype(np.int32)
        order = np.argsort(np.append(batch.entry_rows(), rows), kind="stable")
        return batch._replace(
            dense=np.column_stack([batch.dense, np.maximum.accumulate(covered)]),
            starts=batch.starts + both.starts,
            slots=np.append(batch.slots, slots)[order],
            values=np.append(batch.values, both.value)[order],
            measured=np.append(batch.measured, np.zeros(len(slots), np.bool_))[order],
        )

    def meet(self, records: Records, target: Target) -> list[str]:
        """Take in the names that these records use, so that they can be scored. Give all names."""
        scores, decisions = self.read(records, np.ones(len(records), np.bool_), target)
        self._names.admit(scores.united(decisions))
        return self._names.names

    def names(self) -> list[str]:
        return self._names.names

    def named(self, batch: Batch) -> TagLists:
        return self._lists(batch, batch.slots >= CAPACITY)

    def chances(self, batch: Batch, labels: BinaryLabels) -> tuple[Floats, Flags | None]:
        decided = batch.dense[:, -2] > 0 if self._prediction else None
        return np.ascontiguousarray(batch.dense[:, -1]), decided

    def outputs(self, batch: Batch, lessons: Lessons) -> ModelOutputs:
        is_own, is_decision = batch.slots >= CAPACITY, batch.slots % 2 == 1
        return ModelOutputs(
            self._lists(batch, is_own & ~is_decision),
            self._lists(batch, is_own & is_decision) if self._prediction else None,
            batch.dense[:, -1].astype(np.int64),
        )

    def _lists(self, batch: Batch, entries: Flags) -> TagLists:
        name, every = (batch.slots[entries] - CAPACITY) >> 1, np.ones(batch.rows, np.bool_)
        starts, values = starts_of(entries)[batch.starts], batch.values[entries]
        return TagLists(list(self._names.names), starts, name.astype(np.int64), values, every)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._names.merge([part._names for part in parts])


def _with_lists(records: Records, fields: list[int]) -> Ints:
    """The records that have a list or a map in these fields, if only an empty one."""
    listed = [field for field in fields if records.fields[field].endswith(LIST_SUFFIX)]
    return records.rows_of(records.cells_of(listed))


def _require(records: Records, lacks: Flags, field: str) -> None:
    for row in np.flatnonzero(lacks).tolist():
        records.problems.setdefault(row, Problem("malformed", f"{field} is missing"))


def _probabilities(records: Records, cells: Ints) -> Ints:
    """Those of `cells` that hold one. Any other value is a problem, unless it means "missing"."""
    numbers = records.cells.number[cells]
    is_sound, is_missing = (numbers >= 0) & (numbers <= 1), np.isnan(numbers)
    spellings, which = distinct(records, cells[is_missing])
    is_missing[is_missing] = np.array([it.lower() in MISSING_SPELLINGS for it in spellings], bool)[
        which
    ]
    records.reject(cells[~(is_sound | is_missing)], partial(_no_probability, records))
    return cells[is_sound]


def _no_probability(records: Records, cell: int) -> Problem:
    number, field = records.cells.number[cell], records.fields[records.cells.field[cell]]
    found = records.quote(cell) if np.isnan(number) else f"{field} is {number:g}"
    return Problem("malformed", f"{found}, and no probability from 0 to 1")


def _key(field: str, option: str) -> str:
    """The class or tag that a field of scores is for: "" for none, and "[]" for a list."""
    field, option = field.strip(), option.strip()
    if folded(field) in (folded(option), folded(option) + LIST_SUFFIX):
        return LIST_SUFFIX * (folded(field) != folded(option))
    if "*" in option:
        found = re.fullmatch(re.escape(option).replace(r"\*", "(.*)"), field, re.I)
        return found[1] if found and found[1] else field
    return field.split(".", option.count(".") + 1)[-1].strip()


def has_named_scores(records: Records, fields: FieldsByRole, option: str) -> bool:
    """Whether the scores here are by class or tag, and not one number for each event."""
    printed = (records.spelling(it) for it in records.cells_of(fields["score"])[:20].tolist())
    return any(_key(records.fields[it], option) for it in fields["score"]) or any(
        it.startswith(("{", "[")) for it in printed
    )
