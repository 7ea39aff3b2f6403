"""Integer ids in arrays, against true ids in an array or a sparse matrix, matched with no Python loop."""

import math
from typing import NamedTuple

import numpy as np

from ... import kernels
from ...threads import in_parts
from ..arrays.column import Array
from ..arrays.convert import sparse_parts, unwrapped
from ..batch import Batch, RowFilter
from ..settings import InputOptions
from .queries import Queries

_FEWEST = 64  # queries; fewer do not repay loading a kernel
_MOST_TRUE_IDS = 256  # in a row of an array, each of which is compared with all before it
_IDS_PER_THREAD = 1 << 18


class IdArrays(NamedTuple):
    """Query q has the true ids `truth[edges[q]:edges[q + 1]]`, and retrieved `pred[q]`."""

    truth: Array
    edges: Array | None  # None where each query has one
    grades: Array | None  # None where all are 1
    pred: Array
    padding: int | None
    may_repeat: bool  # whether a query may have a true id twice

    def queries(self, batch: Batch, reading: InputOptions) -> Queries:
        ranks, retrieved = np.empty(len(self.truth), np.int64), np.empty(len(self.pred), np.int64)
        given, least = (
            (self.truth, self.edges, self.pred, self.padding, self.may_repeat),
            _IDS_PER_THREAD // self.pred.shape[1],
        )
        in_parts(
            lambda start, stop: kernels.ranking.find_ranks(*given, start, stop, ranks, retrieved), len(self.pred), least
        )
        counts = ranks >= -1
        query = np.repeat(np.arange(len(self.pred)), 1 if self.edges is None else np.diff(self.edges))[counts]
        grades = 1.0 if self.grades is None else self.grades[counts]
        return Queries(self._sieve(batch, reading), *_documents(retrieved, query, ranks[counts], grades))

    def _sieve(self, batch: Batch, reading: InputOptions) -> RowFilter:
        """Return a filter that drops the queries whose true ids are all padding."""
        ignored = None if self.padding is None else self.truth == self.padding
        if ignored is not None and self.edges is not None:
            padded = np.diff(np.concatenate(([0], ignored.cumsum()))[self.edges])
            ignored = (padded > 0) & (padded == np.diff(self.edges))
        return RowFilter(batch, (len(self.pred),), reading, ignored)


def _documents(retrieved: Array, query: Array, ranks: Array, grade: Array | float) -> tuple[Array, Array, Array]:
    """Return each query's retrieved ids with falling scores, then its other true ids, whose `query` must ascend."""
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
    dtype = np.int32 if np.can_cast(array.dtype, np.int32) else np.int64
    return np.ascontiguousarray(array, dtype) if np.can_cast(array.dtype, dtype) else None


def read_id_arrays(batch: Batch, reading: InputOptions) -> IdArrays | None:
    """Read ids that come as integer arrays. Returns None for any other form, which `read_ids` takes."""
    given, pred = batch.arguments["y_true"], _as_ids(unwrapped(batch.arguments["y_pred"]), (2,))
    if pred is None or len(pred) < _FEWEST:
        return None
    edges: Array | None
    grades = None
    if (parts := sparse_parts(given)) is not None:
        edges, truth, values = parts[1].astype(np.int64), parts[2].astype(np.int64), parts[3]
        if values.dtype.kind not in "biuf" or not ((values > 0) & (values < 2.0**53)).all():
            return None
        grades = None if (values == 1).all() else values.astype(np.float64)
    elif (ids := _as_ids(unwrapped(given), (1, 2))) is not None and (width := ids.size // len(ids)) <= _MOST_TRUE_IDS:
        edges, truth = np.arange(0, ids.size + 1, width) if width > 1 else None, ids.ravel()
        if reading.ignore is None and (least := truth.item(truth.argmin())) <= 0:  # noqa: SIM102
            if least < 0 or (width > 1 and (np.diff(np.flatnonzero(truth == 0) // width) == 0).any()):
                return None  # it may be padded, which `read_ids` judges
    else:
        return None
    if len(pred) != (len(truth) if edges is None else len(edges) - 1):
        return None
    return IdArrays(truth, edges, grades, pred, reading.ignore if type(reading.ignore) is int else None, parts is None)
