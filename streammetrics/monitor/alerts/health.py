"""Which of a monitor's windows have their labels, and what is wrong with its feed."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ...compose.keyed import KeyedState
from ...inputs.arrays.column import Array
from ...internal import state_of
from ...threads import cached
from ..reading.coverage import Coverage
from ..reading.view import PaneCounts, View
from . import problems as checks
from .arrivals import DAY, LEAST_DUE, of_all, on_weekdays
from .parts import is_about
from .problems import KINDS, SHARED_KINDS, Problem
from .stopped import labels_stopped, usual_share, window_sums
from .timeline import Answer, Choice, Timeline
from .words import length_text, moment_text

__all__ = ["KINDS", "Feed", "Problem", "feeds_of", "length_text", "moment_text", "problems"]


def feeds_of(views: Mapping[str, View]) -> dict[str, "Feed"]:
    """Return those of the models in use. One is retired once the others have gone on for a day without it."""
    feeds, newest = {name: Feed(view) for name, view in views.items()}, max(v.last_logged or 0 for v in views.values())
    return {name: feed for name, feed in feeds.items() if feed.silence(feed.view.last_logged, newest) <= DAY}


def problems(views: Mapping[str, View]) -> list[Problem]:
    """Return those of all models. Where there are several, a problem that only some have says whose it is."""
    by_model, found = {name: feed.problems for name, feed in feeds_of(views).items()}, list[Problem]()
    for name, own in by_model.items():
        for problem in own:
            if problem.kind not in SHARED_KINDS and not all(problem in others for others in by_model.values()):
                found.append(replace(problem, reason=f"Model {name!r}: {problem.reason}", model=name))
            elif not any(known.kind == problem.kind for known in found):
                found.append(problem)
    return sorted(found, key=lambda problem: KINDS.index(problem.kind))


class Feed(Timeline):
    """One model's panes at one moment. A window is mature once it has about the labels that it will end up with."""

    def __init__(self, view: View) -> None:
        super().__init__(view.template)
        self.view, self.model, self.last_label = view, view.model, view.last_label
        self.all_panes = np.fromiter(view.panes, np.int64, len(view.panes))  # those with predictions
        table = np.array([*view.panes.values()], float).reshape(-1, len(PaneCounts._fields))
        self.columns = cast(Any, PaneCounts(*table.T))  # each field is an array
        self.predictions, self._labelled = self.columns.predictions, self.columns.labelled
        self.panes, self.counts = self.all_panes[self.columns.rows > 0], self.columns.rows[self.columns.rows > 0]
        self._traffic: dict[int, set[Any]] = {}

    def now(self) -> int:
        return self.view.now

    def read(self, first: int, last: int) -> KeyedState:
        return cast(KeyedState, state_of(self.view.window(first, last)))

    def each_block(self, first: int, last: int, name: Hashable, work: Callable[[KeyedState], Answer]) -> list[Answer]:
        return self.view.each_block(first, last, name, work)

    def versions(self, first: int, last: int) -> Mapping[int, Hashable]:
        return self.view.versions(first, last)

    def groups_with_traffic(self, last: int) -> Collection[Any]:
        """Those with predictions in the window that ends with `last`, or in the newest."""
        ends = {last, *self.all_panes[-1:].tolist()} if "by" in self.spec.arguments else set()
        for end in ends - self._traffic.keys():
            traffic = self.view.traffic(end - self.spec.width + 1, end)
            self._traffic[end] = {traffic.groups[at] for at in set(traffic.group[traffic.predictions > 0].tolist())}
        return {group for end in ends for group in self._traffic[end]}

    def coverage(self, last: int, width: int | None = None) -> Coverage:
        """Return that of the window, or of `width` panes, that ends with the pane `last`."""
        first = last - (width or self.spec.width) + 1
        places = slice(*self.all_panes.searchsorted([first, last + 1]))
        inside = self.columns._make(column[places] for column in self.columns)
        delays = math.nan, math.nan
        if logged := (inside.labelled - inside.defaulted).sum():
            delays = float(inside.total_delay.sum() / logged), float(inside.max_delay.max())
        return Coverage(*self.period(first, last), int(inside.predictions.sum()), int(inside.labelled.sum()), *delays)

    # Which panes are judged

    def window_to_judge(self, min_rows: int, lag: int | None = None) -> Choice:
        if lag is not None:
            return self._lagged(lag)
        choice = self._doubted(self._newest_with(min_rows, self.all_panes[self._mature & (self.columns.rows > 0)]))
        return (
            choice if choice.last is None or choice.doubt else choice._replace(doubt=self._ignored_since(choice.last))
        )

    def _ignored_since(self, last: int) -> str:
        """Say that the labels after the pane `last` are all ignored, where that is beyond chance."""
        earlier, later = self.all_panes <= last, self._mature & (self.all_panes > last)
        ignored = (self._labelled - self.columns.omitted)[later].sum()  # omitted rows are a problem of the feed
        if ignored * self.columns.rows[earlier].sum() < LEAST_DUE * self._labelled[earlier].sum():
            return ""
        return f"The {ignored:,.0f} rows that have had a label since are all ignored."

    def panes_to_judge(self, lag: int | None = None) -> Choice:
        if lag is not None:
            return self._lagged(lag)
        settled = self.all_panes[self._mature & self._is_covered(self._labelled, self.predictions)]
        if not len(settled):
            return self._doubted(Choice(None))
        return Choice(int(settled[-1]), may_be_filling=settled[-1] >= self.spec.pane_of(self.now()))

    def _lagged(self, lag: int) -> Choice:
        last = self.pane_before(lag)
        _, _, predictions, labelled, _, _ = self.coverage(last)
        if labelled >= self._least_share * predictions:
            return Choice(last)
        doubt = f"Only {labelled:,} of that window's {predictions:,} predictions have a label."
        return Choice(None if self.view.has_default_label else last, doubt)  # those few would all be positives

    def _doubted(self, choice: Choice) -> Choice:
        return choice._replace(doubt="No window is mature yet.") if choice.last is None and len(self.panes) else choice

    def _by_window(self, counts: Array) -> Array:
        return window_sums(self.all_panes, counts, self.spec.width)

    @cached
    def _least_share(self) -> float:
        """With a default label all get one. Until then, those that came are no sample of the rest."""
        if self.view.has_default_label:
            return 0.99
        return usual_share(self._by_window(self._labelled), self._by_window(self.predictions)) / 2

    def _is_covered(self, labelled: Array, predictions: Array) -> Array:
        return np.asarray((labelled > 0) & (labelled >= self._least_share * predictions))

    @cached
    def _mature(self) -> Array:
        """For the window that ends with each pane."""
        mature = self._is_covered(self._by_window(self._labelled), self._by_window(self.predictions))
        if self.view.has_default_label:
            mature &= self.all_panes <= self.pane_before(self.view.wait)
        return np.asarray(mature & (self._labelled > 0))

    # Problems

    def doubt(self, key: str, lag: int | None, kinds: Collection[str] = KINDS) -> str:
        return " ".join(one.reason for one in self.problems if one.kind in kinds and self._hides(one, key, lag))

    def _hides(self, problem: Problem, key: str, lag: int | None) -> bool:
        """Whether a problem could keep a fault of this key from being seen."""
        if problem.kind in ("labels_stopped", "predictions_stopped") and lag is not None:
            return False
        if problem.kind == "predictions_stopped":  # history that is being replayed is old, but its feed is alive
            return self.silence(self.view.last_logged, self.now()) > 0
        if problem.kind == "future_rows":  # one stray row must not leave all unknown for years
            return bool(10 * self.view.future_rows > self._by_window(self.predictions)[-1:].sum())
        if problem.groups and (named := [group for group in self.view.activity.groups if is_about(key, group)]):
            return not {*named}.isdisjoint(problem.groups)
        return True

    @cached
    def problems(self) -> list[Problem]:
        view, arrivals, labelled = self.view, of_all(self.view), self.all_panes[self._labelled > 0]
        found = [*labels_stopped(view, self.all_panes, self.columns, arrivals), *self._predictions_stopped()]
        found += [*checks.future_rows(view), *checks.rows_expired(view)]
        found += [*checks.labels_unmatched(view, arrivals), *checks.conflicts(view, arrivals)]
        found += checks.rows_omitted(view, self.all_panes, self.columns)
        if len(labelled):
            last_day = self.coverage(int(labelled[-1]), max(DAY // self.spec.step, 1))
            found += checks.labels_one_sided(view, arrivals, last_day.share)
        return [*found, *checks.upkeep_failing(view)]

    @cached
    def _pauses(self) -> tuple[int, bool]:
        """The longest time without predictions that is no surprise, and whether weekends come on top of that."""
        before = np.flatnonzero(np.diff(self.all_panes) > 1)
        empty = zip(self.all_panes[before].tolist(), self.all_panes[before + 1].tolist(), strict=True)
        ends = np.array([(self.spec.start(a + 1), self.spec.start(b)) for a, b in empty], np.int64).reshape(-1, 2)
        gaps, weekdays = np.diff(ends).ravel(), np.diff(on_weekdays(ends)).ravel()
        # One weekend off is enough to expect the next. A local weekend may be half a day off that of UTC.
        if rests := bool(np.any((gaps - weekdays >= 1.4 * DAY) & (weekdays < DAY))):
            gaps = np.append(weekdays, [DAY // 2] * 2)
        repeated = int(np.sort(gaps)[-2]) if len(gaps) > 1 else 0  # the longest alone may have been an outage
        return int(self.spec.size + 1.5 * repeated), rests

    def silence(self, start: int | None, end: int) -> int:
        """Return by how much a time without predictions is longer than usual."""
        (usual, rests), ends = self._pauses, np.array([start or 0, end])
        return int(np.diff(on_weekdays(ends) if rests else ends)[0]) - usual

    def _predictions_stopped(self) -> Iterator[Problem]:
        if (newest := self.view.newest_prediction) is not None and self.silence(newest, self.now()) > 0:
            ago = length_text(self.now() - newest)
            reason = f"Predictions have stopped. The newest is from about {moment_text(newest)}, {ago} ago."
            yield Problem("predictions_stopped", reason)
