"""Exact weighted sums of per-row terms, and the mean and spread that are read from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import wraps
from typing import Any, Self

import numpy as np

from .. import kernels
from .exact import quotient, quotient_of_digits, square_root, to_float, where
from .format import Reader, Writer, check
from .segments import Array, Targets, compacted
from .table import PLANES, ZERO_PLANE, Table, integers_of

_MANY = 1 << 11  # rows, which repay the fixed cost of the quicker kernel
_MANY_TERMS = 128  # which cannot each afford every plane of digits
_FROM_THREE = [0, 1, 2, 0, 1, 2, 0]  # where three sums hold the first seven of the nine


class MomentSums(Table):
    """The nine sums of `Moments` under the number of each term.

    With no weights and no infinite term, three say it all: the rows, x and x*x. Many cells keep only those.
    """

    __slots__ = ()

    @classmethod
    def add(cls, tables: Sequence[Self], targets: Targets = None, size: int = 1) -> Self:
        if len({table.digits.shape[1] for table in tables if len(table.keys)}) > 1:
            tables = [table.with_nine() for table in tables]
        return super().add(tables, targets, size)

    def with_nine(self) -> Self:
        if self.digits.shape[1] == 9:
            return self
        digits = np.zeros((len(self.keys), 9, self.digits.shape[2]), np.int32)
        digits[:, :7] = self.digits[:, _FROM_THREE]
        return type(self)(self.keys, digits, self.low, self.cell_edges)

    def write(self, out: Writer) -> None:
        three = type(self)(self.keys, self.digits[:, :3], self.low, self.cell_edges)
        if self.digits.shape[1] == 9 and np.array_equal(three.with_nine().digits, self.digits):
            return three.write(out)
        out.integers(self.digits.shape[1])
        return super().write(out)

    def read(self, source: Reader, size: int = 1) -> Self:
        (sums,) = (9,) if source.version == 1 else source.integers(1)
        check(sums in (3, 9), "moments")
        return Table.read(self.empty(sums), source, size)


NO_MOMENTS = MomentSums.empty(3)


def moments_of(terms: Array, weights: Array | None, cells: Array | None = None, size: int = 1) -> MomentSums:
    """Sum `terms`, (rows,) or (rows, terms), under the keys 0, 1, ... A NaN is a term that its row lacks."""
    if (count := terms.size // len(terms)) > _MANY_TERMS:
        slots = np.arange(count) + (np.zeros(len(terms), np.int64) if cells is None else cells * count)[:, None]
        each = None if weights is None else np.repeat(weights, count)
        return _by_slot([slots.ravel()], [terms.ravel()], each, np.arange(size * count)).split(count, size)
    return moments_of_columns(np.ascontiguousarray(terms.reshape(len(terms), -1).T), weights, cells, size)


def moments_of_columns(
    columns: Sequence[Array] | Array, weights: Array | None, cells: Array | None = None, size: int = 1
) -> MomentSums:
    """As `moments_of`, from a column for each term."""
    weights = None if weights is None else np.asarray(weights, np.float64)
    if cells is not None:
        count = len(columns)
        slots = (cells * count + term for term in range(count)) if count > 1 else [cells]
        return _by_slot(slots, columns, weights, np.arange(size * count)).split(count, size)
    digits = np.zeros((len(columns), 9, PLANES), np.int64)
    if not len(columns) or len(columns[0]) < _MANY:
        kernels.sums.add_moments(np.ascontiguousarray(columns, np.float64), weights, ZERO_PLANE, digits)
    else:
        for column, own in zip(columns, digits, strict=True):
            _add_many(np.ascontiguousarray(column, np.float64), weights, own)
    return MomentSums.of(np.arange(len(columns)), digits if weights is not None else _unweighted(digits), -ZERO_PLANE)


def moments_by_key(
    keys: Array, span: int, columns: Sequence[Array] | Array, weights: Array | None, cells: Array | None, size: int
) -> MomentSums:
    """Sum column i of each row under `key * len(columns) + i`, where the row's key is in `range(span)`."""
    ranks, used = compacted(keys if cells is None else cells * span + keys, span * size)
    count = len(columns)
    slots, terms = (ranks * count + term for term in range(count)), used[:, None] * count + np.arange(count)
    return _by_slot(slots, columns, weights, terms.ravel()).split(span * count, size)


def _by_slot(slots: Any, columns: Sequence[Array] | Array, weights: Array | None, keys: Array) -> MomentSums:
    """Many slots can afford only the planes of digits that these rows reach."""
    floats = [np.ascontiguousarray(column, np.float64) for column in columns]
    least, most, infinite = zip(*map(kernels.sums.power_range, floats), strict=True)
    # The kernel adds each piece of a product at the sum of its factors' powers, or 54 or 108 above that.
    lowest, highest = min(2 * min(least), 0), max(2 * max(most), 0) + 54
    if weights is not None:
        weights = np.ascontiguousarray(weights, np.float64)
        lightest, heaviest, _ = kernels.sums.power_range(weights)
        lowest += min(lightest, 2 * lightest + (52 if lightest > -1074 else -52), 0)  # subnormal squares reach lower
        highest += 54 + max(2 * heaviest + 54, 0)
    low, is_plain = lowest >> 5, weights is None and not any(infinite)
    digits = np.zeros((len(keys), 3 if is_plain else 9, (highest >> 5) + 3 - low), np.int64)
    for own, column in zip(slots, floats, strict=True):
        kernels.sums.add_moments_by_slot(np.ascontiguousarray(own, np.int64), column, weights, -low, digits)
    return MomentSums.of(keys, digits if is_plain or weights is not None else _unweighted(digits), low)


def _unweighted(digits: Array) -> Array:
    """Fill in the sums that a kernel leaves out where every weight is 1."""
    digits[:, 0] = digits[:, 6]
    if not np.count_nonzero(digits[:, 7:]):
        return digits[:, :3]
    digits[:, 3:6] = digits[:, :3]
    return digits


def _add_many(values: Array, weights: Array | None, digits: Array) -> None:
    block = kernels.slices.BLOCK
    left = np.empty(-(-len(values) // block), bool)
    kernels.slices.add_moments(values, weights, np.empty(7 * block), ZERO_PLANE, digits, left)
    if np.count_nonzero(left):
        rows = left.repeat(block)[: len(values)]
        own_weights = None if weights is None else weights[rows]
        kernels.sums.add_moments(values[rows][None], own_weights, ZERO_PLANE, digits[None])


class _Columns:
    """The nine sums of many cells. Each becomes an array of Python integers only if it is read."""

    def __init__(self, digits: Array) -> None:
        self.digits, self._known = digits, dict[int, Array]()

    def __getitem__(self, which: int) -> Array:
        if self.digits.shape[1] == 3 and which >= 7:
            return np.zeros(len(self.digits), np.int64)
        if (which := _FROM_THREE[which] if self.digits.shape[1] == 3 else which) not in self._known:
            self._known[which] = integers_of(self.digits[:, which])
        return self._known[which]

    def are_nonzero(self, which: int) -> Array:
        return np.asarray(self.digits[:, which].any(1) if which < self.digits.shape[1] else self[which], bool)


def _sum(place: int) -> Any:
    return property(lambda moments: moments.sums[place] * moments.unit)


def _cell_by_cell(read: Callable[["Moments"], float]) -> Callable[["Moments"], Any]:
    @wraps(read)
    def for_each(moments: "Moments") -> Any:
        if not isinstance(moments.sums[0], np.ndarray):
            return read(moments)
        columns = [np.broadcast_to(moments.sums[which], len(moments.sums[0])).tolist() for which in range(9)]
        return np.array([read(Moments(sums, moments.unit)) for sums in zip(*columns, strict=True)], float)

    return for_each


@dataclass(frozen=True)
class Moments:
    """The sums for one term x with weights w. `v` stands for w*w. Infinite terms add 0, and are counted.

    For one cell each read is a float, and for many it is an array with a float for each.
    """

    sums: Any  # exact numbers that count `unit`s, in the order of the properties
    unit: Fraction

    w, wx, wxx, v, vx, vxx, rows, plus_infinities, minus_infinities = map(_sum, range(9))

    @classmethod
    def at(cls, table: Table, key: int = 0) -> "Moments":
        if table.cell_edges is None:
            sums = table.integers_at(key)
            return cls(sums if len(sums) == 9 else [*sums, *sums, sums[0], 0, 0], table.unit)
        entries = np.flatnonzero(table.keys == key)
        digits = table.digits if len(entries) == len(table.keys) else table.digits[entries]
        if len(entries) < table.size:
            digits, found = np.zeros((table.size, *digits.shape[1:]), np.int32), digits
            digits[table.cells()[entries]] = found
        return cls(_Columns(digits), table.unit)

    @classmethod
    def of_entries(cls, table: Table, mask: Array) -> "Moments":
        """Return the moments of some keys of a table, as if each were a cell."""
        return cls(_Columns(table.digits[mask]), table.unit)

    @classmethod
    def of_share(cls, weights: Table, hits: Array) -> "Moments":
        """Return those of a term that is 1 under the keys in `hits` and 0 under others, from sums of w and w*w."""
        slots = hits + 0 if weights.cell_edges is None else 2 * weights.cells() + hits
        by_sum = [weights.exact_by(slots, 2 * weights.size, which) for which in range(2)]
        pairs = [sums.tolist() if weights.cell_edges is None else (sums[::2], sums[1::2]) for sums in by_sum]
        return cls.of_hits([found for _, found in pairs], [missed + found for missed, found in pairs], weights.unit)

    @classmethod
    def of_hits(cls, hits: Any, every: Any, unit: Fraction) -> "Moments":
        """As `of_share`, from the sums of w and w*w, in `unit`s, of the rows that are hits and of all rows."""
        return cls((every[0], hits[0], hits[0], every[1], hits[1], hits[1], 0, 0, 0), unit)

    def mean_filled(self, every: "Moments", value: float) -> Any:
        """Return the mean with `value` for the rows of `every` that lack this term."""
        top, bottom = value.as_integer_ratio()
        return quotient(self.sums[1] * bottom + top * (every.sums[0] - self.sums[0]), every.sums[0] * bottom)

    def zero_filled(self, every: "Moments") -> "Moments":
        """Return the moments with 0 for the rows of `every` that lack this term."""
        return Moments([(every if which in (0, 3) else self).sums[which] for which in range(9)], self.unit)

    @property
    def is_finite(self) -> Any:
        """Whether there are rows, and all their terms are finite."""
        return (self.sums[0] > 0) & (self.sums[7] == 0) & (self.sums[8] == 0)

    def _with_infinities(self, value: Any) -> Any:
        is_lazy = isinstance(self.sums, _Columns)
        above, below = (self.sums.are_nonzero(which) if is_lazy else self.sums[which] != 0 for which in (7, 8))
        if not np.any(above | below) if isinstance(above, np.ndarray) else not (above or below):
            return value
        return where(above, where(below, math.nan, math.inf), where(below, -math.inf, value))

    def mean(self) -> Any:
        if isinstance(self.sums, _Columns):
            return self._with_infinities(quotient_of_digits(self.sums.digits[:, 1], self.sums.digits[:, 0]))
        return self._with_infinities(quotient(self.sums[1], self.sums[0]))

    @_cell_by_cell
    def total(self) -> float:
        return float(self._with_infinities(to_float(self.wx) if self.sums[0] else math.nan))

    @_cell_by_cell
    def std(self) -> float:
        return square_root(self.wxx / self.w - (self.wx / self.w) ** 2) if self.is_finite else math.nan

    @_cell_by_cell
    def standard_error(self) -> float:
        """Return that of the mean, with w as sampling weights: the root of sum(w*w * (x - mean)**2), over sum(w)."""
        if not self.is_finite:
            return math.nan
        mean = self.wx / self.w
        return square_root((self.vxx - 2 * mean * self.vx + mean**2 * self.v) / self.w**2)

    @_cell_by_cell
    def effective_rows(self) -> float:
        """Return Kish's effective sample size."""
        return to_float(self.w**2 / self.v) if self.v else 0.0
