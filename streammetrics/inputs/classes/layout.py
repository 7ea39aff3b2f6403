"""Which axes are rows and which hold classes. This looks at settings and shapes, never at values."""

from typing import Literal, NamedTuple

import numpy as np

from ...errors import InputError
from ..arrays.column import Column
from ..settings import InputOptions

Shape = tuple[int, ...]


class Layout(NamedTuple):
    kind: Literal["class scores", "one-hot", "one value"]
    truth: Shape  # the shapes to read the two in, with axes of length 1 gone
    pred: Shape
    axis: int = -1

    @property
    def rows(self) -> Shape:
        return _without(self.truth, self.axis) if self.kind == "one-hot" else self.truth


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _class_axis(reading: InputOptions, shape: Shape) -> int:
    if len(shape) == 1:  # a single row, whatever the axis is in a batch
        return 0
    if not -len(shape) <= reading.class_axis < len(shape):
        raise InputError(f"has shape {shape}, which has no axis {reading.class_axis}. Correct class_axis=.", "y_pred")
    return reading.class_axis % len(shape)


def layout_of(truth: Shape, pred: Shape, reading: InputOptions, elementwise: bool) -> Layout:
    """Apply the four rules of shapes for one label a row. A threshold, or strings, make equal shapes `elementwise`."""
    given, fix = (truth, pred), "Give a label, a score or a row of class scores for each true label."
    while True:
        if len(pred) == len(truth) + 1 and pred[axis := _class_axis(reading, pred)] > 1:
            if _without(pred, axis) == truth:
                return Layout("class scores", truth, pred, axis)
            if truth[-1:] != (1,):
                if len(pred) > 1:
                    fix += " If the classes lie on another axis, pass class_axis=."
                raise shapes_differ(*given, fix)
        if truth[-1:] == (1,) or pred[-1:] == (1,):
            truth, pred = (shape[:-1] if shape[-1:] == (1,) else shape for shape in (truth, pred))
        elif truth == pred:
            break
        elif len(truth) == len(pred) > 2 and truth[axis := _class_axis(reading, pred)] == 1:
            truth = _without(truth, axis)  # label maps as (N, 1, H, W)
        elif len(pred) == len(truth) + 1 > 2 and pred[axis := _class_axis(reading, pred)] == 1:
            pred = _without(pred, axis)
        else:
            raise shapes_differ(*given, fix)
    if reading.one_hot and pred:
        return Layout("one-hot", truth, pred, _class_axis(reading, pred))
    if len(pred) <= 1 or elementwise or reading.one_hot is False:
        return Layout("one value", truth, pred)
    raise InputError(
        f"y_true and y_pred both have shape {pred}, which can be read in two ways. If y_true is one-hot, pass "
        "one_hot=True. If each element is a row, as in a label map, pass one_hot=False, or threshold= for a mask."
    )


def shapes_differ(truth: Shape, pred: Shape, fix: str) -> InputError:
    return InputError(f"y_true has shape {truth} and y_pred has shape {pred}, which do not match. {fix}")


def classes_last(column: Column, shape: Shape, axis: int) -> Column:
    if column.values.shape == shape and axis == len(shape) - 1:
        return column
    return column.changed(lambda values: np.moveaxis(values.reshape(shape), axis, -1))


def check_columns(count: int, reading: InputOptions, argument: str) -> None:
    if len(labels := reading.labels(count)) != count:
        raise InputError(f"has {count:,} columns, but there are {len(labels):,} classes. Give one for each.", argument)
