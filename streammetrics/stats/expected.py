"""The metrics that unlabelled scores would get if they meant what those of a labelled reference do."""

import math

import numpy as np

from ..inputs.arrays.column import Array
from ..state.sketch import Sketch, coarser, exact_keys
from .quantiles import on_one_grid

KEYS = ("accuracy", "precision", "recall", "f1", "roc_auc", "average_precision")


def expected_metrics(scores: Sketch, reference: Sketch, threshold: float) -> dict[str, float]:
    level, ((keys, shares), (known, outcomes)) = on_one_grid(scores, reference)
    # The bins are the sketch's own: any coarser would hold nearly all of a rare class in one.
    weights = outcomes.sum(1)
    known, outcomes, weights = known[weights > 0], outcomes[weights > 0], weights[weights > 0]
    rates, rows = rising(outcomes[:, 1] / weights, weights), shares.sum(1)
    between = (known.searchsorted(keys) + known.searchsorted(keys, "right") - 1) / 2
    positives = rows * np.interp(between, np.arange(len(known)), rates)
    cut = coarser(exact_keys(np.array([threshold])), 0, level)
    return _metrics(positives[::-1], (rows - positives)[::-1], int(np.count_nonzero(keys > cut)))


def rising(values: Array, weights: Array) -> Array:
    """Isotonic regression: neighbours that are out of order are pooled until none are."""
    pools: list[tuple[float, float, int]] = []  # mean, weight and size
    for mean, weight in zip(values.tolist(), weights.tolist(), strict=True):
        size = 1
        while pools and pools[-1][0] > mean:
            other, other_weight, other_size = pools.pop()
            mean = (mean * weight + other * other_weight) / (weight + other_weight)
            weight, size = weight + other_weight, size + other_size
        pools.append((mean, weight, size))
    return np.repeat([pool[0] for pool in pools], [pool[2] for pool in pools])


def _metrics(positives: Array, negatives: Array, called: int) -> dict[str, float]:
    """Bins run from the highest score down, and the first `called` are called positive."""
    tp, fp, fn, tn = (
        side.sum() for side in (positives[:called], negatives[:called], positives[called:], negatives[called:])
    )
    found, alarms = positives.cumsum(), negatives.cumsum()
    precisions = np.divide(found, found + alarms, out=np.zeros(len(found)), where=found > 0)
    ratios = (
        (tp + tn, tp + fp + fn + tn),
        (tp, tp + fp),
        (tp, tp + fn),
        (2 * tp, 2 * tp + fp + fn),
        (negatives @ (found - positives / 2), found[-1] * alarms[-1]),
        (positives @ precisions, found[-1]),
    )
    return {
        key: float(part / whole) if whole > 0 else math.nan for key, (part, whole) in zip(KEYS, ratios, strict=True)
    }
