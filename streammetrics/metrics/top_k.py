"""Top-k accuracy."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from ..core.metric import Metric
from ..core.result import SHARE, Result, Results, explained, once
from ..core.sums import Parts, Sums
from ..gpu.counts import ClassTable
from ..inputs.arguments import ABSENT
from ..inputs.batch import Batch, Rows
from ..inputs.classes.classified import Classified
from ..inputs.ranking.cutoffs import cutoffs, place_of
from ..inputs.roles import Inputs, Role
from ..inputs.settings import Classes, ReadingSettings
from ..present import Picture
from ..present.score_views import against_k
from ..state.exact import per_cell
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
    _takes_many_cells = True

    def __init__(
        self, k: int | Sequence[int] = 5, *, classes: Classes = None, **reading: Unpack[ReadingSettings]
    ) -> None:
        self._cutoffs = cutoffs(k, whole_list=False)
        super().__init__({"classes": classes, **reading}, k=self._cutoffs)

    def _prepare(self, batch: Batch) -> Rows:
        seen = Classified.of(batch, self._reading)
        return Rows() if seen is None else seen.rows(rank=seen.rank())

    def _tally(self, rows: Rows) -> Parts:
        if rows.weight is None and rows.cells is None and len(self._cutoffs) <= _FEW_CUTOFFS:
            edges = [0, *[int(np.count_nonzero(rows["rank"] < k)) for k in self._cutoffs], rows.size]
            return (Table.of_counts(None, np.array([high - low for low, high in pairwise(edges)])),)
        missed = np.searchsorted(self._cutoffs, np.arange(int(rows["rank"].max()) + 1), "right")[rows["rank"]]
        return (Table.of_weights(missed, rows.weight, len(self._cutoffs) + 1, rows.cells, rows.cell_count),)

    def _tally_counts(self, counts: ClassTable) -> Parts:
        missed = np.searchsorted(self._cutoffs, np.arange(len(counts.ranks)), "right")
        return (Table.of_counts(missed, counts.ranks),)

    def _is_consistent(self, state: Sums) -> bool:
        return bool(state.parts[0].within(0, len(self._cutoffs) + 1) and state.parts[0].never_negative())

    def _hits(self) -> Callable[[int], Moments]:
        """Return the moments of hits, by the place of a cutoff."""
        (table,), span = self._parts(), len(self._cutoffs) + 1
        keys, starts = table.cells() * span + table.keys, np.arange(table.size) * span
        running = [np.concatenate([[0], table.exact(which).cumsum()]) for which in range(2)]

        def within(place: int) -> list[Any]:
            ends = keys.searchsorted(starts + place, "right")
            return [per_cell(sums[ends] - sums[table.edges[:-1]]) for sums in running]

        every = within(span - 1)
        return lambda place: Moments.of_hits(within(place), every, table.unit)

    def accuracy(self, k: int = ABSENT) -> float:
        return float(self._hits()(place_of(k, self._cutoffs)).mean())

    def _results(self) -> Results:
        hits, places, most = once(self._hits), enumerate(self._cutoffs), self._cutoffs[-1]
        results = {
            f"accuracy@{k}": Result.mean(partial(lambda at: hits()(at), at), "higher", SHARE) for at, k in places
        }
        return explained(results, {f"accuracy@{most}": f"of rows have the truth in their top {most}"})

    def _pictures(self, level: float) -> list[Picture]:
        return [against_k(type(self).__name__, {"accuracy": [*self._results().values()]}, self._cutoffs, level)]
