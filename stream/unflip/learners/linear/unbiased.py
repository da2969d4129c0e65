"""The paper's first approach: an unbiased estimate of the loss on the true label."""

from unflip.learners.linear.gradient import GradientClassifier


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
