"""A few thresholds of a binary score, and what each would find and flag."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from ..stats.curve import Curve
from .blocks import Grid, Spot
from .spelling import percent

_RECALLS, _PRECISION = (0.5, 0.8, 0.95), 0.9


class OperatingPoint(NamedTuple):
    aim: str
    threshold: str
    recall: float
    precision: float
    false_positive_rate: float
    flagged: float

    @classmethod
    def of(cls, aim: str, threshold: str, tp: float, fp: float, positives: float, negatives: float) -> "OperatingPoint":
        precision = tp / (tp + fp) if tp + fp else math.nan
        return cls(aim, threshold, tp / positives, precision, fp / negatives, (tp + fp) / (positives + negatives))


def operating_points(curve: Curve, in_use: OperatingPoint | None) -> list[OperatingPoint]:
    """Return the points from the strictest on. Aims that lead to the same threshold share a point."""
    usable = curve.reachable() & np.isfinite(curve.thresholds) & (curve.tp > 0)
    choices = {
        "best F1": (usable, curve.tp / (curve.tp[-1] + curve.tp + curve.fp)),
        f"precision of {_PRECISION:.0%}": (usable & (curve.precision >= _PRECISION), curve.tp),
        **{f"recall of {least:.0%}": (usable & (curve.tpr >= least), curve.precision) for least in _RECALLS},
    }
    aims: dict[int, list[str]] = {}
    for aim, (allowed, merit) in choices.items():
        if allowed.any():
            best = np.flatnonzero(allowed & (merit == merit[allowed].max()))
            aims.setdefault(int(best[curve.tp[best].argmax()]), []).append(aim)
    points = [in_use] if in_use else []
    for at, own in aims.items():
        threshold = _shortest(curve.thresholds.item(at), curve.thresholds.item(at - 1))
        counts = (curve.tp.item(at), curve.fp.item(at), curve.tp.item(-1), curve.fp.item(-1))
        points.append(OperatingPoint.of(", ".join(own), threshold, *counts))
    return sorted(points, key=lambda point: point.flagged)


def _shortest(least: float, beyond: float) -> str:
    """Return the shortest number from `least` up to `beyond`, since all of those flag the same rows."""
    for digits in range(1, 18):
        if (value := float(Context(digits, ROUND_CEILING).create_decimal(repr(least)))) < beyond:
            return repr(value)
    return repr(least)


def points_table(points: Sequence[OperatingPoint]) -> Grid:
    header = ["point", "flag scores above", "recall", "precision", "false positive rate", "rows flagged"]
    rows = [
        [f"{letter}: {point.aim}", point.threshold, *(None if math.isnan(one) else percent(one) for one in point[2:])]
        for letter, point in zip(ascii_uppercase, points, strict=False)
    ]
    return Grid("Operating points, as marked on the curves", header, rows, prominent=True)


def spots(points: Sequence[OperatingPoint], x: str, y: str) -> list[Spot]:
    """Return the points' places on a picture of two of their fields."""
    lettered = zip(ascii_uppercase, points, strict=False)
    found = [Spot(getattr(point, x), getattr(point, y), letter) for letter, point in lettered]
    return [spot for spot in found if not math.isnan(spot.x + spot.y)]
