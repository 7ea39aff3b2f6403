"""Reading the arguments of a log call, and checking one half of each row before the other is known."""

import json
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..compose.group_by import key_form
from ..compose.window import Window
from ..core.batches import loss_readings
from ..core.conflicts import Conflict, agreed
from ..errors import InputError
from ..inputs.arguments import ABSENT
from ..inputs.batch import Batch, Form, Rows, Sieve
from ..inputs.classified import SCORE_COLUMNS
from ..inputs.column import Array, Column
from ..inputs.convert import Ragged, to_column, to_lists
from ..inputs.labels import factorized
from ..inputs.roles import Role
from ..inputs.routers import DAY, ByKey, combined, microseconds
from ..inputs.settings import Reading, is_label, scalar
from .values import Values

_PLAIN_READING = Reading({})


def batch_of(window: Window, y_true: Values, y_pred: Values, **more: Any) -> Batch:
    sides = {"y_true": y_true, "y_pred": y_pred}
    columns = {name: side for name, side in sides.items() if isinstance(side, Column)}
    batch = Batch(sides | {name: column.values for name, column in columns.items()} | more, loss_readings(window._spec))
    batch._columns |= columns
    return batch


def form_of(rows: Sequence[Rows], known: Form) -> Form:
    return agreed(known, *(part.form for part in rows))


class Call:
    """The ids of one call and one side of their rows. `argument` is "y_true" or "y_pred"."""

    def __init__(self, window: Window, ids: Any, argument: str, given: Any) -> None:
        self._window, self._leaves, self.argument = window, list(window._spec.leaves), argument
        self._ranks = all(leaf.roles["y_true"] in (Role.GRADE, Role.IDS, Role.SEQUENCE) for leaf in self._leaves)
        self._ranks_ids = any(leaf.roles["y_true"] in (Role.IDS, Role.SEQUENCE) for leaf in self._leaves)
        ids = to_lists(ids)
        single = not isinstance(ids, list | tuple | range)
        self.ids = _checked_ids([ids] if single else list(ids))
        self.size = len(self.ids)
        self.values = self._values(given, single)
        self.weights: Array = np.ones(self.size)
        self._group_form: Form = {}
        self._sieve = Sieve(Batch({}), (self.size,), _PLAIN_READING)

    def _values(self, given: Any, single: bool) -> Values:
        values: Values
        try:
            if self._ranks_ids:
                raise Ragged(self.argument)
            values = to_column(given, self.argument)
            if single and values.values.shape[:1] != (1,):
                values = values.changed(lambda array: array[None])
            count = values.values.shape[:1]
        except Ragged:
            if not self._ranks:
                raise
            given = [given] if single else to_lists(given)
            values = list(given) if isinstance(given, list | tuple) else []
            count = (len(values),)
        if count != (self.size,):
            found = f"has {count[0]:,} rows" if count else "is a scalar"
            raise InputError(f"{found}, but there are {self.size:,} ids. Give one for each.", self.argument)
        if isinstance(values, Column) and values.values.dtype.kind == "M":
            raise InputError("holds times. Give labels or numbers.", self.argument)
        return values

    def _per_row(self, given: Any, argument: str) -> Column:
        return self._sieve.per_row(to_column(given, argument), argument)

    def read_weights(self, given: Any) -> None:
        if given is not None:
            self.weights = self._sieve.floats(self._per_row(given, "sample_weight"), "sample_weight")

    def _times(self, given: Any, now: int) -> Array:
        column = self._per_row(given, "time")
        if (row := self._sieve.first(column.missing())) is not None:
            raise InputError("is missing. Give every row a time, or leave time= out for now.", "time", row)
        times = microseconds(column, self._sieve, "time")
        if self._window._keep is not None:
            problem = "which is over a day ahead of the clock. Correct the time."
            self._sieve.refuse(times > now + DAY, "time", column, problem)
        return times

    def read_cells(self, time: Any, by: Any, now: int) -> tuple[Array, list[tuple[Any, ...]]]:
        """A code for each row, and for each code a pane and a group's key as JSON."""
        if time is None:
            codes, groups = self._groups(by)
            return codes, [(now // self._window._step, group) for group in groups]
        codes, panes = factorized(self._times(time, now) // self._window._step)
        return combined([(codes, panes.tolist()), self._groups(by)])

    def _groups(self, given: Any) -> tuple[Array, list[str]]:
        if "by" not in self._window._spec.arguments:
            if given is not ABSENT and given is not None:
                raise InputError("is given, but this monitor has no GroupBy. Leave it out.", "by")
            return np.zeros(self.size, np.int64), [""]
        if given is ABSENT:
            raise InputError("This monitor has a GroupBy, so it needs by= with its predictions.")
        codes, keys = ByKey(given).keys(self._sieve)
        self._group_form = key_form(keys)
        return codes, [*map(json.dumps, keys)]

    def integers(self) -> set[int]:
        """The distinct values if each row is one integer, and otherwise none."""
        column = self.values
        if isinstance(column, list) or column.names is not None or column.masked is not None:
            return set()
        return set(column.values.tolist()) if column.values.ndim == 1 and column.values.dtype.kind in "biu" else set()

    def check(self, known: Form) -> Form:
        """Refuse values that no other half could complete. The result is `known`, and what they add to it."""
        errors: list[InputError] = []
        for y_true, y_pred in self._with_stand_ins(known):
            batch = batch_of(self._window, y_true, y_pred, sample_weight=self.weights)
            try:
                rows = [leaf.prepare(batch) for leaf in self._leaves]
                if rows[0].size > self.size:
                    raise InputError("has several rows for each id. Give each row an id.", self.argument)
                return form_of(rows, agreed(known, self._group_form))
            except InputError as error:
                errors.append(error)
            except Conflict as conflict:
                raise InputError(f"The batch does not fit this monitor: {conflict}") from None
        # An error about a stand-in would make no sense to the caller.
        raise min(errors, key=lambda error: error.argument not in (self.argument, "sample_weight"))

    def _with_stand_ins(self, known: Form) -> Iterator[tuple[Values, Values]]:
        """The values beside a harmless other half, in each of the forms that it might take."""
        values, reading = self.values, self._leaves[0].reading
        if isinstance(values, list):
            lengths = (0 if self._ranks_ids or not hasattr(row, "__len__") else len(row) for row in values)
            other = [[int(reading.ignore == 0)] * length for length in lengths]
            yield (other, values) if self.argument == "y_pred" else (values, other)
            return
        classes = max((leaf.reading.labels() for leaf in self._leaves), key=len)
        zero, shape = int(reading.ignore == 0), values.values.shape
        strings = not classes and any(type(name) is str for name in (values.names or ())[:1])
        labels = [next((label for label in classes if label != reading.ignore), "a" if strings else zero), zero]
        width = int(known.get(SCORE_COLUMNS, 0))
        if self.argument == "y_pred":
            alike = [(shape, 1 / max(shape[-1], 1) if reading.one_hot else zero)] * (len(shape) > 1)
            per_row = [(shape[:1], label) for label in labels] * (not reading.one_hot or not alike)
            for filling in alike + per_row if self._ranks and not width else per_row + alike:
                yield _filled(*filling), values
            return
        if width <= 1:
            for label in [0.5] if width else labels:
                yield values, _filled(shape[:1] if width else shape, label)
        if not (width or classes or len(shape) > 1) and values.names is None:
            # The scores may yet have any number of columns, so any label past the second is as good as a third.
            numbers, width = values.floats(), 3
            with np.errstate(invalid="ignore"):
                values = Column(np.where((numbers > 2) & (numbers % 1 == 0), 2, numbers))
        if (width := width or len(classes) or shape[-1]) > 1:
            yield values, _filled((self.size, width), 1 / width)


def _filled(shape: tuple[int, ...], value: Any) -> Column:
    return Column(np.zeros(shape, np.int64), [value]) if type(value) is str else Column(np.full(shape, value))


def _checked_ids(ids: list[Any]) -> list[Any]:
    types = set(map(type, ids))
    if types <= {str} or (types == {int} and is_label(min(ids)) and is_label(max(ids))):
        return ids
    return [_checked_id(value, row) for row, value in enumerate(ids)]


def _checked_id(value: Any, row: int) -> Any:
    name = str(value) if isinstance(value, uuid.UUID) else scalar(value)
    if type(name) not in (int, str):
        raise InputError(f"is {value!r}, but an id must be an integer or a string.", "ids", row)
    return name if is_label(name) else str(name).encode()  # SQLite's integers have 64 bits
