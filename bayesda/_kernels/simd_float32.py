"""Sixteen ``float32`` at a time, for work that needs no exact answer. See ``simd_float64``."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import models, register_model

from bayesda._kernels.buffers import address
from bayesda._kernels.simd_float64 import Intrinsic, greater, intrinsic, lesser
from bayesda._kernels.simd_int16 import Typed, Values

WIDTH = 16
OCTAVE = 2.0**23
ONE = 127 * OCTAVE

_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_BITS = ir.VectorType(_I32, WIDTH)


class Singles(types.Type):
    """Sixteen floats, in as many registers as the processor needs."""


_singles = Singles("bayesda.singles")


@register_model(Singles)
class _SinglesModel(models.PrimitiveModel):
    def __init__(self, manager: models.DataModel, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _shuffled(builder: ir.IRBuilder, x: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(x, x, ir.Constant(ir.VectorType(_I32, len(order)), order))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Read sixteen ``float32``, ``float64`` or ``int16``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        start = builder.bitcast(address(builder, *args), stored.as_pointer())
        x = builder.load(start, align=2)
        if array.dtype == types.int16:
            return builder.sitofp(x, _VECTOR)
        return x if array.dtype == types.float32 else builder.fptrunc(x, _VECTOR)

    return _singles(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, x: Any) -> Any:
    """Write sixteen ``float32``, or their whole parts as ``int16``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = address(builder, *args[:2])
        x = args[2]
        if array.dtype == types.int16:
            x = builder.trunc(builder.fptosi(x, _BITS), ir.VectorType(ir.IntType(16), WIDTH))
        builder.store(x, builder.bitcast(start, x.type.as_pointer()), align=2)

    return types.void(array, types.intp, _singles), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Repeat one number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), args[0], _I32(0))
        return _shuffled(builder, first, [0] * WIDTH)

    return _singles(types.float32), emit


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """Return ``x * y + z``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(*args[:2], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return _singles(x, y, z), emit


def _function(operation: Any) -> Any:
    """Make an intrinsic of two vectors from a function that emits its instructions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return operation(builder, *args)

    return intrinsic(lambda _, x, y: (_singles(x, y), emit))


def _reduction(operation: Any) -> Any:
    """Make an intrinsic that folds a vector's lanes into one number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        for half in (8, 4, 2, 1):
            x = operation(
                builder, *(_shuffled(builder, x, [*range(k, k + half)]) for k in (0, half))
            )
        return builder.extract_element(x, _I32(0))

    return intrinsic(lambda _, x: (types.float32(_singles), emit))


def _unary(operation: Callable[[ir.IRBuilder, ir.Value], ir.Value]) -> Intrinsic:
    """Make an intrinsic of one vector from a function that emits its instructions."""
    return intrinsic(lambda _, x: (_singles(x), lambda _, b, __, args: operation(b, *args)))


def _joined(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> ir.Value:
    low = builder.lshr(builder.bitcast(low, _BITS), _BITS(16))
    high = builder.and_(builder.bitcast(high, _BITS), _BITS(-(2**16)))
    return builder.bitcast(builder.or_(low, high), _VECTOR)


def _pair_products(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Emit the sums of neighbouring int16 products, so that LLVM finds x86's ``pmaddwd``."""
    shorts, wide = (ir.VectorType(ir.IntType(bits), 2 * WIDTH) for bits in (16, 32))
    product = builder.mul(*(builder.sext(builder.bitcast(z, shorts), wide) for z in (x, y)))
    return builder.add(*(_shuffled(builder, product, [*range(k, 2 * WIDTH, 2)]) for k in (0, 1)))


@intrinsic
def add_pair_products(_: object, total: types.Type, x: types.Type, y: types.Type) -> Typed:
    """Read each lane of ``x`` and ``y`` as two ``int16``; add their dot product to an ``int32``."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> ir.Value:
        sums = builder.add(builder.bitcast(args[0], _BITS), _pair_products(builder, *args[1:]))
        return builder.bitcast(sums, _VECTOR)

    return _singles(total, x, y), emit


@intrinsic
def store_totals(_: object, array: types.Type, offset: types.Type, vectors: types.Type) -> Typed:
    """Write the sums of four vectors. That takes fewer shuffles than one sum at a time."""

    def emit(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> None:
        def folded(x: ir.Value, y: ir.Value, lanes: list[int], gap: int) -> ir.Value:
            orders = (ir.VectorType(_I32, len(lanes))([k + by for k in lanes]) for by in (0, gap))
            return builder.fadd(*(builder.shuffle_vector(x, y, order) for order in orders))

        p, q, r, s = (folded(x, x, [*range(8)], 8) for x in cgutils.unpack_tuple(builder, args[2]))
        woven = [0, 8, 1, 9, 4, 12, 5, 13]
        halves = folded(
            folded(p, q, woven, 2), folded(r, s, woven, 2), [0, 1, 8, 9, 4, 5, 12, 13], 2
        )
        sums = folded(halves, halves, [0, 1, 2, 3], 4)
        start = builder.bitcast(address(builder, *args[:2]), sums.type.as_pointer())
        builder.store(sums, start, align=4)

    return types.void(array, types.intp, vectors), emit


def _root(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    name = f"llvm.sqrt.v{WIDTH}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])


root = _unary(_root)
#: Lanes that hold ``int32``, as floats.
from_integers = _unary(lambda b, x: b.sitofp(b.bitcast(x, _BITS), _VECTOR))
#: A float's bits, read as a number, are nearly ``ONE + OCTAVE * log2(x)`` (Schraudolph, 1999).
logarithm = from_integers
exponential = _unary(lambda b, x: b.bitcast(b.fptosi(x, _BITS), _VECTOR))
#: The leading halves of two floats in one, which reads as nearly the second.
join = _function(_joined)
low_half = _unary(lambda b, x: b.bitcast(b.shl(b.bitcast(x, _BITS), _BITS(16)), _VECTOR))
subtract, minimum = _function(ir.IRBuilder.fsub), _function(lesser)
multiply = _function(ir.IRBuilder.fmul)
divide = _function(ir.IRBuilder.fdiv)
add, maximum = _function(ir.IRBuilder.fadd), _function(greater)
total, greatest = _reduction(ir.IRBuilder.fadd), _reduction(greater)
least = _reduction(lesser)
