"""How a Window cuts time into panes: by the clock, by a local calendar, or by training steps."""

import datetime as dt
import re
import time
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ...errors import InputError
from ...state.keys import Keys
from ...state.segments import distinct
from ..arrays.column import Array, Column
from ..batch import Batch, RowFilter
from ..settings import check_int, refuse
from .times import (
    DAY,
    EPOCH,
    FURTHEST,
    SECOND,
    duration,
    duration_text,
    from_wall_clock,
    instant,
    look_like_dates,
    microseconds,
    zone_of_naive,
)

_HOUR, _MONTH = 3600 * SECOND, 2_629_746 * SECOND  # the mean month
_MONDAY = -3 * DAY  # the last before 1970
_QUARTER = _HOUR // 4  # zones change their offsets only at multiples of this


class Length(NamedTuple):
    """A size, a step or a `keep`, in microseconds or in training steps. A month counts as the mean one."""

    amount: int
    unit: Literal["time", "months", "steps"]

    @classmethod
    def of(cls, name: str, value: Any) -> "Length":
        if isinstance(value, Integral) and not isinstance(value, np.timedelta64):
            return cls(check_int(name, value, 1, FURTHEST // 4), "steps")
        if isinstance(value, str) and (match := re.fullmatch(r"([1-9]\d{0,2}) ?mo", value.strip())):
            return cls(int(match[1]) * _MONTH, "months")
        return cls(duration(name, value), "time")

    def setting(self) -> int | str:
        if self.unit == "months":
            return f"{self.amount // _MONTH}mo"
        return self.amount if self.unit == "steps" else duration_text(self.amount)


def checked_zone(tz: Any) -> ZoneInfo | None:
    try:
        return None if tz is None else ZoneInfo("UTC" if tz is dt.UTC else getattr(tz, "key", tz))
    except (LookupError, ValueError, TypeError, OSError):
        raise refuse("tz", tz, 'the name of a time zone that this system knows, such as "Europe/Berlin"') from None


@dataclass(frozen=True)
class Panes:
    """With a zone, panes of over an hour follow its wall clock, so a day may have 23 or 25 hours."""

    step: Length
    zone: ZoneInfo | None = None

    def _follows_wall_clock(self) -> bool:
        return self.zone is not None and self.step.amount > _HOUR

    def _origin(self) -> int:
        """Return where pane 0 starts."""
        if self.zone is None:
            return 0
        if self._follows_wall_clock():
            return 0 if self.step.amount % (7 * DAY) else _MONDAY
        return -self._offset(1_600_000_000 * SECOND) % self.step.amount  # India's hours start at half past UTC's

    def _offset(self, moment: int) -> int:
        local = (EPOCH + dt.timedelta(microseconds=moment)).astimezone(self.zone)
        return (local.utcoffset() or dt.timedelta()) // dt.timedelta(microseconds=1)

    def of(self, moments: Array) -> Array:
        """Return the pane that holds each moment."""
        if self._follows_wall_clock():
            codes, quarters = distinct(moments // _QUARTER)
            moments = moments + np.array([self._offset(at * _QUARTER) for at in quarters.tolist()], np.int64)[codes]
        if self.step.unit == "months":
            return np.asarray(moments.view("M8[us]").astype("M8[M]").view(np.int64) // (self.step.amount // _MONTH))
        return np.asarray((moments - origin if (origin := self._origin()) else moments) // self.step.amount)

    def start(self, pane: int) -> int:
        """Return the moment at which a pane starts."""
        if self.step.unit == "months":
            moment = int(np.datetime64(pane * (self.step.amount // _MONTH), "M").astype("M8[us]").view(np.int64))
        else:
            moment = pane * self.step.amount + self._origin()
        return from_wall_clock(moment, self.zone) if self._follows_wall_clock() else moment

    def shown(self, moment: int) -> Any:
        """Return a moment as users see it: a datetime in the zone, or a training step."""
        if self.step.unit == "steps":
            return moment
        return (EPOCH + dt.timedelta(microseconds=moment)).astimezone(self.zone or dt.UTC)

    def moment(self, name: str, value: Any) -> int:
        """Return the moment that one argument stands for."""
        if self.step.unit != "steps":
            return instant(name, value, self.zone)
        if isinstance(value, Integral) and abs(int(value)) < FURTHEST:
            return int(value)
        raise InputError(f"is {value!r}, but this Window counts steps. Give a whole number.", name)


class ByPane:
    """Routes by `time=`. A time over `lead` ahead of the clock is refused.

    After `keys`, `may_be_dates` says whether every time is a number such as 20240615.
    """

    def __init__(self, batch: Batch, panes: Panes, lead: int | None) -> None:
        self._times, self._panes, self._lead, self.may_be_dates = batch.column("time"), panes, lead, False
        self._zone = panes.zone and zone_of_naive(batch.arguments["time"], panes.zone)

    def drop_missing(self, sieve: RowFilter) -> None:
        if self._times.missing() is not None:
            sieve.drop_missing(sieve.per_row(self._times, "time").missing(), "time")

    def keys(self, sieve: RowFilter) -> tuple[Array, Keys]:
        column = sieve.per_row(self._times, "time")
        moments = _steps(column, sieve) if self._panes.step.unit == "steps" else self._moments(column, sieve)
        codes, panes = distinct(self._panes.of(moments))
        return codes, Keys.of_sorted(panes)

    def _moments(self, column: Column, sieve: RowFilter) -> Array:
        times = microseconds(column, sieve, "time", self._zone)
        if self._lead is not None:
            problem = (
                f"which is over {duration_text(max(self._lead, 1))} ahead of the clock, and would evict panes that "
                "are to be kept. Correct the time, or pass tz= if it is local. For future times, leave keep= out."
            )
            sieve.refuse(times > time.time() * SECOND + self._lead, "time", column, problem)
        self.may_be_dates = look_like_dates(column, times := sieve.kept(times))
        return times


def _steps(column: Column, sieve: RowFilter) -> Array:
    problem = 'but this Window counts steps, which are whole numbers. For times, give it a size such as "1h".'
    sieve.refuse(column.not_numbers(), "time", column, problem)
    steps = column.floats().astype(np.float64)
    sieve.refuse(~((steps == np.rint(steps)) & (np.abs(steps) < FURTHEST)), "time", column, problem)
    return sieve.kept(steps).astype(np.int64)
