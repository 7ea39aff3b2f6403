"""The mean of any numbers."""

from typing import Any, Self

from ..core.metric import Metric
from ..core.result import Better, Result, Results
from ..core.row_metric import RowMetric
from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, RowFilter
from ..inputs.roles import Role
from ..inputs.settings import NanPolicy, choice
from ..state.moments import Moments


class Mean(RowMetric):
    """The exact mean, total and standard deviation of numbers. To be ranked or compared, it needs `better`.

    >>> Mean().update([1e17, 1.0, -1e17]).total()
    1.0
    """

    inputs = {"values": Role.NUMBER}

    def __init__(self, *, ignore: Any = None, nan_policy: NanPolicy = "raise", better: Better | None = None) -> None:
        choice("better", better, None, "lower", "higher", "nearer zero", "neither")
        Metric.__init__(self, {"ignore": ignore, "nan_policy": nan_policy}, **({"better": better} if better else {}))

    def update(self, values: Any, sample_weight: Any = None, *, non_blocking: bool = False) -> Self:  # type: ignore[override]
        """Add a number, or an array in which each element is a row."""
        return super().update(values, sample_weight=sample_weight, non_blocking=non_blocking)

    def _read(self, batch: Batch) -> tuple[RowFilter, list[Array]]:
        sieve, (values,) = super()._read(batch)
        sieve.refuse_overflow(values, "values")
        return sieve, [values]

    def terms(self, values: Array) -> dict[str, Array]:
        return {"value": values}

    def results(self, value: Moments) -> Results:
        return {"mean": Result.mean(value, self._settings.get("better"))}

    def mean(self) -> float:
        return float(self._moments().mean())

    def total(self) -> float:
        """Return the sum of weight times value, rounded once."""
        return float(self._moments().total())

    def std(self) -> float:
        """Return the population standard deviation, as `numpy.std` gives it."""
        return float(self._moments().std())
