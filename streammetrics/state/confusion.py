"""The pairs of true and predicted labels that occur, with their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .format import Reader, Writer, check
from .segments import Array, Targets, ascending, same
from .table import Table


@dataclass(slots=True, eq=False)
class ConfusionCounts:
    """Sums of w and w*w under `true * (len(labels) + 1) + predicted + 1`, both being places in `labels`.

    `labels` holds, in order, just those that some cell uses: int64, or str objects. A predicted -1 is `ignore`.
    """

    labels: Array
    table: Table

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), Table.empty(2))

    @classmethod
    def of(cls, labels: Array, true: Array, predicted: Array, sums: Table) -> Self:
        """Entry i of `sums` is that of `labels[true[i]]` and `labels[predicted[i]]`."""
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
        return cls(labels, sums.rekeyed(_keys(true, predicted, labels)))

    @classmethod
    def add(cls, parts: Sequence[Self], targets: Targets = None, size: int = 1) -> Self:
        known = [part.labels for part in parts if len(part.labels)] or [parts[0].labels]
        labels = known[0]
        if not all(same(other, labels) for other in known[1:]):
            labels = np.sort(np.concatenate(known), kind="stable")
            labels = labels[np.concatenate(([True], labels[1:] != labels[:-1]))]
        return cls(labels, Table.add([part._table_for(labels) for part in parts], targets, size))

    def _table_for(self, labels: Array) -> Table:
        if len(self.labels) in (0, len(labels)):
            return self.table
        moved = np.concatenate((labels.searchsorted(self.labels), [-1]))
        true, predicted = self.places()
        return self.table.with_keys(_keys(moved[true], moved[predicted], labels))

    def take(self, cells: Array) -> Self:
        taken = type(self)(self.labels, self.table.take(cells))
        return self.of(self.labels, *taken.places(), taken.table)

    def negated(self) -> Self:
        return type(self)(self.labels, self.table.negated())

    def places(self) -> tuple[Array, Array]:
        """Return each entry's true and predicted place in `labels`."""
        true = self.table.keys // (len(self.labels) + 1)
        return true, self.table.keys - true * (len(self.labels) + 1) - 1

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def never_negative(self) -> bool:
        return self.table.never_negative()

    def write(self, out: Writer) -> None:
        out.json(self.labels.tolist())
        self.table.write(out)

    def read(self, source: Reader, size: int = 1) -> Self:
        listed = source.json()
        check(isinstance(listed, list) and set(map(type, listed)) in ({int}, {str}, set()), "labels")
        strings = bool(listed) and isinstance(listed[0], str)
        check(strings or not listed or -(2**63) <= min(listed) <= max(listed) < 2**63, "labels")
        labels, table = np.array(listed, object if strings else np.int64), self.table.read(source, size)
        if source.version == 1:  # its keys are `true * 2**32 + predicted + 1`
            true, predicted = table.keys >> 32, (table.keys & 0xFFFFFFFF) - 1
            check(((true >= 0) & (true < len(labels)) & (predicted < len(labels))).all(), "labels")
            table = table.with_keys(_keys(true, predicted, labels))
        check(table.within(0, len(labels) * (len(labels) + 1)) and table.never_negative(), "counts")
        counts, used = type(self)(labels, table), np.zeros(len(labels) + 1, bool)
        true, predicted = counts.places()
        used[true] = used[predicted] = True
        check(used[:-1].all() and ascending(labels), "labels")
        return counts


def _keys(true: Array, predicted: Array, labels: Array) -> Array:
    return np.asarray(true.astype(np.int64, copy=False) * (len(labels) + 1) + predicted + 1)
