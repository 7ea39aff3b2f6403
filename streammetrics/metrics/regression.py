"""Errors of predicted numbers."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..core.conflicts import OUTPUTS
from ..core.metric import Metric
from ..core.result import NOT_NEGATIVE, Result, Results, explained, once
from ..core.sums import Parts, Sums
from ..inputs.batch import Batch, Rows
from ..inputs.roles import Inputs, Role
from ..inputs.settings import NanPolicy, choice
from ..inputs.values import read_numbers, refuse_infinite
from ..state.exact import per_cell, quotient, root_of_quotient, where
from ..state.moments import Moments, moments_by_key, moments_of_columns
from ..state.segments import edges_from, float_sums_within, sums_within
from ..stats import intervals

_TRUTH, _ERROR, _ABSOLUTE, _SQUARED = range(4)
_BY_OUTPUT = 4  # from this term on come the truth and the error of each output in turn
_MEANINGS = {
    "mae": "is how far a prediction is from the truth, on average",
    "rmse": "is the typical error, with large ones counting for more",
    "r2": "is the fit, where 1 is perfect and 0 is no better than the mean",
    "bias": "is the mean error. Above 0, predictions are too high",
}


class Regression(Metric):
    """MAE, MSE, RMSE, R² and bias. Each element of `y_true` is a row.

    R² of a (rows, outputs) batch is the mean over the outputs, unless `multioutput=False` pools them.

    >>> Regression().update([1.0, 2.0, 3.0], [1.0, 2.0, 6.0]).mae()
    1.0
    """

    _inputs: Inputs = {"y_true": Role.NUMBER, "y_pred": Role.NUMBER}
    _reading_settings = frozenset({"ignore", "nan_policy"})
    _takes_many_cells = True

    def __init__(self, *, multioutput: bool = True, ignore: Any = None, nan_policy: NanPolicy = "raise") -> None:
        pooled = {} if choice("multioutput", multioutput, True, False) else {"multioutput": False}
        super().__init__({"ignore": ignore, "nan_policy": nan_policy}, **pooled)

    def _prepare(self, batch: Batch) -> Rows:
        sieve, (truth, pred) = read_numbers(batch, self._reading, "y_true", "y_pred")
        outputs = {}
        if "multioutput" not in self._settings and len(sieve.shape) <= 2 and sieve.lengths is None:
            sieve.schema = {OUTPUTS: (width := sieve.shape[1] if len(sieve.shape) == 2 else 1)}
            if width > 1:
                outputs = {"output": np.tile(np.arange(width, dtype=np.int32), sieve.shape[0])}
        with np.errstate(over="ignore", invalid="ignore"):
            error = pred - truth
            if sieve.weight is None and sieve.size and -1e150 < error.min() <= error.max() < 1e150:
                return sieve.rows(None, None, truth=truth, error=error, **outputs)
            squared = error * error
        if not np.isfinite(squared).all():
            refuse_infinite(sieve, truth, pred, ~np.isfinite(squared), "squared error")
        sieve.refuse_overflow(squared, "y_pred")
        return sieve.rows(None, None, truth=truth, error=error, **outputs)

    def _tally(self, rows: Rows) -> Parts:
        truth, error, cells = rows["truth"], rows["error"], (rows.weight, rows.cells, rows.cell_count)
        pooled = moments_of_columns([truth, error, np.abs(error), error * error], *cells)
        if "output" not in rows.columns:
            return (pooled,)
        first = _BY_OUTPUT // 2
        by_output = moments_by_key(
            rows["output"] + np.int64(first), first + int(rows.schema[OUTPUTS]), [truth, error], *cells
        )
        return (pooled.add([pooled, by_output], [np.arange(rows.cell_count)] * 2, rows.cell_count),)

    def _is_consistent(self, state: Sums) -> bool:
        keys = state.parts[0].keys[state.parts[0].keys >= _BY_OUTPUT]
        return np.array_equal(keys[::2] + 1, keys[1::2]) and not (keys[::2] % 2).any()

    def mae(self) -> float:
        return self._result_for("mae").value()

    def mse(self) -> float:
        return self._result_for("mse").value()

    def rmse(self) -> float:
        return self._result_for("rmse").value()

    def bias(self) -> float:
        """Return the mean of prediction minus truth."""
        return self._result_for("bias").value()

    def r2(self) -> float:
        """As in scikit-learn: the mean over outputs, NaN under two rows, and for a constant truth 1 or 0."""
        return self._result_for("r2").value()

    def _r2(self) -> Any:
        """Return R², which is pooled unless every row came with its output."""
        table, truth = self._parts()[0], self._moments(_TRUTH)
        pooled = _r2_of(truth, self._moments(_ERROR))
        if not (by_output := table.keys >= _BY_OUTPUT).any():
            return pooled
        sides = [Moments.of_entries(table, by_output & (table.keys % 2 == side)) for side in (_TRUTH, _ERROR)]
        values, edges = _r2_of(*sides), edges_from(by_output)[table.edges] // 2
        defined = values == values
        mean = quotient(float_sums_within(np.where(defined, values, 0.0), edges), sums_within(defined, edges))
        return where(per_cell(sums_within(sides[0].sums[6], edges)) == truth.sums[6], per_cell(mean), pooled)

    def _results(self) -> Results:
        error, absolute, squared = (once(partial(self._moments, term)) for term in (_ERROR, _ABSOLUTE, _SQUARED))

        def of_squares(read: Any, scale: Any) -> Result:
            def interval(level: float) -> intervals.Interval:
                low, high = intervals.of_loss(squared(), level)
                return scale(low), scale(high)

            return Result(lambda: read(error().sums[2], error().sums[0]), "lower", NOT_NEGATIVE, interval)

        results = {
            "mae": Result.mean(absolute, "lower", NOT_NEGATIVE),
            "mse": of_squares(quotient, float),
            "rmse": of_squares(root_of_quotient, math.sqrt),
            "r2": Result(self._r2, "higher", (-math.inf, 1)),
            "bias": Result(lambda: error().mean(), "nearer zero", interval=lambda at: intervals.of_mean(error(), at)),
        }
        return explained(results, _MEANINGS)


def _r2_of(truth: Moments, error: Moments) -> Any:
    w, wx, wxx, squares = truth.sums[0], truth.sums[1], truth.sums[2], error.sums[2]
    spread = wxx * w - wx * wx
    value = where(spread != 0, quotient(spread - squares * w, spread), where(squares != 0, 0.0, 1.0))
    has_two = truth.sums[6] * truth.unit.numerator >= 2 * truth.unit.denominator
    return where(has_two & (w != 0), value, math.nan)
