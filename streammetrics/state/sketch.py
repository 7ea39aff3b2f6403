"""The score sketch: weights of negatives and positives per score, in a bounded number of bins.

At level 0 a key is a score's bits, as an integer in the same order. Each level above halves the keys,
rounding up. A sketch is at the lowest level where its keys fit, which depends on the set of scores alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .. import kernels
from ..kernels.limits import HALF_BITS, NO_KEY, ONE_BITS
from .format import Reader, Writer, check
from .table import Table, weight_digits

Array = NDArray[Any]

_INFINITY_BITS = 0x7FF0 << 48
_MANY_COLUMNS, _MOST_RAW_ROWS = 4, 1024
_TOP_LEVEL = 64  # two keys are left
# float32, float16 and bfloat16: the digits, the exponent of the least normal number, and the largest number.
_FORMATS = {1: (24, -125, (2**24 - 1) * 2.0**104), 2: (11, -13, 65504.0), 4: (8, -125, 255 * 2.0**120)}


def exact_keys(scores: Array) -> Array:
    bits = np.abs(scores, dtype=np.float64).view(np.int64)
    return np.where(scores < 0, -bits, bits)


def _floored(scores: Array, formats: int) -> Array:
    """Rounded down to what the narrow formats in a set of `_FORMATS` bits all hold."""
    for bit, (digits, least_exponent, largest) in _FORMATS.items():
        if formats & bit:
            step = np.ldexp(1.0, np.maximum(np.frexp(scores)[1], least_exponent) - digits)
            with np.errstate(over="ignore"):
                floored = np.minimum(np.floor(scores / step) * step, largest)
            scores = np.where(np.isinf(scores), scores, np.where(floored < -largest, -np.inf, floored))
    return scores


def _formats_holding(scores: Array) -> int:
    def holds(bit: int, some: Array) -> bool:
        return bool((_floored(some.astype(np.float64), bit) == some).all())

    known = 1 if scores.dtype == np.float32 else 0
    return sum(bit for bit in _FORMATS if bit & known or (holds(bit, scores[:16]) and holds(bit, scores)))


def _scores_of(exact: Array) -> Array:
    return np.asarray(np.copysign(np.abs(exact).view(np.float64), exact))


def coarser(keys: Array, level: int, target: int) -> Array:
    """Keys at `level` as they are at `target`."""
    if level == 0 < target:
        # Scores between 0.5 and 1 go by their distance to 1, which keeps confident predictions apart.
        # Those above 1 move up to make room; the dropped bit pays for it.
        near_one = HALF_BITS - (exact_keys(1 - _scores_of(keys)) >> 1)
        moved = np.where(keys <= ONE_BITS, near_one, HALF_BITS + ((keys - ONE_BITS + 1) >> 1))
        keys, level = np.where(keys <= HALF_BITS, (keys + 1) >> 1, moved), 1
    return -(-keys >> (target - level))


def _fitting_level(keys: Array, level: int, max_bins: int) -> int:
    """The lowest level, from `level` on, at which sorted `keys` fall in at most `max_bins` bins."""
    if level == 0 and np.count_nonzero(keys[1:] != keys[:-1]) >= max_bins:
        keys, level = coarser(keys, 0, 1), 1
    # Neighbours share a bin once all the bits in which they differ are dropped.
    differences = (-keys[1:] ^ -keys[:-1]).view(np.uint64)
    if level == 0 or len(differences) < max_bins:
        return level
    return level + int(np.partition(differences, -max_bins)[-max_bins]).bit_length()


@dataclass(frozen=True, slots=True, eq=False)
class Sketch:
    """One curve's bins. `table` has two sums a key: negatives, then positives."""

    level: int
    table: Table
    formats: int = 0  # those that hold every score seen, so that thresholds can be given in them

    @classmethod
    def of(cls, scores: Array, positive: Array, weights: Array | None, max_bins: int) -> "Sketch":
        # Any sample's level is a floor for the whole, and is rarely more than one short of it.
        sample = np.sort(exact_keys(scores[:: max(1, len(scores) // (2 * max_bins))]))
        level = _fitting_level(sample, 0, max_bins)
        room = min(2 * max_bins, len(scores))
        slots = None if weights is None else np.empty(len(scores), np.int64)
        table = np.zeros((1 << (2 * room - 1).bit_length(), 2), np.int64)
        table[:, 0] = NO_KEY
        labels, scratch = positive.view(np.uint8), np.empty(512, np.int64)
        while kernels.bins.count_bins(scores, labels, level, room, scratch, table, slots) < len(scores):
            seen = np.sort(table[table[:, 0] != NO_KEY, 0])
            level = _fitting_level(seen, level, max_bins)
            table[:] = NO_KEY, 0
        used = np.flatnonzero(table[:, 0] != NO_KEY)
        used = used[table[used, 0].argsort()]
        keys, counts = table.take(used, 0).T
        if weights is None or slots is None:
            digits, low = np.stack([counts & 0xFFFFFFFF, counts >> 32], 1), 0
        else:
            places = np.empty(len(table), np.int64)
            places[used] = np.arange(len(used))
            digits, low = weight_digits(2 * places[slots >> 1] + labels, weights, 2 * len(used), 1)
        sums = Table.of(keys, digits.reshape(len(used), 2, -1), low)
        return cls(level, sums, _formats_holding(scores)).fitted(max_bins)

    @classmethod
    def pooled(cls, sketches: Sequence["Sketch"]) -> "Sketch":
        """Their sum at the highest of their levels, in however many bins."""
        level = max(sketch.level for sketch in sketches)
        formats = reduce(and_, (sketch.formats for sketch in sketches))
        return cls(level, Table.total([sketch.at(level).table for sketch in sketches]), formats)

    def fitted(self, max_bins: int) -> "Sketch":
        fits = len(self.table.keys) <= max_bins
        return self if fits else self.at(_fitting_level(self.table.keys, self.level, max_bins))

    def at(self, level: int) -> "Sketch":
        if level == self.level:
            return self
        return Sketch(level, self.table.rekeyed(coarser(self.table.keys, self.level, level)), self.formats)

    def upper_edges(self) -> Array:
        """The highest score that each bin can hold, which at level 0 is the one score in it."""
        if self.level == 0:
            return _scores_of(self.table.keys)
        # Bisection through `coarser` itself, so that the edges cannot disagree with it.
        low = np.full(len(self.table.keys), -_INFINITY_BITS)
        for bit in range(63, -1, -1):
            room = (_INFINITY_BITS - low).view(np.uint64) >> np.uint64(bit) != 0
            trial = np.where(room, (low.view(np.uint64) + np.uint64(1 << bit)).view(np.int64), low)
            low = np.where(coarser(trial, 0, self.level) <= self.table.keys, trial, low)
        return _floored(_scores_of(low), self.formats)


NO_SCORES = Sketch(0, Table.empty(2), sum(_FORMATS))  # every format holds them all


class RawScores(NamedTuple):
    """Rows that are not binned yet. The first two have a column for each curve."""

    scores: Array
    positive: Array
    weights: Array | None
    known: Array | None  # which entries count, where some are masked

    def copy(self) -> "RawScores":
        arrays: list[Any] = [None if array is None else array.copy() for array in self]
        return RawScores(*arrays)

    def binned(self, max_bins: int) -> tuple[Sketch, ...]:
        if self.weights is None and self.known is None and self.are_few(max_bins):
            return self._exact()
        return tuple(self._column(at, max_bins) for at in range(self.scores.shape[1]))

    def are_few(self, max_bins: int) -> bool:
        """Whether the fixed cost of each column would outweigh that of the rows."""
        return self.scores.shape[1] >= _MANY_COLUMNS and len(self.scores) <= min(max_bins, _MOST_RAW_ROWS)

    def _exact(self) -> tuple[Sketch, ...]:
        """All columns at once, where each score can have a bin of its own."""
        scores = self.scores.T.astype(np.float64)
        order = scores.argsort(1)
        keys, positive = (np.take_along_axis(array, order, 1) for array in (exact_keys(scores), self.positive.T))
        digits = np.stack([positive == 0, positive != 0], 2).astype(np.int64)[..., None]
        formats = np.sum([bit * (_floored(scores, bit) == scores).all(1) for bit in _FORMATS], 0).tolist()
        return tuple(Sketch(0, Table.of(keys[at], digits[at]), formats[at]) for at in range(len(keys)))

    def _column(self, at: int, max_bins: int) -> Sketch:
        known = slice(None) if self.known is None else self.known[:, at]
        scores, positive = (np.ascontiguousarray(array[known, at]) for array in (self.scores, self.positive))
        if not len(scores):
            return NO_SCORES
        return Sketch.of(scores, positive, None if self.weights is None else self.weights[known], max_bins)


class Sketches:
    """A sketch per score column, each of at most `max_bins` bins. There are none before the first row.

    Binning has a fixed cost for each column. So a few rows of many columns, as a group gets, are kept raw until there
    are more or someone reads them. A sketch depends on the set of scores alone, so this never shows.
    """

    __slots__ = ("_held", "max_bins", "nbytes")

    def __init__(self, max_bins: int = 0, columns: tuple[Sketch, ...] = (), raw: tuple[RawScores, ...] = ()) -> None:
        self.max_bins, self._held = max_bins, (columns, raw)
        self.nbytes = sum(sketch.table.nbytes for sketch in columns)
        self.nbytes += sum(array.nbytes for rows in raw for array in rows if array is not None)

    @classmethod
    def of(cls, rows: RawScores, max_bins: int) -> Self:
        if not rows.are_few(max_bins):
            return cls(max_bins, rows.binned(max_bins))
        return cls(max_bins, (), (rows.copy(),))

    @property
    def columns(self) -> tuple[Sketch, ...]:
        columns, raw = self._held
        if raw:
            columns = _pooled([columns, *_binned(raw, self.max_bins)], self.max_bins)
            self._held = columns, ()
        return columns

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if any(part._held)]
        if len(filled) < 2:
            return (filled or parts)[0]
        max_bins, held = filled[0].max_bins, [part._held for part in filled]
        binned, raw = [columns for columns, _ in held], tuple(rows for _, some in held for rows in some)
        if sum(len(rows.scores) for rows in raw) > min(max_bins, _MOST_RAW_ROWS):
            binned, raw = binned + _binned(raw, max_bins), ()
        return cls(max_bins, _pooled(binned, max_bins), raw)

    def write(self, out: Writer) -> None:
        out.integers(self.max_bins, len(self.columns))
        for sketch in self.columns:
            out.integers(sketch.level)
            sketch.table.write(out)
            out.integers(sketch.formats)

    def read(self, source: Reader) -> Self:
        max_bins, count = source.integers(2)
        check(count > 0 or (max_bins, count) == (0, 0), "sketch size")
        columns = tuple(
            Sketch(source.integers(1)[0], Table.empty(2).read(source), *source.integers(1)) for _ in range(count)
        )
        for sketch in columns:
            check(0 <= sketch.level <= _TOP_LEVEL and len(sketch.table.keys) <= max_bins, "sketch size")
            least, most = coarser(np.array([-_INFINITY_BITS, _INFINITY_BITS]), 0, sketch.level).tolist()
            check(sketch.table.within(least, most + 1) and sketch.table.never_negative(), "sketch")
            check(0 <= sketch.formats <= sum(_FORMATS), "sketch")
        return type(self)(max_bins, columns)


def _binned(raw: Sequence[RawScores], max_bins: int) -> list[tuple[Sketch, ...]]:
    alike: dict[Any, list[RawScores]] = {}
    for rows in raw:
        alike.setdefault(tuple(None if array is None else array.dtype.str for array in rows), []).append(rows)
    found = []
    for many in alike.values():
        arrays: list[Any] = [None if same[0] is None else np.concatenate(same) for same in zip(*many, strict=True)]
        found.append(RawScores(*arrays).binned(max_bins))
    return found


def _pooled(many: Sequence[tuple[Sketch, ...]], max_bins: int) -> tuple[Sketch, ...]:
    filled = [columns for columns in many if columns]
    if len(filled) == 1:
        return filled[0]
    return tuple(Sketch.pooled(sketches).fitted(max_bins) for sketches in zip(*filled, strict=True))
