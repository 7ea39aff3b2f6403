"""Intervals for reads of a confusion matrix, by the delta method.

A read is a smooth function of the cells, so its variance is the sum over cells of the squared weights in the
cell, times the square of the read's slope there.
"""

import math

import numpy as np

from ..inputs.arrays.column import Array
from ..inputs.settings import Label
from .intervals import Interval, bounded, normal_quantile, student_quantile
from .margins import Margins
from .per_class import Counts, Formula, recall


class Slopes:
    """Everything as a float, in shares of the total weight."""

    def __init__(self, margins: Margins) -> None:
        m, self.labels = margins, margins.labels
        self.true, self.predicted, self.right = m.true, m.predicted, m.true == m.predicted
        total = m.total or 1
        scale = total**2 * m.table.unit

        def square_shares(sums: Array) -> Array:
            return np.asarray(sums * scale.denominator / scale.numerator, float)

        cells, cell_squares = m.table.integers().T
        self.cells, self.cell_squares = np.asarray(cells / total, float), square_shares(cell_squares)
        # Each class's tp, fp and fn.
        self.counts = (np.array([m.hits, m.columns - m.hits, m.rows - m.hits]) / total).astype(float)
        hits = m.diagonal(1)
        self.squares = square_shares(np.array([hits, m.column_sums(1) - hits, m.row_sums(1) - hits]))
        self.columns, self.rows = self.counts[0] + self.counts[1:]

    def of_accuracy(self, estimate: float, level: float) -> Interval:
        error = math.sqrt(self._variance(self.right.astype(float)))
        return bounded(estimate, error, 1 / self.cell_squares.sum(), level)

    def of_balanced_accuracy(self, estimate: float, level: float) -> Interval:
        return self._of_ratio(recall, "macro", self.rows > 0, estimate, level)

    def of_average(self, estimate: float, level: float, formula: Formula, average: str) -> Interval:
        if formula is recall and average == "weighted":  # it is the same number
            return self.of_accuracy(estimate, level)
        return self._of_ratio(formula, average, np.array([True] * len(self.labels) + [False]), estimate, level)

    def of_class(self, estimate: float, level: float, formula: Formula, label: Label) -> Interval:
        chosen = np.array([one == label for one in self.labels] + [False])
        return self._of_ratio(formula, "micro", chosen, estimate, level)

    def of_rate(self, estimate: float, level: float, formula: Formula, label: Label) -> Interval:
        """Return the interval of a share of some of the rows, by one class's counts.

        It may take in the true negatives.
        """
        chosen = np.array([one == label for one in self.labels] + [False])
        is_true, is_called = chosen[self.true] + 0, chosen[self.predicted] + 0
        tp, tn = is_true * is_called, (1 - is_true) * (1 - is_called)
        hits, among = formula(Counts(tp, is_called - tp, is_true - tp, tn))
        whole, squares = np.sum(among * self.cells), np.sum(among * self.cell_squares)
        if not (whole > 1e-150 and squares > 0):
            return 0.0, 1.0
        error = math.sqrt(self._variance((hits - estimate * among) / whole))
        return bounded(estimate, error, whole**2 / squares, level)

    def _variance(self, slopes: Array) -> float:
        return float(np.sum(self.cell_squares * (slopes - np.sum(slopes * self.cells)) ** 2))

    def of_agreement(self, estimate: float, level: float, is_kappa: bool) -> Interval:
        """Return the interval of kappa or Matthews' correlation, which both scale accuracy less its chance level."""
        true, predicted, rows, columns = self.true, self.predicted, self.rows, self.columns
        by_chance = columns[true] + rows[predicted]
        spreads = 1 - np.sum(rows * rows), 1 - np.sum(columns * columns)
        if not min(spreads) > 1e-12:  # with a constant truth or prediction, the rows say nothing of agreement
            return -1.0, 1.0
        if is_kappa:
            scale, slopes = 1 - np.sum(rows * columns), self.right - (1 - estimate) * by_chance
        else:
            scale = math.sqrt(spreads[0] * spreads[1])
            stretch = rows[true] / spreads[0] + columns[predicted] / spreads[1]
            slopes = self.right - by_chance + estimate * scale * stretch
        error = math.sqrt(self._variance(slopes)) / scale
        return bounded(estimate, error, 2 * scale / self.cell_squares.sum(), level, least=-1.0)

    def _of_ratio(self, formula: Formula, average: str, chosen: Array, estimate: float, level: float) -> Interval:
        """Return the interval of an average of `formula` over the classes in the mask `chosen`."""
        counts, squares = self.counts * chosen, self.squares * chosen
        weights = self.rows if average == "weighted" else chosen / max(chosen.sum(), 1)
        if average == "micro":
            counts, squares, weights = counts.sum(1, keepdims=True), squares.sum(1, keepdims=True), np.ones(1)
        # The formula is linear, so its coefficients are its values at one tp, one fp and one fn.
        top, bottom = np.array([formula(Counts(tp, fp, fn, 0)) for tp, fp, fn in np.eye(3)]).T[..., None]
        possible, spread = np.sum(bottom * counts, 0), np.sum(bottom**2 * squares, 0)
        defined = (possible > 1e-150) & (spread > 0)
        if not defined.any():
            return 0.0, 1.0
        possible = np.where(defined, possible, 1)
        ratios, sizes = np.sum(top * counts, 0) / possible, possible**2 / np.where(defined, spread, 1)
        each = weights * defined * (top - bottom * ratios) / possible
        by_tp, by_fp, by_fn = each * chosen
        slopes = np.where(self.right, by_tp[self.true], by_fn[self.true] + by_fp[self.predicted])
        if average == "weighted":
            slopes += ratios[self.true]
        variance, bias = self._variance(slopes), 0.0
        if average != "micro":
            # A ratio of few rows is biased and understates its spread. Averaging classes shrinks neither fault.
            bias = -np.sum(each * (bottom / possible) * squares)
            if average == "weighted":  # a class's weight moves with its ratio
                bias += np.sum((each * squares)[::2] / np.where(weights > 0, weights, 1))
            z, own, freedom = normal_quantile(level), np.sum(each**2 * squares, 0), np.maximum(sizes - 1, 1)
            variance += np.sum(own / freedom)
            if variance > 0:  # Satterthwaite's degrees of freedom, since small classes rule the variance
                doubt = max(np.sum((own / variance) ** 2 / freedom), 1e-9)
                variance *= (student_quantile(level, math.ceil(1 / doubt)) / z) ** 2
            # A class of one row shows no spread at all, nor does one that is all right or all wrong.
            flat = (ratios == 0) | (ratios == 1)
            if average == "macro":
                variance += np.sum(weights[defined & (sizes < 1.5)] ** 2) * estimate * (1 - estimate)
            variance += np.max(flat * defined * weights * z / (sizes + z * z) / 2) ** 2
        rows = 1 / max(np.sum(defined * weights**2 / sizes), 1e-300)
        low, high = bounded(estimate, math.sqrt(variance), rows, level)
        unknown = np.sum(weights[~defined])  # 0/0 was counted as 0, and could be anything
        return min(max(low - bias, 0.0), estimate), max(min(high - bias + unknown, 1.0), estimate)
