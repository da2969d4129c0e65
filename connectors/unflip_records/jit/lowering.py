"""From Python to LLVM's code with fewer look-ups and fewer instructions, and the same meaning."""

import operator
from collections import Counter
from typing import Any

from numba.core import ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

_SIGNATURES: dict[tuple[Any, ...], Any] = {}


class OperatorCache:
    """A typing context that types each operator once for each mix of operands."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if getattr(getattr(function, "typing_key", None), "__module__", None) != "_operator":
            return self._context.resolve_function_type(function, arguments, keywords)
        key = function, *arguments
        if key not in _SIGNATURES:
            _SIGNATURES[key] = self._context.resolve_function_type(function, arguments, keywords)
        return _SIGNATURES[key]


class _Lower(Lower):
    def _find_singly_assigned_variable(self) -> None:
        """What only the first block assigns stays off the stack, from which each use of one
        array would load a whole tuple of them."""
        super()._find_singly_assigned_variable()
        assigned = Counter(
            it.target.name for block in self.blocks.values() for it in block.find_insts(ir.Assign)
        )
        first = self.blocks[min(self.blocks)].find_insts(ir.Assign)
        self._fixed = {it.target.name: None for it in first if assigned[it.target.name] == 1}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._fixed:
            self._fixed[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self._fixed[name] if name in self._fixed else super().loadvar(name)

    def lower_binop(self, result_type: Any, expression: Any, function: Any) -> Any:
        """Numba types each operation four times, three of them to find constant exponents."""
        if function in (operator.pow, operator.ipow):
            return super().lower_binop(result_type, expression, function)
        context, signature = self.context, self.fndesc.calltypes[expression]
        operands = [
            context.cast(self.builder, self.loadvar(it.name), self.typeof(it.name), wanted)
            for it, wanted in zip((expression.lhs, expression.rhs), signature.args, strict=True)
        ]
        kind = context.typing_context.resolve_value_type(function)
        typed = context.typing_context.resolve_function_type(kind, signature.args, {})
        result = context.get_function(kind, typed)(self.builder, operands)
        return context.cast(self.builder, result, signature.return_type, result_type)


@register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(NativeLowering):
    _name = "unflip_lowering"
    lowering_class = _Lower
