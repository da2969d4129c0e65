"""The decorators that compile loops with Numba. No other package imports Numba."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

from numba import njit, typeof
from numba.core import event
from numba.extending import is_jitted, register_jitable

from unflip_records.jit.cache import SourceCache

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without Numba's runtime, whose atomic reference
# counts on every array passed to a step would halve a scanner's speed.
_COMMON: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz"}
_MACHINE_CODE: dict[Callable[..., Any], Callable[..., Any]] = {}


def _compile(function: F, **options: Any) -> F:
    loop: Any = njit(nogil=True, **_COMMON, **options)(function)
    if is_jitted(loop):  # It stays Python under NUMBA_DISABLE_JIT.
        with suppress(RuntimeError):  # Neither the install nor the user's cache is writable.
            loop._cache = SourceCache(function)
    return cast(F, loop)


def compiled(function: F) -> F:
    """Compile a loop that Python calls. It is cached on disk and runs without the GIL."""
    return _compile(function)


def vectorised(function: F) -> F:
    """Like `compiled`, and let the compiler reorder floating-point sums."""
    return _compile(function, fastmath=_REORDERED)


def inlined(function: F) -> F:
    """Compile a small step into the compiled loops that call it. To Python it stays Python.

    A step is compiled for each mix of argument types. So callers pass a narrow integer as `x + 0`,
    which widens it to 64 bits.
    """
    register_jitable(**_COMMON, forceinline=True)(function)
    return function


def bound(call: partial[None]) -> Callable[[], None]:
    """Return `call` without Numba's check of its arguments' types, which must never change."""
    loop: Any = call.func
    if loop not in _MACHINE_CODE:
        _MACHINE_CODE[loop] = loop.compile(tuple(typeof(argument) for argument in call.args))
    return partial(_MACHINE_CODE[loop], *call.args)


class _CompileListener(event.Listener):
    """Calls a function whenever Numba starts to compile."""

    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify = notify

    def on_start(self, _: object) -> None:
        self._notify()

    def on_end(self, _: object) -> None:
        """Numba requires this method."""


def on_first_compile(notify: Callable[[], None]) -> None:
    """Call `notify` once, if this process finds a loop that is not in the cache."""
    event.register("numba:compile", _CompileListener(lru_cache(notify)))
