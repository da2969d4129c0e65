"""The paper's second approach: label-dependent costs."""

from unflip.learners.linear.gradient import GradientClassifier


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
