"""Adding and carrying the digits of tables. `state/table.py` does the same in NumPy where numba is not loaded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import kernel

Array = NDArray[Any]


@kernel
def carry(keys: Array, digits: Array, kept_keys: Array, kept: Array) -> tuple[int, int, int]:
    """Write the keys that are not all zero to `kept_keys`, and their carried digits to `kept`, two planes wider.

    Returns how many there are, the first plane in use, and the one after the last.
    """
    size, sums, planes = digits.shape
    at, first, last = 0, planes + 2, -1
    for row in range(size):
        used = False
        for place in range(sums):
            rest: Any = 0
            for plane in range(planes + 2):
                whole = digits[row, place, plane] if plane < planes else 0
                rest += whole & 0xFFFFFFFF  # in halves, so that nothing overflows
                kept[at, place, plane] = digit = np.int32(rest)
                rest = ((rest - digit) >> 32) + (whole >> 32)
                if digit:
                    used, first, last = True, min(first, plane), max(last, plane)
        kept_keys[at] = keys[row]
        at += used
    return at, first, last + 1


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
