"""Top-k accuracy."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from operator import add
from typing import Unpack

import numpy as np

from ..core.metric import Metric, Parts, Sums
from ..core.result import SHARE, Result, Results, explained, once
from ..gpu.counts import ClassTable
from ..inputs.arguments import ABSENT
from ..inputs.batch import Batch, Rows
from ..inputs.classified import Classified
from ..inputs.cutoffs import cutoffs, place_of
from ..inputs.roles import Inputs, Role
from ..inputs.settings import Classes, ReadingSettings
from ..present import Picture
from ..present.score_views import against_k
from ..state.moments import Moments
from ..state.table import Table

_FEW_CUTOFFS = 8  # a pass for each is then quicker than looking every rank up


class TopK(Metric):
    """How often the true class is among the k highest scores. In a tie the lower column comes first.

    >>> TopK(2).update([0, 2], [[0.3, 0.6, 0.1], [0.3, 0.6, 0.1]]).accuracy()
    0.5
    """

    _empty = (Table.empty(2),)  # weights, by how many of the cutoffs the truth misses
    _inputs: Inputs = {"y_true": Role.LABEL, "y_pred": Role.CLASS_SCORES}
    _needs = frozenset({"rank"})

    def __init__(
        self, k: int | Sequence[int] = 5, *, classes: Classes = None, **reading: Unpack[ReadingSettings]
    ) -> None:
        self._cutoffs = cutoffs(k, whole_list=False)
        super().__init__({"classes": classes, **reading}, k=self._cutoffs)

    def _prepare(self, batch: Batch) -> Rows:
        seen = Classified.of(batch, self._reading)
        return Rows() if seen is None else seen.rows(rank=seen.rank())

    def _tally(self, rows: Rows) -> Parts:
        if rows.weight is None and len(self._cutoffs) <= _FEW_CUTOFFS:
            edges = [0, *[int(np.count_nonzero(rows["rank"] < k)) for k in self._cutoffs], rows.size]
            return (Table.of_counts(None, np.array([high - low for low, high in pairwise(edges)])),)
        missed = np.searchsorted(self._cutoffs, np.arange(int(rows["rank"].max()) + 1), "right")[rows["rank"]]
        return (Table.of_weights(missed, rows.weight, len(self._cutoffs) + 1),)

    def _tally_counts(self, counts: ClassTable) -> Parts:
        missed = np.searchsorted(self._cutoffs, np.arange(len(counts.ranks)), "right")
        return (Table.of_counts(missed, counts.ranks),)

    def _is_consistent(self, state: Sums) -> bool:
        return bool(state.parts[0].within(0, len(self._cutoffs) + 1) and state.parts[0].never_negative())

    def _hits(self) -> Callable[[int], Moments]:
        """By the place of a cutoff."""
        (table,) = self._parts()
        missed = table.keys.tolist()
        within = [[0, 0], *accumulate(table.integers().tolist(), lambda sums, more: [*map(add, sums, more)])]
        return lambda place: Moments.of_hits(within[bisect_right(missed, place)], within[-1], table.unit)

    def accuracy(self, k: int = ABSENT) -> float:
        return self._hits()(place_of(k, self._cutoffs)).mean()

    def _results(self) -> Results:
        hits, most = once(self._hits), max(self._cutoffs)
        places = {f"accuracy@{k}": at for at, k in enumerate(self._cutoffs)}
        results = {key: Result.mean(partial(lambda at: hits()(at), at), "higher", SHARE) for key, at in places.items()}
        if type(self).accuracy is not TopK.accuracy:
            for result, k in zip(results.values(), self._cutoffs, strict=True):
                result.read = partial(self.accuracy, k)
        return explained(results, {f"accuracy@{most}": f"of rows have the truth in their top {most}"})

    def _pictures(self, level: float) -> list[Picture]:
        return [against_k(type(self).__name__, {"accuracy": [*self._results().values()]}, self._cutoffs, level)]
