"""Settings of the whole process, which only a program and never a library may change."""

import ctypes
import gc
import os
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_process() -> None:
    """Set BLAS's threads, the garbage collector and the allocator for long runs over blocks."""
    # The engine has its own threads, and idle BLAS threads would spin on the cores they need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(400_000)  # more objects than Numba makes at the start
    # Every block needs the same few megabytes. Handing them back each time costs page faults.
    with suppress(AttributeError, OSError):  # not glibc
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 96 << 20)
