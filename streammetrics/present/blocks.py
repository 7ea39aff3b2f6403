"""What there is to show, as plain data."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .spelling import number, printable

_NO_LIMITS = (-math.inf, math.inf)


@dataclass(frozen=True)
class Link:
    """Text that leads somewhere on a page, and is plain text elsewhere. The caller quotes what goes in `href`."""

    text: str
    href: str
    current: bool = False  # whether the reader is there already


@dataclass(frozen=True)
class Heading:
    title: str
    href: str = ""


@dataclass(frozen=True)
class Menu:
    """A row of links, such as the ranges to choose from."""

    title: str
    links: Sequence[Link]


@dataclass(frozen=True)
class Banner:
    """A status that must be seen first. `word`, such as "firing", says in letters what the colour says."""

    word: str
    title: str
    tone: Literal["bad", "doubtful", "good"]
    detail: str = ""
    href: str = ""


@dataclass(frozen=True)
class Headline:
    """One number in large type. `meaning` reads on from it, as in "of rows were predicted correctly"."""

    title: str
    value: str
    meaning: str = ""
    detail: str = ""
    baseline: str = ""  # what a trivial model would get, as a sentence


@dataclass(frozen=True)
class Answer:
    """The sentences that a page opens with, in larger type."""

    title: str


@dataclass(frozen=True)
class Fold:
    """Blocks that a page hides until the title is clicked. On paper and in a terminal they are all there."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Facts:
    title: str
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Note:
    title: str
    warning: bool = False


@dataclass(frozen=True)
class Grid:
    """A cell is a string, a Link, a number, a `(low, high)` pair or None."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    prominent: bool = False  # whether a page shows it without a click

    def spelt(self, undefined: str | None = None) -> list[list[str]]:
        """Return the header, then the rows. `undefined` stands in for NaN."""
        return [[_cell(cell, undefined) for cell in row] for row in (self.header, *self.rows)]

    def text_columns(self) -> list[bool]:
        return [all(isinstance(row[at], str | Link | None) for row in self.rows) for at in range(len(self.header))]


@dataclass(frozen=True)
class Series:
    """A value that is NaN is a gap."""

    name: str
    values: Any
    x: Any = None  # numbers or datetimes, for Lines
    intervals: Sequence[tuple[float, float]] | None = None


@dataclass(frozen=True)
class Mark:
    """A dashed line across a picture, named in its legend."""

    at: Any  # a number, or on an axis of time a datetime
    name: str


@dataclass(frozen=True)
class Spot:
    """A point of a picture that bears a letter, which a table explains."""

    x: float
    y: float
    letter: str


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
    limits: tuple[float, float] = _NO_LIMITS  # that the axis of values stays within
    bounds: Sequence[Mark] = ()  # horizontal
    onsets: Sequence[Mark] = ()  # vertical; one outside the x of the series is only named
    spots: Sequence[Spot] = ()

    def zone(self) -> dt.tzinfo | None:
        """Return the time zone of the x values, or None if they are numbers."""
        first = next((series.x[0] for series in self.series if len(series.x)), None)
        return (first.tzinfo or dt.UTC) if isinstance(first, dt.datetime) else None


@dataclass(frozen=True)
class Dots:
    """A row for each name, with a dot for each series."""

    title: str
    x_label: str
    names: Sequence[str | Link]
    series: Sequence[Series]
    overall: float = math.nan  # where a dashed line is drawn
    overall_name: str = "overall"
    limits: tuple[float, float] = _NO_LIMITS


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
Block = Heading | Menu | Banner | Answer | Headline | Fold | Facts | Note | Grid | Picture


def text_of(name: str | Link) -> str:
    return name.text if isinstance(name, Link) else name


def _cell(cell: Any, undefined: str | None) -> str:
    if cell is None:
        return ""
    if isinstance(cell, str | Link):
        return printable(text_of(cell))
    if isinstance(cell, tuple):
        return "" if undefined is not None and any(map(math.isnan, cell)) else " to ".join(map(number, cell))
    return undefined if undefined is not None and cell != cell else number(cell)
