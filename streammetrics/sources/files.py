"""Paths to batches, and batches of files into an accumulator."""

import glob
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import pyarrow as pa

from ..errors import InputError
from . import feeding, formats
from .chunk import Chunk, end_to_end
from .column_types import ColumnTypes
from .columns import A, Columns
from .formats.text import File
from .labels import ReadAgain

T = TypeVar("T")
Reader = Callable[[File, Columns], Iterator[Chunk]]

# An update has a fixed cost, for a sketch's bins or for each group, that one block of text does not repay.
_UPDATE_BYTES = 8 << 20

log = logging.getLogger("streammetrics")


@contextmanager
def opened(
    paths: Iterable[Any], encoding: str | None = None, sheet: str | None = None, header: bool = True
) -> Iterator[list[File]]:
    """The files that paths and globs name. A pipe, or "-", is copied to disk so that it can be read twice."""
    try:
        "a".encode(encoding or "ascii")
    except (LookupError, TypeError):
        raise InputError(f"There is no encoding {encoding!r}. Give a name such as cp1251 or shift_jis.") from None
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
            files[identity] = File("standard input" if name == "-" else name, path, encoding, sheet, header)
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


def as_stored(file: File, columns: Columns) -> Iterator[Chunk]:
    return formats.read(file, [name for _, name in columns.fields])


def evaluate(
    files: Sequence[File],
    template: A,
    columns: Columns,
    reader: Reader = as_stored,
    new_observer: Callable[[], feeding.Observer] | None = None,
) -> A:
    """Return the template filled from the files. `new_observer` is called each time that the reading starts."""
    reading = ColumnTypes.to_suit(template, columns)

    def fill(batches: Iterator[Chunk]) -> A:
        return feeding.fill(template, batches, columns, new_observer and new_observer())

    filled = read(files, reading, fill, reader, _UPDATE_BYTES)
    reading.labels.refuse_words_against_numbers()
    for remark in filter(None, chain(*(file.remarks() for file in files), [reading.labels.remark])):
        log.warning("%s", remark)
    if filled.omitted and reading.labels.read_as_missing:
        log.warning("%s", _missing_word(reading))
    return filled


def _missing_word(reading: ColumnTypes) -> str:
    word = reading.labels.read_as_missing
    return f"The text {word!r} stands for a missing value. If it is a label, list all the labels in classes=."


def read(
    files: Sequence[File],
    reading: ColumnTypes,
    consume: Callable[[Iterator[Chunk]], T],
    reader: Reader,
    least_bytes: int = 0,
) -> T:
    """Give the typed batches to `consume`, and start over if a column's type turns out to be another."""
    while True:
        batches = (batch for file in files for batch in reading.typed(reader(file, reading.columns)))
        try:
            with closing(batches), ThreadPoolExecutor(1) as thread:
                return consume(_one_ahead(_enlarged(batches, least_bytes), thread))
        except ReadAgain:
            continue
        except InputError as error:
            if reading.labels.read_as_missing and "nan_policy" in str(error):
                raise InputError(f"{error} {_missing_word(reading)}") from None
            raise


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
