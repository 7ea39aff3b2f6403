"""Adding and carrying the digits of tables. `state/table.py` does the same in NumPy where numba is not loaded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import helper, kernel

Array = NDArray[Any]


@helper
def _next_digit(rest: Any, whole: Any) -> tuple[Any, Any]:
    """Return the digit of a plane that holds `whole`, and what is carried on. It adds halves, so nothing overflows."""
    rest += whole & 0xFFFFFFFF
    digit = np.int32(rest)
    return digit, ((rest - digit) >> 32) + (whole >> 32)


@kernel
def carry(keys: Array, digits: Array, kept_keys: Array, kept: Array, seen: Array) -> tuple[int, int, int]:
    """Write the keys that are not all zero, and their carried digits, which have two more planes.

    Returns how many there are, the first plane in use, and the one after the last. `seen` is a zero for each plane.
    """
    size, sums, planes = digits.shape
    at = 0
    for row in range(size):
        bits = 0
        for place in range(sums):
            rest: Any = 0
            for plane in range(planes + 2):
                digit, rest = _next_digit(rest, digits[row, place, plane] if plane < planes else 0)
                kept[at, place, plane] = digit
                seen[plane] |= digit
                bits |= digit
        kept_keys[at] = keys[row]
        at += bits != 0
    first, stop = planes + 2, 0
    for plane in range(planes + 2):
        if seen[plane]:
            first, stop = min(first, plane), plane + 1
    return at, first, stop


@kernel
def add_rows(places: Array, digits: Array, shift: int, out: Array) -> None:
    """Add each row of `digits` to its place in `out`, whose planes start `shift` lower."""
    for row in range(len(places)):
        at = np.uint64(places[row])
        for place in range(digits.shape[1]):
            for plane in range(digits.shape[2]):
                out[at, place, np.uint64(plane + shift)] += digits[row, place, plane]


@kernel
def add_two(keys: Array, digits: Array, more_keys: Array, more: Array, shift: int, union: Array, out: Array) -> int:
    """Write the ascending keys of both to `union`, add their digits into `out`, and return how many there are.

    The planes of `more` lie `shift` higher.
    """
    i = j = at = 0
    while i < len(keys) or j < len(more_keys):
        is_first = j == len(more_keys) or (i < len(keys) and keys[i] <= more_keys[j])
        union[at] = keys[i] if is_first else more_keys[j]
        if is_first:
            for place in range(digits.shape[1]):
                for plane in range(digits.shape[2]):
                    out[at, place, plane] = digits[i, place, plane]
            i += 1
        if j < len(more_keys) and more_keys[j] == union[at]:
            for place in range(more.shape[1]):
                for plane in range(more.shape[2]):
                    out[at, place, plane + shift] += more[j, place, plane]
            j += 1
        at += 1
    return at
