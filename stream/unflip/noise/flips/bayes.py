"""What the flip rates say about one label, as steps for compiled loops."""

import math

from unflip_records.jit import inlined

LEAST_CHANCE = 1e-9  # no model is surer than this, so that no label is impossible


@inlined
def label_chances(seen: int, rho_pos: float, rho_neg: float) -> tuple[float, float]:
    """The chance of seeing this label on a true positive, and on a true negative."""
    return (1.0 - rho_pos, rho_neg) if seen > 0 else (rho_pos, 1.0 - rho_neg)


@inlined
def doubt(probability: float, seen: int, audited: int, chances: tuple[float, float]) -> float:
    """The chance that the seen label is wrong, by Bayes' rule. An audit settles it."""
    if seen == 0:
        return math.nan
    if audited != 0:
        return 0.0 if seen == audited else 1.0
    probability = min(max(probability, LEAST_CHANCE), 1.0 - LEAST_CHANCE)
    positive, negative = chances[0] * probability, chances[1] * (1.0 - probability)
    return (negative if seen > 0 else positive) / (positive + negative)
