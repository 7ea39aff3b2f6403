"""Conditions on a metric that fire only when its interval rules out chance."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..compose.collection import Collection
from ..compose.group_by import GroupBy
from ..compose.rolling import Rolling
from ..compose.window import Window
from ..core.accumulator import Accumulator
from ..core.directions import direction
from ..core.result import Better
from ..errors import InputError
from ..inputs.settings import real, whole
from .monitor import Monitor


@dataclass(frozen=True)
class Verdict:
    """True if the alert fired. `groups` holds the keys of those at fault."""

    fired: bool
    reason: str
    groups: tuple[Any, ...] = ()

    def __bool__(self) -> bool:
        return self.fired

    def __str__(self) -> str:
        return self.reason


class _Estimate(NamedTuple):
    value: float
    low: float
    high: float
    better: Callable[[], Better] = lambda: "higher"  # asked only to compare with a reference

    def __str__(self) -> str:
        return f"{self.value:.4g}" + (f" ({self.low:.4g} to {self.high:.4g})" if self.low < self.high else "")

    def badness(self, better: Better) -> "_Estimate":
        """On a scale where more is worse."""
        value, low, high, _ = self
        if better == "nearer zero":
            return _Estimate(abs(value), max(low, -high, 0.0), max(high, -low))
        return self if better == "lower" else _Estimate(-value, -high, -low)


class Alert:
    """Fires if `key` is `below` or `above` a bound, or worse than in `reference`, by more than `tolerance`.

    >>> from streammetrics import ConfusionMatrix
    >>> print(Alert("accuracy", below=0.9).check(ConfusionMatrix().update([0, 1] * 50, [1] * 100)))
    accuracy is 0.5 (0.3753 to 0.6247), below 0.9.
    """

    def __init__(
        self,
        key: str,
        *,
        below: float | None = None,
        above: float | None = None,
        reference: Accumulator | float | None = None,
        tolerance: float = 0.0,
        level: float = 0.99,
        min_rows: int = 30,
    ) -> None:
        if not isinstance(key, str):
            raise InputError(f'must be a key of compute(), such as "accuracy", not {key!r}.', "key")
        if below is None and above is None and reference is None:
            raise InputError("An Alert needs below=, above= or reference=.")
        if real("level", level, 0, 1) in (0, 1):
            raise InputError("must lie between 0 and 1, such as 0.99.", "level")
        self._key, self._level, self._min_rows = key, float(level), whole("min_rows", min_rows, 0, 2**62)
        self._below = -math.inf if below is None else real("below", below)
        self._above = math.inf if above is None else real("above", above)
        if self._below > self._above:
            raise InputError(f"below={below} is over above={above}, so every value would fire. Swap them.")
        self._tolerance = real("tolerance", tolerance, 0)
        self._reference: Any = None
        if isinstance(reference, Accumulator | Rolling | Monitor):
            self._reference = current(reference)
            if math.isnan(_estimate(self._reference, key, self._level).value):
                raise InputError(f"has no {key}: it is empty, or has one class. Give it more rows.", "reference")
        elif reference is not None:
            self._reference = real("reference", reference)

    def check(self, accumulator: Accumulator | Rolling | Monitor) -> Verdict:
        """Judge an accumulator, or the current window of a Window, Rolling or Monitor."""
        overall, key = _narrowed(current(accumulator), self._key)
        groups = {}
        if isinstance(overall, GroupBy):
            keys = overall._template.compute()
            if key in keys:
                groups, overall = {name: overall[name] for name in overall}, overall.total()
            elif any(key.endswith(f"/{known}") for known in keys):  # of one group, which may have no rows
                members = overall._prefixed().items()
                found = [(member, k) for prefix, member in members for k in keys if prefix + k == key]
                if not found:
                    return Verdict(False, f"{key} has no rows.")
                overall, key = found[0]
        _estimate(overall, key, self._level)  # a wrong key is an error even while there are no rows
        if doubt := self._doubt(overall, key):
            return Verdict(False, f"{self._key} {doubt}.")

        groups = {name: member for name, member in groups.items() if not self._doubt(member, key)}
        level = 1 - (1 - self._level) / (len(groups) + 1)  # Bonferroni, over the groups and their total
        faults = {
            name: fault
            for name, member in groups.items()
            if (fault := self._fault(_estimate(member, key, level), self._baseline(level, name)))
        }
        reasons = [f"In group {name!r}, {fault}" for name, fault in faults.items()]
        estimate = _estimate(overall, key, level)
        if fault := self._fault(estimate, self._baseline(level)):
            reasons.insert(0, fault)
        quiet = f"{self._key} is {estimate}, which gives no cause for alarm."
        return Verdict(bool(reasons), " ".join(reasons) or quiet, tuple(faults))

    def _doubt(self, accumulator: Accumulator, key: str) -> str:
        """Why there is nothing to judge, if that is so."""
        if (rows := accumulator._overall().count) < max(self._min_rows, 1):
            return f"has too few rows to judge ({rows:,})"
        if not (result := accumulator._result(key)).is_defined():
            return "is undefined for these rows"
        return result.doubt() if result.doubt else ""

    def _baseline(self, level: float, *group: Any) -> _Estimate | None:
        """The reference, or its own group of this key if it has one."""
        reference = self._reference
        if not isinstance(reference, Accumulator):
            return None if reference is None else _Estimate(reference, reference, reference)
        reference, key = _narrowed(reference, self._key)
        if group and isinstance(reference, GroupBy) and group[0] in reference:
            reference = reference[group[0]]
        return _estimate(reference, key, level)

    def _fault(self, estimate: _Estimate, baseline: _Estimate | None) -> str:
        found, margin = f"{self._key} is {estimate},", f" by over {self._tolerance:g}" * bool(self._tolerance)
        low = estimate.value if estimate.value == math.inf else estimate.low  # an infinite loss has no interval
        if estimate.high < self._below - self._tolerance:
            return f"{found} below {self._below:g}{margin}."
        if low > self._above + self._tolerance:
            return f"{found} above {self._above:g}{margin}."
        if baseline is not None:
            # Both are uncertain, so their margins add in quadrature, as in Newcombe's interval.
            now, then = estimate.badness(estimate.better()), baseline.badness(estimate.better())
            chance = 0 if low == math.inf else math.hypot(now.value - now.low, then.high - then.value)
            if now.value - then.value - chance > self._tolerance:
                return f"{found} worse than the reference's {baseline}{margin}."
        return ""

    def __repr__(self) -> str:
        bounds = [f"{self._key}<{self._below:g}"] * (self._below > -math.inf)
        bounds += [f"{self._key}>{self._above:g}"] * (self._above < math.inf)
        bounds += [f"{self._key} worse than its reference"] * (self._reference is not None)
        return f"<Alert({' or '.join(bounds)})>"


def current(source: Any) -> Any:
    """A private copy, so that all reads are of the same rows."""
    if isinstance(source, Monitor):
        return source._current()[0]
    if not isinstance(source, Accumulator | Rolling):
        raise InputError(f"Expected an accumulator or a Monitor, not a {type(source).__name__}.")
    return source.current() if isinstance(source, Window | Rolling) else source.copy()


def _narrowed(accumulator: Any, key: str) -> tuple[Any, str]:
    """The member of a collection that has the key, so that its groups are judged if it has any."""
    while isinstance(accumulator, Collection) and (owner := accumulator._member_with(key)):
        member, inner = current(owner[0]), owner[1]
        if not isinstance(member, Collection | GroupBy):
            break
        accumulator, key = member, inner
    return accumulator, key


def _estimate(accumulator: Accumulator, key: str, level: float) -> _Estimate:
    low, high = accumulator.interval(key, level)
    result = accumulator._result(key)
    return _Estimate(result.value(), low, high, lambda: direction(accumulator, key, result))
