"""One class against the rest: areas, their bounds and operating points, from a sketch's bins."""

import math

import numpy as np

from ..inputs.arrays.column import Array
from ..inputs.classes.classified import logit
from ..state.sketch import Sketch
from ..threads import cached

ROUNDING = 1e-12  # bounds are widened by this, so that they also hold for another order of float additions


def _shares(parts: Array, whole: float) -> Array:
    return parts / whole if whole else np.full(len(parts), math.nan)


class Curve:
    """Bins run from the highest score down. Point i calls the first i of them positive."""

    def __init__(self, sketch: Sketch, from_logits: bool) -> None:
        self._sketch, self._from_logits = sketch, from_logits
        bins = sketch.table.shares()[::-1].T
        sums = np.zeros((2, bins.shape[1] + 1))
        np.add.accumulate(bins, 1, out=sums[:, 1:])
        self.negatives, self.positives, self.fp, self.tp = bins[0], bins[1], sums[0], sums[1]

    # There may be a thousand curves, so each read works out only what it needs.

    @cached
    def fpr(self) -> Array:
        return _shares(self.fp, self.fp[-1])

    @cached
    def tpr(self) -> Array:
        return _shares(self.tp, self.tp[-1])

    @cached
    def precision(self) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.tp / (self.tp + self.fp))

    @cached
    def _negative_shares(self) -> Array:
        return _shares(self.negatives, self.fp[-1])

    @cached
    def _positive_shares(self) -> Array:
        return _shares(self.positives, self.tp[-1])

    @property
    def has_both_classes(self) -> bool:
        return bool(self.fp[-1] > 0 and self.tp[-1] > 0)

    def _mean(self, values: Array, shares: Array) -> float:
        # Dividing by the shares' own sum keeps a perfect score at exactly 1.
        return float((values * shares).sum() / shares.sum()) if len(shares) else math.nan

    def roc_auc(self) -> float:
        return self._mean((self.tpr[:-1] + self.tpr[1:]) / 2, self._negative_shares)

    def roc_auc_error(self) -> float:
        """Return the most that ROC-AUC can be off.

        A pair that shares a bin counts a half, and may really count 0 or 1.
        """
        if not self.has_both_classes or self._sketch.level == 0:
            return 0.0 if self.has_both_classes else math.nan
        return float(np.sum(self._positive_shares * self._negative_shares)) / 2 + ROUNDING

    def partial_roc_auc(self, max_fpr: float, lean: int = 0) -> float:
        """McClish's standardised area up to `max_fpr`.

        A `lean` of 1 gives its upper bound, with each bin's positives before its negatives, and -1 its lower.
        """
        if not self.has_both_classes:
            return math.nan
        lean = lean if self._sketch.level else 0
        widths = np.diff(np.minimum(self.fpr, max_fpr))
        steps = np.flatnonzero(widths)
        # Of each step's rise, the share that is reached on average over its part below the limit.
        reached = widths[steps] / np.diff(self.fpr)[steps] / 2 if lean == 0 else max(lean, 0)
        height = self._mean(self.tpr[steps] + reached * np.diff(self.tpr)[steps], widths[steps] / max_fpr)
        return min((1 + (height - max_fpr / 2) / (1 - max_fpr / 2)) / 2 + lean * ROUNDING, 1.0)

    def roc_auc_variance(self, rows: int) -> tuple[float, float]:
        """DeLong's variance for `rows` rows of equal weight, and the number of rows in the smaller class."""
        positives, negatives = (rows * side[-1] / (self.tp[-1] + self.fp[-1]) for side in (self.tp, self.fp))
        area = self.roc_auc()
        below, above = 1 - (self.fpr[:-1] + self.fpr[1:]) / 2, (self.tpr[:-1] + self.tpr[1:]) / 2
        variance = self._mean((below - area) ** 2, self._positive_shares) / max(positives - 1, 1)
        variance += self._mean((above - area) ** 2, self._negative_shares) / max(negatives - 1, 1)
        smaller = min(positives, negatives)
        return variance if smaller > 1.5 else 0.0, smaller

    def average_precision(self) -> float:
        return self._mean(np.fmax(self.precision[1:], 0), self._positive_shares)

    def lowest_average_precision(self) -> float:
        """Return the average precision with each bin's negatives first, and then its positives in the finest steps."""
        if self._sketch.level == 0:
            return self.average_precision()
        before = self.tp[:-1] + self.fp[1:]
        with np.errstate(all="ignore"):
            growth = self.positives / before
            wrong = np.nan_to_num(self.fp[1:] / before * np.where(growth > 0, np.log1p(growth) / growth, 1))
        return float(np.maximum(self._mean(1 - wrong, self._positive_shares) - ROUNDING, 0))

    def highest_average_precision(self) -> float:
        """Return the average precision with each bin's positives first, as one tied block."""
        if self._sketch.level == 0:
            return self.average_precision()
        with np.errstate(invalid="ignore"):
            best = np.nan_to_num(self.tp[1:] / (self.tp[1:] + self.fp[:-1]))
        return float(np.minimum(self._mean(best, self._positive_shares) + ROUNDING, 1))

    @cached
    def _edges(self) -> Array:
        return np.append(self._sketch.upper_edges()[::-1], -math.inf)

    @cached
    def thresholds(self) -> Array:
        """For each point, a value that just the scores in its positive bins exceed."""
        if not self._from_logits:
            return self._edges
        with np.errstate(over="ignore"):
            probabilities = 1 / (1 + np.exp(-self._edges))
        # The way back to a logit must not land below the edge, so step up until it does not.
        for doubling in range(16):
            short = logit(probabilities) < self._edges
            probabilities[short] = np.minimum(probabilities + np.spacing(probabilities) * 2**doubling, 1)[short]
        return np.asarray(probabilities)

    def reachable(self) -> Array:
        """Return the points that their thresholds reproduce. A probability cannot part logits that saturate it."""
        cuts = logit(self.thresholds) if self._from_logits else self.thresholds
        return np.append(True, cuts[1:] < self._edges[:-1])
