"""Sequences of different lengths, or images of different sizes, laid end to end. Each element is then a row."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np

from ...errors import InputError
from ..arrays.column import Array, Column
from ..arrays.convert import Ragged, joined, to_column, to_lists
from ..batch import Batch
from ..classes.layout import Layout, Shape, classes_last, layout_of
from ..settings import InputOptions, scalar


def classified_end_to_end(batch: Batch, reading: InputOptions) -> tuple[Batch, Layout | None]:
    """Lay labelled sequences end to end.

    Each pair of sequences is read as a batch of one would be. The layout is None where there are no rows.
    """

    @cache
    def layout_for(truth: Shape, pred: Shape) -> Layout:
        return layout_of((1, *truth), (1, *pred), reading, elementwise=True)

    def flat(truth: Column, pred: Column) -> list[Column]:
        kind, true_shape, pred_shape, axis = layout_for(truth.values.shape, pred.values.shape)
        truth = _class_rows(truth, true_shape, axis) if kind == "one-hot" else truth.flat()
        return [truth, pred.flat() if kind == "one value" else _class_rows(pred, pred_shape, axis)]

    batch = _end_to_end(batch, ("y_true", "y_pred"), flat, chained=reading.class_axis == -1)
    truth, pred = (batch.column(argument).values.shape for argument in ("y_true", "y_pred"))
    if not truth[0]:
        return batch, None
    if len(pred) == 1:
        return batch, Layout("one value", truth, pred)
    return batch, Layout("class scores" if len(truth) == 1 else "one-hot", truth, pred, 1)


def _class_rows(column: Column, shape: Shape, axis: int) -> Column:
    return classes_last(column, shape, axis).changed(lambda values: values.reshape(-1, shape[axis]))


def numbers_end_to_end(batch: Batch, arguments: tuple[str, ...]) -> Batch:
    def flat(*columns: Column) -> list[Column]:
        if len({tuple(length for length in column.values.shape if length != 1) for column in columns}) > 1:
            raise InputError("The shapes differ.")
        return [column.flat() for column in columns]

    return _end_to_end(batch, arguments, flat, chained=True)


def _end_to_end(batch: Batch, arguments: tuple[str, ...], flat: Callable[..., list[Column]], *, chained: bool) -> Batch:
    """Return the batch with its sequences laid end to end.

    `flat` gives a sequence's columns with a row for each element. Where they may be `chained`, all go as one.
    """
    parts, lengths = _chained(batch, arguments) if chained else ([], None)
    if lengths is None:
        parts = [[to_column(item, name) for item in _sequences(batch, name, arguments)] for name in arguments]
    pieces, sizes = [], []
    for at, columns in enumerate(zip(*parts, strict=True)):
        try:
            piece = flat(*columns) if any(column.values.size for column in columns) else []
        except InputError:
            shapes = " and ".join(str(column.values.shape) for column in columns)
            problem = f"and its truth have the shapes {shapes}. Give a prediction for each true value."
            raise InputError(problem, f"{arguments[-1]} sequence {at}") from None
        pieces += [piece] if piece else []
        sizes.append(len(piece[0].values) if piece else 0)
    if len({tuple(column.values.shape[1:] for column in piece) for piece in pieces}) > 1:
        raise Ragged(arguments[-1])
    flats = [joined(same, np.concatenate) for same in zip(*pieces, strict=True)] or [Column(np.empty(0))] * len(parts)
    rows = np.array(sizes) if lengths is None else lengths * (sizes[0] // max(lengths.sum(), 1))
    return batch.with_columns(dict(zip(arguments, flats, strict=True)), rows)


def _chained(batch: Batch, arguments: tuple[str, ...]) -> tuple[list[list[Column]], Array | None]:
    """Return each argument of lists as one long sequence, and the lengths.

    This is many times quicker than one by one.
    """
    columns, lengths = [], []
    with suppress(Ragged):  # at a deeper level too
        for argument in arguments:
            if (array := _arrow_lists(batch.arguments[argument])) is not None:
                items, own = array.flatten(), array.value_lengths().to_numpy()
            elif {*map(type, each := _sequences(batch, argument, arguments))} <= {list, tuple}:
                items, own = [*chain.from_iterable(each)], np.array([*map(len, each)])
            else:
                return [], None
            columns.append([to_column(items, argument)])
            lengths.append(own.astype(np.int64))
        if np.array_equal(lengths[0], lengths[-1]):
            return columns, lengths[0]
    return [], None


def _arrow_lists(value: Any) -> Any:
    """Return a column of lists as an Arrow array, or None.

    Python's lists would lose the dtype, in which scores meet a threshold.
    """
    if type(value).__name__ == "Series" and str(value.dtype).startswith("List") and find_spec("pyarrow"):
        value = value.to_arrow()
    if hasattr(held := getattr(value, "array", None), "__arrow_array__"):
        value = held.__arrow_array__()  # type: ignore[union-attr]
    pa = sys.modules.get("pyarrow")
    if pa is not None and isinstance(value, pa.ChunkedArray):
        value = value.combine_chunks()
    is_list = pa is not None and isinstance(value, pa.ListArray | pa.LargeListArray)
    return value if is_list and not value.null_count else None


def _sequences(batch: Batch, argument: str, arguments: tuple[str, ...]) -> list[Any]:
    """Return the sequences of one argument. A missing sequence is as many missing values as its counterpart has."""
    given = {name: _items(batch.arguments[name]) for name in arguments}
    items, others = given[argument], given[arguments[-1] if argument == arguments[0] else arguments[0]]
    if not all(_is_sequence(item) or scalar(item) is None for item in chain(items, others)):
        raise Ragged(next((name for name in arguments if any(map(_is_sequence, given[name]))), argument))
    if len(items) != len(others):
        counts = " and ".join(f"{name} has {len(each):,}" for name, each in given.items())
        raise InputError(f"The numbers of sequences differ: {counts}. Give both for every sequence.")
    return [
        item if _is_sequence(item) else [None] * (len(other) if _is_sequence(other) else 1)
        for item, other in zip(items, others, strict=True)
    ]


def _items(value: Any) -> list[Any]:
    items = value if getattr(value, "ndim", 0) > 1 and not hasattr(value, "columns") else to_lists(value)
    return list(items) if _is_sequence(items) else [items]


def _is_sequence(item: Any) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0
