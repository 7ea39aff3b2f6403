"""The ratio of two sums."""

from functools import partial
from typing import Any

import numpy as np

from ..core.result import Better, Result, Results
from ..core.row_metric import RowMetric
from ..inputs.arrays.column import Array, Column
from ..inputs.batch import Batch, RowFilter
from ..inputs.roles import Role
from ..inputs.settings import NanPolicy, choice
from ..state.exact import quotient
from ..state.moments import Moments
from ..stats.intervals import of_ratio


class Ratio(RowMetric):
    """The sum of the numerators over that of the denominators, such as bits per byte or the word error rate.

    `update(numerators, denominators)` takes two numbers, or two arrays of one shape in which each element is a row.

    >>> Ratio(better="lower").update([1, 0, 2], [10, 5, 15]).ratio()
    0.1
    """

    inputs = {"numerators": Role.NUMBER, "denominators": Role.NUMBER}
    better: Better | None = None

    def __init__(self, *, better: Better | None = None, ignore: Any = None, nan_policy: NanPolicy = "raise") -> None:
        choice("better", better, None, "lower", "higher", "nearer zero", "neither")
        super().__init__(better=better, ignore=ignore, nan_policy=nan_policy)

    def _read(self, batch: Batch) -> tuple[RowFilter, list[Array]]:
        sieve, columns = super()._read(batch)
        for argument, values in zip(self.inputs, columns, strict=True):
            sieve.refuse(np.isinf(values), argument, Column(values), "but it must be finite. Remove the row.")
        return sieve, columns

    def terms(self, numerators: Array, denominators: Array) -> dict[str, Array]:
        with np.errstate(over="ignore"):  # only the interval needs the product
            return {"top": numerators, "bottom": denominators, "product": numerators * denominators}

    def results(self, top: Moments, bottom: Moments, product: Moments) -> Results:
        interval = partial(of_ratio, top, bottom, product)
        return {"ratio": Result(lambda: quotient(top.sums[1], bottom.sums[1]), self.better, interval=interval)}

    def ratio(self) -> float:
        """Return the ratio, which is NaN where the denominators add up to 0."""
        return self._result_for("ratio").value()
