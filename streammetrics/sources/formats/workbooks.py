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
from . import delimited, headers
from .text import File

MOST_BYTES = 512 << 20  # unpacked, since a whole sheet is held in memory
_BLOCK_ROWS = 50_000


def read(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    file.notes.clear()
    file.skipped.clear()
    calamine = require("python_calamine", "excel")
    book = _book(file, calamine)
    if file.sheet not in (None, *book.sheet_names):
        raise InputError(f"{file.name} has no sheet {file.sheet!r}. Its sheets are {quoted_names(book.sheet_names)}.")
    first, fitting, unread = None, {}, []
    for title in book.sheet_names if file.sheet is None else [file.sheet]:
        try:
            sheet = book.get_sheet_by_name(title)
        except calamine.CalamineError as error:
            unread.append(f"the sheet {title!r} cannot be read ({error}). Clear any cell far from its table.")
            continue
        if sheet.start is not None:
            first = first or sheet
            if _has_columns(file, sheet, names):
                fitting[title] = sheet
    if len(fitting) > 1:
        titles = quoted_names(list(fitting))
        raise InputError(f"{file.name} has these columns in the sheets {titles}. Name one in sheet=.")
    if unread and not fitting:
        raise InputError(f"{file.name}: {unread[0]}")
    if first is None:
        raise InputError(f"{file.name} is empty: it has no header and no rows.")
    file.notes += unread
    return delimited.read(file, _blocks(next(iter(fitting.values()), first)), names, unit="row")


def _book(file: File, calamine: Any) -> Any:
    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                    raise InputError(f"{file.name} unpacks to over {MOST_BYTES >> 20} MB. Save its rows as CSV.")
        with file.path.open("rb") as stream:
            return calamine.CalamineWorkbook.from_filelike(stream)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        problem = f"cannot be read as an Excel workbook ({error}). Remove its password, if it has one"
        raise InputError(
            f"{problem}. If it is a zip archive, unpack it. Or it is damaged or cut short.", file.name
        ) from None


def _has_columns(file: File, sheet: Any, names: Sequence[str]) -> bool:
    with suppress(MissingColumn):
        lines = _text(list(islice(_rows(sheet), headers.SEARCHED_LINES))).decode().split("\n")
        (headers.locate if file.header else headers.by_number)(lines, names, file.name)
        return True
    return False


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Give the rows, with the value of merged cells in each of them. A sheet stores it only in the first."""
    coming, left = sorted(sheet.merged_cell_ranges or (), reverse=True), sheet.start[1]
    merged: list[tuple[int, range, Any]] = []  # the last row, the columns and the value
    for number, row in enumerate(sheet.iter_rows()):
        filled = len(row) - row.count("") if coming or merged else 0
        while coming and coming[-1][0][0] <= number:
            (_, start), (bottom, end) = coming.pop()
            is_title = end > start and filled == 1
            if 0 <= start - left < len(row) and not is_title:
                merged.append((bottom, range(start - left, min(end + 1 - left, len(row))), row[start - left]))
        merged = [cells for cells in merged if cells[0] >= number]
        # A row with no value of its own is the lower half of a tall one.
        for _, columns, value in merged if filled else ():
            row[columns.start : columns.stop] = [value] * len(columns)
        yield row


def _blocks(sheet: Any) -> Iterator[tuple[int, bytes]]:
    rows, number = _rows(sheet), 1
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
