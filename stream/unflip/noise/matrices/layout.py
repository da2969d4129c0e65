"""These names have moved. This module goes once its last callers follow them."""

from unflip.tables import chosen as _chosen  # noqa: E402, I001, RUF100  # moved

chosen = _chosen  # moved
from unflip.tables import resized as _resized  # noqa: E402, I001, RUF100  # moved

resized = _resized  # moved
from unflip.tables import spread as _spread  # noqa: E402, I001, RUF100  # moved

spread = _spread  # moved
from unflip.state import with_gains as _with_gains  # noqa: E402, I001, RUF100  # moved

summed = _with_gains  # moved
