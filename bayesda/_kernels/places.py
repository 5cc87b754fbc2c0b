"""Sixty-four places in a walk at a time, as ``uint16``. See ``lanes``."""

import functools
from typing import Any

from llvmlite import ir
from numba import types

from bayesda._kernels.lanes import address, intrinsic

WIDTH = 64

_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.IntType(16), WIDTH)


def _spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    blank = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(blank, value, _I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_I32, WIDTH), None))


def _repeated(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return _spread(builder, builder.trunc(value, _VECTOR.element))


@intrinsic
def between(_: Any, array: Any, starts: Any, ends: Any, place: Any) -> Any:
    """A bit for each range, from two offsets on, that holds a place. A range may wrap round."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = (address(context, builder, array, args[0], at) for at in args[1:3])
        start, end = (
            builder.load(builder.bitcast(x, _VECTOR.as_pointer()), align=2) for x in pointers
        )
        x = _repeated(builder, args[3])
        orders = [
            builder.icmp_unsigned(">", *pair) for pair in ((x, start), (x, end), (start, end))
        ]
        return builder.bitcast(functools.reduce(builder.xor, orders), ir.IntType(WIDTH))

    return types.int64(array, types.intp, types.intp, types.intp), emit


@intrinsic
def shift(_: Any, array: Any, offset: Any, edges: Any, amounts: Any) -> Any:
    """Add one of three amounts to each place that is in one of three neighbouring stretches."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(address(context, builder, array, *args[:2]), _VECTOR.as_pointer())
        x, change = builder.load(start, align=2), ir.Constant(_VECTOR, None)
        for k in range(4):
            edge = _repeated(builder, builder.extract_value(args[2], k))
            amount = (
                _repeated(builder, builder.extract_value(args[3], k))
                if k < 3
                else ir.Constant(_VECTOR, None)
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
        start = builder.bitcast(address(context, builder, array, *args[:2]), _VECTOR.as_pointer())
        low, high = (_repeated(builder, builder.extract_value(args[2], k)) for k in range(2))
        beyond = builder.sub(builder.load(start, align=2), low)
        inside = builder.icmp_unsigned("<", beyond, builder.sub(high, low))
        doubles = ir.VectorType(ir.DoubleType(), WIDTH)
        at = builder.bitcast(address(context, builder, values, *args[3:5]), doubles.as_pointer())
        x = builder.load(at, align=8)
        moved = builder.fadd(x, _spread(builder, args[5]))
        builder.store(builder.select(inside, moved, x), at, align=8)

    return types.void(array, types.intp, ends, values, types.intp, types.float64), emit
