"""The cells of a confusion matrix that are in use, with the labels that they refer to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .format import Reader, Writer, check
from .table import Table, ascending, same

Array = NDArray[Any]


@dataclass(frozen=True, slots=True, eq=False)
class Cells:
    """Sums of w and w*w under `true * 2**32 + predicted + 1`, both being places in `labels`.

    `labels` holds, in order, just those in use: int64, or str objects. A predicted -1 is the ignored value.
    """

    labels: Array
    table: Table

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), Table.empty(2))

    @classmethod
    def of(cls, labels: Array, true: Array, predicted: Array, sums: Table) -> Self:
        """Where row i of `sums` is the cell of `labels[true[i]]` and `labels[predicted[i]]`."""
        used = np.zeros(len(labels) + 1, bool)
        used[true] = used[predicted] = True
        if np.count_nonzero(used[:-1]) < len(labels) or not ascending(labels):
            kept = used[:-1].nonzero()[0]
            labels, places = labels[kept], np.arange(len(kept))
            if not ascending(labels):
                labels, places = np.unique(labels, return_inverse=True)
            moved = np.empty(len(used), np.int64)
            moved[kept], moved[-1] = places, -1
            true, predicted = moved[true], moved[predicted]
        return cls(labels, sums.rekeyed(_keys(true, predicted)))

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if len(part.labels)]
        if len(filled) < 2:
            return (filled or parts)[0]
        labels = filled[0].labels
        if not all(same(part.labels, labels) for part in filled[1:]):
            labels = np.sort(np.concatenate([part.labels for part in filled]), kind="stable")
            labels = labels[np.concatenate(([True], labels[1:] != labels[:-1]))]
        return cls(labels, Table.total([part._table_for(labels) for part in filled]))

    def _table_for(self, labels: Array) -> Table:
        if len(labels) == len(self.labels):
            return self.table
        moved = np.concatenate((labels.searchsorted(self.labels), [-1]))
        true, predicted = self.places()
        return Table(_keys(moved[true], moved[predicted]), self.table.digits, self.table.low)  # their order is kept

    def places(self) -> tuple[Array, Array]:
        """Each cell's true and predicted place in `labels`."""
        return self.table.keys >> 32, (self.table.keys & 0xFFFFFFFF) - 1

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def write(self, out: Writer) -> None:
        out.json(self.labels.tolist())
        self.table.write(out)

    def read(self, source: Reader) -> Self:
        listed = source.json()
        check(isinstance(listed, list) and set(map(type, listed)) in ({int}, {str}, set()), "labels")
        strings = bool(listed) and isinstance(listed[0], str)
        check(strings or all(-(2**63) <= label < 2**63 for label in listed), "labels")
        cells = type(self)(np.array(listed, object if strings else np.int64), self.table.read(source))
        used = np.unique(np.concatenate([*cells.places()]))
        check(cells.table.within(0, 2**63) and np.array_equal(used[used >= 0], np.arange(len(listed))), "cells")
        check((cells.labels[1:] > cells.labels[:-1]).all() and cells.table.never_negative(), "cells")
        return cells


def _keys(true: Array, predicted: Array) -> Any:
    return (true.astype(np.int64, copy=False) << 32) + predicted + 1
