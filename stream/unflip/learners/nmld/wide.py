"""These names have moved. This module goes once its last callers follow them."""

from unflip.learners.nmld.linear import MOST_WEIGHTS as _MOST_WEIGHTS  # noqa: E402, I001, RUF100  # moved

MOST_WEIGHTS = _MOST_WEIGHTS  # moved
from unflip.learners.nmld.linear import most_slots as _most_slots  # noqa: E402, I001, RUF100  # moved

most_slots = _most_slots  # moved
