"""A confusion matrix's diagonal, row sums and column sums, for the reports and intervals of one cell."""

from collections.abc import Sequence

import numpy as np

from ..inputs.arrays.column import Array
from ..inputs.settings import Label
from ..state.confusion import ConfusionCounts
from ..state.exact import quotient
from ..threads import cached
from .per_class import ClassCounts


class Margins:
    """Exact integers for each label in use, and in the last place for a predicted `ignore`."""

    def __init__(self, confusion: ConfusionCounts, labels: Sequence[Label]) -> None:
        self._confusion, self.table, self.labels = confusion, confusion.table, labels
        self.true, self.predicted = confusion.places()  # a predicted -1 indexes the last place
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
        return ClassCounts.of_confusion(self._confusion, self.labels)

    def weighted_kappa(self, positions: Array, power: int) -> float:
        """Return kappa, where a mistake costs the distance between the labels' `positions`, to the `power` 1 or 2."""
        at, rows, columns = positions.astype(object), self.rows, self.columns
        observed = sum(self.table.integers()[:, 0] * abs(at[self.true] - at[self.predicted]) ** power)
        if power == 2:
            expected = self.total * sum((rows + columns) * at**2) - 2 * sum(rows * at) * sum(columns * at)
        else:
            # Each gap between neighbours is crossed by the pairs that have one label on either side of it.
            order = positions.argsort()
            rows, columns = rows[order].cumsum()[:-1], columns[order].cumsum()[:-1]
            expected = sum(np.diff(at[order]) * (rows * (self.total - columns) + columns * (self.total - rows)))
        return float(quotient(expected - observed * self.total, expected))
