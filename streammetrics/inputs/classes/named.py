"""Scores that come by the name of their class, as dicts do, put in the order of the classes."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ...errors import InputError
from ..arrays.column import Column
from ..arrays.convert import ByName, joined, to_column, to_lists
from ..batch import Batch
from ..settings import InputOptions, listed, scalar


def with_class_order(batch: Batch, reading: InputOptions) -> Batch:
    """Return the batch, in which any of y_true and y_pred that is made of dicts has a column for each class."""
    columns = {}
    for argument in ("y_true", "y_pred"):
        try:
            batch.column(argument)
        except ByName:
            columns[argument] = in_class_order(batch.arguments[argument], argument, reading)
        except InputError:  # for the caller to meet again
            continue
    return batch.with_columns(columns) if columns else batch


def in_class_order(value: Any, argument: str, reading: InputOptions) -> Column:
    """Return a column for each class, from a dict of scores or of columns, a dict a row, or an Arrow struct."""
    if fields := getattr(getattr(value, "type", None), "names", None):
        value = dict(zip(fields, value.flatten(), strict=True))
    if isinstance(value, Mapping):
        columns = [to_column(value[key], argument) for key in _keys(value, argument, None, reading)]
        if len({column.values.shape for column in columns}) > 1:
            raise InputError("has more scores for some classes than for others. Give each as many.", argument)
        column = joined(columns, partial(np.stack, axis=-1))
    else:
        rows, getters = [], {}
        for at, row in enumerate(to_lists(value)):
            if not isinstance(row, Mapping) and scalar(row) is not None:
                raise InputError(f"is {row!r}, but scores by name need one dict for each row.", argument, at)
            if isinstance(row, Mapping) and tuple(row) not in getters:
                getters[tuple(row)] = itemgetter(*_keys(row, argument, at, reading))
            rows.append(getters[tuple(row)](row) if isinstance(row, Mapping) else None)
        column = to_column(rows, argument)
    if (axes := column.values.ndim) > 1 and -axes <= reading.class_axis < axes:
        return column.changed(lambda values: np.moveaxis(values, -1, reading.class_axis))
    return column


def _keys(scores: Mapping[Any, Any], argument: str, row: int | None, reading: InputOptions) -> Sequence[Any]:
    by_text = {str(scalar(key)): key for key in scores}  # JSON makes strings of integer keys
    labels = reading.labels(max(len(scores), 2))
    if len(scores) == len(labels) > 1 and all(str(label) in by_text for label in labels):
        return [by_text[str(label)] for label in labels]
    if reading.classes is None:
        fix = "Declare them with classes=, and give a score for each."
    else:
        fix = f"Give a score for each of the classes {listed(labels)}, and for no other."
    raise InputError(f"has scores for {listed(list(scores))}. {fix}", argument, row)
