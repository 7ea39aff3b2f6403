"""The sums of `sums.add_moments` for a regression's four terms, several times faster for many rows with no weights.

Numbers of one sign and exponent add up in one bucket with no shifting, and a bucket is emptied only when it is full.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import bits_of, helper, kernel
from .sums import _add, _parts

Array = NDArray[Any]

_TRUTH, _ERROR, _ABSOLUTE, _SQUARED = range(4)
_LOW = 26  # bits in the lower half of a significand


@helper
def _is_full_with(buckets: Array, at: Any, value: float) -> Any:
    """Add a significand, and the three products of its halves that make up its square."""
    whole, one = _parts(value)[0], np.uint64(1)
    high, low = whole >> _LOW, whole & ((1 << _LOW) - 1)
    total, highs = buckets[at] + whole, buckets[at + one] + high * high
    middles, lows = buckets[at + np.uint64(2)] + high * low, buckets[at + np.uint64(3)] + low * low
    buckets[at], buckets[at + one], buckets[at + np.uint64(2)], buckets[at + np.uint64(3)] = total, highs, middles, lows
    return (total | highs | middles | lows) >> 62 != 0


@helper
def _empty(buckets: Array, at: int, zero: int, out: Array) -> None:
    term, is_negative, power = at >> 14, at >> 13 & 1, max(at >> 2 & 2047, 1) - 1075
    stride, digits = out.shape[2], out.reshape(out.size)
    for own in range(term, _SQUARED if term == _ERROR else term + 1):  # an error adds to its absolute value too
        start = (9 * own + 1) * stride + zero
        _add(digits, start, -buckets[at] if is_negative and own != _ABSOLUTE else buckets[at], power)
        _add(digits, start + stride, buckets[at + 1], 2 * power + 2 * _LOW)
        _add(digits, start + stride, buckets[at + 2], 2 * power + _LOW + 1)
        _add(digits, start + stride, buckets[at + 3], 2 * power)
    for place in range(at, at + 4):
        buckets[place] = 0


@kernel
def add_residuals(truth: Array, error: Array, buckets: Array, zero: int, out: Array) -> None:
    """Add wx and wxx to `out[term]`. All terms are finite, and `buckets` is zeroed scratch of 4 * 4096 * 4."""
    for row in range(len(truth)):
        miss = error[row]
        for term, value in ((_TRUTH, truth[row]), (_ERROR, miss), (_SQUARED, miss * miss)):
            at = 4 * (4096 * term + ((bits_of(value) >> 52) & 4095))
            if _is_full_with(buckets, np.uint64(at), value):
                _empty(buckets, at, zero, out)
    for place in range(0, len(buckets), 4):
        if buckets[place]:
            _empty(buckets, place, zero, out)
