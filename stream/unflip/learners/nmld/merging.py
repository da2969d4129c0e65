"""These names have moved. This module goes once its last callers follow them."""

from unflip.tables import add_aligned as _add_aligned  # noqa: E402, I001, RUF100  # moved

add_aligned = _add_aligned  # moved
