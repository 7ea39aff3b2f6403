"""exp and log as polynomials, which vectorise where calls into libm do not.

Every path uses these, so a row's term has the same bits in any batch and any memory layout. They take scalars
and vectors alike.
"""

import math
from typing import Any

import numpy as np

from .jit import bits_of, float_of, fma, helper, like
from .limits import EPSILON
from .vectors import where

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_LOG2_E = 1 / math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(19, 1, -2))
# A fit of (2**f - 1) / f on [-1/2, 1/2], good to 2e-7.
_EXP2_FIT = tuple(np.float32(c) for c in (1.3264727e-3, 9.6715129e-3, 5.5507336e-2, 2.4022242e-1, 6.9314698e-1))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@helper
def plus_exp32(total: Any, x: Any) -> Any:
    """total + e**x in float32, for x <= 88. Below -88 it adds 0, and NaN gives NaN."""
    x = where(x < np.float32(-88), -88, x)
    # Adding 1.5 * 2**23 rounds to a whole number, and leaves it in the low bits. 127 is the bias of an exponent.
    rounder = np.float32(1.5 * 2**23 + 127)
    shifted = fma(x, np.float32(_LOG2_E), rounder)
    rest = fma(x, np.float32(_LOG2_E), rounder - shifted)
    series = like(_EXP2_FIT[0], x)
    for coefficient in _EXP2_FIT[1:]:
        series = fma(series, rest, coefficient)
    return fma(fma(series, rest, 1), float_of(like(bits_of(shifted) << 23, np.int32(0))), total)


@helper
def exp64(x: Any) -> Any:
    """e**x for a float64 x <= 709. Below -708, and for NaN, it is 0."""
    shifted = fma(x, _LOG2_E, 1.5 * 2.0**52)
    whole = 1.5 * 2.0**52 - shifted
    rest = fma(whole, _LN2_LOW, fma(whole, _LN2_HIGH, x))
    series = like(0, x)
    for coefficient in _EXP_SERIES:
        series = fma(series, rest, coefficient)
    return where(x > -708.0, float_of(bits_of(series) + (bits_of(shifted) << 52)), 0.0)


@helper
def log(x: Any) -> Any:
    """Return the natural log of a positive, finite, normal float64."""
    power = (bits_of(x) - _SQRT_HALF_BITS) >> 52
    mantissa = float_of(bits_of(x) - (power << 52))
    s = (mantissa - 1) / (mantissa + 1)
    series = like(0, x)
    for coefficient in _LOG_SERIES:
        series = fma(series, s * s, coefficient)
    whole = like(like(power, np.int32(0)), 0.0)
    return fma(whole, _LN2_HIGH, fma(whole, _LN2_LOW, s * fma(series, s * s, 2.0)))


@helper
def log1p(x: Any) -> Any:
    """log(1 + x) for x >= 0, with the digits that the addition rounds away put back."""
    total = 1 + x
    return log(total) + (x - (total - 1)) / total


@helper
def probability_loss(probability: Any) -> Any:
    probability = where(probability < EPSILON, EPSILON, probability)
    return 0 - log(where(probability > 1 - EPSILON, 1 - EPSILON, probability))
