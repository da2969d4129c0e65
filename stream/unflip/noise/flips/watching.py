"""The flip rates from the probabilities of a model that is not ours."""

import math

from unflip.noise.flips.bayes import LEAST_CHANCE, doubt, label_chances
from unflip.noise.flips.estimation import count_audit, observe
from unflip.tables import Table
from unflip_records.arrays import Floats, Signs
from unflip_records.jit import compiled


@compiled
def watch_rows(
    trackers: Table,
    probability: Floats,
    labels: tuple[Signs, Signs, Floats, Floats, bool],
    out: Floats,
) -> None:
    """Write each row's doubt and the two rates to `out`, and then count its labels."""
    tracker, (seen, audited, weights, audit_weights, is_late) = trackers[0], labels
    for row in range(len(probability)):
        rho_pos, rho_neg = tracker.rates[0], tracker.rates[1]
        chances = label_chances(seen[row], rho_pos, rho_neg)
        out[0, row] = doubt(probability[row], seen[row], audited[row], chances)
        out[1, row], out[2, row] = rho_pos, rho_neg
        if weights[row] > 0.0 and audited[row] != 0:
            count_audit(tracker, seen[row], audited[row], audit_weights[row])
        if weights[row] > 0.0 and not is_late:
            chance = min(max(probability[row], LEAST_CHANCE), 1.0 - LEAST_CHANCE)
            observe(tracker, math.log(chance / (1.0 - chance)), seen[row])
