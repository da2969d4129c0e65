"""These names have moved. This module goes once its last callers follow them."""

from unflip.learners.nmld.learner import SetLearner as _SetLearner  # noqa: E402, I001, RUF100  # moved

SetLearner = _SetLearner  # moved
