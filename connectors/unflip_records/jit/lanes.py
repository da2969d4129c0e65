"""Four floats that compiled code handles as one value, with one instruction per operation.

Numba's own vectoriser gives up on loops as short as a row of features, and needs leave to reorder
sums. `Lanes` take the arithmetic operators, mix with floats, and round alike on every processor.
Python cannot call anything here.
"""

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from unflip_records.jit.intrinsics import INDEX, address, built_in, call, run_at, spread

LANES = 4
Lanes = Any  # to the type checker; Numba knows them as `_LANES`

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(builder: Any, value: Any) -> Any:
    """`value` itself if it is a vector, and otherwise a copy of it in each lane."""
    return value if value.type == _VECTOR else spread(builder, value, LANES)


@built_in
def load(_: Any, array: Any, start: Any) -> Any:
    """The floats from `start` on, counting through a C-ordered array. Bounds are not checked."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return run_at(context, builder, array, values, LANES)[1]

    return _LANES(array, types.intp), emit


@built_in
def load_first(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Like `load`, but lanes from `count` on are 0, and their memory is not touched."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        limit = _spread(builder, values[2])
        wanted = builder.icmp_signed("<", ir.Constant(limit.type, list(range(LANES))), limit)
        where = address(context, builder, array, values[0], values[1], _VECTOR)
        name = f"llvm.masked.load.v{LANES}f64.p0"
        return call(builder, name, _VECTOR, where, INDEX(8), wanted, _VECTOR(None))

    return _LANES(array, types.intp, types.intp), emit


@built_in
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        where = address(context, builder, array, values[0], values[1], _VECTOR)
        builder.store(values[2], where, align=8)

    return types.none(array, types.intp, _LANES), emit


@built_in
def filled(_: Any, value: Any) -> Any:
    """The same float in each lane."""
    return _LANES(types.float64), lambda _c, builder, _s, values: _spread(builder, values[0])


@built_in
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        a, b, c, d = (builder.extract_element(values[0], INDEX(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))

    return types.float64(_LANES), emit


def _teach(function: Callable[..., Any], operands: int, instruction: Callable[..., Any]) -> None:
    """Let compiled code apply `function` to lanes, or to lanes and a float, lane by lane."""
    mixes = [
        kinds for kinds in product((_LANES, types.float64), repeat=operands) if _LANES in kinds
    ]

    @infer_global(function)
    class Signatures(ConcreteTemplate):
        cases = tuple(_LANES(*kinds) for kinds in mixes)

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        return instruction(builder, *(_spread(builder, value) for value in values))

    for kinds in mixes:
        lower_builtin(function, *kinds)(emit)


_teach(operator.add, 2, ir.IRBuilder.fadd)
_teach(operator.sub, 2, ir.IRBuilder.fsub)
_teach(operator.mul, 2, ir.IRBuilder.fmul)
_teach(operator.truediv, 2, ir.IRBuilder.fdiv)
_teach(math.sqrt, 1, lambda builder, a: call(builder, f"llvm.sqrt.v{LANES}f64", _VECTOR, a))
_teach(math.exp, 1, lambda builder, a: call(builder, f"llvm.exp.v{LANES}f64", _VECTOR, a))
_teach(min, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
