"""An accumulator for each stretch of event time."""

import datetime as dt
from typing import Any, Self

from ..core.accumulator import Accumulator, rebuilt
from ..core.spec import Spec
from ..errors import InputError, require
from ..inputs.keys.times import FURTHEST, duration, duration_text, instant
from ..present import Block, Note, Picture
from ..state.keys import Keys
from ..state.segments import distinct
from .frames import columns_of
from .slice_views import MOST_WINDOWS, MOST_WINDOWS_DRAWN, history_picture, history_table, window_span
from .sliced import Sliced
from .window_spec import WindowSpec

Duration = dt.timedelta | str
MAX_WIDTH = 100_000  # panes in one window


class Window(Sliced):
    """Keeps the metrics of `template` for each pane of `step`, by the times that `update(..., time=t)` brings.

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
        if self._size % self._step or self._size // self._step > MAX_WIDTH:
            problem = f"is {step!r}, but it must divide the size {size!r} into at most {MAX_WIDTH:,} panes."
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
        return int(self._state().extra.item())

    def current(self, now: Any = None) -> Any:
        """A new accumulator for the window that ends with the newest pane, or with the pane that holds `now`."""
        runs = self._runs()
        last = self._spec.newest_of(runs) if now is None else instant("now", now) // self._step
        return self._template._with_state(self._spec.ending_with(runs, last))

    def history(self) -> list[tuple[dt.datetime, dt.datetime, Any]]:
        """`(start, end, accumulator)`, in UTC, for each pane end up to the newest whose window holds rows."""
        return self._history()

    def total(self, start: Any = None, end: Any = None) -> Any:
        """A new accumulator with each kept row once. With times, only the panes that start in `[start, end)`."""
        state, spec = self._state(), self._spec
        if start is None and end is None:
            return self._template._with_state(spec.total(state))
        first = -2 * FURTHEST if start is None else self._bound("start", start, state)
        last = 2 * FURTHEST if end is None else self._bound("end", end, state)
        if first > last:
            raise InputError(f"is {start!r}, which is after the end {end!r}. Swap them.", "start")
        return self._template._with_state(spec.between([state], -(-first // self._step), -(-last // self._step)))

    def _bound(self, name: str, value: Any, state: Any) -> int:
        moment = instant(name, value)
        pane, inside = divmod(moment, self._step)
        if inside and state.keys.find(pane) is not None:
            before, after = self._spec.start_of(pane), self._spec.start_of(pane + 1)
            problem = (
                f"lies inside a pane of {duration_text(self._step)}, whose rows cannot be told apart. "
                f"Give a time at which a pane starts, such as {before} or {after}."
            )
            raise InputError(problem, name)
        return moment

    def resample(self, size: Duration) -> "Window":
        """A new Window of the kept rows, whose size and step are `size`. It has no `keep`."""
        state, coarser = self._state(), Window(self._template, size)
        panes, rest = divmod(coarser._step, self._step)
        if rest:
            step = duration_text(self._step)
            raise InputError(f"is {size!r}, but panes cannot be cut. Give a multiple of the step, {step}.", "size")
        codes, values = distinct(state.keys.column() // panes)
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

    def _history(self, most: int | None = None) -> list[tuple[dt.datetime, dt.datetime, Any]]:
        spec = self._spec
        lasts, cells, state = spec.history(self._state(), most)
        own = [spec.template.cell(state, at) for at in range(len(state.counts))]
        return [
            (spec.start_of(last - spec.width + 1), spec.start_of(last + 1), self._template._with_state(own[cell]))
            for last, cell in zip(lasts.tolist(), cells.tolist(), strict=True)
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
        return f"<Window({shape}): {len(state.keys):,} panes, {state.count:,} rows>"
