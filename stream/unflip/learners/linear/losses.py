"""The four losses, weighted by class and corrected for noise, as steps for compiled loops.

A label is +1 or -1. A slope is the derivative of a loss in the score.
"""

import math

from unflip_records.jit import inlined

LOGISTIC, HINGE, HUBER, SQUARED = range(4)
LOSSES = {"logistic": LOGISTIC, "hinge": HINGE, "huber": HUBER, "squared": SQUARED}


def lipschitz(loss: int, largest_score: float) -> float:
    """The steepest slope of a loss over scores up to this size."""
    return {LOGISTIC: 1.0, HINGE: 1.0, HUBER: 4.0, SQUARED: 2.0 * (1.0 + largest_score)}[loss]


@inlined
def sigmoid(score: float) -> float:
    return 1.0 / (1.0 + math.exp(-score))


@inlined
def margin_loss(loss: int, margin: float) -> float:
    """The loss at a margin, which is the score times the label."""
    if loss == LOGISTIC:
        return max(-margin, 0.0) + math.log1p(math.exp(-abs(margin)))
    if loss == HINGE:
        return max(1.0 - margin, 0.0)
    if loss == HUBER and margin < -1.0:
        return -4.0 * margin
    if loss == HUBER and margin > 1.0:
        return 0.0
    return (1.0 - margin) * (1.0 - margin)


@inlined
def margin_slopes(loss: int, margin: float) -> tuple[float, float]:
    """The derivative of `margin_loss` at this margin, and at the opposite one."""
    if loss == LOGISTIC:
        wrong = sigmoid(-margin)
        return -wrong, wrong - 1.0
    if loss == HINGE:
        return -1.0 if margin < 1.0 else 0.0, -1.0 if margin > -1.0 else 0.0
    if loss == HUBER:
        margin = min(max(margin, -1.0), 1.0)
    return 2.0 * (margin - 1.0), -2.0 * (margin + 1.0)


@inlined
def _label_weights(
    seen: float, alpha: float, rho_pos: float, rho_neg: float
) -> tuple[float, float]:
    """How much of the loss on the seen label to keep, and how much of the other's to take off."""
    signal = 1.0 - rho_pos - rho_neg
    if seen > 0:
        return (1.0 - rho_neg) * (1.0 - alpha) / signal, rho_pos * alpha / signal
    return (1.0 - rho_pos) * alpha / signal, rho_neg * (1.0 - alpha) / signal


@inlined
def unbiased_loss(
    loss: int, score: float, seen: float, alpha: float, rho_pos: float, rho_neg: float
) -> float:
    """Loss on the seen label whose mean over the noise is the α-weighted loss on the true one."""
    kept, undone = _label_weights(seen, alpha, rho_pos, rho_neg)
    return kept * margin_loss(loss, seen * score) - undone * margin_loss(loss, -seen * score)


@inlined
def unbiased_slope(
    loss: int, score: float, seen: float, alpha: float, rho_pos: float, rho_neg: float
) -> float:
    """The derivative of `unbiased_loss` in the score."""
    kept, undone = _label_weights(seen, alpha, rho_pos, rho_neg)
    on_seen, on_other = margin_slopes(loss, seen * score)
    return seen * (kept * on_seen + undone * on_other)
