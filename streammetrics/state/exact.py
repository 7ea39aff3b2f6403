"""Floats from exact integers, rounded once. Each function takes the numbers of one cell, or arrays for many.

An array of int64 holds only what float64 does too. Larger integers come in arrays of objects.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from .segments import Array
from .table import integers_of

_FEW = 64  # cells, for which Python's integers are as quick as anything


def per_cell(values: Array) -> Any:
    """Return the one cell's value as a Python number, or else the array."""
    return values.item() if len(values) == 1 else values


def where(condition: Any, yes: Any, no: Any) -> Any:
    """`np.where`, which gives a Python number for one cell."""
    return np.where(condition, yes, no) if isinstance(condition, np.ndarray) else yes if condition else no


def each(function: Any, *numbers: Any) -> Any:
    """Return a float function of each cell's numbers."""
    if not isinstance(numbers[0], np.ndarray):
        return function(*numbers)
    return np.fromiter(map(function, *[array.tolist() for array in numbers]), float, len(numbers[0]))


def unbounded(integers: Any) -> Any:
    """Return integers that may be multiplied without overflow."""
    return integers.astype(object) if isinstance(integers, np.ndarray) else integers


def to_float(value: Fraction) -> float:
    """Round correctly, and give an infinity where the value is too large."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def quotient(top: Any, bottom: Any, otherwise: float = math.nan) -> Any:
    """Return `top / bottom`, and `otherwise` where `bottom` is 0."""
    if not isinstance(bottom, np.ndarray):
        try:
            return float(top / bottom) if bottom else otherwise
        except OverflowError:
            return to_float(Fraction(top, bottom))
    try:
        if np.count_nonzero(bottom) == bottom.size:
            return np.asarray(top / bottom, float)
        is_zero = bottom == 0
        return np.where(is_zero, otherwise, np.asarray(top / (bottom + is_zero), float))
    except OverflowError:
        return each(lambda a, b: quotient(a, b, otherwise), top, bottom)


def quotient_of_digits(top: Array, bottom: Array) -> Array:
    """As `quotient`, from (cells, planes) digits. Long floats settle the rounding of nearly every cell."""
    values, unsure = np.empty(len(top)), np.ones(len(top), bool)
    if len(top) > _FEW and top.shape[1] < 24:
        with np.errstate(all="ignore"):
            near, margin = _long_floats(top) / _long_floats(bottom), 8 * np.finfo(np.longdouble).eps
            values = (near * (1 - margin)).astype(float)
            unsure = values != (near * (1 + margin)).astype(float)
    values[unsure] = quotient(integers_of(top[unsure]), integers_of(bottom[unsure]))
    return values


def _long_floats(digits: Array) -> Array:
    total = np.zeros(len(digits), np.longdouble)
    for plane in range(digits.shape[1]):  # the least first, so that only the last additions round
        if np.count_nonzero(digits[:, plane]):
            total += digits[:, plane] * 2.0 ** (32 * plane)
    return total


def square_root(value: Fraction) -> float:
    """Return the root, even where `value` itself is beyond the range of a float."""
    top, bottom = max(value.numerator, 0), value.denominator
    half = (top.bit_length() - bottom.bit_length()) // 2
    root = math.sqrt(top / (bottom << 2 * half) if half >= 0 else (top << -2 * half) / bottom)
    try:
        return math.ldexp(root, half)
    except OverflowError:
        return math.inf


def root_of_quotient(top: Any, bottom: Any) -> Any:
    """Return the root of `top / bottom`, and NaN where `bottom` is 0."""
    if not isinstance(bottom, np.ndarray):
        return square_root(Fraction(top, bottom)) if bottom else math.nan
    values = quotient(top, bottom)
    extreme = ((values < 1e-300) & (top != 0)) | np.isinf(values)
    roots = np.sqrt(np.where(extreme, 0, values))
    roots[extreme] = each(root_of_quotient, top[extreme], bottom[extreme])
    return roots
