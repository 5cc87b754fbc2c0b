"""``exp`` and ``log`` on four lanes, to a few units in the last place."""

import math
from typing import Any

from bayesda._kernels import lanes
from bayesda._kernels.compiling import step
from bayesda._kernels.lanes import splat

_ROUND = 1.5 * 2.0**52  # adding this leaves a whole number in a double's low bits
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(9, -1, -1))
_MANTISSA, _ROOT_HALF, _ONE = 2**52 - 1, 0x3FE6A09E667F3BCD, 0x3FF0000000000000


@step
def polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    """Horner's rule, highest power first."""
    result = splat(coefficients[0])
    for k in range(1, len(coefficients)):
        result = lanes.multiply_add(result, x, coefficients[k])
    return result


@step
def exp(x: Any) -> Any:
    """For x ≤ 0. Arguments below −300 count as −300, which keeps products from underflowing."""
    x = lanes.maximum(x, -300.0)
    shifted = x * (1 / math.log(2.0)) + _ROUND
    power = shifted - _ROUND
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    return lanes.add_integers(polynomial(rest, _EXP_SERIES), shifted << 52)


@step
def log(x: Any) -> Any:
    """For positive, normal x."""
    bits = lanes.add_integers(x, _ONE - _ROOT_HALF)
    power = ((bits >> 52) | splat(2.0**52)) - (2.0**52 + 1023)
    mantissa = lanes.add_integers(bits & _MANTISSA, _ROOT_HALF)  # within a factor √2 of 1
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return power * math.log(2.0) + ratio * polynomial(ratio * ratio, _ATANH_SERIES)


@step
def log1p(x: Any) -> Any:
    """log(1 + x), accurate for small x."""
    rounded = x + 1.0
    return log(rounded) + (x - (rounded - 1.0)) / rounded
