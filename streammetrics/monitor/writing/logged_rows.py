"""Reading the arguments of a log call, and checking one half of each row before the other is known."""

import copy
import datetime as dt
import json
import sys
import time as clocks
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...compose.group_spec import SHAPE, key_schema, names_schema
from ...compose.window import Window
from ...core.batches import loss_readings
from ...core.conflicts import Conflict, merge_schemas
from ...errors import InputError
from ...inputs.arguments import ABSENT
from ...inputs.arrays.column import Array, Column
from ...inputs.arrays.convert import Ragged, to_column, to_lists
from ...inputs.batch import Batch, RowFilter, Rows, Schema
from ...inputs.classes.classified import SCORE_COLUMNS
from ...inputs.classes.labels import LABEL_TYPE, factorized, no_class
from ...inputs.classes.portable import portable_column
from ...inputs.keys.groups import ByKey, combined
from ...inputs.keys.times import (
    DAY,
    dates_or_seconds,
    duration_text,
    lead_allowed,
    look_like_dates,
    microseconds,
    zone_of_naive,
)
from ...inputs.keys.units import ByUnit
from ...inputs.names import check_pandas, index_names
from ...inputs.roles import Role
from ...inputs.settings import InputOptions
from ...internal import spec_of
from ..storage.cells import Cell
from ..storage.store import DEFAULT_MODEL, LABELS, PREDICTIONS, Columns, Side
from ..storage.values import Values, encoded, with_units
from .ids import check_unicode, checked_ids
from .scores import scores_of

_PLAIN_READING = InputOptions({})
_FROM_ZERO: Schema = {"start of time=": "1970"}  # as in a simulation, where a number such as 20240615 is no date


class LoggedRows(NamedTuple):
    """Predictions or labels that are checked, as they will be stored."""

    side: Side
    ids: Sequence[Any]
    columns: Columns  # those of the side. Predictions have their scores after them
    calls: Sequence["LogCall"]  # that they came from, to be checked again if the monitor's form is another by then
    checked_against: Schema | None
    schema: Schema  # that one, with what they add to it
    timed: bool = False  # whether the caller gave the times
    replace: bool = False

    def part(self, start: int, stop: int) -> "LoggedRows":
        return self._replace(ids=self.ids[start:stop], columns=[column[start:stop] for column in self.columns])


def batch_of_sides(window: Window, sides: Mapping[str, Values], **more: Any) -> Batch:
    columns = {name: side for name, side in sides.items() if isinstance(side, Column)}
    arrays = {name: column.values for name, column in columns.items()}
    batch = Batch({**sides, **arrays, **more}, loss_readings(spec_of(window)))
    return batch.with_columns(columns)


def schema_of(rows: Sequence[Rows], known: Schema) -> Schema:
    return merge_schemas(known, *(part.schema for part in rows))


class LogCall:
    """The ids of one call and one side of their rows. `argument` is "y_true" or "y_pred"."""

    def __init__(self, window: Window, ids: Any, argument: str, given: Any) -> None:
        self._window, self._leaves, self.argument = window, list(spec_of(window).leaves), argument
        self._ranks = all(leaf.roles["y_true"] in (Role.GRADE, Role.IDS, Role.SEQUENCE) for leaf in self._leaves)
        self._ranks_ids = any(leaf.roles["y_true"] in (Role.IDS, Role.SEQUENCE) for leaf in self._leaves)
        self._given = {"ids": ids, argument: given}
        self._check_indexes()
        ids = to_lists(ids)
        single = not isinstance(ids, list | tuple | range)
        self.ids = checked_ids([ids] if single else list(ids))
        self.size = len(self.ids)
        self.values = self._values(given, single)
        check_unicode(() if isinstance(self.values, list) else self.values.names or ())
        self.weights: Array | None = None
        self.rows: list[Rows] = []  # of the last check
        self._key_schema: Schema = {}  # of `by=` and `time=`
        self._sieve = RowFilter(Batch({}), (self.size,), _PLAIN_READING)

    def _check_indexes(self, **more: Any) -> None:
        if hasattr(pandas := sys.modules.get("pandas"), "Series"):
            check_pandas(self._given | more, pandas)

    def _values(self, given: Any, single: bool) -> Values:
        values: Values
        try:
            if self._ranks_ids:
                raise Ragged(self.argument)
            indicators = all(leaf.roles[self.argument] is Role.INDICATOR for leaf in self._leaves)
            readings = [leaf.reading for leaf in self._leaves]
            if single and not (indicators or self._ranks) and len(index_names(given) or ()) > 1:
                given = given.to_frame().T  # the index of one row's scores may name the classes, as a header does
            values = portable_column(given, self.argument, readings, indicators=indicators)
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
        is_flat = isinstance(values, Column) and values.values.ndim == 1
        if self._ranks and self.argument == "y_pred" and is_flat and self.size > 1:
            problem = "has one value for each id, but an id stands for a whole query. Give each a list of its scores."
            raise InputError(problem, self.argument)
        if isinstance(values, Column) and values.values.dtype.kind == "M":
            raise InputError("holds times. Give labels or numbers.", self.argument)
        return values

    def _per_row(self, given: Any, argument: str) -> Column:
        return self._sieve.per_row(to_column(given, argument), argument)

    def predictions(
        self, sample_weight: Any, time: Any, by: Any, unit: Any, now: int, known: Schema, model: Any = None
    ) -> LoggedRows:
        model = checked_model(model)
        self._check_indexes(sample_weight=sample_weight, time=time, by=by, unit=unit)
        weights: list[Any] = [1] * self.size
        if sample_weight is not None:
            self.weights = self._sieve.floats(self._per_row(sample_weight, "sample_weight"), "sample_weight")
            weights = np.where(np.isnan(self.weights), None, self.weights).tolist()  # type: ignore[call-overload]
        codes, keys = self._cells(time, by, now, known)
        seeds, schema = self._units(unit), self.check(known)
        type_, preds = encoded(self.values)
        if seeds is not None:
            type_, preds = with_units(type_, preds, seeds)
        cells = np.array([str(Cell(pane, type_, group, model)) for pane, group in keys], object)[codes].tolist()
        scores = scores_of(self.values, self.weights, self._leaves[0].reading, schema)
        return LoggedRows(
            PREDICTIONS, self.ids, [cells, preds, weights, scores], [self], known, schema, time is not None
        )

    def labels(self, known: Schema, replace: bool) -> LoggedRows:
        """The caller has checked them against `known`."""
        type_, labels = encoded(self.values)
        return LoggedRows(LABELS, self.ids, [[type_] * self.size, labels], [self], known, known, replace=replace)

    def detach(self) -> None:
        """Share no memory with the caller, so that a later check is of the same values."""
        self.values = copy.deepcopy(self.values) if isinstance(self.values, list) else self.values.changed(np.copy)
        self.weights, self._given = None if self.weights is None else self.weights.copy(), {}

    def _units(self, given: Any) -> list[int] | None:
        if "unit" not in spec_of(self._window).arguments:
            if given is not None:
                raise InputError("is given, but this monitor has no Jackknife. Leave it out.", "unit")
            return None
        if given is None:
            given = np.array(self.ids, object)
        router = ByUnit(Batch({"unit": given}))
        if (row := self._sieve.first(self._per_row(given, "unit").missing())) is not None:
            raise InputError("is missing. Give every row a unit, or leave unit= out to use the ids.", "unit", row)
        return [*router.keys(self._sieve)[0].tolist()]

    def _times(self, given: Any, now: int, known: Schema) -> Array:
        column = self._per_row(given, "time")
        if (row := self._sieve.first(column.missing())) is not None:
            raise InputError("is missing. Give every row a time, or leave time= out for now.", "time", row)
        zone = spec_of(self._window).tz
        if zone is None and (clocks.timezone or clocks.altzone) and _has_naive_times(given, column):
            raise InputError(
                "has no time zone, and this host is not on UTC, so it could mean either. Give times with a zone, as "
                "datetime.now(UTC) has, or seconds since 1970, or make the monitor's Window with tz=.",
                "time",
            )
        times = microseconds(column, self._sieve, "time", zone_of_naive(given, zone))
        if (keep := spec_of(self._window).keep) is not None:
            lead = max(lead_allowed(keep), 1)
            problem = f"which is over {duration_text(lead)} ahead of the clock. Correct the time or its zone."
            self._sieve.refuse(times > now + lead, "time", column, problem)
        if look_like_dates(column, times) and not _FROM_ZERO.items() <= known.items():
            raise dates_or_seconds()
        if times.min() < 365 * DAY:
            self._key_schema |= _FROM_ZERO
        return times

    def _cells(self, time: Any, by: Any, now: int, known: Schema) -> tuple[Array, list[tuple[Any, ...]]]:
        """Return a code for each row, and for each code a pane and a group's key as JSON."""
        if time is None:
            (codes, groups), pane = self._groups(by, known), spec_of(self._window).pane_of(now)
            return codes, [(pane, group) for group in groups]
        codes, panes = factorized(spec_of(self._window).panes.of(self._times(time, now, known)))
        return combined([(codes, panes.tolist()), self._groups(by, known)])

    def _groups(self, given: Any, known: Schema) -> tuple[Array, list[str]]:
        if "by" not in spec_of(self._window).arguments:
            if given is not ABSENT and given is not None:
                raise InputError("is given, but this monitor has no GroupBy. Leave it out.", "by")
            return np.zeros(self.size, np.int64), [""]
        if given is ABSENT:
            raise InputError("This monitor has a GroupBy, so it needs by= with its predictions.")
        router = ByKey(given)
        (codes, keys), names = router.keys(self._sieve), router.dimensions
        if router.may_be_a_column and SHAPE not in known:
            raise router.column_or_key()
        self._key_schema |= key_schema(keys) | names_schema(names)
        named = (dict(zip(names, key if len(names) > 1 else [key], strict=True)) for key in keys)
        return codes, [*map(json.dumps, named if names else keys)]

    def integers(self) -> set[int]:
        """Return the distinct values if each row is one integer, and otherwise none."""
        column = self.values
        if isinstance(column, list) or column.names is not None or column.masked is not None:
            return set()
        return set(column.values.tolist()) if column.values.ndim == 1 and column.values.dtype.kind in "biu" else set()

    def check(self, known: Schema) -> Schema:
        """Refuse values that no other half could complete. The result is `known`, and what they add to it."""
        errors: list[InputError] = []
        weights = np.ones(self.size) if self.weights is None else self.weights  # they show how many rows there must be
        for y_true, y_pred in self._with_stand_ins(known):
            batch = batch_of_sides(self._window, {"y_true": y_true, "y_pred": y_pred}, sample_weight=weights)
            batch.is_checked = y_true is y_pred and self.argument == "y_pred"  # a truth has rules of its own
            try:
                rows = [leaf.prepare(batch) for leaf in self._leaves]
                if rows[0].size > self.size:
                    raise InputError("has several rows for each id. Give each row an id.", self.argument)
                if self._names_no_label():  # so the type of labels would be that of the stand-in
                    rows = [replace(part, schema=_without(part.schema, LABEL_TYPE)) for part in rows]
                self.rows = rows
                return schema_of(rows, merge_schemas(known, self._key_schema))
            except InputError as error:
                errors.append(error)
            except Conflict as conflict:
                raise InputError(f"The batch does not fit this monitor: {conflict}") from None
        # An error about a stand-in would make no sense to the caller.
        raise min(errors, key=lambda error: error.argument not in (self.argument, "sample_weight"))

    def _names_no_label(self) -> bool:
        """Whether these are predictions that all count as wrong and name no class, as missing ones may."""
        if self.argument != "y_pred" or isinstance(self.values, list):
            return False
        marked = no_class(self.values, self._leaves[0].reading)
        return marked is not None and bool(marked.all())

    def _with_stand_ins(self, known: Schema) -> Iterator[tuple[Values, Values]]:
        """Yield the values beside a harmless other half, in each of the forms that it might take."""
        values, reading = self.values, self._leaves[0].reading
        if any(leaf.roles["y_true"] is Role.SEQUENCE for leaf in self._leaves):
            yield values, values  # a sequence fits itself
            return
        if isinstance(values, list):
            lengths = (0 if self._ranks_ids or not hasattr(row, "__len__") else len(row) for row in values)
            other = [[float(reading.ignore == 0)] * length for length in lengths]
            yield (other, values) if self.argument == "y_pred" else (values, other)
            return
        classes = max((leaf.reading.labels() for leaf in self._leaves), key=len)
        zero, shape = int(reading.ignore == 0), values.values.shape
        strings = not classes and values.holds_strings(reading.ignore)
        labels = [next((label for label in classes if label != reading.ignore), "a" if strings else zero), zero]
        width = int(known.get(SCORE_COLUMNS, 0))
        if self.argument == "y_pred":
            alike = [(shape, 1 / max(shape[-1], 1) if reading.one_hot else zero)] * (len(shape) > 1)
            per_row = [(shape[:1], label) for label in labels] * (not reading.one_hot or not alike)
            for filling in alike + per_row if self._ranks and not width else per_row + alike:
                yield _filled(*filling), values
            return
        if width <= 1:
            for label in [0.5] if width or self._ranks else labels:
                yield values, _filled(shape[:1] if width else shape, label)
        if not (width or classes or len(shape) > 1) and values.names is None:
            # The scores may yet have any number of columns, so any label past the second is as good as a third.
            numbers, width = values.floats(), 3
            with np.errstate(invalid="ignore"):
                values = Column(np.where((numbers > 2) & (numbers % 1 == 0), 2, numbers))
        if (width := width or len(classes) or shape[-1]) > 1:
            yield values, _filled((self.size, width), 1 / width)


def _has_naive_times(given: Any, column: Column) -> bool:
    """Whether some time of day has no zone. A date has none, and means the same day anywhere."""

    def is_time_of_day(dtype: Any) -> bool:
        return dtype.kind == "M" and np.datetime_data(dtype)[0] not in ("Y", "M", "W", "D")

    if column.names is None:
        return is_time_of_day(column.values.dtype) and zone_of_naive(given, dt.UTC) is not None
    return any(
        name.tzinfo is None
        if isinstance(name, dt.datetime)
        else isinstance(name, np.datetime64) and is_time_of_day(name.dtype)
        for name in column.names
    )


def _without(schema: Schema, fact: str) -> Schema:
    return {name: value for name, value in schema.items() if name != fact}


def _filled(shape: tuple[int, ...], value: Any) -> Column:
    return Column(np.zeros(shape, np.int64), [value]) if type(value) is str else Column(np.full(shape, value))


def checked_model(model: Any) -> str:
    if model is None:
        return DEFAULT_MODEL
    if not (isinstance(model, str) and model.isprintable() and 0 < len(model) <= 200):
        raise InputError(
            f'is {model!r}. Name the call\'s one model in up to 200 printable characters, as "v2".', "model"
        )
    return str.__str__(model)
