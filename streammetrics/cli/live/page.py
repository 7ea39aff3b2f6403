"""The page that `streammetrics serve` shows."""

import math
from collections.abc import Mapping
from typing import Any

from ...compose.slice_views import window_span
from ...core.result import badness
from ...core.showing import interval_name, sections
from ...inputs.keys.times import DAY, SECOND, duration, duration_text
from ...internal import main_keys, overall_of
from ...monitor import Alert, Coverage, DriftAlert
from ...monitor.alerts.health import Feed, length_text, moment_text
from ...monitor.alerts.parts import WHOLE, order_of, result_of
from ...monitor.alerts.rule import Rule
from ...monitor.alerts.unlabelled import Reference
from ...monitor.alerts.verdict import Judgement
from ...present import Block, Facts, Grid, Heading, Lines, Link, Mark, Menu, Note, Series
from . import status
from .document import document
from .history import LEVEL, TIME_AXIS, Histories, History, Point, Scale
from .scores import ScoreSection, members_of
from .status import ALL, Place, name_of, worst_first

_RANGES = ("1h", "6h", "1d", "3d", "7d", "30d", "90d")
_MOST_GROUPS, _MOST_LINES = 100, 3


class LivePage:
    """It remembers what it has read, so keep one for as long as the monitor is served."""

    def __init__(
        self, name: str, alerts: Mapping[str, Rule], refresh: int | None = None, reference: Reference | None = None
    ) -> None:
        self._name, self._alerts, self._refresh, self._histories = name, alerts, refresh, Histories()
        self._scores = None if reference is None else ScoreSection(reference)

    def html(self, feed: Feed, place: Place, notes: list[Block]) -> str:
        findings = {name: rule._unattended(rule._findings, feed) for name, rule in self._alerts.items()}
        banners = status.banners(feed, findings)
        blocks: list[Block] = [*banners, *status.fault_tables(findings, place), *notes]
        if not self._alerts:
            blocks.append(Note("No alert is set. Start the server with --alert to have the metrics judged."))
        if feed.view.panes:
            blocks += self._over_time(feed, findings, place)
        counts = [(key.replace("_", " "), f"{count:,}") for key, count in feed.view.stats.items()]
        blocks += [Facts("Since the start", counts), Note(f"As of {moment_text(feed.now() // SECOND * SECOND)}.")]
        return document(self._name, blocks, status.tab(self._name, banners), self._refresh)

    def _over_time(self, feed: Feed, findings: Mapping[str, Judgement], place: Place) -> list[Block]:
        judged = feed.window_to_judge(30).last
        menu, scale = _range(feed, judged, findings, place)
        # Until the default labels are in, the newest rows are the positives alone.
        settled = feed.window_to_judge(1).last if feed.view.has_default_label else scale.lasts[-1]
        history = self._histories.read(feed, scale, scale.spans()[0][0] - 1 if settled is None else settled)
        current = Point(feed.window_ending(judged))
        watched = [rule._key for rule in self._alerts.values() if isinstance(rule, Alert)]
        keys = list(dict.fromkeys([*watched, *main_keys(feed.template)]))
        scored = self._scores.history(feed, scale) if self._scores else History([], [])
        groups = _groups(keys, [*history.points, current], scored.points)
        group = next((group for group in groups if place.at(group) == place), WHOLE)

        blocks: list[Block] = [Heading("Over time" if group is WHOLE else f"{name_of(group)} over time"), menu]
        if place.group:
            blocks.append(Menu("Group:", [place.link(WHOLE), *([_here(place, group)] if group is not WHOLE else [])]))
            if group is WHOLE:
                return [*blocks, Note("That group has no rows in this range.", warning=True)]
        if judged is not None or any(point.accumulator.count for point in history.points):
            alerts = {name: rule for name, rule in self._alerts.items() if isinstance(rule, Alert)}
            earlier = [
                block
                for name, rule in alerts.items()
                for block in status.earlier_trouble(name, rule, findings[name], history, place)
            ]
            blocks += [block for block in earlier if isinstance(block, Note)]
            for key in keys:
                own = {name: findings[name] for name, rule in alerts.items() if rule._key == key}
                if group is WHOLE or any(group in point.parts(key).members for point in [*history.points, current]):
                    blocks.append(self._chart(key, group, history, own, scale.width * feed.spec.step))
            blocks += [block for block in earlier if not isinstance(block, Note)]
        if self._scores:
            drifts = [(rule, findings[name]) for name, rule in self._alerts.items() if isinstance(rule, DriftAlert)]
            blocks += self._scores.blocks(feed, scored, history, group, keys, drifts)
        blocks += [Heading("Traffic and labels, of all groups"), *_traffic(feed, scale)]
        if judged is not None:
            blocks += [Heading("The newest mature window"), _summary(feed.coverage(judged))]
        if groups and group is WHOLE:
            blocks.append(_group_table(keys, groups, current, place))
        return blocks if judged is None else blocks + _details(current, keys, group)

    def _chart(self, key: str, group: Any, history: History, findings: Mapping[str, Judgement], length: int) -> Lines:
        """For all rows, the worst of the groups that fire are drawn too, since the total may hide them."""
        faults = worst_first([fault for found in findings.values() for fault in found.faults])
        others = (
            [*dict.fromkeys(f.group for f in faults if f.group is not WHOLE)][:_MOST_LINES] if group is WHOLE else []
        )
        series = [history.series(name_of(group) if others else "", key, group)]
        series += [history.series(name_of(other), key, other, intervals=False) for other in others]
        parts = history.points[-1].parts(key)
        rules = [rule for name in findings if isinstance(rule := self._alerts[name], Alert)]
        bounds = [Mark(side.bound, f"alert: {side.words}") for rule in rules for side in rule._bounds(parts, group)]
        onsets = [fault.since for fault in faults if fault.since and fault.group in (group, *others)]
        marks = [Mark(min(onsets), f"began {moment_text(min(onsets))}")] if onsets else []
        result = result_of(parts.members[WHOLE], parts.key)
        axis = f"each point is of {length_text(length)}" + (
            f", with its {interval_name(LEVEL)}" if result.interval else ""
        )
        return Lines(key, TIME_AXIS, axis, series, limits=result.limits, bounds=bounds, onsets=marks)


def _here(place: Place, group: Any) -> Link:
    return Link(name_of(group), place.href, current=True)


def _range(feed: Feed, judged: int | None, findings: Mapping[str, Judgement], place: Place) -> tuple[Menu, Scale]:
    """Ranges end with the newest prediction. The default has a day before the judged window, and every onset."""
    step, first, last = feed.spec.step, min(feed.view.panes), max(feed.view.panes)
    lengths = {name: duration("range", name) // step for name in _RANGES}
    lengths = {name: panes for name, panes in lengths.items() if 2 <= panes <= last - first} | {ALL: last - first + 1}
    onsets = [fault.since for found in findings.values() for fault in found.faults if fault.since]
    starts = [int(since.timestamp() * SECOND) // step - feed.spec.width for since in onsets]
    starts.append(
        (last if judged is None else judged) + 1 - min(max(DAY // step, 12 * feed.spec.width), 72 * feed.spec.width)
    )
    # Labels lag a little behind, which should not make the default the next larger range.
    chosen = place.range or next(
        (name for name, panes in lengths.items() if 1.1 * panes >= last + 1 - min(starts)), ALL
    )
    panes = lengths[chosen] if chosen in lengths else max(duration("range", chosen) // step, 1)
    links = [Link(name, place._replace(range=name).href, name == chosen) for name in lengths]
    return Menu("Range:", links), Scale.of(feed, max(last + 1 - panes, first), last)


def _groups(keys: list[str], points: list[Point], scored: list[Point]) -> list[Any]:
    found = {group for key in keys for point in points for group in point.parts(key).members}
    found |= {group for point in scored for group in members_of(point)}
    return sorted(found - {WHOLE}, key=order_of)


def _summary(covered: Coverage) -> Note:
    return Note(
        f"It is {window_span(covered.start, covered.end)} UTC. Of its {covered.predictions:,} predictions, "
        f"{covered.labelled:,} have a label ({covered.share:.1%}), and the metrics are of those alone."
    )


def _group_table(keys: list[str], groups: list[Any], current: Point, place: Place) -> Grid:
    """Ranked by the good end of each interval, so that tiny groups cannot crowd out one that is surely bad."""
    keys = [key for key in keys if len(current.parts(key).members) > 1][:4] or keys[:1]
    own, members = current.parts(keys[0])
    better = result_of(members[WHOLE], own).better

    def surely(group: Any) -> float:
        value, interval = current.value(keys[0], group, LEVEL)
        ends = [end for end in (value, *(interval or ())) if not math.isnan(end)]
        return min((badness(end, better) for end in ends), default=-math.inf)

    ranked = sorted(groups, key=surely, reverse=True)[:_MOST_GROUPS]
    rows = [
        [
            place.link(group),
            members[group].count if group in members else 0,
            *(current.value(key, group)[0] for key in keys),
        ]
        for group in ranked
    ]
    which = "worst first" if len(ranked) == len(groups) else f"the {len(ranked)} worst of {len(groups):,}"
    return Grid(f"{keys[0]} by group, {which}", ["group", "rows", *keys], rows)


def _details(current: Point, keys: list[str], group: Any) -> list[Block]:
    if group is WHOLE:
        member = overall_of(current.accumulator)
    else:
        member = next((members[group] for _, members in map(current.parts, keys) if group in members), None)
    return [Note("This group has no rows in it.")] if member is None else sections(member, LEVEL)[1:]


def _traffic(feed: Feed, scale: Scale) -> list[Block]:
    entries = [feed.coverage(last, last - first + 1) for first, last in scale.spans()]
    ends, length = [entry.end for entry in entries], duration_text(scale.width * feed.spec.step)
    counts, shares = [float(entry.predictions) for entry in entries], [100 * entry.share for entry in entries]
    if len(counts) > 1 and ends[-1].timestamp() * SECOND > feed.now():
        counts[-1] = math.nan  # it is still filling, and would look like a fall in traffic
    rows: list[list[Any]] = [
        [f"{e.end:%m-%d %H:%M}", e.predictions, e.labelled, *map(_delay, (e.mean_delay, e.max_delay))]
        for e in entries[::-1]
        if e.predictions
    ]
    return [
        Lines("Predictions", TIME_AXIS, f"in {length}", [Series("", counts, ends)], limits=(0, math.inf)),
        Lines(
            "Label coverage", TIME_AXIS, "% of predictions with a label", [Series("", shares, ends)], limits=(0, 100)
        ),
        Grid("The latest windows", ["end (UTC)", "predictions", "labelled", "mean delay", "longest"], rows[:8]),
    ]


def _delay(seconds: float) -> str:
    return "" if math.isnan(seconds) else length_text(seconds * SECOND)
