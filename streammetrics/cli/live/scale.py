"""The stretch of time that the live page shows, cut into points."""

import datetime as dt
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from ...compose.window_spec import WindowSpec
from ...inputs.keys.times import DAY, EPOCH, duration
from ...monitor.alerts.health import Feed
from ...present import Menu
from .place import ALL, Place

Span = tuple[int, int]  # the first pane and the last

_RANGES = ("1h", "6h", "1d", "3d", "7d", "30d", "90d", "365d")
_MOST_POINTS, _MOST_OVERLAP = 120, 12
_ROUND_LENGTHS = [duration("", text) for text in "1m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 7d".split()]  # noqa: SIM905


class Scale(NamedTuple):
    """A range of panes, with a point for every `gap` of them. Each point is of the `width` panes up to it."""

    first: int
    last: int
    gap: int
    width: int

    @classmethod
    def of(cls, first: int, last: int, step: int, width: int = 1) -> Self:
        """Points end on a fixed grid, so that a refresh finds all but the newest unchanged."""
        least = max(math.ceil((last - first + 1) / _MOST_POINTS), math.ceil(width / _MOST_OVERLAP))
        gaps = [1, *(length // step for length in _ROUND_LENGTHS if not length % step)]
        gaps = [gap for gap in gaps if gap >= least and (gap >= width or not width % gap)]
        gap = min([*gaps, width << max(math.ceil(math.log2(least / width)), 0)] if not gaps or width >= least else gaps)
        return cls(first, last, gap, max(gap, width))

    def spans(self) -> list[Span]:
        """Return the panes of each point. The newest may be cut short."""
        stops = range((self.first // self.gap + 1) * self.gap, self.last + self.gap + 1, self.gap)
        return [(stop - self.width, min(stop - 1, self.last)) for stop in stops]

    def ends(self, spec: WindowSpec) -> list[dt.datetime]:
        return [spec.start_of(last + 1) for _, last in self.spans()]


def chosen_range(
    feeds: Sequence[Feed], judged: int | None, onsets: Iterable[dt.datetime], place: Place
) -> tuple[Menu, Scale]:
    """Ranges end with the newest prediction. The default has a day before the judged window, and every onset."""
    spec, filled = feeds[0].spec, [feed.view.panes for feed in feeds if feed.view.panes]
    first, last = min(map(min, filled)), max(map(max, filled))
    lengths = {name: duration("range", name) // spec.step for name in _RANGES}
    lengths = {name: panes for name, panes in lengths.items() if 2 <= panes <= last - first} | {ALL: last - first + 1}
    starts = [spec.pane_of((since - EPOCH) // dt.timedelta.resolution) - spec.width for since in onsets]
    usual = min(max(DAY // spec.step, 12 * spec.width), 72 * spec.width)
    starts.append((last if judged is None else judged) + 1 - usual)
    # Labels lag a little behind, which should not make the default the next larger range.
    fitting = (name for name, panes in lengths.items() if 1.1 * panes >= last + 1 - min(starts))
    chosen = place.range or next(fitting, ALL)
    panes = lengths[chosen] if chosen in lengths else max(duration("range", chosen) // spec.step, 1)
    menu = Menu("Range:", [place.choice("range", name, name, name == chosen) for name in lengths])
    return menu, Scale.of(max(last + 1 - panes, first), last, spec.step, spec.width)


def zone_name(spec: WindowSpec) -> str:
    return str(spec.tz or "UTC")


def time_axis(spec: WindowSpec) -> str:
    return f"end of the window ({zone_name(spec)})"


def time_text(spec: WindowSpec, moment: int | dt.datetime) -> str:
    """Return a datetime, or microseconds since 1970, in the window's zone."""
    time = moment if isinstance(moment, dt.datetime) else EPOCH + dt.timedelta(microseconds=moment)
    time = time.astimezone(spec.tz or dt.UTC)
    return f"{time:%Y-%m-%d %H:%M}{f':{time:%S}' if spec.step % 60_000_000 else ''} {time:%Z}"


def span_text(spec: WindowSpec, first: int, last: int) -> str:
    return f"{time_text(spec, spec.start_of(first))} to {time_text(spec, spec.start_of(last + 1))}"
