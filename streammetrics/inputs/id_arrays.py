"""Integer ids in arrays, against true ids in an array or a sparse matrix, matched with no Python loop."""

import math
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..threads import in_parts
from . import suspicions
from .batch import Batch, Sieve
from .column import Array
from .convert import sparse_parts, unwrapped
from .queries import Queries
from .settings import Reading

_FEWEST = 64  # queries; fewer do not repay loading a kernel
_MOST_TRUE_IDS = 256  # in a row of an array, each of which is compared with all before it
_SAMPLE = 32
# Where all grades are 1, a query's pattern says all that its metrics depend on: in the lowest bits, which ranks are
# hits; then how many ids were retrieved; then how many are relevant.
_RANK_BITS, _RETRIEVED_BITS, _RELEVANT_BITS = 40, 6, 17


class Matches(NamedTuple):
    """Query q has the true ids `edges[q]:edges[q + 1]`."""

    sieve: Sieve
    edges: Array
    ranks: Array  # of each true id, from 0; or -1 if it was not retrieved, and -2 if it is padding or a repeat
    grades: Array | None  # None where all are 1
    counts: Array  # for each query: its hits as bits, the ids retrieved, and the relevant ids

    def patterns(self) -> Array | None:
        hits, retrieved, relevant = self.counts
        if self.grades is not None or retrieved.max() > _RANK_BITS or relevant.max() >> _RELEVANT_BITS:
            return None
        return np.asarray(hits | (retrieved | relevant << _RETRIEVED_BITS) << _RANK_BITS)

    def queries(self) -> Queries:
        counts = self.ranks >= -1
        query = np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))[counts]
        grades = 1.0 if self.grades is None else self.grades[counts]
        return Queries(self.sieve, *_documents(self.counts[1], query, self.ranks[counts], grades))


def documents_of(patterns: Array) -> tuple[Array, Array, Array]:
    """The grades, scores and edges of queries that have these patterns."""
    relevant, retrieved = np.divmod(patterns >> _RANK_BITS, 1 << _RETRIEVED_BITS)
    query, ranks = (patterns[:, None] >> np.arange(retrieved.max()) & 1).nonzero()
    missed = np.repeat(np.arange(len(patterns)), relevant - np.bincount(query, minlength=len(patterns)))
    return _documents(retrieved, np.concatenate([query, missed]), np.concatenate([ranks, np.full(len(missed), -1)]), 1)


def _documents(retrieved: Array, query: Array, ranks: Array, grade: Array | float) -> tuple[Array, Array, Array]:
    """Each query's retrieved ids with falling scores, then its other true ids, whose `query` must ascend."""
    missed = query[ranks < 0]
    sizes = retrieved + np.bincount(missed, minlength=len(retrieved))
    edges = np.concatenate(([0], sizes.cumsum()))
    places = edges[query] + ranks
    places[ranks < 0] = edges[missed] + retrieved[missed] + np.arange(len(missed)) - missed.searchsorted(missed)
    grades, scores = np.zeros(edges[-1]), -np.arange(float(edges[-1]))
    grades[places], scores[places[ranks < 0]] = grade, -math.inf
    return grades, scores, edges


def _as_ids(array: Array | None, axes: tuple[int, ...]) -> Array | None:
    if array is None or array.ndim not in axes or not array.size or array.dtype.kind not in "iu":
        return None
    return np.ascontiguousarray(array, np.int64) if np.can_cast(array.dtype, np.int64) else None


def match_arrays(batch: Batch, reading: Reading) -> Matches | None:
    """None for input of any other form, which `read_ids` takes."""
    given, pred = batch.arguments["y_true"], _as_ids(unwrapped(batch.arguments["y_pred"]), (2,))
    if pred is None or len(pred) < _FEWEST:
        return None
    grades = None
    if (parts := sparse_parts(given)) is not None:
        edges, truth, values = parts[1].astype(np.int64), parts[2].astype(np.int64), parts[3]
        if values.dtype.kind not in "biuf" or not ((values > 0) & (values < 2.0**53)).all():
            return None
        grades = None if (values == 1).all() else values.astype(np.float64)
    elif (ids := _as_ids(unwrapped(given), (1, 2))) is not None and (width := ids.size // len(ids)) <= _MOST_TRUE_IDS:
        edges, truth = np.arange(0, ids.size + 1, width), ids.ravel()
        if width > 1:
            padded = ids[ids[:, -1] < 0]
            sample = (padded if len(padded) else ids)[:_SAMPLE].tolist()
            batch.suspicions.update(suspicions.of_true_ids(sample, reading.ignore))
    else:
        return None
    if len(edges) != len(pred) + 1:
        return None

    has_padding = type(reading.ignore) is int
    rules = has_padding, reading.ignore if has_padding else 0, parts is None
    ranks, counts = np.empty(len(truth), np.int64), np.empty((3, len(pred)), np.int64)
    in_parts(
        lambda start, stop: kernels.ranking.match_ids(truth, edges, pred, *rules, start, stop, ranks, counts),
        len(pred),
        (1 << 18) // pred.shape[1],
    )
    ignored = (counts[2] == 0) & (np.diff(edges) > 0) if has_padding else None
    return Matches(Sieve(batch, (len(pred),), reading, ignored), edges, ranks, grades, counts)
