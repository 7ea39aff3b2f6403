"""Panes in order, as alerts read them from a Window or a monitor."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ...compose.window import Window
from ...inputs.keys.times import SECOND
from ...internal import spec_of, state_of, template_of, with_state
from .verdict import Period

Task = TypeVar("Task", bound=Hashable)
Answer = TypeVar("Answer")


class Memo:
    """Answers that hold for as long as the states that they came from. A state never changes, so identity tells."""

    def __init__(self) -> None:
        self._known: dict[Any, tuple[Any, Any]] = {}
        self._most = 0

    def recall(self, wanted: Mapping[Task, Any], work: Callable[[Task], Answer], room: int = 0) -> list[Answer]:
        """`work(task)` for each task, unless it was done before for the same states.

        It keeps about twice as many answers as the largest call has asked for, or as `room` if that is more.
        """
        known, answers = self._known, []
        for task, states in wanted.items():
            if (entry := known.get(task)) is None or entry[0] != states:
                entry = known[task] = states, work(task)
            answers.append(entry[1])
        self._most = max(self._most, len(wanted), room)
        if len(known) > 2 * self._most + 64:
            self._known = {task: known[task] for task in [*[*known][-self._most // 2 :], *wanted]}
        return answers


class Choice(NamedTuple):
    """The last pane to judge, if there is one, and why a good result there would not show that all is well."""

    last: int | None
    doubt: str = ""
    may_be_filling: bool = False


class Timeline:
    """Of a Window, which knows no labels and no clock: its newest pane is the present."""

    def __init__(self, window: Window) -> None:
        self._window, self.template, self.spec = window.copy(), template_of(window), spec_of(window)
        self._windows: dict[int, Any] = {}  # by last pane: all alerts of a page judge the same one

    def now(self) -> int:
        return int(time.time() * SECOND)

    def rows(self) -> dict[int, int]:
        """For each pane with rows, oldest first."""
        state = state_of(self._window)
        return {pane: rows for pane, rows in zip(state.keys, state.members.counts.tolist(), strict=True) if rows}

    def states(self, first: int, last: int) -> dict[int, Any]:
        """The template's, for the panes with rows from `first` to `last`, oldest first."""
        state = state_of(self._window)
        places = self.spec.places(state, first, last + 1).tolist()
        return {state.keys[at]: self.spec.template.cell(state.members, at) for at in places}

    def window_ending(self, last: int | None) -> Any:
        if last is None:
            return self.template.empty()
        if last not in self._windows:
            self._windows[last] = self.total_of([*self.states(last - self.spec.width + 1, last).values()])
        return self._windows[last].copy()

    def total_of(self, states: Sequence[Any]) -> Any:
        """Return a new accumulator like the template, with the rows of some panes."""
        return with_state(self.template, self.spec.template.add([self.spec.template.empty, *states]))

    def period(self, first: int, last: int) -> Period:
        return self.spec.start_of(first), self.spec.start_of(last + 1)

    def pane_before(self, lag: int) -> int:
        """The last pane that had ended that long ago."""
        return (self.now() - lag) // self.spec.step - 1

    def window_to_judge(self, min_rows: int, lag: int | None = None) -> Choice:
        if lag is not None:
            return Choice(self.pane_before(lag))
        rows = self.rows()
        return self._newest_with(min_rows, rows, [*rows])

    def panes_to_judge(self, lag: int | None = None) -> Choice:
        """For an alert that adds up panes."""
        if lag is not None:
            return Choice(self.pane_before(lag))
        return Choice(self.spec.newest(state_of(self._window)), may_be_filling=True)

    def _newest_with(self, min_rows: int, rows: dict[int, int], lasts: list[int]) -> Choice:
        """Of the windows that end with `lasts`, the newest with enough rows. Failing that, the newest."""
        panes, width = [*rows], self.spec.width
        inside, start, stop = 0, len(panes), len(panes)
        for last in reversed(lasts):
            while start and panes[start - 1] > last - width:
                start -= 1
                inside += rows[panes[start]]
            while stop > start and panes[stop - 1] > last:
                stop -= 1
                inside -= rows[panes[stop]]
            if inside >= min_rows:
                return Choice(last, "Later windows have too few rows to judge." if lasts[-1] - last > width else "")
        return Choice(lasts[-1] if lasts else None)
