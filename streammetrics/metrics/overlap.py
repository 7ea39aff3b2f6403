"""Dice and IoU of segmentations, image by image."""

import math
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from ..core.metric import Metric, Parts, Sums
from ..core.result import SHARE, Result, Results, explained
from ..inputs.batch import Batch, Rows
from ..inputs.elements import axes_of, read_elements
from ..inputs.roles import Inputs, Role
from ..inputs.settings import Classes, Label, ReadingSettings, checked_threshold, choice, refuse
from ..present import Block, Grid, label
from ..state.moments import moments_of
from ..stats.per_class import Score
from ..threads import cached

MAX_CLASSES = 10_000  # each image has two terms for each
_NAMES = ("dice", "iou")  # in the order of a class's terms
_MOST_LISTED = 30


class Overlap(Metric):
    """Each class's mean Dice and IoU over the images that hold it, in the truth or the prediction.

    The first axis holds the images. For the IoU of all pixels pooled, read `ConfusionMatrix.jaccard`.

    >>> Overlap(2).update([[[1, 1], [0, 0]]], [[[1, 0], [0, 0]]]).iou()[1]
    0.5
    """

    _needs = frozenset({"top"})
    _block = 1 << 12

    def __init__(self, classes: Classes, *, threshold: float | None = None, **reading: Unpack[ReadingSettings]) -> None:
        self._threshold = None if threshold is None else checked_threshold(threshold, bool(reading.get("from_logits")))
        super().__init__({"classes": classes, **reading}, threshold=self._threshold)
        if not 0 < len(self._reading.labels()) <= MAX_CLASSES:
            raise refuse("classes", classes, f"the number of classes or their labels, {MAX_CLASSES:,} at most")

    @cached
    def _inputs(self) -> Inputs:
        return {"y_true": Role.LABEL, "y_pred": Role.PREDICTION if self._threshold is None else Role.NUMBER}

    def _prepare(self, batch: Batch) -> Rows:
        # With a fourth axis, masks of one shape could as well be one-hot.
        are_masks = self._threshold is not None or axes_of(batch.arguments["y_true"]) <= 3
        sieve, pixels, images = read_elements(batch, self._reading, self._threshold, are_masks)
        if not pixels.size:
            return sieve.rows()
        true, predicted, span = pixels["true"], pixels["predicted"], len(self._reading.labels()) + 1
        starts = images * span + 1  # a predicted `ignore` is -1, and falls in a place of its own
        sides = starts + true, starts + predicted, (starts + true)[true == predicted]
        held, called, met = (np.bincount(side, minlength=sieve.size * span).reshape(-1, span)[:, 1:] for side in sides)
        with np.errstate(invalid="ignore"):  # 0/0 is a class that the image lacks
            terms = np.stack([2 * met / (held + called), met / (held + called - met)], 2)
        return sieve.rows(pixels.form, terms=terms)

    def _tally(self, rows: Rows) -> Parts:
        return (moments_of(rows["terms"], rows.weight),)

    def _is_consistent(self, state: Sums) -> bool:
        return bool(state.parts[0].within(0, 2 * len(self._reading.labels())))

    def _class_results(self) -> dict[Label, Results]:
        return {
            one: {
                name: Result.mean(partial(self._moments, 2 * at + i), "higher", SHARE) for i, name in enumerate(_NAMES)
            }
            for at, one in enumerate(self._reading.labels())
            if one != self._reading.ignore
        }

    def _read(self, name: str, average: Any) -> Score:
        values = {one: results[name].value() for one, results in self.copy()._class_results().items()}
        if choice("average", average, None, "macro") is None:
            return values
        defined = [value for value in values.values() if not math.isnan(value)]
        return math.fsum(defined) / len(defined) if defined else math.nan

    def dice(self, average: Literal["macro"] | None = None) -> Score:
        """Twice the overlap over the sum of both areas: by class, or the mean of the classes that occur."""
        return self._read("dice", average)

    def iou(self, average: Literal["macro"] | None = None) -> Score:
        """The overlap over the union: by class, or the mean of the classes that occur."""
        return self._read("iou", average)

    def _results(self) -> Results:
        if self._reading.pos_label is not None and self._reading.pos_label != self._reading.ignore:
            return self._class_results()[self._reading.pos_label]
        results = {name: Result(partial(self._read, name, "macro"), "higher", SHARE) for name in _NAMES}
        return explained(results, {"iou": "of a class's true or predicted area is both, in the mean image"})

    def _details(self, level: float | None) -> list[Block]:
        dice, iou = self.dice(), self.iou()
        found = sorted((one for one in dice if not math.isnan(dice[one])), key=dice.get)
        rows = [[label(one), dice[one], iou[one]] for one in found[:_MOST_LISTED]]
        return [Grid("By class, lowest first", ["class", *_NAMES], rows)]
