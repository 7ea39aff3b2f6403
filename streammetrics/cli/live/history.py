"""The stretch of time that the live page shows, cut into points."""

import datetime as dt
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from ...core.showing import shown
from ...inputs.keys.times import duration
from ...monitor.alerts.parts import Parts, parts_of, result_of
from ...monitor.alerts.rule import Rule
from ...monitor.alerts.timeline import Answer, Memo, Timeline
from ...monitor.alerts.verdict import Fault, Period
from ...present import Series
from ...stats.intervals import UNKNOWN, Interval

LEVEL = 0.95
TIME_AXIS = "end of the window (UTC)"
_MOST_POINTS = 120
_ROUND_LENGTHS = [duration("", text) for text in "1m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 7d".split()]  # noqa: SIM905


class Scale(NamedTuple):
    """Each point is of the `width` panes that end with one of `lasts`."""

    lasts: list[int]
    width: int

    @classmethod
    def of(cls, timeline: Timeline, first: int, last: int) -> "Scale":
        """Points end on a fixed grid, so that a refresh finds all but the newest unchanged."""
        step, least = timeline.spec.step, math.ceil((last - first + 1) / _MOST_POINTS)
        round_ones = (length // step for length in _ROUND_LENGTHS if not length % step and length // step >= least)
        gap = 1 if least == 1 else next(round_ones, 2 ** math.ceil(math.log2(least)))
        return cls([*range(first // gap * gap + gap - 1, last, gap), last], max(gap, timeline.spec.width))

    def spans(self) -> list[tuple[int, int]]:
        """The first and the last pane of each point. The newest is cut short where points do not overlap."""
        spans = [(last - self.width + 1, last) for last in self.lasts]
        if len(spans) > 1 and self.lasts[0] % self.width == self.lasts[-2] % self.width == self.width - 1:
            spans[-1] = (self.lasts[-2] + 1, self.lasts[-1])
        return spans


class Point:
    """Some panes' rows, and all that pages have read from them so far."""

    def __init__(self, accumulator: Any) -> None:
        self.accumulator = accumulator
        self._answers: dict[Hashable, Any] = {}

    def once(self, question: Hashable, work: Callable[[], Answer]) -> Answer:
        if question not in self._answers:
            self._answers[question] = work()
        answer: Answer = self._answers[question]
        return answer

    def parts(self, key: str) -> Parts:
        return self.once(("parts", key), lambda: parts_of(self.accumulator, key))

    def value(self, key: str, group: Any, level: float | None = None) -> tuple[float, Interval | None]:
        own, members = self.parts(key)
        if group not in members or not members[group].count:
            return math.nan, None
        return self.once(("value", key, group, level), lambda: shown(result_of(members[group], own), level))

    def faults(self, rule: Rule) -> list[Fault]:
        return self.once(rule, lambda: rule._unattended(rule._judge, self.accumulator).faults)


class History(NamedTuple):
    periods: list[Period]
    points: list[Point]

    @property
    def ends(self) -> list[dt.datetime]:
        return [end for _, end in self.periods]

    def series(self, name: str, key: str, group: Any, *, intervals: bool = True) -> Series:
        values = [point.value(key, group, LEVEL if intervals else None) for point in self.points]
        bars = [interval or UNKNOWN for _, interval in values] if intervals else None
        return Series(name, [value for value, _ in values], self.ends, bars)


class Histories:
    """Keeps the points of recent pages, so that only those whose panes have changed are added up again."""

    def __init__(self) -> None:
        self._memos: dict[int, Memo] = defaultdict(Memo)

    def read(self, timeline: Timeline, scale: Scale, until: float = math.inf) -> History:
        """Panes after `until` are left out."""
        spans = scale.spans()
        states = timeline.states(spans[0][0], int(min(spans[-1][1], until)))
        panes = [*states]
        wanted = {span: [states[pane] for pane in _between(panes, *span)] for span in spans}

        def add_up(span: tuple[int, int]) -> Point:
            return Point(timeline.total_of(wanted[span]))

        return History([timeline.period(*span) for span in spans], self._memos[scale.width].recall(wanted, add_up))


def _between(panes: list[int], first: int, last: int) -> list[int]:
    return panes[bisect_left(panes, first) : bisect_right(panes, last)]
