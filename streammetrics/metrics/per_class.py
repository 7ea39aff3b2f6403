"""The reads that are a ratio of one class's counts, and their averages."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import InputError
from ..inputs.column import Array
from ..inputs.convert import to_lists
from ..inputs.settings import Label, choice, real, refuse, scalar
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

    def headline(self, zero_division: float, averages: Sequence[str] = AVERAGES) -> dict[str, float]:
        return {
            f"{name}_{average}": self.average(formula, average, zero_division)
            for name, formula in HEADLINE.items()
            for average in averages
        }


def amounts(integers: Array, unit: Fraction) -> Array:
    """Exact sums as int64 where all are whole and fit, as counts of rows do. Otherwise as float64."""
    if unit >= 1 and integers.max(initial=0) * unit < 2**63:
        return np.asarray(integers * int(unit), np.int64)
    return np.array([to_float(value * unit) for value in integers.ravel()], float).reshape(integers.shape)


def checked_zero_division(value: Any) -> float:
    return math.nan if value != value else real("zero_division", value, 0, 1)


class PerClassReads(ABC):
    """Each read gives a dict of label to value, or with `average` one number over `labels`."""

    @abstractmethod
    def _class_counts(self) -> ClassCounts:
        """Of the classes that averages go over."""

    @abstractmethod
    def _listed_labels(self, seen: ClassCounts) -> Sequence[Label]:
        """The classes that a read by class lists."""

    @abstractmethod
    def _can_be_label(self, label: Any) -> bool: ...

    def _ratio(self, formula: Formula, average: Average, labels: Labels, zero_division: float) -> Score:
        if str(average) == "binary":
            raise InputError('has no "binary". Leave it out and pick the positive class, as in f1()[1].', "average")
        choice("average", average, None, *AVERAGES)
        zero_division, counts = checked_zero_division(zero_division), self._class_counts()
        if labels is not None:
            counts = counts.of(self._checked_labels(labels))
        elif average is None:
            counts = counts.of(self._listed_labels(counts))
        if average is None:
            return dict(zip(counts.labels, counts.ratios(formula, zero_division).tolist(), strict=True))
        return counts.average(formula, average, zero_division)

    def _checked_labels(self, labels: Iterable[Any]) -> list[Label]:
        if isinstance(labels, str) or not isinstance(to_lists(labels), Iterable):
            raise refuse("labels", labels, "a list of labels")
        chosen = list(dict.fromkeys(map(scalar, to_lists(labels))))
        for label in chosen:
            if not self._can_be_label(label):
                raise InputError(f"holds {label!r}, which cannot be a class here. Leave it out.", "labels")
        return chosen

    def counts(self) -> dict[Label, Counts]:
        """Each class's `tp`, `fp`, `fn` and `tn`."""
        seen = self._class_counts()
        listed = seen.of(self._listed_labels(seen))
        rows = amounts(np.array(listed.counts).T, seen.unit).tolist()
        return {label: Counts(*row) for label, row in zip(listed.labels, rows, strict=True)}

    def precision(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Of the rows that were called a class, the share that are of it."""
        return self._ratio(precision, average, labels, zero_division)

    def recall(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Of the rows that are of a class, the share that were found."""
        return self._ratio(recall, average, labels, zero_division)

    def f1(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """The harmonic mean of precision and recall."""
        return self._ratio(f1, average, labels, zero_division)

    def fbeta(
        self, beta: float, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0
    ) -> Score:
        """As F1, with recall counting `beta` times as much as precision."""
        beta = real("beta", beta, 0)
        miss, alarm = (1, 0) if beta == math.inf else (Fraction(beta) ** 2).as_integer_ratio()

        def formula(c: Counts) -> tuple[Any, Any]:
            return (miss + alarm) * c.tp, (miss + alarm) * c.tp + miss * c.fn + alarm * c.fp

        return self._ratio(f1 if beta == 1 else formula, average, labels, zero_division)

    def specificity(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Of the rows that are not of a class, the share that were not called it."""
        return self._ratio(lambda c: (c.tn, c.tn + c.fp), average, labels, zero_division)

    def jaccard(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Intersection over union."""
        return self._ratio(jaccard, average, labels, zero_division)

    def class_accuracy(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """The share of rows where "this class or not" was answered rightly."""
        return self._ratio(lambda c: (c.tp + c.tn, sum(c)), average, labels, zero_division)
