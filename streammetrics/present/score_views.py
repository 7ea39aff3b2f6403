"""Tables and pictures of the accumulators that read scores."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..state.moments import Moments
from ..state.table import Table
from ..stats.curve import Curve
from ..stats.intervals import of_share
from .blocks import Block, Grid, Lines, Note, Picture, Series
from .operating_points import OperatingPoint, spots
from .spelling import labels as names_of
from .spelling import rounded

_MOST_CURVES = 10  # there are no more colours than that
_MOST_ROWS = 30


def _lowest(areas: dict[Any, float], most: int) -> tuple[list[Any], str]:
    """All the classes, or the worst of many, and words for a title that say which."""
    if len(areas) <= most:
        return list(areas), ""
    worst = sorted(areas, key=lambda one: (math.isnan(areas[one]), areas[one]))[:most]
    return worst, f": the {most} of {len(areas):,} with the lowest ROC-AUC"


def _with_value(title: str, name: str, value: float) -> str:
    return f"{title} ({name} undefined)" if math.isnan(value) else f"{title} ({name} {rounded(value)})"


def curve_details(areas: dict[Any, float], precisions: dict[Any, float]) -> list[Block]:
    blocks: list[Block] = []
    if all(map(math.isnan, areas.values())):
        blocks.append(Note("ROC-AUC is undefined: it needs both positive and negative rows.", warning=True))
    if len(areas) > 1:
        labels, which = _lowest(areas, _MOST_ROWS)
        rows = [[name, areas[one], precisions[one]] for one, name in zip(labels, names_of(labels), strict=True)]
        blocks.append(Grid(f"Areas by class{which}", ["class", "roc_auc", "average_precision"], rows))
    return blocks


def curve_pictures(
    areas: dict[Any, float], curve_of: Callable[[Any], Curve], points: Sequence[OperatingPoint] = ()
) -> list[Picture]:
    labels, which = _lowest(areas, _MOST_CURVES)
    roc, pr = [], []
    for one, name in zip(labels, names_of(labels), strict=True):
        curve = curve_of(one)
        roc.append(Series(_with_value(name, "AUC", curve.roc_auc()), curve.tpr, curve.fpr))
        # In steps, whose area is the average precision. Straight lines between points would flatter it.
        precision, recall = curve.precision[1:].repeat(2), curve.tpr.repeat(2)[1:-1]
        pr.append(Series(_with_value(name, "AP", curve.average_precision()), precision, recall))
    square: dict[str, Any] = {"unit_square": True, "markers": False}
    on_roc, on_pr = spots(points, "false_positive_rate", "recall"), spots(points, "recall", "precision")
    return [
        Lines(f"ROC{which}", "false positive rate", "true positive rate", roc, diagonal=True, spots=on_roc, **square),
        Lines(f"Precision and recall{which}", "recall", "precision", pr, spots=on_pr, **square),
    ]


def reliability_details(reliability: Sequence[Any]) -> list[Block]:
    edges, confidence, frequency, weight = (column.tolist() for column in reliability)
    rows = [[(edges[at], edges[at + 1]), confidence[at], frequency[at], weight[at]] for at in np.flatnonzero(weight)]
    header = ["probability", "confidence", "frequency", "support"]
    return [Grid("Reliability", header, rows)] if len(rows) <= _MOST_ROWS else []


def reliability_picture(reliability: Sequence[Any], outcomes: Table, ece: float, level: float) -> Picture:
    _, confidence, frequency, weight = reliability
    sums = outcomes.sums_by(outcomes.keys, 2 * len(weight)).reshape(-1, 2, 2)[weight > 0]
    intervals = [of_share(Moments.of_hits(true, false + true, outcomes.unit), level) for false, true in sums]
    series = Series("", frequency[weight > 0], confidence[weight > 0], intervals)
    title = _with_value("Reliability", "ECE", ece)
    return Lines(title, "stated probability", "how often it came true", [series], unit_square=True, diagonal=True)


def against_k(title: str, lines: Mapping[str, Sequence[Any]], cutoffs: Sequence[int | None], level: float) -> Picture:
    """Each line has a result for each cutoff."""
    series = [
        Series(name, [one.value() for one in results], range(len(results)), [one.interval_at(level) for one in results])
        for name, results in lines.items()
    ]
    lows, highs = zip(*(one.limits for results in lines.values() for one in results), strict=True)
    names = [str(k or "all") for k in cutoffs]
    return Lines(f"{title} against k", "k", "value", series, x_names=names, limits=(min(lows), max(highs)))
