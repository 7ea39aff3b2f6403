"""Paths to batches, and batches of files into an accumulator."""

import glob
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import pyarrow as pa

from ..errors import InputError
from . import delimited, feeding, frames, json_lines, text
from .chunk import Chunk, end_to_end, numbered
from .column_types import ColumnTypes
from .columns import A, Columns, find
from .labels import ReadAgain
from .text import File

T = TypeVar("T")

# An update has a fixed cost, for a sketch's bins or for each group, that one block of text does not repay.
_UPDATE_BYTES = 8 << 20

log = logging.getLogger("streammetrics")


@contextmanager
def opened(paths: Iterable[Any]) -> Iterator[list[File]]:
    """The files that paths and globs name. A pipe, or "-", is copied to disk so that it can be read twice."""
    files: dict[Any, File] = {}
    with ExitStack() as stack:
        for name in chain.from_iterable(map(_expand, map(os.fspath, paths))):
            path = Path(name)
            identity = name if name == "-" else path.resolve()
            if identity in files:
                raise InputError(f"{name} is given twice, so its rows would count twice.")
            if name == "-" or not path.is_file():
                stream = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
                path = Path(stack.enter_context(TemporaryDirectory(prefix="streammetrics-")), "input")
                with path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
            files[identity] = File("standard input" if name == "-" else name, path)
        if not files:
            raise InputError("The list of files is empty.")
        yield list(files.values())


def _expand(pattern: str) -> list[str]:
    path = pattern if os.path.exists(pattern) else os.path.expanduser(pattern)
    if os.path.isdir(path):
        raise InputError(f"{pattern} is a folder. Name its files, as in {os.path.join(pattern, '*.parquet')!r}.")
    if path == "-" or os.path.exists(path):
        return [path]
    if found := sorted(filter(os.path.isfile, glob.glob(path, recursive=True))):
        return found
    raise FileNotFoundError(2, "No such file", pattern)


def evaluate(files: Sequence[File], template: A, columns: Columns) -> A:
    reading = ColumnTypes.to_suit(template, columns)
    filled = read(files, reading, lambda batches: feeding.add(template.empty(), batches, columns), _UPDATE_BYTES)
    for remark in chain(*(file.remarks() for file in files), reading.remarks()):
        log.warning("%s", remark)
    return filled


def read(
    files: Sequence[File], reading: ColumnTypes, consume: Callable[[Iterator[Chunk]], T], least_bytes: int = 0
) -> T:
    """Give the typed batches to `consume`, and start over if a column's type turns out to be another."""
    names = [name for _, name in reading.columns.fields]
    while True:
        batches = (batch for file in files for batch in reading.typed(_batches(file, names)))
        try:
            with closing(batches), ThreadPoolExecutor(1) as reader:
                return consume(_one_ahead(_enlarged(batches, least_bytes), reader))
        except ReadAgain:
            continue


def _enlarged(batches: Iterator[Chunk], least_bytes: int) -> Iterator[Chunk]:
    """Join neighbouring batches of the same types."""
    for _, alike in groupby(batches, lambda batch: [array.type for array in batch.arrays]):
        for first in alike:
            parts, size = [first], first.nbytes
            while size < least_bytes and (batch := next(alike, None)):
                parts.append(batch)
                size += batch.nbytes
            columns = zip(*(part.arrays for part in parts), strict=True)
            yield Chunk(list(map(pa.concat_arrays, columns)), end_to_end(parts)) if len(parts) > 1 else first


def _one_ahead(batches: Iterator[Chunk], reader: ThreadPoolExecutor) -> Iterator[Chunk]:
    """Read the next batch on another thread while this one is counted."""
    coming = reader.submit(next, batches, None)
    while (batch := coming.result()) is not None:
        coming = reader.submit(next, batches, None)
        yield batch


def _batches(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    """The content decides the format, since a pipe has no name and names are often wrong."""
    with file.path.open("rb") as stream:
        if stream.read(4) == b"PAR1":
            return _parquet(file, names)
    blocks = text.blocks(file)
    _, start = head = next(blocks, (1, b""))
    is_json = re.match(rb'\s*(\[\s*)?\{\s*["}]', start) or re.search(r"(?i)\.(nd)?jsonl?(\.gz)?$", file.name)
    if not start.strip():
        if any(block.strip() for _, block in blocks):
            raise InputError(f"{file.name} starts with megabytes of empty lines. Remove them.")
        if not is_json:
            raise InputError(f"{file.name} is empty: it has no header and no rows.")
        # JSON Lines has no header, so this is how an empty shard looks.
        file.notes.append("the file is empty.")
        return iter(())
    return (json_lines.read if is_json else delimited.read)(file, chain([head], blocks), names)


def _parquet(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    import pyarrow.parquet

    try:
        # Without a buffer size, a whole row group is read at once, however large.
        with pyarrow.parquet.ParquetFile(file.path, buffer_size=1 << 20, pre_buffer=False) as parquet:
            header = parquet.schema_arrow.names
            keys = [header[position] for position in find(names, header, file.name)]
            wanted, done, size = list(dict.fromkeys(keys)), 0, file.path.stat().st_size
            # A list-valued column may be any number of values wide, so the first row sets the batch size.
            width = sum(row.nbytes for row in islice(parquet.iter_batches(1, columns=wanted), 1))
            for rows in parquet.iter_batches(frames.rows_per_batch(width), columns=wanted):
                where = numbered(f"{file.name} row", range(done + 1, done + 1 + len(rows)))
                yield Chunk([frames.plain(frames.column_of(rows, key)) for key in keys], where)
                done += len(rows)
                file.progress(size * done // parquet.metadata.num_rows)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is damaged or cut short: {error}") from None
