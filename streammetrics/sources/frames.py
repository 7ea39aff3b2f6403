"""pandas, polars and Arrow tables to batches."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from . import feeding
from .chunk import Chunk, Numbered
from .column_types import ColumnTypes
from .columns import A, Columns, find
from .extensions import as_declared

_SOURCE = "The table"
_BATCH_BYTES = 16 << 20


def feed(accumulator: A, tables: Iterable[Any], columns: Columns) -> A:
    """Add the rows of pandas frames, Arrow batches or other tables to `accumulator`, and return it.

    With a query column, all the rows of a query must be somewhere among these tables.
    """
    return feeding.add(accumulator, typed(accumulator, tables, columns), columns)


def typed(template: Any, tables: Iterable[Any], columns: Columns) -> Iterator[Chunk]:
    names = [name for _, name in columns.fields]
    return ColumnTypes.to_suit(template, columns).typed(batch for table in tables for batch in _batches(table, names))


def rows_per_batch(row_bytes: int) -> int:
    return max(1, _BATCH_BYTES // max(row_bytes, 32))


def _batches(table: Any, names: Sequence[str]) -> Iterator[Chunk]:
    done = 0
    for arrays in _pieces(table, names):
        rows = len(arrays[0])
        step = rows_per_batch(sum(array.nbytes for array in arrays) // max(rows, 1))
        for start in range(0, rows, step):
            where = Numbered("", "row", range(done + start, done + rows))
            yield Chunk([plain(array[start : start + step]) for array in arrays], where)
        done += rows


def _pieces(table: Any, names: Sequence[str]) -> Iterator[list[Any]]:
    """Yield the named columns, of the whole table or of each part of a stream."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        yield [_from_objects(table.iloc[:, position]) for position in find(names, list(table.columns), _SOURCE)]
    elif isinstance(table, pa.Table | pa.RecordBatch):
        yield [column_of(table, position) for position in find(names, table.schema.names, _SOURCE)]
    elif hasattr(table, "collect_schema"):
        header = table.collect_schema().names()
        keys = [header[position] for position in find(names, header, _SOURCE)]
        chosen = table.select(list(dict.fromkeys(keys)))
        for part in chosen.collect_batches() if hasattr(chosen, "collect_batches") else [chosen.lazy().collect()]:
            yield [_from_polars(part[key]) for key in keys]
    elif hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):  # A series has one too.
        stream = pa.RecordBatchReader.from_stream(table)
        positions = find(names, stream.schema.names, _SOURCE)
        for part in stream:
            yield [column_of(part, position) for position in positions]
    else:
        raise InputError(
            f"is a {type(table).__name__}, but must be a path, a glob, a list of paths, or a table of "
            "pandas, polars, Arrow, Dask or Spark. Arrays go straight into update().",
            "source",
        )


def column_of(table: Any, key: int | str) -> Any:
    return as_declared(table.column(key), table.schema.field(key))


def _from_polars(series: Any) -> Any:
    """Arrow has no 128-bit integers, and would be given the addresses of objects."""
    if re.search("Object|Int128", str(series.dtype)):
        return _from_objects(np.fromiter(series.to_list(), object, len(series)))
    return series.to_arrow()


def _from_objects(values: Any) -> Any:
    """Objects that Arrow has no fitting type for, such as dicts of grades, go to `update` as they are."""
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values, from_pandas=True)
        if not pa.types.is_struct(array.type):
            return array
    return np.asarray(values)


def plain(array: Any) -> Any:
    """One chunk, in a type that Arrow's compute functions take, and that can be joined to others of its column."""
    if not isinstance(array, pa.Array | pa.ChunkedArray):
        return array
    chunks = [_plain(chunk) for chunk in getattr(array, "chunks", None) or [array]]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def _plain(array: Any) -> Any:
    if isinstance(array, pa.DictionaryArray):
        # Narrow codes would overflow when dictionaries are united, and a null cannot be among the values.
        values, codes = _plain(array.dictionary), array.indices.cast(pa.int32())
        if values.null_count:
            return values.take(codes).dictionary_encode()
        return pa.DictionaryArray.from_arrays(codes, values)
    return array.cast(pa.large_string()) if array.type == pa.string_view() else array
