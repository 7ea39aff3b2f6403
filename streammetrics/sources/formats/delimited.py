"""CSV and TSV. Arrow parses a block that has one row to each line, and the csv module any other."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from ..chunk import Chunk, Numbered, first
from ..columns import counted, quoted
from . import headers
from .text import LONGEST_ROW, File, line_count

_TOTAL = re.compile(rb'(?im)^[ "]*((grand )?totals?|sum|summe|gesamt):?[ "]*[\t,;|]')
_CLOSING_QUOTE = re.compile(rb'(?s)[^"]*+(?:""[^"]*+)*+"(.)')
# Put after a block: a parser that gives it back as a row of its own was not inside quotes.
_END = "\x1e"


def read(file: File, blocks: Iterator[tuple[int, bytes]], names: Sequence[str], unit: str = "line") -> Iterator[Chunk]:
    _, start = next(blocks)
    *lines, body = start.split(b"\n", headers.SEARCHED_LINES)
    texts = [line.decode() for line in lines]
    header = (headers.locate if file.header else headers.by_number)(texts, names, file.name)
    layout = _Layout(file, f"{file.name} {unit}", header)
    if file.header:
        headers.refuse_data_as_header(texts, header, layout.place)
        file.skipped["title line"] = sum(bool(line.strip()) for line in lines[: header.lines - 1])
    body, delimiter = b"\n".join([*lines[header.lines :], body]), header.delimiter

    unfinished = b""
    for (line, block), (_, following) in pairwise(chain([(header.lines + 1, body)], blocks, [(0, b"")])):
        if not following and layout.keeps_empty_rows:  # Empty lines after the last row are no rows.
            block = b"".join(block.splitlines(True)[: line_count(block.rstrip()) + bool(block.strip())])
        if unfinished:
            # Parsing all of it again for each block would take minutes, so wait for the closing quote.
            line, closing = line - line_count(unfinished), _CLOSING_QUOTE.match(block)
            may_close = closing[1] in (b"\n", delimiter.encode()) if closing else following
            if not may_close or len(unfinished) > LONGEST_ROW:
                raise layout.open_quote(line)
            block = unfinished + block
            if not closing:
                unfinished = block
                continue
        arrays = None if unfinished else layout.parse_plain(block)
        numbers: Sequence[int] = range(line, line + len(arrays[0]) if arrays else 0)
        if arrays is None:
            arrays, numbers, unfinished = layout.parse_any(block, line)
        if unfinished and not following:
            raise layout.open_quote(line + line_count(block) - line_count(unfinished))
        if numbers and not following and _ends_in_total(block):
            problem = "looks like a row of totals. Remove it, or if it is data, move it up."
            raise InputError(problem, f"{layout.place} {numbers[-1]}")
        if numbers:
            yield Chunk(arrays, Numbered(file.name, unit, numbers), untyped=True, semicolons=delimiter == ";")


def _ends_in_total(block: bytes) -> bool:
    """Whether the last row, and no row near it, starts with a word like "Total"."""
    others, _, last = block.rstrip(b' \t\n,;|"').rpartition(b"\n")
    return bool(_TOTAL.match(last)) and not _TOTAL.search(others)


class _Layout:
    def __init__(self, file: File, place: str, header: headers.Header) -> None:
        self.file, self.place = file, place
        _, self.delimiter, self.titles, self.positions = header
        # In a single column an empty line is a missing value, and with no header so is a line of bare delimiters.
        self.keeps_empty_rows = len(self.titles) == 1 or not file.header
        self.has_quoting = self.delimiter != " "  # Among tokens a quote is one more token.

    def parse_plain(self, block: bytes) -> list[Any] | None:
        """Return the wanted columns, or None unless each line is one ordinary row."""
        quotes = self.has_quoting and b'"' in block
        # Arrow would take a quote that follows a space as part of the value.
        if quotes and re.search(rb'(?m) "(?<![^ \t\n,;|] ")', block):
            return None
        if not self.has_quoting and re.search(rb"(?m)^ |  | $", block):
            return None
        keys = [str(position) for position in self.positions]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block + self.delimiter.join(_END * len(self.titles)).encode()),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(self.titles))))),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter, quote_char=quotes and '"', newlines_in_values=quotes
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    include_columns=list(dict.fromkeys(keys)),
                    column_types=dict.fromkeys(keys, pa.string()),
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != line_count(block) + 1:
            return None
        arrays = [table[key].combine_chunks()[:-1] for key in keys]
        # Empty rows and repeated headers are told from data by the columns that were not read.
        suspects = pa.array(["", self.titles[self.positions[0]] if self.file.header else ""])
        words = pc.ascii_trim_whitespace(arrays[0])
        if first(suspect := pc.is_in(words, suspects)) is not None:
            lines = block.split(b"\n")
            rows = self._reader(lines[row].decode() for row in pc.indices_nonzero(suspect).to_pylist())
            if any(map(self._reason_to_skip, rows)):
                return None
        return arrays

    def parse_any(self, block: bytes, line: int) -> tuple[list[Any], list[int], bytes]:
        """Return the wanted columns, the line of each row, and the text of a last row that is still in quotes."""
        lines = [text + "\n" for text in block.decode().split("\n")[:-1]]
        reader = self._reader([*lines, _END])
        columns: list[list[str]] = [[] for _ in self.positions]
        numbers, start = [], 0
        for row in reader:
            if reader.line_num > len(lines):
                break
            if reader.line_num > start + 1:
                self._check_quotes(lines[start : reader.line_num], line + start)
            if reason := self._reason_to_skip(row):
                if reason == "repeated header" and all(map(headers.is_number, self.titles)):
                    problem = f"could be a row, or the header again. {headers.NO_HEADER} Otherwise rename the columns."
                    raise InputError(problem, f"{self.place} {line + start}")
                self.file.skipped[reason] += 1
            else:
                row = row or [""]
                if len(row) != len(self.titles):
                    self._check_width(row, lines[start], line + start)
                for column, position in zip(columns, self.positions, strict=True):
                    column.append(row[position])
                numbers.append(line + start)
            start = reader.line_num
        return [pa.array(column, pa.string()) for column in columns], numbers, "".join(lines[start:]).encode()

    def _reader(self, lines: Any, strict: bool = False) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, quoting=quoting, strict=strict)

    def _reason_to_skip(self, row: list[str]) -> str | None:
        if not "".join(row).strip():
            is_missing = self.keeps_empty_rows and max(len(row), 1) == len(self.titles)
            return None if is_missing else "empty row"
        if (
            self.file.header
            and len(row) > 1
            and row[0].strip() == self.titles[0]
            and [cell.strip() for cell in row] == self.titles
        ):
            return "repeated header"
        return None

    def _check_quotes(self, lines: list[str], line: int) -> None:
        """A stray quote swallows every row up to the next one, so a row of several lines must be flawless."""
        with suppress(csv.Error):
            next(self._reader(lines, strict=True))
            return
        raise self.open_quote(line)

    def open_quote(self, line: int) -> InputError:
        problem = 'opens a quote that is not closed. Put a field that has a " in quotes, and write that " as "".'
        return InputError(problem, f"{self.place} {line}")

    def _check_width(self, row: list[str], text: str, line: int) -> None:
        """Only empty fields at the end, of the row or of the header, may be in excess."""
        width = len(self.titles)
        if "".join(row[width:] + self.titles[len(row) :]).strip() or len(row) <= max(self.positions):
            fix = f"Put a value that has a {self.delimiter!r} in quotes." if len(row) > width else "Mend or remove it."
            model = "the header" if self.file.header else "the first row"
            problem = f"has {counted(len(row), 'field')}, but {model} has {width}: {quoted(text.strip())}. {fix}"
            raise InputError(problem, f"{self.place} {line}")
