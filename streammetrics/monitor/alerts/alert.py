"""Conditions on a metric that fire only when chance is ruled out."""

import datetime as dt
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...compose.rolling import Rolling
from ...compose.window import Duration, Window
from ...core.accumulator import Accumulator
from ...core.result import Better
from ...core.showing import checked_level
from ...errors import InputError
from ...inputs.keys.times import duration, duration_text
from ...inputs.settings import check_float
from ...internal import with_state
from ...stats.detectors import change_point, onset_of_alarm
from ..monitor import Monitor
from .evidence import HORIZON, Steps, steps_by_group
from .health import moment_text
from .parts import WHOLE, Parts, current, doubt_of, order_of, part_of, parts_of, result_of
from .rule import Rule
from .timeline import Timeline
from .verdict import Fault, Judgement, Verdict

__all__ = ["Alert", "Verdict"]  # pickles of a Verdict name this module

_FILLING = 20  # times the evidence is asked of a pane that may still change, or the alert would flicker


class _Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.4g}" + (f" ({self.low:.4g} to {self.high:.4g})" if self.low < self.high else "")

    def badness(self, better: Better) -> "_Estimate":
        """On a scale where more is worse."""
        value, low, high = self
        if better == "nearer zero":
            return _Estimate(abs(value), max(low, -high, 0.0), max(high, -low))
        return self if better == "lower" else _Estimate(-value, -high, -low)


class Breach(NamedTuple):
    """One way to be at fault."""

    sign: int  # 1 for too high, -1 for too low
    bound: float  # with the tolerance
    words: str


class Alert(Rule):
    """Fires if `key` is `below` or `above` a bound, or worse than in `reference`, by more than `tolerance`.

    It judges one window by its interval. With `false_alarm_every` it adds up the evidence of all panes instead, and
    may be checked at any rate.

    >>> from streammetrics import ConfusionMatrix
    >>> print(Alert("accuracy", below=0.9).check(ConfusionMatrix().update([0, 1] * 50, [1] * 100)))
    accuracy is 0.5 (0.3753 to 0.6247), below 0.9.
    """

    _false_alarm_every: int | None = None  # older pickles lack it

    def __init__(
        self,
        key: str,
        *,
        below: float | None = None,
        above: float | None = None,
        reference: Accumulator | Rolling | Monitor | float | None = None,
        tolerance: float = 0.0,
        level: float = 0.99,
        min_rows: int = 30,
        lag: Duration | None = None,
        false_alarm_every: Duration | None = None,
    ) -> None:
        if not isinstance(key, str):
            raise InputError(f'must be a key of compute(), such as "accuracy", not {key!r}.', "key")
        if below is None and above is None and reference is None:
            raise InputError("An Alert needs below=, above= or reference=.")
        super().__init__(min_rows, lag)
        self._key, self._level = key, checked_level(level)
        self._below = -math.inf if below is None else check_float("below", below)
        self._above = math.inf if above is None else check_float("above", above)
        if self._below > self._above:
            raise InputError(f"below={below} is over above={above}, so every value would fire. Swap them.")
        self._tolerance = check_float("tolerance", tolerance, 0)
        if false_alarm_every is not None:
            self._false_alarm_every = duration("false_alarm_every", false_alarm_every)
        self._reference: Any = None
        if isinstance(reference, Accumulator | Rolling | Monitor):
            kept = reference.snapshot() if isinstance(reference, Monitor) else reference
            self._reference = kept.total() if isinstance(kept, Window) else current(kept)
            parts = self._reference_parts()
            assert parts is not None
            if math.isnan(_estimate(parts.members[WHOLE], parts.key, self._level).value):
                raise InputError(f"has no {key}: it is empty, or has one class. Give it more rows.", "reference")
        elif reference is not None:
            self._reference = check_float("reference", reference)

    def _setting_that_needs_panes(self) -> str:
        return "false_alarm_every" if self._false_alarm_every else super()._setting_that_needs_panes()

    # Bounds

    def _reference_parts(self) -> Parts | None:
        return parts_of(self._reference, self._key, Window.total) if isinstance(self._reference, Accumulator) else None

    def _baseline(self, reference: Parts | None, group: Any, level: float) -> _Estimate | None:
        """The reference's own group of this key, if it has one with a value. Otherwise all of it."""
        if reference is None:
            return None if self._reference is None else _Estimate(*[self._reference] * 3)
        own = result_of(reference.members[group], reference.key) if group in reference.members else None
        is_usable = own is not None and own.is_defined() and own.interval_at(level) is not None
        return _estimate(reference.members[group if is_usable else WHOLE], reference.key, level)

    def _better(self, parts: Parts) -> Better:
        result = result_of(parts.members[WHOLE], parts.key)
        if self._reference is None:
            return result.better or "neither"
        if result.better is None and (reference := self._reference_parts()) is not None:
            result = result_of(reference.members[WHOLE], reference.key)
        return result.direction(self._key, 'Give the alert below= or above=, or a Mean better="higher" or "lower".')

    def _sides(self, baseline: _Estimate | None, better: Better) -> list[Breach]:
        """The fixed bounds, then those at the bad end of the reference's interval."""
        tolerance, margin = self._tolerance, f" by over {self._tolerance:g}" if self._tolerance else ""
        sides = []
        if self._below > -math.inf:
            sides.append(Breach(-1, self._below - tolerance, f"below {self._below:g}{margin}"))
        if self._above < math.inf:
            sides.append(Breach(1, self._above + tolerance, f"above {self._above:g}{margin}"))
        if baseline is not None:
            worst, words = baseline.badness(better).high + tolerance, f"worse than the reference's {baseline}{margin}"
            signs = (1, -1) if better == "nearer zero" else (1,) if better == "lower" else (-1,)
            sides += [Breach(sign, sign * worst, words) for sign in signs]
        return sides

    def _bounds(self, parts: Parts, group: Any) -> list[Breach]:
        return self._sides(self._baseline(self._reference_parts(), group, self._level), self._better(parts))

    # One window

    def _judge(self, accumulator: Any) -> Judgement:
        parts = parts_of(accumulator, self._key)
        key, whole = parts.key, parts.members[WHOLE]
        self._check_key(parts)
        if doubt := self._doubt(whole, key):
            return Judgement([], f"{self._key} {doubt}.", known=False)

        members = {group: member for group, member in parts.members.items() if not self._doubt(member, key)}
        level = 1 - (1 - self._level) / len(members)  # Bonferroni, over the groups and their total
        estimates = {group: _estimate(member, key, level) for group, member in members.items()}
        reference, better, faults = self._reference_parts(), self._better(parts), []
        for group, estimate in estimates.items():
            if side := self._crossed(estimate, self._baseline(reference, group, level), better):
                reason = f"{self._key} is {estimate}, {side.words}."
                faults.append(Fault(group, reason, estimate.value, members[group].count, side.bound, side.sign))
        return Judgement(faults, f"{self._key} is {estimates[WHOLE]}")

    def _check_key(self, parts: Parts) -> None:
        """A wrong key, or one with no interval, is an error even while there are no rows."""
        result = result_of(parts.members[WHOLE], parts.key)
        if not (result.doubt and result.doubt()):
            _estimate(parts.members[WHOLE], parts.key, self._level)

    def _doubt(self, accumulator: Accumulator, key: str) -> str:
        """Why there is nothing to judge, if that is so."""
        result = result_of(accumulator, key)
        if accumulator.count < max(self._min_rows, 1):
            return f"has too few rows to judge ({accumulator.count:,})"
        return doubt_of(result)

    def _crossed(self, estimate: _Estimate, baseline: _Estimate | None, better: Better) -> Breach | None:
        low = estimate.value if estimate.value == math.inf else estimate.low  # an infinite loss has no interval
        fixed = self._sides(None, better)
        for side in fixed:
            if low > side.bound if side.sign > 0 else estimate.high < side.bound:
                return side
        if baseline is not None:
            # Both are uncertain, so their margins add in quadrature, as in Newcombe's interval.
            now, then = estimate.badness(better), baseline.badness(better)
            chance = 0 if low == math.inf else math.hypot(now.value - now.low, then.high - then.value)
            if now.value - then.value - chance > self._tolerance:
                return max(self._sides(baseline, better)[len(fixed) :], key=lambda side: side.sign * estimate.value)
        return None

    def _since(self, timeline: Timeline, last: int, fault: Fault) -> dt.datetime:
        """It looks further back only while the trouble seems to fill most of what it has read."""
        panes, most = [pane for pane in timeline.rows() if pane <= last], 32
        start = max([last - timeline.spec.width + 1, *panes[:1]])  # in case no pane has a value of its own
        memo = self._memos[f"values of {fault.group!r}"]
        while panes:
            states = timeline.states(panes[-most:][0], last)
            wanted = {(fault.group, pane): state for pane, state in states.items()}
            values = memo.recall(wanted, partial(self._value, timeline.template, states))
            own = [(pane, *value) for pane, value in zip(states, values, strict=True) if value]
            if own:
                numbers, rows, series = map(np.array, zip(*own, strict=True))
                start = int(numbers[change_point(rows, fault.sign * (series - fault.bound))])
            if most >= min(len(panes), HORIZON) or start > panes[-most // 2]:
                break
            most *= 2
        return timeline.spec.start_of(start)

    def _value(self, template: Accumulator, states: dict[int, Any], task: tuple[Any, int]) -> tuple[int, float] | None:
        """The rows and the value of a group in a pane, if it has a value there."""
        group, pane = task
        key, member = part_of(with_state(template, states[pane]), self._key, group)
        if member is None or not member.count or doubt_of(result := result_of(member, key)):
            return None
        return member.count, result.value()

    # Evidence that adds up

    def _over_time(self, timeline: Timeline) -> Judgement:
        if self._false_alarm_every is None:
            return super()._over_time(timeline)
        if self._false_alarm_every <= timeline.spec.step:
            step = duration_text(timeline.spec.step)
            raise InputError(f'must be well over the step of {step}, as in "30d".', "false_alarm_every")
        last, doubt, may_be_filling = timeline.panes_to_judge(self._lag)
        panes = [] if last is None else [pane for pane in timeline.rows() if pane <= last][-HORIZON:]
        states = timeline.states(panes[0], panes[-1]) if panes else {}
        if last is None or not states:
            return self._judge(timeline.template.empty()).doubted(doubt)

        latest = parts_of(with_state(timeline.template, states[max(states)]), self._key)
        self._check_key(latest)
        steps = steps_by_group(timeline.template, states, self._key, self._memos)
        steps = {group: own for group, own in steps.items() if own.rows.sum() >= self._min_rows}
        reference, better = self._reference_parts(), self._better(latest)
        sides = {group: self._sides(self._baseline(reference, group, self._level), better) for group in steps}
        # The budget is shared by all that could raise a false alarm.
        budget = self._false_alarm_every / timeline.spec.step * sum(map(len, sides.values()))
        faults = []
        for group in sorted(steps, key=order_of):
            budgets = np.where(may_be_filling & (steps[group].lasts == last), _FILLING * budget, budget)
            if fault := self._standing_fault(timeline, group, steps[group], sides[group], budgets):
                faults.append(fault)
        found = self._summary(steps.get(WHOLE), last, timeline.spec.width)
        found = found._replace(faults=faults, window=timeline.period(panes[0], panes[-1]))
        return found.doubted(doubt)

    def _standing_fault(
        self, timeline: Timeline, group: Any, steps: Steps, sides: list[Breach], budgets: Any
    ) -> Fault | None:
        for sign, bound, words in sides:
            if not math.isfinite(bound):  # a reference of too few rows rules nothing out
                continue
            if (onset := onset_of_alarm(steps.evidence(sign, bound), steps.spans, budgets)) is not None:
                rows, since = steps.rows[onset:], timeline.spec.start_of(int(steps.firsts[onset]))
                value = float(np.average(steps.values[onset:], weights=rows))
                if rows.sum() >= self._min_rows:
                    reason = f"{self._key} has been {words} since {moment_text(since)}, at {value:.4g} on average."
                    return Fault(group, reason, value, round(rows.sum()), bound, sign, since)
        return None

    def _summary(self, steps: Steps | None, last: int, width: int) -> Judgement:
        if steps is None:
            return Judgement([], f"{self._key} has too few rows to judge, or is undefined for them.", known=False)
        pace = 2 * int((steps.lasts - steps.firsts + 1)[-8:].max())
        if last - steps.lasts[-1] > max(width, pace):
            return Judgement([], f"{self._key} has had too few rows to judge of late.", known=False)
        recent = steps.lasts > steps.lasts[-1] - width
        value = np.average(steps.values[recent], weights=steps.rows[recent])
        return Judgement([], f"{self._key} is {value:.4g} of late")

    def _name(self) -> str:
        bounds = [f"{self._key}<{self._below:g}"] if self._below > -math.inf else []
        bounds += [f"{self._key}>{self._above:g}"] if self._above < math.inf else []
        bounds += [f"{self._key} worse than its reference"] if self._reference is not None else []
        return " or ".join(bounds)

    def __repr__(self) -> str:
        return f"<Alert({self._name()})>"


def _estimate(accumulator: Accumulator, key: str, level: float) -> _Estimate:
    result = result_of(accumulator, key)
    low, high = result.interval_at(level) or accumulator.interval(key, level)  # which says why there is none
    return _Estimate(result.value(), low, high)
