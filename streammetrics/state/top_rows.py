"""The few first rows of each cell, in an order that is total, so that the same rows always leave the same few."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .format import Reader, Writer, check
from .keys import Keys
from .segments import (
    FIRST_CELL,
    Array,
    Targets,
    ascending,
    cells_of,
    distinct,
    edges_from,
    edges_of,
    gathered,
    joined,
    lengths_of,
)

_BLOCK = 512  # scores, of which only the highest is looked at first


@dataclass(slots=True, eq=False)
class TopRows:
    """Cell c has the rows `edges[c]:edges[c + 1]`, at most `most` of them, in order. Equal rows are each kept."""

    edges: Array
    columns: tuple[Array, ...] = ()  # int64, or plain values as keys may be. The first decides the order first
    most: int = 0

    @classmethod
    def empty(cls, size: int = 1) -> "TopRows":
        return cls(np.zeros(size + 1, np.int64))

    @classmethod
    def of(cls, cells: Array, columns: Sequence[Array], size: int, most: int) -> "TopRows":
        """Return the first rows of each cell, from the cell of each row and its values."""
        order = _order(cells, columns)
        kept = order[:most] if size == 1 else order[np.arange(len(order)) - edges_of(cells, size)[cells[order]] < most]
        return cls(edges_of(cells[kept], size), tuple([column[kept] for column in columns]), most)

    @classmethod
    def add(cls, parts: Sequence["TopRows"], targets: Targets = None, size: int = 1) -> "TopRows":
        moved = zip(parts, [FIRST_CELL] * len(parts) if targets is None else targets, strict=True)
        cells = joined([own.repeat(lengths_of(part.edges)) for part, own in moved])
        if not len(cells):
            return cls.empty(size)
        columns = [*map(joined, zip(*[part.columns for part in parts if part.columns], strict=True))]
        most = max(part.most for part in parts)
        if len(cells) > 4 * most * size:  # as when many groups are added up
            left = contenders(-columns[0].astype(float), cells, size, most)
            cells, columns = cells[left], [column[left] for column in columns]
        return cls.of(cells, columns, size, most)

    def take(self, cells: Array) -> "TopRows":
        places, edges = gathered(self.edges, cells)
        return TopRows(edges, tuple([column[places] for column in self.columns]) if len(places) else (), self.most)

    @property
    def nbytes(self) -> int:
        return sum([column.nbytes for column in self.columns])

    def write(self, out: Writer) -> None:
        out.counts(lengths_of(self.edges))
        if self.columns:
            out.integers(self.most)
            values, codes = zip(*map(_coded, self.columns), strict=True)
            Keys(values, codes, True).write(out)

    def read(self, source: Reader, size: int = 1) -> "TopRows":
        edges = edges_from(source.counts(size))
        if not edges[-1]:
            return self.empty(size)
        (most,), rows = source.integers(1), Keys.read(source, int(edges[-1]))
        columns = tuple(map(rows.column, range(len(rows.codes))))
        check(ascending(_order(cells_of(edges), rows.codes)), "rows")
        return TopRows(edges, columns, most)


def _coded(column: Array) -> tuple[Array, Array]:
    """Return a column's distinct values in order, and the place of each item among them."""
    if column.dtype != object:
        return distinct(column)[::-1]
    keys = Keys.of(column.tolist())
    return keys.values[0], keys.codes[0]


def _order(cells: Array, columns: Sequence[Array]) -> Array:
    return np.lexsort([*[_coded(own)[1] if own.dtype == object else own for own in columns[::-1]], cells])


def contenders(scores: Array, cells: Array | None, size: int, most: int) -> Array:
    """Return the places of the `most` highest scores of each cell, of all ties, and perhaps of a few more."""
    # The bar of some of the scores is no higher than that of all, and leaves few to sort.
    if cells is None and len(scores) > 4 * most * _BLOCK:
        tops = np.maximum.reduceat(scores, np.arange(0, len(scores), _BLOCK))
        blocks = (tops >= (bar := _bars(tops, None, size, most, None))).nonzero()[0]
        left = (blocks[:, None] * _BLOCK + np.arange(_BLOCK)).ravel()
        left = left[: left.searchsorted(len(scores))]
        left = left[scores[left] >= bar]
        if len(left) < 4 * most:
            return np.asarray(left)
    elif (step := math.isqrt(len(scores) // (most * size))) > 2:
        sampled = None if cells is None else cells[::step]
        left = np.flatnonzero(scores >= _bars(scores[::step], sampled, size, most, cells))
    else:
        left = np.arange(len(scores))
    own = None if cells is None else cells[left]
    return left[scores[left] >= _bars(scores[left], own, size, most, own)]


def _bars(scores: Array, cells: Array | None, size: int, most: int, wanted: Array | None) -> Array | float:
    """Return the score in place `most` from the top, for each of the `wanted` cells."""
    if cells is None:
        return float(np.partition(scores, -most)[-most]) if len(scores) > most else -math.inf
    order = scores.argsort()
    order = order[cells.astype(np.min_scalar_type(size))[order].argsort(kind="stable")]
    edges = edges_of(cells, size)
    bars = np.where(lengths_of(edges) > most, scores[order[np.maximum(edges[1:] - most, 0)]], -math.inf)
    return np.asarray(bars[wanted])


def sortable(floats: Array) -> Array:
    """Return an integer for each float, in the same order."""
    return _mirrored((floats.astype(np.float64) + 0.0).view(np.int64))


def floats_of(integers: Array) -> Array:
    """Undo `sortable`."""
    return _mirrored(integers).view(np.float64)


def _mirrored(bits: Array) -> Array:
    return np.asarray(bits ^ ((bits >> 63) & (2**63 - 1)))
