"""What every compiled loop is built with, so that all have the same settings."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without Numba's runtime, whose atomic reference
# counts on every array passed to a step would halve a scanner's speed.
_COMMON: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz"}


class _QuickCache(FunctionCache):
    """Loads without first setting up Numba's compiler, which takes a third of a short run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        return None


def _compile(function: F, **options: Any) -> F:
    dispatcher: Any = njit(**_COMMON, nogil=True, **options)(function)
    with suppress(RuntimeError):  # Neither the install nor the user's cache folder can be written.
        dispatcher._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    return cast(F, dispatcher)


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


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def instructions(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        arguments = [address, *map(cgutils.int32_t, (0, 3, 1))]  # to read, to keep, as data
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, arguments)

    return types.void(array, types.intp), instructions


# In compiled code: start fetching `array[index]` into the processor's cache.
prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
