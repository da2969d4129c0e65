"""Numba's compiler, less the work that loops and steps do not need."""

from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import AnnotateTypes, IRLegalization, NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from unflip_records.jit.lowering import Lowering, OperatorCache

# These fuse expressions of whole arrays, free what variables hold, and annotate the source.
_NEEDLESS_PASSES = {NopythonRewrites, IRLegalization, AnnotateTypes}
_STEPS: dict[tuple[Any, ...], Any] = {}


class _LoopLibrary(JITCodeLibrary):
    """Optimised once, with its steps. Where sums may be reordered, the rounding depends on the
    optimiser's passes, so such code gets all of Numba's."""

    reorders = False

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        if self.reorders:
            super()._optimize_functions(module)


class _StepLibrary(_LoopLibrary):
    """Only ever linked into loops, so it has no machine code of its own."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        if self.reorders:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LoopCompiler(Compiler):
    library_class = _LoopLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), function.__qualname__)
        state.library.reorders = bool(state.flags.fastmath)
        state.library.enable_object_caching()
        state.typingctx = OperatorCache(state.typingctx)
        state.targetctx = state.targetctx.subtarget(typing_context=state.typingctx)
        return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        has_closure = any(isinstance(it, CodeType) for it in self.state.func_id.code.co_consts)
        pipeline.passes = [
            (Lowering if stage is NativeLowering else stage, description)
            for stage, description in pipeline.passes
            if stage not in _NEEDLESS_PASSES and (has_closure or stage is not InlineClosureLikes)
        ]
        pipeline.finalize()
        return [pipeline]


class StepCompiler(LoopCompiler):
    library_class = _StepLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """Numba would compile a step once for the loops that call it, and again for the steps."""
        key = function, self.state.args, self.state.flags.get_mangle_string()
        if key not in _STEPS:  # A result with timings cannot be handed out twice.
            _STEPS[key] = super().compile_extra(function)._replace(metadata=None)
        return _STEPS[key]
