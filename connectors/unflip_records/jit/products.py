"""The products of one sparse row with `WORD` others at once. Python cannot call this step."""

from typing import Any

from numba import types
from numba.core import cgutils

from unflip_records.jit.intrinsics import built_in, run_at, spread
from unflip_records.jit.vectors import WORD


@built_in
def add_products(_: Any, sums: Any, tile: Any, columns: Any, values: Any) -> Any:
    """Add `values[i] * tile[columns[i], :]` to the `WORD` floats of `sums`, for each i in order.

    The sums stay in registers meanwhile, and round alike on every processor.
    """

    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        zero = context.get_constant(types.intp, 0)
        where, first = run_at(context, builder, sums, (given[0], zero), WORD)
        total = cgutils.alloca_once_value(builder, first)
        places = context.make_array(columns)(context, builder, given[2])
        factors = context.make_array(values)(context, builder, given[3])
        with cgutils.for_range(builder, builder.extract_value(places.shape, 0)) as loop:
            column = builder.load(builder.gep(places.data, [loop.index]))
            factor = builder.load(builder.gep(factors.data, [loop.index]))
            start = builder.mul(column, column.type(WORD))
            _, run = run_at(context, builder, tile, (given[1], start), WORD)
            products = builder.fmul(spread(builder, factor, WORD), run)
            builder.store(builder.fadd(builder.load(total), products), total)
        builder.store(builder.load(total), where, align=1)

    return types.none(sums, tile, columns, values), emit
