"""Four doubles at a time, for Numba kernels.

Our inner loops run for 5 to 100 elements, too few to repay the alias checks and remainder
loops of LLVM's auto-vectoriser. These intrinsics emit portable LLVM vector instructions
directly. ``+ - * /`` read the lanes as doubles and ``& | ^ << >>`` as bits; a 64-bit scalar
on either side is repeated. Offsets are into the flat buffer of an array and are
not checked, so callers pad their arrays to a multiple of ``WIDTH``.
"""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from bayesda._kernels.buffers import address
from bayesda._kernels.compiling import step

WIDTH = 4

_T = TypeVar("_T")
#: Tuples are how a kernel keeps several sums in registers.
Four: TypeAlias = tuple[_T, _T, _T, _T]

# Callers do not pass the typing context, which a type checker cannot know.
Intrinsic = Callable[..., Any]
intrinsic: Intrinsic = extending.intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(_I64, WIDTH)


class Lanes(types.Type):
    """Four 64-bit values in one register."""

    if TYPE_CHECKING:  # Numba gets these from the overloads below

        def __add__(self, other: "Lanes | float") -> "Lanes": ...
        def __sub__(self, other: "Lanes | float") -> "Lanes": ...
        def __xor__(self, other: "Lanes | int") -> "Lanes": ...


_lanes = Lanes("bayesda.lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _join(builder: Any, scalars: Any) -> Any:
    x = ir.Constant(_FLOATS, ir.Undefined)
    for lane, value in enumerate(scalars):
        x = builder.insert_element(x, builder.bitcast(value, _FLOATS.element), _I32(lane))
    return x


def _view(builder: Any, x: Any, view: Any) -> Any:
    return builder.bitcast(x if x.type == _FLOATS else _join(builder, [x] * WIDTH), view)


def lesser(builder: Any, x: Any, y: Any) -> Any:
    """Emit a minimum, which is ``y`` if ``x`` is NaN."""
    return builder.select(builder.fcmp_ordered("<", x, y), x, y)


def greater(builder: Any, x: Any, y: Any) -> Any:
    """Emit a maximum, which is ``y`` if ``x`` is NaN."""
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Read four consecutive 64-bit elements, or widen four ``float32``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = address(builder, *args)
        if array.dtype == types.float32:
            singles = builder.bitcast(start, ir.VectorType(ir.FloatType(), WIDTH).as_pointer())
            return builder.fpext(builder.load(singles, align=4), _FLOATS)
        return builder.load(builder.bitcast(start, _FLOATS.as_pointer()), align=8)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, x: Any) -> Any:
    """Write four consecutive 64-bit elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(address(builder, *args[:2]), _FLOATS.as_pointer())
        builder.store(_view(builder, args[2], _FLOATS), start, align=8)

    return types.void(array, types.intp, types.unliteral(x)), emit


@intrinsic
def pack(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Join four 64-bit scalars."""
    signature = _lanes(*map(types.unliteral, (a, b, c, d)))
    return signature, lambda context, builder, _, args: _join(builder, args)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Repeat one 64-bit scalar."""
    signature = _lanes(types.unliteral(value))
    return signature, lambda context, builder, _, args: _view(builder, args[0], _FLOATS)


def _emitter(operation: Callable[..., Any], view: Any) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = operation(builder, *(_view(builder, arg, view) for arg in args))
        return builder.bitcast(result, _FLOATS)

    return emit


def _function(operation: Callable[..., Any], view: Any = _FLOATS) -> Any:
    """Make an intrinsic of two vectors from a function that emits its instructions."""

    def typer(_: Any, x: Any, y: Any) -> Any:
        return _lanes(types.unliteral(x), types.unliteral(y)), _emitter(operation, view)

    return intrinsic(typer)


def _operator(symbol: Any, operation: Callable[..., Any], view: Any) -> None:
    """Let a Python operator act on two vectors, or on a vector and a scalar."""
    scalar = types.float64 if view == _FLOATS else types.int64
    pairs = [(_lanes, _lanes), (_lanes, scalar), (scalar, _lanes)]

    def typer(x: Any, y: Any) -> Any:
        pair = (types.unliteral(x), types.unliteral(y))
        return _lanes(*pair) if pair in pairs else None

    type_callable(symbol)(lambda context: typer)
    for pair in pairs:
        lower_builtin(symbol, *pair)(_emitter(operation, view))


def _reduction(operation: Callable[..., Any]) -> Any:
    """Make an intrinsic that folds a vector's lanes into one number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
            swapped = builder.shuffle_vector(x, x, ir.Constant(ir.VectorType(_I32, WIDTH), order))
            x = operation(builder, x, swapped)
        return builder.extract_element(x, _I32(0))

    return intrinsic(lambda _, x: (types.float64(_lanes), emit))


_operator(operator.add, ir.IRBuilder.fadd, _FLOATS)
_operator(operator.sub, ir.IRBuilder.fsub, _FLOATS)
_operator(operator.mul, ir.IRBuilder.fmul, _FLOATS)
_operator(operator.truediv, ir.IRBuilder.fdiv, _FLOATS)
_operator(operator.and_, ir.IRBuilder.and_, _BITS)
_operator(operator.or_, ir.IRBuilder.or_, _BITS)
_operator(operator.xor, ir.IRBuilder.xor, _BITS)
_operator(operator.lshift, ir.IRBuilder.shl, _BITS)
_operator(operator.rshift, ir.IRBuilder.lshr, _BITS)

minimum = _function(lesser)
maximum = _function(greater)
add_integers = _function(ir.IRBuilder.add, _BITS)
#: All ones in the lanes whose bits are equal, and zero elsewhere.
equal = _function(lambda builder, x, y: builder.sext(builder.icmp_signed("==", x, y), _BITS), _BITS)
#: The same, where the first double is less than the second. All ones is the integer −1.
below = _function(lambda builder, x, y: builder.sext(builder.fcmp_ordered("<", x, y), _BITS))

least = _reduction(lesser)
greatest = _reduction(greater)
total = _reduction(ir.IRBuilder.fadd)


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """Return ``x * y + z``, in one instruction where the processor has one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x, y, z = (_view(builder, arg, _FLOATS) for arg in args)
        return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

    return _lanes(x, y, z), emit


@intrinsic
def root(_: Any, x: Any) -> Any:
    """Return the square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64")
        return builder.call(sqrt, args)

    return _lanes(_lanes), emit


@intrinsic
def positive(_: Any, x: Any) -> Any:
    """Return an integer with one bit set for each lane that is above zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", args[0], ir.Constant(_FLOATS, None))
        return builder.zext(builder.bitcast(above, ir.IntType(WIDTH)), _I64)

    return types.int64(_lanes), emit


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """Return the bit pattern of a double, as an integer."""
    signature = types.int64(types.float64)
    return signature, lambda context, builder, _, args: builder.bitcast(args[0], _I64)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the position of the lowest set bit of a non-zero integer."""
    signature = types.int64(types.int64)
    return signature, lambda context, builder, _, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def bit_count(_: Any, word: Any) -> Any:
    """Count the bits that are set in an integer."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@step
def padded(size: int) -> int:
    """Round up to a whole number of lanes."""
    return (size + WIDTH - 1) & -WIDTH


_ROUND = 1.5 * 2.0**52  # adding this leaves a whole number in a double's low bits
_LN2_HIGH = 0.693147180369123816490
_LN2_LOW = 1.90821492927058770002e-10
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(9, -1, -1))
_MANTISSA = 2**52 - 1
_ROOT_HALF = 0x3FE6A09E667F3BCD
_ONE = 0x3FF0000000000000


@step
def polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    """Evaluate a polynomial by Horner's rule. The highest power's coefficient comes first."""
    result = splat(coefficients[0])
    for k in range(1, len(coefficients)):
        result = multiply_add(result, x, coefficients[k])
    return result


@step
def exp(x: Any) -> Any:
    """Return eˣ, for x ≤ 0. Below −300, x counts as −300, so that products do not underflow."""
    x = maximum(x, -300.0)
    shifted = x * (1 / math.log(2.0)) + _ROUND
    power = shifted - _ROUND
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    return add_integers(polynomial(rest, _EXP_SERIES), shifted << 52)


@step
def log(x: Any) -> Any:
    """Return the natural logarithm of an x that is positive and not subnormal."""
    bits = add_integers(x, _ONE - _ROOT_HALF)
    power = ((bits >> 52) | splat(2.0**52)) - (2.0**52 + 1023)
    mantissa = add_integers(bits & _MANTISSA, _ROOT_HALF)  # within a factor √2 of 1
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return power * math.log(2.0) + ratio * polynomial(ratio * ratio, _ATANH_SERIES)


@step
def log1p(x: Any) -> Any:
    """Return log(1 + x), accurately for small x."""
    rounded = x + 1.0
    return log(rounded) + (x - (rounded - 1.0)) / rounded
