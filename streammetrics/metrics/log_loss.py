"""Cross-entropy and perplexity."""

import math
from typing import Unpack

from ..core.metric import Metric, Parts
from ..core.result import NOT_NEGATIVE, Result, Results, explained
from ..gpu.counts import ClassTable
from ..inputs.batch import Batch, Rows
from ..inputs.classified import Classified
from ..inputs.roles import Inputs, Role
from ..inputs.settings import Classes, ReadingSettings
from ..state.moments import moments_of
from ..stats import intervals


class LogLoss(Metric):
    """Minus the natural log of the probability given to the truth.

    >>> round(LogLoss().update([0], [[0.7, 0.2, 0.1]]).mean(), 4)
    0.3567
    """

    _inputs: Inputs = {"y_true": Role.LABEL, "y_pred": Role.PROBABILITY}
    _needs = frozenset({"loss"})

    def __init__(self, classes: Classes = None, **reading: Unpack[ReadingSettings]) -> None:
        super().__init__({"classes": classes, **reading})

    def _prepare(self, batch: Batch) -> Rows:
        if (seen := Classified.of(batch, self._reading)) is None:
            return Rows()
        loss = seen.loss()
        seen.sieve.refuse_overflow(loss, "y_pred")
        return seen.rows(loss=loss)

    def _tally(self, rows: Rows) -> Parts:
        return (moments_of(rows["loss"], rows.weight),)

    def _tally_counts(self, counts: ClassTable) -> Parts:
        return (counts.loss_moments(),)

    def mean(self) -> float:
        return self._moments().mean()

    def total(self) -> float:
        return self._moments().total()

    def perplexity(self) -> float:
        return intervals.exp(self.mean())

    def _results(self) -> Results:
        results = {
            "log_loss": Result.mean(self._moments, "lower", NOT_NEGATIVE, self.mean),
            "perplexity": Result(self.perplexity, "lower", (1, math.inf), self._perplexity_interval),
        }
        return explained(results, {"log_loss": "is the mean penalty for doubting the truth. Lower is better"})

    def _perplexity_interval(self, level: float) -> intervals.Interval:
        low, high = intervals.of_loss(self._moments(), level)
        return intervals.exp(low), intervals.exp(high)
