"""The pictures and tables of a page that take several metrics of a Collection together."""

from dataclasses import replace
from typing import Any

from ..core.accumulator import Accumulator
from ..metrics.confusion_matrix import ConfusionMatrix
from ..present import Block
from ..present.operating_points import OperatingPoint, operating_points, points_table
from ..present.score_views import curve_pictures
from .answers import binary_curve
from .tasks import metrics_of


def task_pictures(overall: Accumulator, level: float) -> list[Block]:
    """Return every metric's pictures. Those of a binary score come first, with a table of their operating points."""
    metrics, first, others = metrics_of(overall), list[Block](), list[Block]()
    for prefix, metric in metrics:
        own: list[Any]
        if (curve := binary_curve(metric)) is None:
            own = metric._pictures(level) if metric.count else []
        else:
            positive = next(label for label, column in metric._columns().items() if column == metric._column(None))
            matrix = next((one for its, one in metrics if its == prefix and isinstance(one, ConfusionMatrix)), None)
            points = operating_points(curve, _point_in_use(matrix, positive))
            pictures = curve_pictures({positive: curve.roc_auc()}, {positive: curve}.__getitem__, points)
            own = [points_table(points), *pictures]
        named = [replace(block, title=f"{prefix[:-1]}: {block.title}") if prefix else block for block in own]
        (others if curve is None else first).extend(named)
    return first + others


def _point_in_use(matrix: ConfusionMatrix | None, positive: Any) -> OperatingPoint | None:
    if matrix is None or not matrix.count:
        return None
    tp, fp, fn, tn = (column.item() for column in matrix._class_counts().of([positive]).counts)
    threshold = "top class" if matrix._threshold is None else str(matrix._threshold)
    return OperatingPoint.of("in use", threshold, tp, fp, tp + fn, fp + tn) if tp + fn and fp + tn else None
