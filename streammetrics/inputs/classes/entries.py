"""Sparse matrices, and rows that list their labels, as the entries that are not 0."""

import math
from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..arrays.column import Array, Column
from ..arrays.convert import sparse_parts, to_column, to_lists
from ..settings import InputOptions, listed, scalar


class Entries(NamedTuple):
    shape: tuple[int, ...]  # (rows, labels), or (labels,) for one row
    places: Array  # ascending, in the flattened matrix
    values: Array

    def at(self, places: Array) -> Column:
        """Return the values at ascending places, among which are all of its own."""
        values = np.zeros(len(places), self.values.dtype)
        values[places.searchsorted(self.places)] = self.values
        return Column(values)

    def dense(self) -> Column:
        values = np.zeros(math.prod(self.shape), self.values.dtype)
        values[self.places] = self.values
        return Column(values.reshape(self.shape))


def sparse_entries(value: Any, argument: str) -> Entries | None:
    if (parts := sparse_parts(value)) is None:
        return None
    shape, edges, columns, values = parts
    rows = np.repeat(np.arange(shape[0]), np.diff(edges))
    return Entries(shape, rows * shape[1] + columns, to_column(values, argument).values)


def listed_entries(value: Any, argument: str, reading: InputOptions) -> Entries | None:
    """Return the entries of rows that are sets, or lists of strings, or all empty, and None for anything else."""
    given = to_lists(value)
    if not isinstance(given, list | tuple | Set) or hasattr(value, "columns"):
        return None
    rows = [*map(to_lists, given)]
    is_one_row = isinstance(given, Set) or not any(isinstance(row, list | tuple | Set) for row in rows)
    rows = [given] if is_one_row else rows
    lists = [row for row in rows if isinstance(row, list | tuple | Set)]
    has_strings = any(isinstance(label, str | bytes) and label != reading.ignore for row in lists for label in row)
    if not has_strings and not any(isinstance(row, Set) for row in lists) and any(lists):
        return None
    if reading.classes is None:
        raise InputError("lists each row's labels, which needs classes= with all the labels there are.", argument)
    if is_one_row and not (isinstance(value, list | tuple | Set) and len({*map(scalar, given)}) == len(given)):
        raise InputError("has one string a row. Give a list or a set of labels for each row.", argument)

    labels = reading.labels()
    found: list[int] = []
    missing: list[int] = []
    for at, row in enumerate(rows):
        start = at * len(labels)
        if not isinstance(row, list | tuple | Set) and scalar(row) is not None:
            raise InputError(f"is {row!r}. Give a list or a set of labels for each row.", argument, at)
        names = [*map(scalar, row)] if isinstance(row, list | tuple | Set) else [None]
        if None in names:
            missing += range(start, start + len(labels))
            continue
        for name in names:
            if (place := reading.place(name)) < 0:
                problem = f"holds {name!r}, which is not one of the classes {listed(labels)}. Add it to classes=."
                raise InputError(problem, argument, at)
            found.append(start + place)
    places = np.unique(np.array(found + missing, np.int64))
    values = np.where(np.isin(places, missing), np.float32("nan"), 1) if missing else np.ones(len(places), bool)
    return Entries((len(labels),) if is_one_row else (len(rows), len(labels)), places, values)
