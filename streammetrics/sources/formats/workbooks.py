"""Spreadsheets. A sheet is read as the CSV file that it would be saved as, with all the digits of its numbers."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from ...errors import InputError, require
from ..chunk import Chunk
from ..columns import MissingColumn, quoted_names
from . import delimited
from .text import File

MOST_BYTES = 512 << 20  # unpacked, since a whole sheet is held in memory
_BLOCK_ROWS = 50_000


def read(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    sheets = _sheets(file)
    if len(sheets) > 1:
        fitting = {title: sheet for title, sheet in sheets.items() if _has_columns(file, sheet, names)}
        if len(fitting) > 1:
            raise InputError(
                f"{file.name} has these columns in the sheets {quoted_names(list(fitting))}. Name one in sheet=."
            )
        sheets = fitting or sheets
    file.notes.clear()
    file.skipped.clear()
    return delimited.read(file, _blocks(next(iter(sheets.values()))), names, unit="row")


def _sheets(file: File) -> dict[str, Any]:
    calamine = require("python_calamine", "excel")
    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                    raise InputError(f"{file.name} unpacks to over {MOST_BYTES >> 20} MB. Save its rows as CSV.")
        with file.path.open("rb") as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        if file.sheet not in (None, *book.sheet_names):
            raise InputError(
                f"{file.name} has no sheet {file.sheet!r}. Its sheets are {quoted_names(book.sheet_names)}."
            )
        sheets = {title: book.get_sheet_by_name(title) for title in book.sheet_names if file.sheet in (None, title)}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        problem = f"cannot be read as an Excel workbook ({error}). Remove its password, if it has one"
        raise InputError(
            f"{problem}. If it is a zip archive, unpack it. Or it is damaged or cut short.", file.name
        ) from None
    if filled := {title: sheet for title, sheet in sheets.items() if sheet.start is not None}:
        return filled
    raise InputError(f"{file.name} is empty: it has no header and no rows.")


def _has_columns(file: File, sheet: Any, names: Sequence[str]) -> bool:
    with suppress(MissingColumn):
        lines = [_text([row]).decode() for row in islice(sheet.iter_rows(), delimited.TITLE_LINES)]
        delimited.locate(lines, names, file.name)
        return True
    return False


def _blocks(sheet: Any) -> Iterator[tuple[int, bytes]]:
    rows, number = sheet.iter_rows(), 1
    while block := list(islice(rows, _BLOCK_ROWS)):
        yield number, _text(block)
        number += len(block)


def _text(rows: list[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_spelt, row) for row in rows)
    return text.getvalue().encode()


def _spelt(cell: Any) -> Any:
    """A sheet stores 1 as 1.0. A line break within a cell would put the row numbers out."""
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
