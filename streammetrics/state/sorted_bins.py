"""The sketches of many short columns of scores, made together. They are those that `Sketch.of` would give."""

from itertools import pairwise

import numpy as np

from .. import kernels
from ..threads import in_parts
from .sketch import Array, Sketch, formats_holding
from .table import Table, weight_digits

_BLOCK = 1 << 17  # scores that are sorted at a time, which keeps them in the cache


def sketches_of(
    scores: Array, positive: Array, known: Array | None, weights: Array | None, max_bins: int
) -> list[Sketch]:
    """Return a sketch for each column.

    All but `weights` are (rows, columns). A column with no `known` entry gets an empty sketch.
    """

    def some(start: int, stop: int) -> list[Sketch]:
        block = np.array(scores[:, start:stop].T, order="C")
        if known is not None:
            block[~known[:, start:stop].T] = np.nan
        return _sketches(block, positive[:, start:stop].T.ravel(), weights, max_bins)

    most = max(_BLOCK // len(scores), 16)  # fewer columns would waste the cache lines that a row is read in
    return [sketch for block in in_parts(some, scores.shape[1], most, most) for sketch in block]


def _sketches(block: Array, positive: Array, weights: Array | None, max_bins: int) -> list[Sketch]:
    """Return a sketch for each row of a block. `block` has a row for each curve, and `positive` is flat."""
    (curves, rows), flat = block.shape, block.ravel()
    levels, edges = np.empty(curves, np.int64), np.zeros(curves + 1, np.int64)
    keys, sizes = np.empty((2, curves * min(max_bins, rows) + 1), np.int64)
    kernels.bins.fit_bins(np.sort(block), max_bins, np.empty(rows, np.int64), levels, edges, keys, sizes)
    keys, sizes = keys[: edges[-1]].copy(), sizes[: edges[-1]]

    # Without weights the sizes count the rows, and only the positives need be looked up.
    wanted = np.flatnonzero(positive if weights is None else flat == flat)
    wanted = wanted[flat[wanted] == flat[wanted]]
    slots = np.empty(len(wanted), np.int64)
    kernels.bins.find_bins(flat[wanted], wanted // rows, levels, edges, keys, slots)
    spans = [slice(*ends) for ends in pairwise(edges.tolist())]
    if weights is None or not len(keys):
        digits, hits = np.empty((len(keys), 2, 1), np.int32), np.bincount(slots, minlength=len(keys))
        digits[:, 0, 0], digits[:, 1, 0] = sizes - hits, hits
        tables = [Table(keys[span], digits[span]) if span.stop > span.start else Table.empty(2) for span in spans]
    else:
        sums, low = weight_digits(2 * slots + positive[wanted], weights[wanted % rows], 2 * len(keys), 1)
        tables = [Table.of(keys[span], sums.reshape(len(keys), 2, -1)[span], low) for span in spans]
    return [*map(Sketch, levels.tolist(), tables, formats_holding(flat, np.arange(curves + 1) * rows).tolist())]
