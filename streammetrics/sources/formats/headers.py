"""Finds the header and the delimiter of a text table, and never takes a row of data for a title or a header."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import InputError
from ..columns import MissingColumn, counted, find, fold, quoted
from .text import LONGEST_ROW

SEARCHED_LINES = 100
NO_HEADER = "If the file has no header, pass header=False, and name the columns by number, from 0."

_DELIMITERS = "\t,;|"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
_CONLL = re.compile(r"\S+( +\S+)* +(O|[BIESLU]-\S+)")


class Header(NamedTuple):
    lines: int  # before the first row
    delimiter: str
    titles: list[str]
    positions: list[int]  # of the wanted columns


def fields(line: str, delimiter: str) -> list[str]:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_ROW))
    if delimiter == " ":
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def locate(lines: list[str], names: Sequence[str], source: str) -> Header:
    """Return the first line that has most of the names."""
    wanted = set(map(fold, names))
    best, best_score = (1, ",", [""]), (-1, 0)
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            titles = fields(line, delimiter)
            if (score := (len(wanted.intersection(map(fold, titles))), len(titles))) > best_score:
                best, best_score = (number, delimiter, titles), score
        if best_score[0] == len(wanted):
            break
    try:
        return Header(*best, find(names, best[2], source))
    except MissingColumn as error:
        raise MissingColumn(_why_missing(lines, wanted, best[1], source, str(error))) from None


def _why_missing(lines: list[str], wanted: set[str], delimiter: str, source: str, message: str) -> str:
    filled = [line.strip() for line in lines if line.strip()] or [""]
    if all(_CONLL.fullmatch(" ".join(line.split())) for line in filled):
        return (
            f"{source} is in the CoNLL format, with a token and its tags on each line, and no header. To score "
            "entities with Spans, save each sentence's tags as lists in JSON Lines. To score tokens, pass "
            "header=False, and name the columns by number, from 0."
        )
    if wanted <= set(map(fold, fields(filled[0].replace('"', ""), " "))) and len(fields(filled[0], delimiter)) == 1:
        return f"{source} has spaces between its fields. Save it with commas or tabs."
    could_be_data = all(map(str.isdigit, wanted)) or _could_be_data([fields(line, delimiter) for line in filled])
    return f"{message} {NO_HEADER}" if could_be_data else message


def refuse_data_as_header(lines: list[str], header: Header, place: str) -> None:
    """Refuse a header, or a title above it, that could be a row."""
    rows = [fields(line, header.delimiter) for line in lines]
    table = [row for row in rows[header.lines - 1 :] if any(row)]
    if _could_be_data(table):
        problem = f"could be a header or a row: {quoted(lines[header.lines - 1])}. {NO_HEADER}"
        raise InputError(f"{problem} If it is one, give the columns other names.", f"{place} {header.lines}")
    for number in range(header.lines - 1, 0, -1) if table[1:] else ():
        row = rows[number - 1]
        if not any(row):  # An empty line sets the titles apart.
            break
        if len(row) == len(header.titles) and all(_fits(row[at], table[1][at : at + 1]) for at in header.positions):
            problem = f"stands above the header, but could be a row: {quoted(lines[number - 1])}. {NO_HEADER}"
            raise InputError(f"{problem} If it is a title, put an empty line after it.", f"{place} {number}")


def _fits(cell: str, below: list[str]) -> bool:
    return bool(cell) and (is_number(cell) or not any(map(is_number, below)))


def _could_be_data(table: list[list[str]]) -> bool:
    """Whether each cell of the first row is a value of the other rows, or a number above whole numbers."""
    titles, rows = table[0], [row for row in table[1:] if row != table[0] and len(row) == len(table[0])]
    values = {cell for row in rows for cell in row if cell}
    return bool(rows) and all(
        title in values or (is_number(title) and all(row[at].lstrip("-").isdigit() for row in rows))
        for at, title in enumerate(titles)
    )


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def by_number(lines: list[str], names: Sequence[str], source: str) -> Header:
    """Return the layout of a file with no header. Commas come after other delimiters, since they may be decimal."""
    filled = [line for line in lines if line.strip()] or [""]
    only_first = set(map(fold, names)) == {"0"}
    if only_first and all(re.fullmatch(r"\s*-?\d+,\d+\s*", line) for line in filled):
        raise InputError(f"{source} could have decimal commas or two columns: {quoted(filled[0])}. Give it a header.")
    candidates = "\t;|," if only_first else "\t;|, "
    fitting = (mark for mark in candidates if all(len(fields(line, mark)) > 1 for line in filled))
    likely = (mark for mark in candidates if not only_first and len(fields(filled[0], mark)) > 1)
    delimiter = next(fitting, None) or next(likely, "\t")
    titles = list(map(str, range(len(fields(filled[0], delimiter)))))
    if unknown := [name for name in names if fold(name) not in titles]:
        has = f"It has {counted(len(titles), 'column')}, and with header=False they go by number, from 0."
        raise MissingColumn(f"{source} has no column {unknown[0]!r}. {has}")
    return Header(0, delimiter, titles, find(names, titles, source))
