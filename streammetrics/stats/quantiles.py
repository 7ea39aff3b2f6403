"""Quantiles of a score sketch, and how far two sketches have drifted apart."""

import math
from bisect import bisect_left
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ..inputs.column import Array
from ..state.sketch import Sketch
from ..state.table import Table

_LEAST_SHARE = 1e-4  # stands in for an empty decile, whose logarithm would be infinite


class Quantiles:
    """NumPy's `inverted_cdf`: the least value that has a share q of the weight at or below it."""

    def __init__(self, sketch: Sketch, rows: int) -> None:
        self._sketch, self._rows = sketch, rows
        self._below: list[int] = sketch.table.integers().sum(1).cumsum().tolist()  # at or below each bin
        self._total = self._below[-1]

    def _bin_of(self, q: float) -> int:
        """NumPy rounds one way with weights and another without, and where q falls on a step that shows."""
        if self._sketch.table.low == 0 and self._total == self._rows:
            return min(bisect_left(self._below, math.ceil(self._rows * q)), len(self._below) - 1)
        return self._weighted_bin_of(q)

    def _weighted_bin_of(self, q: float) -> int:
        found = bisect_left(self._below, q, key=lambda weight: float(Fraction(weight, self._total)))
        return min(found, len(self._below) - 1)

    def _upper_edge(self, key: int) -> float:
        one = replace(self._sketch, table=Table(np.array([key]), self._sketch.table.digits[:1]))
        return float(one.upper_edges()[0])

    def value(self, q: float) -> float:
        return self._upper_edge(int(self._sketch.table.keys[self._bin_of(q)]))

    def bounds(self, q: float) -> tuple[float, float]:
        """They allow for the width of a bin, and for the rounding in NumPy's own sums of weights."""
        table = self._sketch.table
        rounding = 0.0 if table.low >= 0 and self._total * table.unit < 2**53 else (self._rows + 2) * 2.0**-51
        bins = self._bin_of(q), self._weighted_bin_of(q - rounding), self._weighted_bin_of(q + rounding)
        first, last = int(table.keys[min(bins)]), int(table.keys[max(bins)])
        return self._upper_edge(first - 1 if self._sketch.level else first), self._upper_edge(last)


def on_one_grid(first: Sketch, second: Sketch) -> tuple[int, list[tuple[Array, Array]]]:
    """A level that both can be brought to, and there the keys of each with its (negative, positive) shares."""
    first, second = first.as_precise_as(second), second.as_precise_as(first)
    level = max(first.level, second.level)
    tables = [sketch.at(level).table for sketch in (first, second)]
    return level, [(table.keys, table.shares() / table.shares().sum()) for table in tables]


def quantile_keys(keys: Array, shares: Array, parts: int) -> Array:
    """The keys at which `parts` stretches of equal weight end, but for the last. Heavy keys repeat."""
    return np.asarray(keys[shares.cumsum().searchsorted(np.arange(1, parts) / parts - 1e-12)])


def binned(keys: Array, shares: Array, edges: Array) -> Array:
    """Bin i is (edges[i - 1], edges[i]]."""
    return np.bincount(edges.searchsorted(keys), shares, len(edges) + 1)


def drift(now: Sketch, reference: Sketch) -> dict[str, float]:
    """The population stability index and Jensen-Shannon distance on the reference's deciles, and the KS distance."""
    if not len(now.table.keys) or not len(reference.table.keys):
        return dict.fromkeys(("psi", "js", "ks"), math.nan)
    sides = [(keys, shares.sum(1)) for keys, shares in on_one_grid(now, reference)[1]]
    deciles, uses = np.unique(quantile_keys(*sides[1], 10), return_counts=True)
    # A value that fills a whole decile gets a bin of its own, or a move to just below it would not show.
    found, expected = (binned(*side, np.union1d(deciles, deciles[uses > 1] - 1)) for side in sides)
    every = np.union1d(sides[0][0], sides[1][0])
    gaps = (binned(*sides[0], every) - binned(*sides[1], every)).cumsum()
    return {"psi": _psi(found, expected), "js": _js(found, expected), "ks": min(float(np.abs(gaps).max()), 1.0)}


def _psi(found: Array, expected: Array) -> float:
    found, expected = np.maximum(found, _LEAST_SHARE), np.maximum(expected, _LEAST_SHARE)
    return float(np.sum((found - expected) * np.log(found / expected)))


def _js(found: Array, expected: Array) -> float:
    """In bits, so that it lies between 0 and 1."""
    middle = (found + expected) / 2
    divergence = sum(np.sum(side[side > 0] * np.log2(side[side > 0] / middle[side > 0])) for side in (found, expected))
    return math.sqrt(min(max(divergence / 2, 0.0), 1.0))
