"""What it takes to write a step in LLVM's instructions, where Numba has no word for it."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

INDEX = ir.IntType(32)


def built_in(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba calls `definition` with the arguments' types, to get a signature and an `emit`."""
    return intrinsic(definition)


def address(context: Any, builder: Any, array_type: Any, array: Any, start: Any, kind: Any) -> Any:
    """Of a value of `kind` at `start`, counting through a C-ordered array as if it were flat."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), kind.as_pointer())


def run_at(context: Any, builder: Any, array_type: Any, values: Any, count: int) -> tuple[Any, Any]:
    """The address of `count` elements, and their vector. `values` begins with array and start."""
    kind = ir.VectorType(context.get_data_type(array_type.dtype), count)
    where = address(context, builder, array_type, values[0], values[1], kind)
    return where, builder.load(where, align=1, typ=kind)


def vector_of(builder: Any, values: Any) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), None)
    for place, value in enumerate(values):
        vector = builder.insert_element(vector, value, INDEX(place))
    return vector


def spread(builder: Any, value: Any, count: int) -> Any:
    """A vector of `count` copies."""
    first = vector_of(builder, [value])
    return builder.shuffle_vector(first, first, ir.VectorType(INDEX, count)(None))


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)
