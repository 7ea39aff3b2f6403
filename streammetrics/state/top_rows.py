"""The few first rows of each cell, in an order that is total, so that the same rows always leave the same few."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .format import Reader, Writer, check
from .keys import Keys, united
from .segments import FIRST_CELL, Array, Targets, cells_of, edges_from, edges_of, gathered, lengths_of


@dataclass(slots=True, eq=False)
class TopRows:
    """Cell c has the rows `edges[c]:edges[c + 1]`, at most `most` of them, in order. Equal rows are each kept."""

    edges: Array
    rows: Keys
    most: int = 0

    @classmethod
    def empty(cls, size: int = 1) -> "TopRows":
        return cls(np.zeros(size + 1, np.int64), Keys())

    @classmethod
    def of(cls, cells: Sequence[Array], rows: Sequence[Keys], size: int, most: int) -> "TopRows":
        """Return the first rows of each cell, from several lists of rows and their cells."""
        ranks, parents, distinct = united(cells, rows, size)
        ranks = np.sort(ranks)
        owners = parents[ranks]
        kept = np.arange(len(ranks)) - edges_of(owners, size)[owners] < most
        return cls(edges_of(owners[kept], size), distinct.take(ranks[kept]), most)

    @classmethod
    def add(cls, parts: Sequence["TopRows"], targets: Targets = None, size: int = 1) -> "TopRows":
        moved = zip(parts, [FIRST_CELL] * len(parts) if targets is None else targets, strict=True)
        cells = [own.repeat(lengths_of(part.edges)) for part, own in moved]
        return cls.of(cells, [part.rows for part in parts], size, max(part.most for part in parts))

    def take(self, cells: Array) -> "TopRows":
        places, edges = gathered(self.edges, cells)
        return TopRows(edges, self.rows.take(places), self.most)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    def write(self, out: Writer) -> None:
        out.counts(lengths_of(self.edges))
        if len(self.rows):
            out.integers(self.most)
            self.rows.write(out)

    def read(self, source: Reader, size: int = 1) -> "TopRows":
        edges = edges_from(source.counts(size))
        if not edges[-1]:
            return self.empty(size)
        (most,) = source.integers(1)
        rows = Keys.read(source, int(edges[-1]))
        check(len(rows) == edges[-1] and (np.diff(united([cells_of(edges)], [rows], size)[0]) >= 0).all(), "rows")
        return TopRows(edges, rows, most)


def contenders(scores: Array, cells: Array | None, size: int, most: int) -> Array:
    """Return the places of the `most` highest scores of each cell, and of all that tie with them."""
    step = math.isqrt(len(scores) // (most * size))
    if step < 3:
        return np.flatnonzero(scores >= _bars(scores, cells, size, most, cells))
    # A sample's bar is no higher than the true one, and one pass with it leaves few rows to sort.
    left = np.flatnonzero(scores >= _bars(scores[::step], None if cells is None else cells[::step], size, most, cells))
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
