"""ROC and precision-recall curves in bounded memory, with guaranteed bounds on their areas."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from ..core.metric import Metric
from ..core.result import SHARE, Diagnostic, Result, Results, explained
from ..core.sums import Parts, Sums
from ..errors import InputError
from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, Rows
from ..inputs.classes.classified import SCORE_COLUMNS, Classified, ManyScores
from ..inputs.classes.indicators import LABEL_COLUMNS, masks_entries, read_multilabel
from ..inputs.roles import Inputs, Role
from ..inputs.settings import Classes, Label, ReadingSettings, check_float, check_int, choice, listed, refuse, scalar
from ..present import Block, Picture, draw
from ..present.score_views import curve_details, curve_pictures
from ..state.exact import per_cell, quotient
from ..state.segments import sums_within
from ..state.sketch import NO_SCORES, Sketch
from ..state.sketches import ScoredRows, Sketches, rows_per_thread
from ..state.table import Table
from ..stats import intervals
from ..stats.areas import AREAS, areas_of, curve_of, mean_of_defined
from ..stats.curve import ROUNDING, Curve
from ..stats.per_class import AVERAGES, Score
from ..threads import cached

Average = Literal["macro", "micro", "weighted"] | None
_BINS_IN_A_BUCKET = 4096  # over all curves. Finer ones would not change how much the buckets differ
_OTHER_SCORES = (
    "If these are logits of a softmax, pass from_logits=True. If each column is a score of its own for its class, pass "
    "one_vs_rest=True. If the columns are different models, evaluate each by itself."
)


class _Default(str):
    """Equal to its text, but known by its identity as a choice that the caller did not make."""


_MACRO_BY_DEFAULT: Any = _Default("macro")


class RocCurve(NamedTuple):
    fpr: Array
    tpr: Array
    thresholds: Array


class PrCurve(NamedTuple):
    precision: Array
    recall: Array
    thresholds: Array


def default_bins(columns: int) -> int:
    """32,768 a curve, and about a million over all of them."""
    return min(max(2**20 // columns, 64), 2**15)


def _checked_max_fpr(max_fpr: Any) -> float:
    if max_fpr is not None and check_float("max_fpr", max_fpr, 0, 1) == 0:
        raise refuse("max_fpr", max_fpr, "above 0")
    return 1.0 if max_fpr is None else float(max_fpr)


class Curves(Metric):
    """ROC-AUC, average precision and thresholds: exact up to `max_bins` distinct scores, and bounded beyond.

    Reads of a single curve take `label=` where there are more than two classes.

    >>> Curves().update([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).roc_auc()
    0.75
    """

    _empty = (Sketches(), Table.empty(2))  # the second holds the sums of w and w*w
    _takes_many_cells = True
    _bytes_to_split = 1 << 14
    _block = 1 << 23
    _most_buckets = 128

    def __init__(
        self,
        classes: Classes = None,
        *,
        max_bins: int | None = None,
        multilabel: bool = False,
        one_vs_rest: bool = False,
        **reading: Unpack[ReadingSettings],
    ) -> None:
        self._max_bins = None if max_bins is None else check_int("max_bins", max_bins, 2, 2**26)
        self._multilabel = choice("multilabel", multilabel, False, True)
        self._one_vs_rest = choice("one_vs_rest", one_vs_rest, False, True)
        newer = {"one_vs_rest": True} if self._one_vs_rest else {}
        super().__init__({"classes": classes, **reading}, max_bins=self._max_bins, multilabel=self._multilabel, **newer)

    @cached
    def _inputs(self) -> Inputs:
        scores = Role.NUMBER if self._multilabel or self._one_vs_rest else Role.SCORES
        return {"y_true": Role.INDICATOR if self._multilabel else Role.LABEL, "y_pred": scores}

    def _prepare(self, batch: Batch) -> Rows:
        if self._multilabel:
            return read_multilabel(batch, self._reading, None, raw=True)
        if (seen := Classified.of(batch, self._reading)) is None:
            return Rows()
        if seen.columns == 2 and self._reading.pos_label is not None:
            self._reading.positive()  # refuses one that is neither column's
        if isinstance(seen, ManyScores) and not self._one_vs_rest:
            seen.require_probabilities(_OTHER_SCORES)
        score, positive = seen.against_rest(self._one_vs_rest)
        return seen.rows(score=score, positive=positive)

    def _tally(self, rows: Rows) -> Parts:
        max_bins = self._max_bins or default_bins(rows["score"].shape[1])
        scores = ScoredRows(rows["score"], rows["positive"], rows.weight, rows.columns.get("known"))
        if rows.weight is None and rows.cells is None:
            weights = Table.of_counts(None, np.array([rows.size]))
        else:
            weights = Table.of_weights(np.zeros(rows.size, np.uint32), rows.weight, 1, rows.cells, rows.cell_count)
        return Sketches.of(scores, max_bins, rows.cells, rows.cell_count), weights

    def _without_each(self, buckets: Sums, total: Sums) -> Sums:
        sketches, weights = total.parts
        coarse = sketches.fitted(max(_BINS_IN_A_BUCKET // max(sketches.width, 1), 256))
        return replace(total, parts=(coarse, weights)).less_each(buckets)

    def _rows_per_thread(self, rows: Rows) -> int:
        max_bins = self._max_bins or default_bins(rows["score"].shape[1])
        return rows_per_thread(max_bins, rows.weight is not None)

    def _is_consistent(self, state: Sums) -> bool:
        sketches, columns = state.parts[0], state.schema[LABEL_COLUMNS if self._multilabel else SCORE_COLUMNS]
        fits = sketches.width == columns == len(self._labels(int(columns))) and state.parts[1].within(0, 1)
        if fits and not (self._multilabel and masks_entries(self._reading)):
            fits = np.array_equal(sketches.table.lengths > 0, (state.counts > 0).repeat(sketches.width))
        has_weights = np.array_equal(state.parts[1].lengths, state.counts > 0)
        return bool(fits and has_weights and sketches.max_bins == (self._max_bins or default_bins(int(columns))))

    def _labels(self, columns: int) -> Sequence[Label]:
        if columns == 1 and not self._multilabel:
            return [self._reading.labels(2)[self._reading.positive()]]
        return self._reading.labels(columns)

    def _columns(self) -> dict[Label, int]:
        """Return the column of each class that has a curve."""
        width = self._parts()[0].width
        pairs = zip(self._labels(width), range(width), strict=False)
        if width == 1 or self._multilabel:
            return dict(pairs)
        if width == 2 and self._reading.pos_label is not None:  # a binary problem, given with both columns
            return {label: column for label, column in pairs if label == self._labels(1)[0]}
        return {label: column for label, column in pairs if label != self._reading.ignore}

    def _column(self, label: Any) -> int:
        columns, label = self._columns(), self._reading.pos_label if label is None else label
        if label is None and len(columns) == 1:
            label = next(iter(columns))
        elif label is None and self._parts()[0].width == 2 and not self._multilabel:
            label = self._reading.labels(2)[self._reading.positive()]
        if scalar(label) not in columns:
            raise InputError(f"is {label!r}. Pass label= with one of {listed(list(columns))}.", "label")
        return columns[scalar(label)]

    def _sketch(self, label: Any) -> Sketch:
        sketches: Sketches = self._parts()[0]
        return sketches.curve(self._column(label)) if sketches.width else NO_SCORES

    def _curve(self, label: Any) -> Curve:
        return Curve(self._sketch(label), self._reading.from_logits)

    def _score_sketch(self) -> Sketch:
        """Return that of the positive class, for comparing with scores that have no labels."""
        if self._multilabel or self._parts()[0].width > 2:
            raise InputError("must hold one binary score, but has a curve for each of several classes.", "reference")
        return self._sketch(None)

    def _values(self, read: Callable[[Curve], float], columns: list[int]) -> Array:
        """Return `read` of each curve, by cell and column. Only the areas are read of many cells."""
        sketches = self._parts()[0]
        if read in AREAS:
            return areas_of(sketches, read).reshape(-1, sketches.width)[:, columns]
        return np.array([[read(curve_of(sketches, column)) for column in columns]])

    def _averaged(self, read: Callable[[Curve], float], average: Average) -> Score:
        sketches, columns = self._parts()[0], self._columns()
        if choice("average", average, None, *AVERAGES) is None and not columns:
            return dict.fromkeys(self._reading.labels(), math.nan)
        if not columns:
            return math.nan
        if average == "micro":
            return read(Curve(Sketch.pooled([*map(sketches.curve, columns.values())]), False))
        is_binary = average is _MACRO_BY_DEFAULT and len(columns) == 2 == sketches.width and not self._multilabel
        values = self._values(read, [self._column(None)] if is_binary else [*columns.values()])
        if average is None:
            return dict(zip(columns, values[0].tolist(), strict=True))
        if average == "macro" or not (defined := values[0] == values[0]).any():
            return per_cell(mean_of_defined(values))
        support = sums_within(sketches.table.exact(1), sketches.table.edges)[[*columns.values()]][defined]
        shares = quotient(support, support.sum(keepdims=True))
        return math.fsum(shares * values[0, defined]) / math.fsum(shares)

    def _bounds(self, low: Callable[[Curve], float], high: Callable[[Curve], float], average: Average) -> Score:
        same = self.copy()
        lows, highs = same._averaged(low, average), same._averaged(high, average)
        return {label: (lows[label], highs[label]) for label in lows} if average is None else (lows, highs)

    @property
    def is_exact(self) -> bool:
        """Whether every distinct score still has a bin of its own."""
        return not self._parts()[0].levels[[*self._columns().values()]].any()

    def roc_auc(self, average: Average = _MACRO_BY_DEFAULT, *, max_fpr: float | None = None) -> Score:
        """Return the chance that a positive outscores a negative, ties counting a half. NaN with one class.

        With `max_fpr`, the area up to that false positive rate, scaled so that chance is 0.5 and the best 1.
        """
        if (limit := _checked_max_fpr(max_fpr)) < 1:
            return self._averaged(lambda curve: curve.partial_roc_auc(limit), average)
        return self._averaged(Curve.roc_auc, "macro" if average is _MACRO_BY_DEFAULT else average)

    def roc_auc_bounds(self, average: Average = _MACRO_BY_DEFAULT, *, max_fpr: float | None = None) -> Score:
        """Return `(low, high)`, between which the AUC of the raw scores is sure to lie."""
        if (limit := _checked_max_fpr(max_fpr)) < 1:
            low, high = (partial(Curve.partial_roc_auc, max_fpr=limit, lean=lean) for lean in (-1, 1))
            return self._bounds(low, high, average)
        return self._bounds(
            lambda curve: float(np.maximum(curve.roc_auc() - curve.roc_auc_error(), 0)),
            lambda curve: float(np.minimum(curve.roc_auc() + curve.roc_auc_error(), 1)),
            "macro" if average is _MACRO_BY_DEFAULT else average,
        )

    def average_precision(self, average: Average = _MACRO_BY_DEFAULT) -> Score:
        """Return the precision at each positive, averaged over the positives. NaN where there are none."""
        return self._averaged(Curve.average_precision, average)

    def _headline_precision(self) -> Any:
        try:
            return self._averaged(Curve.average_precision, _MACRO_BY_DEFAULT)
        except InputError:  # two classes, of which neither is known to be the positive one
            return math.nan

    def average_precision_bounds(self, average: Average = _MACRO_BY_DEFAULT) -> Score:
        """Return `(low, high)`, between which the average precision of the raw scores is sure to lie."""
        return self._bounds(Curve.lowest_average_precision, Curve.highest_average_precision, average)

    def roc_curve(self, label: Any = None) -> RocCurve:
        """Return the curve from (0, 0) to (1, 1). At each point, positive is `score > threshold`."""
        curve = self._curve(label)
        return RocCurve(curve.fpr, curve.tpr, curve.thresholds)

    def pr_curve(self, label: Any = None) -> PrCurve:
        """Return the curve in order of rising recall. At each point, positive is `score > threshold`."""
        curve = self._curve(label)
        return PrCurve(curve.precision[1:], curve.tpr[1:], curve.thresholds[1:])

    def ks(self, label: Any = None) -> float:
        """Return the Kolmogorov-Smirnov distance between the scores of positives and of negatives."""
        curve = self._curve(label)
        return float(np.abs(curve.tpr - curve.fpr).max())

    def best_threshold(
        self,
        by: Literal["f1", "fbeta", "youden", "cost"] | None = None,
        *,
        beta: float | None = None,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        label: Any = None,
    ) -> float:
        """Return the threshold with the best F-beta (F1 by default), Youden's J, or total cost of errors.

        Only thresholds that reach `min_precision` and `min_recall` count, and if there is none the result is NaN.
        Given alone, `min_precision` picks the highest recall, and `min_recall` the highest precision.
        """
        has_criterion = any(value is not None for value in (by, beta, fp_cost, fn_cost))
        least_precision = 0.0 if min_precision is None else check_float("min_precision", min_precision, 0, 1)
        least_recall = 0.0 if min_recall is None else check_float("min_recall", min_recall, 0, 1)
        priced = fp_cost is not None or fn_cost is not None
        by = choice("by", by or ("cost" if priced else "fbeta"), "f1", "fbeta", "youden", "cost")
        if (beta is not None and by != "fbeta") or (priced and by != "cost"):
            raise InputError('beta= goes with by="fbeta", and fp_cost= and fn_cost= with by="cost".')
        given = {"beta": beta, "fp_cost": fp_cost, "fn_cost": fn_cost}
        beta, fp_cost, fn_cost = (
            1.0 if value is None else check_float(name, value, 0, 1e30) for name, value in given.items()
        )
        curve = self._curve(label)
        if not curve.has_both_classes:
            return math.nan
        if not has_criterion and (min_precision is None) != (min_recall is None):
            merit = curve.tpr if min_recall is None else np.nan_to_num(curve.precision) + ROUNDING * curve.tpr
        elif by == "youden":
            merit = curve.tpr - curve.fpr
        elif by == "cost":
            merit = -fp_cost * curve.fp - fn_cost * (curve.tp[-1] - curve.tp)
        else:
            merit = curve.tp / np.maximum(beta**2 * curve.tp[-1] + curve.tp + curve.fp, math.ulp(0))
        # The sums are rounded shares, so a rate that just meets its floor may come out a hair below it.
        is_allowed = curve.tpr >= least_recall * (1 - ROUNDING)
        if min_precision is not None:
            is_allowed &= curve.precision >= least_precision * (1 - ROUNDING)
        if not is_allowed.any():
            return math.nan
        merit = np.where(is_allowed, merit, -math.inf)
        best = np.where(curve.reachable(), merit, -math.inf).argmax()
        if self._reading.from_logits and merit[best] < merit.max():
            raise InputError(
                "The best cut lies between logits so extreme that no probability tells them apart. "
                "Leave from_logits= out, here and in ConfusionMatrix, to get and use it as a logit."
            )
        return float(curve.thresholds[best]) if is_allowed[best] else math.nan

    def precision_at_recall(self, recall: float, label: Any = None) -> float:
        """Return the highest precision of any threshold with at least this recall."""
        curve = self.pr_curve(label)
        reached = curve.precision[curve.recall >= check_float("recall", recall, 0, 1)]
        return float(reached.max()) if len(reached) else math.nan

    def recall_at_precision(self, precision: float, label: Any = None) -> float:
        """Return the highest recall of any threshold with at least this precision, and 0 if there is none."""
        curve = self.pr_curve(label)
        reached = np.where(curve.precision >= check_float("precision", precision, 0, 1), curve.recall, 0 * curve.recall)
        return float(reached.max()) if len(reached) else math.nan

    def _results(self) -> Results:
        needs = "two classes and equal weights"
        results = {
            "roc_auc": Result(
                partial(self._averaged, Curve.roc_auc, "macro"), "higher", SHARE, self._roc_auc_interval, needs
            ),
            "average_precision": Result(self._headline_precision, "higher", SHARE, caveat=self._few_positives),
            "roc_auc_max_error": Diagnostic(self._max_error, "lower", SHARE),
        }
        return explained(results, {"roc_auc": "of the time, a row of a class outscores a row that is not of it"})

    def _class_results(self) -> dict[Label, Results]:
        def value(area: Callable[[Curve], float], column: int | None) -> Any:
            return math.nan if column is None else per_cell(self._values(area, [column])[:, 0])

        def results(column: int | None) -> Results:
            caveat = partial(self._few_positives, [] if column is None else [column])
            return {
                "roc_auc": Result(partial(value, Curve.roc_auc, column), "higher", SHARE),
                "average_precision": Result(
                    partial(value, Curve.average_precision, column), "higher", SHARE, caveat=caveat
                ),
            }

        columns = self._columns() or dict.fromkeys(self._reading.labels())
        return {label: results(column) for label, column in columns.items()}

    def _few_positives(self, columns: list[int] | None = None) -> str:
        every = (curve_of(self._parts()[0], at) for at in (self._columns().values() if columns is None else columns))
        shares = [curve.tp[-1] / (curve.tp[-1] + curve.fp[-1]) for curve in every if curve.tp[-1]]
        return "a class has under 50 positives" if shares and round(self.count * min(shares)) < 50 else ""

    def _max_error(self) -> Any:
        return self._averaged(Curve.roc_auc_error, "macro")

    def _roc_auc_interval(self, level: float) -> intervals.Interval | None:
        sketches, weights = self._parts()
        if sketches.width > 2 - self._multilabel:
            return None
        w, squares = weights.integers().sum(0) * weights.unit
        if squares * self.count != w * w:  # the weights differ, and the bins do not keep their squares
            return None
        area, curves = self.roc_auc(), [curve_of(sketches, column) for column in self._columns().values()]
        if math.isnan(area):
            return intervals.UNKNOWN
        # Two columns of probabilities give the same curve twice. If they differ, this errs on the wide side.
        variance, rows = max(curve.roc_auc_variance(self.count) for curve in curves)
        low, high = intervals.bounded(area, math.sqrt(variance), rows, level)
        return max(low - self._max_error(), 0.0), min(high + self._max_error(), 1.0)

    def plot(self, ax: Any = None, *, kind: Literal["roc", "pr"] | None = None) -> Any:
        """Draw the ROC and the precision-recall curves, or one `kind`. `ax` alone takes the ROC curves."""
        roc, pr = self.copy()._pictures(0.95)
        return draw({None: [roc, pr], "roc": [roc], "pr": [pr]}[choice("kind", kind, None, "roc", "pr")], ax)

    def _main_keys(self) -> list[str]:
        return ["roc_auc", "average_precision"]

    def _details(self, level: float | None) -> list[Block]:
        return curve_details(self.roc_auc(None), self.average_precision(None))

    def _pictures(self, level: float) -> list[Picture]:
        return curve_pictures(self.roc_auc(None), self._curve)
