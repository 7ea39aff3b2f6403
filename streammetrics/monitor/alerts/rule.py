"""What all alerts share: which window of a source is judged, and since when it has been at fault."""

import datetime as dt
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ...compose.rolling import Rolling
from ...compose.window import Duration, Window
from ...core.accumulator import Accumulator
from ...errors import InputError
from ...inputs.keys.times import duration
from ...inputs.settings import check_int
from ...threads import cached
from ..monitor import Monitor
from .health import Feed
from .parts import current
from .timeline import Memo, Timeline
from .verdict import Fault, Judgement, Verdict


class Rule(ABC):
    _lag: int | None = None  # older pickles lack it

    def __init__(self, min_rows: int, lag: Duration | None) -> None:
        self._min_rows = check_int("min_rows", min_rows, 0, 2**62)
        self._lag = None if lag is None else duration("lag", lag)

    @cached
    def _memos(self) -> dict[str, Memo]:
        """What was read from panes before. It spares work, and never changes a verdict."""
        return defaultdict(Memo)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memos"}

    @abstractmethod
    def _judge(self, accumulator: Any) -> Judgement:
        """The rows of one window."""

    @abstractmethod
    def _since(self, timeline: Timeline, last: int, fault: Fault) -> dt.datetime:
        """When a fault of the window that ends with the pane `last` most likely began."""

    @abstractmethod
    def _name(self) -> str:
        """The condition, in a few words."""

    def _timeline_of(self, feed: Feed) -> Timeline:
        return feed

    def check(self, accumulator: Accumulator | Rolling | Monitor) -> Verdict:
        """Judge an accumulator, the last rows of a Rolling, or the newest mature window of a Window or Monitor."""
        return self._findings(Feed(accumulator._view()) if isinstance(accumulator, Monitor) else accumulator).verdict()

    def _findings(self, source: Accumulator | Rolling | Feed) -> Judgement:
        if isinstance(source, Feed | Window):
            return self._over_time(self._timeline_of(source) if isinstance(source, Feed) else Timeline(source))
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

    def _setting_that_needs_panes(self) -> str:
        return "" if self._lag is None else "lag"

    def _over_time(self, timeline: Timeline) -> Judgement:
        last, doubt, _ = timeline.window_to_judge(self._min_rows, self._lag)
        found = self._judge(timeline.window_ending(last))
        if last is None:
            return found.doubted(doubt)
        faults = [fault._replace(since=self._since(timeline, last, fault)) for fault in found.faults]
        found = found._replace(faults=faults, window=timeline.period(last - timeline.spec.width + 1, last))
        return found.doubted(doubt)


def named_rules(
    alerts: Mapping[str, Rule] | Iterable[Rule], source: Accumulator | Rolling | Monitor
) -> dict[str, Rule]:
    """For those who check `source` unattended, so that an alert that does not fit it is refused at the start."""
    given = alerts.values() if isinstance(alerts, Mapping) else alerts
    rules = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(rule, Rule) for rule in rules):
        raise InputError("must be a list of alerts, or a dict of name to alert.", "alerts")
    names = [*map(str, alerts)] if isinstance(alerts, Mapping) else [rule._name() for rule in rules]
    if len(set(names)) < len(names):
        raise InputError("has two of one name. Give a dict, with a name for each.", "alerts")
    for rule in rules:
        if isinstance(source, Monitor):
            rule._findings(Feed(replace(source._view(), panes={}, newest=None)))
        else:
            rule._findings(source.empty() if isinstance(source, Accumulator) else source)
    return dict(zip(names, rules, strict=True))
