"""The two numbers that click models report."""

import math
from fractions import Fraction

import numpy as np

from ..core.result import NOT_NEGATIVE, Result, Results
from ..core.row_metric import RowMetric
from ..errors import InputError
from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, RowFilter
from ..inputs.classes.classified import Classified, ManyScores
from ..inputs.roles import Role
from ..state.exact import each, quotient
from ..state.moments import Moments
from ..stats.intervals import UNKNOWN, Interval, of_ratio

_MEANING = "is the log-loss, over that of always predicting the base rate. Below 1 is better than that"


class NormalizedEntropy(RowMetric):
    """For binary scores: the log-loss over that of the base rate, and predicted over observed positives.

    >>> NormalizedEntropy().update([1, 0, 0, 0], [0.5, 0.5, 0.5, 0.5]).calibration_ratio()
    2.0
    """

    inputs = {"y_true": Role.LABEL, "y_pred": Role.PROBABILITY}

    def _read(self, batch: Batch) -> tuple[RowFilter, list[Array]]:
        sieve, (truth, stated) = super()._read(batch)
        if stated.ndim > 1 and stated.shape[1] != 2:
            raise InputError(
                f"has {stated.shape[1]:,} scores a row, but this is for two classes. Use LogLoss.", "y_pred"
            )
        if stated.ndim > 1:
            truth, stated = truth == self._reading.positive(), stated[:, self._reading.positive()]
        seen = Classified.of(batch, self._reading)  # its loss of an extreme logit is more precise than a probability's
        if isinstance(seen, ManyScores) and seen.target is not None:  # soft labels count whole, as they do in the loss
            truth = seen.target.block(0, sieve.size)[:, self._reading.positive()]
        return sieve, [truth, stated, stated if seen is None else seen.loss()]

    def terms(self, y_true: Array, y_pred: Array, loss: Array) -> dict[str, Array]:
        # Only the intervals need these. The loss of a negative row may be infinite.
        crossed = {"positive_loss": y_true * np.where(y_true, loss, 0), "positive_stated": y_true * y_pred}
        return {"loss": loss, "positive": y_true, "stated": y_pred, **crossed}

    def results(
        self, loss: Moments, positive: Moments, stated: Moments, positive_loss: Moments, positive_stated: Moments
    ) -> Results:
        def entropy_interval(level: float) -> Interval:
            """It is the ratio of the rows' losses to those of the base rate, each of which is `a + b * positive`."""
            if not 0 < (rate := positive.mean()) < 1:
                return UNKNOWN
            a, b = Fraction(-math.log1p(-rate)), Fraction(math.log1p(-rate) - math.log(rate))
            w, wy, _, v, vy, vyy, *_ = positive.sums
            base = (w, a * w + b * wy, 0, v, 0, a * a * v + 2 * a * b * vy + b * b * vyy, 0, 0, 0)
            products = (w, 0, 0, v, a * loss.sums[4] + b * positive_loss.sums[4], 0, 0, 0, 0)
            return _not_negative(of_ratio(loss, Moments(base, loss.unit), Moments(products, loss.unit), level))

        return {
            "normalized_entropy": Result(
                lambda: each(_normalized, loss.mean(), positive.mean()),
                "lower",
                NOT_NEGATIVE,
                entropy_interval,
                meaning=_MEANING,
            ),
            "calibration_ratio": Result(
                lambda: quotient(stated.sums[1], positive.sums[1]),
                "neither",
                NOT_NEGATIVE,
                lambda level: _not_negative(of_ratio(stated, positive, positive_stated, level)),
            ),
        }

    def normalized_entropy(self) -> float:
        """Return the log-loss over the entropy of the base rate. It is NaN with one class."""
        return self._result_for("normalized_entropy").value()

    def calibration_ratio(self) -> float:
        """Return the sum of the probabilities over the number of positives, which should be 1."""
        return self._result_for("calibration_ratio").value()


def _normalized(loss: float, rate: float) -> float:
    return loss / -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate)) if 0 < rate < 1 else math.nan


def _not_negative(interval: Interval) -> Interval:
    return max(interval[0], 0.0), interval[1]
