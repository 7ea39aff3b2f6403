"""An accumulator for each stretch of event time."""

import datetime as dt
from typing import Any, Self

import numpy as np

from ..core.accumulator import Accumulator, rebuilt
from ..core.spec import Spec
from ..errors import InputError, require
from ..inputs.keys.panes import Length, Panes, checked_zone
from ..inputs.keys.times import FURTHEST
from ..present import Block, Note, Picture
from ..state.keys import Keys
from ..state.segments import distinct
from .frames import columns_of
from .slice_views import MOST_WINDOWS, MOST_WINDOWS_DRAWN, history_picture, history_table, window_span
from .sliced import Sliced
from .tasks import leading_keys
from .window_spec import WindowSpec

Duration = dt.timedelta | str
Span = Duration | int
MAX_WIDTH = 100_000  # panes in one window


class Window(Sliced):
    """Keeps the metrics of `template` for each pane of `step`, by the times that `update(..., time=t)` brings.

    A window is the `size` that ends with some pane. Only the `keep` that ends with the newest pane is kept.
    Whole numbers count training steps. With `tz`, days, weeks and months are local ones, and so are naive times.

    >>> from streammetrics import Mean
    >>> Window(Mean(), "1m").update([1, 5, 7], time=[0, 60, 61]).compute()
    {'mean': 6.0}
    """

    _spec: WindowSpec

    def __init__(
        self, template: Accumulator, size: Span, *, step: Span | None = None, keep: Span | None = None, tz: Any = None
    ) -> None:
        super().__init__(template)
        self._size = Length.of("size", size)
        self._panes = Panes(self._size if step is None else Length.of("step", step), checked_zone(tz))
        self._keep = None if keep is None else Length.of("keep", keep)
        width, rest = divmod(self._size.amount, self._panes.step.amount)
        if rest or width > MAX_WIDTH or self._size.unit != self._panes.step.unit:
            problem = f"is {step!r}, but it must divide the size {size!r} into at most {MAX_WIDTH:,} equal panes."
            raise InputError(problem, "step")
        counts_steps = self._size.unit == "steps"
        if (self._keep and (self._keep.unit == "steps") != counts_steps) or (counts_steps and tz is not None):
            raise InputError(
                "A Window counts steps or time. Give size, step and keep all as whole numbers, with no tz, "
                "or all as durations."
            )
        if self._keep and self._keep.amount < self._size.amount:
            raise InputError(f"is {keep!r}, but it must be at least the size {size!r}.", "keep")

    def _make_spec(self) -> Spec:
        return WindowSpec(type(self), self._template._spec, self._size, self._panes, self._keep)

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        lengths = {name: value for name, value in settings.items() if name != "template"}
        return cls(rebuilt(settings["template"]), **lengths)

    @property
    def expired(self) -> int:
        """The number of rows outside `keep`, whether they were evicted or came late. They are not in `count`."""
        return int(self._state().extra.item())

    def current(self, now: Any = None) -> Any:
        """Return a new accumulator for the window that ends with the newest pane, or with the pane that holds `now`."""
        runs = self._runs()
        last = self._spec.newest_of(runs) if now is None else self._spec.pane_of(self._panes.moment("now", now))
        return self._template._with_state(self._spec.ending_with(runs, last))

    def history(self) -> list[tuple[Any, Any, Any]]:
        """Return `(start, end, accumulator)` for each pane end up to the newest whose window holds rows."""
        return self._history()

    def total(self, start: Any = None, end: Any = None) -> Any:
        """Return a new accumulator with each kept row once. With times, only the panes that start in `[start, end)`."""
        state, spec = self._state(), self._spec
        if start is None and end is None:
            return self._template._with_state(spec.total(state))
        if (
            start is not None
            and end is not None
            and self._panes.moment("start", start) > self._panes.moment("end", end)
        ):
            raise InputError(f"is {start!r}, which is after the end {end!r}. Swap them.", "start")
        first = -2 * FURTHEST if start is None else self._first_pane_from("start", start, state)
        stop = 2 * FURTHEST if end is None else self._first_pane_from("end", end, state)
        return self._template._with_state(spec.between([state], first, stop))

    def _first_pane_from(self, name: str, value: Any, state: Any) -> int:
        spec, moment = self._spec, self._panes.moment(name, value)
        if spec.start(pane := spec.pane_of(moment)) == moment:
            return pane
        if state.keys.find(pane) is not None:
            problem = (
                f"lies inside a pane of {self._panes.step.setting()}, whose rows cannot be told apart. "
                f"Give a time at which a pane starts, such as {spec.start_of(pane)} or {spec.start_of(pane + 1)}."
            )
            raise InputError(problem, name)
        return pane + 1

    def resample(self, size: Span, *, tz: Any = None) -> "Window":
        """Return a new Window of the kept rows, whose size and step are `size`. It has no `keep`.

        Its zone is `tz`, or else this one's.
        """
        state, mine = self._state(), self._panes
        coarser = Window(self._template, size, tz=mine.zone if tz is None else tz)
        theirs, panes = coarser._panes, state.keys.column()
        if theirs.step.unit == mine.step.unit:
            fits = not theirs.step.amount % mine.step.amount
        else:
            fits = (mine.step.unit, theirs.step.unit) == ("time", "months")
        if fits and (mine.zone or theirs.zone or theirs.step.unit == "months"):
            starts, ends = (np.array([*map(mine.start, own.tolist())], np.int64) for own in (panes, panes + 1))
            fits = np.array_equal(panes := theirs.of(starts), theirs.of(ends - 1))
        elif fits:
            panes = panes // (theirs.step.amount // mine.step.amount)
        if not fits:
            problem = (
                f"is {size!r}, but panes cannot be cut. Give a multiple of the step, {mine.step.setting()}. For a zone "
                "whose days start inside a pane, make the Window with that tz=, or with a shorter step."
            )
            raise InputError(problem, "size")
        codes, values = distinct(panes)
        return coarser._with_state(coarser._spec.rekeyed(state, Keys((values,), (codes,)), state.schema))

    def to_frame(self) -> Any:
        """Return `history()` as a pandas data frame: each window's start, end and count, then its metrics."""
        pd, spec = require("pandas", "pandas"), self._spec
        lasts, cells, state = spec.history(self._state())
        if "by" in spec.arguments:  # each window has the keys of its own groups
            own = [self._cell(state, at) for at in range(len(state.counts))]
            rows = [{"count": one.count, **one.compute()} for one in own]
            names = dict.fromkeys(["count", *self._template._all_results(), *(key for row in rows for key in row)])
            frame = pd.DataFrame(rows, columns=[*names])
        else:
            frame = pd.DataFrame(columns_of(spec.template, state, None, False, None))
        frame = frame.iloc[cells].reset_index(drop=True)
        frame.insert(0, "start", [spec.start_of(last - spec.width + 1) for last in lasts.tolist()])
        frame.insert(1, "end", [spec.start_of(last + 1) for last in lasts.tolist()])
        return frame

    def _history(self, most: int | None = None) -> list[tuple[Any, Any, Any]]:
        spec = self._spec
        lasts, cells, state = spec.history(self._state(), most)
        own = [spec.template.cell(state, at) for at in range(len(state.counts))]
        return [
            (spec.start_of(last - spec.width + 1), spec.start_of(last + 1), self._template._with_state(own[cell]))
            for last, cell in zip(lasts.tolist(), cells.tolist(), strict=True)
        ]

    def _overall(self) -> Any:
        return self.current()._overall()

    def _unit(self) -> str:
        return "in steps" if self._spec.counts_steps else str(self._panes.zone or "UTC")

    def _details(self, level: float | None) -> list[Block]:
        history = self._history(MOST_WINDOWS + 1)
        start, end, current = history[-1]
        note = f"The current window is {window_span(start, end)} {self._unit()}. Rows in it: {current.count:,}."
        expired = f" Rows expired: {self.expired:,}." if self.expired else ""
        return [Note(note + expired), history_table(history, self._main_keys(), level), *current._details(level)]

    def _picture_of(self, key: str, level: float) -> Picture:
        step: Any = self._spec.step if self._spec.counts_steps else dt.timedelta(microseconds=self._spec.step)
        return history_picture(self._history(MOST_WINDOWS_DRAWN + 1), step, key, level)

    def _slice_blocks(self, level: float, metric: str | None) -> list[Block]:
        leading = leading_keys(self.total()._overall())
        keys = [*dict.fromkeys([metric or leading[0], *leading])]
        return [self._picture_of(keys[0], level), history_table(self._history(MOST_WINDOWS + 1), keys, level)]

    def _pictures(self, level: float) -> list[Picture]:
        return [self._picture_of(self._main_keys()[0], level), *self.current()._pictures(level)]

    def __repr__(self) -> str:
        shape, state = f"{type(self._template).__name__}, {self._size.setting()}", self._state()
        return f"<Window({shape}): {len(state.keys):,} panes, {state.count:,} rows>"
