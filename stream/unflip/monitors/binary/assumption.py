"""Testing with audits what the flip rates assume, and using the rates while that holds."""

from typing import Literal

import numpy as np

from unflip.monitors.binary.audited import QUARTERS, AuditedMetrics
from unflip.monitors.binary.formulas import Estimate, ratio
from unflip.rates import RateEstimate

Assumption = Literal["holds", "contradicted"] | None

# In standard errors. The test is read again and again as a stream goes on, so it must be strict.
_CONTRADICTS, _AGREES = 3.5, 2.0
_LEAST_AUDITS = 100  # for agreement to mean anything
# A small departure passes any test, so the rates never have more than this part in a figure.
_PART_OF_RATES = 0.25
_PER_INTERVAL = 4.0  # standard errors


def tested(
    audited: AuditedMetrics, by_audits: Estimate, by_rates: Estimate, rates: RateEstimate
) -> Assumption:
    """Under class-conditional noise, a true class flips as often whatever was predicted, and as
    often as its rate says. Then the rates also give the accuracy that the audits find.
    """
    # By draw, seen label and prediction.
    positives = audited.drawn_positives()[:, :4].reshape(-1, 2, 2)
    sizes = np.bincount(audited.quarters, audited.sizes, QUARTERS)[:4].reshape(2, 2)
    negatives = sizes - positives
    classes = (
        (positives[:, 0], positives.sum(axis=1), rates.rho_pos_interval),
        (negatives[:, 1], negatives.sum(axis=1), rates.rho_neg_interval),
    )
    distances = [_apart(by_audits, by_rates)]
    for flipped, members, (low, high) in classes:
        rate, each = (flipped.sum(axis=1) + 0.5) / (members.sum(axis=1) + 1), members + 1
        by_prediction = (flipped + rate[:, None]) / each
        gap = by_prediction[:, 1] - by_prediction[:, 0]
        # With every event audited the draws all agree, and chance still moves the flips.
        luck = (rate * (1 - rate)).mean() / each.mean(axis=0)
        distances.append(abs(gap.mean()) / np.sqrt(gap.var() + luck.sum()))
        outside = max(low - rate.mean(), rate.mean() - high, 0.0)
        distances.append(outside / np.sqrt(rate.var() + 1 / (1 / luck).sum()))
    if max(distances) > _CONTRADICTS:
        return "contradicted"
    is_enough = audited.evidence.audits.sum() >= _LEAST_AUDITS
    return "holds" if is_enough and max(distances) < _AGREES else None


def narrowed(by_audits: Estimate, by_rates: Estimate) -> Estimate:
    """Part of the way to each figure that the rates know more closely, and that audits allow.

    Where two intervals hold the truth, so does a mean of them, however they are related.
    """
    is_closer = by_rates.highs - by_rates.lows < by_audits.highs - by_audits.lows
    is_allowed = (by_audits.lows <= by_rates.values) & (by_rates.values <= by_audits.highs)
    return Estimate._make(
        np.where(is_closer & is_allowed, own + _PART_OF_RATES * (other - own), own)
        for own, other in zip(by_audits, by_rates, strict=True)
    )


def _apart(one: Estimate, other: Estimate) -> float:
    """The two accuracies' distance in standard errors, each taken on the side of the other."""
    lower, upper = sorted((one, other), key=lambda estimate: estimate.values[0])
    reach = np.hypot(lower.highs[0] - lower.values[0], upper.values[0] - upper.lows[0])
    distance = ratio(upper.values[0] - lower.values[0], reach * 2 / _PER_INTERVAL)
    return float(np.nan_to_num(distance))
