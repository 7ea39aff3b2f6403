"""Picks the reader for a file. The content decides, since a pipe has no name and names are often wrong."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..chunk import Chunk, Numbered
from ..columns import LINE, PLACE
from . import delimited, json_records, numpy_files, parquet, text, workbooks
from .text import File

_NOT_READ = {
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"ARROW1": "an Arrow or Feather file",
    (b"PAR1", b"\x93NUMPY", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a gzipped file that is not text",
}


def read(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    """Give the named columns as they are stored. LINE and PLACE name columns that say where each row stands."""
    for chunk in _read(file, [name for name in names if name not in (LINE, PLACE)]):
        stored = iter(chunk.arrays)
        arrays = [_places(chunk, name) if name in (LINE, PLACE) else next(stored) for name in names]
        yield replace(chunk, arrays=arrays)


def _places(chunk: Chunk, name: str) -> Any:
    where = chunk.where
    assert isinstance(where, Numbered)
    rows = where.numbers[: len(chunk)]
    numbers = pa.array(np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows, pa.int64())
    if name == LINE:
        return numbers
    return pc.binary_join_element_wise(os.path.basename(where.source), numbers.cast(pa.string()), ":")


def _read(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    with file.path.open("rb") as stream:
        magic = stream.read(4)
    if magic == b"PAR1":
        return parquet.read(file, names)
    if numpy_files.holds_arrays(file):
        return numpy_files.read(file, names)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return workbooks.read(file, names)
    start, _ = next(text.unzipped(file), (b"", True))
    if kind := next((kind for magic, kind in _NOT_READ.items() if start.startswith(magic)), None):  # type: ignore[arg-type]
        raise InputError(f"{file.name} is {kind}. Unpack it, or save it as CSV, JSON Lines or Parquet.")
    start = next(text.decoded(file), b"")
    if b"\0" in start.partition(b"\n")[0]:
        raise InputError(
            f"{file.name} is not text, or is in UTF-16 or UTF-32 with no mark. If so, name it in encoding=."
        )
    is_named_json = re.search(r"(?i)\.(nd)?jsonl?(\.gz)?$", file.name)
    if re.match(rb'\s*\[\s*(\{\s*["}]|\]\s*$)', start) or (is_named_json and re.match(rb"\s*\[", start)):
        return json_records.read_array(file, names)
    blocks = text.blocks(file)
    if not start.strip():
        if any(block.strip() for _, block in blocks):
            raise InputError(f"{file.name} starts with megabytes of empty lines. Remove them.")
        if not is_named_json:
            raise InputError(f"{file.name} is empty: it has no header and no rows.")
        # JSON Lines has no header, so this is how an empty shard looks.
        file.notes.append("the file is empty.")
        return iter(())
    if is_named_json or re.match(rb'\s*\{\s*["}]', start):
        return json_records.read_lines(file, blocks, names)
    return delimited.read(file, blocks, names)
