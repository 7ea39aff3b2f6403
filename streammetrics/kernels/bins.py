"""Find and count the bins of the score sketch, in a hash table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import bits_of, helper, kernel
from .limits import HALF_BITS, NO_KEY, ONE_BITS

Array = NDArray[Any]

_BLOCK = 512


@helper
def _key(score: float, level: int) -> Any:
    """`state.sketch.coarser` of a score's exact key, for one score."""
    bits = bits_of(abs(score))
    exact = -bits if score < 0 else bits
    moved = HALF_BITS - (bits_of(1 - score) >> 1) if score <= 1 else HALF_BITS + ((exact - ONE_BITS + 1) >> 1)
    first = (exact + 1) >> 1 if score <= 0.5 else moved
    return -(-first >> (level - 1)) if level else exact


@kernel
def count_bins(
    scores: Array, positive: Array, level: int, room: int, scratch: Array, table: Array, slots: Array | None
) -> int:
    """Count each row under its key in `table`, whose rows are (key, negatives + positives * 2**32).

    Stops before a row that needs more than `room` keys, and returns the number of rows done. `slots` gets
    twice each row's place in the table, plus 1 for a positive.
    """
    mask = np.uint64(len(table) - 1)
    for start in range(0, len(scores), _BLOCK):
        block, labels = scores[start : start + _BLOCK], positive[start : start + _BLOCK]
        for i in range(len(block)):
            scratch[i] = _key(np.float64(block[i]), level)
        for i in range(len(block)):
            key = scratch[i]
            mixed = np.uint64(key ^ (key >> 29)) * np.uint64(0x9E3779B97F4A7C15)
            slot = (mixed >> np.uint64(36)) & mask
            while table[slot, 0] != key:
                if table[slot, 0] == NO_KEY:
                    if room == 0:
                        return start + i
                    table[slot, 0], room = key, room - 1
                else:
                    slot = (slot + np.uint64(1)) & mask
            table[slot, 1] += 1 << (32 * labels[i])
            if slots is not None:
                slots[start + i] = 2 * np.int64(slot) + labels[i]
    return len(scores)


@helper
def _gaps(keys: Array, shift: int) -> int:
    """How many neighbours stay apart when `shift` more bits are dropped."""
    gaps = 0
    for i in range(len(keys) - 1):
        gaps += np.uint64(-keys[i] ^ -keys[i + 1]) >> np.uint64(shift) != 0
    return gaps


@kernel
def fit_bins(
    ordered: Array, max_bins: int, scratch: Array, levels: Array, edges: Array, keys: Array, sizes: Array
) -> None:
    """For each sorted row of scores, the lowest level that fits, and its bins' keys and sizes from `edges[row]` on.

    NaN, which sorts last, is no score. `keys` and `sizes` have a spare place at the end.
    """
    at = 0
    for curve in range(len(ordered)):
        scores, size = ordered[curve], ordered.shape[1]
        while size and scores[size - 1] != scores[size - 1]:
            size -= 1
        gaps = level = 0
        for i in range(size - 1):
            gaps += scores[i] != scores[i + 1]
        own, level = scratch[:size], int(gaps >= max_bins)
        for i in range(size):
            own[i] = _key(np.float64(scores[i]), level)
        low, high = 0, 63 * level
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if _gaps(own, middle) < max_bins else (middle + 1, high)
        first = 0
        for i in range(size):  # no branch: a bin is written again by each of its scores
            key = -(-own[i] >> low)
            is_last = i == size - 1 or key != -(-own[i + 1] >> low)
            keys[np.uint64(at)], sizes[np.uint64(at)] = key, i + 1 - first
            at, first = at + is_last, i + 1 if is_last else first
        levels[curve], edges[curve + 1] = level + low, at


@kernel
def find_bins(scores: Array, curves: Array, levels: Array, edges: Array, keys: Array, out: Array) -> None:
    """The place in `keys` of each score, among the bins that `fit_bins` gave its curve."""
    for i in range(len(scores)):
        key, first = _key(np.float64(scores[i]), levels[curves[i]]), edges[curves[i]]
        size = edges[curves[i] + 1] - first
        while size > 1:
            first += size // 2 * (keys[np.uint64(first + size // 2 - 1)] < key)
            size -= size // 2
        out[i] = first
