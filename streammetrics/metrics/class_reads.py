"""The reads and results that every metric with counts for each class has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ..core.result import Better, Result, Results, once
from ..errors import InputError
from ..inputs.arrays.convert import to_lists
from ..inputs.settings import Label, check_float, choice, refuse, scalar
from ..state.exact import unbounded
from ..stats.per_class import (
    AVERAGES,
    BY_CLASS,
    Average,
    ClassCounts,
    Counts,
    Formula,
    Labels,
    Score,
    amounts,
    f1,
    jaccard,
    precision,
    recall,
)

MAX_LISTED = 5_000_000  # classes, in a read that gives a value for each


def averaged(
    counts: Callable[[], ClassCounts], formula: Formula, average: str, doubt: Callable[[], str] | None = None
) -> Result:
    support = (lambda: formula(counts().sums())[1]) if average == "micro" else None
    return Result.ratio(partial(_average, counts, formula, average), doubt, support=support)


def specificity(c: Counts) -> tuple[Any, Any]:
    return c.tn, c.tn + c.fp


RATES: dict[str, tuple[Formula, Better]] = {
    "specificity": (specificity, "higher"),
    "false_positive_rate": (lambda c: (c.fp, c.tn + c.fp), "lower"),
    "selection_rate": (lambda c: (c.tp + c.fp, sum(c)), "neither"),
}


def rates_on_request(counts: Callable[[], ClassCounts]) -> Results:
    """Return the rates of one class that `compute()` leaves out unless they are asked for."""
    results = {key: averaged(counts, formula, "micro") for key, (formula, _) in RATES.items()}
    for key, result in results.items():
        result.better, result.on_request = RATES[key][1], True
    return results


def _average(counts: Callable[[], ClassCounts], formula: Formula, average: str, zero_division: float) -> Any:
    return counts().average(formula, average, checked_zero_division(zero_division))


def checked_zero_division(value: Any) -> float:
    if type(value) is float and 0 <= value <= 1:  # this runs for each key of each group
        return value
    return math.nan if value != value else check_float("zero_division", value, 0, 1)


def check_listable(labels: Sequence[Label]) -> Sequence[Label]:
    if len(labels) > MAX_LISTED:
        raise InputError(
            f"There are {len(labels):,} classes, and at most {MAX_LISTED:,} can be listed. "
            "Read an average, or pass labels= with those that you want."
        )
    return labels


def checked_labels(labels: Iterable[Any], can_be_label: Callable[[Any], bool]) -> list[Label]:
    if isinstance(labels, str) or not isinstance(to_lists(labels), Iterable):
        raise refuse("labels", labels, "a list of labels")
    chosen = list(dict.fromkeys(map(scalar, to_lists(labels))))
    for label in chosen:
        if not can_be_label(label):
            raise InputError(f"holds {label!r}, which cannot be a class here. Leave it out.", "labels")
    return chosen


class MatchReads(ABC):
    """Each read gives a dict of label to value, or with `average` one number over `labels`."""

    @abstractmethod
    def _class_counts(self) -> ClassCounts:
        """Return the counts of the classes that averages go over."""

    @abstractmethod
    def _listed_labels(self, seen: ClassCounts) -> Sequence[Label]:
        """Return the classes that a read by class lists."""

    @abstractmethod
    def _can_be_label(self, label: Any) -> bool: ...

    def _class_results(self) -> dict[Label, Results]:
        seen = self._class_counts()
        own = {label: once(partial(seen.of, [label])) for label in self._listed_labels(seen)}
        return {label: self._results_of_class(counts) for label, counts in own.items()}

    def _results_of_class(self, counts: Callable[[], ClassCounts]) -> Results:
        return {name: averaged(counts, formula, "micro") for name, formula in BY_CLASS.items()}

    def _ratio(self, formula: Formula, average: Average, labels: Labels, zero_division: float) -> Score:
        if str(average) == "binary":
            raise InputError('has no "binary". Leave it out and pick the positive class, as in f1()[1].', "average")
        choice("average", average, None, *AVERAGES)
        zero_division, counts = checked_zero_division(zero_division), self._class_counts()
        if labels is not None:
            counts = counts.of(checked_labels(labels, self._can_be_label))
        elif average is None:
            counts = counts.of(self._listed_labels(counts))
        if average is None:
            return dict(zip(counts.labels, counts.ratios(formula, zero_division).tolist(), strict=True))
        return float(counts.average(formula, average, zero_division))

    def precision(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Return the share of the rows that were called a class which are of it."""
        return self._ratio(precision, average, labels, zero_division)

    def recall(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Return the share of a class's rows that were found."""
        return self._ratio(recall, average, labels, zero_division)

    def f1(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """The harmonic mean of precision and recall."""
        return self._ratio(f1, average, labels, zero_division)

    def fbeta(
        self, beta: float, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0
    ) -> Score:
        """As F1, with recall counting `beta` times as much as precision."""
        beta = check_float("beta", beta, 0)
        miss, alarm = (1, 0) if beta == math.inf else (Fraction(beta) ** 2).as_integer_ratio()

        def formula(c: Counts) -> tuple[Any, Any]:
            tp, fp, fn, _ = map(unbounded, c)
            return (miss + alarm) * tp, (miss + alarm) * tp + miss * fn + alarm * fp

        return self._ratio(f1 if beta == 1 else formula, average, labels, zero_division)

    def jaccard(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Return the intersection over the union."""
        return self._ratio(jaccard, average, labels, zero_division)


class PerClassReads(MatchReads):
    """Also those that count true negatives."""

    def _results_of_class(self, counts: Callable[[], ClassCounts]) -> Results:
        return super()._results_of_class(counts) | rates_on_request(counts)

    def counts(self) -> dict[Label, Counts]:
        """Return each class's `tp`, `fp`, `fn` and `tn`."""
        seen = self._class_counts()
        listed = seen.of(self._listed_labels(seen))
        rows = amounts(np.array(listed.counts).T, seen.unit).tolist()
        return {label: Counts(*row) for label, row in zip(listed.labels, rows, strict=True)}

    def specificity(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Return the share of the rows outside a class that were not called it."""
        return self._ratio(specificity, average, labels, zero_division)

    def class_accuracy(self, average: Average = None, *, labels: Labels = None, zero_division: float = 0.0) -> Score:
        """Return the share of rows where "this class or not" was answered rightly."""
        return self._ratio(lambda c: (c.tp + c.tn, sum(c)), average, labels, zero_division)
