"""Regret against the best fixed weights in hindsight."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from unflip.evaluation.regret.examples import Examples
from unflip.evaluation.regret.minimise import Effort, minimise
from unflip.learners.base import RegretTerms
from unflip.learners.linear.losses import HINGE
from unflip_records.arrays import Floats

# Per unit of sample weight. A window is solved again and again; a whole log only once.
QUICK = Effort(tolerance=1e-6, steps=100)
ACCURATE = Effort(tolerance=1e-9, steps=1000)

_HINGE_ROUNDINGS = (0.5, 0.05, 0.005, 0.0005)  # half-widths in the score, each solved in turn
_TYPICAL_CURVATURE = 0.125  # of a loss in the score; it sets only the length of the first step


def solve_regret(chunks: Iterable[Examples], terms: RegretTerms, effort: Effort) -> float:
    """The learner's loss on the examples, less the least loss of any weights in the ball.

    `chunks` is gone through many times. Where the unbiased loss is not convex the least loss is a
    local one. The result is not finite if the losses overflow.
    """
    with np.errstate(all="ignore"):
        squares = _weighted_squares(chunks)
        curvature = _TYPICAL_CURVATURE * np.where(squares > 0, squares, 1.0)
        effort = effort._replace(tolerance=effort.tolerance * squares[0])
        weights = np.zeros(len(squares))
        for rounding in _HINGE_ROUNDINGS if terms.loss == HINGE else (0.0,):
            objective = partial(_loss_and_gradient, chunks, terms, rounding)
            weights = minimise(objective, weights, terms.radius, curvature, effort)
        regret = 0.0
        for chunk in chunks:
            best = chunk.losses(terms.loss, chunk.scores(weights[1:], weights[0]))
            regret += float((chunk.losses(terms.loss, chunk.targets.score) - best).sum())
        return regret


def _weighted_squares(chunks: Iterable[Examples]) -> Floats:
    """Each coordinate's sum of squares. Here and below, coordinate 0 is the intercept."""
    squares = np.zeros(1)
    for chunk in chunks:
        squares = np.pad(squares, (0, max(1 + chunk.slot_count - len(squares), 0)))
        squared = chunk._replace(dense=chunk.dense**2, values=chunk.values**2)
        squared.add_rows(chunk.targets.weight, squares[1:])
        squares[0] += chunk.targets.weight.sum()
    return squares


def _loss_and_gradient(
    chunks: Iterable[Examples], terms: RegretTerms, rounding: float, weights: Floats
) -> tuple[float, Floats]:
    total, gradient = 0.0, np.zeros(len(weights))
    for chunk in chunks:
        scores = chunk.scores(weights[1:], weights[0])
        losses, slopes = chunk.losses(terms.loss, scores), chunk.slopes(terms.loss, scores)
        if rounding:
            _round_hinges(chunk, scores, rounding, losses, slopes)
        total += float(losses.sum())
        chunk.add_rows(slopes, gradient[1:])
        if terms.intercept:
            gradient[0] += slopes.sum()
    return total, gradient


def _round_hinges(
    chunk: Examples, scores: Floats, rounding: float, losses: Floats, slopes: Floats
) -> None:
    """Replace the corners at the scores ±1 by parabolas. L-BFGS would stall on a corner."""
    corner = np.copysign(1.0, scores)
    jump = chunk.slopes(HINGE, corner + rounding) - chunk.slopes(HINGE, corner - rounding)
    depth = np.maximum(rounding - np.abs(scores - corner), 0.0)
    losses += jump * depth**2 / (4 * rounding)
    # Exactly on a corner, a loss has the slope of its outer side.
    side = np.where(scores == corner, corner, np.sign(scores - corner))
    slopes -= jump * side * depth / (2 * rounding)
