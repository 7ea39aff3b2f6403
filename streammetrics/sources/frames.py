"""pandas, polars and Arrow tables to batches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from ..errors import InputError
from . import feeding
from .chunk import Chunk, numbered
from .column_types import ColumnTypes
from .columns import A, Columns, find
from .extensions import as_declared

_SOURCE = "The table"
_BATCH_BYTES = 16 << 20


def feed(accumulator: A, tables: Iterable[Any], columns: Columns) -> A:
    """Add the rows of pandas frames, Arrow batches or other tables to `accumulator`, and return it.

    With a query column, all the rows of a query must be somewhere among these tables.
    """
    names = [name for _, name in columns.fields]
    batches = (batch for table in tables for batch in _batches(table, names))
    return feeding.add(accumulator, ColumnTypes.to_suit(accumulator, columns).typed(batches), columns)


def rows_per_batch(row_bytes: int) -> int:
    return max(1, _BATCH_BYTES // max(row_bytes, 32))


def _batches(table: Any, names: Sequence[str]) -> Iterator[Chunk]:
    done = 0
    for arrays in _pieces(table, names):
        rows = len(arrays[0])
        step = rows_per_batch(sum(array.nbytes for array in arrays) // max(rows, 1))
        for start in range(0, rows, step):
            where = numbered("row", range(done + start, done + rows))
            yield Chunk([plain(array[start : start + step]) for array in arrays], where)
        done += rows


def _pieces(table: Any, names: Sequence[str]) -> Iterator[list[Any]]:
    """The named columns, of the whole table or of each part of a stream."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        yield [_from_pandas(table.iloc[:, position]) for position in find(names, list(table.columns), _SOURCE)]
    elif isinstance(table, pa.Table | pa.RecordBatch):
        yield [column_of(table, position) for position in find(names, table.schema.names, _SOURCE)]
    elif hasattr(table, "collect_schema"):
        header = table.collect_schema().names()
        keys = [header[position] for position in find(names, header, _SOURCE)]
        chosen = table.select(list(dict.fromkeys(keys)))
        for part in chosen.collect_batches() if hasattr(chosen, "collect") else [chosen]:
            yield [part[key].to_arrow() for key in keys]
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


def _from_pandas(series: Any) -> Any:
    """Objects that Arrow has no fitting type for, such as dicts of grades, go to `update` as they are."""
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(series, from_pandas=True)
        if not pa.types.is_struct(array.type):
            return array
    return series.to_numpy()


def plain(array: Any) -> Any:
    """One chunk, in a type that Arrow's compute functions take."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.Array) and array.type == pa.string_view():
        return array.cast(pa.large_string())
    return array
