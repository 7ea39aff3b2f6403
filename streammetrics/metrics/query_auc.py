"""The AUC within each query, also known as group AUC."""

from typing import Any

import numpy as np

from .. import kernels
from ..core.result import SHARE, Result, Results
from ..core.row_metric import RowMetric
from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, RowFilter, Schema
from ..inputs.classes.classified import SCORE_COLUMNS, Classified, ManyScores
from ..inputs.ranking.queries import Queries, has_label_per_row, read_graded
from ..inputs.roles import Role
from ..inputs.settings import DEFAULTS, Classes, NanPolicy
from ..state.moments import Moments
from ..threads import in_parts

_SORT_AFTER = 128  # documents in the smaller class, after which sorting is cheaper than a pass for each


class QueryAUC(RowMetric):
    """The mean AUC of the queries that have both relevant and other documents. A grade above 0 is relevant.

    >>> QueryAUC().update([[1, 0, 0], [0, 1], [0, 0]], [[3, 2, 1], [2, 1], [5, 4]]).gauc()
    0.5
    """

    inputs = {"y_true": Role.GRADE, "y_pred": Role.DOCUMENT_SCORES, "group_sizes": Role.SIZES}
    _needs = frozenset({"rank_counts"})
    _reading_settings = frozenset(DEFAULTS) - {"pos_label", "one_hot"}

    def __init__(
        self,
        *,
        classes: Classes = None,
        from_logits: bool = False,
        ignore: Any = None,
        nan_policy: NanPolicy = "raise",
        class_axis: int = -1,
    ) -> None:
        reading = {"classes": classes, "from_logits": from_logits, "ignore": ignore, "nan_policy": nan_policy}
        super().__init__(**reading, class_axis=class_axis)

    def _read(self, batch: Batch) -> tuple[RowFilter, list[Array]]:
        schema: Schema = {}
        if has_label_per_row(batch) and isinstance(seen := Classified.of(batch, self._reading), ManyScores):
            sieve, areas, schema = seen.sieve.copy(), _label_areas(seen), {SCORE_COLUMNS: seen.columns}
        else:
            sieve, areas = self._graded_areas(read_graded(batch, self._reading))
        sieve.drop(np.isnan(areas))
        return sieve.with_schema(schema), [areas]

    def _graded_areas(self, queries: Queries) -> tuple[RowFilter, Array]:
        areas = np.empty(queries.sieve.size)

        def score(start: int, stop: int) -> bool:
            edges = queries.edges[start : stop + 1]
            return kernels.pairs.query_areas(queries.grades, queries.scores, edges, _SORT_AFTER, areas[start:stop])

        least = (1 << 16) * len(areas) // max(len(queries.scores), 1)
        # The kernel only says that something is amiss. The slow check then drops or refuses it.
        doubtful = self._reading.from_logits and np.isposinf(queries.scores).any()
        if doubtful or not all(in_parts(score, len(areas), least)):
            queries = queries.checked(self._reading)
            in_parts(score, len(areas), least)
        for query in np.flatnonzero(areas < 0):
            span = slice(*queries.edges[query : query + 2])
            areas[query] = _sorted_area(queries.grades[span] > 0, queries.scores[span])
        return queries.sieve, areas

    def terms(self, area: Array) -> dict[str, Array]:
        return {"area": area}

    def results(self, area: Moments) -> Results:
        meaning = "of the time, a relevant row outscores an irrelevant one of the same query"
        return {"gauc": Result.mean(area, "higher", SHARE, meaning)}

    def gauc(self) -> float:
        return float(self._moments().mean())


def _sorted_area(relevant: Array, scores: Array) -> float:
    others, own = np.sort(scores[~relevant]), scores[relevant]
    return int((others.searchsorted(own, "left") + others.searchsorted(own, "right")).sum()) / (
        2 * len(own) * len(others)
    )


def _label_areas(seen: ManyScores) -> Array:
    """Return the AUC of each row of which one column is right. Scores of -inf tie with each other."""
    above, tied, retrieved = seen.scores.rank_counts(seen.truth).T
    others, ties = seen.columns - 1, np.where(tied > 0, tied, seen.columns - retrieved) - 1
    return np.asarray((2 * (others - above) - ties) / (2 * others))
