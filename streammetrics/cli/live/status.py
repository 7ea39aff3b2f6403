"""The top of the live page: whether something is wrong, where, and since when."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from ...inputs.keys.times import SECOND, duration
from ...monitor.alerts.health import Feed, length_text, moment_text
from ...monitor.alerts.parts import WHOLE
from ...monitor.alerts.rule import Rule
from ...monitor.alerts.verdict import Fault, Judgement
from ...present import Banner, Block, Grid, Link, Note, label
from .history import History

ALL = "all"
_MOST_FAULTS = 10
_PROBLEMS = {
    "labels_stopped": ("stale", "Labels have stopped"),
    "predictions_stopped": ("stale", "Predictions have stopped"),
    "future_rows": ("check", "Rows are dated ahead of the clock"),
    "rows_expired": ("check", "Rows expire before their labels come"),
}


class Place(NamedTuple):
    """Where the reader is: the `range` and the `group` of the address, or "" for the default."""

    range: str = ""
    group: str = ""  # its key, as JSON

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "Place":
        place = cls(query.get("range", ""), query.get("group", ""))
        if place.range not in ("", ALL):
            duration("range", place.range)
        return place

    @property
    def href(self) -> str:
        return "?" + urlencode({name: text for name, text in self._asdict().items() if text})

    def at(self, group: Any) -> "Place":
        return self._replace(group="" if group is WHOLE else json.dumps(group))

    def link(self, group: Any) -> Link:
        return Link(name_of(group), self.at(group).href)


def name_of(group: Any) -> str:
    return "all rows" if group is WHOLE else label(group)


def worst_first(faults: list[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: -fault.excess)


def banners(feed: Feed, findings: Mapping[str, Judgement]) -> list[Banner]:
    """The most pressing first."""
    firing = [_firing(feed, name, found) for name, found in findings.items() if found.faults]
    problems = []
    for problem in feed.problems:
        word, title = _PROBLEMS[problem.kind]
        problems.append(Banner(word, title, "doubtful", problem.reason.removeprefix(f"{title}. ")))
    if not feed.rows():
        waiting = f"Predictions so far: {feed.view.predictions:,}."
        problems.append(Banner("empty", "No prediction has met its label yet", "doubtful", waiting))
    quiet = {name: found for name, found in findings.items() if not found.faults}
    unknown = [Banner("unknown", name, "doubtful", _without(feed, f.said)) for name, f in quiet.items() if not f.known]
    good = [Banner("ok", name, "good", found.said) for name, found in quiet.items() if found.known]
    return [*firing, *problems, *unknown, *good]


def _without(feed: Feed, summary: str) -> str:
    """A problem has a banner of its own."""
    for problem in feed.problems:
        summary = summary.replace(problem.reason, f"{_PROBLEMS[problem.kind][1]}.")
    return summary


def _firing(feed: Feed, name: str, found: Judgement) -> Banner:
    groups = [fault.group for fault in worst_first(found.faults) if fault.group is not WHOLE]
    places = ["all rows together"] if len(groups) < len(found.faults) else []
    places += [*map(name_of, groups[:3]), *([f"{len(groups) - 3:,} more groups"] if len(groups) > 3 else [])]
    detail = f"Where: {', '.join(places)}."
    if since := found.verdict().since:
        ago = length_text(max(feed.now() - since.timestamp() * SECOND, 0))
        detail += f" Since {moment_text(since)}, {ago} ago."
    if found.window:
        detail += f" Judged up to {moment_text(found.window[1])}."
    return Banner("firing", name, "bad", detail)


def tab(name: str, shown: list[Banner]) -> str:
    words = dict.fromkeys(banner.word.upper() for banner in shown if banner.tone != "good")
    return " · ".join([*(words or ["OK"] if shown else []), name])


def fault_tables(findings: Mapping[str, Judgement], place: Place) -> list[Block]:
    tables: list[Block] = []
    for name, found in findings.items():
        if faults := worst_first(found.faults):
            rows = [
                [place.link(fault.group), fault.value, fault.rows, fault.since and f"{fault.since:%m-%d %H:%M}"]
                for fault in faults[:_MOST_FAULTS]
            ]
            which = "worst first" if len(faults) == len(rows) else f"the {len(rows)} worst of {len(faults):,}"
            tables.append(Grid(f"Firing for {name}, {which}", ["group", "value", "rows", "since (UTC)"], rows))
    return tables


def earlier_trouble(name: str, rule: Rule, found: Judgement, history: History, place: Place) -> list[Block]:
    """Labels that come late can bring bad windows that were never the newest, and so never fired."""
    firing = {fault.group for fault in found.faults}
    stretches: list[tuple[Any, Any, list[Fault]]] = []
    for (start, end), point in zip(history.periods, history.points, strict=True):
        faults = [fault for fault in point.faults(rule) if fault.group not in firing]
        if faults := [fault for fault in faults if not place.group or place.at(fault.group) == place]:
            if stretches and start <= stretches[-1][1]:
                start, _, before = stretches.pop()
                faults += before
            stretches.append((start, end, faults))
    if not stretches:
        return []
    rows = []
    for start, end, faults in stretches[::-1][:_MOST_FAULTS]:
        worst = worst_first(faults)[0]
        rows.append([f"{start:%m-%d %H:%M} to {end:%m-%d %H:%M}", place.link(worst.group), worst.value])
    start, end, _ = stretches[-1]
    return [
        Note(f"Windows in this range had {name}, last from {moment_text(start)} to {moment_text(end)}.", warning=True),
        Grid(f"Windows with {name}, newest first", ["when (UTC)", "worst group", "its value"], rows),
    ]
