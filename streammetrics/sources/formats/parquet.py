"""Parquet. Only the named columns are read from disk, in batches whose size follows from the file's metadata."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from .. import frames
from ..chunk import Chunk, Numbered
from ..columns import find_paths
from .text import File

MOST_BYTES = 1 << 30  # of a single row, and of the repeated text in one batch

_LEAST_ROWS = 256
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
            schema, metadata = parquet.schema_arrow, parquet.metadata
        paths = find_paths(names, list(_paths(schema)), file.name)
        wanted, done, size = list(dict.fromkeys(map(".".join, paths))), 0, file.path.stat().st_size
        groups = _leaves(metadata, wanted)
        # Text stays in its dictionary until its size is known, since one long string may repeat a million times.
        coded = [column[0].path_in_schema for column in zip(*groups, strict=True) if _has_dictionary(column, schema)]
        with pyarrow.parquet.ParquetFile(file.path, metadata=metadata, read_dictionary=coded, **_OPTIONS) as parquet:
            for at, leaves in enumerate(groups):
                step = _batch_rows(leaves, metadata.row_group(at).num_rows, file)
                for batch in parquet.iter_batches(step, [at], wanted):
                    for rows in _unpacked(batch, schema, f"{file.name} row {done + 1} onwards"):
                        where = Numbered(file.name, "row", range(done + 1, done + 1 + len(rows)))
                        yield Chunk([frames.plain(_column(rows, *path)) for path in paths], where)
                        done += len(rows)
                    file.progress(size * done // metadata.num_rows)
    except MemoryError:
        raise InputError(f"{file.name} needs more memory than there is. Save it with smaller row groups.") from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is damaged or cut short: {error}") from None


def _paths(fields: Any) -> Iterator[tuple[str, ...]]:
    for field in fields:
        yield (field.name,)
        if pa.types.is_struct(field.type):
            yield from ((field.name, *path) for path in _paths(field.type))


def _leaves(metadata: Any, wanted: list[str]) -> list[list[Any]]:
    """Return, for each row group, the metadata of the stored columns that make up the wanted ones."""
    starts, stored = tuple(f"{name}." for name in wanted), map(metadata.schema.column, range(metadata.num_columns))
    places = [at for at, column in enumerate(stored) if f"{column.path}.".startswith(starts)]
    return [[*map(metadata.row_group(at).column, places)] for at in range(metadata.num_row_groups)]


def _has_dictionary(column: Sequence[Any], schema: Any) -> bool:
    """Whether Arrow can give a stored column as a dictionary. It cannot for delta encodings, extensions and views."""
    path = f"{column[0].path_in_schema}."
    return (
        column[0].physical_type == "BYTE_ARRAY"
        and any(leaf.has_dictionary_page for leaf in column)
        and not any(encoding.startswith("DELTA") for leaf in column for encoding in leaf.encodings)
        and not any(
            re.search("extension<|_view", str(field.type)) for field in schema if path.startswith(f"{field.name}.")
        )
    )


def _batch_rows(leaves: list[Any], rows: int, file: File) -> int:
    width = sum(max(leaf.total_uncompressed_size, 8 * leaf.num_values) for leaf in leaves) // max(rows, 1)
    if width > MOST_BYTES:
        raise InputError(f"{file.name} has rows of over {MOST_BYTES >> 30} GB. Split them.")
    # In this encoding a string may repeat the one before at no cost, so any could be as long as all together.
    longest = sum(leaf.total_uncompressed_size for leaf in leaves if "DELTA_BYTE_ARRAY" in leaf.encodings)
    return min(frames.rows_per_batch(width), max(frames.rows_per_batch(longest // 16), _LEAST_ROWS))


def _unpacked(batch: Any, schema: Any, place: str) -> Iterator[Any]:
    """Give the batch in parts of a usual size, with the types that the file declares."""
    declared = pa.schema([_declared(field, schema.field(field.name)) for field in batch.schema])
    size = sum(_text_bytes(batch[field.name]) for field in declared if field.type != batch[field.name].type)
    if size > MOST_BYTES:
        problem = f"repeats long text, which unpacks to over {MOST_BYTES >> 30} GB in {len(batch):,} rows."
        raise InputError(f"{problem} Save a short label or id in its place.", place)
    step = frames.rows_per_batch(size // max(len(batch), 1))
    for start in range(0, len(batch), step):
        yield batch.slice(start, step).cast(declared)


def _declared(field: Any, stored: Any) -> Any:
    """Return the stored field, less the parts of a struct that were not read."""
    if not pa.types.is_struct(field.type):
        return stored
    return stored.with_type(pa.struct([_declared(part, stored.type.field(part.name)) for part in field.type]))


def _text_bytes(array: Any) -> int:
    """Return the size that the dictionaries within an array have when they are unpacked."""
    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if pa.types.is_nested(array.type) else 0


def _column(rows: Any, name: str, *within: str) -> Any:
    return pc.struct_field(rows[name], list(within)) if within else frames.column_of(rows, name)
