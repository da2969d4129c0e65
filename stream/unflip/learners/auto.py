"""These names have moved. This module goes once its last callers follow them."""

from unflip.learners.classifier import AutoClassifier as _AutoClassifier  # noqa: E402, I001, RUF100  # moved

AutoClassifier = _AutoClassifier  # moved
