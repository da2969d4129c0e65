"""Settings of the whole process, which only a program and never a library may change."""

import atexit
import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_SELDOM_USED_BY_NUMBA = "yaml", "importlib.metadata", "numba.experimental"


def tune_process() -> None:
    # The engine has its own threads, and idle BLAS threads would spin on the cores they need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Numba makes a great many objects
    # Every block needs the same few megabytes. Handing them back each time costs page faults.
    with suppress(AttributeError, OSError):  # not glibc
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 96 << 20)


class _Deferred(ModuleType):
    """Stands in for a module until something in it is asked for."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


@contextmanager
def importing_engine() -> Iterator[None]:
    """Without looking for garbage, of which imports make none, and without what Numba can spare."""
    stand_ins: dict[str, Any] = {name: _Deferred(name) for name in _SELDOM_USED_BY_NUMBA}
    stand_ins["scipy"] = None  # as if not installed: Numba only checks its version
    stand_ins = {name: it for name, it in stand_ins.items() if name not in sys.modules}
    sys.modules.update(stand_ins)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name) is stand_in:
                sys.modules.pop(name, None)


@contextmanager
def leaving_at_once() -> Iterator[None]:
    """After `sys.exit`, the last thread and the exit handlers, skip freeing each object."""
    status = None

    @atexit.register  # the first, and so the last to run
    def leave() -> None:
        with suppress(AttributeError, OSError, ValueError):  # Python's own exit reports these.
            sys.stdout.flush()
            sys.stderr.flush()
            if isinstance(status, int):
                os._exit(status)

    try:
        yield
    except SystemExit as ended:
        status = ended.code
        raise
