"""The watcher of an outside model of label sets."""

from functools import partial

import numpy as np

from unflip.batches import Predictions
from unflip.features.batch import Batch
from unflip.learners.base import Cleaned
from unflip.learners.nmld.learner import ScoredSets
from unflip.learners.outside.base import ModelOutputs, ModelSource, Watcher
from unflip.targets.label_sets import SetLabels
from unflip.targets.tags import TagVocabulary
from unflip_records.arrays import Flags, Floats, Indices, Ints

# Flip rates, and the chances of a tag that is predicted without one, and of one that is not. They
# rank suspects and steer the choice of audits. No figure rests on them.
_USUAL_MISSING, _USUAL_EXTRA = 0.3, 0.05
_IF_PREDICTED, _IF_NOT = 0.85, 0.05
_LOG_ODDS_PER_UNIT = 6.0  # of the scores around ±1 in which plateaus are looked for


class TagWatcher(Watcher):
    """Judges each seen tag by another model's probability of it."""

    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        self.tags = TagVocabulary(fold_case=True)

    def _places(self, names: list[str]) -> Indices:
        return self.tags.look_up(names)

    def process(self, batch: Batch, labels: SetLabels) -> ScoredSets:
        """Give the model's predictions, and judge the tags of the rows that nobody has verified."""
        outputs = self.source.outputs(batch, partial(_lessons, labels))
        _, seen, known = labels.tags
        scores, predicted = self._stated(outputs, seen.shape[1])
        rows = np.flatnonzero(labels.labelled & ~labels.verified)
        cleaned = self._cleaned(outputs, scores, seen)[rows]
        finished = [Cleaned(labels.events[rows], seen[rows], cleaned)] if len(rows) else []
        scores = scores * (np.arange(seen.shape[1]) < known[:, None])
        chances = np.clip(scores, 1e-9, 1 - 1e-9)
        raw = np.log(chances / (1 - chances)) / _LOG_ODDS_PER_UNIT
        return ScoredSets(Predictions(scores, predicted, known), raw, finished)

    def judge(self, batch: Batch, seen: Floats, events: Ints) -> Cleaned:
        """Rows, each judged by itself. Nothing changes."""
        outputs = self.source.outputs(batch, lambda: [(None, 0.0)] * batch.rows)
        scores = self._stated(outputs, seen.shape[1])[0]
        return Cleaned(events, seen, self._cleaned(outputs, scores, seen))

    def _stated(self, outputs: ModelOutputs, width: int) -> tuple[Floats, Flags]:
        scores = np.nan_to_num(self._table(outputs.scores, width))
        predicted = self._table(outputs.decisions, width) > 0 if outputs.decisions else scores > 0.5
        return scores if self.has_scores else np.where(predicted, _IF_PREDICTED, _IF_NOT), predicted

    def _cleaned(self, outputs: ModelOutputs, scores: Floats, seen: Floats) -> Floats:
        """The mean of each true ±1 tag. The model says nothing of one that it has never named."""
        is_judged = self._are_covered(outputs, seen.shape[1]) if self.is_fixed else scores > 0
        if_true, if_false = likelihoods(seen > 0, scores)
        return np.where(is_judged, (if_true - if_false) / (if_true + if_false), np.nan)


def likelihoods(is_seen: Flags, chance: Floats) -> tuple[Floats, Floats]:
    """At usual flip rates, the chances that each tag is as seen and true, and as seen and false."""
    if_true = chance * np.where(is_seen, 1 - _USUAL_MISSING, _USUAL_MISSING)
    return if_true, (1 - chance) * np.where(is_seen, _USUAL_EXTRA, 1 - _USUAL_EXTRA)


def _lessons(labels: SetLabels) -> list[tuple[dict[str, bool], float]]:
    names, values, _ = labels.best
    rows = zip((values > 0).tolist(), labels.tags.known.tolist(), labels.taught, strict=True)
    return [(dict(zip(names[:known], row, strict=False)), float(it)) for row, known, it in rows]
