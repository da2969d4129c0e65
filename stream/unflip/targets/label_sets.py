"""Label sets as a job's target."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.columns import ByName, Chosen
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import FieldsByRole
from unflip.state import State
from unflip.steps import Column, Labels, Predictions, Step
from unflip.targets.base import Target
from unflip.targets.tag_reader import TagReader
from unflip.targets.tags import TOO_MANY_LABELS, TagLists, Tags, TagVocabulary
from unflip_records.arrays import Flags, Indices, Ints
from unflip_records.records import Problem, Records

_FORMS = (
    "a list of names, a map from name to truth value or number, or text. "
    f"A bare number needs {mention('label_separator')}"
)


class SetLabels(NamedTuple):
    tags: Tags
    labelled: Flags
    taught: Flags  # labelled, and of some weight
    events: Ints
    known_before: int  # the columns that there were before the first row


class TrueSets(NamedTuple):
    """Of the labelled rows."""

    tags: Tags
    present: Flags | None  # None means every row


class LabelSetTarget(Target):
    def __init__(self, settings: Settings, tags: TagVocabulary) -> None:
        self._tags = tags
        self._true_tags = TagVocabulary(fold_case=True)  # apart, so the learner never meets them
        self._seen_reader = TagReader(settings.label, settings.label_separator)
        self._true_reader = TagReader((settings.true_label,), settings.label_separator)
        self._injection = settings.injection
        self.injected = 0

    def read(self, records: Records, fields: FieldsByRole) -> Labels:
        seen, malformed = self._seen_reader.read(records, fields["label"])
        records.reject(
            malformed,
            lambda at: Problem("bad_label", f"{records.quote(at)}; labels must be {_FORMS}"),
        )
        usable = np.flatnonzero(records.usable())
        for row in usable[~self._tags.fitting(seen.take(usable))].tolist():
            records.problems[row] = Problem("too_large", TOO_MANY_LABELS)
        true, malformed = self._true_reader.read(records, fields["true_label"])
        true.present[records.rows_of(malformed)] = False
        none = TagLists.of([None] * len(records))
        return Labels(seen, none, true, none)

    def encode(self, step: Step) -> tuple[SetLabels, TrueSets]:
        labelled, known_before = step.labels.seen.present, len(self._tags.names)
        rows, seen = np.flatnonzero(labelled), self._tags.encode(step.labels.seen)
        if self._injection:
            seen, true = self._corrupted(seen, rows), TrueSets(rows_of(seen, rows), None)
        else:
            lists = step.labels.true.take(rows)
            true = TrueSets(self._true_tags.encode(lists), lists.present)
        taught = labelled & (step.weight > 0)
        return SetLabels(seen, labelled, taught, step.origins.events, known_before), true

    def _corrupted(self, true: Tags, rows: Ints) -> Tags:
        values = true.values.copy()
        clean = np.where(values[rows] > 0, 1.0, -1.0)
        values[rows] = self._injection.corrupt(clean, true.known[rows], self.injected)
        self.injected += len(rows)
        return true._replace(values=values)

    def blank(self, rows: int) -> SetLabels:
        tags, none = self._tags.encode(TagLists.of([None] * rows)), np.zeros(rows, np.bool_)
        return SetLabels(tags, none, none, tags.known, len(tags.names))

    def columns(self, predictions: Predictions, events: Ints) -> dict[str, Column]:
        names, (scores, predicted, known) = self.names(), predictions
        return {
            "prediction": Chosen(names, predicted, known),
            "scores": ByName(names, scores, known),
        }

    def names(self) -> list[str]:
        return self._tags.names

    def state(self) -> State:
        tags, true_tags = self._tags.state(), self._true_tags.state()
        return {"injected": self.injected, "tags": tags, "true_tags": true_tags}

    def restore(self, state: State) -> None:
        self.injected = state["injected"]
        self._tags.restore(state["tags"])
        self._true_tags.restore(state["true_tags"])

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        self.injected = max(part.injected for part in parts)
        self._true_tags.merge([part._true_tags for part in parts])
        return self._tags.merge([part._tags for part in parts])


def rows_of(tags: Tags, rows: Ints) -> Tags:
    return Tags(tags.names, tags.values[rows], tags.known[rows])
