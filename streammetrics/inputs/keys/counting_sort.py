"""A counting sort on threads, which puts the rows of each group or bucket side by side."""

from collections.abc import Sequence

import numpy as np

from ... import kernels
from ...threads import in_parts
from ..arrays.column import Array

ROWS_PER_THREAD = 1 << 16


class CountingSort:
    """`counts[code, i]` is the number of rows in `parts[i]` that have the code."""

    def __init__(self, codes: Array, parts: Sequence[slice], counts: Array) -> None:
        self._codes, self._parts = codes, parts
        self._slots = (counts.cumsum().reshape(counts.shape) - counts).T
        used = (totals := counts.sum(1)).nonzero()[0]
        starts, stops = self._slots[0, used], self._slots[0, used] + totals[used]
        self.spans = dict(zip(used.tolist(), map(slice, starts.tolist(), stops.tolist()), strict=True))

    def in_order(self, column: Array) -> Array:
        """Return the column with its rows in the order of `spans`."""
        if (width := column.nbytes // len(column)) not in (1, 2, 4, 8) or column.dtype.hasobject:
            return column.take(self.in_order(np.arange(len(column))), 0)
        out = np.empty(column.shape, column.dtype)
        source, target = (array.reshape(-1).view(f"u{width}") for array in (np.ascontiguousarray(column), out))

        def deal(start: int, stop: int) -> None:
            for part, slots in zip(self._parts[start:stop], self._slots[start:stop], strict=True):
                kernels.buckets.deal(source[part], self._codes[part], slots.copy(), target)

        in_parts(deal, len(self._parts), 0)
        return out


def counting_sort(codes: Array, span: int) -> CountingSort:
    """Return the order of rows by their codes, which are in `range(span)`."""
    codes = np.ascontiguousarray(codes, np.int64)
    narrow = np.empty(len(codes), np.uint16 if span <= 1 << 16 else np.uint32)

    def count(start: int, stop: int) -> tuple[slice, Array]:
        counts = np.zeros(span, np.uint64)
        kernels.buckets.count_codes(codes[start:stop], narrow[start:stop], counts)
        return slice(start, stop), counts

    parts, counts = zip(*in_parts(count, len(codes), max(ROWS_PER_THREAD, span)), strict=True)
    return CountingSort(narrow, parts, np.array(counts).T)
