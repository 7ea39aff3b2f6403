"""Tables and pictures of one metric by group, or over time."""

import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..inputs.settings import listed
from ..metrics.accumulator import Accumulator
from ..metrics.showing import interval_name
from ..present import Block, Dots, Lines, Picture, Series, Table, label

if TYPE_CHECKING:
    from .group_by import GroupBy
    from .window import Window

Slices = Sequence[tuple[str, Accumulator]]

_MOST_GROUPS = 30
_MOST_WINDOWS, _MOST_WINDOWS_DRAWN = 24, 500


def checked_metric(template: Accumulator, metric: str | None) -> str:
    if metric is not None and metric not in (known := list(template._compute(0.0))):
        raise InputError(f"is {metric!r}. Choose from {listed(known, 30)}.", "metric")
    return template._main_keys()[0] if metric is None else metric


def _table(title: str, noun: str, slices: Slices, keys: list[str], level: float | None) -> Table:
    rows: list[list[Any]] = [[noun, "rows", *keys]]
    overalls = [member._overall() for _, member in slices]
    for (name, _), overall in zip(slices, overalls, strict=True):
        values = overall._compute(0.0)
        rows.append([name, overall.count, *(float(values[key]) for key in keys)])
    if level is not None and any(intervals := [overall._interval(keys[0], level) for overall in overalls]):
        for row, cell in zip(rows, [interval_name(level), *intervals], strict=True):
            row.insert(3, cell)
    return Table(title, rows[0], rows[1:])


def _series(members: Sequence[Accumulator], key: str, level: float, x: Any = None) -> tuple[Series, str]:
    """The values with their intervals, and an axis label that says whether there are any."""
    overalls, unknown = [member._overall() for member in members], (float("nan"),) * 2
    intervals = [overall._interval(key, level) for overall in overalls]
    values = [overall._compute(0.0)[key] for overall in overalls]
    series = Series("", values, x, [interval or unknown for interval in intervals])
    return series, f"{key}, with {interval_name(level)}" if any(intervals) else key


def _worst(groups: "GroupBy", key: str) -> tuple[Slices, str]:
    """The groups in the order of `worst()`, then those where the metric is undefined. And a title."""
    keys = groups.keys()
    ranked = [*dict.fromkeys([*(group for group, _ in groups.worst(key, _MOST_GROUPS)), *keys])][:_MOST_GROUPS]
    which = "worst first" if len(ranked) == len(keys) else f"the {len(ranked)} worst of {len(keys):,}"
    return [(label(group), groups[group]) for group in ranked], f"{key} by group, {which}"


def group_table(groups: "GroupBy", level: float | None) -> Block:
    keys = groups._main_keys()
    slices, title = _worst(groups, keys[0])
    return _table(title, "group", slices, keys, level)


def group_picture(groups: "GroupBy", key: str, level: float) -> Picture:
    slices, title = _worst(groups, key)
    series, axis = _series([member for _, member in slices], key, level)
    return Dots(title, axis, [name for name, _ in slices], [series], groups._overall()._compute(0.0)[key])


def window_span(start: dt.datetime, end: dt.datetime) -> str:
    whole_days = start.time() == end.time() == dt.time()
    return " to ".join(str(time.date() if whole_days else time.replace(tzinfo=None)) for time in (start, end))


def _last(window: "Window", most: int) -> tuple[list[tuple[dt.datetime, dt.datetime, Any]], str]:
    history = window._history(most + 1)
    return history[-most:], f"over time: the last {most} windows" if len(history) > most else "over time"


def history_table(window: "Window", level: float | None) -> Block:
    history, title = _last(window, _MOST_WINDOWS)
    slices = [(window_span(start, end), member) for start, end, member in history]
    return _table(title.capitalize(), "window (UTC)", slices, window._main_keys(), level)


def history_picture(window: "Window", key: str, level: float) -> Picture:
    history, title = _last(window, _MOST_WINDOWS_DRAWN)
    ends: list[dt.datetime] = []
    members: list[Accumulator] = []
    step = dt.timedelta(microseconds=window._step)
    for _, end, member in history:
        if ends and end - ends[-1] > step:  # a stretch with no rows breaks the line
            ends.append(ends[-1] + step)
            members.append(window._template)
        ends.append(end)
        members.append(member)
    series, axis = _series(members, key, level, ends)
    return Lines(f"{key} {title}", "end of the window (UTC)", axis, [series])
