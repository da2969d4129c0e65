"""Keeping BLAS to one thread."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()  # Finding the loaded libraries takes milliseconds.


def one_blas_thread() -> AbstractContextManager[object]:
    """More threads only slow small products down, and their number would change the rounding."""
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit
