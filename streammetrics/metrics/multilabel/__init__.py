"""Several yes-or-no labels for each row."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ...core.conflicts import Conflict
from ...core.metric import Metric
from ...core.result import SHARE, Result, Results, explained, once
from ...core.sums import Parts, Sums
from ...errors import InputError
from ...gpu.multilabel import LabelTable
from ...inputs.arrays.column import Array
from ...inputs.arrays.convert import to_lists
from ...inputs.batch import Batch, Rows
from ...inputs.classes.indicators import LABEL_COLUMNS, masks_entries, read_multilabel
from ...inputs.names import index_names, order_by_name
from ...inputs.roles import Inputs, Role
from ...inputs.settings import DEFAULTS, Classes, InputOptions, Label, NanPolicy, checked_threshold, refuse
from ...present import Block, Picture
from ...present.class_views import errors_by_label, per_class, per_class_picture
from ...state.exact import per_cell, quotient, unbounded, where
from ...state.moments import NO_MOMENTS, Moments, moments_of
from ...state.segments import NO_CELLS, sums_within
from ...state.table import Table
from ...stats.per_class import (
    AVERAGES,
    HEADLINE,
    Average,
    ClassCounts,
    Counts,
    Formula,
    Labels,
    Score,
)
from ...threads import cached
from ..class_reads import PerClassReads, averaged, check_listable, checked_zero_division
from .tally import Outcomes, count_at_once, count_dense, count_sparse

MAX_LABELS = 5_000_000  # each has counts in the state, and a read takes some hundred bytes for each
_TERMS = ("subset_accuracy", "hamming_loss", *(f"{name}_samples" for name in HEADLINE))
_MEANINGS = {
    "subset_accuracy": "of rows have every label right",
    "precision_micro": "of the predicted labels are true",
    "recall_micro": "of the true labels were found",
}


def _parts_of(seen: Outcomes, weight: Array | None, cells: Array | None = None, size: int = 1) -> Parts:
    row, wrong = Counts(seen.tp, seen.fp, seen.fn, None), seen.fp + seen.fn
    with np.errstate(invalid="ignore"):  # 0/0 is a term that the row lacks, and reads fill it in
        ratios = [np.divide(*formula(row)) for formula in HEADLINE.values()]
    return seen.cells, moments_of(np.stack([wrong == 0, wrong / seen.known, *ratios]).T, weight, cells, size)


class Multilabel(PerClassReads, Metric):
    """Counts for each label, and means over rows.

    Input is (rows, labels), dense or sparse: 0 or 1, or scores with a threshold. With `classes`, a row may instead
    be a set of labels, or a list of strings.

    >>> Multilabel(threshold=0.5).update([[1, 0], [1, 1]], [[0.9, 0.2], [0.8, 0.4]]).hamming_loss()
    0.25
    """

    _empty = (Table.empty(2), NO_MOMENTS)  # weights under 4 * label + 2 * true + predicted; then _TERMS
    _reading_settings = frozenset(DEFAULTS) - {"pos_label", "one_hot"}
    _needs = frozenset({"outcomes"})
    _takes_many_cells = True
    _bytes_to_split = 1 << 16
    _block = 1 << 14

    def __init__(
        self,
        classes: Classes = None,
        *,
        threshold: float | Sequence[float] | None = None,
        from_logits: bool = False,
        ignore: Any = None,
        nan_policy: NanPolicy = "raise",
        class_axis: int = -1,
    ) -> None:
        given, names = to_lists(threshold), index_names(threshold)
        if names and (order := order_by_name(names, InputOptions({"classes": classes}).labels(len(names)))):
            given = [given[at] for at in order]
        if isinstance(given, list | tuple):
            given = [checked_threshold(one, from_logits) for one in given]
        elif given is not None:
            given = checked_threshold(given, from_logits)
        reading = {"classes": classes, "from_logits": from_logits, "ignore": ignore, "nan_policy": nan_policy}
        super().__init__(reading | {"class_axis": class_axis}, threshold=given)
        if isinstance(given, list) and len(given) != len(self._reading.labels(len(given) or 1)):
            raise refuse("threshold", threshold, "one number, or one for each class")

    @cached
    def _inputs(self) -> Inputs:
        return {
            "y_true": Role.INDICATOR,
            "y_pred": Role.INDICATOR if self._settings["threshold"] is None else Role.NUMBER,
        }

    def _prepare(self, batch: Batch) -> Rows:
        rows = read_multilabel(batch, self._reading, self._settings["threshold"])
        if (labels := int(rows.schema.get(LABEL_COLUMNS, 0))) > MAX_LABELS:
            problem = f"has {labels:,} labels, and at most {MAX_LABELS:,} are kept. Leave out those that never occur."
            raise InputError(problem, "y_true")
        return rows

    def _tally(self, rows: Rows) -> Parts:
        if "entries" in rows.columns and rows.cell_count * int(rows.schema[LABEL_COLUMNS]) > 10 * MAX_LABELS:
            raise Conflict(f"its groups would count over {10 * MAX_LABELS:,} labels in all. Use fewer of either.")
        seen = count_sparse(rows) if "entries" in rows.columns else count_dense(rows)
        return _parts_of(seen, rows.weight, rows.cells, rows.cell_count)

    def _tally_at_once(self, batch: Batch) -> Sums | None:
        y_true, y_pred, weight = (batch.arguments[name] for name in ("y_true", "y_pred", "sample_weight"))
        seen = count_at_once(y_true, y_pred, self._settings["threshold"], self._reading) if weight is None else None
        return seen and Sums.of_one(_parts_of(seen, None), len(seen.tp), 0, {LABEL_COLUMNS: int(seen.known)})

    def _tally_counts(self, counts: LabelTable) -> Parts:
        return _parts_of(Outcomes(counts.cells, counts.tp, counts.fp, counts.fn, counts.known), None)

    def _is_consistent(self, state: Sums) -> bool:
        columns, cells = int(state.schema[LABEL_COLUMNS]), state.parts[0]
        most = 10**8 if masks_entries(self._reading) else len(cells.keys)
        fits = len(self._reading.labels(columns)) == columns <= most
        return bool(fits and cells.within(0, 4 * columns) and cells.never_negative())

    def _class_counts(self) -> ClassCounts:
        state = self._state()
        labels, table = self._reading.labels(state.schema.get(LABEL_COLUMNS, 0)), state.parts[0]
        if not state.count:
            check_listable(labels)
        width = 4 * len(labels)
        outcomes = table.exact_by(table.cells() * width + table.keys, table.size * width).reshape(-1, 4)
        tn, fp, fn, tp = outcomes.T
        totals = (tn + fp + fn + tp).reshape(table.size, -1).max(1, initial=0)
        return ClassCounts.dense(labels, Counts(tp, fp, fn, tn), totals, table.unit)

    @property
    def labels(self) -> list[Label]:
        return list(self._class_counts().labels)

    def _listed_labels(self, seen: ClassCounts) -> Sequence[Label]:
        return seen.labels

    def _can_be_label(self, label: Any) -> bool:
        return self._reading.place(label, int(self._state().schema.get(LABEL_COLUMNS, 2**63))) >= 0

    def _row_mean(self, key: str) -> Moments:
        return (
            self._moments(_TERMS.index(key)).zero_filled(self._moments())
            if key in _TERMS[2:]
            else self._moments(_TERMS.index(key))
        )

    def _ratio(self, formula: Formula, average: Average, labels: Labels, zero_division: float) -> Score:
        if average != "samples":
            return super()._ratio(formula, average, labels, zero_division)
        name = next((name for name, known in HEADLINE.items() if known is formula), None)
        if name is None or labels is not None:
            raise InputError('average="samples" is kept for precision, recall and F1, over all the labels.')
        return float(self._filled_mean(f"{name}_samples", zero_division))

    def subset_accuracy(self) -> float:
        """Return the share of rows with every label right."""
        return float(self._moments().mean())

    def hamming_loss(self) -> float:
        """Return the share of all labels that are wrong, of those that are not masked."""
        return float(self._hamming_loss())

    def _hamming_loss(self) -> Any:
        of_rows, are_masked = self._row_mean("hamming_loss").mean(), self._has_masked_entries()
        if not np.any(are_masked):
            return of_rows
        table = self._parts()[0]
        tn, fp, fn, tp = table.exact_by(4 * table.cells() + table.keys % 4, 4 * table.size).reshape(-1, 4).T
        return where(are_masked, per_cell(quotient(fp + fn, tn + fp + fn + tp)), of_rows)

    def _has_masked_entries(self) -> Any:
        if not masks_entries(self._reading) or not self.count:
            return False
        table, labels = self._parts()[0], self._state().schema[LABEL_COLUMNS]
        return per_cell(unbounded(sums_within(table.exact(), table.edges))) * table.unit != labels * self._moments().w

    def _results(self) -> Results:
        # A row's labels are not independent, so only means over rows have an interval.
        results = {key: Result.mean(partial(self._row_mean, key), "higher", SHARE) for key in _TERMS}
        results["hamming_loss"].better = "lower"
        if np.any(self._has_masked_entries()):  # it is then no mean over rows
            results["hamming_loss"] = Result(self._hamming_loss, "lower", SHARE, interval_needs="no masked entries")
        for key in _TERMS[2:]:
            results[key].filled = partial(self._filled_mean, key)
            results[key].read = partial(self._filled_mean, key, math.nan)
        counts = once(self._class_counts if self.count else self._no_counts)
        for name, formula in HEADLINE.items():
            results |= {f"{name}_{average}": averaged(counts, formula, average) for average in AVERAGES}
        return explained(results, _MEANINGS)

    def _no_counts(self) -> ClassCounts:
        """Return the counts of no rows.

        With no rows nothing is defined, so the labels need not be listed, however many there are.
        """
        return ClassCounts.dense((), Counts(*[NO_CELLS] * 4), self._state().counts, Fraction(1))

    def _filled_mean(self, key: str, zero_division: float) -> Any:
        defined, value = self._moments(_TERMS.index(key)), checked_zero_division(zero_division)
        return defined.mean() if math.isnan(value) else defined.mean_filled(self._moments(), value)

    def _details(self, level: float | None) -> list[Block]:
        counts = self._class_counts()
        return [*per_class(counts, "label"), errors_by_label(counts)]

    def _pictures(self, level: float) -> list[Picture]:
        return [per_class_picture(self._class_counts(), "label")]
