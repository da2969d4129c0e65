"""The products of one row with several others at once. Python cannot call these steps."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from unflip_records.jit.intrinsics import INDEX, built_in, run_at, spread
from unflip_records.jit.vectors import WORD

RUN = 16  # floats that `run_products` takes at a time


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


@built_in
def run_products(_: Any, row: Any, matrix: Any, starts: Any) -> Any:
    """The products of `row` with the floats of a flat `matrix` from each of `starts` on.

    Only the row's whole runs of `RUN` count. The order of the sums is fixed, so they round alike
    on every processor.
    """
    result = types.UniTuple(row.dtype, len(starts))

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        zeros = ir.VectorType(context.get_data_type(row.dtype), RUN)(None)
        totals = [cgutils.alloca_once_value(builder, zeros) for _ in starts]
        width = builder.extract_value(context.make_array(row)(context, builder, given[0]).shape, 0)
        with cgutils.for_range(builder, builder.udiv(width, width.type(RUN))) as loop:
            column = builder.mul(loop.index, width.type(RUN))
            _, ours = run_at(context, builder, row, (given[0], column), RUN)
            for total, start in zip(totals, cgutils.unpack_tuple(builder, given[2]), strict=True):
                place = given[1], builder.add(start, column)
                products = builder.fmul(ours, run_at(context, builder, matrix, place, RUN)[1])
                builder.store(builder.fadd(builder.load(total), products), total)
        sums = [_sum_by_halves(builder, builder.load(total)) for total in totals]
        return context.make_tuple(builder, result, sums)

    return result(row, matrix, starts), emit


def _sum_by_halves(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        places = (ir.VectorType(INDEX, half)(list(range(at, at + half))) for at in (0, half))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, it) for it in places))
    return builder.extract_element(vector, INDEX(0))
