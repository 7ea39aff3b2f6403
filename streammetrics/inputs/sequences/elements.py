"""Rows that are made of many labelled elements: a sentence's tokens, or an image's pixels."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..arrays.column import Array
from ..arrays.convert import to_column, to_lists
from ..batch import Batch, RowFilter, Rows
from ..classes.classified import Classified
from ..classes.indicators import Indicators, masks_entries
from ..settings import InputOptions, scalar


class Elements(NamedTuple):
    sieve: RowFilter  # of the whole rows
    labels: Rows  # as `Classified.labels` gives them, for the elements that are not ignored
    owners: Array  # the row of each of those


def read_elements(batch: Batch, reading: InputOptions, threshold: float | None, elementwise: bool) -> Elements:
    """Read rows that each hold many elements.

    The first axis holds the rows, unless it is the only one. A missing element makes its whole row missing.
    """
    inner, shape, lengths = _flattened(batch, reading, elementwise)
    if not lengths.any() and not inner.column("y_pred").values.size:
        return Elements(RowFilter(batch, shape, reading, lengths == 0), Rows(), lengths[:0])
    ends, padding = lengths.cumsum(), inner.column("y_true").equal_to(reading.ignore)
    unpadded = lengths if padding is None else _sums(~padding.ravel(), ends)
    sieve = RowFilter(batch, shape, reading, unpadded == 0)
    if sieve.keep is not None:  # elements of dropped rows must not be checked
        is_flat = inner.column("y_true").values.ndim == 1
        inner.arguments["sample_weight"] = (
            sieve.keep.repeat(lengths) if is_flat and shape else sieve.keep.reshape(shape)
        )
    inner.ignore = reading.ignore  # so that it notes which elements are ignored
    try:
        seen = Classified.of(inner, reading, elementwise)
        assert seen is not None
        if seen.sieve.size != ends[-1]:  # the truth is one-hot
            ends = ends * seen.sieve.size // ends[-1]
        labels, keep = seen.labels(threshold), seen.sieve.keep
    except InputError as error:
        row = None if error.row is None else int(ends.searchsorted(error.row, "right"))
        raise InputError(error.problem, error.argument, row) from None
    kept = np.diff(ends, prepend=0) if keep is None else _sums(keep, ends)
    if seen.sieve.omitted:
        ignored = next(iter(inner.ignored.values()), None)
        sieve.drop_missing(kept < (np.diff(ends, prepend=0) if ignored is None else _sums(~ignored, ends)), "y_pred")
    sieve.drop(kept == 0)
    return Elements(sieve, labels, np.arange(len(kept)).repeat(kept))


def read_channels(
    batch: Batch, reading: InputOptions, threshold: float | None, axis: int
) -> tuple[RowFilter, Array, Array, Array]:
    """Read images with a mask for each class. Returns their sieve, and by image and class three numbers of elements:
    the true ones, the predicted ones, and those that are both."""
    truth, pred = (
        batch.column(argument).changed(lambda values: np.moveaxis(values, axis, 1).reshape(len(values), -1))
        for argument in ("y_true", "y_pred")
    )
    (images, width), classes = truth.values.shape, len(reading.labels())
    # 0 and 1 are the values of a mask, so as `ignore` they name a class, whose channel is left out.
    as_masks = reading.settings | {"ignore": reading.ignore if masks_entries(reading) else None}
    cells = Indicators(batch, InputOptions(as_masks), truth, (images,), np.arange(images + 1) * width, width)
    true, predicted = cells.checked(pred, threshold)
    if cells.masked is not None:
        true, predicted = true & ~cells.masked, predicted & ~cells.masked
    held, called, met = (
        np.count_nonzero(side.reshape(images, classes, -1), 2) for side in (true, predicted, true & predicted)
    )
    counted = np.arange(classes) != reading.place(reading.ignore)
    return cells.sieve, held * counted, called * counted, met * counted


def axes_of(value: Any) -> int:
    """Return the number of axes of an array, or of nested lists by their first items."""
    if isinstance(value, list | tuple):
        return 1 + (axes_of(value[0]) if value else 0)
    return len(getattr(value, "shape", ()))


def _sums(mask: Array, ends: Array) -> Array:
    if len(ends) * ends[0] == len(mask) and (np.diff(ends) == ends[0]).all():
        return np.asarray(np.count_nonzero(mask.reshape(len(ends), -1), axis=1))
    return np.diff(np.concatenate(([0], mask.cumsum()))[ends], prepend=0)


def _flattened(batch: Batch, reading: InputOptions, elementwise: bool) -> tuple[Batch, tuple[int, ...], Array]:
    """Return a batch of the elements alone, the shape of the rows, and each row's number of true values."""
    given = {name: batch.arguments[name] for name in ("y_true", "y_pred")}
    if not any(len(getattr(side, "shape", ())) > 1 for side in given.values()):
        truth, pred = map(to_lists, given.values())
        rows = [*filter(_is_sequence, truth[:8])] if isinstance(truth, list | tuple) else []
        if any(len(row) and _is_sequence(row[0]) for row in rows):
            if len({to_column(image, "y_true").values.shape for image in truth}) > 1:
                if not elementwise and reading.one_hot is None and axes_of(truth) == axes_of(pred):
                    raise InputError(
                        "These images can be read in two ways. If they are label maps, pass one_hot=False."
                    )
                flat, lengths = _unequal_images(truth, pred, reading)
                return _inner(batch, flat), (len(truth),), lengths
        elif isinstance(truth, list | tuple) and any(map(_is_sequence, truth)):
            truth, pred = _sequences(truth, "y_true"), _sequences(pred, "y_pred")
            _check_lengths(truth, pred)
            flat = {"y_true": [*chain.from_iterable(truth)], "y_pred": [*chain.from_iterable(pred)]}
            return _inner(batch, flat), (len(truth),), np.fromiter(map(len, truth), np.int64)
    inner = _inner(batch, given)
    values = inner.column("y_true").values
    shape = values.shape[:1] if values.ndim > 1 or not values.size else ()
    count = shape[0] if shape else 1
    return inner, shape, np.full(count, values.size // max(count, 1))


def _unequal_images(truth: Any, pred: Any, reading: InputOptions) -> tuple[dict[str, Any], Array]:
    """Return the images' elements end to end, and how many each has."""
    if not isinstance(pred, list | tuple) or len(pred) != len(truth) or reading.one_hot:
        raise InputError("Images of different sizes need two lists of the same length, and y_true as label maps.")
    axis, flat = reading.class_axis - (reading.class_axis > 0), []
    for row, pair in enumerate(zip(truth, pred, strict=True)):
        true, predicted = map(_values, pair)
        if predicted.ndim == true.ndim + 1 and -predicted.ndim <= axis < predicted.ndim:
            predicted = np.moveaxis(predicted, axis, -1)
        if predicted.shape[: true.ndim] != true.shape:
            raise InputError(f"has shape {predicted.shape}, which does not match {true.shape}.", "y_pred", row)
        flat.append((true.ravel(), predicted.reshape(true.size, *predicted.shape[true.ndim :])))
    try:
        joined = dict(zip(("y_true", "y_pred"), map(np.concatenate, zip(*flat, strict=True)), strict=True))
    except (ValueError, TypeError):
        raise InputError("has images of different types or numbers of classes. Make them alike.", "y_pred") from None
    return joined, np.array([len(true) for true, _ in flat])


def _values(image: Any) -> Array:
    column = to_column(image, "An image")
    if column.names is not None:
        return np.asarray(np.array(column.names, object)[column.values])
    return column.values if column.masked is None else column.floats()


def _inner(batch: Batch, arguments: dict[str, Any]) -> Batch:
    inner = Batch(arguments | {"sample_weight": None}, batch.need_loss)
    inner.reduced, inner.is_checked = batch.reduced, batch.is_checked
    return inner


def _is_sequence(row: Any) -> bool:
    return isinstance(row, list | tuple) or getattr(row, "ndim", 0) > 0


def _sequences(rows: Any, argument: str) -> list[Any]:
    if not isinstance(rows, list | tuple):
        raise InputError(f"is a {type(rows).__name__}. Give a list with a sequence for each row.", argument)
    if set(map(type, rows)) <= {list, tuple}:
        return list(rows)
    for at, row in enumerate(rows):
        if not _is_sequence(row) and scalar(row) is not None:
            raise InputError(f"is {row!r}, but the other rows are sequences. Wrap it in a list.", argument, at)
    return [to_lists(row) if _is_sequence(row) else None for row in rows]


def _check_lengths(truth: list[Any], pred: list[Any]) -> None:
    """Refuse rows whose two sides differ in length.

    A row that is None becomes as many missing values as its other side has.
    """
    if len(truth) != len(pred):
        raise InputError(f"y_true has {len(truth)} rows and y_pred has {len(pred)}. Give both for every row.")
    for row, (true, predicted) in enumerate(zip(truth, pred, strict=True)):
        if true is None or predicted is None:
            blank = [None] * len(true or predicted or [None])
            truth[row], pred[row] = true or blank, predicted or blank
        elif len(true) != len(predicted):
            raise InputError(f"has {len(predicted)} items for {len(true)} true ones. Give one for each.", "y_pred", row)
