"""The column `by=`, which sends rows to groups."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import InputError
from ...state.keys import Keys, united
from ...state.segments import compacted, distinct
from ..arrays.column import Array, Column, is_number, widened
from ..arrays.convert import to_row_column
from ..batch import RowFilter
from ..classes.labels import factorized
from ..settings import listed, scalar


def group_key(value: Any) -> Any:
    """Return a key in its canonical form. Dates, times and intervals become their text."""
    if type(value) in (str, int):
        return value
    if isinstance(value, tuple):
        return tuple(map(group_key, value))
    value = scalar(value)
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, dt.datetime):
        value = value.astimezone(dt.UTC).replace(tzinfo=None) if value.tzinfo else value
        value = value.date() if value.time() == dt.time() else value
    if type(value).__name__ in ("Interval", "Period"):  # what pandas.cut and to_period give
        return str(value)
    return value.isoformat() if isinstance(value, dt.date) else value


def combined(columns: list[tuple[Array, list[Any]]]) -> tuple[Array, list[tuple[Any, ...]]]:
    """Several coded columns as one, whose keys are tuples."""
    codes, keys = columns[0][0], [(key,) for key in columns[0][1]]
    for more_codes, more_keys in columns[1:]:
        codes, pairs = factorized(codes.astype(np.int64) * len(more_keys) + more_codes)
        keys = [(*keys[pair // len(more_keys)], more_keys[pair % len(more_keys)]) for pair in pairs.tolist()]
    return codes, keys


def _named_columns(by: Any) -> list[tuple[Any, Any]] | None:
    """Return the names and columns of a mapping or a data frame."""
    if isinstance(by, Mapping):
        return list(by.items())
    if not hasattr(type(by), "columns"):
        return None
    if hasattr(type(by), "column_names"):  # Arrow
        return list(zip(by.column_names, by.columns, strict=True))
    if hasattr(type(by), "get_columns"):  # polars
        return list(zip(by.columns, by.get_columns(), strict=True))
    return [(str(name), column) for name, column in by.items()] if hasattr(type(by), "items") else None


class ByKey:
    """Routes by `by=`: a column, or a tuple, mapping or data frame of them. A missing key is the group None.

    `dimensions` are the names of the columns, where they have any. After `keys`, `may_be_a_column` says whether a
    tuple that was read as one key could as well be a key for each row.
    """

    def __init__(self, by: Any) -> None:
        named = _named_columns(by)
        columns = [column for _, column in named] if named is not None else by if isinstance(by, tuple) else (by,)
        if not columns:
            raise InputError(f"is an empty {type(by).__name__}. Give one or more columns of keys.", "by")
        names = [name for name, _ in named or ()]
        if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
            raise InputError(f"has the names {listed(names)}. Name each column with a string of its own.", "by")
        self.dimensions = tuple(map(str.__str__, names))
        self._is_tuple = isinstance(by, tuple) or len(columns) > 1
        self._columns = [to_row_column(column, "by") for column in columns]
        self.may_be_a_column = False

    def drop_missing(self, sieve: RowFilter) -> None:
        pass

    def keys(self, sieve: RowFilter) -> tuple[Array, Keys]:
        coded = [self._coded(sieve.per_row(column, "by"), sieve) for column in self._columns]
        if not self._is_tuple:
            return coded[0]
        leading = sieve.shape[:1] if sieve.lengths is None else sieve.lengths.shape
        if not self.dimensions and leading == (len(coded),) > (1,) and not any(c.values.ndim for c in self._columns):
            self.may_be_a_column = len({key_kind(keys[0]) for _, keys in coded} - {None}) <= 1
        by_row = Keys(tuple(keys.values[0] for _, keys in coded), tuple(k.codes[0][codes] for codes, k in coded), True)
        codes, _, keys = united([np.zeros(len(by_row), np.int64)], [by_row], 1)
        return codes, keys

    def column_or_key(self) -> InputError:
        count = len(self._columns)
        return InputError(
            f"is a tuple of {count} keys, for {count} rows. For a key for each row, pass a list. For one key in "
            f"{count} dimensions, pass a dict with a name for each, or a tuple of whole columns.",
            "by",
        )

    @staticmethod
    def _coded(column: Column, sieve: RowFilter) -> tuple[Array, Keys]:
        codes, names = sieve.kept(column.values), column.names
        if names is None and column.masked is None and np.can_cast(codes.dtype, np.int64):
            codes, used = distinct(codes.astype(np.int64, copy=False))
            return codes, Keys.of_sorted(used)
        if names is None:
            codes, values = factorized(widened(codes))
            names = list(values) if values.dtype.kind == "M" else values.tolist()
        if column.masked is not None:
            codes, names = np.where(sieve.kept(column.masked), len(names), codes.astype(np.int64)), [*names, None]
        # Names that no kept row has must leave no trace. Equal keys may have two codes, which a tally joins.
        codes, used = compacted(codes.astype(np.int64, copy=False), len(names))
        keys = names if len(used) == len(names) else [names[code] for code in used.tolist()]
        if set(map(type, keys)) not in ({str}, {int}):
            keys = [*map(group_key, keys)]
            kinds = [key_kind(key) for key in keys if key is not None]
            if len(set(kinds)) > 1 or None in kinds:
                is_odd = np.array([key is not None and (key_kind(key) or "") != kinds[0] for key in keys])[codes]
                row, odd = int(sieve.kept(np.arange(sieve.size))[is_odd.argmax()]), keys[codes[is_odd.argmax()]]
                raise InputError(f"is {odd!r}, but keys must be all strings or all numbers. Convert them.", "by", row)
        return codes, Keys.of(keys)


def key_kind(key: Any) -> str | None:
    return "strings" if type(key) is str else "numbers" if is_number(key) else None
