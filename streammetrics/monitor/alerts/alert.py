"""Conditions on a metric that fire only when chance is ruled out."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compose.rolling import Rolling
from ...compose.window import Duration, Window
from ...core.accumulator import Accumulator
from ...core.result import Better
from ...core.showing import checked_level
from ...core.spec import Spec
from ...errors import InputError
from ...inputs.arrays.column import Array
from ...inputs.keys.times import duration, duration_text
from ...inputs.settings import check_float
from ...stats.detectors import change_point, onset_of_alarm
from ...stats.intervals import normal_quantile
from ...threads import cached
from ..monitor import Monitor
from .evidence import Steps, steps_by_group, values_of, without_doubtful
from .parts import WHOLE, Parts, current, doubt_of, order_of, parts_of
from .rule import Rule
from .spans import SpanReader
from .verdict import Fault, Judgement, Verdict
from .words import moment_text

__all__ = ["Alert", "Verdict"]  # pickles of a Verdict name this module

_FILLING = 20  # times the evidence is asked of a pane that may still change, or the alert would flicker
_ERROR_LEVEL = 0.95  # of the interval that a standard error is read from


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
            assert self._reference_parts is not None
            if math.isnan(_estimate(self._reference_parts, 0, self._level).value):
                raise InputError(f"has no {key}: it is empty, or has one class. Give it more rows.", "reference")
        elif reference is not None:
            self._reference = check_float("reference", reference)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_reference_parts"}

    def _setting_that_needs_panes(self) -> str:
        return "false_alarm_every" if self._false_alarm_every else super()._setting_that_needs_panes()

    # Bounds

    @cached
    def _reference_parts(self) -> Parts | None:
        is_state = isinstance(self._reference, Accumulator)
        return parts_of(self._reference, self._key, all_panes=True) if is_state else None

    def _baseline(self, group: Any, level: float) -> _Estimate | None:
        """Return the reference's own group of this key, if it has one with a value. Otherwise all of it."""
        if (reference := self._reference_parts) is None:
            return None if self._reference is None else _Estimate(*[self._reference] * 3)
        own = reference.result(cell := reference.cells.get(group, 0))
        return _estimate(reference, cell if own.is_defined() and own.interval_at(level) is not None else 0, level)

    def _better(self, parts: Parts) -> Better:
        result = parts.results
        if self._reference is None:
            return result.better or "neither"
        if result.better is None and self._reference_parts is not None:
            result = self._reference_parts.results
        return result.direction(self._key, 'Give the alert below= or above=, or a Mean better="higher" or "lower".')

    def _sides(self, baseline: _Estimate | None, better: Better) -> list[Breach]:
        """Return the fixed bounds, then those at the bad end of the reference's interval."""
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
        return self._sides(self._baseline(group, self._level), self._better(parts))

    # One window

    def _key_in(self, spec: Spec) -> str:
        return self._key

    def _doubts(self, parts: Parts) -> list[str]:
        first = parts.result(0)
        if not (first.doubt and first.doubt()):
            _estimate(parts, 0, self._level)  # a key with no interval is an error even while there are no rows
        doubts = []
        for cell, (rows, value) in enumerate(zip(parts.rows.tolist(), parts.values.tolist(), strict=True)):
            if rows < max(self._min_rows, 1):
                doubts.append(f"has too few rows to judge ({rows:,})")
            else:
                doubts.append(doubt_of(parts.result(cell)) if first.doubt or math.isnan(value) else "")
        return [doubt and f"{self._key} {doubt}." for doubt in doubts]

    def _faults(self, parts: Parts, checks: float) -> tuple[list[Fault], str]:
        level = 1 - (1 / checks if checks else 1 - self._level) / len(parts)  # Bonferroni, over all cells
        better, faults = self._better(parts), []
        for cell, value in enumerate(parts.values.tolist()):
            # An interval is dear, and cannot be past a bound that its value is within.
            if self._reference is None and self._below <= value <= self._above:
                continue
            group, estimate = parts.group_at(cell), _estimate(parts, cell, level)
            if side := self._crossed(estimate, self._baseline(group, level), better):
                reason = f"{self._key} is {estimate}, {side.words}."
                faults.append(Fault(group, reason, estimate.value, int(parts.rows[cell]), side.bound, side.sign))
        return faults, f"{self._key} is {_estimate(parts, 0, level)}"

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

    # Where and since when

    def _values(self, parts: Parts) -> list[float]:
        return values_of(parts)

    def _onset(self, rows: Array, excess: Array) -> int:
        return change_point(rows, excess)

    def _excesses(self, parts: Parts, sign: int) -> tuple[Array, Array]:
        bounds, widths = [], []
        for cell in range(len(parts)):
            own = (sign * side.bound for side in self._bounds(parts, parts.group_at(cell)) if side.sign == sign)
            bounds.append(min(own, default=math.nan))
            result = parts.result(cell)
            interval = None if doubt_of(result) else result.interval_at(_ERROR_LEVEL)
            widths.append(math.nan if interval is None else interval[1] - interval[0])
        with np.errstate(invalid="ignore"):
            return sign * parts.values - bounds, np.array(widths) / 2 / normal_quantile(_ERROR_LEVEL)

    # Evidence that adds up

    def _over_time(self, reader: SpanReader) -> Judgement:
        if self._false_alarm_every is None:
            return super()._over_time(reader)
        timeline = reader.timeline
        if (checks := self._false_alarm_every / timeline.spec.step) <= 1:
            step = duration_text(timeline.spec.step)
            raise InputError(f'must be well over the step of {step}, as in "30d".', "false_alarm_every")
        last, doubt, may_be_filling = timeline.panes_to_judge(self._lag)
        nothing = self._judge_cells(reader.blank, self._doubts(reader.blank))
        if last is None or not (tracks := reader.tracks(timeline.horizon(last), last)):
            return nothing.doubted(doubt)

        steps = {g: own for g, own in steps_by_group(reader, tracks).items() if own.rows.sum() >= self._min_rows}
        sides = {group: self._bounds(reader.blank, group) for group in steps}
        budget, faults = checks * sum(map(len, sides.values())), {}  # shared by all that could raise a false alarm
        for group, own in steps.items():
            filling = last if may_be_filling else None
            fault = self._standing_fault(reader, group, own, sides[group], budget, filling)
            if fault and np.isnan(tracks[group].means).any() and reader.blank.results.doubt:
                own = without_doubtful(reader, group, own)
                fault = self._standing_fault(reader, group, own, sides[group], budget, filling)
            if fault:
                faults[group] = fault

        # Rows that wait for a block to fill are judged by an interval, at a level that keeps within the budget.
        in_use, width = self._in_use(reader, last, tracks), timeline.spec.width
        waiting = {g: own for g, own in in_use.items() if g not in steps or _lags(steps[g], own.panes[-1], width)}
        found = Judgement([], f"{self._key} has had too few rows to judge of late.", known=False)
        if waiting:
            needs = [self._min_rows * times for times in (1, 4, 16)]
            found = self._judge_recent(reader, last, {**waiting, WHOLE: tracks[WHOLE]}, needs, 2 * checks)
            dated = self._dated(reader, last, [f for f in found.faults if f.group in waiting and f.group not in faults])
            faults |= {fault.group: fault for fault in dated}
        if WHOLE in in_use and WHOLE not in waiting:
            recent = steps[WHOLE].only(steps[WHOLE].lasts > steps[WHOLE].lasts[-1] - width)
            summary = f"{self._key} is {np.average(recent.values, weights=recent.rows):.4g} of late"
            found = found._replace(summary=summary, known=True)
        ordered = [faults[group] for group in sorted(faults, key=order_of)]
        found = found._replace(faults=ordered, window=timeline.period(*tracks[WHOLE].panes[[0, -1]].tolist()))
        return self._completed(found, reader, last, in_use).doubted(doubt)

    def _standing_fault(
        self, reader: SpanReader, group: Any, steps: Steps, sides: list[Breach], budget: float, filling: int | None
    ) -> Fault | None:
        budgets = np.where(steps.lasts == filling, _FILLING * budget, budget)
        for sign, bound, words in sides:
            if not math.isfinite(bound):  # a reference of too few rows rules nothing out
                continue
            if (onset := onset_of_alarm(steps.evidence(sign, bound), steps.spans, budgets)) is not None:
                rows, since = steps.rows[onset:], reader.timeline.start_of(first := int(steps.firsts[onset]))
                value = float(np.average(steps.values[onset:], weights=rows))
                if rows.sum() >= self._min_rows:
                    reason = f"{self._key} has been {words} since {moment_text(since)}, at {value:.4g} on average."
                    return Fault(group, reason, value, round(rows.sum()), bound, sign, since, first)
        return None

    def _name(self) -> str:
        bounds = [f"{self._key}<{self._below:g}"] if self._below > -math.inf else []
        bounds += [f"{self._key}>{self._above:g}"] if self._above < math.inf else []
        bounds += [f"{self._key} worse than its reference"] if self._reference is not None else []
        return " or ".join(bounds)

    def __repr__(self) -> str:
        return f"<Alert({self._name()})>"


def _lags(steps: Steps, newest: int, width: int) -> bool:
    """Whether a group's steps stop short of its newest pane by more than a window, or each last longer than one."""
    return bool(newest - steps.lasts[-1] >= width or steps.lasts[-1] - steps.firsts[-1] >= width)


def _estimate(parts: Parts, cell: int, level: float) -> _Estimate:
    result = parts.result(cell)
    if (interval := result.interval_at(level)) is None:
        cause = f": that needs {result.interval_needs}" if result.interval_needs else ""
        fix = "Give it more units" if "unit" in parts.spec.arguments else "Put it in a Jackknife for one"
        raise InputError(f"{parts.key!r} has no sound interval from this state{cause}. {fix}.")
    return _Estimate(result.value(), *interval)
