"""Hashing units, and dealing rows out to their buckets or groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import helper, kernel, prefetch

Array = NDArray[Any]


@helper
def _hash(seed: Any) -> Any:
    """Return the first output of SplitMix64. Saved states depend on it, so it never changes."""
    bits = seed + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def place_units(seeds: Array, buckets: int, cells: Array | None, places: Array, sums: Array) -> None:
    """Put each row's bucket in `places`, and add its hash to the sum of its cell."""
    count, total = np.uint64(buckets), np.uint64(0)
    is_power_of_two = not buckets & (buckets - 1)
    for row in range(len(seeds)):
        bits = _hash(seeds[row])
        places[row] = bits & (count - np.uint64(1)) if is_power_of_two else bits % count
        if cells is None:
            total += bits
        else:
            sums[cells[row]] += bits
    sums[0] += total


@kernel
def count_codes(codes: Array, narrow: Array, counts: Array) -> None:
    """Count each code, and copy it to `narrow`, which is less to read for each column that is dealt."""
    for row in range(len(codes)):
        narrow[row] = code = np.uint64(codes[row])
        counts[code] += np.uint64(1)


@kernel
def deal(column: Array, places: Array, slots: Array, out: Array) -> None:
    """Copy each value to the next free slot of its bucket."""
    for row in range(len(column)):
        bucket = places[row]
        slot = slots[bucket]
        out[slot] = column[row]
        slots[bucket] = slot + np.uint64(1)
        prefetch(out, int(np.int64(slot)) + 128 // out.itemsize, 1)  # the CPU cannot follow so many streams
