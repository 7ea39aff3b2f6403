"""Pairs of true and predicted labels to the counts of a confusion matrix."""

from typing import Any

import numpy as np

from ... import kernels
from ...inputs.arrays.convert import unwrapped
from ...inputs.batch import Rows, Schema
from ...inputs.classes.labels import LABEL_TYPE
from ...inputs.settings import InputOptions
from ...state.confusion import ConfusionCounts
from ...state.segments import extremes
from ...state.table import Table, weight_digits
from ...threads import in_parts

_LARGE = 1 << 15  # rows. Below this NumPy is as quick, and needs no compiler
_DENSE_SPAN = 256


def confusion_of(rows: Rows) -> ConfusionCounts:
    """Return the counts of the rows of `Classified.labels`. Each counts once, or by its weight."""
    true, predicted = rows["true"], rows["predicted"]
    ends = *extremes(true), *extremes(predicted)
    least, most = min(ends), max(ends)
    least = 0 if 0 <= least < 16 else least  # a few unused labels cost less than moving every row's
    if most - least < max(1 << 16, rows.size):
        labels = np.arange(most - least + 1) + least
    else:
        labels, both = np.unique(np.concatenate([true, predicted], dtype=np.int64), return_inverse=True)
        true, predicted, least = both[: rows.size], both[rows.size :], 0
    span = len(labels)
    if least:
        true, predicted = true.astype(np.int64) - least, predicted.astype(np.int64) - least
    is_dense = (
        rows.weight is None and span <= _DENSE_SPAN and max(span * span * rows.cell_count, _LARGE // 4) <= rows.size
    )
    if is_dense and rows.cells is not None:
        counts = np.zeros(span * span * rows.cell_count, np.int64)
        kernels.counts.count_by_cell(
            rows.cells, np.asarray(true, np.int64), np.asarray(predicted, np.int64), span, counts
        )
        sums = Table.of_counts(None, counts).split(span * span, rows.cell_count)
    elif is_dense:
        counts = np.zeros(span * span + 1, np.int64)
        kernels.counts.count_pairs(true, predicted, span, False, 0, np.empty(512, np.uint32), counts)
        sums = Table.of_counts(None, counts)
    else:
        pairs = np.multiply(true, span, dtype=np.int64) + predicted
        sums = Table.of_weights(pairs, rows.weight, span * span, rows.cells, rows.cell_count)

    true, predicted = np.divmod(sums.keys, span)
    if rows.names is not None and labels[0] < 0:
        predicted[labels[predicted] < 0] = -1
    if rows.names:
        labels = np.array([rows.names[at] for at in labels], object if isinstance(rows.names[0], str) else np.int64)
    return ConfusionCounts.of(labels, true, predicted, sums)


def counted_at_once(
    y_true: Any, y_pred: Any, weights: Any, reading: InputOptions
) -> tuple[int, Schema, ConfusionCounts] | None:
    """Return the count, form and cells of a large batch of small integer labels, checked and counted in one pass.

    None for any other batch, and at any doubt. The general path then takes it, and words the error.
    """
    truth, pred, weight = unwrapped(y_true), unwrapped(y_pred), unwrapped(weights)
    if truth is None or pred is None or truth.size < _LARGE or isinstance(reading.classes, list):
        return None
    if (
        truth.shape != pred.shape
        or reading.from_logits
        or reading.one_hot
        or (truth.ndim > 1 and reading.one_hot is None)
    ):
        return None
    if not all(
        side.dtype.char in "?bBhHiIlq" and side.dtype.isnative and side.flags.c_contiguous for side in (truth, pred)
    ):
        return None
    if weights is not None and (weight is None or weight.shape != truth.shape or weight.dtype != np.float64):
        return None
    truth, pred, weight = truth.ravel(), pred.ravel(), None if weight is None else weight.ravel()
    ignore, span = reading.ignore, reading.classes or _DENSE_SPAN
    skip = type(ignore) is int and abs(ignore) < 2**63
    if span > _DENSE_SPAN:
        return None
    if reading.classes is None and weight is not None:  # sums take room, so guess the span from a sample
        span = min(2 * int(max(pred[:: len(pred) >> 10].max(), 15)), _DENSE_SPAN)

    def count(start: int, stop: int) -> tuple[int, Table] | None:
        counts, cells = (
            np.zeros(span * span + 1, np.int64),
            np.empty(512 if weight is None else stop - start, np.uint32),
        )
        if not kernels.counts.count_pairs(
            truth[start:stop], pred[start:stop], span, skip, ignore if skip else 0, cells, counts
        ):
            return None
        used = np.flatnonzero(counts[:-1])
        if weight is None:
            return int(counts[used].sum()), Table.of_counts(used, counts[used])
        least, most = weight[start:stop].min(), weight[start:stop].max()
        if not 0 < least <= most < np.inf:
            return None
        digits, low = weight_digits(cells, weight[start:stop], len(counts), 2, (least, most))
        return int(counts[used].sum()), Table.of(used, digits[used], low)

    results = in_parts(count, len(truth), *(1 << 19, 1 << 28) if weight is None else (1 << 17, 1 << 19))
    parts = [result for result in results if result is not None]
    if len(parts) < len(results) or not (rows := sum(rows for rows, _ in parts)):
        return None
    sums = Table.add([table for _, table in parts])
    true, predicted = np.divmod(sums.keys, span)
    if skip:
        predicted[predicted == ignore] = -1
    schema: Schema = {} if reading.classes else {LABEL_TYPE: "integers"}
    return rows, schema, ConfusionCounts.of(np.arange(span), true, predicted, sums)
