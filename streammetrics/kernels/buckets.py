"""Hashing units, and dealing rows out to their buckets or groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import helper, kernel, prefetch

Array = NDArray[Any]

_BLOCK = 256


@helper
def _hash(seed: Any) -> Any:
    """The first output of SplitMix64. Saved states depend on it, so it never changes."""
    bits = seed + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def place_units(seeds: Array, hashes: Array, places: Array, summary: Array) -> None:
    """Put each row's bucket in `places`. A row of `summary` takes a bucket's rows, and sum, least and greatest hash.

    `hashes` is scratch for a block: hashing vectorises, and summing up cannot.
    """
    buckets, one = np.uint64(len(summary)), np.uint64(1)
    is_power_of_two = not buckets & (buckets - one)
    for start in range(0, len(seeds), _BLOCK):
        block, placed = seeds[start : start + _BLOCK], places[start : start + _BLOCK]
        for i in range(len(block)):
            hashes[i] = _hash(block[i])
        for i in range(len(block)):
            bits = hashes[i]
            bucket = bits & (buckets - one) if is_power_of_two else bits % buckets
            placed[i] = bucket
            summary[bucket, 0] += one
            summary[bucket, 1] += bits
            summary[bucket, 2] = min(summary[bucket, 2], bits)
            summary[bucket, 3] = max(summary[bucket, 3], bits)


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
