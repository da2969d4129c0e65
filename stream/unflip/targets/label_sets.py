"""Label sets as a job's target."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from unflip.batches import Column, LabelledBatch, Labels, Predictions
from unflip.columns import ByName, Chosen, Values
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import FieldsByRole, Role, folded
from unflip.state import State
from unflip.summary import LabelWords, Notice
from unflip.targets.base import Target
from unflip.targets.normaliser import LabelNormaliser
from unflip.targets.tag_reader import TagReader, are_bits, by_place, places_in
from unflip.targets.tags import TOO_MANY_LABELS, TagLists, Tags, TagVocabulary
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.blocks import Block
from unflip_records.distinct import distinct
from unflip_records.errors import InputError
from unflip_records.records import LIST_SUFFIX, Problem, Records

_FORMS = (
    "a list of names, a map from name to truth value or number, or text. "
    f"A bare number needs {mention('label_separator')}, and a list of objects a path, as in "
    f"{mention('label')} 'tags[].name'"
)


class SetLabels(NamedTuple):
    """What the learner of label sets is given."""

    tags: Tags  # as seen
    labelled: Flags  # the rows that have seen labels
    best: Tags  # verified where they were checked, and else as seen
    verified: Flags
    taught: Flags  # with either kind of label, and of some weight
    events: Ints
    audit_weight: Floats  # the events that each audit stands for, and 0 for all other rows
    known_before: int  # the columns that there were before the first row
    is_late: bool = False  # the rows were learned before, and have been checked since


class LabelSetTarget(Target[TagLists]):
    """Reads sets of tags, gives each tag a column, and injects any noise."""

    def __init__(self, settings: Settings, tags: TagVocabulary) -> None:
        self._tags, self._settings = tags, settings
        self._normaliser = LabelNormaliser(tags.has)
        self._injection = settings.injection
        self.injected = 0

    def infer_task(self, block: Block, fields: FieldsByRole, *, is_ahead: bool) -> None:
        if not (self._tags.names or self._tags.places):
            self._tags.places = places_in(self._lists(block.records, fields, "label", True)[0])

    def read(self, records: Records, fields: FieldsByRole) -> Labels:
        if records.weights is not None and not np.isin(records.weights, (0, 1)).all():
            raise InputError(
                f"this source gives its events weights. Like {mention('weight')}, they are not "
                "for multi-label labels: take them out."
            )
        roles: tuple[Role, ...] = "label", "audit_label", "true_label", "correction_label"
        labels = Labels._make(self._column(records, fields, role) for role in roles)
        usable = np.flatnonzero(records.usable())
        for row in usable[~self._tags.fitting(labels.seen.take(usable))].tolist():
            records.problems[row] = Problem("too_large", TOO_MANY_LABELS)
        return labels

    def decisions(self, records: Records, fields: FieldsByRole) -> TagLists:
        return self._column(records, fields, "prediction")

    def _column(self, records: Records, fields: FieldsByRole, role: Role) -> TagLists:
        """An unreadable true label counts as none: rejecting its event would shape the model."""
        if not fields[role]:
            return TagLists.none(len(records))
        places = self._tags.places
        lists, malformed = self._lists(records, fields, role, bool(places))
        if places:
            lists, misfits = by_place(lists, places)
            cells = records.cells_of(fields[role])
            malformed = np.append(malformed, cells[misfits[records.rows_of(cells)]])
        if role == "true_label":
            lists.present[records.rows_of(malformed)] = False
        else:
            forms = f"lists of {places} 0s and 1s, as the first were" if places else _FORMS
            records.reject(
                malformed,
                lambda at: Problem("bad_label", f"{records.quote(at)}; labels must be {forms}"),
            )
        return lists

    def _lists(
        self, records: Records, fields: FieldsByRole, role: Role, takes_bits: bool
    ) -> tuple[TagLists, Ints]:
        settings, cells = self._settings, records.cells_of(fields[role])
        names = settings.label if role == "label" else (getattr(settings, role),)
        reader = TagReader(names, settings.label_separator, self._normaliser, takes_bits=takes_bits)
        lists, malformed = reader.read(records, fields[role])
        kept = np.ones(len(records), np.bool_)
        if records.tabular and role in ("audit_label", "correction_label"):
            # An empty cell is an event that nobody checked. The empty set is written [].
            begin, end, number = records.cells.begin, records.cells.end, records.cells.number
            is_blank = (end[cells] == begin[cells]) & np.isnan(number[cells])
            is_plain = np.array([LIST_SUFFIX not in name for name in records.fields])
            kept[:] = False
            kept[records.rows_of(cells[~(is_blank & is_plain[records.cells.field[cells]])])] = True
        if settings.abstain is not None:
            kept[records.rows_of(_abstaining(records, cells, settings.abstain))] = False
        if kept.all():
            return lists, malformed
        return lists.only(kept), malformed[kept[records.rows_of(malformed)]]

    def encode(self, step: LabelledBatch[TagLists], named: TagLists | None = None) -> SetLabels:
        """What the learner is given, with any injected noise. An outside model has `named` tags."""
        labels, known_before = step.labels, len(self._tags.names)
        labelled, is_late = labels.seen.present, step.audit_weight is not None
        rows, verified = np.flatnonzero(labelled), labels.audited.present | labels.corrected.present
        if verified.any() or named:
            checked = labels.verified
            # New labels get their columns in the order of the rows, whichever side names them.
            first = named.united(labels.seen) if named else labels.seen
            known = self._tags.encode(first.united(checked)).known
            seen = self._tags.encode(labels.seen)._replace(known=known)
        else:
            seen = self._tags.encode(labels.seen)
        if self._injection and not is_late:
            seen = self._corrupted(seen, rows)
        best = seen
        if verified.any():
            values = np.where(verified[:, None], self._tags.encode(checked).values, seen.values)
            best = seen._replace(values=values)
        taught, events = (labelled | verified) & (step.weight > 0), step.origins.events
        drawn = 1.0 if step.audit_weight is None else step.audit_weight
        weight = np.where(labels.audited.present & labelled, drawn, 0.0)
        rest = taught, events, weight, known_before, is_late
        return SetLabels(seen, labelled, best, verified, *rest)

    def words(self, labels: TagLists, events: Ints) -> Column:
        sets = [
            [name for name, value in (row or {}).items() if value > 0] for row in labels.tolist()
        ]
        if places := range(self._tags.places):
            return Values([[int(str(place) in names) for place in places] for names in sets])
        return Values(sets)

    def report(self) -> LabelWords:
        return LabelWords(folded_labels=self._normaliser.report())

    def notices(self) -> Iterator[Notice]:
        names, label = self._tags.names, self._settings.label
        are_columns = len(label) > 1 or "*" in label[0]
        yield from self._normaliser.notices(() if are_columns else names)
        if len(names) > 1 and are_bits(names) and not (self._tags.places or are_columns):
            yield Notice(
                "bits_as_names",
                f"The only labels are {' and '.join(names)}: lists are read as names, and not by "
                "place. If they are multi-hot, start a new model on lists of equal length, or "
                "give a map from name to truth value.",
            )

    def _corrupted(self, true: Tags, rows: Ints) -> Tags:
        values = true.values.copy()
        clean = np.where(values[rows] > 0, 1.0, -1.0)
        values[rows] = self._injection.corrupt(clean, true.known[rows], self.injected)
        self.injected += len(rows)
        return true._replace(values=values)

    def blank(self, rows: int) -> SetLabels:
        tags, none = self._tags.encode(TagLists.none(rows)), np.zeros(rows, np.bool_)
        return SetLabels(tags, none, tags, none, none, tags.known, np.zeros(rows), len(tags.names))

    def columns(self, predictions: Predictions, events: Ints) -> dict[str, Column]:
        names, (scores, predicted, known) = self.names(), predictions
        found: dict[str, Column] = {"prediction": Chosen(names, predicted, known)}
        return {**found, "scores": ByName(names, scores, known)} if self.has_scores else found

    def names(self) -> list[str]:
        return self._tags.names

    def state(self) -> State:
        own = {"injected": self.injected, "normaliser": self._normaliser.state()}
        return {**own, "tags": self._tags.state()}

    def restore(self, state: State) -> None:
        self.injected = state["injected"]
        self._normaliser.restore(state["normaliser"])
        self._tags.restore(state["tags"])

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        self.injected = max(part.injected for part in parts)
        self._normaliser.merge([part._normaliser for part in parts])
        return self._tags.merge([part._tags for part in parts])


def _abstaining(records: Records, cells: Ints, abstain: str) -> Ints:
    spellings, which = distinct(records, cells)
    matches = np.array([folded(word) == folded(abstain) for word in spellings], np.bool_)[which]
    with suppress(ValueError):
        matches |= records.cells.number[cells] == float(abstain)
    found: Ints = cells[matches]
    return found


def rows_of(tags: Tags, rows: Ints) -> Tags:
    """Some rows of a matrix of tags."""
    return Tags(tags.names, tags.values[rows], tags.known[rows])
