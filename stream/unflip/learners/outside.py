"""Models from elsewhere. They are watched, and only the noise is fitted."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import BinaryLabels, Scored
from unflip.learners.settings import threshold_of
from unflip.noise.flips.model import FlipModel
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.state import Alignment, State
from unflip_records.arrays import Floats, Ints
from unflip_records.records import Problem, Records

_OF_FITTING = ("kernel", "trees", "explain", "text", "categorical", "numeric")


class ScoreField:
    """Stands in for an estimator and its learner, and reads each probability from a field."""

    def __init__(self, settings: Settings) -> None:
        for name in settings.changed().keys() & _OF_FITTING:
            raise ValueError(f"{mention(name)} is for unflip's own learners, and this is not one.")
        self.learner, self._field = self, settings.score
        self.noise = FlipModel(settings.known_rates)
        self.aim_at(settings)
        roles = settings.schema.roles
        # The score is the one feature, which tells an event from a late label.
        self.encoder = Encoder(replace(roles, numeric=roles.score, score=(), only_named=True))

    def aim_at(self, settings: Settings) -> None:
        threshold = threshold_of(settings.utility)
        if threshold is None:
            raise ValueError(
                f"{mention('utility')} am needs one of unflip's own learners. "
                f"Give {mention('threshold')} the share of positives instead."
            )
        self._threshold = threshold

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
            detail = f"{self._field} is {found}, and no probability from 0 to 1"
            records.problems.setdefault(row, Problem("malformed", detail))
        return Batch.from_dense(np.nan_to_num(chances, nan=0.5)[:, None], batch.keys)

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        chances = self._probabilities(batch, labels)
        doubt, rho_pos, rho_neg = self.noise.watch(chances, labels)
        score, alpha = chances - self._threshold, np.full(batch.rows, self._threshold)
        return Scored(batch, score, chances, doubt, rho_pos, rho_neg, alpha)

    def _probabilities(self, batch: Batch, labels: BinaryLabels) -> Floats:
        return np.ascontiguousarray(batch.dense[:, 0])

    def state(self) -> State:
        return {"noise": self.noise.state()}

    def restore(self, state: State) -> None:
        self.noise.restore(state["noise"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self.noise.merge([part.noise for part in parts])


class RiverModel(ScoreField):
    """Any River classifier. It gets each event as a dict, and the labels as they come."""

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(settings)
        self.encoder, self._model = Encoder(settings.schema.roles), model
        self._events = HeldEvents(self.encoder, settings.label_buffer)
        self.inputs = self._events.inputs  # type: ignore[method-assign]

    def _probabilities(self, batch: Batch, labels: BinaryLabels) -> Floats:
        signs = np.where(labels.audited != 0, labels.audited, labels.seen).tolist()
        chances = []
        for x, sign, weight in zip(
            self._events.of(batch), signs, labels.weight.tolist(), strict=True
        ):
            chances.append(_chance_of_true(self._model, x))
            if sign and weight:
                self._model.learn_one(x, sign > 0, **({} if weight == 1 else {"w": weight}))
        return np.array(chances, np.float64)


class HeldEvents:
    """Recent events as dicts. A row's last dense value is its key, and so survives a wait."""

    def __init__(self, encoder: Encoder, waiting: int) -> None:
        self._encoder, self._waiting = encoder, waiting
        self._events: OrderedDict[int, dict[str, Any]] = OrderedDict()

    def inputs(self, records: Records, batch: Batch, events: Ints) -> Batch:
        while len(self._events) > 2 * self._waiting:
            self._events.popitem(last=False)
        by_role, cells = self._encoder.roles.fields_of(records.fields), records.cells
        at = records.cells_of(
            [f for r in (None, "text", "categorical", "numeric") for f in by_role[r]]
        )
        found: list[dict[str, Any]] = [{} for _ in events]
        for cell, row in zip(at.tolist(), records.rows_of(at).tolist(), strict=True):
            number = cells.number.item(cell)
            value = records.spelling(cell) if cells.quoted[cell] or number != number else number
            if value != "":
                found[row][records.fields[cells.field[cell]]] = value
        self._events.update(zip(events.tolist(), found, strict=True))
        return batch._replace(dense=np.column_stack([batch.dense, events]))

    def of(self, batch: Batch) -> list[dict[str, Any]]:
        return [self._events.get(key, {}) for key in batch.dense[:, -1].astype(int).tolist()]


def _chance_of_true(model: Any, x: dict[str, Any]) -> float:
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


def scored(settings: Settings) -> ScoreField:
    if not settings.score:
        raise ValueError(f"an outside model needs {mention('score')}, its probability's field.")
    return ScoreField(settings)


def retune(model: ScoreField, settings: Settings) -> None:
    model.noise.retune(settings.known_rates)
