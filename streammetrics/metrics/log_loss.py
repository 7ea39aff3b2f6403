"""Cross-entropy and perplexity."""

from typing import Unpack

from ..inputs.batch import Batch, Rows
from ..inputs.classified import Classified
from ..inputs.settings import Classes, ReadingSettings
from ..state.moments import moments_of
from . import intervals
from .metric import Metric, Parts


class LogLoss(Metric):
    """Minus the natural log of the probability given to the truth.

    >>> round(LogLoss().update([0], [[0.7, 0.2, 0.1]]).mean(), 4)
    0.3567
    """

    _reductions = frozenset()
    _reads_probabilities = _stashes = True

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

    def mean(self) -> float:
        return self._moments().mean()

    def total(self) -> float:
        return self._moments().total()

    def perplexity(self) -> float:
        return intervals.exp(self.mean())

    def _compute(self, zero_division: float) -> dict[str, float]:
        return {"log_loss": self.mean(), "perplexity": self.perplexity()}

    def _interval(self, key: str, level: float) -> intervals.Interval | None:
        low, high = intervals.of_loss(self._moments(), level)
        return {"log_loss": (low, high), "perplexity": (intervals.exp(low), intervals.exp(high))}.get(key)
