"""Batches of a yes or no for each of several labels: dense, sparse, or as lists of labels."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...errors import InputError
from ..arrays.column import NOT_A_NUMBER, Array, Column
from ..arrays.convert import ByName, Ragged
from ..batch import Batch, RowFilter, Rows
from ..names import in_named_order
from ..settings import InputOptions
from .class_scores import missing_score
from .classified import above
from .entries import Entries, listed_entries, sparse_entries
from .layout import check_columns, classes_last, shapes_differ
from .named import in_class_order

LABEL_COLUMNS = "number of label columns"
MASKED = 4  # the outcome of a masked entry. The others are 2 * true + predicted

Threshold = float | list[float] | None

_GAPS = (
    "has NaN or a missing value. If only some of a row's labels are unknown, pass ignore=math.nan, which masks "
    'single entries. nan_policy="omit" drops the whole row.'
)


def masks_entries(reading: InputOptions) -> bool:
    return reading.ignore not in (None, 0, 1)


def read_multilabel(batch: Batch, reading: InputOptions, threshold: Threshold, *, raw: bool = False) -> Rows:
    """Rows of `positive`, `score` and, if any entry is masked, `known`, all (rows, labels).

    Unless `raw`, a score is a yes or no too. Sparse input then gives rows of `entries` instead: for each, the bytes
    of an int64 `8 * label + outcome` for every label that is not a true negative.
    """
    (truth, _), (pred, are_labels) = (read_side(batch, argument, reading) for argument in ("y_true", "y_pred"))
    if _shape(truth) == (0,) == _shape(pred):
        return RowFilter(batch, (0,), reading).rows()
    truth, pred = _beside(truth, pred), _beside(pred, truth)
    shape, threshold = _shape(truth), None if are_labels else threshold
    if math.prod(shape) == 0 == math.prod(_shape(pred)):
        return RowFilter(batch, (0,), reading).rows()
    if shape != _shape(pred) or not shape:
        fix = "Both need a column for each label. To list each row's labels instead, give sets."
        raise shapes_differ(shape, _shape(pred), fix)
    if len(shape) > 1 and not -len(shape) <= reading.class_axis < len(shape):
        raise InputError(f"has shape {shape}, which has no axis {reading.class_axis}. Correct class_axis=.", "y_pred")
    axis = reading.class_axis % len(shape)
    labels, row_shape = shape[axis], shape[:axis] + shape[axis + 1 :]
    check_columns(labels, reading, "y_true")
    if isinstance(threshold, list) and len(threshold) != labels:
        raise InputError(f"has {labels} columns, but there are {len(threshold)} thresholds. Give one each.", "y_pred")

    if isinstance(truth, Entries) and isinstance(pred, Entries) and not raw and axis == len(shape) - 1:
        zero_is_no = threshold is None or not above(np.zeros(1), pred.values.dtype, threshold, reading).any()
        if zero_is_no and reading.ignore != 0:
            return _sparse_rows(batch, reading, truth, pred, threshold)
    true, predicted = (
        classes_last(side.dense() if isinstance(side, Entries) else side, shape, axis).changed(
            lambda values: values.reshape(-1, labels)
        )
        for side in (truth, pred)
    )
    cells = Indicators(batch, reading, true, row_shape, np.arange(math.prod(row_shape) + 1) * labels, labels)
    positive, score = cells.checked(predicted, threshold, raw)
    known = {} if cells.masked is None else {"known": ~cells.masked}
    return cells.sieve.rows({LABEL_COLUMNS: labels}, None, positive=positive, score=score, **known)


def read_side(batch: Batch, argument: str, reading: InputOptions) -> tuple[Column | Entries, bool]:
    """Return one argument, and whether it lists labels."""
    value = batch.arguments[argument]
    if (entries := sparse_entries(value, argument)) is not None:
        return entries, False
    try:
        column = batch.column(argument)
    except ByName:
        return in_class_order(value, argument, reading), False
    except InputError as error:
        if (entries := listed_entries(value, argument, reading)) is not None:
            return _on_class_axis(entries, reading), True
        if isinstance(error, Ragged):
            error.problem += " Lists of integers are read as 0 or 1 for each label: give integer labels as sets."
        raise
    no_columns = reading.classes and column.values.shape[1:] == (0,) and batch.empty_shape(argument)[0]
    if (column.names or no_columns) and (entries := listed_entries(value, argument, reading)) is not None:
        return _on_class_axis(entries, reading), True
    return in_named_order(column, value, argument, reading), False


def _on_class_axis(entries: Entries, reading: InputOptions) -> Column | Entries:
    return entries.dense().changed(np.transpose) if reading.class_axis in (0, -2) else entries


def _shape(side: Column | Entries) -> tuple[int, ...]:
    return side.shape if isinstance(side, Entries) else side.values.shape


def _beside(side: Column | Entries, other: Column | Entries) -> Column | Entries:
    """Flat lists that only the other side explains: an empty one is a row with no labels, and None a missing row."""
    if isinstance(side, Column) and len(shape := _shape(other)) == 2 and side.values.shape == shape[:1]:  # noqa: SIM102
        if side.names == [None]:
            return Column(np.full(shape, np.nan, np.float32))
    if _shape(side) == (0,) and isinstance(other, Entries) and len(other.shape) == 1:
        return Entries(other.shape, np.empty(0, np.int64), np.empty(0, bool))
    return side


def _sparse_rows(batch: Batch, reading: InputOptions, truth: Entries, pred: Entries, threshold: Threshold) -> Rows:
    places = np.sort(np.concatenate([truth.places, pred.places]), kind="stable")
    places = places[np.diff(places, prepend=-1) > 0]
    labels, row_shape = truth.shape[-1], truth.shape[:-1]
    edges, label = places.searchsorted(np.arange(math.prod(row_shape) + 1) * labels), places % labels
    cells = Indicators(batch, reading, truth.at(places), row_shape, edges, labels)
    positive, called = cells.checked(pred.at(places), np.array(threshold)[label] if np.ndim(threshold) else threshold)  # type: ignore[arg-type]
    outcome = 2 * positive + called if cells.masked is None else np.where(cells.masked, MASKED, 2 * positive + called)
    used = np.flatnonzero(outcome)
    data, entries = (8 * label + outcome)[used].tobytes(), np.empty(cells.sieve.size, object)
    entries[:] = [data[start:stop] for start, stop in pairwise((8 * used.searchsorted(edges)).tolist())]
    return replace(cells.sieve.rows({LABEL_COLUMNS: labels}, entries=entries), object_bytes=len(data))


class Indicators:
    """Checks the entries of a batch, of which row r has the flat positions `edges[r]:edges[r + 1]`."""

    def __init__(
        self, batch: Batch, reading: InputOptions, truth: Column, rows: tuple[int, ...], edges: Array, labels: int
    ) -> None:
        self._reading, self._truth, self._edges = reading, truth, edges
        ignored = truth.equal_to(reading.ignore)
        self.masked = ignored if ignored is not None and masks_entries(reading) and ignored.any() else None
        self.sieve = RowFilter(batch, rows, reading, None if ignored is None else self._count(ignored) == labels)

    def _count(self, mask: Array) -> Array:
        return np.diff(np.flatnonzero(mask).searchsorted(self._edges))

    def _rows_with(self, mask: Array | None) -> Array | None:
        return None if mask is None else self._count(mask if self.masked is None else mask & ~self.masked) > 0

    def _refuse(self, mask: Array | None, argument: str, column: Column, problem: str) -> None:
        if mask is not None and (row := self.sieve.first(self._rows_with(mask))) is not None:
            at = np.flatnonzero(mask if self.masked is None else mask & ~self.masked)
            raise InputError(f"holds {column.item(at[at.searchsorted(self._edges[row])])!r}, {problem}", argument, row)

    def checked(self, pred: Column, threshold: Any, raw: bool = False) -> tuple[Array, Array]:
        sieve, gaps = self.sieve, self._rows_with(self._truth.missing())
        if not sieve.omit and (row := sieve.first(gaps)) is not None:
            raise InputError(_GAPS, "y_true", row)
        sieve.drop_missing(gaps, "y_true")
        sieve.drop_missing(self._rows_with(pred.missing()), "y_pred")
        if self._reading.from_logits:
            sieve.drop_missing(self._rows_with(pred.equal_to(math.inf)), "y_pred", missing_score(True))
        positive = self._yes_or_no(self._truth, "y_true", "A value that stands for unknown goes in ignore=.")
        if threshold is None and not raw:
            return positive, self._yes_or_no(pred, "y_pred", "Pass threshold= to turn scores into labels.")
        self._refuse(pred.not_numbers(), "y_pred", pred, NOT_A_NUMBER)
        return positive, pred.floats() if raw else above(pred.floats(), pred.values.dtype, threshold, self._reading)

    def _yes_or_no(self, column: Column, argument: str, hint: str) -> Array:
        values = column.values if column.names is None and column.values.dtype.kind in "biu" else column.floats()
        if values.dtype.kind == "b":
            return np.asarray(values.view(np.uint8) != 0)  # a view of other bytes may hold more than 0 and 1
        if values.dtype.kind in "iu" and (yes := _if_binary(values)) is not None:
            return yes
        yes = np.asarray(values == 1)
        self._refuse(~yes & (values != 0), argument, column, f"but each label must be 0 or 1. {hint}")
        return yes


def _if_binary(integers: Array) -> Array | None:
    """As booleans, if all are 0 or 1. In blocks, so that the second pass finds them in the cache."""
    yes, unsigned = np.empty(integers.shape, bool), integers.view(f"u{integers.itemsize}")
    step = max(1, (1 << 16) // math.prod(integers.shape[1:]))
    for start in range(0, len(integers), step):
        block = unsigned[start : start + step]
        if block.max() > 1:
            return None
        yes[start : start + step] = block
    return yes
