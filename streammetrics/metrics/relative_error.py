"""Errors as shares of the true values."""

import numpy as np

from ..core.result import NOT_NEGATIVE, Result, Results
from ..core.row_metric import RowMetric
from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, RowFilter
from ..inputs.values import refuse_infinite
from ..state.exact import quotient
from ..state.moments import Moments


class RelativeError(RowMetric):
    """MAPE, sMAPE and WAPE, as shares and not in percent. Each element of `y_true` is a row.

    >>> RelativeError().update([100, 50], [110, 45]).mape()
    0.1
    """

    def _read(self, batch: Batch) -> tuple[RowFilter, list[Array]]:
        sieve, (truth, pred) = super()._read(batch)
        with np.errstate(over="ignore"):
            refuse_infinite(sieve, truth, pred, np.isinf(np.abs(truth) + np.abs(pred)), "relative error")
        return sieve, [truth, pred]

    def terms(self, y_true: Array, y_pred: Array) -> dict[str, Array]:
        error, size = np.abs(y_pred - y_true), np.abs(y_true)
        with np.errstate(all="ignore"):
            relative, symmetric = (np.where(error > 0, error / whole, 0) for whole in (size, size + np.abs(y_pred)))
        return {"relative": relative, "symmetric": 2 * symmetric, "error": error, "size": size}

    def results(self, relative: Moments, symmetric: Moments, error: Moments, size: Moments) -> Results:
        meaning = "is the total error, over the total of the true values"
        return {
            "mape": Result.mean(relative, "lower", NOT_NEGATIVE),
            "smape": Result.mean(symmetric, "lower", (0, 2)),
            "wape": Result(lambda: quotient(error.sums[1], size.sums[1]), "lower", NOT_NEGATIVE, meaning=meaning),
        }

    def mape(self) -> float:
        """Return the mean of |error| / |truth|. A true 0 counts 0 if it is met, and makes this infinite if not."""
        return self._result_for("mape").value()

    def smape(self) -> float:
        """Return the mean of 2 |error| / (|truth| + |prediction|), from 0 to 2. A 0 that is met counts 0."""
        return self._result_for("smape").value()

    def wape(self) -> float:
        """Return the sum of |error| over the sum of |truth|. It is NaN where every truth is 0."""
        return self._result_for("wape").value()
