"""One reading of a monitor, which alerts, health checks, pages and Prometheus are made from."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..compose.window import Window, WindowSpec


class PaneCounts(NamedTuple):
    """Of the predictions in one pane. A delay is the seconds from logging one to logging its label."""

    predictions: int
    labelled: int  # with those that took the default label
    total_delay: float  # of the labels that were logged
    max_delay: float
    defaulted: int
    rows: int  # that the template counts, so 0 if the pane is not in `snapshot()`


@dataclass(frozen=True)
class View:
    """Times and lengths are in microseconds, and a pane's number is its start divided by `spec.step`.

    Panes that are ahead of the clock or past `keep` are in none of its reads. The counts are of one moment.
    A pane's state is loaded when it is first asked for, so it may hold rows that were logged since.
    """

    template: Window  # empty
    now: int  # by the store's clock
    wait: int
    has_default_label: bool
    panes: Mapping[int, PaneCounts]  # those with predictions, oldest first
    newest: int | None  # the last pane with joined rows
    last_logged: int | None  # when a prediction was last logged, at most `now`. Its pane may be any
    predictions: int  # since the monitor was made, without repeats
    future_rows: int  # predictions, labelled or not, in panes that are ahead of the clock
    expired_unseen: int  # rows whose pane was past `keep` by the time that they were joined
    last_expired_unseen: int | None  # when that last happened
    stats: Mapping[str, int]  # as `Monitor.stats()`, which may have `defaulted` and `corrected` too
    _whole: Window

    @property
    def spec(self) -> WindowSpec:
        return self.template._spec

    @property
    def newest_prediction(self) -> int | None:
        """The time of the newest prediction, to within its pane, and at most `now`."""
        if not self.panes:
            return None
        last = next(reversed(self.panes.keys()))  # type: ignore[call-overload]
        end = (last + 1) * self.spec.step - 1
        return int(min(max(self.last_logged or end, last * self.spec.step), end, self.now))

    def window(self, first_pane: float, last_pane: float) -> Window:
        """The joined rows of just these panes, both ends included. Either end may be infinite.

        While a pane does not change, every view of one `Monitor` gives the same state object for it.
        """
        members = self._whole._state().members
        chosen = {pane: members[pane] for pane in members if first_pane <= pane <= last_pane}
        return self.template._of(self.spec.of_members(chosen, self.spec.empty.omitted_by_leaf))

    def each_pane(
        self, first_pane: float, last_pane: float, name: Hashable, work: Callable[[Any], Any]
    ) -> dict[int, Any]:
        """`work(state)` for each of these panes that has joined rows, oldest first. The state is `spec.template`'s.

        Each answer is remembered under `name` until its pane changes, for later views too. So this is the cheap
        way to anything that takes a pass over a pane's groups, such as their total.
        """
        members = self.window(first_pane, last_pane)._state().members
        return {pane: work(members[pane]) for pane in sorted(members)}
