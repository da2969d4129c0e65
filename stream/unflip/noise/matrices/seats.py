"""These names have moved. This module goes once its last callers follow them."""

from unflip.noise.matrices.memory import MAX_LABELLERS as _MAX_LABELLERS  # noqa: E402, I001, RUF100  # moved

MAX_LABELLERS = _MAX_LABELLERS  # moved
