"""The default River classifier for label sets."""

from unflip.learners.label_sets.learner import StackedSetLearner
from unflip.learners.nmld.minibatch import MiniBatchNMLD


class MultiLabelClassifier(MiniBatchNMLD):
    """Learns sets of tags of which some are missing, extra or garbled, each at its own rate.

    It stacks NMLD with logistic models for each tag, with neighbours, and with a model of any
    vectors. Its parameters and methods are those of `MiniBatchNMLD`.

    Examples
    --------
    >>> from river import datasets
    >>> from unflip import MultiLabelClassifier
    >>> model = MultiLabelClassifier()
    >>> for x, y in datasets.Yeast().take(500):
    ...     model.learn_one(x, y)
    >>> model.predict_one(x)["Class12"]
    True
    """

    _LEARNER, _READS_VECTORS = StackedSetLearner, True
