"""Class scores as the host reads them once a device has reduced them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.arrays.column import Array, Column
from ..inputs.batch import RowFilter
from ..inputs.classes.class_scores import ENOUGH_ROWS, ClassScores, Scan
from ..inputs.classes.layout import Shape
from ..kernels.limits import IMPROBABLE, ORDER_ONLY
from .records import BAD_SUM, COULD_BE_EITHER, PROBABILITIES


class ReducedScores(ClassScores):
    """Answers from a device's records. The scores themselves are here only if some metric needs them all."""

    def __init__(
        self, found: Mapping[str, Array], shape: Shape, argument: str, whole: Column | None = None, batches: int = 1
    ) -> None:
        self._found, self.is_whole, self._batches = found, whole is not None, batches
        self.argument, self.header, self.size, self.classes = argument, None, math.prod(shape[:-1]), shape[-1]
        if whole is not None:
            super().__init__(whole, argument)

    def are_probabilities(self, sieve: RowFilter) -> bool | None:
        """Of batches that were joined, one that would be refused alone is enough."""
        if self.is_whole:
            return None
        if "are probabilities" in self._found:
            return bool(self._found["are probabilities"].any())
        likeness, kept = self._found["order"][-1], np.ones(self.size, bool) if sieve.keep is None else sieve.keep
        if not (likeness == PROBABILITIES).any():
            return False
        least = np.where(kept, likeness, COULD_BE_EITHER).reshape(self._batches, -1).min(1)
        sizes = kept.reshape(self._batches, -1).sum(1)
        return bool(judged_probabilities(np.append(least, least.min()), np.append(sizes, sizes.sum())).any())

    def scan(self, truth: Array, mode: int) -> Scan:
        top, rank = self._found["order"][:2]
        if "terms" in self._found:
            return Scan(np.maximum(top, IMPROBABLE), rank, self._found["terms"][0].astype(np.float64))
        if self.is_whole and mode != ORDER_ONLY:  # a metric that declares nothing may want the loss
            return super().scan(truth, mode)
        return Scan(top, rank, np.zeros(self.size))

    def all_equal(self, scalar: Any) -> Array | None:
        return self._found["padding"][0] if "padding" in self._found else None

    def soft_loss(self, target: ClassScores, logits: bool) -> Array:
        found = self._found.get("soft loss")
        return super().soft_loss(target, logits) if found is None else found[0].astype(np.float64)

    def confidence_and_brier(self, truth: Array, logits: bool) -> Array:
        found = self._found.get("terms", ())
        return np.asarray(found[1:], np.float64).T if len(found) > 1 else super().confidence_and_brier(truth, logits)

    def rank_counts(self, truth: Array) -> Array:
        found = self._found["order"][2:5]
        return np.ascontiguousarray(found.T, np.float64) if len(found) == 3 else super().rank_counts(truth)

    def against_rest(self, logits: bool) -> Array:
        self._refuse_unless_whole()
        return super().against_rest(logits)

    def block(self, start: int, stop: int) -> Array:
        self._refuse_unless_whole()
        return super().block(start, stop)

    def _refuse_unless_whole(self) -> None:
        if not self.is_whole:
            raise TypeError("This metric reads more of the class scores than its _needs declares. Add to it.")

    def refuse_improbable(self, scan: Scan, sieve: RowFilter, fix: str) -> None:
        if "terms" not in self._found:
            super().refuse_improbable(scan, sieve, fix)
        elif self.size and scan.top.min() < 0 and (row := sieve.first(scan.top == IMPROBABLE)) is not None:
            cause = "sums to" if self._found["order"][0, row] == BAD_SUM else "holds"
            problem = f"{cause} {scan.loss[row]:.6g}, so it is not a row of probabilities. {fix}"
            raise InputError(problem, self.argument, row)


def judged_probabilities(least_likeness: Array, rows: Array) -> Array:
    """Return whether each batch is one of probabilities, from the least likeness and the number of its kept rows."""
    return np.asarray((least_likeness == PROBABILITIES) & (rows >= ENOUGH_ROWS))
