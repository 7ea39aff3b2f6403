"""What an alert found."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...present import label
from .parts import WHOLE
from .words import names_text

Status = Literal["firing", "unknown", "ok"]
STATUSES: tuple[Status, ...] = ("firing", "unknown", "ok")  # the most pressing first
Period = tuple[dt.datetime, dt.datetime]

_MOST_REASONS = 10


@dataclass(frozen=True)
class Verdict:
    """True only if the alert is firing. `groups` holds the keys of those at fault.

    `window` is the start and end of what was judged, and `since` is when the trouble most likely began. Both are in
    UTC, and None where they do not apply. `unjudged` holds the groups with traffic that could not be judged.
    `where` names the simplest slices that explain the fault, and `models` those that have it, of a monitor's several.
    """

    fired: bool
    reason: str
    groups: tuple[Any, ...] = ()
    status: Status = "ok"
    window: Period | None = None
    since: dt.datetime | None = None
    unjudged: tuple[Any, ...] = ()
    where: tuple[str, ...] = ()
    models: tuple[str, ...] = ()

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
    onset: int | None = None  # the pane that starts then

    @property
    def excess(self) -> float:
        return 0.0 if math.isnan(self.value) else self.sign * (self.value - self.bound)


class Judgement(NamedTuple):
    """All that a verdict on one model is made from. The live page shows these."""

    faults: list[Fault]
    summary: str  # what was found, for when it is no fault
    known: bool = True
    window: Period | None = None
    unjudged: tuple[Any, ...] = ()
    where: tuple[str, ...] = ()  # worst first. Empty if the fault is in all rows

    def doubted(self, reason: str) -> "Judgement":
        """Return it as unknown, if a reason is given why the window may not stand for the present."""
        if not reason:
            return self
        before = f" When last judged, {self.summary}" if self.window else ""
        return self._replace(summary=reason + before, known=False)

    @property
    def said(self) -> str:
        return f"{self.summary}, which gives no cause for alarm." if self.known else f"{self.summary.rstrip('.')}."

    def verdict(self) -> Verdict:
        if not self.faults:
            left_out = f" Not judged: {names_text(self.unjudged)}." if self.unjudged and self.known else ""
            status: Status = "ok" if self.known else "unknown"
            return Verdict(False, self.said + left_out, (), status, self.window, unjudged=self.unjudged)
        whole = [fault.reason for fault in self.faults if fault.group is WHOLE]
        groups = [fault for fault in self.faults if fault.group is not WHOLE]
        worst = groups if len(groups) <= _MOST_REASONS else sorted(groups, key=lambda fault: -fault.excess)
        reasons = whole + [f"In group {fault.group!r}, {fault.reason}" for fault in worst[:_MOST_REASONS]]
        if len(groups) > _MOST_REASONS:
            reasons.append(f"{len(groups):,} groups are at fault in all.")
        keys = tuple(fault.group for fault in groups)
        if not set(self.where) <= {*map(label, keys)}:
            reasons.insert(0, f"Where: {names_text(self.where)}.")
        since = min((fault.since for fault in self.faults if fault.since is not None), default=None)
        return Verdict(True, " ".join(reasons), keys, "firing", self.window, since, self.unjudged, self.where)


def verdict_on(models: Mapping[str, Judgement]) -> Verdict:
    """Return one verdict on the models of a monitor, with the most pressing status that any has."""
    verdicts = {model: found.verdict() for model, found in models.items()}
    status = min((verdict.status for verdict in verdicts.values()), key=STATUSES.index)
    chosen = {model: verdict for model, verdict in verdicts.items() if verdict.status == status}
    reasons = [one.reason if len(models) == 1 else f"Model {model!r}: {one.reason}" for model, one in chosen.items()]
    return Verdict(
        status == "firing",
        " ".join(reasons),
        _united(verdict.groups for verdict in chosen.values()),
        status,
        next((verdict.window for verdict in chosen.values() if verdict.window), None),
        min((verdict.since for verdict in chosen.values() if verdict.since), default=None),
        _united(verdict.unjudged for verdict in verdicts.values()),
        _united(verdict.where for verdict in chosen.values()),
        tuple(chosen) if status == "firing" and len(models) > 1 else (),
    )


def _united(many: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(item for items in many for item in items))
