"""Sixty-four 16-bit integers at a time, in the manner of ``simd_float64``. Sums wrap round."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import models, register_model

from bayesda._kernels.buffers import address
from bayesda._kernels.simd_float64 import Intrinsic, intrinsic

WIDTH = 64
MOST = 2**15 - 1
TILE = 8  # the side of the square that ``transpose`` takes

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
VECTOR = ir.VectorType(_I16, WIDTH)

Values = Sequence[ir.Value]
Typed = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]]


class Int16s(types.Type):
    """Sixty-four small integers, in as many registers as the processor needs."""


_shorts = Int16s("bayesda.shorts")


@register_model(Int16s)
class _ShortsModel(models.PrimitiveModel):
    def __init__(self, manager: models.DataModel, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, VECTOR)


def spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit sixty-four copies of a scalar."""
    blank = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(blank, value, _I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_I32, WIDTH), None))


def as_vector(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit a vector as it is, or copies of an integer's low bits."""
    return x if x.type == VECTOR else spread(builder, builder.trunc(x, _I16))


@intrinsic
def load(_: object, array: types.Array, offset: types.Type) -> Typed:
    """Read sixty-four elements."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Values) -> ir.Value:
        start = builder.bitcast(address(builder, *args), VECTOR.as_pointer())
        return builder.load(start, align=2)

    return _shorts(array, types.intp), emit


@intrinsic
def store(_: object, array: types.Array, offset: types.Type, x: types.Type) -> Typed:
    """Write sixty-four elements."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Values) -> None:
        start = builder.bitcast(address(builder, *args[:2]), VECTOR.as_pointer())
        builder.store(as_vector(builder, args[2]), start, align=2)

    return types.void(array, types.intp, types.unliteral(x)), emit


@intrinsic
def transpose(_: object, array: types.Array, source: types.Type, target: types.Type) -> Typed:
    """Copy a tile within an array, turned over. Each end is an offset and a stride."""
    row = ir.VectorType(_I16, TILE)
    half = TILE // 2
    weaves = [
        ir.VectorType(_I32, TILE)([first + k // 2 + k % 2 * TILE for k in range(TILE)])
        for first in (0, half)
    ]

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Values) -> None:
        def pointers(end: ir.Value) -> list[ir.Value]:
            first, stride = cgutils.unpack_tuple(builder, end)
            offsets = (builder.add(first, builder.mul(stride, _I64(k))) for k in range(TILE))
            starts = (address(builder, args[0], at) for at in offsets)
            return [builder.bitcast(start, row.as_pointer()) for start in starts]

        rows = [builder.load(start, align=2) for start in pointers(args[1])]
        for _round in range(3):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*pair, weave) for pair in pairs for weave in weaves]
        for x, start in zip(rows, pointers(args[2]), strict=True):
            builder.store(x, start, align=2)

    return types.void(array, *[types.UniTuple(types.intp, 2)] * 2), emit


def _function(
    operation: Callable[..., ir.Value], result: types.Type = _shorts, operands: int = 2
) -> Intrinsic:
    """Make an intrinsic of one to three vectors from a function that emits its instructions."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> ir.Value:
        return operation(builder, *(as_vector(builder, x) for x in args))

    def typed(*kinds: types.Type) -> Typed:
        return result(*map(types.unliteral, kinds)), emit

    typers = (lambda _, x: typed(x), lambda _, x, y: typed(x, y), lambda _, x, y, z: typed(x, y, z))
    return intrinsic(typers[operands - 1])


def _least(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    name = f"llvm.vector.reduce.smin.v{WIDTH}i16"
    kind = ir.FunctionType(_I16, [VECTOR])
    reduce = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.sext(builder.call(reduce, [x]), _I64)


def inside(builder: ir.IRBuilder, x: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
    """Emit ``low <= x < high``, unsigned."""
    return builder.icmp_unsigned("<", builder.sub(x, low), builder.sub(high, low))


splat = _function(lambda _, x: x, operands=1)
add, subtract = _function(ir.IRBuilder.add), _function(ir.IRBuilder.sub)
both, differ = _function(ir.IRBuilder.and_), _function(ir.IRBuilder.xor)
minimum = _function(lambda b, x, y: b.select(b.icmp_signed("<", x, y), x, y))
maximum = _function(lambda b, x, y: b.select(b.icmp_signed(">", x, y), x, y))
least = _function(_least, types.int64, 1)
#: All ones in the lanes where ``x < y``, and zero elsewhere.
below = _function(lambda b, x, y: b.sext(b.icmp_signed("<", x, y), VECTOR))
#: The same, where ``low <= x < high``, unsigned.
within = _function(lambda b, x, low, high: b.sext(inside(b, x, low, high), VECTOR), operands=3)
#: An integer with one bit for each lane in which the two are equal.
equal = _function(lambda b, x, y: b.bitcast(b.icmp_signed("==", x, y), _I64), types.int64)


@intrinsic
def in_ranges(_: Any, array: Any, starts: Any, ends: Any, place: Any) -> Any:
    """Return a bit for each of 64 ranges that holds a place. A range may wrap round.

    The ranges' starts and ends are read from two offsets of the array.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = (address(builder, args[0], at) for at in args[1:3])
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
def shift_ranges(_: Any, array: Any, offset: Any, edges: Any, amounts: Any) -> Any:
    """Add one of three amounts to each place that is in one of three neighbouring stretches."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(address(builder, *args[:2]), VECTOR.as_pointer())
        x = builder.load(start, align=2)
        change = ir.Constant(VECTOR, None)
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
def add_in_range(
    _: Any, array: Any, offset: Any, ends: Any, values: Any, first: Any, amount: Any
) -> Any:
    """Add an amount to each of 64 doubles whose place lies between two ends."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(address(builder, *args[:2]), VECTOR.as_pointer())
        low, high = (as_vector(builder, builder.extract_value(args[2], k)) for k in range(2))
        chosen = inside(builder, builder.load(start, align=2), low, high)
        doubles = ir.VectorType(ir.DoubleType(), WIDTH)
        at = builder.bitcast(address(builder, *args[3:5]), doubles.as_pointer())
        x = builder.load(at, align=8)
        moved = builder.fadd(x, spread(builder, args[5]))
        builder.store(builder.select(chosen, moved, x), at, align=8)

    return types.void(array, types.intp, ends, values, types.intp, types.float64), emit
