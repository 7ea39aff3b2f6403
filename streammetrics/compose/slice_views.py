"""Tables and pictures of one metric by group, or over time."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.accumulator import Accumulator
from ..core.result import ANY_NUMBER, Better, badness
from ..core.showing import interval_name, shown
from ..errors import InputError
from ..inputs.settings import listed
from ..present import Block, Dots, Grid, Lines, Picture, Series
from ..state.segments import Array
from ..stats.intervals import UNKNOWN

Slices = Sequence[tuple[str, Accumulator]]
History = Sequence[tuple[Any, Any, Accumulator]]  # with datetimes, or training steps

_MOST_GROUPS = 30
_SMALL = 30  # rows, under which a group's value is mostly chance
_PLACES_FOR_SMALL = 5  # among many groups, of which some are large
_HALF_TRUSTED = 100  # rows, at which half of a group's distance from the whole is believed
MOST_WINDOWS, MOST_WINDOWS_DRAWN = 24, 500


def checked_metric(template: Accumulator, metric: str | None) -> str:
    if metric is not None and metric not in (known := list(template._all_results())):
        raise InputError(f"is {metric!r}. Choose from {listed(known, 30)}.", "metric")
    return template._main_keys()[0] if metric is None else metric


def worst_groups(values: Array, rows: Array, usual: float, better: Better | None) -> tuple[list[int], str]:
    """Return the places of the groups to show, and words that say which.

    Large ones come worst first, then small, then undefined ones. Among many groups the lowest values are those of the
    smallest, by chance alone. So where some must be left out, a group's distance from `usual` counts for less the
    fewer rows it has. With no direction, the highest values come first.
    """
    word = "highest" if better in (None, "neither") else "worst"
    better = "lower" if word == "highest" else better
    bad, defined, has_many = badness(values, better), np.flatnonzero(values == values), len(values) > _MOST_GROUPS
    if has_many:
        gaps = (badness(usual, better) if math.isfinite(usual) else 0.0) - bad[defined]
        with np.errstate(invalid="ignore"):
            defined = defined[(gaps * rows[defined] / (rows[defined] + _HALF_TRUSTED)).argsort(kind="stable")]
    small, large = defined[rows[defined] < _SMALL], defined[rows[defined] >= _SMALL]
    if has_many:
        small = small[: _PLACES_FOR_SMALL if len(large) else _MOST_GROUPS]
        large = large[: _MOST_GROUPS - len(small)]
    places = [at for own in (large, small) for at in own[(-bad[own]).argsort(kind="stable")].tolist()]
    if not has_many or not places:
        places += np.flatnonzero(values != values)[:_MOST_GROUPS].tolist()
    which = f"{word} first" if len(places) == len(values) else f"the {len(places)} {word} of {len(values):,}"
    return places, f"{which}; those of under {_SMALL} rows come last" if len(large) and len(small) else which


def slice_table(title: str, noun: str, slices: Slices, keys: list[str], level: float | None) -> Grid:
    rows: list[list[Any]] = [[noun, "rows", *keys]]
    intervals = []
    for name, member in slices:
        overall = member._overall()
        results = overall._spec.chosen(overall._state(), keys)
        value, interval = shown(results[keys[0]], level)
        rows.append([name, overall.count, value, *(shown(results[key])[0] for key in keys[1:])])
        intervals.append(interval)
    if level is not None and any(intervals):
        for row, cell in zip(rows, [interval_name(level), *intervals], strict=True):
            row.insert(3, cell)
    return Grid(title, rows[0], rows[1:])


def series_of(members: Sequence[Accumulator], key: str, level: float, x: Any = None) -> tuple[Series, str]:
    """The values with their intervals, and an axis label that says whether there are any. Undefined is a gap."""
    points = [shown(member._overall()._result_for(key), level) for member in members]
    intervals = [interval for _, interval in points]
    series = Series("", [value for value, _ in points], x, [interval or UNKNOWN for interval in intervals])
    return series, f"{key}, with {interval_name(level)}" if any(intervals) else key


def group_picture(slices: Slices, title: str, overall: Accumulator, key: str, level: float) -> Picture:
    series, axis = series_of([member for _, member in slices], key, level)
    result = overall._result_for(key)
    names = [name for name, _ in slices]
    return Dots(title, axis, names, [series], shown(result)[0], limits=result.limits)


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
    limits = members[-1]._overall()._result_for(key).limits if members else ANY_NUMBER
    return Lines(f"{key} {title}", f"end of the window ({_unit(history)})", axis, [series], limits=limits)
