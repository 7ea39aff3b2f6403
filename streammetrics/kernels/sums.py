"""Add floats, and products of floats, into integer digits with no rounding.

Digit `d` of a sum is worth `2 ** (32 * d)`. An int64 cell has room for 2**31 additions, so callers pass
fewer rows than that and carry afterwards.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import bits_of, float_of, helper, kernel

Array = NDArray[Any]

_FRACTION = (1 << 52) - 1
_BITS_OF_2_TO_52 = (1023 + 52) << 52
_DIGIT = (1 << 32) - 1


@helper
def _parts(x: float) -> tuple[Any, Any]:
    """Return `(m, e)` with `abs(x) == m * 2**e` and m a whole number of at most 53 bits."""
    field = (bits_of(x) >> 52) & 0x7FF
    return (bits_of(x) & _FRACTION) | (np.int64(field != 0) << 52), max(field, 1) - 1075


@helper
def add_whole(digits: Array, start: int, whole: Any, position: int) -> None:
    """Add `whole * 2**position` to the sum whose digit 0 is `digits[start]`."""
    at, shift = np.uint64(start + (position >> 5)), position & 31
    upper = whole >> (32 - shift)
    digits[at] += (whole << shift) & _DIGIT
    digits[at + np.uint64(1)] += upper & _DIGIT
    digits[at + np.uint64(2)] += upper >> 32


@helper
def _add_product(digits: Array, start: int, a: int, b: int, position: int) -> tuple[Any, Any]:
    """Add `a * b * 2**position`, and return the product as `high * 2**54 + low`. Factors have 53 bits."""
    high = np.int64(np.float64(a) * np.float64(b) * 2.0**-54)
    low = a * b - (high << 54)  # both wrap round, and their difference is small, so it is right
    add_whole(digits, start, high, position + 54)
    add_whole(digits, start, low, position)
    return high, low


@helper
def _square(whole: int, power: int) -> tuple[Any, Any]:
    """Return a weight's square, rounded to 53 bits. It only feeds intervals, and neither overflows nor underflows."""
    square, extra = _parts(np.float64(whole) * np.float64(whole))
    return square, 2 * power + extra


@helper
def _add_powers(digits: Array, start: int, stride: int, w: int, w_power: int, x: int, x_power: int) -> None:
    """Add w, w*x and w*x*x to three sums that lie `stride` apart."""
    add_whole(digits, start, w, w_power)
    high, low = _add_product(digits, start + stride, w, x, w_power + x_power)
    _add_product(digits, start + 2 * stride, high, x, w_power + 2 * x_power + 54)
    _add_product(digits, start + 2 * stride, low, x, w_power + 2 * x_power)


@kernel
def add_moments(values: Array, weights: Array | None, zero: int, out: Array) -> None:
    """Sum each row of `values` (terms x rows) into `out[term]` (9 sums x digits), whose digit 0 is `zero`.

    The sums are w, wx, wxx, the same three with w*w for w, and the numbers of terms, of +inf and of -inf.
    NaN marks a term that a row does not have. With no weights, the caller fills in the sums that repeat.
    """
    stride = out.shape[2]
    for term in range(len(values)):
        digits = out[term].reshape(out[term].size)
        present = 0
        for row in range(values.shape[1]):
            value = values[term, row]
            if value != value:
                continue
            present += 1
            if abs(value) == np.inf:
                digits[(7 if value > 0 else 8) * stride + zero] += 1
                value = 0.0
            x, x_power = _parts(value)
            x = -x if value < 0 else x
            if weights is None:
                add_whole(digits, stride + zero, x, x_power)
                _add_product(digits, 2 * stride + zero, x, x, 2 * x_power)
            else:
                w, w_power = _parts(weights[row])
                _add_powers(digits, zero, stride, w, w_power, x, x_power)
                w, w_power = _square(w, w_power)
                _add_powers(digits, 3 * stride + zero, stride, w, w_power, x, x_power)
        digits[6 * stride + zero] += present


@kernel
def power_range(values: Array) -> tuple[int, int, bool]:
    """Return the least and the greatest `e` of `_parts` over the finite values but 0, and whether any is infinite."""
    least, most, infinite = 0x7FF, 0, False
    for row in range(len(values)):
        size = bits_of(values[row]) & (2**63 - 1)
        field = size >> 52
        least, most = min(least, field if size else 0x7FF), max(most, field if field < 0x7FF else 0)
        infinite |= size == 0x7FF << 52
    if least == 0x7FF:
        return 0, 0, infinite
    return max(least, 1) - 1075, max(most, 1) - 1075, infinite


@kernel
def add_moments_by_slot(slots: Array, values: Array, weights: Array | None, zero: int, out: Array) -> None:
    """Sum each value into `out[slot]`, as `add_moments` does. With only three sums, they are rows, x and x*x."""
    sums, stride = out.shape[1], out.shape[2]
    digits = out.reshape(out.size)
    for row in range(len(slots)):
        value, start = values[row], slots[row] * sums * stride + zero
        if value != value:
            continue
        digits[np.uint64(start + (0 if sums == 3 else 6 * stride))] += 1
        if abs(value) == np.inf:
            digits[start + (7 if value > 0 else 8) * stride] += 1
            value = 0.0
        x, x_power = _parts(value)
        x, x_power = -x if value < 0 else x, x_power if x else 0
        if weights is None:
            add_whole(digits, start + stride, x, x_power)
            _add_product(digits, start + 2 * stride, x, x, 2 * x_power)
        else:
            w, w_power = _parts(weights[row])
            _add_powers(digits, start, stride, w, w_power, x, x_power)
            w, w_power = _square(w, w_power)
            _add_powers(digits, start + 3 * stride, stride, w, w_power, x, x_power)


@kernel
def add_weights(slots: Array, weights: Array, zero: int, out: Array) -> None:
    """Sum each weight into `out[slot, 0]`, and its square into `out[slot, 1]` if that is there."""
    sums, stride = out.shape[1], out.shape[2]
    digits = out.reshape(out.size)
    for row in range(len(slots)):
        start = slots[row] * sums * stride + zero
        w, power = _parts(weights[row])
        add_whole(digits, start, w, power)
        if sums == 2:
            w, power = _square(w, power)
            add_whole(digits, start + stride, w, power)


@kernel
def add_weights_by_power(slots: Array, weights: Array, least: int, buckets: Array, zero: int, out: Array) -> None:
    """As `add_weights`, twice as fast for many rows in few slots: weights of one power add with no shifting.

    Weights are normal numbers from `2**least`. `buckets` is zeroed scratch, (slots, powers, 4).
    """
    powers, stride = buckets.shape[1], out.shape[2]
    halves, digits = buckets.reshape(buckets.size), out.reshape(out.size)
    for row in range(len(slots)):
        bits = bits_of(weights[row])
        w = (bits & _FRACTION) | (1 << 52)
        square = bits_of(float_of(w | _BITS_OF_2_TO_52) ** 2)
        square = ((square & _FRACTION) | (1 << 52)) << ((square >> 52) - (1023 + 104))
        at = np.uint64(4 * (slots[row] * powers + (bits >> 52) - 1023 - least))
        halves[at] += w & _DIGIT
        halves[at + np.uint64(1)] += w >> 32
        halves[at + np.uint64(2)] += square & _DIGIT
        halves[at + np.uint64(3)] += square >> 32
    for slot in range(len(buckets)):
        for power in range(powers):
            for half in range(2 * out.shape[1]):
                position = (half // 2 + 1) * (least + power) - 52 + half % 2 * 32
                start = (slot * out.shape[1] + half // 2) * stride + zero
                add_whole(digits, start, buckets[slot, power, half], position)
