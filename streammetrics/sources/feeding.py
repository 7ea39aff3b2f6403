"""Typed batches into `update`, with its refusals pointed at the source's line and column."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..inputs.arrays.convert import to_lists
from ..internal import spec_of
from . import queries
from .chunk import Chunk, in_source, is_nested
from .column_types import reads_ids
from .columns import ROLES, A, Columns, quoted_names

_TAKERS = {
    "by": ("by", "GroupBy"),
    "time": ("time", "Window"),
    "unit": ("unit", "Jackknife"),
    "query": ("group_sizes", "Ranking"),
}


def check_fit(template: Any, columns: Columns) -> None:
    """Refuse columns that do not suit the template, before anything is read."""
    if isinstance(template, type) or not hasattr(template, "merge"):
        raise InputError(f"must be an accumulator, such as ConfusionMatrix(), but is {template!r}.", "template")
    if {"values", "y_true"} <= spec_of(template).arguments:
        raise InputError("The template has a Mean beside metrics that compare two columns. Evaluate the Mean apart.")
    if not columns.y_true:
        raise InputError("must name a column.", "y_true")
    if bool(columns.y_pred) != ("y_pred" in spec_of(template).arguments):
        raise InputError("is not taken: the values are y_true." if columns.y_pred else "must name a column.", "y_pred")
    for role, (keyword, taker) in _TAKERS.items():
        given, taken = getattr(columns, role), keyword in spec_of(template).arguments
        if given and not taken:
            raise InputError(f"{role}= needs a {taker} in the template.")
        if taken and not given and role != "query":
            raise InputError(f"The template has a {taker}, so name its column in {role}=.")


def fill(template: A, batches: Iterable[Chunk], columns: Columns) -> A:
    """Return a new accumulator with these rows, none of which still waits."""
    return add(template.empty(), batches, columns).copy()


def add(accumulator: A, batches: Iterable[Chunk], columns: Columns) -> A:
    if columns.query:
        for batch, sizes in queries.gather(batches, columns):
            _add_batch(accumulator, batch, columns, sizes)
    else:
        ranks_one_column = "group_sizes" in spec_of(accumulator).arguments and len(columns.y_pred) == 1
        for batch in batches:
            # As they are, the rows of each batch would pass for the documents of one query.
            if ranks_one_column and not is_nested(batch.arrays[len(columns.y_true)]):
                raise InputError("A Ranking needs query= to tell which rows are ranked together, or a column of lists.")
            _add_batch(accumulator, batch, columns)
    return accumulator


def _add_batch(accumulator: Any, batch: Chunk, columns: Columns, sizes: Any = None) -> None:
    if (error := _refusal(accumulator, batch, columns, sizes)) is None:
        return
    role = "y_true" if error.argument == "values" else error.argument
    is_first = not (accumulator.count or accumulator.omitted)
    if role not in ROLES:
        raise InputError(in_source(batch.where, str(error)) if is_first else f"{batch.where(0)} onwards: {error}")
    rows, row, names = np.arange(len(batch)), error.row, getattr(columns, role)
    if sizes is not None:
        # That row is a whole query. As queries of one document each, its rows show which is at fault.
        rows = rows[sizes[: row or 0].sum() :][: sizes[row or 0]]
        alone = _refusal(accumulator.empty(), batch.take(rows), columns, np.ones_like(rows))
        row = rows[(alone.row or 0) if alone else 0]
    elif row is None:
        ends = (_refusal(accumulator.empty(), batch.take(end), columns) for end in (rows[:1], rows[-1:]))
        if is_first and all(alone and alone.problem == error.problem for alone in ends):
            # The fault is in the choice of columns, and not in any row.
            raise InputError(error.problem, in_source(batch.where, role if names[1:] else f"column {names[0]!r}"))
        # No row is named where, say, lists differ in length. It is the first that spoils those before it.
        row = bisect_left(
            rows, True, key=lambda n: bool(_refusal(accumulator.empty(), batch.take(rows[: n + 1]), columns))
        )
    raise InputError(
        error.problem, f"{batch.where(row % len(batch))}, column{'s' * (len(names) > 1)} {quoted_names(names)}"
    )


def _refusal(accumulator: Any, batch: Chunk, columns: Columns, sizes: Any = None) -> InputError | None:
    """Update the accumulator, or give its reason for refusing."""
    given: dict[str, dict[str, Any]] = {}
    for (role, name), array in zip(columns.fields, batch.arrays, strict=True):
        per_query = sizes is not None and role in queries.PER_QUERY
        given.setdefault(role, {})[str(name)] = array.take(np.cumsum(sizes) - sizes) if per_query else array
    ids = reads_ids(accumulator)
    arguments = {role: _together(role, arrays, ids) for role, arrays in given.items() if role != "query"}
    if sizes is not None:
        arguments["group_sizes"] = sizes
    rows = [arguments.pop(role) for role in ("y_true", "y_pred") if role in arguments]
    try:
        accumulator.update(*rows, **arguments)
    except InputError as error:
        return error
    return None


def _together(role: str, arrays: dict[str, Any], ids: bool) -> Any:
    """Several columns as one argument: a tuple of keys, a table whose names `update` checks, or lists."""
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    if role == "by":
        return tuple(arrays.values())
    if not ids and all(isinstance(array, pa.Array) for array in arrays.values()):
        return pa.table(arrays)
    return list(zip(*map(to_lists, arrays.values()), strict=True))
