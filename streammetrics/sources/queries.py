"""Brings the rows of each query together, wherever they lie. This holds the columns in memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from .chunk import Chunk, Field, concatenated, end_to_end, is_nested
from .columns import Columns

PER_QUERY = ("sample_weight", "by", "time", "unit", "find")
_QUERY_ROWS = 1 << 18


def gather(batches: Iterable[Chunk], columns: Columns) -> Iterator[tuple[Chunk, Any]]:
    """Batches of whole queries, each with the number of rows of its queries."""
    if not (held := list(batches)):
        return
    whole = _joined(held, columns)
    ids = whole.arrays[-1]
    Field(ids, columns.query[0], whole.where).refuse(pc.is_null(ids, nan_is_null=True), "so the row has no query.")
    codes = ids.dictionary_encode().indices.to_numpy()
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    for rows, part in runs(sizes):
        batch = whole.take(order[rows])
        _check_constant(batch, part, columns)
        yield batch, part


def runs(sizes: Any) -> Iterator[tuple[slice, Any]]:
    """Cut consecutive queries into batches: the rows of each, and its queries' sizes."""
    ends = np.cumsum(sizes)
    start = 0
    for part in np.split(sizes, np.flatnonzero(np.diff(ends // _QUERY_ROWS)) + 1):
        yield slice(start, start := start + int(part.sum())), part


def _joined(batches: list[Chunk], columns: Columns) -> Chunk:
    where = end_to_end(batches)
    chunks = [list(column) for column in zip(*(batch.arrays for batch in batches), strict=True)]
    batches.clear()  # So that only one column at a time is in memory twice.
    return Chunk([_concatenated(chunks.pop(0), name) for _, name in columns.fields], where)


def _concatenated(chunks: list[Any], name: str) -> Any:
    if any(map(is_nested, chunks)):
        raise InputError(f"With query=, a row is one document, so column {name!r} needs plain values of one type.")
    return concatenated(chunks, name)


def _check_constant(batch: Chunk, sizes: Any, columns: Columns) -> None:
    firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    for (role, name), array in zip(columns.fields, batch.arrays, strict=True):
        if role in PER_QUERY and array.type != pa.null():
            codes = array.dictionary_encode("encode").indices.to_numpy()
            Field(array, name, batch.where).refuse(
                pa.array(codes != codes[firsts]),
                "unlike an earlier row of its query. A query has one weight, one group, one time and one unit.",
            )
