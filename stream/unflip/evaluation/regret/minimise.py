"""Minimising a function over a ball, by L-BFGS.

SciPy's solvers take longer to import than a short replay takes to run, and the fast ones know only
box constraints.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unflip_records.arrays import Floats

Objective = Callable[[Floats], tuple[float, Floats]]  # the value and the gradient at a point

_MEMORY = 12  # recent steps from which the curvature is learned
_PATIENCE = 4  # steps over which progress is judged
_TRIALS = 40  # step lengths tried along one direction
_ENOUGH_DECREASE, _ENOUGH_FLATTENING = 1e-4, 0.9  # the weak Wolfe conditions


class Effort(NamedTuple):
    """When to stop."""

    tolerance: float  # the progress, in the objective's units, that is no longer worth having
    steps: int


class _Point(NamedTuple):
    """The search is free of constraints. A smooth map folds its `position` into the ball."""

    position: Floats
    weights: Floats  # in the ball
    value: float
    gradient: Floats  # in the position
    pressure: float  # the curvature that the wall of the ball adds


def minimise(
    objective: Objective, start: Floats, radius: float, curvature: Floats, effort: Effort
) -> Floats:
    """The lowest point found in the ball. `curvature` is a rough diagonal of the Hessian."""
    length = float(np.linalg.norm(start))
    # On the wall itself the fold is flat, and the search could not leave it.
    unfolded = radius * math.asin(min(length / radius, 0.999))
    point = _evaluate(objective, start * (unfolded / length) if length else start, radius)
    memory: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    values = deque([point.value], maxlen=_PATIENCE + 1)
    for _ in range(effort.steps):
        direction = _direction(point.gradient, memory, curvature + point.pressure)
        found = _line_search(objective, point, direction, radius)
        if found is None:
            break
        step, change = found.position - point.position, found.gradient - point.gradient
        if step @ change > 0:
            memory.append((step, change))
        point = found
        values.append(point.value)
        if len(values) > _PATIENCE and values[0] - point.value < effort.tolerance:
            break
    return point.weights


def _evaluate(objective: Objective, position: Floats, radius: float) -> _Point:
    """Fold a position of length r to the length radius·sin(r / radius), and evaluate there."""
    length = float(np.linalg.norm(position))
    shrink = float(np.sinc(length / radius / math.pi))
    weights = shrink * position
    value, slope = objective(weights)
    gradient = shrink * slope
    if length:
        outward = position / length
        gradient += (np.cos(length / radius) - shrink) * (slope @ outward) * outward
    pressure = max(-float(slope @ weights), 0.0) / radius / radius
    return _Point(position, weights, value, gradient, pressure)


def _direction(gradient: Floats, memory: deque[tuple[Floats, Floats]], diagonal: Floats) -> Floats:
    """The quasi-Newton step, by the two-loop recursion."""
    direction = -gradient
    shares = []
    for step, change in reversed(memory):
        shares.append((step @ direction) / (step @ change))
        direction -= shares[-1] * change
    direction /= diagonal
    if memory:
        step, change = memory[-1]
        direction *= (step @ change) / (change @ (change / diagonal))
    for step, change in memory:
        direction += (shares.pop() - (change @ direction) / (step @ change)) * step
    return direction


def _line_search(
    objective: Objective, start: _Point, direction: Floats, radius: float
) -> _Point | None:
    """A lower point along `direction`, by doubling and bisection. None if there is none."""
    descent = float(start.gradient @ direction)
    if not descent < 0:
        return None
    too_short, too_long = 0.0, math.inf
    length = min(1.0, radius / float(np.linalg.norm(direction)))
    best = None
    for _ in range(_TRIALS):
        trial = _evaluate(objective, start.position + length * direction, radius)
        if not trial.value < start.value + _ENOUGH_DECREASE * length * descent:
            too_long = length
        elif trial.gradient @ direction < _ENOUGH_FLATTENING * descent:
            too_short, best = length, trial
        else:
            return trial
        length = min(2 * length, (too_short + too_long) / 2)
    return best
