"""Any River classifier as an outside model."""

import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from river.base import Classifier

from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.outside.base import Lessons, ModelOutputs
from unflip.options.settings import Settings
from unflip.state import Declared
from unflip.targets.base import Target
from unflip.targets.class_names import class_key, word_of
from unflip.targets.signs import BinaryLabels
from unflip.targets.tags import TagLists
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.records import Records

Event = dict[Any, Any]


class RiverModel(Declared):
    """Gives a River classifier each event as a dict, and the labels as they come.

    Recent events are held as dicts. A row's last dense value is its key, and so survives a wait.
    """

    is_fixed = False

    def __init__(self, model: Classifier, settings: Settings) -> None:
        self._kind, self._model = settings.kind, model
        if self._kind == "multiclass" and not getattr(model, "_multiclass", True):
            raise ValueError(
                f"a {type(model).__name__} takes two classes, and the labels have more."
            )
        self.encoder, self.has_scores = Encoder(settings.schema.roles), _gives_probabilities(model)
        self._events: OrderedDict[int, Event] = OrderedDict()
        self._most_held, self._is_new = 2 * settings.label_buffer, True
        self._values: dict[str, Any] = {}  # of each class or tag as the model has it, by its key

    def inputs(
        self, records: Records, batch: Batch, events: Ints, are_events: Flags, target: Target
    ) -> Batch:
        while len(self._events) > self._most_held:
            self._events.popitem(last=False)
        by_role, cells = self.encoder.roles.fields_of(records.fields), records.cells
        features = [f for r in (None, "text", "categorical", "numeric") for f in by_role[r]]
        at = records.cells_of(features)
        found: list[Event] = [{} for _ in events]
        for cell, row in zip(at.tolist(), records.rows_of(at).tolist(), strict=True):
            number = cells.number.item(cell)
            value = records.spelling(cell) if cells.quoted[cell] or number != number else number
            if value != "":
                found[row][records.fields[cells.field[cell]]] = value
        self._events.update(zip(events.tolist(), found, strict=True))
        return batch._replace(dense=np.column_stack([batch.dense, events]))

    def _events_of(self, batch: Batch) -> Iterator[Event]:
        return (self._events.get(key, {}) for key in batch.dense[:, -1].astype(int).tolist())

    def names(self) -> None:
        return None

    def named(self, batch: Batch) -> TagLists:
        """A model that was trained before shows its classes at the first event."""
        rows: list[Mapping[str, float] | None] = [None] * batch.rows
        if self._is_new and rows:
            rows[0], self._is_new = self._said(next(self._events_of(batch))), False
        return TagLists.of(rows)

    def chances(self, batch: Batch, labels: BinaryLabels) -> tuple[Floats, Flags | None]:
        signs, found = np.where(labels.audited != 0, labels.audited, labels.seen).tolist(), []
        for x, sign, w in zip(self._events_of(batch), signs, labels.weight.tolist(), strict=True):
            if self.has_scores:
                chances = self._model.predict_proba_one(x)
                found.append(chances.get(True, 0.0) if chances else 0.5)
            else:
                found.append(bool(self._model.predict_one(x)))
            self._learn(x, sign > 0, w * abs(sign))
        return np.array(found, np.float64), None if self.has_scores else np.array(found, np.bool_)

    def outputs(self, batch: Batch, lessons: Lessons) -> ModelOutputs:
        said = []
        for x, (y, weight) in zip(self._events_of(batch), lessons(), strict=True):
            said.append(self._said(x))
            if weight and isinstance(y, dict):
                self._learn(x, {self._value(tag): it for tag, it in y.items()}, weight)
            elif weight:
                self._learn(x, self._value(y), weight)
        lists = TagLists.of(said)
        none = TagLists.none(batch.rows)._replace(names=lists.names)
        every = np.full(batch.rows, np.iinfo(np.int64).max)
        if self.has_scores:
            return ModelOutputs(lists, None, every)
        return ModelOutputs(none, lists, every)

    def _said(self, x: Event) -> dict[str, float]:
        """By class or tag: its probability, or else 1 if it is predicted."""
        said: Any = (self._model.predict_proba_one if self.has_scores else self._model.predict_one)(
            x
        )
        if self._kind == "multiclass" and not self.has_scores:
            said = {} if said is None else {said: 1.0}
        for value in said or ():
            self._values.setdefault(class_key(word_of(value)), value)
        return {
            word_of(value): float(it.get(True, 0.0) if isinstance(it, Mapping) else it or 0.0)
            for value, it in (said or {}).items()
        }

    def _value(self, word: str) -> Any:
        is_whole = re.fullmatch(r"0|-?[1-9]\d{0,17}", word)
        return self._values.get(class_key(word), int(word) if is_whole else word)

    def _learn(self, x: Event, y: Any, weight: float) -> None:
        if weight:
            self._model.learn_one(x, y, **({} if weight == 1 else {"w": weight}))


def _gives_probabilities(model: Classifier) -> bool:
    try:
        model.predict_proba_one({})
    except NotImplementedError:
        return False
    except Exception:  # it has the method, and wants a real event
        return True
    return True
