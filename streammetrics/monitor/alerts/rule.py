"""What all alerts share: which rows of each group are judged, and where and since when they have been at fault."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ...compose.rolling import Rolling
from ...compose.window import Duration, Window
from ...core.accumulator import Accumulator
from ...core.spec import Spec
from ...errors import InputError
from ...inputs.arrays.column import Array
from ...inputs.keys.times import duration
from ...inputs.settings import check_int
from ...internal import spec_of
from ...present import label
from ...threads import cached
from ..monitor import Monitor
from .health import Feed, feeds_of
from .parts import WHOLE, Parts, current, is_about, order_of, parts_of
from .spans import Memo, Span, SpanReader, Track
from .timeline import Timeline
from .verdict import Fault, Judgement, Verdict, verdict_on
from .where import Excesses, simplest_slices

_FIRST_LOOK = 8  # windows, within which any group that is in use has some rows
_MOST_ROWS = 64  # times min_rows, to which a span may grow until its metric is defined
_FULL = 0.9  # of the rows of the window before. With fewer, the newest is taken to be still filling


class Rule(ABC):
    _lag: int | None = None  # older pickles lack it

    def __init__(self, min_rows: int, lag: Duration | None) -> None:
        self._min_rows = check_int("min_rows", min_rows, 0, 2**62)
        self._lag = None if lag is None else duration("lag", lag)

    @cached
    def _memos(self) -> dict[Hashable, Memo]:
        """What was read from panes before. It spares work, and never changes a verdict."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memos"}

    @abstractmethod
    def _name(self) -> str:
        """Return the condition, in a few words."""

    @abstractmethod
    def _key_in(self, spec: Spec) -> str:
        """Return a key of the metric that is judged."""

    @abstractmethod
    def _doubts(self, parts: Parts) -> list[str]:
        """Return for each cell why it cannot be judged, or ""."""

    @abstractmethod
    def _faults(self, parts: Parts, checks: float) -> tuple[list[Fault], str]:
        """Return the faults of some cells, and the first cell's value in words.

        If `checks` is not 0, about one of so many may raise a false alarm.
        """

    @abstractmethod
    def _values(self, parts: Parts) -> list[float]:
        """Return what is compared with the bound, for each cell."""

    @abstractmethod
    def _excesses(self, parts: Parts, sign: int) -> tuple[Array, Array]:
        """Return how far each cell is past its bound on this side, and the standard error of that."""

    @abstractmethod
    def _onset(self, rows: Array, excess: Array) -> int:
        """Return the step of a group's history at which its fault most likely began."""

    def _timeline_of(self, feed: Feed) -> Timeline:
        return feed

    def _setting_that_needs_panes(self) -> str:
        return "" if self._lag is None else "lag"

    def check(self, accumulator: Accumulator | Rolling | Monitor, *, model: str | None = None) -> Verdict:
        """Judge an accumulator, the last rows of a Rolling, or the newest mature rows of a Window or Monitor.

        Each model of a Monitor is judged, unless `model` names one.
        """
        if isinstance(accumulator, Monitor):
            feeds = feeds_of(accumulator._views()) if model is None else {model: Feed(accumulator._view(model))}
            return verdict_on({name: self._findings(feed) for name, feed in feeds.items()})
        if model is not None:
            raise InputError(f"is for a Monitor, not a {type(accumulator).__name__}.", "model")
        return self._findings(accumulator).verdict()

    def _findings(self, source: Accumulator | Rolling | Feed) -> Judgement:
        if isinstance(source, Feed | Window):
            timeline = self._timeline_of(source) if isinstance(source, Feed) else Timeline(source)
            if timeline.spec.counts_steps and (setting := self._setting_that_needs_panes()):
                raise InputError("is a length of time, but this Window counts training steps. Leave it out.", setting)
            reader = SpanReader(timeline, key := self._key_in(timeline.spec.template), self._memos)
            found = _about(self._over_time(reader), reader.subject)
            return found.doubted(timeline.doubt(key, self._lag))
        copy = current(source)
        if setting := self._setting_that_needs_panes():
            raise InputError(f"needs a Monitor, or a Window outermost, not a {type(source).__name__}.", setting)
        return self._judge(copy)

    @staticmethod
    def _unattended(judge: Callable[[Any], Judgement], source: Any) -> Judgement:
        """Rows can take a key's interval away, as unequal weights do for ROC-AUC. That must not hide other alerts."""
        try:
            return judge(source)
        except InputError as error:
            return Judgement([], f"It cannot be judged. {error}", known=False)

    def _judge(self, accumulator: Any) -> Judgement:
        """Judge the rows of one window."""
        parts = parts_of(accumulator, self._key_in(spec_of(accumulator)))
        found = self._judge_cells(parts, self._doubts(parts))
        return _about(found._replace(where=self._where(found.faults, lambda _: parts)), parts.subject)

    def _judge_cells(self, parts: Parts, doubts: list[str], checks: float = 0) -> Judgement:
        """The first cell is of all rows. A group may have several, and the first of them that is at fault counts."""
        usable = np.flatnonzero([not doubt for doubt in doubts])
        judged = {parts.group_at(cell) for cell in usable.tolist()}
        unjudged = tuple(group for group in parts.groups[1:] if group not in judged)
        if not len(usable):
            return Judgement([], doubts[0], known=False, unjudged=unjudged)
        faults, summary = self._faults(parts.only(usable), checks)
        by_group = {fault.group: fault for fault in reversed(faults)}
        ordered = sorted(by_group.values(), key=lambda fault: order_of(fault.group))
        return Judgement(ordered, summary if WHOLE in judged else doubts[0], WHOLE in judged, unjudged=unjudged)

    # Over time

    def _over_time(self, reader: SpanReader) -> Judgement:
        timeline = reader.timeline
        last, doubt, _ = timeline.window_to_judge(self._min_rows, self._lag)
        if last is None:
            return self._judge_cells(reader.blank, self._doubts(reader.blank)).doubted(doubt)
        found = self._judge_recent(reader, last, tracks := self._tracks_in_use(reader, last), [self._min_rows])
        found = found._replace(faults=self._dated(reader, last, found.faults))
        return self._completed(found, reader, last, tracks).doubted(doubt)

    def _tracks_in_use(self, reader: SpanReader, last: int) -> dict[Any, Track]:
        """Look back only as far as the thinnest group needs."""
        timeline, reach = reader.timeline, _FIRST_LOOK * reader.timeline.spec.width
        while True:
            first = max(last - reach + 1, horizon := timeline.horizon(last))
            tracks = self._in_use(reader, last, reader.tracks(min(first, last - timeline.spec.width + 1), last))
            rows = [tracks[group].rows.sum() if group in tracks else 0 for group in (*tracks, *_expected(reader, last))]
            if first == horizon or min(rows, default=0) >= self._min_rows:
                return tracks
            reach *= 4

    def _in_use(self, reader: SpanReader, last: int, tracks: dict[Any, Track]) -> dict[Any, Track]:
        expected, width = _expected(reader, last), reader.timeline.spec.width
        return {group: track for group, track in tracks.items() if group in expected or track.is_in_use(last, width)}

    def _judge_recent(
        self, reader: SpanReader, last: int, tracks: dict[Any, Track], needs: Sequence[int], checks: float = 0
    ) -> Judgement:
        """Judge each group on the window that ends with `last`, and on more panes where it `needs` more rows."""
        timeline = reader.timeline
        start = last - timeline.spec.width + 1
        is_filling = timeline.rows_between(start, last) < _FULL * timeline.rows_between(start - 1, last - 1)

        def span(group: Any, rows: int) -> Span:
            return Span(group, min(tracks[group].first_with(rows), start) if group in tracks else start, last)

        groups = [*dict.fromkeys([WHOLE, *tracks])]
        spans = [span(group, rows) for rows in needs for group in groups]
        spans += [Span(group, min(first, start - 1), last) for group, first, _ in spans[: len(groups)] if is_filling]
        doubts = self._doubts(parts := reader.summed(spans := [*dict.fromkeys(spans)]))
        # Rare positives, for one, can leave a metric undefined on rows that are otherwise enough.
        rows = max(self._min_rows, 1)
        while (rows := 4 * rows) <= _MOST_ROWS * max(self._min_rows, 1) and any(doubts):
            judged = {one.group for one, doubt in zip(spans, doubts, strict=True) if not doubt}
            longer = [one if one.group in judged else span(one.group, rows) for one in spans]
            if (longer := [*dict.fromkeys(longer)]) != spans:
                doubts = self._doubts(parts := reader.summed(spans := longer))
        found = self._judge_cells(parts, doubts, checks)
        return found._replace(window=timeline.period(spans[0].first, last))

    def _dated(self, reader: SpanReader, last: int, faults: list[Fault]) -> list[Fault]:
        """Give each fault its `since`. It looks further back only while the trouble fills most of what was read."""
        timeline, starts, most = reader.timeline, dict[Any, int](), 32
        left, width = faults, timeline.spec.width
        while left:
            first = max(last - most * width + 1, horizon := timeline.horizon(last))
            tracks = reader.tracks(min(first, last - width + 1), last)
            runs = {f.group: self._runs(tracks[f.group], width) if f.group in tracks else [] for f in left}
            spans = [Span(group, *run) for group, own in runs.items() for run in own]
            values = iter(reader.measured("values", spans, self._values))
            for fault in left:
                own, ends = np.array([*islice(values, len(runs[fault.group]))]), np.array(runs[fault.group])
                if (is_known := ~np.isnan(own)).any():
                    track, ends = tracks[fault.group], ends[is_known]
                    totals = np.append(0, track.rows.cumsum())[track.panes.searchsorted(ends + np.arange(2))]
                    onset = self._onset(totals[:, 1] - totals[:, 0], fault.sign * (own[is_known] - fault.bound))
                    starts[fault.group] = int(ends[onset, 0])
            middle = last - most * width // 2
            left, most = [f for f in left if first > horizon and starts.get(f.group, first) <= middle], 4 * most
        usual = max(last - width + 1, timeline.horizon(last))
        onsets = [starts.get(fault.group, usual) for fault in faults]
        return [f._replace(since=timeline.start_of(at), onset=at) for f, at in zip(faults, onsets, strict=True)]

    def _runs(self, track: Track, width: int) -> list[tuple[int, int]]:
        """Return the steps of a group's history among which the onset of a fault is sought, oldest first."""
        return [*track.runs_back(self._min_rows)][::-1]

    def _completed(self, found: Judgement, reader: SpanReader, last: int, tracks: dict[Any, Track]) -> Judgement:
        """Add the groups that have traffic but no rows, and where the faults are."""

        def since_onset(worst: Fault) -> Parts:
            first = last if worst.onset is None else worst.onset
            return reader.summed([Span(group, first, last) for group in reader.tracks(first, last)])

        unjudged = {*found.unjudged, *(_expected(reader, last) - {WHOLE} - {*tracks})} - {f.group for f in found.faults}
        return found._replace(where=self._where(found.faults, since_onset), unjudged=(*sorted(unjudged, key=order_of),))

    def _where(self, faults: list[Fault], parts_for: Callable[[Fault], Parts]) -> tuple[str, ...]:
        if not faults:
            return ()
        worst = max(faults, key=lambda fault: fault.excess * fault.rows)
        groups = [fault.group for fault in sorted(faults, key=lambda fault: -fault.excess) if fault.group is not WHOLE]
        if len(groups) == 1 and not isinstance(groups[0], tuple) and len(faults) == 1:
            return (label(groups[0]),)
        parts = parts_for(worst)
        if not len(cells := np.flatnonzero(parts.codes > 0)):
            return ()
        values, errors = self._excesses(parts.only(cells), worst.sign)
        known = np.isfinite(values + errors)
        names = [parts.group_at(cell) for cell in cells[known].tolist()]
        excesses = Excesses(names, parts.rows[cells[known]], values[known], errors[known])
        return simplest_slices(groups, excesses, parts.schema)


def _expected(reader: SpanReader, last: int) -> set[Any]:
    """Return the groups that should have rows. The whole stands for one that the key names."""
    groups = reader.timeline.groups_with_traffic(last)
    if reader.blank.schema is not None:
        return {*groups}
    return {WHOLE for group in groups if is_about(reader.key, group)}


def _about(found: Judgement, subject: Any) -> Judgement:
    """Where the key names one group, the rows that were judged as a whole are that group's."""
    if subject is WHOLE or not found.faults:
        return found
    return found._replace(faults=[fault._replace(group=subject) for fault in found.faults], where=(label(subject),))


def named_rules(
    alerts: Mapping[str, Rule] | Iterable[Rule], source: Accumulator | Rolling | Monitor
) -> dict[str, Rule]:
    """Name the alerts that will check `source` unattended, and refuse at the start one that does not fit it."""
    given = alerts.values() if isinstance(alerts, Mapping) else alerts
    rules = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(rule, Rule) for rule in rules):
        raise InputError("must be a list of alerts, or a dict of name to alert.", "alerts")
    names = [*map(str, alerts)] if isinstance(alerts, Mapping) else [rule._name() for rule in rules]
    if len(set(names)) < len(names):
        raise InputError("has two of one name. Give a dict, with a name for each.", "alerts")
    feed = Feed(next(iter(source._views().values()))) if rules and isinstance(source, Monitor) else None
    for rule in rules:
        blank: Any = source.empty() if isinstance(source, Accumulator) else source
        rule._findings(blank if feed is None else rule._timeline_of(feed).blank)
    return dict(zip(names, rules, strict=True))
