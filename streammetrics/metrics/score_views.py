"""Tables and pictures of the accumulators that read scores."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from ..present import Block, Lines, Note, Picture, Series, Table, label
from ..state.moments import Moments
from .intervals import of_share
from .showing import Showable

if TYPE_CHECKING:
    from .calibration import Calibration
    from .curves import Curves

_MOST_CURVES = 10  # there are no more colours than that
_MOST_ROWS = 30


def _lowest(areas: dict[Any, float], most: int) -> tuple[list[Any], str]:
    """All the classes, or the worst of many, and words for a title that say which."""
    if len(areas) <= most:
        return list(areas), ""
    worst = sorted(areas, key=lambda one: (math.isnan(areas[one]), areas[one]))[:most]
    return worst, f": the {most} of {len(areas):,} with the lowest ROC-AUC"


def curve_details(curves: "Curves") -> list[Block]:
    areas, precisions = curves.roc_auc(None), curves.average_precision(None)
    blocks: list[Block] = []
    if all(map(math.isnan, areas.values())):
        blocks.append(Note("ROC-AUC is undefined: it needs both positive and negative rows.", warning=True))
    if len(areas) > 1:
        labels, which = _lowest(areas, _MOST_ROWS)
        rows = [[label(one), areas[one], precisions[one]] for one in labels]
        blocks.append(Table(f"Areas by class{which}", ["class", "roc_auc", "average_precision"], rows))
    return blocks


def curve_pictures(curves: "Curves") -> list[Picture]:
    labels, which = _lowest(curves.roc_auc(None), _MOST_CURVES)
    roc, pr = [], []
    for one in labels:
        curve = curves._curve(one)
        roc.append(Series(f"{label(one)} (AUC {curve.roc_auc():.3f})", curve.tpr, curve.fpr))
        # In steps, whose area is the average precision. Straight lines between points would flatter it.
        precision, recall = curve.precision[1:].repeat(2), curve.tpr.repeat(2)[1:-1]
        pr.append(Series(f"{label(one)} (AP {curve.average_precision():.3f})", precision, recall))
    square: dict[str, Any] = {"unit_square": True, "markers": False}
    return [
        Lines(f"ROC{which}", "false positive rate", "true positive rate", roc, diagonal=True, **square),
        Lines(f"Precision and recall{which}", "recall", "precision", pr, **square),
    ]


def reliability_details(calibration: "Calibration") -> list[Block]:
    edges, confidence, frequency, weight = (column.tolist() for column in calibration.reliability())
    rows = [[(edges[at], edges[at + 1]), confidence[at], frequency[at], weight[at]] for at in np.flatnonzero(weight)]
    header = ["probability", "confidence", "frequency", "support"]
    return [Table("Reliability", header, rows)] if len(rows) <= _MOST_ROWS else []


def reliability_picture(calibration: "Calibration", level: float) -> Picture:
    _, confidence, frequency, weight = calibration.reliability()
    outcomes = calibration._parts()[0]
    sums = outcomes.sums_by(outcomes.keys, 2 * len(weight)).reshape(-1, 2, 2)[weight > 0] * outcomes.unit
    intervals = [of_share(Moments(w + u, w, w, v + t, v, v, *[Fraction()] * 3), level) for (u, t), (w, v) in sums]
    series = Series("", frequency[weight > 0], confidence[weight > 0], intervals)
    title = f"Reliability (ECE {calibration.ece():.3f})"
    return Lines(title, "stated probability", "how often it came true", [series], unit_square=True, diagonal=True)


def against_k(metric: Showable, cutoffs: Sequence[int | None], level: float) -> Picture:
    """A line for each name in keys such as `ndcg@10`."""
    values, series = metric._compute(0.0), []
    for name in dict.fromkeys(key.partition("@")[0] for key in values):
        keys = [f"{name}@{k}" if k else name for k in cutoffs]
        intervals: Any = [*metric._intervals(keys, level).values()]
        series.append(Series(name, [values[key] for key in keys], range(len(keys)), intervals))
    names = [str(k or "all") for k in cutoffs]
    return Lines(f"{type(metric).__name__} against k", "k", "value", series, x_names=names)
