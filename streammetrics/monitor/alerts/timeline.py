"""Panes in order, as alerts read them from a Window or a monitor."""

import datetime as dt
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...compose.keyed import KeyedState
from ...compose.window import Window
from ...inputs.keys.times import SECOND
from ...internal import spec_of, state_of, template_of, with_state
from ...state.segments import Array
from .verdict import Period

Answer = TypeVar("Answer")

HORIZON = 2048  # the panes with rows that an alert looks back on; a week of 5-minute ones


class Choice(NamedTuple):
    """The last pane to judge, if there is one, and why a good result there would not show that all is well."""

    last: int | None
    doubt: str = ""
    may_be_filling: bool = False


class Timeline:
    """Of a Window, which knows no labels and no clock: its newest pane is the present."""

    model = ""

    def __init__(self, window: Window) -> None:
        self._state, self.template, self.spec = state_of(window), template_of(window), spec_of(window)
        self.blank = window.empty()
        self.panes: Array = self._state.keys.column()  # those with rows, oldest first
        self.counts: Array = self._state.members.counts  # their rows

    def now(self) -> int:
        return int(time.time() * SECOND)

    def read(self, first: int, last: int) -> KeyedState:
        """Return the state of a Window with just these panes."""
        return self.spec.only(self._state, self.spec.places(self._state, first, last + 1))

    def each_block(self, first: int, last: int, name: Hashable, work: Callable[[KeyedState], Answer]) -> list[Answer]:
        """Return `work` of the states that together hold these panes. A monitor remembers the answers by `name`."""
        return [work(state)] if len((state := self.read(first, last)).keys) else []

    def versions(self, first: int, last: int) -> Mapping[int, Hashable] | None:
        """Return for each pane something that changes when its rows do, if that is known."""
        return None

    def groups_with_traffic(self, last: int) -> Collection[Any]:
        """Return the groups that are known to be in use when the pane `last` is judged, with rows or without."""
        return ()

    def doubt(self, key: str, lag: int | None) -> str:
        """Return why no good value of this key would show that all is well, or ""."""
        return ""

    def window_ending(self, last: int | None) -> Any:
        if last is None:
            return self.template.empty()
        return with_state(self.template, self.spec.total(self.read(last - self.spec.width + 1, last)))

    def period(self, first: int, last: int) -> Period:
        return self.start_of(first), self.start_of(last + 1)

    def start_of(self, pane: int) -> Any:
        """Return its time in UTC, or its first step where the Window counts training steps."""
        start = self.spec.start_of(pane)
        return start if self.spec.counts_steps else start.astimezone(dt.UTC)

    def pane_before(self, lag: int) -> int:
        """Return the last pane that had ended that long ago."""
        return int(self.spec.pane_of(self.now() - lag)) - 1

    def horizon(self, last: int) -> int:
        """Return the first pane that a verdict on the pane `last` may rest on."""
        stop = int(self.panes.searchsorted(last, "right"))
        return int(self.panes[max(stop - HORIZON, 0)]) if stop else last

    def rows_between(self, first: int, last: int) -> int:
        return int(self.counts[slice(*self.panes.searchsorted([first, last + 1]))].sum())

    def window_to_judge(self, min_rows: int, lag: int | None = None) -> Choice:
        return self._newest_with(min_rows, self.panes) if lag is None else Choice(self.pane_before(lag))

    def panes_to_judge(self, lag: int | None = None) -> Choice:
        """As `window_to_judge`, for an alert that adds up panes."""
        if lag is not None:
            return Choice(self.pane_before(lag))
        return Choice(int(self.panes[-1]) if len(self.panes) else None, may_be_filling=True)

    def _newest_with(self, min_rows: int, lasts: Array) -> Choice:
        """Choose the newest of `lasts`, unless the few rows there are all that follow a long silence."""
        if not len(lasts):
            return Choice(None)
        last, width = int(lasts[-1]), self.spec.width
        stop = int(self.panes.searchsorted(last, "right"))
        needed = self.panes[:stop][::-1][: self.counts[:stop][::-1].cumsum().searchsorted(min_rows) + 1]
        gaps = -np.diff(needed)
        if len(gaps) and gaps.max() > max(width, gaps.sum() / 2):
            before = int(needed[gaps.argmax() + 1])
            if before in lasts and self.rows_between(before - width + 1, before) >= min_rows:
                return Choice(before, "Later windows have too few rows to judge.")
        return Choice(last)
