"""An accumulator for each stretch of event time."""

import datetime as dt
from bisect import bisect_left, bisect_right
from collections import deque
from itertools import chain, pairwise
from typing import Any, Self

from ..errors import InputError
from ..inputs.batch import Batch, Form, Router
from ..inputs.routers import EPOCH, ByPane, duration, duration_text, instant, is_pane
from ..metrics.accumulator import Accumulator, rebuilt
from ..metrics.intervals import Interval
from ..present import Block, Note, Picture
from ..state.format import check
from ..threads import LOCK
from .keyed import MAX_MEMBERS, Keyed
from .slice_views import history_picture, history_table, window_span

Duration = dt.timedelta | str


class Window(Keyed):
    """Keeps a copy of `template` for each pane of `step`, by the times that `update(..., time=t)` brings.

    A window is the `size` that ends with some pane. Only the `keep` that ends with the newest pane is kept.

    >>> from streammetrics import Mean
    >>> Window(Mean(), "1m").update([1, 5, 7], time=[0, 60, 61]).compute()
    {'mean': 6.0}
    """

    _keyword = "time"
    _too_many = "panes. Pass keep= to let old ones go, or a longer step=."

    def __init__(
        self,
        template: Accumulator,
        size: Duration,
        *,
        step: Duration | None = None,
        keep: Duration | None = None,
    ) -> None:
        super().__init__(template)
        self._size = duration("size", size)
        self._step = self._size if step is None else duration("step", step)
        self._keep = None if keep is None else duration("keep", keep)
        if self._size % self._step or self._size // self._step > MAX_MEMBERS:
            raise InputError(
                f"is {step!r}, but it must divide the size {size!r} into at most {MAX_MEMBERS:,} panes.",
                "step",
            )
        if self._keep is not None and self._keep < self._size:
            raise InputError(f"is {keep!r}, but it must be at least the size {size!r}.", "keep")

    def _router(self, batch: Batch) -> Router:
        return ByPane(batch.column("time"), self._step, refuse_future=self._keep is not None)

    def _order(self, key: int) -> int:
        return key

    def _parsed_key(self, saved: Any, form: Form) -> Any:
        check(is_pane(saved, self._step), "panes")
        return saved

    def _oldest_kept(self, newest: int) -> float:
        """A pane that `keep` covers in part stays whole."""
        return -float("inf") if self._keep is None else newest + 1 + self._keep // -self._step

    def _expired_keys(self, arriving: list[int]) -> set[int]:
        if self._keep is None or all(pane in self._members for pane in arriving):
            return set()
        oldest = self._oldest_kept(max(chain(arriving, self._members)))
        return {pane for pane in chain(arriving, self._members) if pane < oldest}

    def _described(self) -> dict[str, Any]:
        lengths = {"size": self._size, "step": self._step, "keep": self._keep}
        return {"template": self._template._description()} | {
            name: n and duration_text(n) for name, n in lengths.items()
        }

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        return cls(rebuilt(settings["template"]), settings["size"], step=settings["step"], keep=settings["keep"])

    @property
    def expired(self) -> int:
        """The number of rows outside `keep`, whether they were evicted or came late. They are not in `count`."""
        return self._rest.expired

    def current(self, now: Any = None) -> Any:
        """A new accumulator for the window that ends with the newest pane, or with the pane that holds `now`."""
        with LOCK:
            last = max(self._members, default=0) if now is None else instant("now", now) // self._step
            first = last - self._size // self._step + 1
            return self._total_of([member for pane, member in self._members.items() if first <= pane <= last])

    def history(self) -> list[tuple[dt.datetime, dt.datetime, Any]]:
        """`(start, end, accumulator)`, in UTC, for each pane end up to the newest whose window holds rows."""
        return self.copy()._history()

    def _history(self, most: int | None = None) -> list[tuple[dt.datetime, dt.datetime, Any]]:
        """Only the last `most` entries are added up."""
        panes, width = sorted(self._members), self._size // self._step
        spans = pairwise([*panes, panes[-1] + 1] if panes else [])
        lasts = (last for pane, following in spans for last in range(pane, min(pane + width, following)))
        entries, arrived = [], 0
        # A queue of two stacks, so that each pane is added a few times however many windows hold it.
        older: list[tuple[int, Accumulator]] = []  # oldest last, each with the total from it to the newest here
        newer: list[int] = []
        newer_total = self._template.empty()
        for last in deque(lasts, most):
            first, start, arrived = last - width + 1, arrived, bisect_right(panes, last)
            joining = panes[max(start, bisect_left(panes, first)) : arrived]
            newer += joining
            newer_total = self._total_of([newer_total, *(self._members[pane] for pane in joining)])
            if newer and newer[0] < first:
                older, running = [], self._template.empty()
                for pane in reversed(newer):
                    older.append((pane, running := self._total_of([running, self._members[pane]])))
                newer, newer_total = [], self._template.empty()
            while older and older[-1][0] < first:
                older.pop()
            total = self._total_of([newer_total, *(held for _, held in older[-1:])])
            entries.append((self._start_of(first), self._start_of(last + 1), total))
        return entries

    def _start_of(self, pane: int) -> dt.datetime:
        return EPOCH + dt.timedelta(microseconds=pane * self._step)

    def _compute(self, zero_division: float) -> dict[str, float]:
        return self.current()._compute(zero_division)  # type: ignore[no-any-return]

    def _interval(self, key: str, level: float) -> Interval | None:
        return self.current()._interval(key, level)  # type: ignore[no-any-return]

    def _overall(self) -> Any:
        return self.current()._overall()

    def _details(self, level: float | None) -> list[Block]:
        [(start, end, current)] = self._history(1)
        note = f"The current window is {window_span(start, end)} UTC. Rows in it: {current.count:,}."
        expired = f" Rows expired: {self.expired:,}." if self.expired else ""
        return [Note(note + expired), history_table(self, level), *current._details(level)]

    def _picture_of(self, key: str, level: float) -> Picture:
        return history_picture(self, key, level)

    def _pictures(self, level: float) -> list[Picture]:
        return [self._picture_of(self._main_keys()[0], level), *self.current()._pictures(level)]

    def __repr__(self) -> str:
        shape = f"{type(self._template).__name__}, {duration_text(self._size)}"
        return f"<Window({shape}): {len(self._members):,} panes, {self.count:,} rows>"
