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
from ...fast.copies import Copier, NeedsFullCheck, copier_for
from ...inputs.arguments import ABSENT
from ...inputs.batch import Schema
from ...inputs.keys.times import SECOND
from ...inputs.roles import SAFE_WEIGHTS, Safe
from ...internal import spec_of
from ..storage.store import LABELS, PREDICTIONS
from .logged_rows import LogCall, LoggedRows

Copy = Callable[[Any], Any]  # gives a value that the caller cannot change any more, or raises NeedsFullCheck
Row = tuple[Any, ...]  # the arguments of a log call, in their order


class RowKind:
    """Rows whose arguments have the types of those of `row`, which `checked` has accepted. It may decline."""

    def __init__(
        self, window: Window, checked: LogCall, row: Row, replace: bool = False, model: str | None = None
    ) -> None:
        copy_id = _copy_of_id(row[0])
        if not all(part.size for part in checked.rows):
            raise NeedsFullCheck
        uses = defaultdict[str, list[Any]](list, sample_weight=[SAFE_WEIGHTS])
        for argument, safe in spec_of(window).safe(checked.rows):
            uses[argument].append(safe)
        self.side, self.replace = LABELS if checked.argument == "y_true" else PREDICTIONS, replace
        arguments = ["y_true"] if self.side == LABELS else ["y_pred", "sample_weight", "time", "by", "unit"]
        example = dict(zip(arguments, row[1:], strict=True))
        self._copiers = [_copier(name, value, uses[name]) for name, value in example.items()]
        self._copies = [copy_id, *(copier.copy for copier in self._copiers)]
        self._model = model
        self._window, self._argument, self.timed = window, checked.argument, example.get("time") is not None

    def copy(self, row: Row) -> Row:
        return tuple(map(call, self._copies, row))

    def halves(self, rows: Sequence[Row], moments: Sequence[int], known: Schema) -> LoggedRows:
        """Copied rows as one call, which takes the general check. `moments` are when they were logged."""
        ids, *copies = zip(*rows, strict=True)
        values, *more = (copier.join(column, None) for copier, column in zip(self._copiers, copies, strict=True))
        joined = LogCall(self._window, ids, self._argument, values)
        if self.side == LABELS:
            joined.check(known)
            return joined.labels(known, self.replace)
        weights, times, by, units = more
        times = times if self.timed else np.array(moments) / SECOND
        logged = joined.predictions(weights, times, by, units, max(moments), known, self._model)
        return logged._replace(timed=self.timed)


def _copy_of_id(example: Any) -> Copy:
    if isinstance(example, str):
        return _only_if(str.isprintable, _itself)  # so it is sound Unicode
    if type(example) in (int, uuid.UUID) or isinstance(example, np.integer):
        return _itself
    raise NeedsFullCheck


def _copier(argument: str, example: Any, uses: list[Any]) -> Copier:
    """Return the copier that `update` has for such an argument, narrowed to one row that can be stored."""
    is_side, is_given = argument in ("y_true", "y_pred"), example is not None and example is not ABSENT
    if (None in uses and is_given) or (is_side and not is_given):
        raise NeedsFullCheck
    if (copier := copier_for(example, reduce(and_, uses) if is_given else Safe(), not is_side)) is None:
        raise NeedsFullCheck
    if copier.length is not None:
        if argument != "y_pred" or type(example) is not np.ndarray or example.ndim != 1 or len(example) < 2:
            raise NeedsFullCheck
        shape = example.shape  # of one row's class scores
        return copier._replace(copy=_only_if(lambda scores: scores.shape == shape, copier.copy))
    if is_side and isinstance(example, str):
        return copier._replace(copy=_only_if(str.isprintable, copier.copy))
    if isinstance(example, dt.datetime):  # a time with no zone may be refused where one with a zone is not
        is_naive = example.tzinfo is None
        return copier._replace(copy=_only_if(lambda moment: (moment.tzinfo is None) == is_naive, copier.copy))
    return copier


def _itself(value: Any) -> Any:
    return value


def _only_if(holds: Callable[[Any], bool], copy: Copy) -> Copy:
    def checked_copy(value: Any) -> Any:
        if not holds(value):
            raise NeedsFullCheck
        return copy(value)

    return checked_copy
