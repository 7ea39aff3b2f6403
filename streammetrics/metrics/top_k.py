"""Top-k accuracy."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from ..inputs.arguments import ABSENT
from ..inputs.batch import Batch, Rows
from ..inputs.classified import Classified
from ..inputs.settings import Classes, ReadingSettings
from ..present import Picture
from ..state.moments import Moments
from ..state.table import Table
from . import intervals
from .cutoffs import cutoffs, place_of
from .metric import Metric, Parts, State
from .score_views import against_k


class TopK(Metric):
    """How often the true class is among the k highest scores. In a tie the lower column comes first.

    >>> TopK(2).update([0, 2], [[0.3, 0.6, 0.1], [0.3, 0.6, 0.1]]).accuracy()
    0.5
    """

    _empty = (Table.empty(2),)  # weights, by how many of the cutoffs the truth misses
    _reductions = frozenset()
    _stashes = True

    def __init__(
        self, k: int | Sequence[int] = 5, *, classes: Classes = None, **reading: Unpack[ReadingSettings]
    ) -> None:
        self._cutoffs = cutoffs(k, whole_list=False)
        super().__init__({"classes": classes, **reading}, k=self._cutoffs)

    def _prepare(self, batch: Batch) -> Rows:
        seen = Classified.of(batch, self._reading)
        return Rows() if seen is None else seen.rows(rank=seen.rank())

    def _tally(self, rows: Rows) -> Parts:
        if rows.weight is None:
            within = [np.count_nonzero(rows["rank"] < k) for k in self._cutoffs]
            return (Table.of_counts(np.arange(len(within) + 1), np.diff([0, *within, rows.size])),)
        missed = np.zeros(rows.size, np.int32)
        for k in self._cutoffs:
            missed += rows["rank"] >= k
        return (Table.of_weights(missed, rows.weight, len(self._cutoffs) + 1),)

    def _is_consistent(self, state: State) -> bool:
        return bool(state.parts[0].within(0, len(self._cutoffs) + 1) and state.parts[0].never_negative())

    def _hits(self, k: int) -> Moments:
        (table,) = self._parts()
        return Moments.of_share(table, table.keys <= place_of(k, self._cutoffs))

    def accuracy(self, k: int = ABSENT) -> float:
        return self._hits(k).mean()

    def _compute(self, zero_division: float) -> dict[str, float]:
        return {f"accuracy@{k}": self.accuracy(k) for k in self._cutoffs}

    def _interval(self, key: str, level: float) -> intervals.Interval | None:
        k = {f"accuracy@{k}": k for k in self._cutoffs}.get(key)
        return None if k is None else intervals.of_share(self._hits(k), level)

    def _pictures(self, level: float) -> list[Picture]:
        return [against_k(self, self._cutoffs, level)]
