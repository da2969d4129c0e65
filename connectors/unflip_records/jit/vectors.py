"""Steps on neighbouring elements of a C-ordered array, which Numba would take one by one.

A step counts through the array as if it were flat, and checks no bounds. Python cannot call one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from unflip_records.jit.intrinsics import built_in, run_at, spread, vector_of

WORD = 64  # bits, each of which answers for one element. The lowest is for the first


@built_in
def add_pair(_: Any, array: Any, start: Any, first: Any, second: Any) -> Any:
    """Add to the float at `start`, and to the next."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, pair = run_at(context, builder, array, values, 2)
        builder.store(builder.fadd(pair, vector_of(builder, values[2:])), address, align=1)

    return types.none(array, types.intp, array.dtype, array.dtype), emit


def multiple_adder(count: int) -> Callable[..., Any]:
    """A step that adds `factor` times the first `count` floats of `source` to those of `target`."""

    def definition(_: Any, target: Any, source: Any, factor: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            start = context.get_constant(types.intp, 0)
            address, sums = run_at(context, builder, target, (values[0], start), count)
            _, run = run_at(context, builder, source, (values[1], start), count)
            products = builder.fmul(spread(builder, values[2], count), run)
            builder.store(builder.fadd(sums, products), address, align=1)

        return types.none(target, source, source.dtype), emit

    return built_in(definition)


def _comparison(compare: Callable[..., Any], sign: str, count: int = WORD) -> Callable[..., Any]:
    def definition(_: Any, array: Any, start: Any, limit: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            _, run = run_at(context, builder, array, values, count)
            answers = compare(builder, sign, run, spread(builder, values[2], count))
            return builder.zext(builder.bitcast(answers, ir.IntType(count)), ir.IntType(WORD))

        return types.int64(array, types.intp, array.dtype), emit

    return built_in(definition)


# Which of the `WORD` floats from `start` on are above `limit`, or below. With a NaN on either
# side, the answer is below.
bits_above = _comparison(ir.IRBuilder.fcmp_ordered, ">")
bits_below = _comparison(ir.IRBuilder.fcmp_unordered, "<")
sixteen_at_most = _comparison(ir.IRBuilder.fcmp_ordered, "<=", 16)  # the same for 16 floats


@built_in
def bits_missing(_: Any, array: Any, start: Any) -> Any:
    """Which of the `WORD` floats from `start` on are NaN."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _, run = run_at(context, builder, array, values, WORD)
        return builder.bitcast(builder.fcmp_unordered("uno", run, run), ir.IntType(WORD))

    return types.int64(array, types.intp), emit


@built_in
def push_bits(_: Any, array: Any, start: Any, bits: Any) -> Any:
    """Double each of the `WORD` integers from `start` on, and add its bit."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, run = run_at(context, builder, array, values, WORD)
        ones = builder.zext(
            builder.bitcast(values[2], ir.VectorType(ir.IntType(1), WORD)), run.type
        )
        builder.store(builder.add(builder.add(run, run), ones), address, align=1)

    return types.none(array, types.intp, types.int64), emit
