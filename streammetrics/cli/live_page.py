"""The page that `streammetrics serve` shows."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

from ..compose.slice_views import series_of, window_span
from ..compose.window import Window
from ..core.showing import sections
from ..errors import InputError
from ..monitor import Alert, Coverage, Monitor
from ..monitor.coverage import by_window
from ..present import Block, Grid, Heading, Lines, Note, Series

_POINTS = 72  # the page is made again and again, so it reads only the recent panes
_LEVEL = 0.95


def blocks(monitor: Monitor, alerts: Mapping[str, Alert]) -> list[Block]:
    window, panes = monitor._recent(_POINTS)
    now = dt.datetime.now(dt.UTC)
    found: list[Block] = [Note(f"As of {now:%Y-%m-%d %H:%M:%S} UTC.")]
    current, covered = window.current(), by_window(window, panes, sorted(window._state().members)[-1:])
    found += [_summary(covered[0])] if covered else [Note("No prediction has met its label yet.")]
    found += sorted(
        (_judged(rule, alert, current) for rule, alert in alerts.items()), key=lambda note: not note.warning
    )
    if window.count:
        found += [Heading("Over time"), *_over_time(window, [alert._key for alert in alerts.values()])]
    found.append(Heading("Labels"))
    if panes:
        lasts = range(max(panes[0][0], panes[-1][0] + 1 - _POINTS), panes[-1][0] + 1)
        found += _coverage(by_window(window, panes, [last for last in lasts if last >= _first_point(window)]))
    found.append(Grid("Since the start", ["rows", "count"], [*map(list, monitor.stats().items())]))
    if window.count:
        found += [Heading("The current window"), *sections(current, _LEVEL)[1:]]
    return found


def _judged(rule: str, alert: Alert, current: Any) -> Note:
    try:
        verdict = alert.check(current)
    except InputError as error:  # rows can take a key's interval away, as unequal weights do for ROC-AUC
        return Note(f"{rule} cannot be judged. {error}", warning=True)
    return Note(f"{rule} is {'firing' if verdict else 'quiet'}. {verdict}", warning=bool(verdict))


def _first_point(window: Window) -> float:
    """Windows that end before this pane were not read whole."""
    return max(window._state().members, default=-float("inf")) + 1 - _POINTS


def _summary(covered: Coverage) -> Note:
    return Note(
        f"The current window is {window_span(covered.start, covered.end)} UTC. Of its {covered.predictions:,} "
        f"predictions, {covered.labelled:,} have a label ({covered.share:.1%}), and the metrics are of those alone.",
        warning=covered.share < 0.5,
    )


def _over_time(window: Window, watched: list[str]) -> list[Block]:
    totals = {pane: member._overall() for pane, member in window._members().items()}
    blank, width = window._template._overall(), window._size // window._step
    lasts = range(int(max(min(totals), _first_point(window))), max(totals) + 1)
    windows = [blank.empty().merge(*(totals[p] for p in totals if last - width < p <= last)) for last in lasts]
    ends, known = [window._spec.start_of(last + 1) for last in lasts], blank.compute()
    pictures: list[Block] = []
    for key in dict.fromkeys([*(key for key in watched if key in known), *blank._main_keys()]):
        series, axis = series_of(windows, key, _LEVEL, ends)
        pictures.append(Lines(key, "end of the window (UTC)", axis, [series]))
    return pictures


def _coverage(entries: list[Coverage]) -> list[Block]:
    share = Series("", [100 * entry.share for entry in entries], [entry.end for entry in entries])
    rows: list[list[Any]] = [
        [f"{e.end:%Y-%m-%d %H:%M:%S}", e.predictions, e.labelled, *map(_span, (e.mean_delay, e.max_delay))]
        for e in entries
        if e.predictions
    ]
    header = ["window's end (UTC)", "predictions", "labelled", "mean delay", "longest"]
    return [
        Lines("Label coverage", "end of the window (UTC)", "% of predictions with a label", [share]),
        Grid("The latest windows", header, rows[::-1][:12]),
    ]


def _span(seconds: float) -> str:
    return "" if seconds != seconds else str(dt.timedelta(seconds=round(seconds)))
