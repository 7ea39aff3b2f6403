"""What an alert found."""

import datetime as dt
import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from .parts import WHOLE

Status = Literal["firing", "unknown", "ok"]
STATUSES: tuple[Status, ...] = ("firing", "unknown", "ok")  # the most pressing first
Period = tuple[dt.datetime, dt.datetime]

_MOST_REASONS = 10


@dataclass(frozen=True)
class Verdict:
    """True only if the alert is firing. `groups` holds the keys of those at fault.

    `window` is the start and end of what was judged, and `since` is when the trouble most likely began. Both are in
    UTC, and None where they do not apply.
    """

    fired: bool
    reason: str
    groups: tuple[Any, ...] = ()
    status: Status = "ok"
    window: Period | None = None
    since: dt.datetime | None = None

    def __post_init__(self) -> None:
        if self.fired:
            object.__setattr__(self, "status", "firing")

    def __bool__(self) -> bool:
        return self.fired

    def __str__(self) -> str:
        return self.reason


class Fault(NamedTuple):
    """One group, or the whole, on the wrong side of a bound."""

    group: Any
    reason: str
    value: float
    rows: int
    bound: float
    sign: int  # 1 if the value is too high, -1 if it is too low
    since: dt.datetime | None = None

    @property
    def excess(self) -> float:
        return 0.0 if math.isnan(self.value) else self.sign * (self.value - self.bound)


class Judgement(NamedTuple):
    """All that a verdict is made from. The live page shows these."""

    faults: list[Fault]
    summary: str  # what was found, for when it is no fault
    known: bool = True
    window: Period | None = None

    def doubted(self, reason: str) -> "Judgement":
        """For a reason, if one is given, that the window may not stand for the present."""
        if not reason:
            return self
        before = f" When last judged, {self.summary}" if self.window else ""
        return self._replace(summary=reason + before, known=False)

    @property
    def said(self) -> str:
        return f"{self.summary}, which gives no cause for alarm." if self.known else f"{self.summary.rstrip('.')}."

    def verdict(self) -> Verdict:
        if not self.faults:
            return Verdict(False, self.said, (), "ok" if self.known else "unknown", self.window)
        whole = [fault.reason for fault in self.faults if fault.group is WHOLE]
        groups = [fault for fault in self.faults if fault.group is not WHOLE]
        worst = groups if len(groups) <= _MOST_REASONS else sorted(groups, key=lambda fault: -fault.excess)
        reasons = whole + [f"In group {fault.group!r}, {fault.reason}" for fault in worst[:_MOST_REASONS]]
        if len(groups) > _MOST_REASONS:
            reasons.append(f"{len(groups):,} groups are at fault in all.")
        since = min((fault.since for fault in self.faults if fault.since), default=None)
        return Verdict(True, " ".join(reasons), tuple(fault.group for fault in groups), "firing", self.window, since)
