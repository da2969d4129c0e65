"""What the paper's two classifiers share: their settings, and the batch fit."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from unflip.learners.base import RegretTerms
from unflip.learners.classifier import BinaryClassifier
from unflip.learners.linear.descent import STEP_RULES, DescentLearner, Plan
from unflip.learners.linear.fitting import Choice, fit_weights, shuffled
from unflip.learners.linear.inputs import Inputs
from unflip.learners.linear.losses import LOSSES
from unflip.learners.settings import Noise, given_rates, positive_number, threshold_of
from unflip.schema import Schema


class GradientClassifier(BinaryClassifier):
    """A linear model learned by projected gradient descent."""

    learner: DescentLearner
    chosen: Choice | None = None  # by the last `fit`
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
        self._read_as(categorical, classes, schema)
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
        encoder, plan = self._new_encoder(), self._plan()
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

    def _plan(self) -> Plan:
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
        return Plan(
            weighted=self._weighted,
            known=given_rates(self.noise),
            threshold=threshold_of(self.utility),
            terms=RegretTerms(LOSSES[self.loss], radius, bool(self.intercept)),
            step=self.step if isinstance(self.step, str) else positive_number("step", self.step),
            horizon=None if self.horizon is None else positive_number("horizon", self.horizon),
            max_norm=None if self.max_norm is None else positive_number("max_norm", self.max_norm),
        )

    def _new_learner(self, plan: Plan) -> DescentLearner:
        limited = plan.has_theorem and plan.max_norm is None
        return DescentLearner(Inputs(self.standardize, self.kernel, self.seed, limited), plan)
