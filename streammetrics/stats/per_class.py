"""Values that are a ratio of one class's counts, and their averages."""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from ..inputs.column import Array
from ..inputs.settings import Label
from ..state.moments import to_float

Average = Literal["macro", "micro", "weighted", "samples"] | None
Labels = Iterable[Any] | None
Score = Any  # a float, or a dict of label to float where average is None


class Counts(NamedTuple):
    """True and false positives and negatives: rows, or the sum of their weights."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any


Formula = Callable[[Counts], tuple[Any, Any]]  # a numerator and a denominator


def precision(c: Counts) -> tuple[Any, Any]:
    return c.tp, c.tp + c.fp


def recall(c: Counts) -> tuple[Any, Any]:
    return c.tp, c.tp + c.fn


def f1(c: Counts) -> tuple[Any, Any]:
    return 2 * c.tp, 2 * c.tp + c.fp + c.fn


def jaccard(c: Counts) -> tuple[Any, Any]:
    return c.tp, c.tp + c.fp + c.fn


HEADLINE: dict[str, Formula] = {"precision": precision, "recall": recall, "f1": f1}
BY_CLASS: dict[str, Formula] = HEADLINE | {"jaccard": jaccard}
AVERAGES = ("macro", "micro", "weighted")


class ClassCounts(NamedTuple):
    """The counts of some classes, as arrays of exact integers that are each worth `unit`."""

    labels: Sequence[Label]
    counts: Counts
    total: int
    unit: Fraction

    def of(self, labels: Sequence[Any]) -> "ClassCounts":
        """The counts of other labels. One that is not here has only true negatives."""
        place = {label: at for at, label in enumerate(self.labels)}
        chosen = np.array([place.get(label, -1) for label in labels], int)
        unseen = np.array([[0], [0], [0], [self.total]], object)
        return self._replace(labels=labels, counts=Counts(*np.hstack([np.array(self.counts), unseen])[:, chosen]))

    def at(self, place: int) -> "ClassCounts":
        """The counts of one class."""
        one = slice(place, place + 1)
        return self._replace(labels=self.labels[one], counts=Counts(*(column[one] for column in self.counts)))

    def ratios(self, formula: Formula, zero_division: float) -> Array:
        if not self.total:
            return np.full(len(self.labels), math.nan)
        return np.array([a / b if b else zero_division for a, b in zip(*formula(self.counts), strict=True)], float)

    def average(self, formula: Formula, average: str, zero_division: float) -> float:
        if not self.total:
            return math.nan
        if average == "micro":
            found, possible = formula(Counts(*(sum(column) for column in self.counts)))
            return float(found / possible if possible else zero_division)
        ratios = self.ratios(formula, zero_division)
        defined = ~np.isnan(ratios)
        support = (self.counts.tp + self.counts.fn)[defined]
        if average == "weighted" and (whole := sum(support)):
            shares = (support / whole).astype(float)
            return math.fsum(ratios[defined] * shares) / math.fsum(shares)
        return math.fsum(ratios[defined]) / len(support) if len(support) else math.nan


def amounts(integers: Array, unit: Fraction) -> Array:
    """Exact sums as int64 where all are whole and fit, as counts of rows do. Otherwise as float64."""
    if unit >= 1 and integers.max(initial=0) * unit < 2**63:
        return np.asarray(integers * int(unit), np.int64)
    return np.array([to_float(value * unit) for value in integers.ravel()], float).reshape(integers.shape)
