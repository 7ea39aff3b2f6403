"""Batches of plain numbers, and of a yes or no for each of several labels."""

import math

import numpy as np

from ..errors import InputError
from .batch import Batch, Rows, Sieve, rows_key
from .class_scores import missing_score
from .classified import above
from .column import Array, Column
from .layout import check_columns, classes_last, shapes_differ
from .settings import Reading

LABEL_COLUMNS = "number of label columns"


def read_numbers(batch: Batch, reading: Reading, *arguments: str) -> tuple[Sieve, list[Array]]:
    """Arguments of one shape as flat float64, each element a row.

    `ignore` goes by the first, unless a collection has read a truth for the same rows.
    """
    columns = [batch.column(argument) for argument in arguments]
    shapes = [column.values.shape if column.values.size else (0,) for column in columns]
    rows = min(shapes, key=len)
    if any(shape not in (rows, (*rows, 1)) for shape in shapes):
        raise shapes_differ(shapes[0], shapes[-1], "Give one prediction for each true value.")
    columns = [column.flat() for column in columns]
    batch.read_as_numbers.update(arguments)
    if arguments[0] == "y_true":
        ignored = columns[0].equal_to(batch.reading_for(reading).ignore)
    elif batch.ignore is not None and rows_key(rows) in batch.ignored:
        ignored = batch.ignored[rows_key(rows)]
    else:
        ignored = columns[0].equal_to(reading.ignore)
    sieve = Sieve(batch, rows, reading, ignored, of_truth=arguments[0] == "y_true")
    for argument, column in zip(arguments, columns, strict=True):
        sieve.drop_missing(column.missing(), argument)
    numbers = [sieve.floats(column, argument) for argument, column in zip(arguments, columns, strict=True)]
    return sieve, [values.astype(np.float64, copy=False) for values in numbers]


def read_multilabel(
    batch: Batch, reading: Reading, threshold: float | list[float] | None, *, raw: bool = False
) -> Rows:
    """Rows of `positive` and `score`, both (rows, labels). Unless `raw`, a score is a yes or no too."""
    truth, pred = batch.column("y_true"), batch.column("y_pred")
    shape = truth.values.shape
    if truth.values.size == 0 == pred.values.size:
        return Sieve(batch, (0,), reading).rows()
    if shape != pred.values.shape or not shape:
        raise shapes_differ(shape, pred.values.shape, "Both need a column for each label.")
    if len(shape) > 1 and not -len(shape) <= reading.class_axis < len(shape):
        raise InputError(f"has shape {shape}, which has no axis {reading.class_axis}. Correct class_axis=.", "y_pred")
    axis = reading.class_axis % len(shape)
    labels, row_shape = shape[axis], shape[:axis] + shape[axis + 1 :]
    for argument, column in (("y_true", truth), ("y_pred", pred)):
        check_columns(labels, column.header, reading, argument)
    if isinstance(threshold, list) and len(threshold) != labels:
        raise InputError(f"has {labels} columns, but there are {len(threshold)} thresholds. Give one each.", "y_pred")
    truth, pred = (classes_last(side, shape, axis).changed(lambda v: v.reshape(-1, labels)) for side in (truth, pred))

    ignored = truth.equal_to(reading.ignore)
    sieve = Sieve(batch, row_shape, reading, None if ignored is None else np.asarray(ignored.all(1)))
    sieve.drop_missing(_any_in_row(truth.missing()), "y_true")
    sieve.drop_missing(_any_in_row(pred.missing()), "y_pred")
    if reading.from_logits:
        sieve.drop_missing(_any_in_row(pred.equal_to(math.inf)), "y_pred", missing_score(True))
    positive = _yes_or_no(truth, sieve, "y_true", "ignore= drops a row only if all of it is that value.")
    if raw:
        score = sieve.floats(pred, "y_pred")
    elif threshold is None:
        score = _yes_or_no(pred, sieve, "y_pred", "Pass threshold= to turn scores into labels.")
    else:
        score = above(sieve.floats(pred, "y_pred"), pred.values.dtype, threshold, reading)
    return sieve.rows({LABEL_COLUMNS: labels}, positive=positive, score=score)


def _any_in_row(mask: Array | None) -> Array | None:
    return None if mask is None else np.asarray(mask.any(1))


def _yes_or_no(column: Column, sieve: Sieve, argument: str, hint: str) -> Array:
    values = column.values if column.names is None and column.values.dtype.kind in "biu" else column.floats()
    yes = np.asarray(values == 1)
    sieve.refuse(~yes & (values != 0), argument, column, f"but each label must be 0 or 1. {hint}")
    return yes
