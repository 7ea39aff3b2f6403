"""An accumulator for each stretch of event time."""

import datetime as dt
import math
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Collection
from itertools import pairwise
from typing import Any, Self

from ..core.accumulator import Accumulator, rebuilt
from ..core.result import ResultItems
from ..core.spec import Spec
from ..errors import InputError, require
from ..inputs.batch import Batch, Router
from ..inputs.roles import Safe
from ..inputs.routers import DAY, EPOCH, FURTHEST, SECOND, ByPane, duration, duration_text, instant, is_pane
from ..present import Block, Note, Picture
from ..state.format import check
from .keyed import MAX_MEMBERS, Keyed, KeyedSpec, KeyedState
from .slice_views import MOST_WINDOWS, MOST_WINDOWS_DRAWN, history_picture, history_table, window_span

Duration = dt.timedelta | str


class WindowSpec(KeyedSpec):
    """Lengths are in microseconds. A pane's key is its start divided by `step`."""

    keyword = "time"
    too_many = "panes. Pass keep= to let old ones go, or a longer step=."

    def __init__(self, kind: type, template: Spec, size: int, step: int, keep: int | None) -> None:
        self.size, self.step, self.keep, self.width = size, step, keep, size // step
        lengths = {"size": size, "step": step, "keep": keep}
        super().__init__(kind, template, **{name: n and duration_text(n) for name, n in lengths.items()})

    def router(self, batch: Batch) -> Router:
        return ByPane(batch.column("time"), self.step, refuse_future=self.keep is not None and not batch.is_checked)

    def safe_keys(self) -> Safe:
        furthest = FURTHEST / SECOND / 2
        return Safe(-furthest, furthest if self.keep is None else time.time() + DAY / SECOND - 1, times=True)

    def order(self, key: int) -> int:
        return key

    def parsed_key(self, saved: Any) -> Any:
        check(is_pane(saved, self.step), "panes")
        return saved

    def start_of(self, pane: int) -> dt.datetime:
        return EPOCH + dt.timedelta(microseconds=pane * self.step)

    def oldest_kept(self, newest: int) -> float:
        """A pane that `keep` covers in part stays whole."""
        return -math.inf if self.keep is None else newest + 1 + self.keep // -self.step

    def expiry(self, state: KeyedState, arriving: Collection[int]) -> tuple[Any, set[int]]:
        newest = max([*arriving] if state.newest is None else [*arriving, state.newest], default=None)
        if self.keep is None or newest is None:
            return newest, set()
        oldest = int(self.oldest_kept(newest))
        present = [] if state.newest is None else self.panes(state, int(self.oldest_kept(state.newest)), oldest)
        return newest, {*present, *(pane for pane in arriving if pane < oldest)}

    @staticmethod
    def panes(state: KeyedState, start: int, stop: int) -> list[int]:
        """Those in use in `range(start, stop)`, at a cost that does not grow with the others."""
        if stop - start <= len(state.members):
            return [pane for pane in range(start, stop) if pane in state.members]
        return [pane for pane in state.members if start <= pane < stop]

    def ending_with(self, state: KeyedState, last: int | None) -> Any:
        """The template's state for the window that ends with a pane."""
        panes = [] if last is None else self.panes(state, last - self.width + 1, last + 1)
        return self.total_of([state.members[pane] for pane in panes])

    def history(self, state: KeyedState, most: int | None = None) -> list[tuple[int, Any]]:
        """The last pane and the state of each window that holds rows. Only the last `most` are added up."""
        panes, members, empty = sorted(state.members), state.members, self.template.empty
        spans = pairwise([*panes, panes[-1] + 1] if panes else [])
        lasts = (last for pane, following in spans for last in range(pane, min(pane + self.width, following)))
        entries, arrived = [], 0
        # A queue of two stacks, so that each pane is added a few times however many windows hold it.
        older: list[tuple[int, Any]] = []  # oldest last, each with the total from it to the newest here
        newer: list[int] = []
        newer_total = empty
        for last in deque(lasts, most):
            first, start, arrived = last - self.width + 1, arrived, bisect_right(panes, last)
            joining = panes[max(start, bisect_left(panes, first)) : arrived]
            newer += joining
            newer_total = self.total_of([newer_total, *(members[pane] for pane in joining)])
            if newer and newer[0] < first:
                older, running = [], empty
                for pane in reversed(newer):
                    older.append((pane, running := self.total_of([running, members[pane]])))
                newer, newer_total = [], empty
            while older and older[-1][0] < first:
                older.pop()
            entries.append((last, self.total_of([newer_total, *(held for _, held in older[-1:])])))
        return entries

    def each_result(self, state: KeyedState, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        return self.template.each_result(self.ending_with(state, state.newest), keys, per_class)


class Window(Keyed):
    """Keeps a copy of `template` for each pane of `step`, by the times that `update(..., time=t)` brings.

    A window is the `size` that ends with some pane. Only the `keep` that ends with the newest pane is kept.

    >>> from streammetrics import Mean
    >>> Window(Mean(), "1m").update([1, 5, 7], time=[0, 60, 61]).compute()
    {'mean': 6.0}
    """

    _spec: WindowSpec

    def __init__(
        self, template: Accumulator, size: Duration, *, step: Duration | None = None, keep: Duration | None = None
    ) -> None:
        super().__init__(template)
        self._size = duration("size", size)
        self._step = self._size if step is None else duration("step", step)
        self._keep = None if keep is None else duration("keep", keep)
        if self._size % self._step or self._size // self._step > MAX_MEMBERS:
            problem = f"is {step!r}, but it must divide the size {size!r} into at most {MAX_MEMBERS:,} panes."
            raise InputError(problem, "step")
        if self._keep is not None and self._keep < self._size:
            raise InputError(f"is {keep!r}, but it must be at least the size {size!r}.", "keep")

    def _make_spec(self) -> Spec:
        return WindowSpec(type(self), self._template._spec, self._size, self._step, self._keep)

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        return cls(rebuilt(settings["template"]), settings["size"], step=settings["step"], keep=settings["keep"])

    @property
    def expired(self) -> int:
        """The number of rows outside `keep`, whether they were evicted or came late. They are not in `count`."""
        return int(self._state().expired)

    def current(self, now: Any = None) -> Any:
        """A new accumulator for the window that ends with the newest pane, or with the pane that holds `now`."""
        state = self._state()
        last = state.newest if now is None else instant("now", now) // self._step
        return self._template._of(self._spec.ending_with(state, last))

    def history(self) -> list[tuple[dt.datetime, dt.datetime, Any]]:
        """`(start, end, accumulator)`, in UTC, for each pane end up to the newest whose window holds rows."""
        return self._history()

    def total(self, start: Any = None, end: Any = None) -> Any:
        """A new accumulator with each kept row once. With times, only the panes that start in `[start, end)`."""
        state, spec = self._state(), self._spec
        if start is None and end is None:
            return self._template._of(spec.total(state))
        first = -2 * FURTHEST if start is None else self._bound("start", start, state)
        last = 2 * FURTHEST if end is None else self._bound("end", end, state)
        if first > last:
            raise InputError(f"is {start!r}, which is after the end {end!r}. Swap them.", "start")
        panes = spec.panes(state, -(-first // self._step), -(-last // self._step))
        return self._template._of(spec.total_of([state.members[pane] for pane in panes]))

    def _bound(self, name: str, value: Any, state: KeyedState) -> int:
        moment = instant(name, value)
        pane, inside = divmod(moment, self._step)
        if inside and pane in state.members:
            warning = (
                f"{name} lies inside a pane of {duration_text(self._step)}, whose rows cannot be told apart, so it is "
                f"read as {self._spec.start_of(pane + 1)}. Give a time at which a pane starts."
            )
            self._place[0].warn({"a time inside a pane": warning})
        return moment

    def resample(self, size: Duration) -> "Window":
        """A new Window of the kept rows, whose size and step are `size`. It has no `keep`."""
        state, coarser = self._state(), Window(self._template, size)
        panes, rest = divmod(coarser._step, self._step)
        if rest:
            step = duration_text(self._step)
            raise InputError(f"is {size!r}, but panes cannot be cut. Give a multiple of the step, {step}.", "size")
        return coarser._of(coarser._spec.rekeyed(state, lambda pane: pane // panes, state.form))

    def to_frame(self) -> Any:
        """`history()` as a pandas data frame: each window's start, end and count, then its metrics."""
        pd = require("pandas", "pandas")
        rows = [{"start": start, "end": end, "count": one.count, **one.compute()} for start, end, one in self.history()]
        columns = dict.fromkeys(["start", "end", "count", *self._template._all_results()])
        return pd.DataFrame(rows, columns=[*columns | {key: None for row in rows for key in row}])

    def _history(self, most: int | None = None) -> list[tuple[dt.datetime, dt.datetime, Any]]:
        spec = self._spec
        return [
            (spec.start_of(last - spec.width + 1), spec.start_of(last + 1), self._template._of(state))
            for last, state in spec.history(self._state(), most)
        ]

    def _overall(self) -> Any:
        return self.current()._overall()

    def _details(self, level: float | None) -> list[Block]:
        history = self._history(MOST_WINDOWS + 1)
        start, end, current = history[-1]
        note = f"The current window is {window_span(start, end)} UTC. Rows in it: {current.count:,}."
        expired = f" Rows expired: {self.expired:,}." if self.expired else ""
        return [Note(note + expired), history_table(history, self._main_keys(), level), *current._details(level)]

    def _picture_of(self, key: str, level: float) -> Picture:
        step = dt.timedelta(microseconds=self._step)
        return history_picture(self._history(MOST_WINDOWS_DRAWN + 1), step, key, level)

    def _slice_blocks(self, level: float) -> list[Block]:
        keys = self._main_keys()
        return [self._picture_of(keys[0], level), history_table(self._history(MOST_WINDOWS + 1), keys, level)]

    def _pictures(self, level: float) -> list[Picture]:
        return [self._picture_of(self._main_keys()[0], level), *self.current()._pictures(level)]

    def __repr__(self) -> str:
        shape, state = f"{type(self._template).__name__}, {duration_text(self._size)}", self._state()
        return f"<Window({shape}): {len(state.members):,} panes, {state.count:,} rows>"
