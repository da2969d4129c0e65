"""Steps on neighbouring elements of a C-ordered array, which Numba would take one by one.

A step counts through the array as if it were flat, and checks no bounds. Python cannot call one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

WORD = 64  # bits, each of which answers for one element. The lowest is for the first
_CACHE_LINE = 64  # bytes


def aligned_zeros(shape: tuple[int, ...], kind: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two. For Python to call."""
    memory = np.zeros(math.prod(shape) * np.dtype(kind).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, kind, memory, -memory.ctypes.data % _CACHE_LINE)


def _built_in(definition: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(definition)


def _run(context: Any, builder: Any, kind: Any, values: Any, count: int) -> tuple[Any, Any]:
    """The address of `count` elements, and their vector. `values` begins with array and start."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    data = context.make_array(kind)(context, builder, values[0]).data
    address = builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())
    return address, builder.load(address, align=1, typ=vector)


def _vector(builder: Any, values: Any) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), None)
    for place, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(place))
    return vector


@_built_in
def add_pair(_: Any, array: Any, start: Any, first: Any, second: Any) -> Any:
    """Add to the float at `start`, and to the next."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, pair = _run(context, builder, array, values, 2)
        builder.store(builder.fadd(pair, _vector(builder, values[2:])), address, align=1)

    return types.none(array, types.intp, array.dtype, array.dtype), emit


def multiple_adder(count: int) -> Callable[..., Any]:
    """A step that adds `factor` times the first `count` floats of `source` to those of `target`."""

    def definition(_: Any, target: Any, source: Any, factor: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            start = context.get_constant(types.intp, 0)
            address, sums = _run(context, builder, target, (values[0], start), count)
            _, run = _run(context, builder, source, (values[1], start), count)
            products = builder.fmul(_vector(builder, [values[2]] * count), run)
            builder.store(builder.fadd(sums, products), address, align=1)

        return types.none(target, source, source.dtype), emit

    return _built_in(definition)


def _comparison(compare: Callable[..., Any], sign: str) -> Callable[..., Any]:
    def definition(_: Any, array: Any, start: Any, limit: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            _, run = _run(context, builder, array, values, WORD)
            answers = compare(builder, sign, run, _vector(builder, [values[2]] * WORD))
            return builder.bitcast(answers, ir.IntType(WORD))

        return types.int64(array, types.intp, array.dtype), emit

    return _built_in(definition)


# Which of the `WORD` floats from `start` on are above `limit`, or below. With a NaN on either
# side, the answer is below.
bits_above = _comparison(ir.IRBuilder.fcmp_ordered, ">")
bits_below = _comparison(ir.IRBuilder.fcmp_unordered, "<")


@_built_in
def bits_missing(_: Any, array: Any, start: Any) -> Any:
    """Which of the `WORD` floats from `start` on are NaN."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _, run = _run(context, builder, array, values, WORD)
        return builder.bitcast(builder.fcmp_unordered("uno", run, run), ir.IntType(WORD))

    return types.int64(array, types.intp), emit


@_built_in
def push_bits(_: Any, array: Any, start: Any, bits: Any) -> Any:
    """Double each of the `WORD` integers from `start` on, and add its bit."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, run = _run(context, builder, array, values, WORD)
        ones = builder.zext(
            builder.bitcast(values[2], ir.VectorType(ir.IntType(1), WORD)), run.type
        )
        builder.store(builder.add(builder.add(run, run), ones), address, align=1)

    return types.none(array, types.intp, types.int64), emit


@_built_in
def count_bits(_: Any, bits: Any) -> Any:
    """How many are 1."""
    return types.int64(types.int64), lambda _c, builder, _s, values: builder.ctpop(values[0])
