"""Find and count the bins of the score sketch. A count is `negatives + positives * 2**32`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import bits_of, float_of, helper, kernel, prefetch
from .limits import HALF_BITS, NO_KEY, ONE_BITS

Array = NDArray[Any]

_BLOCK = 512
_EXPONENT = 0x7FF << 52


@helper
def _key(score: float, level: int) -> Any:
    """Return `state.sketch.coarser` of one score's exact key."""
    bits = bits_of(abs(score))
    exact = -bits if score < 0 else bits
    moved = HALF_BITS - (bits_of(1 - score) >> 1) if score <= 1 else HALF_BITS + ((exact - ONE_BITS + 1) >> 1)
    first = (exact + 1) >> 1 if score <= 0.5 else moved
    return -(-first >> (level - 1)) if level else exact


@helper
def _mixed(bits: int) -> Any:
    return np.uint64(bits ^ (bits >> 29)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(36)


@kernel
def count_bins(
    scores: Array, positive: Array, level: int, room: int, scratch: Array, table: Array, slots: Array | None
) -> int:
    """Count each row under its key in `table`, a hash table whose rows are (key, count).

    Stops before a row that needs more than `room` keys, and returns the number of rows done. `slots` gets
    each row's place in the table. `scratch` is (2, 512).
    """
    mask, keys, firsts = np.uint64(len(table) - 1), scratch[0], scratch[1]
    cells, one = table.reshape(table.size), np.uint64(1)
    for start in range(0, len(scores), _BLOCK):
        block, labels = scores[start : start + _BLOCK], positive[start : start + _BLOCK]
        prefetch(scores, start + _BLOCK, _BLOCK)
        for i in range(len(block)):
            # Bins come in runs, around large powers of two. Only the nearest multiple of the table's size is mixed,
            # so a run lies together and does not collide with itself.
            keys[i] = _key(np.float64(block[i]), level)
            firsts[i] = (np.uint64(keys[i]) + _mixed((keys[i] + len(table) // 2) & -len(table))) & mask
        for i in range(len(block)):
            key, slot = keys[i], np.uint64(firsts[i])
            while cells[slot + slot] != key:
                if cells[slot + slot] == NO_KEY:
                    if room == 0:
                        return start + i
                    cells[slot + slot], room = key, room - 1
                else:  # a stride of the key's own, since the next slots are likely to be of the same run
                    slot = (slot + (_mixed(key) | one)) & mask
            cells[slot + slot + one] += 1 << (32 * labels[i])
            if slots is not None:
                slots[start + i] = slot
    return len(scores)


@kernel
def split_scores(scores: Array, positive: Array, out: Array) -> int:
    """Put the negatives first and the positives last, and return the number of negatives."""
    negatives = 0
    for i in range(len(scores)):  # no branch: the end that a score is not of is written again
        out[np.uint64(negatives)] = out[np.uint64(len(scores) - 1 - i + negatives)] = scores[i]
        negatives += positive[i] == 0
    return negatives


@kernel
def merge_scores(negatives: Array, positives: Array, keys: Array, counts: Array) -> None:
    """Write every row's exact key and count, in order, from sorted scores."""
    n = p = 0
    for at in range(len(keys)):
        if n < len(negatives) and p < len(positives):
            score = min(negatives[np.uint64(n)], positives[np.uint64(p)])
            is_positive = positives[np.uint64(p)] < negatives[np.uint64(n)]
        else:
            is_positive = p < len(positives)
            score = positives[p] if is_positive else negatives[n]
        keys[at], counts[at] = _key(np.float64(score), 0), 1 << (32 * is_positive)
        n, p = n + 1 - is_positive, p + is_positive


@helper
def _gaps(keys: Array, shift: int) -> int:
    """Return how many neighbours stay apart when `shift` more bits are dropped."""
    gaps = 0
    for i in range(len(keys) - 1):
        gaps += np.uint64(-keys[i] ^ -keys[i + 1]) >> np.uint64(shift) != 0
    return gaps


@helper
def _fitting_shift(keys: Array, max_bins: int) -> int:
    """Return the fewest bits to drop for sorted keys to fall in at most `max_bins` bins."""
    low, high = 0, 63
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if _gaps(keys, middle) < max_bins else (middle + 1, high)
    return low


@kernel
def fit_counts(keys: Array, counts: Array, level: int, max_bins: int, digits: Array) -> tuple[int, int]:
    """Add up the counts of sorted `keys` at the lowest level that fits, and return it and the number of bins.

    The bins' keys take the first places of `keys`, and `digits` gets their negatives and positives.
    """
    shift = 0
    if _gaps(keys, 0) >= max_bins:
        for i in range(0 if level else len(keys)):
            keys[i] = _key(-float_of(-keys[i]) if keys[i] < 0 else float_of(keys[i]), 1)
        level, shift = max(level, 1), _fitting_shift(keys, max_bins)
    at, last, total = -1, NO_KEY, 0
    for i in range(len(keys)):  # no branch: a bin is written again by each of its keys
        key = -(-keys[i] >> shift)
        is_same = int(key == last)
        at, last, total = at + 1 - is_same, key, (total & -is_same) + counts[i]
        keys[np.uint64(at)], digits[np.uint64(at), 0], digits[np.uint64(at), 1] = key, total & 0xFFFFFFFF, total >> 32
    return level + shift, at + 1


@kernel
def fit_bins(
    ordered: Array, max_bins: int, scratch: Array, levels: Array, edges: Array, keys: Array, sizes: Array
) -> None:
    """Find the lowest level that fits each sorted row of scores. Write its bins' keys and sizes at `edges[row]`.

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
        shift = _fitting_shift(own, max_bins) if level else 0
        first = 0
        for i in range(size):  # no branch: a bin is written again by each of its scores
            key = -(-own[i] >> shift)
            is_last = i == size - 1 or key != -(-own[i + 1] >> shift)
            keys[np.uint64(at)], sizes[np.uint64(at)] = key, i + 1 - first
            at, first = at + is_last, i + 1 if is_last else first
        levels[curve], edges[curve + 1] = level + shift, at


@kernel
def find_bins(scores: Array, curves: Array, levels: Array, edges: Array, keys: Array, out: Array) -> None:
    """Write the place in `keys` of each score, among the bins that `fit_bins` gave its curve."""
    for i in range(len(scores)):
        key, first = _key(np.float64(scores[i]), levels[curves[i]]), edges[curves[i]]
        size = edges[curves[i] + 1] - first
        while size > 1:
            first += size // 2 * (keys[np.uint64(first + size // 2 - 1)] < key)
            size -= size // 2
        out[i] = first


@helper
def _holds(scores: Array, digits: int, least_exponent: int, largest: float) -> bool:
    """Whether a float format holds all the finite scores."""
    for start in range(0, len(scores), 64):
        block, misfits = scores[start : start + 64], 0
        for i in range(len(block)):
            size = abs(np.float64(block[i]))
            # The last digit of this float64 is worth the format's, so adding it rounds to the format.
            big = float_of(max(bits_of(size) & _EXPONENT, (least_exponent + 1022) << 52) + ((53 - digits) << 52))
            misfits += (size < np.inf) & ((size > largest) | (size + big - big != size))
        if misfits:
            return False
    return True


@kernel
def find_formats(scores: Array, edges: Array, formats: Array, out: Array) -> None:
    """For each stretch of `scores`, set bit i of `out` if `formats[i]` holds it. Bits that are set are trusted."""
    for row in range(len(out)):
        own = scores[edges[row] : edges[row + 1]]
        for i in range(len(formats)):
            if not out[row] >> i & 1:
                out[row] |= _holds(own, int(formats[i, 0]), int(formats[i, 1]), formats[i, 2]) << i
