"""The column `ids=`, which names rows."""

import sys
from typing import Any
from uuid import UUID

import numpy as np

from ...errors import InputError
from ...state.segments import compacted
from ..arrays.column import Array, Column, widened
from ..arrays.convert import to_row_column
from ..batch import Batch, RowFilter, Schema
from .groups import group_key, key_kind

ID_TYPE = "type of ids"


def read_ids(batch: Batch, sieve: RowFilter) -> tuple[dict[str, Array], Schema, int]:
    """Return the kept rows' ids as the column `id`, what they fix for later ids, and the bytes of their objects.

    The column holds int64, or plain values with None for a missing id. Without `ids=` there is no column.
    """
    if (given := batch.arguments.get("ids")) is None:
        return {}, {}, 0
    if isinstance(given, tuple) and any(isinstance(item, list | tuple) or np.ndim(item) for item in given):
        raise InputError("is a tuple of columns. Give one column of ids: join them into strings.", "ids")
    column = sieve.per_row(to_row_column(given, "ids"), "ids")
    values = sieve.kept(widened(column.values))
    if column.names is None and column.masked is None and np.can_cast(values.dtype, np.int64):
        return {"id": values.astype(np.int64, copy=False)}, {ID_TYPE: "numbers"}, 0
    codes, names = _named(column, values, sieve)
    kinds = [key_kind(name) for name in names if name is not None]
    if len(set(kinds)) > 1 or None in kinds:
        at = np.array([name is not None and (key_kind(name) or "") != kinds[0] for name in names])[codes].argmax()
        row, problem = int(sieve.kept(np.arange(sieve.size))[at]), "but ids must be all strings or all numbers."
        raise InputError(f"is {names[codes[at]]!r}, {problem} Convert them.", "ids", row)
    schema: Schema = {ID_TYPE: str(kinds[0])} if kinds else {}
    return {"id": np.array(names, object)[codes]}, schema, sum(map(sys.getsizeof, names))


def _named(column: Column, values: Array, sieve: RowFilter) -> tuple[Array, list[Any]]:
    """Return a code for each kept row, and the plain id that each code stands for."""
    codes, names = values, column.names
    if names is None:
        codes, names = np.arange(len(values)), list(values) if values.dtype.kind == "M" else values.tolist()
    if column.masked is not None:
        codes, names = np.where(sieve.kept(column.masked), len(names), codes.astype(np.int64)), [*names, None]
    codes, used = compacted(codes.astype(np.int64, copy=False), len(names))
    names = names if len(used) == len(names) else [names[code] for code in used.tolist()]
    return codes, [
        name if type(name) is str else str(name) if type(name) is UUID else group_key(name) for name in names
    ]
