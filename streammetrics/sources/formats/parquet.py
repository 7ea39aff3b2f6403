"""Parquet. Only the named columns are read from disk."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from .. import frames
from ..chunk import Chunk, numbered
from ..columns import find_paths
from .text import File

_OPTIONS = {
    "buffer_size": 1 << 20,  # or a whole row group is read at once, however large
    "pre_buffer": False,
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",  # nanoseconds wrap around after the year 2262
}


def read(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file.path, **_OPTIONS) as parquet:
            paths = find_paths(names, list(_paths(parquet.schema_arrow)), file.name)
            wanted, done, size = list(dict.fromkeys(map(".".join, paths))), 0, file.path.stat().st_size
            # A list-valued column may be any number of values wide, so the first row sets the batch size.
            width = sum(row.nbytes for row in islice(parquet.iter_batches(1, columns=wanted), 1))
            for rows in parquet.iter_batches(frames.rows_per_batch(width), columns=wanted):
                where = numbered(f"{file.name} row", range(done + 1, done + 1 + len(rows)))
                yield Chunk([frames.plain(_column(rows, *path)) for path in paths], where)
                done += len(rows)
                file.progress(size * done // parquet.metadata.num_rows)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is damaged or cut short: {error}") from None


def _paths(fields: Any) -> Iterator[tuple[str, ...]]:
    for field in fields:
        yield (field.name,)
        if pa.types.is_struct(field.type):
            yield from ((field.name, *path) for path in _paths(field.type))


def _column(rows: Any, name: str, *within: str) -> Any:
    return pc.struct_field(rows[name], list(within)) if within else frames.column_of(rows, name)
