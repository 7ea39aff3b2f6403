"""What kind of problem an accumulator measures, and so which keys and words suit it."""

from typing import Any, NamedTuple

import numpy as np

from ..core.accumulator import Accumulator
from ..core.metric import Metric
from ..errors import InputError
from ..inputs.settings import listed
from ..metrics.confusion_matrix import ConfusionMatrix
from ..metrics.multilabel import Multilabel
from ..metrics.query_auc import QueryAUC
from ..metrics.ranking import Ranking
from ..metrics.regression import Regression
from ..state.exact import quotient
from ..state.segments import Array
from .collection import Collection
from .jackknife import Jackknife

_RARE = 0.2  # the share of rows outside the commonest class, under which accuracy says little
_MOST_DECLARED = 1000  # classes, for which the keys by class are quick to list


class RareClass(NamedTuple):
    """The smaller of two classes, with what its keys of `compute()` end with."""

    label: Any
    suffix: str


def metrics_of(overall: Accumulator) -> list[tuple[str, Any]]:
    """Return the metrics in Collections and Jackknives, each with what its keys start with."""
    if isinstance(overall, Jackknife):
        return metrics_of(overall.total())
    if isinstance(overall, Collection):
        return [(outer + inner, one) for outer, member in overall._prefixed() for inner, one in metrics_of(member)]
    return [("", overall)]


def class_shares(matrix: ConfusionMatrix) -> dict[Any, float]:
    """Return each true class's share of the weight, the largest first."""
    if not matrix.count:
        return {}
    seen = matrix._class_counts()
    support = seen.counts.tp + seen.counts.fn
    shares = np.asarray(quotient(support, seen.totals.repeat(len(support)), 0.0), float)
    order = (-shares).argsort(kind="stable")[: np.count_nonzero(shares)]
    return dict(zip([seen.labels[at] for at in order.tolist()], shares[order].tolist(), strict=True))


def is_imbalanced(metric: Metric) -> bool:
    return isinstance(metric, ConfusionMatrix) and 1 - _RARE < max(class_shares(metric).values(), default=0) < 1


def rare_class(metric: Metric) -> RareClass | None:
    if not isinstance(metric, ConfusionMatrix) or not is_imbalanced(metric) or len(shares := class_shares(metric)) != 2:
        return None
    if (label := [*shares][1]) == metric._positive:
        return RareClass(label, "")
    return RareClass(label, f"/{label}") if len(metric._reading.labels()) <= _MOST_DECLARED else None


def leading_keys(overall: Accumulator) -> list[str]:
    """Return the few keys for a table of slices. The first ranks them, and is not accuracy where one class prevails."""
    (prefix, first), *others = metrics_of(overall)
    usual, own = overall._main_keys(), []
    if rare := rare_class(first):
        own = [f"recall{rare.suffix}", f"precision{rare.suffix}"]
    elif is_imbalanced(first):
        own = ["balanced_accuracy"]
    elif isinstance(first, Multilabel):
        own = ["f1_micro", "recall_micro", "precision_micro", "hamming_loss"]
    elif isinstance(first, Regression):
        own = ["mae", "bias"] if others else ["mae", "bias", "rmse", "r2"]
    return [*dict.fromkeys([*(prefix + key for key in own), *usual[bool(own and others) :]])][: max(len(usual), 4)]


def checked_metric(overall: Accumulator, metric: str | None) -> str:
    """Return the key that ranks slices, and refuse one that is unknown."""
    if metric is None:
        return leading_keys(overall)[0]
    try:
        overall._result_for(metric)
    except InputError:
        raise InputError(f"is {metric!r}. Choose from {listed(list(overall._all_results()), 30)}.", "metric") from None
    return metric


def deciding_key(overall: Accumulator) -> str:
    """Return the key by which models are compared. Recall would favour one that flags every row."""
    prefix, first = metrics_of(overall)[0]
    if (rare := rare_class(first)) and not rare.suffix:
        return f"{prefix}f1"
    return f"{prefix}f1_macro" if is_imbalanced(first) else leading_keys(overall)[0]


def row_noun(overall: Accumulator) -> str:
    """Return what `count` counts, in the plural."""
    return "queries" if isinstance(metrics_of(overall)[0][1], Ranking | QueryAUC) else "rows"


def rare_rows(overall: Accumulator, cells: Accumulator, key: str) -> tuple[Any, Array] | None:
    """If `key` is the recall of a rare class, return that class and its rows in each cell, since it rests on those.

    With weights, these are the cell's rows times the class's share of its weight.
    """
    (prefix, whole), (_, first) = metrics_of(overall)[0], metrics_of(cells)[0]
    rare = rare_class(whole)
    if rare is None or key != f"{prefix}recall{rare.suffix}" or not isinstance(first, ConfusionMatrix):
        return None
    own = first._class_counts().of([rare.label])
    return rare.label, quotient(own.counts.tp + own.counts.fn, own.totals, 0.0) * first._state().counts
