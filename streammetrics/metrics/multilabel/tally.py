"""Rows of several labels to their true and false positives and negatives, by label and by row."""

from typing import Any, NamedTuple

import numpy as np

from ... import kernels
from ...inputs.arrays.column import Array
from ...inputs.arrays.convert import unwrapped
from ...inputs.batch import Rows
from ...inputs.classes.classified import cut_for
from ...inputs.classes.indicators import LABEL_COLUMNS, MASKED, Threshold
from ...inputs.settings import InputOptions
from ...state.table import Table
from ...threads import in_parts

_LARGE = 1 << 18  # entries. Fewer do not repay a kernel or a thread


class Outcomes(NamedTuple):
    cells: Table  # weights under 4 * label + 2 * true + predicted
    tp: Array  # of each row, as are the others
    fp: Array
    fn: Array
    known: Array | int  # labels that are not masked


def _cells(tp: Array, positives: Array, called: Array, rows: Array | int) -> Table:
    counts = np.stack([rows - positives - called + tp, called - tp, positives - tp, tp], 1).ravel()
    return Table.of_counts(None, counts)


def count_at_once(y_true: Any, y_pred: Any, threshold: Threshold, reading: InputOptions) -> Outcomes | None:
    """Check and count a large matrix of scores with no weights in one pass. Returns None at any doubt."""
    truth, scores = unwrapped(y_true), unwrapped(y_pred)
    if truth is None or scores is None or threshold is None or truth.size < _LARGE or reading.ignore in (0, 1):
        return None
    if truth.shape != scores.shape or truth.ndim != 2 or reading.class_axis not in (-1, 1):
        return None
    (rows, labels), is_plain = truth.shape, all(side.flags.carray and side.dtype.isnative for side in (truth, scores))
    if not is_plain or truth.dtype.kind not in "biu" or scores.dtype.char not in "fd":
        return None
    if len(reading.labels(labels)) != labels or np.shape(threshold) not in ((), (labels,)):
        return None
    cuts, bits = np.full(labels, cut_for(scores.dtype, threshold, reading)), truth.view(f"u{truth.itemsize}")

    def count(start: int, stop: int) -> tuple[bool, Array, Array]:
        by_label, by_row = np.zeros((3, labels), np.int32), np.empty((3, stop - start), np.int64)
        is_sound = kernels.counts.count_labels(bits[start:stop], scores[start:stop], cuts, by_label, by_row)
        return is_sound, by_label, by_row

    are_sound, by_label, by_row = zip(*in_parts(count, rows, _LARGE // labels), strict=True)
    if not all(are_sound):
        return None
    (tp, positives, called), totals = np.concatenate(by_row, 1), np.array(by_label, np.int64).sum(0)
    return Outcomes(_cells(totals[0], totals[1], totals[2], rows), tp, called - tp, positives - tp, labels)


def count_dense(rows: Rows) -> Outcomes:
    true, predicted, known, weight = rows["positive"], rows["score"], rows.columns.get("known"), rows.weight
    labels = true.shape[1]
    if known is not None:
        true, predicted = true & known, predicted & known
    found = true & predicted
    if weight is None and rows.cells is None:
        tp, positives, called = map(_per_label, (found, true, predicted))
        cells = _cells(tp, positives, called, rows.size if known is None else _per_label(known))
    else:
        kept = slice(None) if known is None else known.ravel()
        keys = (4 * np.arange(labels) + (2 * true.view(np.int8) + predicted)).ravel()[kept]
        weights, owners = (None if column is None else column.repeat(labels)[kept] for column in (weight, rows.cells))
        cells = Table.of_weights(keys, weights, 4 * labels, owners, rows.cell_count)
    tp = _per_row(found)
    return Outcomes(
        cells, tp, _per_row(predicted) - tp, _per_row(true) - tp, labels if known is None else _per_row(known)
    )


def _per_label(flags: Array) -> Array:
    return np.asarray(flags.view(np.uint8).sum(0, np.uint16), np.int64)  # a block's rows fit 16 bits


def _per_row(flags: Array) -> Array:
    return np.asarray(np.bitwise_count(np.packbits(flags, 1)).sum(1, np.int64))


def count_sparse(rows: Rows) -> Outcomes:
    """Count rows that list their entries.

    A label's true negatives are all the rows, less those that have an entry for it.
    """
    labels, entries = int(rows.schema[LABEL_COLUMNS]), rows["entries"].tolist()
    label, outcome = np.divmod(np.frombuffer(b"".join(entries), np.int64), 8)
    row = np.repeat(np.arange(rows.size), np.array([*map(len, entries)]) // 8)
    _, fp, fn, tp, masked = np.bincount(5 * row + outcome, minlength=5 * rows.size).reshape(-1, 5).T

    def sums(keys: Array, of_rows: Array) -> Table:
        weight, owners = (None if column is None else column[of_rows] for column in (rows.weight, rows.cells))
        return Table.of_weights(keys, weight, 4 * labels, owners, size)

    size = rows.cell_count
    every = sums(np.zeros(rows.size, np.int64), np.arange(rows.size))
    edges = None if every.cell_edges is None else every.cell_edges * labels
    tables = [
        Table(np.tile(4 * np.arange(labels), len(every.keys)), every.digits.repeat(labels, 0), every.low, edges),
        sums(4 * label, row).negated(),
        sums((4 * label + outcome)[outcome != MASKED], row[outcome != MASKED]),
    ]
    return Outcomes(Table.add(tables, [np.arange(size)] * 3, size), tp, fp, fn, labels - masked)
