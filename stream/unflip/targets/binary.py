"""A binary label as a job's target."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from unflip.batches import Column, LabelledBatch, Labels, Predictions
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import FieldsByRole
from unflip.state import State
from unflip.summary import LabelWords, Notice
from unflip.targets.base import Target
from unflip.targets.normaliser import LabelNormaliser
from unflip.targets.signs import BinaryLabels, SignList, SignReader, classes, unknown_label
from unflip.targets.spellings import Spellings
from unflip.targets.tags import TagLists
from unflip.wording import listing
from unflip_records.arrays import Floats, Indices, Ints, Signs
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.records import Records, starts_of

MANY_CLASSES = (
    f"Name the positive class with {mention('positive')} VALUE, or learn all classes with "
    f"{mention('task')} multiclass"
)
_CLASS_EVENTS, _CLASS_SHARE = 10, 0.2  # unknown labels this common are a class, and no slips


class BinaryTarget(Target[SignList]):
    """Reads yes and no in the user's words, and injects any noise."""

    reads_ahead = True

    def __init__(self, settings: Settings) -> None:
        self._settings, self._injection = settings, settings.injection
        self._normaliser = LabelNormaliser(self._has_word)
        words = settings.positive, settings.abstain, self._normaliser
        self._reader, self._verified_reader = (
            SignReader(*words),
            SignReader(*words, also_plain=True),
        )
        self.spellings: Spellings = Spellings(self._reader, settings.positive)
        self.injected = 0

    def _has_word(self, word: str) -> bool:
        return self.spellings.has(word)

    def infer_task(self, block: Block, fields: FieldsByRole, *, is_ahead: bool) -> None:
        records = block.records
        found = classes(records, fields["label"])
        self.read(records, fields)
        unknown = sum(problem.reason == "bad_label" for problem in records.problems.values())
        if len(found) > 1 and unknown >= max(_CLASS_EVENTS, _CLASS_SHARE * sum(found.values())):
            name, values = records.fields[fields["label"][0]], listing(list(map(repr, found)))
            raise InputError(
                f"{block.source}: {name} has {len(found):,} values: {values}. {MANY_CLASSES}."
            )
        if is_ahead:
            self.spellings.note(records, fields["label"], -len(records))

    def read(self, records: Records, fields: FieldsByRole) -> Labels:
        settings, read = self._settings, self._verified_reader.read
        seen, unknown = self._reader.read(records, fields["label"], settings.label[0])
        audited, unknown_audits = read(records, fields["audit_label"], settings.audit_label)
        name = settings.correction_label
        corrected, unknown_corrections = read(records, fields["correction_label"], name)
        unknown = np.concatenate([unknown, unknown_audits, unknown_corrections])
        records.reject(unknown, lambda at: unknown_label(records, at))
        # An unreadable true label counts as none: rejecting its event would let it shape the model.
        true = read(records, fields["true_label"], settings.true_label)[0]
        return Labels(seen, audited, true, corrected)

    def decisions(self, records: Records, fields: FieldsByRole) -> TagLists:
        name = self._settings.prediction or ""
        found, unknown = self._verified_reader.read(records, fields["prediction"], name)
        records.reject(unknown, lambda at: unknown_label(records, at)._replace(reason="malformed"))
        signs = found.signs[found.present].astype(np.float64)
        first = np.zeros(len(signs), np.int64)
        return TagLists([""], starts_of(found.present), first, signs, found.present)

    def note(self, records: Records, fields: FieldsByRole, first_event: int) -> None:
        self.spellings.note(records, fields["label"], first_event)

    def encode(self, step: LabelledBatch[SignList]) -> tuple[BinaryLabels, Signs]:
        """What the learner is given, with any injected noise, and the true labels."""
        labels, is_late = step.labels, step.audit_weight is not None
        seen, true = labels.seen.signs, labels.true.signs
        if self._injection and not is_late:
            seen, true, labelled = seen.copy(), seen, seen != 0
            seen[labelled] = self._injection.flip(true[labelled], self.injected)
            self.injected += int(labelled.sum())
        verified = labels.verified.signs
        return BinaryLabels(seen, verified, step.weight, _audit_weights(step), is_late), true

    def words(self, labels: SignList, events: Ints) -> Column:
        return self.spellings.words(labels.signs > 0, events)

    def start_afresh(self) -> None:
        """For a job that begins from this one, and numbers its events from 1 again."""
        self.spellings.backdate()

    def blank(self, rows: int) -> BinaryLabels:
        """What the learner is given for rows that are only scored."""
        none = np.zeros(rows, np.int8)
        return BinaryLabels(none, none, np.ones(rows))

    def columns(self, predictions: Predictions, events: Ints) -> dict[str, Column]:
        predicted = predictions.predicted[:, 0]
        return {
            "prediction": predicted,
            **({"probability": predictions.scores[:, 0]} if self.has_scores else {}),
            "class": self.spellings.words(predicted, events),
        }

    def names(self) -> None:
        return None

    def report(self) -> LabelWords:
        return LabelWords(
            label_words=self.spellings.report(), folded_labels=self._normaliser.report()
        )

    def notices(self) -> Iterator[Notice]:
        yield from self.spellings.notices()
        yield from self._normaliser.notices()

    def state(self) -> State:
        words = {"spellings": self.spellings.state(), "normaliser": self._normaliser.state()}
        return {"injected": self.injected, **words}

    def restore(self, state: State) -> None:
        self.injected = state["injected"]
        self._normaliser.restore(state["normaliser"])
        self.spellings.restore(state["spellings"])

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        self.injected = max(part.injected for part in parts)
        self._normaliser.merge([part._normaliser for part in parts])
        self.spellings.merge([part.spellings for part in parts])
        return [np.empty(0, np.int32)] * len(parts)


def _audit_weights(step: LabelledBatch[SignList]) -> Floats | None:
    """None if every verified label is a random audit."""
    if step.audit_weight is None and step.labels.corrected.present.any():
        weights: Floats = step.labels.audited.present.astype(np.float64)
        return weights
    return step.audit_weight
