"""The decorators that compile every hot loop with the same settings."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without Numba's runtime, whose atomic reference
# counts on every array passed to a step would halve a scanner's speed.
_COMMON = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz"}


def _compile(function: F, **options: Any) -> F:
    options = {**_COMMON, "nogil": True, **options}
    try:
        return cast(F, njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(F, njit(**options)(function))


def compiled(function: F) -> F:
    """Compile a loop that Python calls. It is cached on disk and runs without the GIL."""
    return _compile(function)


def vectorised(function: F) -> F:
    """Like `compiled`, and let the compiler reorder floating-point sums."""
    return _compile(function, fastmath=_REORDERED)


def inlined(function: F) -> F:
    """Compile a small step into the compiled loops that call it. Python cannot call it."""
    options: dict[str, Any] = {**_COMMON, "forceinline": True, "no_cpython_wrapper": True}
    return cast(F, njit(**options)(function))
