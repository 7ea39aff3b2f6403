"""A confusion matrix's diagonal, row sums and column sums, and the whole-matrix reads that they give."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ..inputs.column import Array
from ..inputs.settings import Label
from ..state.cells import Cells
from ..state.moments import Moments, quotient, square_root
from ..threads import cached
from .per_class import ClassCounts, Counts, recall


class Margins:
    """Exact integers for each label in use, and in the last place for a predicted `ignore`."""

    def __init__(self, cells: Cells, labels: Sequence[Label]) -> None:
        self.table, self.labels = cells.table, labels
        self.true, self.predicted = cells.places()  # a predicted -1 indexes the last place
        sums = self._diagonal_and_rest(0)
        self.hits, self.total = sums[:-1], sum(sums.tolist())

    # Sums of w, or with `which` = 1 of w*w.

    def row_sums(self, which: int = 0) -> Array:
        return self.table.sum_by(self.true, len(self.labels) + 1, which)

    def column_sums(self, which: int = 0) -> Array:
        return self.table.sum_by(self.predicted, len(self.labels) + 1, which)

    def diagonal(self, which: int = 0) -> Array:
        return self._diagonal_and_rest(which)[:-1]

    def _diagonal_and_rest(self, which: int) -> Array:
        return self.table.sum_by(np.where(self.true == self.predicted, self.true, -1), len(self.labels) + 2, which)

    @cached
    def rows(self) -> Array:
        return self.row_sums()

    @cached
    def columns(self) -> Array:
        return self.column_sums()

    @cached
    def class_counts(self) -> ClassCounts:
        tp, rows, columns = self.hits[:-1], self.rows[:-1], self.columns[:-1]
        fp = columns - tp
        return ClassCounts(self.labels, Counts(tp, fp, rows - tp, self.total - rows - fp), self.total, self.table.unit)

    def accuracy(self) -> float:
        return sum(self.hits) / self.total if self.total else math.nan

    def hit_moments(self) -> Moments:
        """Of a term that is 1 for a row that is right."""
        return Moments.of_share(self.table, self.true == self.predicted)

    def balanced_accuracy(self) -> float:
        return self.class_counts.average(recall, "macro", math.nan)

    def mcc(self) -> float:
        covariance = sum(self.hits) * self.total - self.rows @ self.columns
        spread = (self.total**2 - self.rows @ self.rows) * (self.total**2 - self.columns @ self.columns)
        if spread <= 0:
            return 0.0 if self.total else math.nan
        return square_root(Fraction(covariance**2, spread)) * (1 if covariance >= 0 else -1)

    def kappa(self) -> float:
        return self._kappa(self.total - sum(self.hits), self.total**2 - self.rows @ self.columns)

    def weighted_kappa(self, positions: Array, power: int) -> float:
        """A disagreement costs the distance between the two labels' `positions`, to the `power` 1 or 2."""
        at, rows, columns = positions.astype(object), self.rows, self.columns
        observed = sum(self.table.integers()[:, 0] * abs(at[self.true] - at[self.predicted]) ** power)
        if power == 2:
            expected = self.total * sum((rows + columns) * at**2) - 2 * sum(rows * at) * sum(columns * at)
        else:
            # Each gap between neighbours is crossed by the pairs that have one label on either side of it.
            order = positions.argsort()
            rows, columns = rows[order].cumsum()[:-1], columns[order].cumsum()[:-1]
            expected = sum(np.diff(at[order]) * (rows * (self.total - columns) + columns * (self.total - rows)))
        return self._kappa(observed, expected)

    def _kappa(self, observed: int, expected: int) -> float:
        return quotient(expected - observed * self.total, expected) if expected else math.nan
