"""Cross-entropy and perplexity."""

import math
from typing import Unpack

import numpy as np

from ..core.result import NOT_NEGATIVE, Result, Results
from ..core.row_metric import RowMetric
from ..core.sums import Parts
from ..errors import InputError
from ..gpu.counts import ClassTable
from ..inputs.arguments import LOG_PROBS
from ..inputs.arrays.column import Array, Column
from ..inputs.batch import Batch, RowFilter
from ..inputs.classes.classified import SCORE_COLUMNS, Classified
from ..inputs.classes.labels import refuse_padding
from ..inputs.roles import Role
from ..inputs.settings import Classes, ReadingSettings
from ..inputs.values import read_numbers
from ..kernels.limits import SLACK
from ..state.exact import each
from ..state.moments import Moments
from ..stats.intervals import Interval, exp, of_loss

_MEANING = "is the log-loss. Lower is better"


class LogLoss(RowMetric):
    """Minus the natural log of the probability given to the truth.

    In place of scores, `update(log_probs=...)` takes the truth's own log-probabilities.

    >>> round(LogLoss().update([0], [[0.7, 0.2, 0.1]]).mean(), 4)
    0.3567
    """

    inputs = {"y_true": Role.LABEL, "y_pred": Role.PROBABILITY}
    _needs = frozenset({"loss"})
    _takes_log_probs = True

    def __init__(self, classes: Classes = None, **reading: Unpack[ReadingSettings]) -> None:
        super().__init__(classes=classes, **reading)

    def _read(self, batch: Batch) -> tuple[RowFilter, list[Array]]:
        """Read each row's loss.

        The pass over the scores has the loss already, and more precisely than a probability would.
        """
        if LOG_PROBS in batch.arguments:
            return self._read_log_probs(batch)
        if (seen := Classified.of(batch, self._reading)) is None:
            return RowFilter(batch, batch.empty_shape("y_true"), self._reading), [np.empty(0)]
        seen.sieve.refuse_overflow(loss := seen.loss(), "y_pred")
        return seen.sieve.with_schema({SCORE_COLUMNS: seen.columns}), [loss]

    def _read_log_probs(self, batch: Batch) -> tuple[RowFilter, list[Array]]:
        """Read the truth's own log-probabilities. Beside them, `y_true` only says which rows to ignore."""
        ignore, has_truth = batch.reading_for(self._reading).ignore, "y_true" in batch.arguments
        if not has_truth and ignore is not None and (isinstance(ignore, str) or ignore >= 0):
            raise InputError(
                f"cannot show which rows are ignore={ignore!r}. Pass their labels too, as y_true.", LOG_PROBS
            )
        arguments = ("y_true", LOG_PROBS) if has_truth else (LOG_PROBS,)
        sieve, (*truth, values) = read_numbers(batch, self._reading, *arguments, labels="y_true")
        if truth:
            refuse_padding(Column(truth[0]), sieve, "y_true", batch.reading_for(self._reading))
        problem = "but a log-probability is at most 0. Negate losses, and take the log of probabilities."
        sieve.refuse(values > SLACK, LOG_PROBS, Column(values), problem)
        sieve.refuse_overflow(values, LOG_PROBS)
        return sieve, [np.maximum(0.0 - values, 0.0)]

    def terms(self, loss: Array) -> dict[str, Array]:
        return {"loss": loss}

    def _tally_counts(self, counts: ClassTable) -> Parts:
        return (counts.loss_moments(),)

    def results(self, loss: Moments) -> Results:
        def interval(level: float) -> Interval:
            low, high = of_loss(loss, level)
            return exp(low), exp(high)

        return {
            "log_loss": Result.mean(loss, "lower", NOT_NEGATIVE, _MEANING),
            "perplexity": Result(lambda: each(exp, loss.mean()), "lower", (1, math.inf), interval),
        }

    def mean(self) -> float:
        return float(self._moments().mean())

    def total(self) -> float:
        return float(self._moments().total())

    def perplexity(self) -> float:
        return exp(self.mean())
