"""The range and the ticks of a chart's axis. There are few ticks, so that their labels fit on a phone."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..inputs.arrays.column import Array
from ..inputs.keys.times import EPOCH

_HOUR, _DAY = 3600, 86_400
_STEPS = [0.001, 0.005, 0.02, 0.1, 0.5, 1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800]  # seconds
_STEPS += [*(hours * _HOUR for hours in (1, 2, 3, 6, 12)), *(days * _DAY for days in (1, 2, 4, 7, 14, 28, 56))]
_MONTHS = (2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 2400, 6000, 12_000)
_MOST_TICKS = 5
_ROOM = 36  # characters that fit side by side under the narrowest chart


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[tuple[float, str]]  # a newline in a label starts its second line

    def percent(self, values: Any) -> Any:
        """How far along the axis. What lies beyond it is at its end, and NaN stays NaN."""
        held = np.clip(np.asarray(values, float), self.low, self.high)
        return (held - self.low) / (self.high - self.low) * 100


def finite(values: Any) -> Array:
    """Axis limits overflow near the largest floats, so those are left out as infinities are."""
    values = np.asarray(values, float)
    return np.where(abs(values) < 1e300, values, np.nan)


def _extent(columns: Sequence[Any]) -> tuple[float, float] | None:
    values = np.concatenate([[], *(finite(column).ravel() for column in columns)])
    values = values[~np.isnan(values)]
    return (float(values.min()), float(values.max())) if len(values) else None


def number_axis(columns: Sequence[Any], limits: tuple[float, float], *, upright: bool = False) -> Axis:
    """A little wider than the values, but never past the `limits`."""
    start = max(limits[0], min(0.0, limits[1] - 1))
    low, high = np.clip(_extent(columns) or (start, start + 1), *limits).tolist()
    size = max(abs(low), abs(high))
    margin = (high - low) / 20 if high - low > max(size * 1e-9, 1e-300) else size / 10 if size > 1e-300 else 1.0
    low, high = max(low - margin, limits[0]), min(high + margin, limits[1])
    if low >= high:  # the limits leave one value
        return Axis(low - margin, low + margin, [(low, f"{low:g}")])
    power = math.floor(math.log10((high - low) / _MOST_TICKS))
    for step in (digit * 10.0**power for digit in (1, 2, 5, 10, 20, 50)):
        places = [at * step for at in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
        labels = [_tick_label(place, step, size) for place in places]
        fits = upright or sum(len(text) + 2 for text in labels) <= _ROOM
        if len(places) <= 2 or (fits and len(places) <= _MOST_TICKS + 1):
            break
    return Axis(low, high, list(zip(places, labels, strict=True)))


def _tick_label(place: float, step: float, size: float) -> str:
    decimals = -math.floor(math.log10(step) + 1e-9)
    if size == 0 or 1e-4 <= size < 1e7:
        return f"{place:,.{max(decimals, 0)}f}"
    return f"{place:.{max(math.floor(math.log10(size)) + decimals, 0) + 1}g}"


def named_axis(names: Sequence[str]) -> Axis:
    """For the places 0, 1, ..."""
    fitting = max(_ROOM // (max(map(len, names), default=0) + 2), 1)
    ticks = [(float(at), name) for at, name in enumerate(names)][:: math.ceil(len(names) / fitting) or 1]
    return Axis(-0.3, max(len(names), 1) - 0.7, ticks)


def time_axis(columns: Sequence[Any], zone: dt.tzinfo = dt.UTC) -> Axis:
    """For seconds since 1970. The ticks are at round times of the zone's own clock."""
    first, last = _extent(columns) or (0.0, 0.0)
    low, high = (_time(at).astimezone(zone).replace(tzinfo=dt.UTC).timestamp() for at in (first, last))
    high = max(high, low + (last - first) / 2)  # a clock that is put back may even end before it starts
    if low == high:
        return Axis(first - 1, last + 1, [(first, _time(low).strftime("%H:%M:%S\n%d %b %Y"))])
    step = next((step for step in _STEPS if (high - low) / step < _MOST_TICKS - (step < 60)), None)
    if step is None:
        ticks = _month_ticks(_time(low), _time(high))
    else:
        places = [at * step for at in range(math.ceil(low / step), math.floor(high / step) + 1)]
        ticks = [(place, _time_label(_time(place), step)) for place in places]
    margin = (last - first) / 50
    placed = {_time(place).replace(tzinfo=zone).timestamp(): text for place, text in ticks}
    ticks = [(place, text) for place, text in placed.items() if first - margin <= place <= last + margin]
    return Axis(first - margin, last + margin, _without_repeats(ticks))


def _time(seconds: float) -> dt.datetime:
    return EPOCH + dt.timedelta(seconds=seconds)


def _time_label(time: dt.datetime, step: float) -> str:
    if step >= _DAY:
        return f"{time.day} {time:%b}\n{time.year}"
    clock = time.time().isoformat("minutes" if step >= 60 else "seconds" if step >= 1 else "milliseconds")
    return f"{clock}\n{time.day} {time:%b}" if step >= 1 else f"{clock[6:]}\n{clock[:5]}"


def _month_ticks(first: dt.datetime, last: dt.datetime) -> list[tuple[float, str]]:
    start, stop = first.year * 12 + first.month, last.year * 12 + last.month
    step = next(step for step in _MONTHS if (stop - start) / step < _MOST_TICKS)
    months = (month for month in range(start, stop) if month % step == 0)
    times = (dt.datetime(month // 12, month % 12 + 1, 1, tzinfo=dt.UTC) for month in months)
    return [(time.timestamp(), f"{time:%b}\n{time.year}" if step < 12 else str(time.year)) for time in times]


def _without_repeats(ticks: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """A label keeps its second line only where that changes."""
    kept, before = [], ""
    for place, text in ticks:
        first, _, second = text.partition("\n")
        kept.append((place, first if second == before else text))
        before = second
    return kept
