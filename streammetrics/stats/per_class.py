"""Values that are a ratio of one class's counts, and their averages."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from ..inputs.arrays.column import Array
from ..inputs.settings import Label
from ..state.confusion import ConfusionCounts
from ..state.exact import per_cell, quotient, root_of_quotient, to_float, unbounded, where
from ..state.segments import cells_of, compacted, edges_from, edges_of, float_sums_within, lengths_of, sums_within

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
    """The counts of the classes in each cell, as exact integers that are each worth `unit`.

    Entry i is of `labels[places[i]]`, and `edges` says which entries each cell has. With one cell, entry i is of
    `labels[i]`. Each read gives a float for one cell, and an array for many.
    """

    labels: Sequence[Label]
    counts: Counts
    totals: Array  # of each cell's rows
    unit: Fraction
    places: Array
    edges: Array
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False)  # what several reads share

    @classmethod
    def dense(cls, labels: Sequence[Label], counts: Counts, totals: Array, unit: Fraction) -> "ClassCounts":
        """Every cell has an entry for every label."""
        size, width = len(totals), len(labels)
        places = np.arange(width) if size == 1 else np.tile(np.arange(width), size)
        return cls(labels, counts, totals, unit, places, np.arange(size + 1) * width)

    @classmethod
    def of_confusion(cls, confusion: ConfusionCounts, labels: Sequence[Label]) -> "ClassCounts":
        table, (true, predicted), width = confusion.table, confusion.places(), len(labels) + 1
        size, slots = table.size, None
        if size > 1:
            starts = table.cells() * width
            true, predicted = starts + true, starts + np.where(predicted < 0, width - 1, predicted)
            if size * width > 2 * len(true):
                ranks, slots = compacted(np.concatenate([true, predicted]), size * width)
                true, predicted = ranks[: len(true)], ranks[len(true) :]
        else:
            predicted = predicted % width  # the ignored value has the last slot
        count = size * width if slots is None else len(slots)
        tp = table.exact_by(np.where(true == predicted, true, count), count + 1)[:-1]
        rows, columns = table.exact_by(true, count), table.exact_by(predicted, count)
        if size == 1:
            tp, rows, columns, totals = tp[:-1], rows[:-1], columns[:-1], rows.sum(keepdims=True)
            return cls.dense(labels, _counts(tp, rows, columns, totals), totals, table.unit)
        slots = np.arange(count) if slots is None else slots
        cells = slots // width
        places = slots - cells * width
        kept = np.flatnonzero((rows + columns > 0) & (places < width - 1))
        edges, tp, rows, columns = edges_of(cells[kept], size), tp[kept], rows[kept], columns[kept]
        totals = sums_within(rows, edges)
        return cls(labels, _counts(tp, rows, columns, totals[cells[kept]]), totals, table.unit, places[kept], edges)

    @property
    def total(self) -> Any:
        return per_cell(self.totals)

    def _cells(self) -> Array:
        if "cells" not in self._known:
            self._known["cells"] = cells_of(self.edges)
        return self._known["cells"]  # type: ignore[no-any-return]

    def of(self, labels: Sequence[Any]) -> "ClassCounts":
        """Return the counts of just these labels. One that a cell lacks has only true negatives there."""
        if "places" not in self._known:
            self._known["places"] = {label: place for place, label in enumerate(self.labels)}
        found = np.array([self._known["places"].get(label, -1) for label in labels], np.int64)
        if len(self.totals) == 1:
            chosen = [np.where(found < 0, 0, column[found]) if len(column) else found * 0 for column in self.counts[:3]]
        else:
            new_places = np.full(len(self.labels) + 1, -1)
            new_places[found] = np.arange(len(labels))
            entries = np.flatnonzero(new_places[self.places] >= 0)
            slots = self._cells()[entries] * len(labels) + new_places[self.places[entries]]
            chosen = [*np.zeros((3, len(self.totals) * len(labels)), self.totals.dtype)]
            for own, column in zip(chosen, self.counts, strict=False):
                own[slots] = column[entries]
        tp, fp, fn = chosen
        return self.dense(
            labels, Counts(tp, fp, fn, self.totals.repeat(len(labels)) - tp - fp - fn), self.totals, self.unit
        )

    def without_each(self, whole: "ClassCounts") -> "ClassCounts":
        """Return the counts of `whole`, which is the sum of these cells, less each cell in turn."""
        own, size = self.of(whole.labels), len(self.totals)
        scale = max(whole.unit / self.unit, Fraction(1)).numerator  # a sum may have dropped digits that are 0
        left = [
            np.tile(unbounded(a) * scale if scale > 1 else a, size) - b
            for a, b in zip(whole.counts, own.counts, strict=True)
        ]
        kept = left[0] + left[1] + left[2] > 0
        counts, totals = Counts(*[column[kept] for column in left]), self.totals.sum() - self.totals
        return ClassCounts(whole.labels, counts, totals, self.unit, own.places[kept], edges_from(kept)[own.edges])

    def ratios(self, formula: Formula, zero_division: float) -> Array:
        """Return the value of each entry."""
        if (key := (formula, zero_division)) not in self._known:
            self._known[key] = quotient(*formula(self.counts), zero_division if self.totals.any() else math.nan)
        return self._known[key]  # type: ignore[no-any-return]

    def sums(self) -> Counts:
        if "sums" not in self._known:
            self._known["sums"] = Counts(*[per_cell(sums_within(column, self.edges)) for column in self.counts])
        return self._known["sums"]  # type: ignore[no-any-return]

    def average(self, formula: Formula, average: str, zero_division: float) -> Any:
        if average == "micro":
            return where(self.total != 0, quotient(*formula(self.sums()), zero_division), math.nan)
        ratios, sizes, defined = self.ratios(formula, zero_division), lengths_of(self.edges), None
        if math.isnan(zero_division):
            defined = ratios == ratios
            ratios, sizes = np.where(defined, ratios, 0.0), sums_within(defined, self.edges)
        values = quotient(self._float_sums(ratios), per_cell(sizes))
        if average == "weighted":
            support = self.counts.tp + self.counts.fn
            support = support if defined is None else np.where(defined, support, 0)
            whole = sums_within(support, self.edges)
            shares = quotient(support, whole if len(whole) == 1 else whole[self._cells()], 0.0)
            weighted = quotient(self._float_sums(ratios * shares), self._float_sums(shares))
            values = where(per_cell(whole) != 0, weighted, values)
        return where(self.total != 0, values, math.nan)

    def _float_sums(self, values: Array) -> Any:
        return per_cell(float_sums_within(values, self.edges))

    # Reads of the whole matrix

    def accuracy(self) -> Any:
        return quotient(per_cell(sums_within(self.counts.tp, self.edges)), self.total)

    def balanced_accuracy(self) -> Any:
        return self.average(recall, "macro", math.nan)

    def _agreement(self) -> tuple[Any, ...]:
        """Return the total, the hits, and the sums of rows * columns, rows**2 and columns**2."""
        if "agreement" not in self._known:
            tp, fp, fn, _ = self.counts
            rows, columns, total = tp + fn, tp + fp, self.totals
            if total.max() >= 1 << 26:
                rows, columns, total = map(unbounded, (rows, columns, total))
            ignored = total - sums_within(columns, self.edges)  # the column of rows that were given the ignored value
            sums = [sums_within(terms, self.edges) for terms in (tp, rows * columns, rows * rows, columns * columns)]
            self._known["agreement"] = tuple(map(per_cell, (total, *sums[:3], sums[3] + ignored * ignored)))
        return self._known["agreement"]  # type: ignore[no-any-return]

    def mcc(self) -> Any:
        total, hits, by_chance, true_squares, predicted_squares = map(unbounded, self._agreement())
        covariance = hits * total - by_chance
        spread = (total * total - true_squares) * (total * total - predicted_squares)
        size = root_of_quotient(covariance * covariance, spread)
        return where(spread > 0, where(covariance < 0, -size, size), where(total > 0, 0.0, math.nan))

    def kappa(self) -> Any:
        total, hits, by_chance, *_ = self._agreement()
        return quotient(hits * total - by_chance, total * total - by_chance)


def _counts(tp: Array, rows: Array, columns: Array, totals: Array) -> Counts:
    fp = columns - tp
    return Counts(tp, fp, rows - tp, totals - rows - fp)


def amounts(integers: Array, unit: Fraction) -> Array:
    """Return exact sums as int64 where all are whole and fit, as counts of rows do. Otherwise as float64."""
    if unit >= 1 and int(integers.max(initial=0)) * unit < 2**63:
        return np.asarray(integers * int(unit), np.int64)
    return np.array([to_float(value * unit) for value in integers.ravel().tolist()], float).reshape(integers.shape)
