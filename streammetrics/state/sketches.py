"""A sketch for each cell and each column of scores: what `Curves` and `Distribution` keep."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..threads import cached, in_parts
from .format import Reader, Writer, check
from .segments import FIRST_CELL, NO_CELLS, Array, Targets, distinct_pairs, joined
from .sketch import (
    INFINITY_BITS,
    NO_SCORES,
    TOP_LEVEL,
    Sketch,
    coarser,
    exact_keys,
    fitting_level,
    formats_holding,
    scores_of,
)
from .sorted_bins import sketches_of
from .table import Table, weight_digits

_MANY_COLUMNS = 4
_SCORES_PER_THREAD = 1 << 16
SORTED_ROWS = 1 << 16  # up to so many, sorting all columns at once beats hashing each


def rows_per_thread(max_bins: int, weighted: bool) -> int:
    """Making a thread's sketches and adding them up costs as much as about 20 rows a bin, or 4 with weights."""
    return max((16 if weighted else 64) * max_bins, SORTED_ROWS)


class ScoredRows(NamedTuple):
    """Rows to be binned. The first two have a column for each curve."""

    scores: Array
    positive: Array
    weights: Array | None
    known: Array | None = None  # which entries count, where some are masked

    def binned(self, max_bins: int) -> list[Sketch]:
        if self.scores.shape[1] >= _MANY_COLUMNS and len(self.scores) <= SORTED_ROWS:
            return sketches_of(self.scores, self.positive, self.known, self.weights, max_bins)

        def some(start: int, stop: int) -> list[Sketch]:
            return [self._column(at, max_bins) for at in range(start, stop)]

        # Threads that share out the columns, and not the rows, leave nothing to add up.
        return [*chain(*in_parts(some, self.scores.shape[1], _SCORES_PER_THREAD // len(self.scores)))]

    def _column(self, at: int, max_bins: int) -> Sketch:
        known = slice(None) if self.known is None else self.known[:, at]
        scores, positive = (np.ascontiguousarray(array[known, at]) for array in (self.scores, self.positive))
        if not len(scores):
            return NO_SCORES
        return Sketch.of(scores, positive, None if self.weights is None else self.weights[known], max_bins)

    def exact_bins(self, cells: Array, size: int) -> Table:
        """Return a table with a cell for each curve, and a key for each distinct score."""
        width, known = self.scores.shape[1], slice(None) if self.known is None else self.known.ravel()
        curves, positive = _curves(cells, width)[known], self.positive.ravel()[known]
        ranks, curves, keys = distinct_pairs(curves, exact_keys(self.scores.ravel()[known]), size * width)
        if self.weights is None:
            digits, low = np.bincount(2 * ranks + positive, minlength=2 * len(keys)), 0
        else:
            digits, low = weight_digits(2 * ranks + positive, self.weights.repeat(width)[known], 2 * len(keys), 1)
        return Table.of_entries(curves, keys, digits.reshape(len(keys), 2, -1), low, size * width)


@dataclass(eq=False)
class Sketches:
    """Curve `cell * width + column` is a cell of `table`, with at most `max_bins` keys. With no rows, `width` is 0."""

    max_bins: int = 0
    width: int = 0
    levels: Array = field(default_factory=lambda: NO_CELLS)
    formats: Array = field(default_factory=lambda: NO_CELLS)
    table: Table = field(default_factory=lambda: NO_SCORES.table)

    @classmethod
    def of(cls, rows: ScoredRows, max_bins: int, cells: Array | None = None, size: int = 1) -> "Sketches":
        if cells is None:
            return cls.of_columns(rows.binned(max_bins), max_bins)
        table = rows.exact_bins(cells, size)
        formats = formats_holding(scores_of(table.keys), table.edges)
        return cls(max_bins, rows.scores.shape[1], np.zeros(table.size, np.int64), formats, table).fitted(max_bins)

    @classmethod
    def of_columns(cls, columns: Sequence[Sketch], max_bins: int) -> "Sketches":
        """Return those of one cell."""
        levels, formats = np.array([[sketch.level for sketch in columns], [sketch.formats for sketch in columns]])
        tables, width = [sketch.table for sketch in columns], len(columns)
        table = tables[0] if width == 1 else Table.add(tables, [*np.arange(width)[:, None]], width)
        return cls(max_bins, width, levels, formats, table)

    def curve(self, at: int) -> Sketch:
        table = self.table if len(self.levels) == 1 else self.table.take(np.array([at]))
        return Sketch(self.levels.item(at), table, self.formats.item(at))

    @cached
    def known_reads(self) -> dict[Any, Any]:
        """What readers have worked out, since several keys share it."""
        return {}

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    @classmethod
    def add(cls, parts: Sequence["Sketches"], targets: Targets = None, size: int = 1) -> "Sketches":
        given = zip(parts, [FIRST_CELL] * len(parts) if targets is None else targets, strict=True)
        filled = [(part, cells) for part, cells in given if part.width]
        if not filled or (len(filled) == 1 and targets is None):
            return filled[0][0] if filled else parts[0]
        max_bins, width = filled[0][0].max_bins, filled[0][0].width
        if width == size == 1 and all(len(part.levels) == 1 for part, _ in filled):
            return cls.of_columns([Sketch.pooled([part.curve(0) for part, _ in filled]).fitted(max_bins)], max_bins)
        moved = [_curves(cells, width) for _, cells in filled]
        levels, formats = np.zeros(size * width, np.int64), np.full(size * width, NO_SCORES.formats)
        np.maximum.at(levels, joined(moved), joined([part.levels for part, _ in filled]))
        np.bitwise_and.at(formats, joined(moved), joined([part.formats for part, _ in filled]))
        tables = [part._table_at(levels[curves]) for (part, _), curves in zip(filled, moved, strict=True)]
        return cls(max_bins, width, levels, formats, Table.add(tables, moved, size * width)).fitted(max_bins)

    def _table_at(self, levels: Array) -> Table:
        if not np.count_nonzero(levels != self.levels):
            return self.table
        lengths = self.table.lengths
        return self.table.rekeyed(coarser(self.table.keys, self.levels.repeat(lengths), levels.repeat(lengths)))

    def fitted(self, max_bins: int) -> "Sketches":
        """Return each curve at the lowest level at which it has at most so many bins."""
        levels, edges = self.levels.copy(), self.table.edges
        for at in np.flatnonzero(self.table.lengths > max_bins).tolist():
            levels[at] = fitting_level(self.table.keys[edges[at] : edges[at + 1]], levels.item(at), max_bins)
        return replace(self, levels=levels, table=self._table_at(levels))

    def take(self, cells: Array) -> "Sketches":
        if not self.width:
            return self
        curves = _curves(cells, self.width)
        return Sketches(self.max_bins, self.width, self.levels[curves], self.formats[curves], self.table.take(curves))

    def negated(self) -> "Sketches":
        return replace(self, table=self.table.negated())

    def never_negative(self) -> bool:
        return self.table.never_negative()

    def write(self, out: Writer) -> None:
        out.integers(self.max_bins, self.width)
        if self.width:
            out.array(np.stack([self.levels, self.formats]), "<u1")
            self.table.write(out)

    def read(self, source: Reader, size: int = 1) -> "Sketches":
        max_bins, width = source.integers(2)
        check(width > 0 or (max_bins, width) == (0, 0), "sketch size")
        if not width:
            return self
        if source.version == 1:
            read = NO_SCORES.table.read
            columns = [Sketch(source.integers(1)[0], read(source), source.integers(1)[0]) for _ in range(width)]
            found = self.of_columns(columns, max_bins)
        else:
            levels, formats = source.array("<u1", 2, size * width).astype(np.int64)
            found = Sketches(max_bins, width, levels, formats, NO_SCORES.table.read(source, size * width))
        levels, table = found.levels, found.table
        check(((levels >= 0) & (levels <= TOP_LEVEL) & (table.lengths <= max_bins)).all(), "sketch size")
        least, most = (coarser(np.full(len(levels), end), 0, levels) for end in (-INFINITY_BITS, INFINITY_BITS))
        used = np.flatnonzero(table.lengths)
        firsts, lasts = table.keys[table.edges[used]], table.keys[table.edges[used + 1] - 1]
        check((firsts >= least[used]).all() and (lasts <= most[used]).all() and table.never_negative(), "sketch")
        check(((found.formats >= 0) & (found.formats <= NO_SCORES.formats)).all(), "sketch")
        return found


def _curves(cells: Array, width: int) -> Array:
    return cells if width == 1 else (cells[:, None] * width + np.arange(width)).ravel()
