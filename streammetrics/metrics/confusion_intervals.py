"""Intervals for reads of a confusion matrix, by the delta method.

A read is a smooth function of the cells, so its variance is the sum over cells of the squared weights in the
cell, times the square of the read's slope there.
"""

import math

import numpy as np

from ..inputs.column import Array
from .intervals import UNKNOWN, Interval, bounded, normal_quantile
from .margins import Margins
from .per_class import Counts, Formula


class Slopes:
    """Everything as a float, in shares of the total weight."""

    def __init__(self, margins: Margins) -> None:
        self.margins, self.true, self.predicted = margins, margins.true, margins.predicted
        self.right = self.true == self.predicted
        cells, cell_squares = margins.table.integers().T
        self.cells, self.hits, self.rows, self.columns = map(
            self._shares, (cells, margins.hits, margins.rows, margins.columns)
        )
        self.cell_squares = self._square_shares(cell_squares)

    def _shares(self, sums: Array) -> Array:
        return np.asarray(sums / self.margins.total, float)

    def _square_shares(self, sums: Array) -> Array:
        scale = self.margins.total**2 * self.margins.table.unit
        return np.asarray(sums * scale.denominator / scale.numerator, float)

    def _variance(self, slopes: Array) -> float:
        return float(self.cell_squares @ (slopes - slopes @ self.cells) ** 2)

    def of_accuracy(self, level: float) -> Interval:
        error = math.sqrt(self._variance(self.right.astype(float)))
        return bounded(self.margins.accuracy(), error, 1 / self.cell_squares.sum(), level)

    def of_agreement(self, key: str, level: float) -> Interval:
        """For "kappa" and "mcc", which both scale accuracy less its chance level."""
        true, predicted, rows, columns = self.true, self.predicted, self.rows, self.columns
        by_chance = columns[true] + rows[predicted]
        if key == "kappa":
            value, scale = self.margins.kappa(), 1 - rows @ columns
            slopes = self.right - (1 - value) * by_chance
        else:
            value, spreads = self.margins.mcc(), (1 - rows @ rows, 1 - columns @ columns)
            scale = math.sqrt(max(spreads[0] * spreads[1], 0))
            with np.errstate(all="ignore"):
                stretch = rows[true] / spreads[0] + columns[predicted] / spreads[1]
                slopes = self.right - by_chance + value * scale * stretch
        if not scale > 1e-12:
            return UNKNOWN if math.isnan(value) else (-1.0, 1.0)
        error = math.sqrt(self._variance(slopes)) / scale
        return bounded(value, error, 2 * scale / self.cell_squares.sum(), level, least=-1.0)

    def of_ratio(
        self, formula: Formula, average: str, chosen: Array, estimate: float, level: float
    ) -> Interval:
        """For an average of `formula` over the classes in the mask `chosen`."""
        m = self.margins
        counts = (
            np.array([self.hits, self._shares(m.columns - m.hits), self._shares(m.rows - m.hits)]) * chosen
        )
        squares = np.array([m.hit_squares, m.column_squares - m.hit_squares, m.row_squares - m.hit_squares])
        squares = self._square_shares(squares) * chosen
        if average == "micro":
            counts, squares = counts.sum(1, keepdims=True), squares.sum(1, keepdims=True)
        # The formula is linear, so its coefficients are its values at one tp, one fp and one fn.
        top, bottom = np.array([formula(Counts(*one, 0)) for one in np.eye(3)]).T
        possible, spread = bottom @ counts, bottom**2 @ squares
        defined = (possible > 0) & (spread > 0)
        if not defined.any():
            return 0.0, 1.0
        possible = np.where(defined, possible, 1)
        ratios, sizes = top @ counts / possible, possible**2 / np.where(defined, spread, 1)
        weights = (
            np.ones(1)
            if average == "micro"
            else self.rows
            if average == "weighted"
            else chosen / chosen.sum()
        )

        by_tp, by_fp, by_fn = (
            weights * defined * (top[:, None] - bottom[:, None] * ratios) / possible * chosen
        )
        slopes = np.where(self.right, by_tp[self.true], by_fn[self.true] + by_fp[self.predicted])
        if average == "weighted":
            slopes += ratios[self.true]
        # A class that is all right or all wrong shows no spread, so the width of its own interval stands in.
        z, extreme = normal_quantile(level), defined & ((ratios == 0) | (ratios == 1))
        unseen = np.sum((weights * z / (sizes + z * z) / 2)[extreme] ** 2) if len(weights) > 1 else 0
        rows = 1 / max(np.sum(weights**2 / sizes), 1e-300)
        return bounded(estimate, math.sqrt(self._variance(slopes) + unseen), rows, level)
