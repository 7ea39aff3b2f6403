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
