"""Settings of the whole process, which only a program and never a library may change."""

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_process() -> None:
    # The engine has its own threads, and idle BLAS threads would spin on the cores they need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Numba makes a great many objects
    # Every block needs the same few megabytes. Handing them back each time costs page faults.
    with suppress(AttributeError, OSError):  # not glibc
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 96 << 20)


@contextmanager
def importing_engine() -> Iterator[None]:
    """Imports make no garbage. Numba takes in SciPy only to check its version, and YAML only to
    read a file of settings, so it is told that they are not installed."""
    unwanted = {"scipy"} if os.path.exists(".numba_config.yaml") else {"scipy", "yaml"}
    hidden: dict[str, Any] = dict.fromkeys(unwanted - sys.modules.keys())
    sys.modules.update(hidden)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
