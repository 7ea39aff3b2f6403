"""Errors as shares of the true values."""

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
from ..state.moments import Moments, moments_of, to_float

_RELATIVE, _SYMMETRIC, _ABSOLUTE, _TRUTH = range(4)


class RelativeError(Metric):
    """MAPE, sMAPE and WAPE, as shares and not in percent. Each element of `y_true` is a row.

    >>> RelativeError().update([100, 50], [110, 45]).mape()
    0.1
    """

    _inputs: Inputs = {"y_true": Role.NUMBER, "y_pred": Role.NUMBER}
    _reading_settings = frozenset({"ignore", "nan_policy"})

    def __init__(self, *, ignore: Any = None, nan_policy: NanPolicy = "raise") -> None:
        super().__init__({"ignore": ignore, "nan_policy": nan_policy})

    def _prepare(self, batch: Batch) -> Rows:
        sieve, (truth, pred) = read_numbers(batch, self._reading, "y_true", "y_pred")
        with np.errstate(all="ignore"):
            error, size = np.abs(pred - truth), np.abs(truth)
            relative, both = np.where(error > 0, error / size, 0), size + np.abs(pred)
            symmetric = np.where(error > 0, error / both * 2, 0)
        refuse_infinite(sieve, truth, pred, np.isinf(both), "relative error")
        return sieve.rows(terms=np.stack([relative, symmetric, error, size], 1))

    def _tally(self, rows: Rows) -> Parts:
        return (moments_of(rows["terms"], rows.weight),)

    def mape(self) -> float:
        """The mean of |error| / |truth|. A true 0 counts 0 if it is met, and makes it infinite if not."""
        return self._moments(_RELATIVE).mean()

    def smape(self) -> float:
        """The mean of 2 |error| / (|truth| + |prediction|), from 0 to 2. A 0 that is met counts 0."""
        return self._moments(_SYMMETRIC).mean()

    def wape(self) -> float:
        """The sum of |error| over the sum of |truth|. NaN where every truth is 0."""
        error, truth = (Moments.at(parts[0], term).wx for parts in [self._parts()] for term in (_ABSOLUTE, _TRUTH))
        return to_float(error / truth) if truth else math.nan

    def _results(self) -> Results:
        results = {
            "mape": Result.mean(partial(self._moments, _RELATIVE), "lower", NOT_NEGATIVE),
            "smape": Result.mean(partial(self._moments, _SYMMETRIC), "lower", (0, 2)),
            "wape": Result(self.wape, "lower", NOT_NEGATIVE),
        }
        return explained(results, {"wape": "is the total error, over the total of the true values"})
