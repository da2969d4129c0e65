"""The default binary classifier."""

from collections.abc import Sequence
from typing import Any

from unflip.learners.classifier import BinaryClassifier
from unflip.learners.linear.experts import Experts
from unflip.learners.linear.inputs import Inputs
from unflip.learners.settings import Noise, given_rates, threshold_of
from unflip.learners.trees.learner import ForestLearner
from unflip.schema import Schema


class AutoClassifier(BinaryClassifier):
    """Learns from noisy labels with no rates and no tuning, and follows drift.

    It standardises the features, mixes four Bayesian logistic models that range from steady to
    quick with a forest of boosted trees, and models the flips between the true label and the seen
    one.

    Parameters
    ----------
    noise
        "auto" to estimate the flip rates, or `(rho_pos, rho_neg)`: the chance that a true positive
        arrives as a negative, and the reverse. With `("auto", 0)` only the first is estimated.
    utility
        What decisions should be good at: "accuracy", "am" (the mean of the true positive and true
        negative rates), or "cost:FP,FN".
    kernel
        "linear", or "rbf" for the Gaussian kernel through random Fourier features.
    seed
        Draws the kernel's features, and the rows and columns that each tree sees.
    categorical
        Fields whose values are categories, even where they are numbers.
    classes
        Your own `(negative, positive)` labels, such as `("no", "yes")` or `(-1, 1)`. Predictions
        are then given in them, and not as False and True.
    schema
        How whole events are read, with their label and id. `unflip.load` gives it.
    trees
        "auto" lets the forest sleep while it earns nothing, "on" keeps it at work, and "off" is
        the linear learner.

    Examples
    --------
    A third of the true positives arrive as negatives, and the model is not told.

    >>> import random
    >>> from river import datasets
    >>> from unflip import AutoClassifier
    >>> model, flips, right = AutoClassifier(), random.Random(0), 0
    >>> for x, y in datasets.Phishing():
    ...     right += model.predict_one(x) == y
    ...     model.learn_one(x, y and flips.random() > 1 / 3)
    >>> print(f"accuracy {right / 1250:.2f}, rho_pos {model.rates.rho_pos:.1f}")
    accuracy 0.89, rho_pos 0.3
    """

    learner: ForestLearner

    def __init__(
        self,
        noise: Noise = "auto",
        utility: str = "accuracy",
        kernel: str = "linear",
        seed: int = 0,
        categorical: Sequence[str] | None = None,
        classes: tuple[Any, Any] | None = None,
        schema: Schema | None = None,
        trees: str = "auto",
    ) -> None:
        self.noise = noise
        self.utility = utility
        self.kernel = kernel
        self.seed = seed
        self._read_as(categorical, classes, schema)
        inputs = Inputs(standardize=True, kernel_name=kernel, seed=seed, limited=False)
        experts = Experts(given_rates(noise), threshold_of(utility))
        self.learner = ForestLearner(inputs, experts, trees, int(seed))
        self.trees = trees

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "trees":
            self.learner.set_trees(value)
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {*super()._mutable_attributes, "trees"}
