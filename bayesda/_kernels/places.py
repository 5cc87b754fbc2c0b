"""Sixty-four places in a walk at a time, as ``uint16``. See ``shorts``."""

import functools
from typing import Any

from llvmlite import ir
from numba import types

from bayesda._kernels.lanes import address, intrinsic
from bayesda._kernels.shorts import VECTOR, WIDTH, as_vector, inside, spread


@intrinsic
def between(_: Any, array: Any, starts: Any, ends: Any, place: Any) -> Any:
    """A bit for each range, from two offsets on, that holds a place. A range may wrap round."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = (address(context, builder, array, args[0], at) for at in args[1:3])
        start, end = (
            builder.load(builder.bitcast(x, VECTOR.as_pointer()), align=2) for x in pointers
        )
        x = as_vector(builder, args[3])
        orders = [
            builder.icmp_unsigned(">", *pair) for pair in ((x, start), (x, end), (start, end))
        ]
        return builder.bitcast(functools.reduce(builder.xor, orders), ir.IntType(WIDTH))

    return types.int64(array, types.intp, types.intp, types.intp), emit


@intrinsic
def shift(_: Any, array: Any, offset: Any, edges: Any, amounts: Any) -> Any:
    """Add one of three amounts to each place that is in one of three neighbouring stretches."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(address(context, builder, array, *args[:2]), VECTOR.as_pointer())
        x, change = builder.load(start, align=2), ir.Constant(VECTOR, None)
        for k in range(4):
            edge = as_vector(builder, builder.extract_value(args[2], k))
            amount = (
                as_vector(builder, builder.extract_value(args[3], k))
                if k < 3
                else ir.Constant(VECTOR, None)
            )
            change = builder.select(builder.icmp_unsigned(">=", x, edge), amount, change)
        builder.store(builder.add(x, change), start, align=2)

    return types.void(array, types.intp, edges, amounts), emit


@intrinsic
def add_inside(
    _: Any, array: Any, offset: Any, ends: Any, values: Any, first: Any, amount: Any
) -> Any:
    """Add an amount to each of 64 doubles whose place is between two ends."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(address(context, builder, array, *args[:2]), VECTOR.as_pointer())
        low, high = (as_vector(builder, builder.extract_value(args[2], k)) for k in range(2))
        chosen = inside(builder, builder.load(start, align=2), low, high)
        doubles = ir.VectorType(ir.DoubleType(), WIDTH)
        at = builder.bitcast(address(context, builder, values, *args[3:5]), doubles.as_pointer())
        x = builder.load(at, align=8)
        moved = builder.fadd(x, spread(builder, args[5]))
        builder.store(builder.select(chosen, moved, x), at, align=8)

    return types.void(array, types.intp, ends, values, types.intp, types.float64), emit
