"""The sums that a device made of many rows of class scores, in the forms that states are made of."""

from typing import NamedTuple

import numpy as np

from ..inputs.arrays.column import Array
from ..state.confusion import ConfusionCounts
from ..state.moments import MomentSums
from ..state.table import Table
from .records import EXPONENTS, FIRST_BAD_ROW, HALF_BITS, LOSS_SUMS, OMITTED, PAIRS, count_slots

_LOWEST_DIGIT = -10  # the square of the least float32 is 2**-298
_DIGITS = 22  # and this leaves room for 2**63 squares of the greatest, each below 2**256


class FirstBadRow(NamedTuple):
    """The first row that must be refused."""

    row: int
    label: int
    verdict: int
    evidence: float


class ClassTable:
    """Counts of rows that have one true label and class scores, and weight 1."""

    def __init__(self, tables: Array, rows: int, classes: int) -> None:
        """`tables` has a column for each batch of so many rows."""
        (ranks_at, losses_at, _), table = count_slots(classes), tables.sum(1)
        self._bad_rows, self._rows = tables[FIRST_BAD_ROW:PAIRS], rows
        self.pairs = table[PAIRS:ranks_at].reshape(classes, classes)  # by true and top column
        self.ranks = table[ranks_at:losses_at]  # by the truth's rank, from 0
        self._losses = table[losses_at:].reshape(EXPONENTS, LOSS_SUMS)
        self.sizes = tables[PAIRS:ranks_at].sum(0)  # of each batch
        self.size, self.omitted = int(self.pairs.sum()), int(table[OMITTED])

    def first_bad_row(self) -> FirstBadRow | None:
        slots = self._bad_rows[:, self._bad_rows[0].argmax()]
        if not slots[0]:
            return None
        words = slots.astype(np.uint32)
        label, verdict, evidence = words[:2].view("<i8")[0], words.view(np.int32)[2], words.view(np.float32)[3]
        return FirstBadRow(self._rows - int(slots[0] >> 32), int(label), int(verdict), float(evidence))

    def cells(self, ignored: int) -> ConfusionCounts:
        """Return the confusion matrix. `ignored` is the column that stands for the ignored value, or -1."""
        sums = Table.of_counts(None, self.pairs.ravel())
        true, predicted = np.divmod(sums.keys, len(self.pairs))
        return ConfusionCounts.of(np.arange(len(self.pairs)), true, np.where(predicted == ignored, -1, predicted), sums)

    def loss_moments(self) -> MomentSums:
        """What `moments_of` gives for the rows' losses."""
        point, total, squares = -32 * _LOWEST_DIGIT, 0, 0
        for exponent in np.flatnonzero(self._losses[:-1, 0]).tolist():
            (whole, low, high), power = self._losses[exponent].tolist(), max(exponent, 1) - 150
            total += whole << (point + power)
            squares += (low + (high << HALF_BITS)) << (point + 2 * power)
        rows, infinite = self.size << point, int(self._losses[-1, 0]) >> 23 << point
        sums = rows, total, squares, rows, total, squares, rows, infinite, 0
        digits = np.frombuffer(b"".join(value.to_bytes(4 * _DIGITS, "little") for value in sums), "<u4")
        return MomentSums.of(np.arange(1), digits.astype(np.int64).reshape(1, len(sums), _DIGITS), _LOWEST_DIGIT)
