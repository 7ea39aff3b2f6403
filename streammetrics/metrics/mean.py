"""The mean of any numbers."""

from typing import Any, Self

from ..core.metric import Metric, Parts
from ..core.result import Better, Result, Results
from ..inputs.batch import Batch, Rows
from ..inputs.roles import Inputs, Role
from ..inputs.settings import NanPolicy, choice
from ..inputs.values import read_numbers
from ..state.moments import moments_of


class Mean(Metric):
    """The exact mean, total and standard deviation of numbers such as losses. Scores need `better="higher"`.

    >>> Mean().update([1e17, 1.0, -1e17]).total()
    1.0
    """

    _inputs: Inputs = {"values": Role.NUMBER}
    _reading_settings = frozenset({"ignore", "nan_policy"})

    def __init__(self, *, ignore: Any = None, nan_policy: NanPolicy = "raise", better: Better = "lower") -> None:
        self._better: Better = choice("better", better, "lower", "higher", "nearer zero", "neither")
        own = {} if better == "lower" else {"better": better}
        super().__init__({"ignore": ignore, "nan_policy": nan_policy}, **own)

    def update(self, values: Any, sample_weight: Any = None, *, non_blocking: bool = False) -> Self:  # type: ignore[override]
        """Add a number, or an array in which each element is a row."""
        return super().update(values, sample_weight=sample_weight, non_blocking=non_blocking)

    def _prepare(self, batch: Batch) -> Rows:
        sieve, (values,) = read_numbers(batch, self._reading, "values")
        sieve.refuse_overflow(values, "values")
        return sieve.rows(value=values)

    def _tally(self, rows: Rows) -> Parts:
        return (moments_of(rows["value"], rows.weight),)

    def mean(self) -> float:
        return self._moments().mean()

    def total(self) -> float:
        """The sum of weight times value, rounded once."""
        return self._moments().total()

    def std(self) -> float:
        """The population standard deviation, as `numpy.std` gives it."""
        return self._moments().std()

    def _results(self) -> Results:
        return {"mean": Result.mean(self._moments, self._better, read=self.mean)}
