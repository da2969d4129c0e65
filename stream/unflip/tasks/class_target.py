"""One class out of several as a job's target."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.batches import Column, LabelledBatch, Labels, Predictions, predicted_class
from unflip.columns import ByName, Words
from unflip.learners.classes.labels import ClassLabels
from unflip.noise.matrices.given import give_file
from unflip.noise.matrices.memory import NO_CLASS
from unflip.noise.matrices.model import MatrixModel
from unflip.options.classes import is_matrix_file
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import FieldsByRole
from unflip.state import State
from unflip.summary import LabelWords, Notice
from unflip.targets.base import Target
from unflip.targets.class_names import MAX_CLASSES, TOO_MANY_CLASSES, ClassNames
from unflip.targets.normaliser import LabelNormaliser
from unflip.targets.tags import TagLists
from unflip.targets.vote_reader import VoteReader, unreadable_class
from unflip.targets.votes import ANONYMOUS, VoteLists
from unflip.wording import listing
from unflip_records.arrays import Flags, Indices, Ints
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.records import Problem, Records, starts_of

_FIRST_EVENTS = 20_000


class _Numbered(NamedTuple):
    seen: VoteLists  # without the votes whose class found no room
    choice: Ints
    verified: Ints


class ClassTarget(Target[VoteLists]):
    """Reads classes and votes, numbers the classes, and gives the noise model a matrix file."""

    def __init__(self, settings: Settings, classes: ClassNames, noise: MatrixModel) -> None:
        self._settings, self._classes, self._noise = settings, classes, noise
        self._normaliser, self._injection = LabelNormaliser(classes.has), settings.injection
        self._reader = VoteReader(settings.abstain, self._normaliser)
        self.injected = 0
        self._past_limit = 0

    def infer_task(self, block: Block, fields: FieldsByRole, *, is_ahead: bool) -> None:
        self._read_matrix()

    def _read_matrix(self) -> None:
        """Once. A checkpoint holds the matrix, so the file need not outlive the first run."""
        if (path := self._settings.noise) and is_matrix_file(path) and not self._noise.source:
            give_file(self._noise, path, self._classes)

    def _seen(self, records: Records, fields: FieldsByRole) -> tuple[VoteLists, Ints]:
        settings = self._settings
        if settings.votes:
            return self._reader.votes(records, fields["votes"], settings.votes)
        return self._reader.classes(records, fields["label"], settings.label[0], fields["labeller"])

    def read(self, records: Records, fields: FieldsByRole) -> Labels:
        self._read_matrix()
        settings, read = self._settings, self._reader.classes
        seen, malformed = self._seen(records, fields)
        audited, bad_audits = read(records, fields["audit_label"], settings.audit_label)
        name = settings.correction_label
        corrected, bad_corrections = read(records, fields["correction_label"], name)
        records.reject(
            np.concatenate([malformed, bad_audits, bad_corrections]),
            lambda at: unreadable_class(records, at),
        )
        true = read(records, fields["true_label"], settings.true_label)[0]
        labels = Labels(seen, audited, true, corrected)
        if len(self._classes) + sum(len(it.classes) for it in labels) > MAX_CLASSES:
            named = _named_classes(labels)
            named = named.keep(records.usable()[named.row])
            is_over = self._classes.copy().admit(named.classes, named.choice) < 0
            for row in named.row[is_over].tolist():
                records.problems[row] = Problem("too_large", TOO_MANY_CLASSES)
        return labels

    def decisions(self, records: Records, fields: FieldsByRole) -> TagLists:
        name = self._settings.prediction or ""
        found, malformed = self._reader.classes(records, fields["prediction"], name)
        cells = records.cells_of(fields["prediction"])
        records.reject(
            np.append(malformed, cells[found.counts[records.rows_of(cells)] > 1]),
            lambda at: Problem("malformed", f"{records.quote(at)}; a prediction is one class"),
        )
        ones = np.ones(len(found.choice))
        return TagLists(found.classes, found.starts, found.choice, ones, found.present)

    def note(self, records: Records, fields: FieldsByRole, first_event: int) -> None:
        """A job that meets the limit at once has the wrong label. A later one goes on."""
        rows = [row for row, it in records.problems.items() if it.detail == TOO_MANY_CLASSES]
        self._past_limit += len(rows)
        if rows and first_event + min(rows) <= _FIRST_EVENTS:
            name = (self._settings.votes or self._settings.label)[0]
            raise InputError(
                f"{name} has over {MAX_CLASSES:,} values in {first_event + min(rows):,} events, "
                f"and the limit is {MAX_CLASSES:,} classes. If it is an id or a measurement, it "
                "cannot be the label. Otherwise join rare classes."
            )

    def encode(
        self, step: LabelledBatch, named: TagLists | None = None
    ) -> tuple[ClassLabels, VoteLists]:
        """The true labels stay words, so that a class of theirs alone never reaches the model.

        `named` are the classes that an outside model names in each row, before its labels do.
        """
        labels, before = step.labels, np.full(len(step.weight), len(self._classes))
        if named and len(named.name):
            own = VoteLists.whole(
                [ANONYMOUS], named.names, named.starts, 0 * named.name, named.name
            )
            both = _named_classes(labels, own)
            self._classes.admit(both.classes, both.choice)
            np.maximum.at(before, own.row, self._classes.find(own.classes)[own.choice] + 1)
        seen, choice, verified = self._numbered(labels)
        true, worth = labels.true, step.audit_weight
        if self._injection and worth is None:
            known = np.maximum.accumulate(
                np.maximum(choice + 1, np.maximum.accumulate(before)[seen.row])
            )
            true = seen
            choice = self._injection.move(choice, known, self._classes.names, self.injected)
            self.injected += len(choice)
        if worth is not None:  # a late audit, whose votes were taught when they came
            seen = seen._replace(taught=seen.counts)
        worth = labels.audited.present * (np.ones(len(verified)) if worth is None else worth)
        return ClassLabels.of(seen, choice, verified, worth, step.weight), true

    def _numbered(self, labels: Labels) -> _Numbered:
        """Classes get their numbers row by row, so that block boundaries change none."""
        seen, verified = labels.seen, np.full(len(labels.seen.taught), NO_CLASS)
        named = _named_classes(labels)
        self._classes.admit(named.classes, named.choice)
        for column in labels.corrected, labels.audited:
            verified[column.row] = self._classes.find(column.classes)[column.choice]
        choice = self._classes.find(seen.classes)[seen.choice]
        has_room: Flags = choice >= 0
        return _Numbered(
            seen if has_room.all() else seen.keep(has_room), choice[has_room], verified
        )

    def columns(self, predictions: Predictions, events: Ints) -> dict[str, Column]:
        names = self.names()
        found: dict[str, Column] = {
            "prediction": Words([None, *names], predicted_class(predictions) + 1)
        }
        if self.has_scores:
            found["probabilities"] = ByName(names, predictions.scores, predictions.known)
        return found

    def words(self, labels: VoteLists, events: Ints) -> Column:
        """Each row's commonest vote."""
        return Words([None, *labels.classes], labels.commonest(labels.choice) + 1)

    def names(self) -> list[str]:
        return self._classes.names

    def report(self) -> LabelWords:
        return LabelWords(classes=list(self.names()), folded_labels=self._normaliser.report())

    def notices(self) -> Iterator[Notice]:
        has_labellers = self._settings.votes or self._settings.labeller  # and so cannot have tags
        yield from self._normaliser.notices(() if has_labellers else self.names())
        if self._past_limit:
            yield Notice(
                "too_many_classes",
                f"The limit of {MAX_CLASSES:,} classes is reached, and {self._past_limit:,} events "
                "of further ones were rejected. Is the label an id or a measurement?",
            )
        covered = set(self._noise.covered)
        if covered and (others := [it for at, it in enumerate(self.names()) if at not in covered]):
            text = f"The noise matrix lacks {listing(others, 10)}, so those count as right."
            yield Notice("matrix_lacks_classes", text)
        if "-1" in self.names() and self._settings.votes and not self._settings.abstain:
            text = f"-1 is read as a class. If it means no vote, give {mention('abstain')} -1."
            yield Notice("minus_one_class", text)

    def state(self) -> State:
        counts = {"injected": self.injected, "past_limit": self._past_limit}
        return {**counts, "classes": self._classes.state(), "normaliser": self._normaliser.state()}

    def restore(self, state: State) -> None:
        self.injected, self._past_limit = state["injected"], state["past_limit"]
        self._normaliser.restore(state["normaliser"])
        self._classes.restore(state["classes"])

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        self._read_matrix()
        self.injected = max(part.injected for part in parts)
        self._normaliser.merge([part._normaliser for part in parts])
        self._past_limit += sum(part._past_limit - self._past_limit for part in parts)
        try:
            return self._classes.merge([part._classes for part in parts])
        except ValueError as error:
            raise InputError(str(error)) from error


def _named_classes(labels: Labels, *first: VoteLists) -> VoteLists:
    """Each row's classes in `first`, then its votes, and then its verified classes."""
    seen: VoteLists = labels.seen
    columns = [*first, seen, *(it for it in (labels.audited, labels.corrected) if len(it.choice))]
    if len(columns) == 1:
        return seen
    rows, count = len(seen.taught), len(columns)
    order = np.arange(rows * count).reshape(count, rows).T.ravel()
    return VoteLists.concatenate(columns).gathered(order, starts_of(np.full(rows, count)))
