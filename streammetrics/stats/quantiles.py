"""Quantiles of a score sketch, and how far two sketches have drifted apart."""

import math
from typing import Any

import numpy as np

from ..inputs.arrays.column import Array
from ..state.exact import per_cell, quotient, unbounded
from ..state.segments import sums_within
from ..state.sketch import Sketch, upper_edges
from ..state.sketches import Sketches
from ..threads import cached

_LEAST_SHARE = 1e-4  # stands in for an empty decile, whose logarithm would be infinite


class Quantiles:
    """NumPy's `inverted_cdf` for each cell: the least value that has a share q of the weight at or below it."""

    def __init__(self, sketches: Sketches, rows: Array) -> None:
        self._sketches, self._rows, table = sketches, rows, sketches.table
        weights, self._edges, self._cells = table.exact(0), table.edges, table.cells()
        self._totals = sums_within(weights, self._edges)
        self._below = weights.cumsum() - (self._totals.cumsum() - self._totals)[self._cells]  # at or below each bin
        # NumPy rounds one way with weights and another without, and where q falls on a step that shows.
        self._counts, are_whole = self._below, table.low == 0
        if table.low < 0:  # some other cell may be what has fractions
            scale = int(1 / table.unit)
            self._counts, are_whole = (
                unbounded(self._below) // scale,
                sums_within(unbounded(weights) % scale, self._edges) == 0,
            )
        self._are_counts = are_whole & (self._counts[self._edges[1:] - 1] == rows)

    @cached
    def _shares(self) -> Array:
        return np.asarray(quotient(self._below, self._totals[self._cells]))

    def _bins_of(self, q: float, *, by_shares: bool = False) -> Array:
        is_short = self._counts < np.ceil(self._rows * q)[self._cells]
        if by_shares or not self._are_counts.all():
            is_short = np.where(self._are_counts[self._cells] & (not by_shares), is_short, self._shares < q)
        return np.asarray(np.minimum(self._edges[:-1] + sums_within(is_short, self._edges), self._edges[1:] - 1))

    def _upper_edges(self, keys: Array) -> Any:
        edges = upper_edges(keys, self._sketches.levels, self._sketches.formats)
        return per_cell(np.where(self._rows > 0, edges, math.nan))

    def value(self, q: float) -> Any:
        return self._upper_edges(self._sketches.table.keys[self._bins_of(q)])

    def bounds(self, q: float) -> tuple[float, float]:
        """Return those of one cell. They allow for the width of a bin, and for the rounding in NumPy's own sums."""
        table = self._sketches.table
        is_exact = table.low >= 0 and self._totals.item() * table.unit < 2**53
        rounding = 0.0 if is_exact else (self._rows.item() + 2) * 2.0**-51
        bins = [self._bins_of(q), *(self._bins_of(q + shift, by_shares=True) for shift in (-rounding, rounding))]
        first, last = table.keys[np.min(bins, 0)], table.keys[np.max(bins, 0)]
        return self._upper_edges(first - (self._sketches.levels > 0)), self._upper_edges(last)


def on_one_grid(first: Sketch, second: Sketch) -> tuple[int, list[tuple[Array, Array]]]:
    """Return a level that both can be brought to, and there the keys of each with its (negative, positive) shares."""
    first, second = first.as_precise_as(second), second.as_precise_as(first)
    level = max(first.level, second.level)
    tables = [sketch.at(level).table for sketch in (first, second)]
    return level, [(table.keys, table.shares() / table.shares().sum()) for table in tables]


def quantile_keys(keys: Array, shares: Array, parts: int) -> Array:
    """Return the keys at which `parts` stretches of equal weight end, but for the last. Heavy keys repeat."""
    return np.asarray(keys[shares.cumsum().searchsorted(np.arange(1, parts) / parts - 1e-12)])


def binned(keys: Array, shares: Array, edges: Array) -> Array:
    """Bin i is (edges[i - 1], edges[i]]."""
    return np.bincount(edges.searchsorted(keys), shares, len(edges) + 1)


def drift(now: Sketch, reference: Sketch) -> dict[str, float]:
    """Return the PSI and the Jensen-Shannon distance on the reference's deciles, and the KS distance."""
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
    """Return the Jensen-Shannon distance in bits, so that it lies between 0 and 1."""
    middle = (found + expected) / 2
    divergence = sum(np.sum(side[side > 0] * np.log2(side[side > 0] / middle[side > 0])) for side in (found, expected))
    return math.sqrt(min(max(divergence / 2, 0.0), 1.0))
