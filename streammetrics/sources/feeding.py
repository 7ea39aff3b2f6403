"""Typed batches into `update`, with its refusals pointed at the source's line and column."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..inputs.arrays.convert import to_lists
from ..inputs.names import are_swapped
from ..internal import spec_of
from . import queries
from .chunk import Chunk, in_source, is_nested
from .column_types import reads_ids
from .columns import ROLES, A, Columns, quoted_names

Observer = Callable[[dict[str, dict[str, Any]], dict[str, Any]], object]
"""Told of each batch that was accepted: its arrays by role and name, and the arguments of `update`."""

_ROLE_OF: dict[Any, Any] = {"values": "y_true", "numerators": "y_true", "denominators": "y_pred"}
_TAKERS = {
    "by": ("by", "GroupBy"),
    "time": ("time", "Window"),
    "unit": ("unit", "Jackknife"),
    "ids": ("ids", "WorstRows"),
    "query": ("group_sizes", "Ranking"),
}


def check_fit(template: Any, columns: Columns) -> None:
    """Refuse columns that do not suit the template, before anything is read."""
    if isinstance(template, type) or not hasattr(template, "merge"):
        raise InputError(f"must be an accumulator, such as ConfusionMatrix(), but is {template!r}.", "template")
    arguments = spec_of(template).arguments
    if len(arguments & {"values", "numerators", "y_true"}) > 1:
        kind = "Mean" if "values" in arguments else "Ratio"
        raise InputError(
            f"The template has a {kind} beside metrics that read other columns. Evaluate the {kind} apart."
        )
    if not columns.y_true:
        raise InputError("must name a column.", "y_true")
    if bool(columns.y_pred) != bool(arguments & {"y_pred", "denominators"}):
        raise InputError("is not taken: the values are y_true." if columns.y_pred else "must name a column.", "y_pred")
    for role, (keyword, taker) in _TAKERS.items():
        given, taken = getattr(columns, role), keyword in arguments
        if given and not taken:
            raise InputError(f"{role}= needs a {taker} in the template.")
        if taken and not given and role not in ("query", "ids"):
            raise InputError(f"The template has a {taker}, so name its column in {role}=.")
    if columns.query:
        _check_per_query(template, columns)


def check_names(columns: Columns, advice: str = "Name two columns.") -> None:
    """Refuse a column that is both the truth and the prediction."""
    if both := [name for name in columns.y_true if str(name) in map(str, columns.y_pred)]:
        problem = f"Column {both[0]!r} is both the truth and the prediction, so it would be compared with itself."
        raise InputError(f"{problem} {advice}")


def check_order(columns: Columns) -> None:
    """Refuse columns whose names say that the truth and the prediction are swapped."""
    if columns.y_pred and are_swapped(columns.y_true[0], columns.y_pred[0]):
        raise InputError(
            f"The truth is the column {columns.y_true[0]!r} and the prediction {columns.y_pred[0]!r}. "
            "Swap them. If they are the right way round, rename one of the two."
        )


def _check_per_query(template: Any, columns: Columns) -> None:
    if len(columns.y_pred) > 1:
        raise InputError("With query=, a row has one score, so name one column. Evaluate each model by itself.")
    by_row = [leaf.kind.__name__ for leaf in spec_of(template).leaves if "group_sizes" not in leaf.roles]
    given = [role for role in queries.PER_QUERY if getattr(columns, role)]
    if by_row and given:
        raise InputError(
            f"{by_row[0]} takes {given[0]} for each row, but a metric of queries takes one for each query, so they "
            f"cannot share it. Evaluate {by_row[0]} by itself, without query=."
        )


def fill(template: A, batches: Iterable[Chunk], columns: Columns, observer: Observer | None = None) -> A:
    """Return a new accumulator with these rows, none of which still waits."""
    return add(template.empty(), batches, columns, observer).copy()


def add(accumulator: A, batches: Iterable[Chunk], columns: Columns, observer: Observer | None = None) -> A:
    ranks_one_column = "group_sizes" in spec_of(accumulator).arguments and len(columns.y_pred) == 1
    for batch, sizes in queries.gather(batches, columns) if columns.query else ((batch, None) for batch in batches):
        # As they are, the rows of each batch would pass for the documents of one query.
        if ranks_one_column and sizes is None and not is_nested(batch.arrays[len(columns.y_true)]):
            raise InputError("A Ranking needs query= to tell which rows are ranked together, or a column of lists.")
        _add_batch(accumulator, batch, columns, sizes)
        if observer:
            given = _by_role(batch, columns, sizes)
            try:
                observer(given, _arguments(accumulator, given, columns, sizes))
            except InputError as error:
                raise InputError(f"{batch.where(0)} onwards: {error}") from None
    return accumulator


def _add_batch(accumulator: Any, batch: Chunk, columns: Columns, sizes: Any = None) -> None:
    if (error := _refusal(accumulator, batch, columns, sizes)) is None:
        return
    role = _ROLE_OF.get(error.argument, error.argument)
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
    """Update the accumulator, or return its reason for refusing."""
    arguments = _arguments(accumulator, _by_role(batch, columns, sizes), columns, sizes)
    rows = [arguments.pop(role) for role in ("y_true", "y_pred") if role in arguments]
    try:
        accumulator.update(*rows, **arguments)
    except InputError as error:
        return error
    return None


def _by_role(batch: Chunk, columns: Columns, sizes: Any) -> dict[str, dict[str, Any]]:
    given: dict[str, dict[str, Any]] = {}
    for (role, name), array in zip(columns.fields, batch.arrays, strict=True):
        per_query = sizes is not None and role in (*queries.PER_QUERY, "query")
        given.setdefault(role, {})[str(name)] = array.take(np.cumsum(sizes) - sizes) if per_query else array
    return given


def _arguments(accumulator: Any, given: dict[str, dict[str, Any]], columns: Columns, sizes: Any) -> dict[str, Any]:
    taken, ids = {"y_true", "y_pred", "sample_weight", *spec_of(accumulator).arguments}, reads_ids(accumulator)
    arguments = {role: _together(role, arrays, ids, columns.header) for role, arrays in given.items() if role in taken}
    return arguments if sizes is None else arguments | {"group_sizes": sizes}


def _together(role: str, arrays: dict[str, Any], ids: bool, are_named: bool) -> Any:
    """Return several columns as one argument: a tuple of keys, a table whose names `update` reads, or lists."""
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    if role == "by":
        return tuple(arrays.values())
    if ids or not all(isinstance(array, pa.Array) for array in arrays.values()):
        return list(zip(*map(to_lists, arrays.values()), strict=True))
    return pa.table(arrays) if are_named else np.column_stack([np.asarray(array) for array in arrays.values()])
