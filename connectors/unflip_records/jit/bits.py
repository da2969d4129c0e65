"""Steps on bits, bytes and machine words. They check no bounds, and Python cannot call them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from unflip_records.jit import inlined
from unflip_records.jit.intrinsics import INDEX, address, built_in, call, run_at, spread

WORD_BYTES, SPAN_BYTES = 8, 64

_LINE_FLOATS, _PAGE_FLOATS = 8, 512
_BYTE, _WORD, _DOUBLE_WORD = ir.IntType(8), ir.IntType(64), ir.IntType(128)


@built_in
def word_at(_: Any, text: Any, at: Any) -> Any:
    """The `WORD_BYTES` from `at` on as one unsigned integer, the first in the lowest bits."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(run_at(context, builder, text, values, WORD_BYTES)[1], _WORD)

    return types.uint64(text, types.intp), emit


@built_in
def places_in(_: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    """A bit for each of the `SPAN_BYTES` from `at` on that is from `low` to `high`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _, span = run_at(context, builder, text, values, SPAN_BYTES)
        above = builder.sub(span, spread(builder, values[2], SPAN_BYTES))
        width = spread(builder, builder.sub(values[3], values[2]), SPAN_BYTES)
        return builder.bitcast(builder.icmp_unsigned("<=", above, width), _WORD)

    return types.uint64(text, types.intp, types.uint8, types.uint8), emit


@inlined
def places_of(text: Any, at: int, byte: int) -> Any:
    return places_in(text, at, byte, byte)


@built_in
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest bit that is set, or 64."""

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.uint64), emit


@inlined
def lowest_bits(count: int) -> np.uint64:
    """So many bits set, or all of them."""
    return ~np.uint64(0) if count >= SPAN_BYTES else ~(~np.uint64(0) << np.uint64(count))


@built_in
def count_bits(_: Any, bits: Any) -> Any:
    """How many are set."""
    return types.int64(types.int64), lambda _c, builder, _s, values: builder.ctpop(values[0])


@built_in
def high_product(_: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of the product of two unsigned words."""

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, _DOUBLE_WORD) for value in values))
        return builder.trunc(builder.lshr(product, _DOUBLE_WORD(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), emit


@built_in
def either(_: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, which the compiler may not turn into a branch."""

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return first(types.boolean, first, first), emit


@built_in
def copy_bytes(_: Any, source: Any, begin: Any, length: Any, target: Any, at: Any) -> Any:
    """Between contiguous arrays of bytes. The spans may overlap."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        to = address(context, builder, target, values[3], values[4], _BYTE)
        origin = address(context, builder, source, values[0], values[1], _BYTE)
        cgutils.raw_memmove(builder, to, origin, values[2], 1)

    if source.layout == target.layout == "C" and source.dtype == target.dtype == types.uint8:
        return types.none(source, types.intp, types.intp, target, types.intp), emit
    return None


@built_in
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the processor's cache."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        where = address(context, builder, array, values[0], values[1], _BYTE)
        manner = map(INDEX, (0, 3, 1))  # to read, to keep, as data
        call(builder, "llvm.prefetch.p0", ir.VoidType(), where, *manner)

    return types.void(array, types.intp), emit


@inlined
def prefetch_row(matrix: Any, row: int) -> None:
    """For a walk down a C-ordered matrix of floats: fetch what lies a page after this row."""
    width = matrix.shape[1]
    for at in range(row * width, (row + 1) * width, _LINE_FLOATS):
        prefetch(matrix, at + _PAGE_FLOATS)
