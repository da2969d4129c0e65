"""These names have moved. This module goes once its last callers follow them."""

from unflip.learners.linear.classifiers import UnbiasedClassifier as _UnbiasedClassifier  # noqa: E402, I001, RUF100  # moved

UnbiasedClassifier = _UnbiasedClassifier  # moved
