"""Values that are a ratio of one class's counts, and their averages."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from operator import mul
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


@dataclass(slots=True, eq=False)
class ClassCounts:
    """The counts of some classes, as arrays of exact integers that are each worth `unit`."""

    labels: Sequence[Label]
    counts: Counts
    total: int
    unit: Fraction
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False)  # what several averages share

    def of(self, labels: Sequence[Any]) -> "ClassCounts":
        """The counts of other labels. One that is not here has only true negatives."""
        known = dict(zip(self.labels, zip(*[column.tolist() for column in self.counts], strict=True), strict=True))
        chosen = np.array([known.get(label, (0, 0, 0, self.total)) for label in labels], object).reshape(-1, 4)
        return ClassCounts(labels, Counts(*[chosen[:, at] for at in range(4)]), self.total, self.unit)

    def at(self, place: int) -> "ClassCounts":
        """The counts of one class."""
        one = slice(place, place + 1)
        return ClassCounts(self.labels[one], Counts(*(column[one] for column in self.counts)), self.total, self.unit)

    def ratios(self, formula: Formula, zero_division: float) -> list[float]:
        if not self.total:
            return [math.nan] * len(self.labels)
        if (key := (formula, zero_division)) not in self._known:
            found, possible = (column.tolist() for column in formula(self.counts))
            self._known[key] = [a / b if b else zero_division for a, b in zip(found, possible, strict=True)]
        return self._known[key]  # type: ignore[no-any-return]

    def average(self, formula: Formula, average: str, zero_division: float) -> float:
        if not self.total:
            return math.nan
        if average == "micro":
            if "sums" not in self._known:
                self._known["sums"] = Counts(*[sum(column.tolist()) for column in self.counts])
            found, possible = formula(self._known["sums"])
            return float(found / possible if possible else zero_division)
        ratios = self.ratios(formula, zero_division)
        support = (self.counts.tp + self.counts.fn).tolist() if average == "weighted" else []
        if math.isnan(zero_division):
            support = [rows for rows, ratio in zip(support, ratios, strict=False) if ratio == ratio]
            ratios = [ratio for ratio in ratios if ratio == ratio]
        if whole := sum(support):
            shares = [rows / whole for rows in support]
            return math.fsum(map(mul, ratios, shares)) / math.fsum(shares)
        return math.fsum(ratios) / len(ratios) if ratios else math.nan


def amounts(integers: Array, unit: Fraction) -> Array:
    """Exact sums as int64 where all are whole and fit, as counts of rows do. Otherwise as float64."""
    if unit >= 1 and integers.max(initial=0) * unit < 2**63:
        return np.asarray(integers * int(unit), np.int64)
    return np.array([to_float(value * unit) for value in integers.ravel()], float).reshape(integers.shape)
