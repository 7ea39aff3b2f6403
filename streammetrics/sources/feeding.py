"""Typed batches into `update`, with its refusals pointed at the source's line and column."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from streammetrics.errors import InputError
from streammetrics.sources import A, queries
from streammetrics.sources.batch import Batch, is_nested
from streammetrics.sources.columns import Columns, listed
from streammetrics.sources.reading import setting

_TAKERS = {"by": ("by", "GroupBy"), "time": ("time", "Window"), "query": ("group_sizes", "Ranking")}


def check_fit(template: Any, columns: Columns) -> None:
    """Refuse columns that do not suit the template, before anything is read."""
    if isinstance(template, type) or not hasattr(template, "merge"):
        raise InputError(
            f"must be an accumulator, such as ConfusionMatrix(), but is {template!r}.", "template"
        )
    if not columns.y_true:
        raise InputError("must name a column.", "y_true")
    for role, (keyword, taker) in _TAKERS.items():
        given, taken = getattr(columns, role), keyword in template._keywords
        if given and not taken:
            raise InputError(f"{role}= needs a {taker} in the template.")
        if taken and not given and role != "query":
            raise InputError(f"The template has a {taker}, so name its column in {role}=.")
    classes = setting(template, "classes")
    if classes is None or isinstance(classes, int):
        classes = range(len(columns.y_pred))
    for role in ("y_true", "y_pred"):
        names, labels = list(map(str, getattr(columns, role))), list(map(str, classes))
        if names != labels and sorted(names) == sorted(labels):
            raise InputError(
                f"lists the classes in another order than {listed(labels)}. Use that order.", role
            )


def add(accumulator: A, batches: Iterable[Batch], columns: Columns) -> A:
    if columns.query:
        for batch, sizes in queries.gather(batches, columns):
            _update(accumulator, batch, columns, sizes)
    else:
        for batch in batches:
            _update(accumulator, batch, columns)
    return accumulator


def _update(accumulator: Any, batch: Batch, columns: Columns, sizes: Any = None) -> None:
    given: dict[str, list[Any]] = {}
    starts = None if sizes is None else np.cumsum(sizes) - sizes
    for (role, _), array in zip(columns.fields, batch.arrays, strict=True):
        per_query = starts is not None and role in queries.PER_QUERY
        given.setdefault(role, []).append(array.take(starts) if per_query else array)
    given.pop("query", None)
    try:
        arguments = {role: _together(role, arrays) for role, arrays in given.items()}
        if sizes is not None:
            arguments["group_sizes"] = sizes
        rows = [arguments.pop(role) for role in ("y_true", "y_pred") if role in arguments]
        accumulator.update(*rows, **arguments)
    except InputError as error:
        if error.argument not in given:
            raise
        names, row = getattr(columns, error.argument), error.row
        place = f"column{'s' * (len(names) > 1)} {listed(names)}"
        if row is not None and starts is not None and error.argument in queries.PER_QUERY:
            row = starts[row]
        place = f"{place}, from {batch.where(0)} on," if row is None else f"{batch.where(row)}, {place}"
        raise InputError(error.problem, place) from None


def _together(role: str, arrays: list[Any]) -> Any:
    """Several columns as one argument: a tuple of keys, or a matrix with a column each."""
    if len(arrays) == 1:
        return arrays[0]
    if role == "by":
        return tuple(arrays)
    if any(is_nested(array) and isinstance(array, pa.Array) for array in arrays):
        raise InputError("include a column of lists, which must be the only one.", role)
    plain = (a.dictionary_decode() if isinstance(a, pa.DictionaryArray) else a for a in arrays)
    return np.column_stack([np.asarray(array) for array in plain])
