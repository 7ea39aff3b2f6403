"""Calls of one row, which a buffered log checks in microseconds once a call like them has passed the general check."""

import datetime as dt
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_, call
from typing import Any

import numpy as np

from ...compose.window import Window
from ...fast.copies import NeedsFullCheck
from ...inputs.arguments import ABSENT
from ...inputs.batch import Schema
from ...inputs.keys.times import seconds_of
from ...inputs.roles import SAFE_WEIGHTS, Safe
from ...internal import spec_of
from ..storage.store import LABELS, PREDICTIONS
from .logged_rows import LogCall, LoggedRows

Copy = Callable[[Any], Any]  # gives a value that the caller cannot change any more, or raises NeedsFullCheck
Row = tuple[Any, ...]  # the arguments of a log call, in their order


class RowKind:
    """Rows whose arguments have the types of those of `row`, which `checked` has accepted. It may decline."""

    def __init__(self, window: Window, checked: LogCall, row: Row, replace: bool = False) -> None:
        copy_id = _copy_of_id(row[0])
        if not all(part.size for part in checked.rows):
            raise NeedsFullCheck
        uses = defaultdict[str, list[Any]](list, sample_weight=[SAFE_WEIGHTS])
        for argument, safe in spec_of(window).safe(checked.rows):
            uses[argument].append(safe)
        self.side, self.replace = LABELS if checked.argument == "y_true" else PREDICTIONS, replace
        arguments = ["y_true"] if self.side == LABELS else ["y_pred", "sample_weight", "time", "by", "unit"]
        self._window, self._example = window, dict(zip(arguments, row[1:], strict=True))
        self._copies = [copy_id, *(_copy_of(name, value, uses[name]) for name, value in self._example.items())]
        self.timed = self._example.get("time") is not None
        self._names = [*by] if isinstance(by := self._example.get("by"), dict) else None

    def copy(self, row: Row) -> Row:
        return tuple(map(call, self._copies, row))

    def halves(self, rows: Sequence[Row], moments: Sequence[int], known: Schema) -> LoggedRows:
        """Copied rows as one call, which takes the general check. `moments` are when they were logged."""
        ids, values, *more = zip(*rows, strict=True)
        joined = LogCall(self._window, ids, next(iter(self._example)), _column(values))
        if self.side == LABELS:
            joined.check(known)
            return joined.labels(known, self.replace)
        weights, times, by, units = map(_column, more)
        by = by if self._names is None else dict(zip(self._names, by, strict=True))
        times = times if self.timed else np.array(moments, "M8[us]")
        return joined.predictions(weights, times, by, units, max(moments), known)._replace(timed=self.timed)


def _column(values: Sequence[Any]) -> Any:
    if values[0] is None or values[0] is ABSENT:
        return values[0]
    if type(values[0]) is tuple:
        return tuple(map(_column, zip(*values, strict=True)))
    return np.array(values, object if isinstance(values[0], str | dt.datetime) else None)


def _copy_of_id(example: Any) -> Copy:
    if isinstance(example, str):
        return _if(str.isprintable)  # so it is sound Unicode
    if type(example) in (int, uuid.UUID) or isinstance(example, np.integer):
        return _itself
    raise NeedsFullCheck


def _copy_of(argument: str, example: Any, uses: list[Any]) -> Copy:
    if example is ABSENT or (example is None and argument not in ("y_true", "y_pred")):
        return _itself
    if None in uses:
        raise NeedsFullCheck
    safe: Safe = reduce(and_, uses)
    if type(example) in (tuple, dict) and argument == "by":
        return _copy_of_keys(example, safe)
    if type(example) is np.ndarray and argument == "y_pred":
        return _copy_of_vector(example, safe)
    return _copy_of_scalar(example, safe)


def _copy_of_scalar(example: Any, safe: Safe) -> Copy:
    if type(example) in (bool, int, float):
        return _if(safe.holds_number)
    if isinstance(example, str):
        return _if(lambda text: text.isprintable() and safe.holds_string(text))
    if isinstance(example, np.generic) and example.dtype.kind in "biuf":
        return _if(lambda number: safe.holds_number(number.item()))
    if type(example) is dt.datetime and safe.times:
        return _if(lambda moment: safe.holds_number(seconds_of(moment)))
    raise NeedsFullCheck


def _copy_of_vector(example: Any, safe: Safe) -> Copy:
    shape, dtype = example.shape, example.dtype
    if len(shape) != 1 or shape[0] < 2 or dtype.kind != "f":
        raise NeedsFullCheck

    def copy(scores: Any) -> Any:
        if scores.shape != shape or scores.dtype != dtype or not safe.holds_array(scores):
            raise NeedsFullCheck
        return scores.copy()

    return copy


def _copy_of_keys(example: Any, safe: Safe) -> Copy:
    """A tuple or a dict of scalars, as a tuple."""
    names = [*example] if type(example) is dict else None
    parts = [*example.values()] if names else example
    types, copies = [*map(type, parts)], [_copy_of_scalar(part, safe) for part in parts]

    def copy(keys: Any) -> Any:
        given = keys.values() if names else keys
        if (names and [*keys] != names) or [*map(type, given)] != types:
            raise NeedsFullCheck
        return tuple(map(call, copies, given))

    return copy


def _itself(value: Any) -> Any:
    return value


def _if(holds: Callable[[Any], bool]) -> Copy:
    def copy(value: Any) -> Any:
        if not holds(value):
            raise NeedsFullCheck
        return value

    return copy
