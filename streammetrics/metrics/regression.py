"""Errors of predicted numbers."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..core.metric import Metric, Parts
from ..core.result import NOT_NEGATIVE, Result, Results, explained
from ..inputs.batch import Batch, Rows
from ..inputs.roles import Inputs, Role
from ..inputs.settings import NanPolicy
from ..inputs.values import read_numbers, refuse_infinite
from ..state.moments import Moments, moments_of_columns, square_root, to_float
from ..stats import intervals

_TRUTH, _ERROR, _ABSOLUTE, _SQUARED = range(4)
_MEANINGS = {
    "mae": "is how far a prediction is from the truth, on average",
    "rmse": "is the typical error, with large ones counting for more",
    "r2": "is the fit, where 1 is perfect and 0 is no better than the mean",
    "bias": "is the mean error. Above 0, predictions are too high",
}


class Regression(Metric):
    """MAE, MSE, RMSE, R² and bias. Each element of `y_true` is a row.

    >>> Regression().update([1.0, 2.0, 3.0], [1.0, 2.0, 6.0]).mae()
    1.0
    """

    _inputs: Inputs = {"y_true": Role.NUMBER, "y_pred": Role.NUMBER}
    _reading_settings = frozenset({"ignore", "nan_policy"})

    def __init__(self, *, ignore: Any = None, nan_policy: NanPolicy = "raise") -> None:
        super().__init__({"ignore": ignore, "nan_policy": nan_policy})

    def _prepare(self, batch: Batch) -> Rows:
        sieve, (truth, pred) = read_numbers(batch, self._reading, "y_true", "y_pred")
        with np.errstate(over="ignore", invalid="ignore"):
            error = pred - truth
            if sieve.weight is None and sieve.size and -1e150 < error.min() <= error.max() < 1e150:
                return sieve.rows(truth=truth, error=error)
            squared = error * error
        if not np.isfinite(squared).all():
            refuse_infinite(sieve, truth, pred, ~np.isfinite(squared), "squared error")
        sieve.refuse_overflow(squared, "y_pred")
        return sieve.rows(truth=truth, error=error)

    def _tally(self, rows: Rows) -> Parts:
        error = rows["error"]
        return (moments_of_columns([rows["truth"], error, np.abs(error), error * error], rows.weight),)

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

    def _results(self) -> Results:
        error, absolute, squared = (partial(self._moments, term) for term in (_ERROR, _ABSOLUTE, _SQUARED))
        results = {
            "mae": Result.mean(absolute, "lower", NOT_NEGATIVE, self.mae),
            "mse": Result(self.mse, "lower", NOT_NEGATIVE, lambda level: intervals.of_loss(squared(), level)),
            "rmse": Result(self.rmse, "lower", NOT_NEGATIVE, self._rmse_interval),
            "r2": Result(self.r2, "higher", (-math.inf, 1)),
            "bias": Result(self.bias, "nearer zero", interval=lambda level: intervals.of_mean(error(), level)),
        }
        return explained(results, _MEANINGS)

    def _rmse_interval(self, level: float) -> intervals.Interval:
        low, high = intervals.of_loss(self._moments(_SQUARED), level)
        return math.sqrt(low), math.sqrt(high)
