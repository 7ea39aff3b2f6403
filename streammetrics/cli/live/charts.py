"""The metrics over time, with the bounds of the alerts and the windows that were past them."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.showing import interval_name
from ...monitor import Alert
from ...monitor.alerts.health import length_text
from ...monitor.alerts.parts import WHOLE, cut, parts_of
from ...monitor.alerts.verdict import Fault, Judgement
from ...present import Block, Grid, Lines, Mark, Note, Series
from .place import Selection, name_of
from .scale import Span, span_text, time_axis, time_text
from .scope import LEVEL, Scope, ShownKey
from .status import MOST_FAULTS, worst_first

_MOST_LINES = 3


def metric_chart(
    scope: Scope, metric: ShownKey, together: Sequence[ShownKey], alerts: Sequence[tuple[Alert, Judgement]]
) -> Lines:
    """Beside all rows, the worst of the groups that fire are drawn too, since the total may hide them."""
    selection = scope.place.selection
    faults = worst_first([fault for _, found in alerts for fault in found.faults if selection.holds(fault.group)])
    groups = [*dict.fromkeys(fault.group for fault in faults if fault.group not in (WHOLE, selection.key))]
    series = [scope.series(name_of(selection.key) if groups else "", metric, selection, together)]
    series += [scope.series(name_of(one), metric, Selection(one)) for one in groups[:_MOST_LINES]]
    bounds = [Mark(at, name) for rule, _ in alerts for at, name in _bounds(scope, rule, metric)]
    onsets = sorted(fault.since for fault in faults if fault.since)
    marks = [Mark(since, f"began {time_text(scope.spec, since)}") for since in onsets[:1]]
    return lines(scope, metric, metric.name, series, bounds, marks)


def _bounds(scope: Scope, rule: Alert, metric: ShownKey) -> list[tuple[float, str]]:
    name, selection = "alert" if rule._key == metric.name else f"alert on {rule._key}", scope.place.selection
    group = selection.key if selection.dimension is None else WHOLE
    return [
        (side.bound, f"{name}: {side.words}") for side in rule._bounds(parts_of(scope.feed.template, rule._key), group)
    ]


def lines(
    scope: Scope,
    metric: ShownKey,
    title: str,
    series: list[Series],
    bounds: Sequence[Mark] = (),
    onsets: Sequence[Mark] = (),
) -> Lines:
    result = scope.parts[metric.part].result(metric.key)
    axis = f"each point is of {length_text(scope.scale.width * scope.spec.step)}"
    axis += f", with its {interval_name(LEVEL)}" if result.interval else ""
    return Lines(title, time_axis(scope.spec), axis, series, limits=result.limits, bounds=bounds, onsets=onsets)


def earlier_trouble(scope: Scope, alerts: Mapping[str, tuple[Alert, Judgement]]) -> list[Block]:
    """Labels that come late can bring bad windows that were never the newest, and so never fired."""
    scale, blocks = scope.scale, list[Block]()
    spans = [span for span in scale.spans() if not span[0] % scale.width and span[0] <= scope.settled]  # side by side

    def judge(rule: Alert, span: Span) -> list[Fault]:
        return rule._unattended(rule._judge, scope.cells.over([span]).accumulator()).faults

    for name, (rule, found) in alerts.items():
        firing, stretches = {fault.group for fault in found.faults}, list[tuple[int, int, list[Fault]]]()
        for first, last in _doubtful(scope, rule, spans, firing):
            faults = scope.remembered(name, (first, last), partial(judge, rule, (first, last)))
            if faults := [one for one in faults if one.group not in firing and scope.place.selection.holds(one.group)]:
                if stretches and first == stretches[-1][1] + 1:
                    first, _, before = stretches.pop()
                    faults += before
                stretches.append((first, last, faults))
        if stretches:
            newest = [
                (span_text(scope.spec, *span), worst_first(own)[0]) for *span, own in stretches[::-1][:MOST_FAULTS]
            ]
            rows = [[when, scope.place.link(worst.group), worst.value] for when, worst in newest]
            blocks.append(Note(f"Windows in this range had {name}, last from {newest[0][0]}.", warning=True))
            blocks.append(Grid(f"Windows with {name}, newest first", ["when", "worst group", "its value"], rows))
    return blocks


def _doubtful(scope: Scope, rule: Alert, spans: list[Span], firing: Collection[Any]) -> list[Span]:
    """Return the spans where a group that is not firing has a value past a bound. No other needs intervals."""
    if not spans:
        return []
    windows = scope.cells.over(spans)
    parts = cut(windows.spec, windows.state, rule._key)
    limits = np.full((len(parts.groups), 2), np.inf)  # of the value negated, and of the value
    for code, group in enumerate(parts.groups):
        if (own := parts.subject if group is WHOLE else group) not in firing and scope.place.selection.holds(own):
            for side in rule._bounds(parts, group):
                at = code, int(side.sign > 0)
                limits[at] = min(limits[at], side.sign * side.bound)
    is_past = (np.stack([-parts.values, parts.values], 1) > limits[parts.codes]).any(1)
    return [spans[at] for at in np.unique(parts.origins[is_past]).tolist()]
