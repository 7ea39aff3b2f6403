"""Dice and IoU of segmentations, image by image."""

import math
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from ..core.metric import Metric
from ..core.result import SHARE, Result, Results, explained
from ..core.sums import Parts, Sums
from ..inputs.arrays.column import Array
from ..inputs.arrays.convert import Ragged
from ..inputs.batch import Batch, Rows
from ..inputs.classes.indicators import LABEL_COLUMNS
from ..inputs.roles import Inputs, Role
from ..inputs.sequences.elements import axes_of, read_channels, read_elements
from ..inputs.settings import Classes, Label, ReadingSettings, checked_threshold, choice, refuse
from ..present import Block, Grid, label
from ..state.exact import per_cell, quotient
from ..state.moments import Moments, moments_by_key
from ..state.segments import compacted, edges_from, edges_of, float_sums_within, lengths_of
from ..stats.areas import mean_of_defined
from ..stats.per_class import Labels, Score
from ..threads import cached
from .class_reads import checked_labels

MAX_CLASSES = 10_000  # each image has two terms for each
_NAMES = ("dice", "iou")  # in the order of a class's terms
_MOST_LISTED = 30


class Overlap(Metric):
    """Each class's mean Dice and IoU over the images that hold it, in the truth or the prediction.

    The first axis holds the images. Each side is a map of labels or of scores, or both have a mask for each class
    on `class_axis`. For the IoU of all pixels pooled, read `ConfusionMatrix.jaccard`.

    >>> Overlap(2).update([[[1, 1], [0, 0]]], [[[1, 0], [0, 0]]]).iou()[1]
    0.5
    """

    _needs = frozenset({"top"})
    _takes_many_cells = True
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
        if (axis := self._channel_axis(batch)) is not None:
            sieve, *areas = read_channels(batch, self._reading, self._threshold, axis)
            classes = len(self._reading.labels())
            return sieve.rows({LABEL_COLUMNS: classes}, terms=_terms(*areas), classes=np.indices(areas[0].shape)[1])
        # With a fourth axis, masks of one shape could as well be one-hot.
        are_masks = self._threshold is not None or axes_of(batch.arguments["y_true"]) <= 3
        sieve, pixels, images = read_elements(batch, self._reading, self._threshold, are_masks)
        if not pixels.size:
            return sieve.rows()
        true, predicted, span = pixels["true"], pixels["predicted"], len(self._reading.labels()) + 1
        starts = images * span + 1  # a predicted `ignore` is -1, and falls in a place of its own
        slots, is_met, used = [starts + true, starts + predicted], true == predicted, None
        if sieve.size * span > 4 * pixels.size:
            ranks, used = compacted(np.concatenate(slots), sieve.size * span)
            slots = [ranks[: pixels.size], ranks[pixels.size :]]
        used = np.arange(sieve.size * span) if used is None else used
        held, called, met = (np.bincount(side, minlength=len(used)) for side in (*slots, slots[0][is_met]))
        # An image holds few of many classes, so its row lists just those.
        found = np.flatnonzero((held + called > 0) & (used % span > 0))
        image = used[found] // span
        place = np.arange(len(found)) - edges_of(image, sieve.size)[image]
        terms, held_classes = (
            np.full((sieve.size, place.max() + 1, 2), np.nan),
            np.zeros((sieve.size, place.max() + 1), int),
        )
        terms[image, place], held_classes[image, place] = (
            _terms(held[found], called[found], met[found]),
            used[found] % span - 1,
        )
        return sieve.rows(pixels.schema, terms=terms, classes=held_classes)

    def _channel_axis(self, batch: Batch) -> int | None:
        """Return the class axis, where both sides have a mask for each class on it, which may overlap."""
        reading = self._reading
        if reading.one_hot or (reading.one_hot is None and self._threshold is None):
            return None
        axes = axes_of(batch.arguments["y_true"])
        if axes < (4 if reading.class_axis == -1 else 3) or not -axes < reading.class_axis < axes:
            return None
        try:
            truth, pred = (batch.column(argument).values.shape for argument in ("y_true", "y_pred"))
        except Ragged:
            return None
        axis = reading.class_axis % axes
        return axis if axis and truth == pred and truth[axis] == len(reading.labels()) and all(truth) else None

    def _tally(self, rows: Rows) -> Parts:
        image, place = np.nonzero(~np.isnan(rows["terms"][..., 0]))
        weight, cells = (None if column is None else column[image] for column in (rows.weight, rows.cells))
        classes, terms = rows["classes"][image, place], rows["terms"][image, place].T
        return (moments_by_key(classes, len(self._reading.labels()), terms, weight, cells, rows.cell_count),)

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

    def _means(self, name: str) -> Any:
        """Return the mean over the classes that occur."""
        table = self._parts()[0]
        means = Moments.of_entries(table, own := table.keys % 2 == _NAMES.index(name)).mean()
        edges = edges_from(own)[table.edges]
        return per_cell(quotient(float_sums_within(means, edges), lengths_of(edges)))

    def _read(self, name: str, average: Any, labels: Labels) -> Score:
        by_class = self.copy()._class_results()
        chosen = by_class if labels is None else checked_labels(labels, by_class.__contains__)
        values = {one: by_class[one][name].value() for one in chosen}
        if choice("average", average, None, "macro") is None:
            return values
        return float(mean_of_defined(np.array([[*values.values()]]))[0])

    def dice(self, average: Literal["macro"] | None = None, *, labels: Labels = None) -> Score:
        """Return twice the overlap over the sum of both areas: by class, or the mean of the `labels` that occur."""
        return self._read("dice", average, labels)

    def iou(self, average: Literal["macro"] | None = None, *, labels: Labels = None) -> Score:
        """Return the overlap over the union: by class, or the mean of the `labels` that occur."""
        return self._read("iou", average, labels)

    def _results(self) -> Results:
        if self._reading.pos_label is not None and self._reading.pos_label != self._reading.ignore:
            return self._class_results()[self._reading.pos_label]
        results = {name: Result(partial(self._means, name), "higher", SHARE) for name in _NAMES}
        return explained(results, {"iou": "of a class's true or predicted area is both, in the mean image"})

    def _details(self, level: float | None) -> list[Block]:
        dice, iou = self.dice(), self.iou()
        found = sorted((one for one in dice if not math.isnan(dice[one])), key=dice.get)
        rows = [[label(one), dice[one], iou[one]] for one in found[:_MOST_LISTED]]
        return [Grid("By class, lowest first", ["class", *_NAMES], rows)]


def _terms(held: Array, called: Array, met: Array) -> Array:
    with np.errstate(invalid="ignore"):  # 0/0 is a class that the image lacks
        return np.stack([2 * met / (held + called), met / (held + called - met)], -1)
