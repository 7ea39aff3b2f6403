"""Small batches of class scores, set aside until there are enough to repay the cost of reading them.

A training step is 64 rows or so, where Python's own overhead would be most of the time. Law 1 makes the
delay invisible, and the kernel lets in only what cannot be refused later.
"""

from typing import Any

import numpy as np

from .. import kernels
from .column import Array
from .convert import unwrapped

_SCORES = 1 << 18


class Stash:
    def __init__(self, classes: int, dtype: np.dtype[Any], probabilities: bool) -> None:
        self.classes, self._dtype, self._probabilities = classes, dtype, probabilities
        self._capacity = _SCORES // classes
        self._truth, self._scores = np.empty(self._capacity, np.int64), np.empty(_SCORES, dtype)
        self._size = 0

    @classmethod
    def for_batches_like(cls, y_true: Any, y_pred: Any, probabilities: bool) -> "Stash | None":
        truth, scores = unwrapped(y_true), unwrapped(y_pred)
        if truth is None or scores is None or scores.ndim != 2 or truth.shape != scores.shape[:1]:
            return None
        if scores.dtype not in (np.float32, np.float64) or not 0 < scores.size <= _SCORES // 8 or scores.shape[1] < 2:
            return None
        return cls(scores.shape[1], scores.dtype, probabilities)

    def take(self, y_true: Any, y_pred: Any) -> bool:
        """Whether the batch was set aside."""
        truth, scores = unwrapped(y_true), unwrapped(y_pred)
        if truth is None or scores is None or truth.ndim != 1 or scores.shape != (len(truth), self.classes):
            return False
        size = self._size + len(truth)
        if size > self._capacity or scores.dtype != self._dtype or truth.dtype.char not in "ilq":
            return False
        if not (truth.dtype.isnative and scores.flags.c_contiguous):
            return False
        if not kernels.stash.stash(truth, scores, self._truth, self._scores, self._size, self._probabilities):
            return False
        self._size = size
        return True

    def contents(self) -> tuple[Array, Array]:
        return self._truth[: self._size], self._scores[: self._size * self.classes].reshape(-1, self.classes)
