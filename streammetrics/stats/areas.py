"""The areas of many short curves, worked out side by side. To the last bit, they are those that `Curve` gives."""

from collections.abc import Sequence

import numpy as np

from ..inputs.column import Array
from ..state.sketch import Sketch
from .curve import ROUNDING, Curve

AREAS = (Curve.roc_auc, Curve.average_precision, Curve.roc_auc_error)
_FEWEST_CURVES, _MOST_BINS = 8, 4096
_BLOCK = 1 << 14  # bins that are read at a time, which keeps them in the cache


def areas_of(sketches: Sequence[Sketch]) -> dict[Sketch, list[float]]:
    """Each one's `AREAS`. Empty where the curves are so few or so long that one by one is as quick."""
    if len(sketches) < _FEWEST_CURVES or (longest := max(len(sketch.table.keys) for sketch in sketches)) > _MOST_BINS:
        return {}
    step = _BLOCK // max(longest, 1)
    with np.errstate(invalid="ignore"):  # a missing class gives 0/0
        blocks = [_areas(sketches[start : start + step]) for start in range(0, len(sketches), step)]
    return dict(zip(sketches, np.hstack(blocks).T.tolist(), strict=True))


def _areas(sketches: Sequence[Sketch]) -> Array:
    sizes = np.array([len(sketch.table.keys) for sketch in sketches])
    bins = np.zeros((2, len(sketches), sizes.max() + 1))  # each row has an empty bin first, and is padded at its end
    for row, sketch in enumerate(sketches):
        bins[:, row, len(sketch.table.keys) : 0 : -1] = sketch.table.shares().T
    fp, tp = running = bins.cumsum(2)
    negative_shares, positive_shares = bins[..., 1:] / running[..., -1:]
    is_bin = np.arange(sizes.max()) < sizes[:, None]

    def total(values: Array) -> Array:
        return np.asarray(values.sum(1, where=is_bin))  # padding would change the order of the additions

    tpr, precision = tp / tp[:, -1:], tp[:, 1:] / (tp[:, 1:] + fp[:, 1:])
    roc_auc = total((tpr[:, :-1] + tpr[:, 1:]) / 2 * negative_shares) / total(negative_shares)
    average_precision = total(np.fmax(precision, 0) * positive_shares) / total(positive_shares)
    is_exact = [sketch.level == 0 for sketch in sketches]
    error = np.where(is_exact, 0, total(positive_shares * negative_shares) / 2 + ROUNDING)
    return np.array([roc_auc, average_precision, np.where((fp[:, -1] > 0) & (tp[:, -1] > 0), error, np.nan)])
