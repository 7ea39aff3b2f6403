"""A score per class for each row, in any layout, and the passes that reduce it to a few numbers a row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ... import kernels
from ...errors import InputError
from ...kernels.limits import CHUNK, IMPROBABLE, MISSING, ORDER_ONLY, SLACK
from ...threads import in_parts
from ..arrays.column import NOT_A_NUMBER, Array, Column
from ..batch import RowFilter

ENOUGH_ROWS = 8  # so many rows of logits do not all lie between 0 and 1 by chance
_MOST_ACROSS = 512  # classes. A tile of more would not stay in the cache
_PER_THREAD = 1 << 17  # scores; fewer do not repay waking a thread
_BLOCK = 1 << 18  # scores that are converted at a time


class Scan(NamedTuple):
    top: Array
    rank: Array  # of the truth, from 0
    loss: Array


class ClassScores:
    """`column` has the class axis last."""

    def __init__(self, column: Column, argument: str) -> None:
        self._column, self.argument, self.header = column, argument, column.header
        self.classes = column.values.shape[-1]
        self.size = column.values.size // self.classes
        if (bad := column.not_numbers()) is not None and bad.any():
            at = int(bad.argmax())
            raise InputError(f"holds {column.item(at)!r}, {NOT_A_NUMBER}", argument, at // self.classes)
        self.values = column.values if column.names is None and column.masked is None else column.floats()

    def scan(self, truth: Array, mode: int) -> Scan:
        """Make the one pass over the scores. `truth` is a column per row, or -1 if the row's results do not matter."""
        order = np.empty((2, self.size), np.int32)
        loss = np.zeros(self.size) if mode == ORDER_ONLY else np.empty(self.size)
        least = _PER_THREAD // self.classes
        if (layout := self._layout()) is not None:
            flat, inner = layout
            in_parts(
                lambda start, stop: self._scan(flat, inner, mode, truth, order, loss, start, stop),
                self.size,
                least,
            )
            return Scan(order[0], order[1], loss)

        def copied(start: int, stop: int) -> None:
            block, part = self._rows(start, stop), np.zeros((2, stop - start), np.int32)
            self._scan(block.reshape(-1), 1, mode, truth[start:stop], part, loss[start:stop], 0, stop - start)
            order[:, start:stop] = part

        in_parts(copied, self.size, least, max(1, _BLOCK // self.classes))
        return Scan(order[0], order[1], loss)

    def _layout(self) -> tuple[Array, int] | None:
        """Floats that lie in memory as (outer, classes, inner): that memory, and `inner`."""
        if self.values.dtype.kind in "fV":
            if self.values.flags.c_contiguous:
                return self.values.reshape(-1), 1
            for axis in range(self.values.ndim - 1 if self.classes <= _MOST_ACROSS else 0):
                moved = np.moveaxis(self.values, -1, axis)
                if moved.flags.c_contiguous:
                    return moved.reshape(-1), int(np.prod(moved.shape[axis + 1 :]))
        return None

    def _rows(self, start: int, stop: int) -> Array:
        """Return some rows as a contiguous block of floats."""
        if self.values.ndim <= 2 or self.values.flags.c_contiguous:
            block = self.values.reshape(-1, self.classes)[start:stop]
        else:
            block = self.values[np.unravel_index(np.arange(start, stop), self.values.shape[:-1])]
        return np.ascontiguousarray(block, None if block.dtype.kind in "fV" else np.float64)

    def _scan(
        self,
        flat: Array,
        inner: int,
        mode: int,
        truth: Array,
        order: Array,
        loss: Array,
        start: int,
        stop: int,
    ) -> None:
        bits = flat.view(np.uint16 if flat.dtype == np.float16 else f"i{flat.itemsize}")
        common = (bits, self.classes, mode, truth, order, loss, start, stop)
        if inner == 1 and self.classes >= CHUNK:
            kernels.scan.along_rows(*common)
        else:
            # Few rows at a time stay in the nearest cache, but columns that lie apart are best read in long runs.
            kernels.scan.across_rows(*common, inner, np.zeros(64 if inner == 1 else 256, np.int32))

    def block(self, start: int, stop: int) -> Array:
        """Return some rows as contiguous float64."""
        return Column(self._rows(start, stop)).floats().astype(np.float64, copy=False)

    def _mapped(self, work: Callable[[Array, slice, Array], object], *shape: int) -> Array:
        """Return a new (rows, *shape) array, filled block by block with `work(scores, rows, out)`."""
        out = np.zeros((self.size, *shape))
        in_parts(
            lambda start, stop: work(self.block(start, stop), slice(start, stop), out[start:stop]),
            self.size,
            _PER_THREAD // self.classes,
            max(1, _BLOCK // self.classes),
        )
        return out

    def are_probabilities(self, sieve: RowFilter) -> bool | None:
        """Whether a device has found the kept rows of supposed logits to be probabilities. None if none has looked."""
        return None

    def all_equal(self, scalar: Any) -> Array | None:
        """Return the rows that hold nothing but `scalar`."""
        equal = self._column.equal_to(scalar)
        return None if equal is None else equal.all(-1).ravel()

    def soft_loss(self, target: "ClassScores", logits: bool) -> Array:
        return self._mapped(
            lambda scores, rows, out: kernels.softmax.soft_loss(
                scores, target.block(rows.start, rows.stop), logits, np.empty(self.classes), out
            )
        )

    def confidence_and_brier(self, truth: Array, logits: bool) -> Array:
        return self._mapped(
            lambda scores, rows, out: kernels.softmax.confidence_and_brier(
                scores, truth[rows], logits, np.empty(self.classes), out
            ),
            2,
        )

    def rank_counts(self, truth: Array) -> Array:
        """Count for each row the scores above the truth's, equal to it, and above -inf. -inf equals nothing."""
        return self._mapped(lambda scores, rows, out: kernels.softmax.rank_counts(scores, truth[rows], out), 3)

    def against_rest(self, logits: bool) -> Array:
        if not logits:
            return Column(self.values).floats().reshape(-1, self.classes)
        return self._mapped(
            lambda scores, _, out: kernels.softmax.log_odds(scores, np.empty(self.classes), out), self.classes
        )

    def drop_missing(self, scan: Scan, sieve: RowFilter, logits: bool) -> None:
        if self.size and scan.top.min() < 0:
            sieve.drop_missing(scan.top == MISSING, self.argument, missing_score(logits))

    def refuse_improbable(self, scan: Scan, sieve: RowFilter, fix: str) -> None:
        if self.size and scan.top.min() < 0 and (row := sieve.first(scan.top == IMPROBABLE)) is not None:
            scores = self.block(row, row + 1)[0]
            outside = scores[(scores < -SLACK) | (scores > 1 + SLACK)]
            cause = f"holds {outside[0]:.6g}" if len(outside) else f"sums to {scores.sum():.6g}"
            raise InputError(f"{cause}, so it is not a row of probabilities. {fix}", self.argument, row)


def missing_score(logits: bool) -> str:
    return "NaN, a missing value or a logit of +inf" if logits else "NaN or a missing value"
