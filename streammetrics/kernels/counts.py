"""Counting of small integers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import kernel

Array = NDArray[Any]

_BLOCK = 64  # short, so that reading the next overlaps with counting this one


@kernel
def count_pairs(truth: Array, pred: Array, span: int, skip: bool, ignore: int, all_cells: Array, out: Array) -> bool:
    """Count rows into `out[truth * span + pred]`, and those to skip into `out[span * span]`.

    Returns False on a label outside `range(span)`. `all_cells` gets each row's cell if it is long enough,
    and is otherwise scratch for a block: finding cells vectorises, with the checks, and counting cannot.
    """
    limit = np.uint64(span)
    for start in range(0, len(truth), _BLOCK):
        true, predicted = truth[start : start + _BLOCK], pred[start : start + _BLOCK]
        cells, outside = all_cells[start if len(all_cells) >= len(truth) else 0 :], 0
        for i in range(len(true)):
            t, p = np.int64(true[i]), np.int64(predicted[i])
            skipped = skip & (t == ignore)
            outside |= bool(((np.uint64(t) >= limit) | (np.uint64(p) >= limit)) & (not skipped))
            cells[i] = span * span if skipped else t * span + p
        if outside:
            return False
        for i in range(len(true)):
            out[cells[i]] += 1
    return True


@kernel
def count_labels(truth: Array, scores: Array, thresholds: Array, by_label: Array, by_row: Array) -> bool:
    """Count the true positives, the positives and the scores above their thresholds, for each label and each row.

    `truth` is unsigned, and `by_label` (3, labels) starts at zero. Returns False, at once, on a truth that is not 0
    or 1, or on a score that is NaN or +inf.
    """
    label_found, label_true, label_called = by_label[0], by_label[1], by_label[2]
    for row in range(len(truth)):
        found = positives = called = faults = np.int32(0)
        for label in range(truth.shape[1]):
            value, score = truth[row, label], scores[row, label]
            is_true, is_called = np.int32(value & 1), np.int32(score > thresholds[label])
            faults = np.int32(faults | (value > 1) | (not score < np.inf))
            label_found[label] += is_true & is_called
            label_true[label] += is_true
            label_called[label] += is_called
            found = np.int32(found + (is_true & is_called))
            positives, called = np.int32(positives + is_true), np.int32(called + is_called)
        if faults:
            return False
        by_row[0, row], by_row[1, row], by_row[2, row] = found, positives, called
    return True


@kernel
def count_by_cell(cells: Array, true: Array, predicted: Array, span: int, counts: Array) -> None:
    """Count pairs of labels in `range(span)`, under `(cell * span + true) * span + predicted`."""
    for row in range(len(cells)):
        counts[np.uint64((cells[row] * span + true[row]) * span + predicted[row])] += 1
