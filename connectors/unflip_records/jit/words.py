"""Steps on bytes and machine words that Numba cannot spell. Python cannot call anything here."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _DOUBLE_WORD = ir.IntType(64), ir.IntType(128)


def _copy_bytes(_: Any, source: Any, begin: Any, length: Any, target: Any, at: Any) -> Any:
    """Between contiguous arrays of bytes. The spans may overlap. Bounds are not checked."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        def address(kind: Any, array: Any, index: Any) -> Any:
            return builder.gep(context.make_array(kind)(context, builder, array).data, [index])

        ends = address(target, *values[3:]), address(source, *values[:2])
        cgutils.raw_memmove(builder, *ends, values[2], 1)

    if source.layout == target.layout == "C" and source.dtype == target.dtype == types.uint8:
        return types.none(source, types.intp, types.intp, target, types.intp), emit
    return None


def _high_product(_: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of the product of two unsigned words."""

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, _DOUBLE_WORD) for value in values))
        return builder.trunc(builder.lshr(product, _DOUBLE_WORD(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), emit


copy_bytes = cast(Callable[[Any, Any, Any, Any, Any], None], intrinsic(_copy_bytes))
high_product = cast(Callable[[Any, Any], Any], intrinsic(_high_product))
