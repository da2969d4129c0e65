"""Models from elsewhere. They are watched, and only the noise is fitted."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from river.base import Classifier

from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import BinaryLabels, Scored
from unflip.noise.flips.model import FlipModel
from unflip.rates import Known
from unflip.schema import Roles
from unflip.state import Alignment, DeclaredState, Nested
from unflip_records.arrays import Floats, Ints
from unflip_records.records import Problem, Records


class ScoreField(DeclaredState):
    """Another model's probabilities, read from a field. It stands in for model and learner."""

    noise: Nested[FlipModel]

    def __init__(self, rates: Known, threshold: float, roles: Roles) -> None:
        self.learner, self.noise, self._threshold = self, FlipModel(rates), threshold
        # The score is the one feature, which tells an event from a late label.
        self.encoder = Encoder(replace(roles, numeric=roles.score, score=(), only_named=True))

    def inputs(self, records: Records, batch: Batch, events: Ints) -> Batch:
        fields = self.encoder.roles.fields_of(records.fields)
        cells, chances = records.cells_of(fields["numeric"]), np.full(len(records), np.nan)
        chances[records.rows_of(cells)] = records.cells.number[cells]
        is_late_label = _has(records, fields["id"]) & _has(
            records, fields["label"] + fields["audit_label"]
        )
        is_sound = ((chances >= 0) & (chances <= 1)) | (
            is_late_label & ~_has(records, fields["numeric"])
        )
        for row in np.flatnonzero(~is_sound).tolist():
            found = "missing" if np.isnan(chances[row]) else f"{chances[row]:g}"
            detail = f"{self.encoder.roles.numeric[0]} is {found}, and no probability from 0 to 1"
            records.problems.setdefault(row, Problem("malformed", detail))
        return Batch.from_dense(np.nan_to_num(chances, nan=0.5)[:, None], batch.keys)

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        chances = self._probabilities(batch, labels)
        doubt, rho_pos, rho_neg = self.noise.watch(chances, labels)
        score, alpha = chances - self._threshold, np.full(batch.rows, self._threshold)
        return Scored(batch, score, chances, doubt, rho_pos, rho_neg, alpha)

    def _probabilities(self, batch: Batch, labels: BinaryLabels) -> Floats:
        return np.ascontiguousarray(batch.dense[:, 0])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self.noise.merge([part.noise for part in parts])


class RiverAdapter(ScoreField):
    """Any River classifier as a learner. It gets each event as a dict, and the labels as they come.

    Recent events are held as dicts. A row's last dense value is its key, and so survives a wait.
    """

    def __init__(
        self, model: Classifier, rates: Known, threshold: float, roles: Roles, most_waiting: int
    ) -> None:
        super().__init__(rates, threshold, roles)
        self.encoder, self._model, self._most_held = Encoder(roles), model, 2 * most_waiting
        self._events: OrderedDict[int, dict[Any, Any]] = OrderedDict()

    def inputs(self, records: Records, batch: Batch, events: Ints) -> Batch:
        while len(self._events) > self._most_held:
            self._events.popitem(last=False)
        by_role, cells = self.encoder.roles.fields_of(records.fields), records.cells
        features = [f for r in (None, "text", "categorical", "numeric") for f in by_role[r]]
        at = records.cells_of(features)
        found: list[dict[Any, Any]] = [{} for _ in events]
        for cell, row in zip(at.tolist(), records.rows_of(at).tolist(), strict=True):
            number = cells.number.item(cell)
            value = records.spelling(cell) if cells.quoted[cell] or number != number else number
            if value != "":
                found[row][records.fields[cells.field[cell]]] = value
        self._events.update(zip(events.tolist(), found, strict=True))
        return batch._replace(dense=np.column_stack([batch.dense, events]))

    def _probabilities(self, batch: Batch, labels: BinaryLabels) -> Floats:
        signs = np.where(labels.audited != 0, labels.audited, labels.seen).tolist()
        keys, chances = batch.dense[:, -1].astype(int).tolist(), []
        for key, sign, weight in zip(keys, signs, labels.weight.tolist(), strict=True):
            x = self._events.get(key, {})
            chances.append(_chance_of_true(self._model, x))
            if sign and weight:
                self._model.learn_one(x, sign > 0, **({} if weight == 1 else {"w": weight}))
        return np.array(chances, np.float64)


def _chance_of_true(model: Classifier, x: dict[Any, Any]) -> float:
    try:
        chances = model.predict_proba_one(x)
    except NotImplementedError:
        return float(model.predict_one(x) is True)
    return float(chances.get(True, 0.0)) if chances else 0.5


def _has(records: Records, fields: list[int]) -> np.ndarray:
    cells, has = records.cells_of(fields), np.zeros(len(records), np.bool_)
    is_given = (
        ~np.isnan(records.cells.number[cells]) | (records.cells.end > records.cells.begin)[cells]
    )
    has[records.rows_of(cells[is_given])] = True
    return has
