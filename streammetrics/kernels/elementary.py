"""exp and log as polynomials, which vectorise where calls into libm do not.

Every path uses these, so a row's term has the same bits in any batch and any memory layout.
"""

import math
from typing import Any

import numpy as np

from .jit import bits_of, float_of, fma, helper
from .limits import EPSILON

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_LOG2_E = 1 / math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(19, 1, -2))
# A fit of (2**f - 1) / f on [-1/2, 1/2], good to 2e-7.
_EXP2_FIT = tuple(np.float32(c) for c in (1.3264727e-3, 9.6715129e-3, 5.5507336e-2, 2.4022242e-1, 6.9314698e-1))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@helper
def exp32(x: Any) -> Any:
    """e**x for a float32 x <= 0. Below -80, and for NaN, it is e**-80: nothing on the grid of any sum."""
    x = x if x > np.float32(-80) else np.float32(-80)
    # Adding 1.5 * 2**23 rounds to a whole number, and leaves it in the low bits.
    shifted = fma(x, np.float32(_LOG2_E), np.float32(12582912))
    rest = fma(x, np.float32(_LOG2_E), np.float32(12582912) - shifted)
    square = rest * rest  # two short chains overlap better than one long one
    series = fma(fma(_EXP2_FIT[0], rest, _EXP2_FIT[1]), square, fma(_EXP2_FIT[2], rest, _EXP2_FIT[3]))
    series = fma(series, square, fma(_EXP2_FIT[4], rest, np.float32(1)))
    return float_of(np.int32(bits_of(series) + (bits_of(shifted) << 23)))


@helper
def exp64(x: float) -> Any:
    """e**x for a float64 x <= 0. Below -708, and for NaN, it is 0."""
    shifted = fma(x, _LOG2_E, 1.5 * 2.0**52)
    whole = 1.5 * 2.0**52 - shifted
    rest = fma(whole, _LN2_LOW, fma(whole, _LN2_HIGH, x))
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = fma(series, rest, coefficient)
    return float_of(bits_of(series) + (bits_of(shifted) << 52)) if x > -708.0 else 0.0


@helper
def log(x: float) -> Any:
    """The natural log of a positive, finite, normal float64."""
    power = (bits_of(x) - _SQRT_HALF_BITS) >> 52
    mantissa = float_of(bits_of(x) - (power << 52))
    s = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _LOG_SERIES:
        series = fma(series, s * s, coefficient)
    whole = np.float64(np.int32(power))
    return fma(whole, _LN2_HIGH, fma(whole, _LN2_LOW, s * fma(series, s * s, 2.0)))


@helper
def log1p(x: float) -> Any:
    """log(1 + x) for x >= 0, with the digits that the addition rounds away put back."""
    total = 1 + x
    return log(total) + (x - (total - 1)) / total


@helper
def probability_loss(probability: float) -> Any:
    return -log(min(max(probability, EPSILON), 1 - EPSILON))
