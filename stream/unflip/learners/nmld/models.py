"""The weights of all labels: one model, and a young one for each label that came into use late.

Sums over the stream count a new label as absent from every earlier row, which would hold its
scores down for ever. So it is learned apart, from its arrival on, until that is most of the past.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.nmld.linear import LinearModel, slots_used
from unflip.learners.nmld.merging import Past, merged_shape
from unflip.learners.nmld.narrow import NarrowModel
from unflip.learners.nmld.settings import Settings
from unflip.learners.nmld.wide import WideModel, within
from unflip.state import Alignment, State
from unflip_records.arrays import Floats, Ints

MOST_YOUNG = 64
_GROWN_UP = 0.9  # the share of the remembered rows at which a young model is dropped
_YOUNG_NARROW_LIMIT = 256  # each has a features × features matrix of its own
_YOUNG_LASSO = 1 / 8  # on few rows, a full lasso holds scores below the threshold that all share
_ONLY_LABEL = np.zeros(1, np.int32)


class Models:
    def __init__(self, settings: Settings, narrow_limit: int) -> None:
        self._settings, self._narrow_limit = settings, narrow_limit
        self.main: NarrowModel | WideModel = NarrowModel(settings)
        self._young: dict[int, Models] = {}  # by column. Each has that label alone
        self.passed_over = 0  # new labels that found no room

    def learn(self, batch: Batch, labels: Floats, kept: float, seen: Floats | None = None) -> None:
        """Fade the past to the share `kept`, and take in rows whose labels are around ±1.

        Young models learn from `seen`: to a model that knows little, positives look like noise.
        """
        if slots_used(batch) > self._narrow_limit:
            self.main = WideModel.continuing(self.main)
        self.main.learn(batch, labels + 1, kept)
        for column, young in self._young.items():
            own = np.clip((labels if seen is None else seen)[:, [column]], -1.0, 1.0)
            young.learn(within(batch, self.main.slots), own, kept)
        self._take_young_weights()

    def admit(self, columns: Ints, firsts: Ints, batch: Batch, seen: Floats) -> None:
        """Start afresh on labels that arrived at these rows of a mini-batch that was learned."""
        for column, first in zip(columns.tolist(), firsts.tolist(), strict=True):
            if len(self._young) >= MOST_YOUNG:
                self.passed_over += 1
                continue
            rows = within(batch.between(first, batch.rows), self.main.slots)
            young = self._young[column] = self._new_young()
            young.learn(rows, np.clip(seen[first:, [column]], -1.0, 1.0), 1.0)
        self._take_young_weights()

    def scoring_copy(self) -> LinearModel:
        """It keeps its shape while more is learned. Wide weights are shared, to save memory."""
        copy = LinearModel()
        copy.weights, copy.intercept = self.main.weights, self.main.intercept.copy()
        return copy

    def _new_young(self) -> "Models":
        settings = replace(self._settings, lasso=_YOUNG_LASSO * self._settings.lasso)
        return Models(settings, min(self._narrow_limit, _YOUNG_NARROW_LIMIT))

    def _take_young_weights(self) -> None:
        main = self.main
        for column in [c for c, it in self._young.items() if it.main.rows >= _GROWN_UP * main.rows]:
            del self._young[column]
        for column, models in self._young.items():
            young = models.main
            slots = min(young.slots, main.slots)
            main.weights[:slots, column] = young.weights[:slots, 0]
            main.weights[slots : main.slots, column] = 0.0
            main.intercept[column] = young.intercept[0]

    def state(self) -> State:
        return {
            "wide": isinstance(self.main, WideModel),
            "model": self.main.state(),
            "young": {str(column): young.state() for column, young in self._young.items()},
            "passed_over": self.passed_over,
        }

    def restore(self, state: State) -> None:
        self.main = (WideModel if state["wide"] else NarrowModel)(self._settings)
        self.main.restore(state["model"])
        self._young = {int(column): self._new_young() for column in state["young"]}
        for column, young in self._young.items():
            young.restore(state["young"][str(column)])
        self.passed_over = state["passed_over"]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Past) -> None:
        models = [part.main for part in parts]
        slots, _ = merged_shape(models, alignments)
        if isinstance(self.main, NarrowModel) and slots <= self._narrow_limit:
            narrow = [model for model in models if isinstance(model, NarrowModel)]
            self.main.merge(narrow, alignments, past)
        else:
            self.main = WideModel.continuing(self.main)
            self.main.merge(list(map(WideModel.continuing, models)), alignments, past)
        self.passed_over += sum(part.passed_over - self.passed_over for part in parts)
        self._merge_young(parts, alignments, past)

    def _merge_young(
        self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Past
    ) -> None:
        copies: dict[int, list[tuple[Models, Alignment, float]]] = {}
        for part, (slots, labels), kept in zip(parts, alignments, past.in_parts, strict=True):
            for column, young in part._young.items():
                copy = young, Alignment(slots, _ONLY_LABEL), kept
                copies.setdefault(int(labels[column]), []).append(copy)
        self.passed_over += max(len(copies) - MOST_YOUNG, 0)
        before, self._young = self._young, {}
        for column in list(copies)[:MOST_YOUNG]:
            models, places, kepts = zip(*copies[column], strict=True)
            young = self._young[column] = before.get(column) or self._new_young()
            young.merge(models, places, Past(list(kepts), past.in_whole))
        self._take_young_weights()
