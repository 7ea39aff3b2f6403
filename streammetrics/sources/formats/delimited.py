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
from ..chunk import Chunk, first, numbered
from ..columns import counted, find, fold, quoted
from .text import LONGEST_ROW, File, line_count

_DELIMITERS = "\t,;|"
TITLE_LINES = 100
_TOTAL = re.compile(rb'(?im)^[ "]*((grand )?totals?|sum|summe|gesamt):?[ "]*[\t,;|]')
_CLOSING_QUOTE = re.compile(rb'(?s)[^"]*+(?:""[^"]*+)*+"(.)')
# Put after a block: a parser that gives it back as a row of its own was not inside quotes.
_END = "\x1e"


def read(file: File, blocks: Iterator[tuple[int, bytes]], names: Sequence[str], unit: str = "line") -> Iterator[Chunk]:
    _, start = next(blocks)
    *lines, body = start.split(b"\n", TITLE_LINES)
    titles, delimiter, header, positions = locate([line.decode() for line in lines], names, file.name)
    file.skipped["title line"] = sum(bool(line.strip()) for line in lines[:titles])
    layout = _Layout(file, f"{file.name} {unit}", delimiter, header, positions)
    body = b"\n".join([*lines[titles + 1 :], body])

    unfinished = b""
    for (line, block), (_, following) in pairwise(chain([(titles + 2, body)], blocks, [(0, b"")])):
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
            yield Chunk(arrays, numbered(layout.place, numbers), untyped=True, semicolons=delimiter == ";")


def locate(lines: list[str], names: Sequence[str], source: str) -> tuple[int, str, list[str], list[int]]:
    """The first of the lines that have most of the names: its index, delimiter and fields, and the names' places."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_ROW))
    wanted = set(map(fold, names))
    best, best_score = (0, ",", [""]), (-1, 0)
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if (score := (len(wanted.intersection(map(fold, header))), len(header))) > best_score:
                best, best_score = (index, delimiter, header), score
        if best_score[0] == len(wanted):
            break
    return *best, find(names, best[2], source)


def _ends_in_total(block: bytes) -> bool:
    """Whether the last row, and no row near it, starts with a word like "Total"."""
    others, _, last = block.rstrip(b' \t\n,;|"').rpartition(b"\n")
    return bool(_TOTAL.match(last)) and not _TOTAL.search(others)


class _Layout:
    def __init__(self, file: File, place: str, delimiter: str, header: list[str], positions: list[int]) -> None:
        self.file, self.place, self.delimiter, self.header, self.positions = file, place, delimiter, header, positions
        self.titles = [title.strip() for title in header]

    def parse_plain(self, block: bytes) -> list[Any] | None:
        """The wanted columns, or None unless each line is one ordinary row."""
        quotes = b'"' in block
        # Arrow would take a quote that follows a space as part of the value.
        if quotes and re.search(rb'(?m) "(?<![^ \t\n,;|] ")', block):
            return None
        keys = [str(position) for position in self.positions]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block + self.delimiter.join(_END * len(self.header)).encode()),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(self.header))))),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=quotes),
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
        suspects = pa.array(["", self.titles[self.positions[0]]])
        words = pc.ascii_trim_whitespace(arrays[0])
        if first(suspect := pc.is_in(words, suspects)) is not None:
            lines = block.split(b"\n")
            rows = self._reader(lines[row].decode() for row in pc.indices_nonzero(suspect).to_pylist())
            if any(map(self._reason_to_skip, rows)):
                return None
        return arrays

    def parse_any(self, block: bytes, line: int) -> tuple[list[Any], list[int], bytes]:
        """The wanted columns, the line of each row, and the text of a last row that is still in quotes."""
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
                self.file.skipped[reason] += 1
            else:
                if len(row) != len(self.header):
                    self._check_width(row, lines[start], line + start)
                for column, position in zip(columns, self.positions, strict=True):
                    column.append(row[position])
                numbers.append(line + start)
            start = reader.line_num
        return [pa.array(column, pa.string()) for column in columns], numbers, "".join(lines[start:]).encode()

    def _reader(self, lines: Any, strict: bool = False) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)

    def _reason_to_skip(self, row: list[str]) -> str | None:
        if not "".join(row).strip():
            return "empty row"
        if len(row) > 1 and row[0].strip() == self.titles[0] and [cell.strip() for cell in row] == self.titles:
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
        width = len(self.header)
        if "".join(row[width:] + self.titles[len(row) :]).strip() or len(row) <= max(self.positions):
            fix = f"Put a value that has a {self.delimiter!r} in quotes." if len(row) > width else "Mend or remove it."
            problem = f"has {counted(len(row), 'field')}, but the header has {width}: {quoted(text.strip())}. {fix}"
            raise InputError(problem, f"{self.place} {line}")
