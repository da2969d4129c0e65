"""Several bytes of text at once. Bounds are not checked, and Python cannot call anything here."""

import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from unflip_records.jit import inlined

WORD_BYTES, SPAN_BYTES = 8, 64

_WORD, _SPAN = ir.IntType(8 * WORD_BYTES), ir.VectorType(ir.IntType(8), SPAN_BYTES)
_INDEX = ir.IntType(32)
_IS_LITTLE_ENDIAN = sys.byteorder == "little"


def _load(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    address = builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())
    return builder.load(address, align=1, typ=kind)


def _word_at(_: Any, text: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = _load(context, builder, signature, values, _WORD)
        return word if _IS_LITTLE_ENDIAN else builder.bswap(word)

    return types.uint64(text, types.intp), emit


def _places_in(_: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def spread(byte: Any) -> Any:
            first = builder.insert_element(_SPAN(None), byte, _INDEX(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, SPAN_BYTES)(None))

        above = builder.sub(_load(context, builder, signature, values, _SPAN), spread(values[2]))
        is_in = builder.icmp_unsigned("<=", above, spread(builder.sub(values[3], values[2])))
        bits = builder.bitcast(is_in, _WORD)
        return bits if _IS_LITTLE_ENDIAN else builder.bitreverse(bits)

    return types.uint64(text, types.intp, types.uint8, types.uint8), emit


def _lowest_bit(_: Any, word: Any) -> Any:
    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


def _either(_: Any, condition: Any, first: Any, second: Any) -> Any:
    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return first(types.boolean, first, first), emit


# `first if condition else second`, which the compiler may not turn into a branch.
either = cast(Callable[[Any, Any, Any], Any], intrinsic(_either))
# The `WORD_BYTES` from `at` on as one unsigned integer, the first in the lowest bits.
word_at = cast(Callable[[Any, int], Any], intrinsic(_word_at))
# A bit for each of the `SPAN_BYTES` from `at` on that is from `low` to `high`, the first lowest.
places_in = cast(Callable[[Any, int, int, int], Any], intrinsic(_places_in))
# The place of the lowest bit that is set, or 64.
lowest_bit = cast(Callable[[Any], int], intrinsic(_lowest_bit))


@inlined
def places_of(text: Any, at: int, byte: int) -> Any:
    return places_in(text, at, byte, byte)


@inlined
def lowest_bits(count: int) -> np.uint64:
    """So many bits set, or all of them."""
    return ~np.uint64(0) if count >= SPAN_BYTES else ~(~np.uint64(0) << np.uint64(count))
