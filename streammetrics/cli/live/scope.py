"""One model's rows in the range and the group that the reader has chosen."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...compose.window_spec import WindowSpec
from ...internal import main_keys, results_of, template_of
from ...monitor.alerts.health import Feed
from ...monitor.alerts.parts import WHOLE, result_of
from ...present import Series
from ...state.segments import Array
from ...stats.intervals import UNKNOWN, Interval
from ...threads import cached
from .cells import Cells, with_intervals
from .place import Place, Selection
from .scale import Scale, Span

Answer = TypeVar("Answer")

LEVEL = 0.95
_MOST_ANSWERS = 20_000
_PANES_AT_A_TIME = 512  # so that the counts of all groups in a long range are never in memory at once


class ShownKey(NamedTuple):
    """A key of the monitor's `compute()`, in one of `Cells.parts`."""

    name: str
    part: int
    key: str  # as the part knows it


@dataclass
class Scope:
    feed: Feed
    scale: Scale
    place: Place
    answers: dict[Hashable, Any]  # that earlier pages have worked out
    _points: dict[tuple[int, Selection], Cells] = field(default_factory=dict)
    _traffic: dict[int, Array] = field(default_factory=dict)

    @property
    def spec(self) -> WindowSpec:
        return self.feed.spec

    @cached
    def settled(self) -> int:
        """The last pane to show. Until the default labels are in, the newest rows are the positives alone."""
        if not self.feed.view.has_default_label:
            return self.scale.last
        last = self.feed.window_to_judge(1).last
        return self.scale.spans()[0][0] - 1 if last is None else min(last, self.scale.last)

    def read(self, last: int, *, scores: bool = False) -> Cells:
        """Read the range up to a pane, and the panes before it that its first points need."""
        first, start = self.scale.first, self.scale.spans()[0][0]
        return Cells.read(self.feed.view, [(start, min(first - 1, last)), (first, last)], self.scale.gap, scores=scores)

    @cached
    def cells(self) -> Cells:
        return self.read(self.settled)

    @cached
    def parts(self) -> list[Cells]:
        return [part for _, part in self.cells.parts()]

    @cached
    def _versions(self) -> tuple[list[int], list[Hashable]]:
        versions = self.feed.view.versions(self.scale.spans()[0][0], self.scale.last)
        return [*versions], [*versions.values()]

    @cached
    def _score_versions(self) -> tuple[list[int], list[Hashable]]:
        versions = self.feed.view.versions(self.scale.spans()[0][0], self.scale.last, scores=True)
        return [*versions], [*versions.values()]

    def metrics(self, watched: Iterable[str]) -> dict[str, ShownKey]:
        """Return the metrics that some alerts watch, by their keys, and then the main ones."""
        known: list[ShownKey] = []
        main: list[ShownKey] = []
        for at, (prefix, part) in enumerate(self.cells.parts()):
            template = template_of(part.template) if part.has_groups else part.template
            known += [ShownKey(prefix + key, at, key) for key in results_of(template)]
            main += [ShownKey(prefix + key, at, key) for key in main_keys(template)]
        found = {key: self._metric(key, known) for key in watched}
        return found | {metric.name: metric for metric in main if metric.name not in found}

    def _metric(self, key: str, known: list[ShownKey]) -> ShownKey:
        """A key may start with a group, as "FR/accuracy" does, or end with a class."""
        prefixes = [prefix for prefix, _ in self.cells.parts()]
        known = sorted((one for one in known if key.startswith(prefixes[one.part])), key=lambda one: -len(one.name))
        fitting = [one for one in known if one.name == key]
        fitting += [one for one in known if self.parts[one.part].has_groups and key.endswith(f"/{one.key}")]
        return fitting[0] if fitting else ShownKey(key, known[0].part, key.removeprefix(prefixes[known[0].part]))

    def remembered(self, question: Hashable, span: Span, work: Callable[[], Answer], *, scores: bool = False) -> Answer:
        """Return `work()`, unless it was done for an earlier page and the span's panes have not changed since."""
        panes, versions = self._score_versions if scores else self._versions
        stamp = [*dict.fromkeys(versions[bisect_left(panes, span[0]) : bisect_right(panes, span[1])])]
        if not scores:
            stamp.append(min(span[1], self.settled))
        if (entry := self.answers.get(key := (self.feed.view.model, question, span))) is None or entry[0] != stamp:
            if len(self.answers) > _MOST_ANSWERS:
                self.answers.clear()
            entry = self.answers[key] = stamp, work()
        answer: Answer = entry[1]
        return answer

    def series(self, name: str, metric: ShownKey, selection: Selection, together: Sequence[ShownKey] = ()) -> Series:
        """Return a metric's line. It has intervals if it is among `together`, which are worked out in one pass."""
        spans, ends = self.scale.spans(), self.scale.ends(self.spec)
        if (points := self._points.get((metric.part, selection))) is None:
            points = self._points[metric.part, selection] = self.parts[metric.part].of(selection).over(spans)
        spec, state, rows = points.spec, points.state, points.state.counts
        if metric not in together:
            values = result_of(spec, state, metric.key).defined_values(len(spans))
            return Series(name, np.where(rows > 0, values, math.nan).tolist(), ends)
        keys = tuple(sorted(one.key for one in together if one.part == metric.part))

        def point(at: int) -> list[tuple[float, Interval | None]]:
            return (
                with_intervals(spec, spec.cell(state, at), keys, LEVEL) if rows[at] else [(math.nan, None)] * len(keys)
            )

        question, place = (metric.part, keys, repr(selection)), keys.index(metric.key)
        found = [self.remembered(question, span, partial(point, at))[place] for at, span in enumerate(spans)]
        return Series(name, [value for value, _ in found], ends, [interval or UNKNOWN for _, interval in found])

    def traffic(self, first: int, last: int) -> Array:
        """Return three rows for the chosen group: some panes, their predictions, and how many have a label.

        It has at least the panes from `first` to `last`.
        """
        if self.place.selection.key is WHOLE:
            return self._whole_traffic
        parts = range(first // _PANES_AT_A_TIME, min(last, self.scale.last) // _PANES_AT_A_TIME + 1)
        for part in set(parts) - self._traffic.keys():
            counts = self.feed.view.traffic(part * _PANES_AT_A_TIME, (part + 1) * _PANES_AT_A_TIME - 1)
            own = np.array([*map(self.place.selection.holds, counts.groups)], bool)[counts.group]
            self._traffic[part] = np.array([counts.key[own], counts.predictions[own], counts.labels[own]])
        return np.hstack([self._traffic[part] for part in parts])

    @cached
    def _whole_traffic(self) -> Array:
        each = [(pane, counts.predictions, counts.labelled) for pane, counts in self.feed.view.panes.items()]
        return np.array(each, np.int64).reshape(-1, 3).T
