"""The score sketch: weights of negatives and positives per score, in a bounded number of bins.

At level 0 a key is a score's bits, as an integer in the same order. Each level above halves the keys,
rounding up. A sketch is at the lowest level where its keys fit, which depends on the set of scores alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import kernels
from ..kernels.limits import HALF_BITS, NO_KEY, ONE_BITS
from .table import Table, weight_digits

Array = NDArray[Any]

INFINITY_BITS = 0x7FF0 << 48
TOP_LEVEL = 64  # two keys are left
# float32, float16 and bfloat16: the digits, the exponent of the least normal number, and the largest number.
_FORMATS = {1: (24, -125, (2**24 - 1) * 2.0**104), 2: (11, -13, 65504.0), 4: (8, -125, 255 * 2.0**120)}
_FORMAT_ROWS = np.array([*_FORMATS.values()])
_SORTED_ROWS_PER_BIN = 4  # up to so many, sorting the rows beats hashing them


def exact_keys(scores: Array) -> Array:
    bits = np.abs(scores, dtype=np.float64).view(np.int64)
    return np.where(scores < 0, -bits, bits)


def _floored(scores: Array, formats: Any) -> Array:
    """Rounded down to what the narrow formats in a set of `_FORMATS` bits all hold."""
    for bit, (digits, least_exponent, largest) in _FORMATS.items():
        if np.any(formats & bit):
            step = np.ldexp(1.0, np.maximum(np.frexp(scores)[1], least_exponent) - digits)
            with np.errstate(over="ignore"):
                floored = np.minimum(np.floor(scores / step) * step, largest)
            scores = np.where(
                np.isinf(scores) | (formats & bit == 0), scores, np.where(floored < -largest, -np.inf, floored)
            )
    return scores


def formats_holding(scores: Array, edges: Array) -> Array:
    """Return for each stretch of `scores` the formats that hold all of it but NaN."""
    found = np.full(len(edges) - 1, 1 if scores.dtype == np.float32 else 0)
    kernels.bins.find_formats(scores, edges, _FORMAT_ROWS, found)
    return found


def scores_of(exact: Array) -> Array:
    return np.asarray(np.copysign(np.abs(exact).view(np.float64), exact))


def coarser(keys: Array, level: Any, target: Any) -> Array:
    """Return keys at `level` as they are at `target`. Each of the two is one number, or one for each key."""
    if np.any(are_exact := (level == 0) & (target > 0)):
        # Scores between 0.5 and 1 go by their distance to 1, which keeps confident predictions apart.
        # Those above 1 move up to make room; the dropped bit pays for it.
        near_one = HALF_BITS - (exact_keys(1 - scores_of(keys * are_exact)) >> 1)
        moved = np.where(keys <= ONE_BITS, near_one, HALF_BITS + ((keys - ONE_BITS + 1) >> 1))
        keys, level = np.where(are_exact, np.where(keys <= HALF_BITS, (keys + 1) >> 1, moved), keys), level + are_exact
    return np.asarray(-(-keys >> (target - level)))


def upper_edges(keys: Array, level: Any, formats: Any) -> Array:
    """Return the highest score that each bin can hold, which at level 0 is the one score in it."""
    if not np.any(level):
        return scores_of(keys)
    # Bisection through `coarser` itself, so that the edges cannot disagree with it.
    low = np.full(len(keys), -INFINITY_BITS)
    for bit in range(63, -1, -1):
        room = (INFINITY_BITS - low).view(np.uint64) >> np.uint64(bit) != 0
        trial = np.where(room, (low.view(np.uint64) + np.uint64(1 << bit)).view(np.int64), low)
        low = np.where(coarser(trial, 0, level) <= keys, trial, low)
    return _floored(scores_of(low), formats)


def fitting_level(keys: Array, level: int, max_bins: int) -> int:
    """Return the lowest level, from `level` on, at which sorted `keys` fall in at most `max_bins` bins."""
    if level == 0 and np.count_nonzero(keys[1:] != keys[:-1]) >= max_bins:
        keys, level = coarser(keys, 0, 1), 1
    # Neighbours share a bin once all the bits in which they differ are dropped.
    differences = (-keys[1:] ^ -keys[:-1]).view(np.uint64)
    if level == 0 or len(differences) < max_bins:
        return level
    return level + int(np.partition(differences, -max_bins)[-max_bins]).bit_length()


def _counted(keys: Array, counts: Array, level: int, max_bins: int) -> tuple[int, Table]:
    """Return the level that fits and its bins, from a kernel's sorted keys and counts."""
    digits = np.empty((min(len(keys), max_bins), 2), np.int32)
    level, size = kernels.bins.fit_counts(keys, counts, level, max_bins, digits)
    return level, Table(keys[:size].copy(), digits[:size, :, None].copy())


def _by_sorting(scores: Array, labels: Array, max_bins: int) -> tuple[int, Table]:
    ordered, keys, counts = np.empty_like(scores), np.empty(len(scores), np.int64), np.empty(len(scores), np.int64)
    middle = kernels.bins.split_scores(scores, labels, ordered)
    negatives, positives = ordered[:middle], ordered[middle:]
    negatives.sort()
    positives.sort()
    kernels.bins.merge_scores(negatives, positives, keys, counts)
    return _counted(keys, counts, 0, max_bins)


def _by_hashing(scores: Array, labels: Array, weights: Array | None, max_bins: int) -> tuple[int, Table]:
    """Return a level and its bins, counted in a hash table.

    With weights, the level may be short of the one that fits.
    """
    level = 0
    if len(scores) > max_bins:  # any sample's level is a floor for the whole, and is rarely more than two short of it
        sample = scores[:: max(1, len(scores) // (2 * max_bins))].copy()
        level, _ = _by_sorting(sample, np.zeros(len(sample), np.uint8), max_bins)
    size = 1 << (2 * min(2 * max_bins, len(scores)) - 1).bit_length()
    table, scratch = np.zeros((size, 2), np.int64), np.empty((2, 512), np.int64)
    table[:, 0] = NO_KEY
    slots = None if weights is None else np.empty(len(scores), np.int64)
    while kernels.bins.count_bins(scores, labels, level, 3 * size // 4, scratch, table, slots) < len(scores):
        level = fitting_level(np.sort(table[table[:, 0] != NO_KEY, 0]), level, max_bins)
        table[:] = NO_KEY, 0
    used = np.flatnonzero(table[:, 0] != NO_KEY)
    used = used[table[:, 0][used].argsort(kind="stable" if level else None)]  # above level 0 they lie in sorted runs
    keys, counts = table[:, 0][used], table[:, 1][used]
    if weights is None or slots is None:
        return _counted(keys, counts, level, max_bins)
    places = np.empty(size, np.int64)
    places[used] = np.arange(len(used))
    digits, low = weight_digits(2 * places[slots] + labels, weights, 2 * len(used), 1)
    return level, Table.of(keys, digits.reshape(len(used), 2, -1), low)


@dataclass(frozen=True, slots=True, eq=False)
class Sketch:
    """One curve's bins. `table` has two sums a key: negatives, then positives."""

    level: int
    table: Table
    formats: int = 0  # those that hold every score seen, so that thresholds can be given in them

    @classmethod
    def of(cls, scores: Array, positive: Array, weights: Array | None, max_bins: int) -> "Sketch":
        """Return the sketch of at least one row, and of fewer than 2**31."""
        if weights is None and len(scores) <= _SORTED_ROWS_PER_BIN * max_bins:
            level, table = _by_sorting(scores, positive.view(np.uint8), max_bins)
        else:
            level, table = _by_hashing(scores, positive.view(np.uint8), weights, max_bins)
        return cls(level, table, formats_holding(scores, np.array([0, len(scores)])).item()).fitted(max_bins)

    @classmethod
    def pooled(cls, sketches: Sequence["Sketch"]) -> "Sketch":
        """Return the sum of some sketches at the highest of their levels, in however many bins."""
        level = max(sketch.level for sketch in sketches)
        formats = reduce(and_, (sketch.formats for sketch in sketches))
        return cls(level, Table.add([sketch.at(level).table for sketch in sketches]), formats)

    def fitted(self, max_bins: int) -> "Sketch":
        fits = len(self.table.keys) <= max_bins
        return self if fits else self.at(fitting_level(self.table.keys, self.level, max_bins))

    def at(self, level: int) -> "Sketch":
        if level == self.level:
            return self
        return Sketch(level, self.table.rekeyed(coarser(self.table.keys, self.level, level)), self.formats)

    def as_precise_as(self, other: "Sketch") -> "Sketch":
        """Round the scores to the float format that the other's came in, so that 0.1 is the same score in both."""
        if other.level or not (narrower := other.formats & ~self.formats) or not len(other.table.keys):
            return self
        theirs = scores_of(other.table.keys)
        fractions = np.frexp(theirs[np.isfinite(theirs) & (theirs != np.rint(theirs))])[0]
        for bit, (digits, least_exponent, _) in reversed(_FORMATS.items()):
            # Short numbers such as 0.5 fit every format, so only those that use its last digits show a 16-bit one.
            is_shown = not self.level if bit == 1 else (np.ldexp(fractions, digits - 3) % 1).any()
            if narrower & bit and is_shown:
                scores = self.upper_edges()
                step = np.ldexp(1.0, np.maximum(np.frexp(scores)[1], least_exponent) - digits)
                with np.errstate(over="ignore"):
                    return Sketch(0, self.table.rekeyed(exact_keys(np.rint(scores / step) * step)), self.formats | bit)
        return self

    def upper_edges(self) -> Array:
        return upper_edges(self.table.keys, self.level, self.formats)


NO_SCORES = Sketch(0, Table.empty(2), sum(_FORMATS))  # every format holds them all
