"""What every compiled loop is built with. Only this package touches Numba and its internals."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

from numba import typeof
from numba.core import config, event
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from unflip_records.jit.cache import SourceCache, fingerprint
from unflip_records.jit.compilers import LoopCompiler, StepCompiler

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without Numba's runtime, whose atomic reference
# counts on every array passed to a step would halve a scanner's speed.
_COMMON: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz"}
_MACHINE_CODE: dict[Callable[..., Any], Callable[..., Any]] = {}
_NEW_STEPS: list[Callable[..., Any]] = []  # that Numba is told of when it next compiles


class _Loop(CPUDispatcher):
    """Leaves all that it can to its first call, since a job calls few of the loops it imports."""

    _cache: Any

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=LoopCompiler)
        self._source_stamp = fingerprint(function.__module__)  # the files may change later

    def compile(self, sig: Any) -> Any:
        if not isinstance(self._cache, SourceCache):
            with suppress(RuntimeError):  # Neither the install nor the user's cache is writable.
                self._cache = SourceCache(self.py_func, self._source_stamp)
        return super().compile(sig)

    def _compilation_chain_init_hook(self) -> None:
        """Only the compiler needs Numba's extensions, and it looks for them itself."""


def _compile(function: F, **options: Any) -> F:
    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    options |= {**_COMMON, "nopython": True, "nogil": True}
    return cast(F, _Loop(function, options))


def compiled(function: F) -> F:
    """Compile a loop that Python calls. It is cached on disk and runs without the GIL."""
    return _compile(function)


def vectorised(function: F) -> F:
    """Like `compiled`, and let the compiler reorder floating-point sums."""
    return _compile(function, fastmath=_REORDERED)


def inlined(function: F) -> F:
    """Compile a small step into the compiled loops that call it. To Python it stays Python."""
    _NEW_STEPS.append(function)
    return function


class _OnCompile(event.Listener):
    def __init__(self, act: Callable[[], None]) -> None:
        self._act = act

    def on_start(self, _: object) -> None:
        self._act()

    def on_end(self, _: object) -> None:
        """Nothing is left to do."""


def _register_steps() -> None:
    while _NEW_STEPS:
        register_jitable(**_COMMON, forceinline=True, pipeline_class=StepCompiler)(_NEW_STEPS.pop())


event.register("numba:compile", _OnCompile(_register_steps))


def bound(call: partial[None]) -> Callable[[], None]:
    """`call` without Numba's check of its arguments' types, which must never change."""
    loop: Any = call.func
    if loop not in _MACHINE_CODE:
        _MACHINE_CODE[loop] = loop.compile(tuple(typeof(argument) for argument in call.args))
    return partial(_MACHINE_CODE[loop], *call.args)


def on_first_compile(notify: Callable[[], None]) -> None:
    """Call `notify` once, if this process finds a loop that is not in the cache."""
    event.register("numba:compile", _OnCompile(lru_cache(notify)))
