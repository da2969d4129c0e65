"""The paper's batch method: minimise over a whole log, with settings chosen by cross-validation."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels
from unflip.learners.linear.descent import DescentPlan, DescentRule
from unflip.learners.linear.losses import HINGE, LOGISTIC, unbiased_loss, unbiased_slope
from unflip.learners.linear.rule import BinaryRows
from unflip.rates import Rates
from unflip_records.arrays import Floats, Ints, Signs
from unflip_records.jit import compiled

_FOLDS = 3
_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_RATES = (0.0, 0.1, 0.2, 0.3, 0.4)
_ODDS_FACTORS = tuple(1.2**power for power in sorted(range(-4, 5), key=abs))  # for α
_ROUGH_STEPS, _FINAL_STEPS = 40, 5000  # of L-BFGS, to compare choices and to converge
_HINGE_PASSES = 20
_CLEAN = Rates(0.0, 0.0)


class FitChoice(NamedTuple):
    """The objective of a batch fit."""

    rates: Rates  # that the loss is corrected for; zeros under label-dependent costs
    alpha: float  # the weight of the negative class
    penalty: float


class _Design(NamedTuple):
    """The rows, labels and loss of a batch fit."""

    matrix: Any  # a NumPy or SciPy matrix, whose first column is for the intercept
    seen: Signs
    weights: Floats
    loss: int

    def take(self, rows: Ints) -> "_Design":
        return _Design(self.matrix[rows], self.seen[rows], self.weights[rows], self.loss)


def fit_weights(
    inputs: Batch,
    labels: BinaryLabels,
    plan: DescentPlan,
    penalty: float | None,
    random: np.random.Generator,
) -> tuple[FitChoice, Floats]:
    """The chosen objective, and its minimiser with the intercept first."""
    by_passes = plan.terms.loss == HINGE and not plan.weighted
    loss = LOGISTIC if by_passes else plan.terms.loss
    problem = _Design(_matrix(inputs, plan.terms.intercept), labels.seen, labels.weight, loss)
    choice = _cross_validated(problem, plan, penalty, random)
    if by_passes:
        plan = plan._replace(known=choice.rates, threshold=choice.alpha, step="adaptive")
        return choice, _descended(inputs, labels, plan, random)
    return choice, _minimiser(problem, choice, _FINAL_STEPS)


def shuffled(
    batch: Batch, labels: BinaryLabels, random: np.random.Generator
) -> tuple[Batch, BinaryLabels]:
    order = random.permutation(batch.rows)
    return batch.take(order), labels.take(order)


def _matrix(inputs: Batch, intercept: bool) -> Any:
    from scipy import sparse

    dense = np.column_stack([np.full(inputs.rows, float(intercept)), inputs.dense])
    if not len(inputs.slots):
        return dense
    width = inputs.dense.shape[1]
    entries = inputs.values, inputs.slots - width, inputs.starts
    rest = sparse.csr_array(entries, shape=(inputs.rows, len(inputs.keys) - width))
    return sparse.hstack([sparse.csr_array(dense), rest], format="csr")


@compiled
def _total_loss(
    loss: int, alpha: float, rates: Rates, seen: Signs, weights: Floats, scores: Floats
) -> float:
    """The weighted sum of the losses. Each score is replaced by that sum's slope in it."""
    total = 0.0
    for row in range(len(seen)):
        case = (loss, scores[row], float(seen[row]), alpha, rates.rho_pos, rates.rho_neg)
        total += weights[row] * unbiased_loss(*case)
        scores[row] = weights[row] * unbiased_slope(*case)
    return total


def _minimiser(problem: _Design, choice: FitChoice, steps: int) -> Floats:
    from scipy.optimize import minimize

    def objective(w: Floats) -> tuple[float, Floats]:
        slopes = problem.matrix @ w
        labelled = problem.seen, problem.weights, slopes
        total = _total_loss(problem.loss, choice.alpha, choice.rates, *labelled)
        total += choice.penalty * float(w @ w) / 2
        return total, problem.matrix.T @ slopes + choice.penalty * w

    start = np.zeros(problem.matrix.shape[1])
    options: Any = {"maxiter": steps, "ftol": 1e-12 if steps == _FINAL_STEPS else 1e-5}
    return minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x


def _descended(
    inputs: Batch, labels: BinaryLabels, plan: DescentPlan, random: np.random.Generator
) -> Floats:
    """The mean of the weights after each pass of Algorithm 1."""
    descent, slots = DescentRule(plan), len(inputs.keys)
    passes = []
    for _ in range(_HINGE_PASSES):
        for call in descent.calls(slots, BinaryRows.of(*shuffled(inputs, labels, random))):
            call()
        passes.append(descent.weights(slots))
    mean: Floats = np.mean(passes, axis=0)
    return mean


def _choices(plan: DescentPlan, seen_share: float) -> list[tuple[Rates, float]]:
    """The rates and α to try. The first is the one under which the penalty is chosen."""

    def threshold(rates: Rates) -> float:
        share = (seen_share - rates.rho_neg) / (1 - sum(rates))
        return plan.threshold or min(max(share, seen_share / 10), 1 - (1 - seen_share) / 10)

    if plan.weighted:
        rates = plan.rates or _CLEAN
        alpha = rates.rho_neg + (1 - sum(rates)) * threshold(rates)
        factors = (1.0,) if plan.rates else _ODDS_FACTORS
        return [(_CLEAN, alpha * k / (alpha * k + 1 - alpha)) for k in factors]
    options = [_RATES if rate is None else (rate,) for rate in plan.known or (None, None)]
    pairs = [Rates(*pair) for pair in product(*options) if sum(pair) < 1]
    return [(rates, threshold(rates)) for rates in pairs]


def _cross_validated(
    problem: _Design, plan: DescentPlan, penalty: float | None, random: np.random.Generator
) -> FitChoice:
    """The penalty, and then the rates or α, whose held-out errors on seen labels cost least."""
    seen_share = float(np.average(problem.seen > 0, weights=problem.weights))
    # With the right rates, errors at this class weight rank models as the true utility does.
    [(_, alpha), *_] = _choices(plan._replace(weighted=True), seen_share)
    fold = random.permutation(len(problem.seen)) % _FOLDS
    splits = [
        (problem.take(np.flatnonzero(fold != i)), problem.take(np.flatnonzero(fold == i)))
        for i in range(_FOLDS)
    ]

    def cost(choice: FitChoice) -> float:
        total = 0.0
        for train, test in splits:
            positive = test.seen > 0
            wrong = (test.matrix @ _minimiser(train, choice, _ROUGH_STEPS) > 0) != positive
            total += (test.weights * np.where(positive, 1 - alpha, alpha))[wrong].sum()
        return total

    def best(choices: list[FitChoice]) -> FitChoice:
        return min(choices, key=cost) if len(choices) > 1 else choices[0]

    pairs = _choices(plan, seen_share)
    penalties = [penalty] if penalty else _PENALTIES
    penalty = best([FitChoice(*pairs[0], penalty) for penalty in penalties]).penalty
    return best([FitChoice(*pair, penalty) for pair in pairs])
