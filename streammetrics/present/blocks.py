"""What there is to show, as plain data, and how numbers and labels are spelt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Heading:
    title: str


@dataclass(frozen=True)
class Note:
    title: str
    warning: bool = False


@dataclass(frozen=True)
class Grid:
    """A cell is a string, a number, a `(low, high)` pair or None."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def spelt(self) -> list[list[str]]:
        """The header, then the rows."""
        return [[_cell(cell) for cell in row] for row in (self.header, *self.rows)]

    def text_columns(self) -> list[bool]:
        return [all(isinstance(row[at], str) for row in self.rows) for at in range(len(self.header))]


@dataclass(frozen=True)
class Series:
    name: str
    values: Any
    x: Any = None  # numbers or datetimes, for Lines
    intervals: Sequence[tuple[float, float]] | None = None


@dataclass(frozen=True)
class Lines:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    unit_square: bool = False
    diagonal: bool = False
    markers: bool = True
    x_names: Sequence[str] | None = None  # for x = 0, 1, ...


@dataclass(frozen=True)
class Dots:
    """A row for each name, with a dot for each series."""

    title: str
    x_label: str
    names: Sequence[str]
    series: Sequence[Series]
    overall: float = math.nan


@dataclass(frozen=True)
class Heatmap:
    """A square of amounts, coloured by shares from 0 to 1."""

    title: str
    x_label: str
    y_label: str
    colour_label: str
    names: Sequence[str]
    amounts: Any
    shares: Any


Picture = Lines | Dots | Heatmap
Block = Heading | Note | Grid | Picture


def number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.4f}" if value == 0 or 0.01 <= abs(value) < 1e12 else f"{value:#.4g}"


def printable(text: str) -> str:
    """With newlines, escape codes and other invisible characters written as Python writes them."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def shortened(text: str, most: int) -> str:
    # Long labels tend to differ at the end, so that is kept.
    return text if len(text) <= most else f"{text[: most // 2 - 1]}...{text[2 - most // 2 :]}"


def label(value: Any) -> str:
    """A class or a group, quoted where its ends would not show."""
    if isinstance(value, tuple):
        return " / ".join(map(label, value))
    text = str(value)
    return shortened(text if text and text == text.strip() else repr(text), 60)


def _cell(cell: Any) -> str:
    if isinstance(cell, tuple):
        return " to ".join(map(number, cell))
    return "" if cell is None else printable(cell) if isinstance(cell, str) else number(cell)
