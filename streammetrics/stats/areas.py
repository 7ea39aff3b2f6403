"""The areas of many curves. Short ones are worked out side by side, and are to the last bit those of `Curve`."""

from collections.abc import Callable

import numpy as np

from ..state.exact import quotient
from ..state.segments import Array, float_sums_within, gathered
from ..state.sketches import Sketches
from .curve import ROUNDING, Curve

AREAS = (Curve.roc_auc, Curve.average_precision, Curve.roc_auc_error)
_FEWEST_CURVES, _MOST_BINS = 8, 4096
_BLOCK = 1 << 14  # bins that are read at a time, which keeps them in the cache


def areas_of(sketches: Sketches, area: Callable[[Curve], float]) -> Array:
    """Return one of `AREAS` for each curve."""
    if area not in (known := sketches.known_reads):
        lengths, found = sketches.table.lengths, np.empty(len(sketches.levels))
        is_long = (lengths > _MOST_BINS) | (len(found) < _FEWEST_CURVES)
        for at in np.flatnonzero(is_long).tolist():
            found[at] = area(curve_of(sketches, at))
        short = np.flatnonzero(~is_long)
        short, start = short[(-lengths[short]).argsort()], 0  # so that those of a block need little padding
        shares = sketches.table.shares().T.copy() if len(short) else lengths
        while start < len(short):
            block = short[start : (start := start + _BLOCK // max(lengths.item(short[start]), 1))]
            with np.errstate(invalid="ignore"):  # a missing class gives 0/0
                found[block] = _areas(sketches, shares, block, area)
        known[area] = found
    return known[area]  # type: ignore[no-any-return]


def curve_of(sketches: Sketches, at: int) -> Curve:
    """Return a curve for reads that hand out none of its arrays. Several keys read the same one in turn."""
    if (last := sketches.known_reads.get("curve")) is None or last[0] != at:
        last = sketches.known_reads["curve"] = at, Curve(sketches.curve(at), False)
    return last[1]


def _areas(sketches: Sketches, shares: Array, curves: Array, area: Callable[[Curve], float]) -> Array:
    entries, edges = gathered(sketches.table.edges, curves)
    sizes = np.diff(edges)
    # Each row has an empty bin first, then its own from the highest score down, and is padded at its end.
    bins = np.zeros((2, len(curves), sizes.max() + 1))
    places = (np.arange(len(curves)) * bins.shape[2] + edges[1:]).repeat(sizes) - np.arange(len(entries))
    for side, own in zip(bins, shares, strict=True):
        side.reshape(-1)[places] = own[entries]
    fp, tp = running = bins.cumsum(2)
    is_bin = np.arange(sizes.max()) < sizes[:, None]

    def total(values: Array) -> Array:
        return np.asarray(values.sum(1, where=is_bin))  # padding would change the order of the additions

    def shares_of(side: int) -> Array:
        return np.asarray(bins[side, :, 1:] / running[side, :, -1:])

    if area is Curve.roc_auc:
        tpr, negatives = tp / tp[:, -1:], shares_of(0)
        return np.asarray(total((tpr[:, :-1] + tpr[:, 1:]) / 2 * negatives) / total(negatives))
    if area is Curve.average_precision:
        precision, positives = tp[:, 1:] / (tp[:, 1:] + fp[:, 1:]), shares_of(1)
        return np.asarray(total(np.fmax(precision, 0) * positives) / total(positives))
    error = np.where(sketches.levels[curves] == 0, 0, total(shares_of(1) * shares_of(0)) / 2 + ROUNDING)
    return np.where((fp[:, -1] > 0) & (tp[:, -1] > 0), error, np.nan)


def mean_of_defined(values: Array) -> Array:
    """Return the mean of each row's values that are not NaN."""
    if values.shape[1] == 1:
        return values[:, 0]
    defined, edges = values == values, np.arange(len(values) + 1) * values.shape[1]
    return np.asarray(quotient(float_sums_within(np.where(defined, values, 0.0).ravel(), edges), defined.sum(1)))
