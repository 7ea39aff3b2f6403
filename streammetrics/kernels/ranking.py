"""Ranking metrics per query. A tie is scored as the mean over all its orders, in closed form."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import helper, kernel

Array = NDArray[Any]

NDCG, DCG, MRR, MAP, PRECISION, RECALL, HIT_RATE = range(7)
_SORT_AFTER = 48  # passes over a query's scores, after which sorting them once is cheaper
_FEW = 32  # graded documents, which are sorted by counting. A heap's branches cannot be foreseen


@helper
def _sift(keys: Array, values: Array, start: int, size: int) -> None:
    # Unsigned indices spare each access a test for a negative one.
    at, one, last = np.uint64(start), np.uint64(1), np.uint64(max(size, 1) - 1)
    key, value = keys[at], values[at]
    while at + at < last:
        child = at + at + one
        child += np.uint64(keys[min(child + one, last)] > keys[child])
        if keys[child] <= key:
            break
        keys[at], values[at], at = keys[child], values[child], child
    keys[at], values[at] = key, value


@helper
def _heapify(keys: Array, values: Array, size: int) -> None:
    for at in range(size // 2 - 1, -1, -1):
        _sift(keys, values, at, size)


@helper
def _pop(keys: Array, values: Array, size: int) -> Any:
    """Remove the highest key from a heap of `size`, and return its value."""
    value = values[0]
    keys[0], values[0] = keys[size - 1], values[size - 1]
    _sift(keys, values, 0, size - 1)
    return value


@helper
def _queue(keys: Array, values: Array, size: int, out_keys: Array, out_values: Array) -> None:
    """Lay entries out for `_take`: a few in rising order of their keys, and more as a heap."""
    for i in range(size):
        place = i
        if size <= _FEW:
            place = 0
            for j in range(size):
                place += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i))
        out_keys[np.uint64(place)], out_values[np.uint64(place)] = keys[i], values[i]
    if size > _FEW:
        _heapify(out_keys, out_values, size)


@helper
def _highest(keys: Array, size: int, left: int) -> Any:
    return keys[np.uint64(left - 1 if size <= _FEW else 0)]


@helper
def _take(keys: Array, values: Array, size: int, left: int) -> Any:
    """Return the value of the highest key, of the `left` that remain of a queue of `size`."""
    return values[np.uint64(left - 1)] if size <= _FEW else _pop(keys, values, left)


@helper
def _gain(grade: float, exponential: bool) -> float:
    if not exponential:
        return grade
    return math.pow(2.0, grade) - 1 if grade >= 1 else math.expm1(grade * math.log(2.0))


@helper
def _score_tie(
    terms: Array, k: int, discounts: Array, above: int, tied: int, gain: float, hits: int, earlier: int
) -> None:
    """Add `tied` documents that lie below `above` others. `hits` of them are relevant, and `earlier` above."""
    unseen = 1.0
    for place in range(min(tied, k - above)):
        rank = above + place + 1
        terms[DCG] += gain / tied * discounts[rank - 1]
        company = place * (hits - 1) / (tied - 1) if place else 0.0
        terms[MAP] += hits / tied * (earlier + 1 + company) / rank
        if earlier == 0:
            first_here = unseen * min(hits / (tied - place), 1.0)
            terms[MRR] += first_here / rank
            unseen -= first_here
            terms[HIT_RATE] = 1 - unseen
    terms[RECALL] += hits * max(min(tied, k - above), 0) / tied


@helper
def _normalise(terms: Array, k: int, relevant: int, retrieved: int, capped_map: bool, fallback: float) -> None:
    """Turn the sums into metrics. Until now `terms[NDCG]` is the ideal DCG, and `terms[RECALL]` the hits."""
    if terms[NDCG] == np.inf:
        terms[DCG] = np.inf  # so that the caller sees the overflow
    terms[NDCG] = min(terms[DCG] / terms[NDCG], 1.0) if terms[NDCG] > 0 else fallback
    terms[MAP] /= min(relevant, k) if capped_map and k else relevant
    terms[PRECISION] = terms[RECALL] / (k or max(retrieved, 1))
    terms[RECALL] /= relevant
    for metric in range(MRR, MRR if relevant else HIT_RATE + 1):
        terms[metric] = fallback


@kernel
def score_queries(
    grades: Array, scores: Array, edges: Array, cutoffs: Array, discounts: Array, min_relevance: float,
    fallback: float, exponential: bool, capped_map: bool, scratch: Array, out: Array,
) -> bool:  # fmt: skip
    """Fill `out[query, cutoff, metric]`, which starts at zero. Query q is `edges[q]:edges[q + 1]`.

    A cutoff of 0 is the whole list. `fallback` is the score where nothing is relevant. Returns False, at
    once, on a NaN or on a grade that is negative or infinite.
    """
    keys, values, best, ordered = scratch[0], scratch[1], scratch[2], scratch[3]
    own_scores, own_grades = scratch[4], scratch[5]
    deepest = 0
    for k in cutoffs:
        deepest = max(deepest, k or len(discounts))
    for query in range(len(edges) - 1):
        grade, score = grades[edges[query] : edges[query + 1]], scores[edges[query] : edges[query + 1]]
        size = len(score)
        faults = retrieved = graded = relevant = 0
        for i in range(size):
            faults += (score[i] != score[i]) | (not grade[i] >= 0) | (grade[i] == np.inf)
            retrieved += score[i] > -np.inf
            relevant += grade[i] >= min_relevance
        if faults:
            return False
        for i in range(size):  # no branch: a zero grade is overwritten by the next
            own_scores[np.uint64(graded)], own_grades[np.uint64(graded)] = score[i], grade[i]
            graded += grade[i] > 0

        _queue(own_grades, own_grades, graded, best, best)
        for place in range(min(graded, deepest)):
            ideal = _gain(_take(best, best, graded, graded - place), exponential) * discounts[place]
            for cut in range(len(cutoffs)):
                out[query, cut, NDCG] += ideal if place < (cutoffs[cut] or size) else 0.0

        _queue(own_scores, own_grades, graded, keys, values)
        left, passes, earlier, unpassed = graded, 0, 0, size
        while left and _highest(keys, graded, left) > -np.inf:
            level, gain, hits, above, tied = _highest(keys, graded, left), 0.0, 0, 0, 0
            while left and _highest(keys, graded, left) == level:
                value = _take(keys, values, graded, left)
                gain, hits, left = gain + _gain(value, exponential), hits + (value >= min_relevance), left - 1
            if passes == _SORT_AFTER:
                for i in range(size):
                    ordered[i] = score[i]
                _heapify(ordered, ordered, size)
            if passes < _SORT_AFTER:
                for i in range(size):
                    above, tied = above + (score[i] > level), tied + (score[i] == level)
            else:
                while unpassed and ordered[0] >= level:
                    tied, unpassed = tied + (_pop(ordered, ordered, unpassed) == level), unpassed - 1
                above = size - unpassed - tied
            if above >= deepest:
                break
            for cut in range(len(cutoffs)):
                _score_tie(out[query, cut], cutoffs[cut] or size, discounts, above, tied, gain, hits, earlier)
            passes, earlier = passes + 1, earlier + hits

        for cut in range(len(cutoffs)):
            _normalise(out[query, cut], cutoffs[cut], relevant, retrieved, capped_map, fallback)
    return True


@kernel
def score_labels(
    rank_counts: Array, cutoffs: Array, discounts: Array, min_relevance: float, fallback: float, out: Array
) -> None:
    """As `score_queries`, where one document has grade 1 and its (above, tied, retrieved) are known."""
    relevant = int(min_relevance <= 1)
    for query in range(len(rank_counts)):
        above, tied, retrieved = int(rank_counts[query, 0]), int(rank_counts[query, 1]), int(rank_counts[query, 2])
        for cut in range(len(cutoffs)):
            terms = out[query, cut]
            terms[NDCG] = 1.0
            if tied:
                _score_tie(terms, cutoffs[cut] or retrieved, discounts, above, tied, 1.0, relevant, 0)
            _normalise(terms, cutoffs[cut], relevant, retrieved, False, fallback)


@helper
def _span(edges: Array | None, query: int) -> tuple[Any, Any]:
    """Return where a query's true ids lie. With no edges each has one, and the loop over them is compiled away."""
    if edges is None:
        return query, query + 1
    return edges[query], edges[query + 1]


@helper
def _is_skipped(truth: Array, first: int, at: int, padding: int | None) -> bool:
    """Whether `truth[at]` is padding, or has come before since `truth[first]`."""
    name = truth[np.uint64(at)]
    skip = False if padding is None else name == padding
    for earlier in range(first, at):
        skip |= truth[np.uint64(earlier)] == name
    return skip


@kernel
def find_ranks(
    truth: Array, edges: Array | None, pred: Array, padding: int | None, may_repeat: bool, start: int, stop: int,
    ranks: Array, retrieved: Array,
) -> None:  # fmt: skip
    """Find the true ids of each query q from `start` to `stop` in `pred[q]`, and count the ids that it retrieved.

    `ranks` gets each true id's first place, -1 if it has none, or -2 for padding and repeats.
    """
    width = pred.shape[1]
    for query in range(start, stop):
        retrieved[query] = width - _count_padding(pred[query], width, padding)
        begin, end = _span(edges, query)
        for at in range(begin, end):
            name, first = truth[at], width
            for place in range(width):  # no branch: where a hit lies cannot be foreseen
                first = min(first, place if pred[query, place] == name else width)
            rank = first - _count_padding(pred[query], first, padding) if first < width else -1
            ranks[at] = -2 if _is_skipped(truth, begin if may_repeat else at, at, padding) else rank


@helper
def _count_padding(ids: Array, stop: int, padding: int | None) -> int:
    count = 0
    if padding is not None:
        for place in range(stop):
            count += ids[place] == padding
    return count
