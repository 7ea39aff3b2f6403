"""Typed batches into `update`, with its refusals pointed at the source's line and column."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..inputs.convert import to_lists
from . import A, queries
from .batch import Batch, is_nested
from .columns import Columns, listed
from .reading import setting

_TAKERS = {"by": ("by", "GroupBy"), "time": ("time", "Window"), "query": ("group_sizes", "Ranking")}


def check_fit(template: Any, columns: Columns) -> None:
    """Refuse columns that do not suit the template, before anything is read."""
    if isinstance(template, type) or not hasattr(template, "merge"):
        raise InputError(f"must be an accumulator, such as ConfusionMatrix(), but is {template!r}.", "template")
    if not columns.y_true:
        raise InputError("must name a column.", "y_true")
    if bool(columns.y_pred) != ("y_pred" in template._arguments):
        raise InputError("is not taken: the values are y_true." if columns.y_pred else "must name a column.", "y_pred")
    for role, (keyword, taker) in _TAKERS.items():
        given, taken = getattr(columns, role), keyword in template._keywords
        if given and not taken:
            raise InputError(f"{role}= needs a {taker} in the template.")
        if taken and not given and role != "query":
            raise InputError(f"The template has a {taker}, so name its column in {role}=.")


def add(accumulator: A, batches: Iterable[Batch], columns: Columns) -> A:
    if columns.query:
        for batch, sizes in queries.gather(batches, columns):
            _update(accumulator, batch, columns, sizes)
    else:
        ranks_one_column = "group_sizes" in accumulator._keywords and len(columns.y_pred) == 1
        for batch in batches:
            # As they are, the rows of each batch would pass for the documents of one query.
            if ranks_one_column and not is_nested(batch.arrays[len(columns.y_true)]):
                raise InputError("A Ranking needs query= to tell which rows are ranked together, or a column of lists.")
            _update(accumulator, batch, columns)
    return accumulator


def _update(accumulator: Any, batch: Batch, columns: Columns, sizes: Any = None) -> None:
    given: dict[str, dict[str, Any]] = {}
    starts = None if sizes is None else np.cumsum(sizes) - sizes
    for (role, name), array in zip(columns.fields, batch.arrays, strict=True):
        per_query = starts is not None and role in queries.PER_QUERY
        given.setdefault(role, {})[str(name)] = array.take(starts) if per_query else array
    ids = setting(accumulator, "input") == "ids"
    arguments = {role: _together(role, arrays, ids) for role, arrays in given.items() if role != "query"}
    if sizes is not None:
        arguments["group_sizes"] = sizes
    rows = [arguments.pop(role) for role in ("y_true", "y_pred") if role in arguments]
    try:
        accumulator.update(*rows, **arguments)
    except InputError as error:
        role, row = "y_true" if error.argument == "values" else error.argument or "", error.row
        if role not in given:
            raise
        if row is not None and starts is not None:
            if sizes[row] > 1:
                # That row is a whole query. As queries of one document each, they show which is at fault.
                documents = batch.take(np.arange(sizes[row]) + starts[row])
                _update(accumulator.empty(), documents, columns, np.ones(sizes[row], np.int64))
            row = starts[row]
        place = f"column{'s' * (len(given[role]) > 1)} {listed(list(given[role]))}"
        place = f"{batch.where(0)} onwards, {place}" if row is None else f"{batch.where(row)}, {place}"
        raise InputError(error.problem, place) from None


def _together(role: str, arrays: dict[str, Any], ids: bool) -> Any:
    """Several columns as one argument: a tuple of keys, a table whose names `update` checks, or lists."""
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    if role == "by":
        return tuple(arrays.values())
    if not ids and all(isinstance(array, pa.Array) for array in arrays.values()):
        return pa.table(arrays)
    return list(zip(*map(to_lists, arrays.values()), strict=True))
