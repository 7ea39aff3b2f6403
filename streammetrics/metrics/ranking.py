"""NDCG, MRR, MAP, precision, recall and hit rate, each a mean over queries."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from .. import kernels
from ..core.metric import Metric
from ..core.result import SHARE, Result, Results, explained
from ..core.sums import Parts
from ..errors import InputError
from ..gpu.ranking import TopDocuments
from ..inputs.arguments import ABSENT
from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, RowFilter, Rows, Schema
from ..inputs.classes.classified import SCORE_COLUMNS, Classified, ManyScores
from ..inputs.classes.named import with_class_order
from ..inputs.ranking.cutoffs import cutoffs, place_of
from ..inputs.ranking.id_arrays import read_id_arrays
from ..inputs.ranking.ids import read_ids
from ..inputs.ranking.queries import Queries, has_label_per_row, read_graded
from ..inputs.roles import Inputs, Role
from ..inputs.settings import DEFAULTS, Classes, NanPolicy, check_float, choice, refuse
from ..present import Picture
from ..present.score_views import against_k
from ..state.moments import moments_of
from ..threads import cached, in_parts

MAX_CUTOFFS = 1000  # each query has seven terms for each
_TERMS = ("ndcg", "dcg", "mrr", "map", "precision", "recall", "hit_rate")  # in the kernel's order
_SHARES = tuple(name for name in _TERMS if name != "dcg")
_MEANINGS = {
    "ndcg": "of the gain of the best possible order, for the mean query",
    "precision": "of the top results are relevant",
    "recall": "of the relevant documents are among the top results",
}
_NOTHING_RELEVANT = {"zero": 0.0, "one": 1.0, "skip": math.nan}


class Ranking(Metric):
    """Ranking quality at one or more cutoffs. A row is a query, and ties count as the mean over their orders.

    >>> Ranking(3, input="ids").update(["A"], [["B", "C", "A"]]).ndcg()
    0.5
    """

    _reading_settings = frozenset(DEFAULTS) - {"pos_label", "one_hot"}
    _needs = frozenset({"rank_counts", "top_documents"})
    _takes_many_cells = True

    def __init__(
        self,
        k: int | Sequence[int | None] | None = 10,
        *,
        input: Literal["scores", "ids"] = "scores",
        gain: Literal["linear", "exponential"] = "linear",
        no_relevant: Literal["zero", "skip", "one"] = "zero",
        min_relevance: float | None = None,
        map_denominator: Literal["relevant", "min_k"] = "relevant",
        unanswered: Literal["zero", "skip"] = "zero",
        classes: Classes = None,
        from_logits: bool = False,
        ignore: Any = None,
        nan_policy: NanPolicy = "raise",
        class_axis: int = -1,
    ) -> None:
        self._cutoffs = cutoffs(k, whole_list=True)
        if min_relevance is not None and not 0 < check_float("min_relevance", min_relevance) < math.inf:
            raise refuse("min_relevance", min_relevance, "a grade above 0")
        reading = {"classes": classes, "from_logits": from_logits, "ignore": ignore, "nan_policy": nan_policy}
        super().__init__(
            reading | {"class_axis": class_axis},
            k=self._cutoffs,
            input=choice("input", input, "scores", "ids"),
            gain=choice("gain", gain, "linear", "exponential"),
            no_relevant=choice("no_relevant", no_relevant, *_NOTHING_RELEVANT),
            min_relevance=None if min_relevance is None else float(min_relevance),
            map_denominator=choice("map_denominator", map_denominator, "relevant", "min_k"),
            **({"unanswered": "skip"} if choice("unanswered", unanswered, "zero", "skip") == "skip" else {}),
        )

    def update(  # type: ignore[override]
        self,
        y_true: Any,
        y_pred: Any = ABSENT,
        sample_weight: Any = None,
        *,
        group_sizes: Any = None,
        non_blocking: bool = False,
    ) -> Self:
        """Add queries. With `group_sizes`, grades and scores are flat and it gives each query's length."""
        more = {} if group_sizes is None else {"group_sizes": group_sizes}
        return super().update(y_true, y_pred, sample_weight, non_blocking=non_blocking, **more)

    @cached
    def _inputs(self) -> Inputs:
        if self._settings["input"] == "ids":
            return {"y_true": Role.IDS, "y_pred": Role.IDS, "group_sizes": Role.SIZES}
        return {"y_true": Role.GRADE, "y_pred": Role.DOCUMENT_SCORES, "group_sizes": Role.SIZES}

    def _prepare(self, batch: Batch) -> Rows:
        if len(self._cutoffs) > MAX_CUTOFFS:
            raise InputError(
                f"has {len(self._cutoffs):,} cutoffs, and at most {MAX_CUTOFFS:,} are kept. Give fewer.", "k"
            )
        schema: Schema = {}
        if self._reading.classes is not None and self._settings["input"] == "scores":
            batch = with_class_order(batch, self._reading)
        if self._settings["input"] == "ids":
            if batch.arguments.get("group_sizes") is not None:
                raise InputError('does not go with input="ids". Give a list of ids for each query.', "group_sizes")
            if (arrays := read_id_arrays(batch, self._reading)) is None:
                sieve, terms = self._graded_terms(read_ids(batch, self._reading, "unanswered" in self._settings))
            else:
                sieve, terms = self._graded_terms(arrays.queries(batch, self._reading))
        elif batch.reduced and (top_documents := TopDocuments.of(batch, self._reading, self._settings)):
            sieve = top_documents.sieve(batch, self._reading)
            terms = top_documents.terms(
                self._cutoffs, _NOTHING_RELEVANT[self._settings["no_relevant"]], *self._options()
            )
        elif has_label_per_row(batch) and isinstance(seen := Classified.of(batch, self._reading), ManyScores):
            sieve, terms, schema = seen.sieve.copy(), self._label_terms(seen), {SCORE_COLUMNS: seen.columns}
        else:
            sieve, terms = self._graded_terms(read_graded(batch, self._reading))
        dcg = terms[:, -1, _TERMS.index("dcg")]
        if (row := sieve.first(~np.isfinite(dcg))) is not None:
            raise InputError(
                'has grades whose gain overflows float64. Scale them, or pass gain="linear".', "y_true", row
            )
        sieve.refuse_overflow(dcg, "y_true")
        if self._settings["no_relevant"] == "skip":
            sieve.drop(np.isnan(terms[:, 0, 0]))
        return sieve.rows(schema, terms=terms)

    def _graded_terms(self, queries: Queries) -> tuple[RowFilter, Array]:
        terms = np.zeros((queries.sieve.size, len(self._cutoffs), len(_TERMS)))

        def score(start: int, stop: int) -> bool:
            return self._score(queries.grades, queries.scores, queries.edges[start : stop + 1], terms[start:stop])

        least = (1 << 15) * len(terms) // max(len(queries.scores), 1)
        # The kernel only says that something is amiss. The slow check then drops or refuses it.
        doubtful = self._reading.from_logits and np.isposinf(queries.scores).any()
        if doubtful or not all(in_parts(score, len(terms), least)):
            queries, terms[:] = queries.checked(self._reading), 0
            in_parts(score, len(terms), least)
        return queries.sieve, terms

    def _label_terms(self, seen: ManyScores) -> Array:
        terms = np.zeros((seen.sieve.size, len(self._cutoffs), len(_TERMS)))
        rank_counts = seen.scores.rank_counts(seen.truth).astype(np.float64, copy=False)
        kernels.ranking.score_labels(rank_counts, *self._rules(seen.columns), terms)
        return terms

    def _score(self, grades: Array, scores: Array, edges: Array, out: Array) -> bool:
        longest = int(np.diff(edges).max(initial=1))
        options, scratch = self._options(), np.empty((6, longest + 1))
        return kernels.ranking.score_queries(grades, scores, edges, *self._rules(longest), *options, scratch, out)

    def _options(self) -> tuple[bool, bool]:
        return self._settings["gain"] == "exponential", self._settings["map_denominator"] == "min_k"

    def _rules(self, longest: int) -> tuple[Array, Array, float, float]:
        """Cutoffs, discounts, the least relevant grade, and the score where nothing is relevant."""
        return (
            np.array([k or 0 for k in self._cutoffs]),
            1 / np.log2(np.arange(2.0, min(self._cutoffs[-1] or longest, longest) + 2)),
            self._settings["min_relevance"] or math.ulp(0),
            _NOTHING_RELEVANT[self._settings["no_relevant"]],
        )

    def _tally(self, rows: Rows) -> Parts:
        return (moments_of(rows["terms"], rows.weight, rows.cells, rows.cell_count),)

    def _term(self, name: str, k: int | None) -> int:
        return place_of(k, self._cutoffs) * len(_TERMS) + _TERMS.index(name)

    def ndcg(self, k: int | None = ABSENT) -> float:
        """Return DCG as a share of the best that any order could get."""
        return float(self._moments(self._term("ndcg", k)).mean())

    def dcg(self, k: int | None = ABSENT) -> float:
        """Return the sum of gain / log2(rank + 1)."""
        return float(self._moments(self._term("dcg", k)).mean())

    def mrr(self, k: int | None = ABSENT) -> float:
        """Return 1 / the rank of the first relevant document."""
        return float(self._moments(self._term("mrr", k)).mean())

    def map(self, k: int | None = ABSENT) -> float:
        """Return the precision at each relevant document, averaged over the relevant documents."""
        return float(self._moments(self._term("map", k)).mean())

    def precision(self, k: int | None = ABSENT) -> float:
        """Return the relevant documents found, over k. For the whole list, over the number retrieved."""
        return float(self._moments(self._term("precision", k)).mean())

    def recall(self, k: int | None = ABSENT) -> float:
        """Return the relevant documents found, over all that there are."""
        return float(self._moments(self._term("recall", k)).mean())

    def hit_rate(self, k: int | None = ABSENT) -> float:
        """Return the share of queries that find a relevant document."""
        return float(self._moments(self._term("hit_rate", k)).mean())

    def _at_cutoff(self, name: str, place: int) -> Result:
        return Result.mean(partial(self._moments, place * len(_TERMS) + _TERMS.index(name)), "higher", SHARE)

    def _results(self) -> Results:
        places = enumerate(self._cutoffs)
        results = {f"{name}@{k}" if k else name: self._at_cutoff(name, at) for at, k in places for name in _SHARES}
        k = self._cutoffs[0]
        return explained(results, {f"{name}@{k}" if k else name: words for name, words in _MEANINGS.items()})

    def _pictures(self, level: float) -> list[Picture]:
        lines = {name: [self._at_cutoff(name, at) for at in range(len(self._cutoffs))] for name in _SHARES}
        return [against_k(type(self).__name__, lines, self._cutoffs, level)]
