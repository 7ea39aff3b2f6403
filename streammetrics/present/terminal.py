"""Blocks as plain text."""

import unicodedata
from collections.abc import Iterable

from .blocks import Block, Grid, Heading, Note, printable


def text(blocks: Iterable[Block]) -> str:
    """Pictures are left out."""
    paragraphs = []
    for block in blocks:
        if isinstance(block, Grid):
            paragraphs.append(_table(block))
        elif isinstance(block, Heading | Note):
            warning = isinstance(block, Note) and block.warning
            paragraphs.append("Warning: " * warning + printable(block.title))
    return "\n\n".join(paragraphs)


def _table(table: Grid) -> str:
    rows, to_left = table.spelt(), table.text_columns()
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(map(_padded, row, widths, to_left)).rstrip() for row in rows]
    return "\n".join([printable(table.title), *lines] if table.title else lines)


def _padded(cell: str, width: int, to_left: bool) -> str:
    padding = " " * (width - _width(cell))
    return cell + padding if to_left else padding + cell


def _width(cell: str) -> int:
    """In a terminal's columns."""
    spacing = (letter for letter in cell if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)
