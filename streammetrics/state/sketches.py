"""A sketch for each column of scores: what `Curves` and `Distribution` keep."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from ..threads import in_parts
from .format import Reader, Writer, check
from .sketch import INFINITY_BITS, NO_SCORES, TOP_LEVEL, Array, Sketch, coarser
from .sorted_bins import sketches_of
from .table import Table

_MANY_COLUMNS, _MOST_RAW_ROWS = 4, 1024
_MOST_RAW_BATCHES = 8  # more are joined, since an array of a few rows is mostly overhead
_SCORES_PER_THREAD = 1 << 16
SORTED_ROWS = 1 << 16  # up to so many, sorting all columns at once beats hashing each


def rows_per_thread(max_bins: int, weighted: bool) -> int:
    """Making a thread's sketches and adding them up costs as much as about 20 rows a bin, or 4 with weights."""
    return max((16 if weighted else 64) * max_bins, SORTED_ROWS)


class RawScores(NamedTuple):
    """Rows that are not binned yet. The first two have a column for each curve."""

    scores: Array
    positive: Array
    weights: Array | None
    known: Array | None  # which entries count, where some are masked

    def copy(self) -> "RawScores":
        arrays: list[Any] = [None if array is None else array.copy() for array in self]
        return RawScores(*arrays)

    def binned(self, max_bins: int) -> tuple[Sketch, ...]:
        if self.scores.shape[1] >= _MANY_COLUMNS and len(self.scores) <= SORTED_ROWS:
            return tuple(sketches_of(self.scores, self.positive, self.known, self.weights, max_bins))

        def some(start: int, stop: int) -> list[Sketch]:
            return [self._column(at, max_bins) for at in range(start, stop)]

        # Threads that share out the columns, and not the rows, leave nothing to add up.
        return tuple(chain(*in_parts(some, self.scores.shape[1], _SCORES_PER_THREAD // len(self.scores))))

    def are_few(self, max_bins: int) -> bool:
        """Whether the fixed cost of each column would outweigh that of the rows."""
        return len(self.scores) <= min(max_bins, _MOST_RAW_ROWS)

    def _column(self, at: int, max_bins: int) -> Sketch:
        known = slice(None) if self.known is None else self.known[:, at]
        scores, positive = (np.ascontiguousarray(array[known, at]) for array in (self.scores, self.positive))
        if not len(scores):
            return NO_SCORES
        return Sketch.of(scores, positive, None if self.weights is None else self.weights[known], max_bins)


class Sketches:
    """A sketch per score column, each of at most `max_bins` bins. There are none before the first row.

    Binning has a fixed cost for each column. So a few rows, as a group gets, are kept raw until there are more or
    someone reads them. A sketch depends on the set of scores alone, so this never shows.
    """

    __slots__ = ("_held", "areas", "max_bins", "nbytes")

    def __init__(self, max_bins: int = 0, columns: tuple[Sketch, ...] = (), raw: tuple[RawScores, ...] = ()) -> None:
        self.max_bins, self._held = max_bins, (columns, raw)
        self.areas: dict[Sketch, list[float]] | None = None  # kept by the first read that works them out
        self.nbytes = sum(sketch.table.nbytes for sketch in columns)
        self.nbytes += sum(array.nbytes for rows in raw for array in rows if array is not None)

    @classmethod
    def of(cls, rows: RawScores, max_bins: int) -> Self:
        if not rows.are_few(max_bins):
            return cls(max_bins, rows.binned(max_bins))
        return cls(max_bins, (), (rows.copy(),))

    @property
    def columns(self) -> tuple[Sketch, ...]:
        columns, raw = self._held
        if raw:
            columns = _pooled([columns, *_binned(raw, self.max_bins)], self.max_bins)
            self._held = columns, ()
        return columns

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if any(part._held)]
        if len(filled) < 2:
            return (filled or parts)[0]
        max_bins, held = filled[0].max_bins, [part._held for part in filled]
        binned, raw = [columns for columns, _ in held], tuple(rows for _, some in held for rows in some)
        if sum(len(rows.scores) for rows in raw) > min(max_bins, _MOST_RAW_ROWS):
            binned, raw = binned + _binned(raw, max_bins), ()
        elif len(raw) > _MOST_RAW_BATCHES:
            raw = _joined(raw)
        return cls(max_bins, _pooled(binned, max_bins), raw)

    def write(self, out: Writer) -> None:
        out.integers(self.max_bins, len(self.columns))
        for sketch in self.columns:
            out.integers(sketch.level)
            sketch.table.write(out)
            out.integers(sketch.formats)

    def read(self, source: Reader) -> Self:
        max_bins, count = source.integers(2)
        check(count > 0 or (max_bins, count) == (0, 0), "sketch size")
        columns = tuple(
            Sketch(source.integers(1)[0], Table.empty(2).read(source), *source.integers(1)) for _ in range(count)
        )
        for sketch in columns:
            check(0 <= sketch.level <= TOP_LEVEL and len(sketch.table.keys) <= max_bins, "sketch size")
            least, most = coarser(np.array([-INFINITY_BITS, INFINITY_BITS]), 0, sketch.level).tolist()
            check(sketch.table.within(least, most + 1) and sketch.table.never_negative(), "sketch")
            check(0 <= sketch.formats <= NO_SCORES.formats, "sketch")
        return type(self)(max_bins, columns)


def _joined(raw: Sequence[RawScores]) -> tuple[RawScores, ...]:
    """One batch for each set of dtypes."""
    alike: dict[Any, list[RawScores]] = {}
    for rows in raw:
        alike.setdefault(tuple([None if array is None else array.dtype.char for array in rows]), []).append(rows)
    found = []
    for many in alike.values():
        arrays: list[Any] = [None if same[0] is None else np.concatenate(same) for same in zip(*many, strict=True)]
        found.append(RawScores(*arrays))
    return tuple(found)


def _binned(raw: Sequence[RawScores], max_bins: int) -> list[tuple[Sketch, ...]]:
    return [rows.binned(max_bins) for rows in (_joined(raw) if len(raw) > 1 else raw)]


def _pooled(many: Sequence[tuple[Sketch, ...]], max_bins: int) -> tuple[Sketch, ...]:
    filled = [columns for columns in many if columns]
    if len(filled) == 1:
        return filled[0]
    return tuple(Sketch.pooled(sketches).fitted(max_bins) for sketches in zip(*filled, strict=True))
