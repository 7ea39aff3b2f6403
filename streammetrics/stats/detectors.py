"""Change detectors that may be read at any time. docs/alerts.md gives the reasoning.

Evidence is an array of (steps, guesses): the log of each step's likelihood ratio, for each guess at the size of
the change. While nothing has changed, a ratio's mean is at most 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..inputs.arrays.column import Array

_ODDS_SHIFTS = 2.0 ** np.arange(-5, 2) * math.log(2)
_MEAN_SHIFTS = 2.0 ** np.arange(-7, 0)  # in standard deviations of one row
_LEAST_EVIDENCE = 2.0  # or with few rows and a short budget, the mere passing of time would raise an alarm
_RECOVERY = math.log(1000)


def of_bounded(rows: Array, losses: Array, tolerated: float) -> Array:
    """Evidence that the mean of a loss in [0, 1] is over `tolerated`, from each step's rows and mean loss."""
    penalty = np.log1p(min(max(tolerated, 0.0), 1.0) * np.expm1(_ODDS_SHIFTS))
    return np.asarray(rows[:, None] * (losses[:, None] * _ODDS_SHIFTS - penalty))


def of_gaussian(rows: Array, excess: Array, spread: float) -> Array:
    """Evidence that a mean is over 0, from each step's rows and mean. `spread` is one row's standard deviation."""
    limit = 10 * max(spread, 1e-150)  # so that an infinite loss does not swamp all later steps
    standard = 10 * np.clip(excess, -limit, limit) / limit
    return np.asarray(rows[:, None] * (standard[:, None] * _MEAN_SHIFTS - _MEAN_SHIFTS**2 / 2))


class Alarm(NamedTuple):
    """The steps at which the change most likely began, and at which the alarm was raised and was cleared."""

    onset: int
    raised: int
    cleared: int | None = None


def alarms(evidence: Array, spans: Array, budgets: Array) -> list[Alarm]:
    """Return every alarm that a reader after each step would have seen.

    One is raised when the mixture Shiryaev-Roberts statistic reaches that step's budget, which is the least mean time
    to a false alarm in the units of `spans`. It clears when the steps since the peak of the evidence are 1,000 times
    likelier without the change than with it, and the detector then starts afresh from that peak.
    """
    totals = np.concatenate([np.zeros((1, evidence.shape[1])), evidence.cumsum(0)])
    credits, thresholds = np.log(spans), np.log(budgets * evidence.shape[1])
    found: list[Alarm] = []
    start, last_cleared = 0, -1
    while alarm := _next_alarm(totals, credits, thresholds, start):
        peak, cleared = _next_recovery(totals, alarm) or (len(evidence), None)
        onset, raised = _likeliest_start(totals, start, peak), alarm.raised
        if onset <= last_cleared:  # the trouble has only lessened, and still dates from the same step
            onset = found[-1].onset
        if raised <= last_cleared:
            raised = found.pop().raised
        if cleared is None:
            return [*found, Alarm(onset, raised)]
        start, last_cleared = peak, max(last_cleared, cleared)
        found.append(Alarm(onset, raised, last_cleared))
    return found


def onset_of_alarm(evidence: Array, spans: Array, budgets: Array) -> int | None:
    """Return the step at which the alarm began that stands after the last step, if one does."""
    totals = evidence.cumsum(0)
    strongest = (totals - np.minimum(np.minimum.accumulate(totals), 0)).max(initial=0)
    if strongest <= _LEAST_EVIDENCE or strongest + np.log(spans.sum()) < np.log(budgets.min()):
        return None  # as for most groups, the statistic cannot have reached its budget
    return next((alarm.onset for alarm in alarms(evidence, spans, budgets) if alarm.cleared is None), None)


def _next_alarm(totals: Array, credits: Array, thresholds: Array, start: int) -> Alarm | None:
    def crossings(stop: int) -> Array:
        before, after = totals[start:stop], totals[start + 1 : stop + 1]
        statistic = after + np.logaddexp.accumulate(credits[start:stop, None] - before)
        strongest = (after - np.minimum.accumulate(before)).max(1)
        return np.asarray((np.logaddexp.reduce(statistic, 1) >= thresholds[start:stop]) & (strongest > _LEAST_EVIDENCE))

    raised = _first(crossings, start, len(credits))
    return None if raised is None else Alarm(_likeliest_start(totals, start, raised + 1), raised)


def _likeliest_start(totals: Array, start: int, stop: int) -> int:
    """Return the start of the stretch of steps, within these, that has the highest likelihood ratio."""
    before = totals[start:stop]
    gains = totals[start + 1 : stop + 1] - np.minimum.accumulate(before)
    end, guess = np.unravel_index(gains.argmax(), gains.shape)
    return start + int(before[: end + 1, guess].argmin())


def _next_recovery(totals: Array, alarm: Alarm) -> tuple[int, int] | None:
    """Return the step after the peak of the evidence, and the step at which the alarm clears."""

    def gains(stop: int) -> Array:
        return np.asarray(totals[alarm.raised + 1 : stop + 1] - totals[alarm.onset])

    def recovered(stop: int) -> Array:
        peaks = np.maximum.accumulate(gains(stop))
        return np.asarray((peaks - gains(stop))[np.arange(len(peaks)), peaks.argmax(1)] >= _RECOVERY)

    if (cleared := _first(recovered, alarm.raised, len(totals) - 1)) is None:
        return None
    return alarm.raised + 1 + int(gains(cleared + 1).max(1).argmax()), cleared


def _first(flags: Callable[[int], Array], start: int, end: int) -> int | None:
    """Return the first step that `flags(stop)` marks. It looks a short way first, so that many alarms cost little."""
    stop = start
    while stop < end:
        stop = min(start + max(64, 8 * (stop - start)), end)
        if (marked := flags(stop)).any():
            return start + int(marked.argmax())
    return None


def change_point(rows: Array, excess: Array) -> int:
    """Return the step from which a mean has most likely been over 0, whatever the size of the change."""
    excess = np.clip(excess, -1e100, 1e100)
    totals, sizes = (rows * excess)[::-1].cumsum(), rows[::-1].cumsum()
    return len(rows) - 1 - int((totals / np.sqrt(sizes)).argmax())
