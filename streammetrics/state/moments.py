"""Exact weighted sums of per-row terms, and the mean and spread that are read from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import kernels
from .table import PLANES, ZERO_PLANE, Table

NO_MOMENTS = Table.empty(9)

_MANY = 1 << 11  # rows, which repay the fixed cost of the quicker kernel


def moments_of(terms: NDArray[Any], weights: NDArray[Any] | None) -> Table:
    """Sum `terms`, (rows,) or (rows, terms), under the keys 0, 1, ... A NaN is a term that its row lacks."""
    return moments_of_columns(np.ascontiguousarray(terms.reshape(len(terms), -1).T), weights)


def moments_of_columns(columns: Sequence[NDArray[Any]] | NDArray[Any], weights: NDArray[Any] | None) -> Table:
    """Likewise, from a column for each term."""
    digits = np.zeros((len(columns), 9, PLANES), np.int64)
    weights = None if weights is None else np.asarray(weights, np.float64)
    if not len(columns) or len(columns[0]) < _MANY:
        kernels.sums.add_moments(np.ascontiguousarray(columns, np.float64), weights, ZERO_PLANE, digits)
    else:
        for column, own in zip(columns, digits, strict=True):
            _add_many(np.ascontiguousarray(column, np.float64), weights, own)
    if weights is None:
        digits[:, 0] = digits[:, 6]
        digits[:, 3:6] = digits[:, :3]
    return Table.of(np.arange(len(columns)), digits, -ZERO_PLANE)


def _add_many(values: NDArray[Any], weights: NDArray[Any] | None, digits: NDArray[Any]) -> None:
    block = kernels.slices.BLOCK
    left = np.empty(-(-len(values) // block), bool)
    kernels.slices.add_moments(values, weights, np.empty(7 * block), ZERO_PLANE, digits, left)
    if np.count_nonzero(left):
        rows = left.repeat(block)[: len(values)]
        own_weights = None if weights is None else weights[rows]
        kernels.sums.add_moments(values[rows][None], own_weights, ZERO_PLANE, digits[None])


def to_float(value: Fraction) -> float:
    """Correctly rounded, and infinite where it is too large."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def quotient(top: Any, bottom: Any) -> float:
    """`to_float(Fraction(top, bottom))`, without the cost of reducing it."""
    try:
        return float(top / bottom)
    except OverflowError:
        return to_float(Fraction(top, bottom))


def square_root(value: Fraction) -> float:
    """Right even where `value` itself is beyond the range of a float."""
    top, bottom = max(value.numerator, 0), value.denominator
    half = (top.bit_length() - bottom.bit_length()) // 2
    root = math.sqrt(top / (bottom << 2 * half) if half >= 0 else (top << -2 * half) / bottom)
    try:
        return math.ldexp(root, half)
    except OverflowError:
        return math.inf


def _sum(place: int) -> Any:
    return property(lambda moments: moments.sums[place] * moments.unit)


@dataclass(frozen=True)
class Moments:
    """The sums for one term x with weights w. `v` stands for w*w. Infinite terms add 0, and are counted."""

    sums: Sequence[Any]  # exact numbers that count `unit`s, in the order of the properties
    unit: Fraction

    w, wx, wxx, v, vx, vxx, rows, plus_infinities, minus_infinities = map(_sum, range(9))

    @classmethod
    def at(cls, table: Table, key: int = 0) -> "Moments":
        return cls(table.integers_at(key), table.unit)

    @classmethod
    def of_share(cls, weights: Table, hits: NDArray[Any]) -> "Moments":
        """Of a term that is 1 under the keys in `hits` and 0 under the others, from sums of w and w*w."""
        misses, found = weights.sums_by(hits.astype(int), 2)
        return cls.of_hits(found, misses + found, weights.unit)

    @classmethod
    def of_hits(cls, hits: Any, every: Any, unit: Fraction) -> "Moments":
        """Likewise, from the sums of w and w*w, in `unit`s, of the rows that are hits and of all rows."""
        return cls((every[0], hits[0], hits[0], every[1], hits[1], hits[1], 0, 0, 0), unit)

    def filled(self, every: "Moments", value: float) -> "Moments":
        """With `value` for the rows of `every` that lack this term. Unless it is 0, only the mean is right."""
        w, wx, wxx, _, *rest = self.sums
        return Moments(
            (every.sums[0], wx + Fraction(value) * (every.sums[0] - w), wxx, every.sums[3], *rest), self.unit
        )

    @property
    def is_finite(self) -> bool:
        """Whether there are rows, and all their terms are finite."""
        return self.sums[0] > 0 and not any(self.sums[7:])

    def _otherwise(self) -> float:
        if bool(self.plus_infinities) == bool(self.minus_infinities):
            return math.nan
        return math.inf if self.plus_infinities else -math.inf

    def total(self) -> float:
        return to_float(self.wx) if self.is_finite else self._otherwise()

    def mean(self) -> float:
        return quotient(self.sums[1], self.sums[0]) if self.is_finite else self._otherwise()

    def variance(self) -> Fraction:
        return Fraction(self.wxx / self.w - (self.wx / self.w) ** 2)

    def std(self) -> float:
        return square_root(self.variance()) if self.is_finite else math.nan

    def standard_error(self) -> float:
        """Of the mean, with w as sampling weights: the root of sum(w*w * (x - mean)**2), over sum(w)."""
        if not self.is_finite:
            return math.nan
        mean = self.wx / self.w
        return square_root((self.vxx - 2 * mean * self.vx + mean**2 * self.v) / self.w**2)

    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        return to_float(self.w**2 / self.v) if self.v else 0.0
