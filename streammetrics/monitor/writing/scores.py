"""The one number of each prediction that is watched before its label comes."""

from typing import Any

import numpy as np

from ...compose.group_by import GroupBy
from ...compose.window import Window
from ...inputs.arrays.column import Array
from ...inputs.batch import Schema
from ...inputs.classes.classified import SCORE_COLUMNS
from ...inputs.settings import InputOptions
from ...internal import spec_of
from ...metrics.distribution import Distribution
from ..storage.values import Values

SCORE_TYPE = "f8"


def scores_template(window: Window) -> GroupBy | Distribution:
    """Return what each pane keeps of the scores."""
    return GroupBy(Distribution()) if "by" in spec_of(window).arguments else Distribution()


def scores_of(values: Values, weights: Array | None, reading: InputOptions, schema: Schema) -> list[Any]:
    """For each row the bits of its score, or None if it has none that a Distribution would count."""
    if isinstance(values, list):
        return [None] * len(values)
    rows = values.floats().astype(np.float64).reshape(len(values.values), -1)
    if rows.shape[1] == 1:
        scores = rows[:, 0].copy()
    elif schema.get(SCORE_COLUMNS) == rows.shape[1]:
        with np.errstate(all="ignore"):
            scores = _of_class_scores(rows, reading)
    else:
        return [None] * len(rows)
    counted = np.isfinite(scores) if weights is None else np.isfinite(scores) & np.isfinite(weights) & (weights > 0)
    bits = scores.view(np.int64)
    return [*(bits if counted.all() else np.where(counted, bits, None)).tolist()]  # type: ignore[call-overload]


def _of_class_scores(rows: Array, reading: InputOptions) -> Array:
    if rows.shape[1] == 2:  # as if the positive class's score had come alone
        positive = 0 if reading.pos_label is not None and reading.place(reading.pos_label, 2) == 0 else 1
        if reading.pos_label is None and list(reading.labels(2)) == [1, 0]:
            positive = 0
        return np.array(rows[:, positive] - rows[:, 1 - positive] if reading.from_logits else rows[:, positive])
    top = rows.max(1)
    return np.asarray(1 / np.exp(rows - top[:, None]).sum(1) if reading.from_logits else top)
