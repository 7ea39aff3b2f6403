"""Errors of predicted numbers."""

import math
from typing import Any

import numpy as np

from ..inputs.batch import Batch, Rows
from ..inputs.column import Column
from ..inputs.settings import NanPolicy
from ..inputs.values import read_numbers
from ..state.moments import Moments, moments_of, square_root, to_float
from . import intervals
from .metric import Metric, Parts

_TRUTH, _ERROR, _ABSOLUTE, _SQUARED = range(4)


class Regression(Metric):
    """MAE, MSE, RMSE, R² and bias. Each element of `y_true` is a row.

    >>> Regression().update([1.0, 2.0, 3.0], [1.0, 2.0, 6.0]).mae()
    1.0
    """

    _reading_settings = frozenset({"ignore", "nan_policy"})

    def __init__(self, *, ignore: Any = None, nan_policy: NanPolicy = "raise") -> None:
        super().__init__({"ignore": ignore, "nan_policy": nan_policy})

    def _prepare(self, batch: Batch) -> Rows:
        sieve, (truth, pred) = read_numbers(batch, self._reading, "y_true", "y_pred")
        with np.errstate(over="ignore", invalid="ignore"):
            error = pred - truth
            squared = error * error
        if not np.isfinite(squared).all():
            sieve.refuse(np.isinf(truth), "y_true", Column(truth), "but a true value must be finite.")
            problem = "so its squared error overflows float64. Remove the row, or scale the values down."
            sieve.refuse(~np.isfinite(squared), "y_pred", Column(pred), problem)
        sieve.refuse_overflow(squared, "y_pred")
        return sieve.rows(truth=truth, error=error)

    def _tally(self, rows: Rows) -> Parts:
        error = rows["error"]
        return (moments_of(np.stack([rows["truth"], error, np.abs(error), error * error]).T, rows.weight),)

    def mae(self) -> float:
        return self._moments(_ABSOLUTE).mean()

    def mse(self) -> float:
        error = self._moments(_ERROR)
        return to_float(error.wxx / error.w) if error.w else math.nan

    def rmse(self) -> float:
        error = self._moments(_ERROR)
        return square_root(error.wxx / error.w) if error.w else math.nan

    def bias(self) -> float:
        """The mean of prediction minus truth."""
        return self._moments(_ERROR).mean()

    def r2(self) -> float:
        """As in scikit-learn: NaN under two rows, and for a constant truth 1 if it is met and 0 if not."""
        truth, error = (Moments.at(parts[0], term) for parts in [self._parts()] for term in (_TRUTH, _ERROR))
        if truth.rows < 2 or not truth.w:
            return math.nan
        spread = truth.variance() * truth.w
        return to_float(1 - error.wxx / spread) if spread else float(not error.wxx)

    def _compute(self, zero_division: float) -> dict[str, float]:
        return {
            "mae": self.mae(),
            "mse": self.mse(),
            "rmse": self.rmse(),
            "r2": self.r2(),
            "bias": self.bias(),
        }

    def _interval(self, key: str, level: float) -> intervals.Interval | None:
        if key == "bias":
            return intervals.of_mean(self._moments(_ERROR), level)
        if key not in ("mae", "mse", "rmse"):
            return None
        low, high = intervals.of_loss(self._moments(_ABSOLUTE if key == "mae" else _SQUARED), level)
        return (math.sqrt(low), math.sqrt(high)) if key == "rmse" else (low, high)
