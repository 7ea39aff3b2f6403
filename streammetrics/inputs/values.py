"""Batches of plain numbers."""

import numpy as np

from ..errors import InputError
from .arrays.column import Array, Column
from .arrays.convert import Ragged
from .batch import Batch, RowFilter, rows_key
from .classes.layout import shapes_differ
from .sequences.ragged import numbers_end_to_end
from .settings import InputOptions


def read_numbers(
    batch: Batch, reading: InputOptions, *arguments: str, labels: str | None = None
) -> tuple[RowFilter, list[Array]]:
    """Read arguments of one shape as flat float64, each element a row.

    `ignore` goes by the first, unless a collection has read a truth for the same rows. The argument that `labels` names
    may hold strings too, for a caller that needs it only to drop rows.
    """
    try:
        columns = [batch.column(argument) for argument in arguments]
    except Ragged:
        return read_numbers(numbers_end_to_end(batch, arguments), reading, *arguments, labels=labels)
    shapes = [column.values.shape if column.values.size else (0,) for column in columns]
    rows = min(shapes, key=len)
    if any(shape not in (rows, (*rows, 1)) for shape in shapes):
        if arguments == ("y_true", "y_pred"):
            raise shapes_differ(shapes[0], shapes[1], "Give one prediction for each true value.")
        found = " and ".join(f"{name} has shape {shape}" for name, shape in zip(arguments, shapes, strict=True))
        raise InputError(f"{found}, which do not match. Give each one value for every row.")
    rows = batch.empty_shape(arguments[0]) if rows == (0,) else rows
    columns = [column.flat() for column in columns]
    if arguments[0] == "y_true":
        ignored = columns[0].equal_to(batch.reading_for(reading).ignore)
    elif batch.ignore is not None and rows_key(rows) in batch.ignored:
        ignored = batch.ignored[rows_key(rows)]
    else:
        ignored = columns[0].equal_to(reading.ignore)
    sieve = RowFilter(batch, rows, reading, ignored, of_truth=arguments[0] == "y_true", values_are_rows=True)
    for argument, column in zip(arguments, columns, strict=True):
        sieve.drop_missing(column.missing(), argument)
    numbers = [
        column.floats() if argument == labels else sieve.floats(column, argument)
        for argument, column in zip(arguments, columns, strict=True)
    ]
    return sieve, [values.astype(np.float64, copy=False) for values in numbers]


def refuse_infinite(sieve: RowFilter, truth: Array, pred: Array, overflows: Array, term: str) -> None:
    """Refuse an infinite truth, and then a prediction whose `term` overflows."""
    sieve.refuse(np.isinf(truth), "y_true", Column(truth), "but a true value must be finite.")
    problem = f"so its {term} overflows float64. Remove the row, or scale the values down."
    sieve.refuse(overflows, "y_pred", Column(pred), problem)
