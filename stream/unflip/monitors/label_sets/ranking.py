"""How well scores rank each event's labels. Ties count against the model, as in scikit-learn."""

import math

import numpy as np

from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled

RANKING_METRICS = ("average_precision", "ranking_loss", "one_error", "coverage")


def rank_rows(scores: Floats, present: Flags, known: Ints) -> Floats:
    """The `RANKING_METRICS` of each row, over its first `known` labels.

    Coverage is the share of the labels that must be read, from the top, to find all that are
    present. A row with no label present has nothing to get wrong, and counts as perfect.
    """
    metrics = np.empty((len(scores), len(RANKING_METRICS)))
    _rank_rows(scores, present, known, metrics)
    return metrics


@compiled
def _rank_rows(scores: Floats, present: Flags, known: Ints, metrics: Floats) -> None:
    for row in range(len(scores)):
        labels = known[row]
        positives, misordered, deepest = 0, 0, 0
        precisions, best_score, wrong_on_top = 0.0, -math.inf, False
        for label in range(labels):
            if not present[row, label]:
                continue
            score = scores[row, label]
            rank, right = 0, 0
            for other in range(labels):
                ahead = scores[row, other] >= score
                rank += ahead
                right += ahead & present[row, other]
            positives += 1
            precisions += right / rank
            misordered += rank - right
            deepest = max(deepest, rank)
            if score >= best_score:
                best_score, wrong_on_top = score, rank > right
        metrics[row, 0] = precisions / positives if positives else 1.0
        metrics[row, 1] = misordered / max(positives * (labels - positives), 1)
        metrics[row, 2] = wrong_on_top
        metrics[row, 3] = deepest / max(labels, 1)
