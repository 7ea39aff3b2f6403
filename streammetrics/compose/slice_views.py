"""Tables and pictures of one metric by group, or over time."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.accumulator import Accumulator
from ..core.result import ANY_NUMBER
from ..core.showing import interval_name, shown
from ..errors import InputError
from ..present import Block, Grid, Lines, Picture, Series
from ..stats.intervals import UNKNOWN, Interval
from .tasks import row_noun

Slices = Sequence[tuple[str, Accumulator]]
History = Sequence[tuple[Any, Any, Accumulator]]  # with datetimes, or training steps

MOST_WINDOWS, MOST_WINDOWS_DRAWN = 24, 500


def _shown(member: Accumulator, key: str, level: float | None = None) -> tuple[float, Interval | None]:
    try:
        return shown(member._overall()._result_for(key), level)
    except InputError:  # it is a key of a class that this slice lacks
        return math.nan, None


def slice_table(
    title: str, noun: str, slices: Slices, keys: list[str], level: float | None, more: Mapping[str, Any] | None = None
) -> Grid:
    """Return a row for each slice, with an interval for the first key. `more` has columns that follow the count."""
    members = [member._overall() for _, member in slices]
    first = [_shown(member, keys[0], level) for member in members]
    columns: list[tuple[str, Sequence[Any]]] = [
        (noun, [name for name, _ in slices]),
        (row_noun(members[0]) if members else "rows", [member.count for member in members]),
        *(more or {}).items(),
        (keys[0], [value for value, _ in first]),
    ]
    if level is not None and any(intervals := [interval for _, interval in first]):
        columns.append((interval_name(level), intervals))
    columns += [(key, [_shown(member, key)[0] for member in members]) for key in keys[1:]]
    return Grid(title, [name for name, _ in columns], [*map(list, zip(*(cells for _, cells in columns), strict=True))])


def series_of(members: Sequence[Accumulator], key: str, level: float | None, x: Any = None) -> tuple[Series, str]:
    """Return the values with their intervals, and an axis label that says whether there are any. Undefined is a gap."""
    points = [_shown(member, key, level) for member in members]
    intervals = [interval for _, interval in points]
    series = Series("", [value for value, _ in points], x, [interval or UNKNOWN for interval in intervals])
    return series, f"{key}, with {interval_name(level)}" if level and any(intervals) else key


def window_span(start: Any, end: Any) -> str:
    """Return a window's bounds as text, on the clock of its own zone, or in training steps."""
    if not isinstance(start, dt.datetime):
        return f"{start:,} to {end:,}"
    whole_days = start.time() == end.time() == dt.time()
    return " to ".join(str(time.date() if whole_days else time.replace(tzinfo=None)) for time in (start, end))


def _unit(history: History) -> str:
    return str(getattr(history[-1][1], "tzinfo", "steps")) if history else "UTC"


def _last(history: History, most: int) -> tuple[History, str]:
    return history[-most:], f"over time: the last {most} windows" if len(history) > most else "over time"


def history_table(history: History, keys: list[str], level: float | None) -> Block:
    history, title = _last(history, MOST_WINDOWS)
    slices = [(window_span(start, end), member) for start, end, member in history]
    return slice_table(title.capitalize(), f"window ({_unit(history)})", slices, keys, level)


def history_picture(history: History, step: Any, key: str, level: float) -> Picture:
    history, title = _last(history, MOST_WINDOWS_DRAWN)
    ends: list[Any] = []
    members: list[Accumulator] = []
    for _, end, member in history:
        if ends and end - ends[-1] > 1.5 * step:  # a stretch with no rows breaks the line; months vary in length
            ends.append(ends[-1] + step)
            members.append(member.empty())
        ends.append(end)
        members.append(member)
    series, axis = series_of(members, key, level, ends)
    known = (one for one, value in zip(members, series.values, strict=True) if not math.isnan(value))
    limits = next((one._overall()._result_for(key).limits for one in known), ANY_NUMBER)
    return Lines(f"{key} {title}", f"end of the window ({_unit(history)})", axis, [series], limits=limits)
