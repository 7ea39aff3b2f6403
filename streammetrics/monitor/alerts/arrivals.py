"""Whether labels have stopped, going by when they arrive and not by the delay of the slowest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...inputs.arrays.column import Array
from ...inputs.keys.times import SECOND
from ...state.segments import edges_of
from ..reading.view import View

DAY = 86_400 * SECOND
LEAST_DUE = 20  # labels. Chance leaves them all out once in 500 million times

_WEEK = 7 * DAY
_SATURDAY = 2 * DAY  # the first, since 1970 began on a Thursday
_PATIENCE = 1.5  # times the usual pause
_LEAST_LABELS = 10  # that show which share of predictions get one, and how soon


class Arrivals(NamedTuple):
    """What was logged for one group or for all, by slot of the clock. Times are in microseconds."""

    slot: int
    starts: Array  # of the slots, oldest first
    predictions: Array
    labels: Array
    times: Array  # of the last label, in each slot that has any
    delays: Array  # the upper edges of a histogram
    delay_counts: Array

    def delay_quantile(self, share: float) -> int:
        totals = self.delay_counts.cumsum()
        return int(self.delays[totals.searchsorted(share * totals[-1])]) if len(totals) else 0

    def _come_within(self, lengths: Array) -> Array:
        """Return the share of labels whose delay is at most each of these."""
        shares = np.append(0, self.delay_counts.cumsum()) / max(self.delay_counts.sum(), 1)
        return np.asarray(shares[self.delays.searchsorted(lengths, "right")])

    def due(self, now: int) -> float:
        """Return how many labels should have come since the last one did. It errs low by about a slot's."""
        if (labels := self.labels.sum()) < _LEAST_LABELS:
            return 0.0
        then, by_now = self._come_within(self.times[-1] - self.starts), self._come_within(now - self.starts - self.slot)
        share = min(labels / (self.predictions @ then + 1), 1)
        return float(min(share * self.predictions @ np.maximum(by_now - then, 0), self.predictions.sum() - labels))

    def is_late(self, now: int) -> bool:
        """Whether the silence up to now is longer than the pauses that have happened before."""
        return bool(len(self.times)) and self._silence_over_pause(now)[0]

    def complete_until(self, now: int) -> int:
        """Return now, or the time of the last batch if labels come in batches and the next is not yet late."""
        is_over, pause = self._silence_over_pause(now) if len(self.times) else (True, 0)
        return int(self.times[-1]) if not is_over and pause > 2 * self.slot else now

    def _silence_over_pause(self, now: int) -> tuple[bool, int]:
        """Return whether the silence is longer than the usual pause allows, and that pause."""
        times = np.append(self.times, now)
        gaps, weekdays = np.diff(times), np.diff(on_weekdays(times))
        pause = self._usual_pause(gaps[:-1])
        # Labels that pause at night may pause for the weekend too, unless a weekend has shown that they do not.
        works_weekends = np.any((self.times - _SATURDAY - DAY // 2) % _WEEK < DAY)
        if not works_weekends and (pause >= DAY // 2 or (gaps - weekdays)[:-1].sum() >= DAY):
            # A local weekend may be half a day off that of UTC.
            gaps, pause = weekdays, max(self._usual_pause(weekdays[:-1]), DAY // 2)
        return bool(gaps[-1] > _PATIENCE * pause + self.slot), pause

    def _usual_pause(self, gaps: Array) -> int:
        """The longest gap alone may have been an outage, so it counts only until it has had time to recur."""
        if len(gaps) < 2:  # after the first of some late batches, the next may well be a day away
            return int(max(gaps.max(initial=self.slot), DAY if self.delay_quantile(0.99) > self.slot else 0))
        longest = int(gaps.argmax())
        is_recent = self.times[-1] - self.times[longest + 1] < max(DAY, gaps[longest])
        return int(gaps[longest] if is_recent else np.sort(gaps)[-2])


def on_weekdays(times: Array) -> Array:
    """Return these times on a clock that stands still on Saturdays and Sundays."""
    weeks, within = np.divmod(times - _SATURDAY, _WEEK)
    return np.asarray(weeks * 5 * DAY + np.maximum(within - 2 * DAY, 0))


def _arrivals(view: View, own: Any, own_delays: Any) -> Arrivals:
    activity, delays = view.activity, view.delays
    slots, places = np.unique(activity.key[own], return_inverse=True)
    times = np.zeros(len(slots), np.int64)
    np.maximum.at(times, places, activity.last_label[own])
    predictions, labels = (np.bincount(places, counts[own]) for counts in (activity.predictions, activity.labels))
    counts = np.bincount(delays.key[own_delays], delays.labels[own_delays])
    edges = (2 ** ((np.arange(len(counts)) + 1) / 4) - 1) * SECOND
    return Arrivals(view.slot, slots * view.slot, predictions, labels, times[times > 0], edges, counts)


def of_all(view: View) -> Arrivals:
    return _arrivals(view, slice(None), slice(None))


def of_groups(view: View) -> Iterator[tuple[Any, Arrivals]]:
    """Give those of the groups that lack enough labels for these to have stopped."""
    activity, delays = view.activity, view.delays
    lacking = np.bincount(activity.group, activity.predictions - activity.labels) >= LEAST_DUE
    own, own_delays = _entries(activity), dict(zip(delays.groups, _entries(delays), strict=True))
    for at in np.flatnonzero(lacking).tolist():
        group = activity.groups[at]
        yield group, _arrivals(view, own[at], own_delays.get(group, slice(0)))


def _entries(counts: Any) -> list[Array]:
    stops = edges_of(counts.group, len(counts.groups))[1:]
    return np.split(counts.group.argsort(kind="stable"), stops)[:-1] if len(counts.groups) else []
