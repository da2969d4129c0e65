"""These names have moved. This module goes once its last callers follow them."""

from unflip.learners.classes.softmax import most_slots as _most_slots  # noqa: E402, I001, RUF100  # moved

most_slots = _most_slots  # moved
