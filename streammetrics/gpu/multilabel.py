"""Rows of yes-or-no labels: the device compares and counts them, and the scores stay there."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ..inputs.arrays.column import Array
from ..inputs.batch import Batch
from ..inputs.classes.classified import logit
from ..inputs.settings import InputOptions
from ..state.table import Table
from . import device, launch
from .records import BAD_PREDICTION, BAD_TRUTH, EVIDENCE, IGNORED, KEPT, NO_PREDICTION, NO_TRUTH, VERDICT
from .reduction import COUNTED, Counted, Declared, Queued
from .scan import rounded_like


class LabelTable(NamedTuple):
    """Counts of rows of weight 1."""

    cells: Table  # under 4 * label + 2 * true + predicted
    # For each row:
    tp: Array
    fp: Array
    fn: Array
    known: Array


@dataclass(frozen=True)
class _Outcomes:
    """The host's half. It makes up rows that read as the real ones would, so that the host's own checks judge them."""

    reading: InputOptions
    shape: tuple[int, ...]  # with the labels last
    axis: int
    has_threshold: bool
    integers: tuple[bool, bool]  # whether each argument holds them
    joins: bool  # if they were counted
    replaces = frozenset({"y_true", "y_pred"})

    def finish(self, batch: Batch, arrays: Mapping[Hashable, Any], batches: int) -> None:
        by_row = arrays["by row"]
        if "each" in arrays:
            made_up = (
                np.moveaxis(side.reshape(self.shape), -1, self.axis) for side in self._rows(arrays["each"], by_row)
            )
            batch.arguments |= dict(zip(("y_true", "y_pred"), made_up, strict=True))
            return
        verdicts, by_label = by_row[VERDICT], arrays["by label"].reshape(4, batches, -1).sum(1, np.int64)
        kept, missing = verdicts == KEPT, (verdicts == NO_TRUTH) | (verdicts == NO_PREDICTION)
        refused = (verdicts > IGNORED) & ~(missing & (self.reading.nan_policy == "omit"))
        row = int((refused if refused.any() else kept).argmax())
        truth, pred = self._rows(np.full((1, self.shape[-1]), 0 if self.reading.ignore else 2), by_row[:, [row]])
        batch.arguments |= {"y_true": truth[0], "y_pred": pred[0]}
        batch.reduced[COUNTED] = Counted(_table(by_row, by_label, kept), int(kept.sum()), int(missing.sum()), row)

    def _rows(self, outcomes: Array, by_row: Array) -> tuple[Array, Array]:
        ignore, verdicts = self.reading.ignore, by_row[VERDICT]
        masked = ignore if isinstance(ignore, int | float) else 0
        no, yes = (
            (-math.inf, np.finfo(float).max if self.reading.from_logits else math.inf) if self.has_threshold else (0, 1)
        )
        truth, pred = np.array([0, 0, 1, 1, masked], float)[outcomes], np.array([no, yes, no, yes, no], float)[outcomes]
        truth[verdicts == IGNORED] = masked
        truth[verdicts > IGNORED] = ignore != 1  # so that the fault is neither masked nor in an ignored row
        truth[verdicts == NO_TRUTH, 0] = math.nan
        pred[verdicts == NO_PREDICTION, 0] = math.inf if self.reading.from_logits else math.nan  # its error names both
        sides, evidence = [], by_row[EVIDENCE].view(np.float32)
        for side, fault, holds_integers in zip((truth, pred), (BAD_TRUTH, BAD_PREDICTION), self.integers, strict=True):
            if (bad := verdicts == fault).any():
                side[bad, 0] = evidence[bad].astype(str).astype(float)  # with the digits that float32 shows
            is_whole = holds_integers and bad.any() and np.abs(side).max() < 2**53
            sides.append(side.astype(np.int64) if is_whole else side)
        return sides[0], sides[1]


def _table(by_row: Array, by_label: Array, kept: Array) -> LabelTable:
    found, called, true, known = by_label
    outcomes = np.stack([known - called - true + found, called - found, true - found, found], 1).ravel()
    found, called, true, known = by_row[:VERDICT].compress(kept, 1).astype(np.int64)
    return LabelTable(Table.of_counts(None, outcomes), found, called - found, true - found, known)


def queue(leaves: Sequence[Declared], truth: Any, pred: Any, may_count: bool) -> Queued | None:
    """Both are on a device. None unless y_pred's one reader needs just outcomes, and the shapes suit it."""
    metric, *others = (leaf for leaf in leaves if {"y_true", "y_pred"} & leaf.roles.keys())
    if others or "outcomes" not in (metric.needs or ()) or truth.shape != pred.shape:
        return None
    reading, threshold = metric.reading, metric.settings["threshold"]
    if not (pred.ndim > 1 and -pred.ndim <= reading.class_axis < pred.ndim) or truth.is_complex() or pred.is_complex():
        return None
    truth, pred = (side.movedim(reading.class_axis, -1) for side in (device.moved(truth, pred), pred))
    labels, bars = pred.shape[-1], None
    if threshold is not None:
        if not pred.is_floating_point() or np.shape(threshold) not in ((), (labels,)):
            return None
        bars = rounded_like(pred, logit(threshold) if reading.from_logits else threshold)
        bars = (
            device.uploaded(bars.astype(np.promote_types(bars.dtype, np.float32)), pred) if bars.ndim else float(bars)
        )
    each = not (may_count and metric.takes_counts and pred.numel() // labels < 2**31)
    how = bars, reading.ignore, reading.from_logits
    found = None if each else launch.count_labels(truth.reshape(-1, labels), pred.reshape(-1, labels), *how)
    by_row, other = found or import_module(".plain_labels", __package__).count_labels(truth, pred, *how, each)
    integers = not truth.is_floating_point(), not pred.is_floating_point()
    outcomes = _Outcomes(reading, tuple(pred.shape), reading.class_axis, threshold is not None, integers, not each)
    return outcomes, {"by row": by_row, "each" if each else "by label": other}
