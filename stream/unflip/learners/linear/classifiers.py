"""The paper's two classifiers, by an unbiased loss and by label-dependent costs.

Their `fit` is its batch method: minimise over a whole log, with cross-validated settings.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.arguments import Noise, encoder_for, given_rates, positive_number, threshold_of
from unflip.learners.base import BinaryLabels, RegretTerms
from unflip.learners.classifier import BinaryClassifier
from unflip.learners.linear.descent import STEP_RULES, DescentLearner, DescentPlan, DescentRule
from unflip.learners.linear.inputs import Preprocessor
from unflip.learners.linear.losses import HINGE, LOGISTIC, LOSSES, unbiased_loss, unbiased_slope
from unflip.learners.linear.rule import BinaryRows
from unflip.rates import Rates
from unflip.schema import Schema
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


class GradientClassifier(BinaryClassifier):
    """A linear model learned by projected gradient descent."""

    learner: DescentLearner
    chosen: FitChoice | None = None  # by the last `fit`
    _weighted: ClassVar[bool]

    def __init__(
        self,
        noise: Noise = "auto",
        utility: str = "accuracy",
        loss: str = "logistic",
        radius: float = 10.0,
        step: str | float = "adaptive",
        intercept: bool = True,
        standardize: bool = True,
        horizon: int | None = None,
        max_norm: float | None = None,
        kernel: str = "linear",
        seed: int = 0,
        categorical: Sequence[str] | None = None,
        classes: tuple[Any, Any] | None = None,
        schema: Schema | None = None,
    ) -> None:
        self.noise = noise
        self.utility = utility
        self.loss = loss
        self.radius = radius
        self.step = step
        self.intercept = intercept
        self.standardize = standardize
        self.horizon = horizon
        self.max_norm = max_norm
        self.kernel = kernel
        self.seed = seed
        self.categorical, self.schema, self.classes = categorical, schema, classes
        self.encoder = encoder_for(schema, categorical)
        self.learner = self._new_learner(self._plan())

    def fit(self, X: Any, y: Any, w: Any = 1.0, *, penalty: float | None = None) -> Self:
        """The paper's batch method: forget everything, and minimise the loss over all these rows.

        The objective is the summed loss plus `penalty` ‖w‖² / 2, and its minimum is shrunk into the
        ball. Cross-validation on the seen labels chooses the penalty if it is None, and under
        `noise="auto"` the rates or the class weight too. See `chosen` for the result.

        The unbiased hinge is not convex, so it gets passes of Algorithm 1 instead.
        """
        labels = self._labels_to_learn(X, y, None, w)
        if len(np.unique(labels.seen[labels.weight > 0])) < 2:
            raise ValueError("fit needs rows with each of the two labels.")
        penalty = None if penalty is None else positive_number("penalty", penalty)
        encoder, plan = encoder_for(self.schema, self.categorical), self._plan()
        batch = encoder.encode_frame(X, learn=True)
        self.encoder, self.learner = encoder, self._new_learner(plan)
        random = np.random.default_rng(self.seed % 2**64)
        # One pass settles the scaler and the rate estimate, so that `learn_one` can carry on.
        self.learner.process(*shuffled(batch, labels, random))
        inputs = self.learner.inputs.prepare(batch, np.zeros(batch.rows, np.bool_))
        self.chosen, weights = fit_weights(inputs, labels, plan, penalty, random)
        self.learner.rule.set_weights(weights)
        self.learner.bound_holds = False
        return self

    def _plan(self) -> DescentPlan:
        if not (isinstance(self.loss, str) and self.loss in LOSSES):
            raise ValueError(f"unknown loss {self.loss!r}: choose one of {', '.join(LOSSES)}.")
        if isinstance(self.step, str) and self.step not in STEP_RULES:
            rules = ", ".join(STEP_RULES)
            raise ValueError(f"unknown step {self.step!r}: choose {rules}, or a number.")
        if self.step == "paper" and self.horizon is None:
            raise ValueError(
                'step "paper" needs `horizon`, the number of events. Or use "anytime".'
            )
        for name in "intercept", "standardize":
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        radius = positive_number("radius", self.radius)
        return DescentPlan(
            weighted=self._weighted,
            known=given_rates(self.noise),
            threshold=threshold_of(self.utility),
            terms=RegretTerms(LOSSES[self.loss], radius, bool(self.intercept)),
            step=self.step if isinstance(self.step, str) else positive_number("step", self.step),
            horizon=None if self.horizon is None else positive_number("horizon", self.horizon),
            max_norm=None if self.max_norm is None else positive_number("max_norm", self.max_norm),
        )

    def _new_learner(self, plan: DescentPlan) -> DescentLearner:
        limited = plan.has_theorem and plan.max_norm is None
        return DescentLearner(Preprocessor(self.standardize, self.kernel, self.seed, limited), plan)


class UnbiasedClassifier(GradientClassifier):
    """Algorithm 1 of Natarajan et al.: online gradient descent on a noise-corrected loss.

    With a number as `step`, `intercept=False` and `standardize=False` it is that algorithm to the
    letter. `fit` is the paper's batch method.

    Parameters
    ----------
    noise
        "auto" to estimate the flip rates, or `(rho_pos, rho_neg)`: the chance that a true positive
        arrives as a negative, and the reverse. One of the two may be "auto".
    utility
        What decisions should be good at: "accuracy", "am" (the mean of the true positive and true
        negative rates), or "cost:FP,FN".
    loss
        "logistic", "hinge", "huber" or "squared". The hinge's probabilities are not calibrated.
    radius
        The weights, the intercept among them, stay in a ball of this radius.
    step
        "adaptive" (per feature, like AdaGrad with a fading memory), "paper" or "anytime" (which
        have a regret bound), or a constant learning rate.
    intercept
        Whether to add a feature that is always 1.
    standardize
        Whether to bring numeric features to mean 0 and variance 1 as they arrive.
    horizon
        The number of events, which `step="paper"` needs.
    max_norm
        For "paper" and "anytime": the greatest length of a row after scaling, with the intercept's
        1. A longer row voids the bound. By default rows are shortened to 1.5 √d, for the d features
        of the first event, so that the bound always holds.
    kernel
        "linear", or "rbf" for the Gaussian kernel through random Fourier features.
    seed
        Draws the kernel's features and the folds of `fit`.
    categorical, classes, schema
        As for `AutoClassifier`.

    Examples
    --------
    >>> import random
    >>> from river import datasets
    >>> from unflip import UnbiasedClassifier
    >>> model, flips, right = UnbiasedClassifier(noise=(0.4, 0.1)), random.Random(0), 0
    >>> for x, y in datasets.Phishing():
    ...     right += model.predict_one(x) == y
    ...     model.learn_one(x, y != (flips.random() < (0.4 if y else 0.1)))
    >>> print(f"accuracy {right / 1250:.2f}")
    accuracy 0.88

    References
    ----------
    Natarajan, Dhillon, Ravikumar and Tewari (2018). Cost-sensitive learning with noisy labels.
    JMLR 18.
    """

    _weighted = False


class WeightedClassifier(GradientClassifier):
    """Learns the seen labels, with class weights that put the boundary where the true one is.

    With `loss="hinge"` it is C-SVM, and with "logistic" weighted logistic regression. The negative
    class weighs rho_neg + (1 - rho_pos - rho_neg) δ, where δ is the utility's threshold. Its loss
    is convex and bounded below whatever the rates, but it has no regret bound on the true labels.

    The parameters are those of `UnbiasedClassifier`.

    Examples
    --------
    >>> import random
    >>> from river import datasets
    >>> from unflip import WeightedClassifier
    >>> model, flips, right = WeightedClassifier((0.4, 0.1), loss="hinge"), random.Random(0), 0
    >>> for x, y in datasets.Phishing():
    ...     right += model.predict_one(x) == y
    ...     model.learn_one(x, y != (flips.random() < (0.4 if y else 0.1)))
    >>> print(f"accuracy {right / 1250:.2f}")
    accuracy 0.89

    References
    ----------
    Natarajan, Dhillon, Ravikumar and Tewari (2018). Cost-sensitive learning with noisy labels.
    JMLR 18.
    """

    _weighted = True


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
