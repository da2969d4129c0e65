"""The losses, weighted by class and corrected for noise, as steps for compiled loops.

A label is +1 or -1, and a margin is the score times the label. A slope is a loss's derivative.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from unflip_records.jit import inlined

Result = TypeVar("Result")


class MarginLoss(NamedTuple):
    """A loss as a function of the margin.

    The first three fields are compiled, so they may call only `math` and `@inlined` steps.
    """

    value: Callable[[float], float]  # at a margin
    slopes: Callable[[float], tuple[float, float]]  # at a margin, and at the opposite one
    chance: Callable[[float], float]  # of a positive, for which a score has the least loss
    lipschitz: Callable[[float], float]  # the steepest slope over scores up to this size
    step: float  # of the adaptive rule: less if the best scores lie within ±1


@inlined
def sigmoid(score: float) -> float:
    return 1.0 / (1.0 + math.exp(-score))


@inlined
def _logistic_slopes(margin: float) -> tuple[float, float]:
    wrong = sigmoid(-margin)
    return -wrong, wrong - 1.0


@inlined
def _parabola_slopes(margin: float) -> tuple[float, float]:
    return 2.0 * (margin - 1.0), -2.0 * (margin + 1.0)


_LOGISTIC = MarginLoss(
    value=lambda margin: max(-margin, 0.0) + math.log1p(math.exp(-abs(margin))),
    slopes=lambda margin: _logistic_slopes(margin),
    chance=lambda score: sigmoid(score),
    lipschitz=lambda _: 1.0,
    step=0.2,
)
_HINGE = MarginLoss(
    value=lambda margin: max(1.0 - margin, 0.0),
    slopes=lambda margin: (-1.0 if margin < 1.0 else 0.0, -1.0 if margin > -1.0 else 0.0),
    chance=lambda score: sigmoid(2.0 * score),  # it has none of its own, so it borrows one
    lipschitz=lambda _: 1.0,
    step=0.15,
)
_HUBER = MarginLoss(
    value=lambda margin: -4.0 * margin if margin < -1.0 else max(1.0 - margin, 0.0) ** 2,
    slopes=lambda margin: _parabola_slopes(min(max(margin, -1.0), 1.0)),
    chance=lambda score: min(max((1.0 + score) / 2.0, 0.0), 1.0),
    lipschitz=lambda _: 4.0,
    step=0.05,
)
_SQUARED = MarginLoss(
    value=lambda margin: (1.0 - margin) ** 2,
    slopes=lambda margin: _parabola_slopes(margin),
    chance=lambda score: min(max((1.0 + score) / 2.0, 0.0), 1.0),
    lipschitz=lambda largest: 2.0 * (1.0 + largest),
    step=0.04,
)

# Checkpoints store a loss's place in this table, so a new one goes last.
_BY_NAME = {
    "logistic": _LOGISTIC,
    "hinge": _HINGE,
    "huber": _HUBER,
    "squared": _SQUARED,
}
LOSSES = {name: code for code, name in enumerate(_BY_NAME)}
DEFINITIONS = tuple(_BY_NAME.values())
LOGISTIC, HINGE, HUBER, SQUARED = range(4)


def _by_code(steps: Sequence[Callable[[float], Result]]) -> Callable[[int, float], Result]:
    """One compiled step that runs the step with a given place."""
    first = inlined(steps[0])
    if len(steps) == 1:
        return inlined(lambda _, number: first(number))
    rest = _by_code(steps[1:])
    return inlined(lambda code, number: first(number) if code == 0 else rest(code - 1, number))


margin_loss = _by_code([loss.value for loss in DEFINITIONS])
margin_slopes = _by_code([loss.slopes for loss in DEFINITIONS])
balanced_chance = _by_code([loss.chance for loss in DEFINITIONS])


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
