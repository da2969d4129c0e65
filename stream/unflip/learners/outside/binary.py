"""The watcher of an outside model of two classes."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels, Scored
from unflip.learners.outside.base import ModelSource, Watcher
from unflip.noise.flips.model import FlipModel
from unflip.rates import Known, Rates
from unflip.state import Alignment, Nested

# Decisions alone cannot tell the model's errors from the labels'. These make each disagreement a
# suspect, and no figure rests on them.
_USUAL_CHANCE, _USUAL_RATES = 0.9, Rates(0.15, 0.15)


class BinaryWatcher(Watcher):
    """Follows the flip rates under another model's probabilities."""

    noise: Nested[FlipModel]

    def __init__(self, source: ModelSource, rates: Known, threshold: float) -> None:
        super().__init__(source)
        self.noise, self._threshold = FlipModel(self._assumed(rates)), threshold

    def _assumed(self, rates: Known) -> Known:
        return rates if self.has_scores or rates else _USUAL_RATES

    def retune(self, rates: Known) -> None:
        self.noise.retune(self._assumed(rates))

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        chances, decided = self.source.chances(batch, labels)
        score = chances - self._threshold if decided is None else np.where(decided, 0.5, -0.5)
        if not self.has_scores:
            chances = np.where(score > 0, _USUAL_CHANCE, 1 - _USUAL_CHANCE)
        doubt, rho_pos, rho_neg = self.noise.watch(chances, labels)
        alpha = np.full(batch.rows, self._threshold)
        return Scored(batch, score, chances, doubt, rho_pos, rho_neg, alpha)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self.noise.merge([part.noise for part in parts])
