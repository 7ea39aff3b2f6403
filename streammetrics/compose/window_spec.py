"""The spec of a Window."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.conflicts import check_countable
from ..core.result import ResultItems
from ..core.spec import Spec
from ..errors import InputError
from ..inputs.batch import Batch, Doubt, Rows
from ..inputs.keys.panes import ByPane, Length, Panes
from ..inputs.keys.times import (
    FURTHEST,
    LAST_DATE,
    SECOND,
    dates_or_seconds,
    lead_allowed,
)
from ..inputs.roles import Safe
from ..state.keys import Keys
from ..state.segments import NO_CELLS, Array, cells_of, edges_from, sums_within
from .keyed import KeyedSpec, KeyedState

MAX_WINDOWS = 500_000  # in a history
_YEAR_1971 = 365 * 86_400 * SECOND


class WindowSpec(KeyedSpec):
    """Lengths and moments are in microseconds, or in training steps. A member's key is the number of its pane.

    Where panes follow a calendar, `step` is only their usual length, so go by `pane_of` and `start`.
    """

    keyword = "time"
    too_many = "panes. Pass keep= to let old ones go, or a longer step=."

    def __init__(self, kind: type, template: Spec, size: Length, panes: Panes, keep: Length | None) -> None:
        self.size, self.step, self.keep = size.amount, panes.step.amount, keep.amount if keep else None
        self.panes, self.width, self.tz = panes, self.size // self.step, panes.zone
        self.counts_steps = size.unit == "steps"
        lengths = {"size": size.setting(), "step": panes.step.setting(), "keep": keep and keep.setting()}
        super().__init__(kind, template, **lengths, **({"tz": self.tz.key} if self.tz else {}))
        self.can_expire |= keep is not None

    def prepare(self, batch: Batch) -> list[Rows]:
        lead = None if self.keep is None or batch.is_checked else lead_allowed(self.keep)
        router = ByPane(batch, self.panes, lead)
        rows = self.template.prepare(batch.routed(router))
        if router.may_be_dates:
            batch.doubts.append(Doubt(self, lambda state: self._counts_from_zero(state.keys), dates_or_seconds()))
        return rows

    def _counts_from_zero(self, keys: Keys) -> bool:
        """Whether some time lies in 1970, as those of a simulation do."""
        return bool(len(keys)) and keys.values[0].item(0) * self.step < _YEAR_1971

    def safe_keys(self, keys: Keys) -> Safe:
        if self.counts_steps:
            return Safe(whole=True)
        furthest = FURTHEST / SECOND / 2
        latest = furthest if self.keep is None else time.time() + lead_allowed(self.keep) / SECOND / 2
        return Safe(
            -furthest if self._counts_from_zero(keys) else LAST_DATE + 1, latest, times=not (self.tz and self.keep)
        )

    def are_valid(self, keys: Keys) -> bool:
        panes = keys.values[0]
        are_numbers = not keys.are_tuples and panes.dtype == np.int64
        return are_numbers and max(-panes.item(0), panes.item(-1)) <= FURTHEST // self.step + 1

    def pane_of(self, moment: int) -> int:
        return int(self.panes.of(np.array([moment], np.int64)).item())

    def start(self, pane: int) -> int:
        return self.panes.start(pane)

    def start_of(self, pane: int) -> Any:
        """Return when a pane starts, as a datetime in the window's zone, or as a training step."""
        return self.panes.shown(self.start(pane))

    def oldest_kept(self, newest: Any) -> Any:
        """Return the oldest pane that is kept. One that `keep` covers in part stays whole."""
        return -math.inf if self.keep is None else newest + 1 + self.keep // -self.step

    def settled(self, state: KeyedState) -> KeyedState:
        if self.keep is not None and len(state.keys):
            panes, newest = _with_newest(state)
            if np.count_nonzero(is_old := panes < self.oldest_kept(newest)):
                expired = sums_within(np.where(is_old, self.template.rows_seen(state.members), 0), state.edges)
                check_countable(int(state.extra.sum()) + int(expired.sum()))
                state = replace(self.only(state, np.flatnonzero(~is_old)), extra=state.extra + expired)
        return super().settled(state)

    def rows_seen(self, state: KeyedState) -> Array:
        return np.asarray(state.extra + super().rows_seen(state))

    # Reading a state of one cell

    @staticmethod
    def newest(state: KeyedState) -> int | None:
        return int(state.keys[-1]) if len(state.keys) else None

    @staticmethod
    def places(state: KeyedState, start: int, stop: int) -> Array:
        """Return those of the panes in `range(start, stop)`, at a cost that does not grow with the others."""
        if not len(state.keys):
            return NO_CELLS
        return np.arange(*state.keys.codes[0].searchsorted(state.keys.values[0].searchsorted([start, stop])))

    def between(self, runs: Sequence[KeyedState], start: int, stop: int) -> Any:
        """Return the template's state for the kept panes in `range(start, stop)`, of the sum of some states."""
        if (newest := self.newest_of(runs)) is not None:
            start = max(start, self.oldest_kept(newest))
        own = [self.template.take(run.members, self.places(run, start, stop)) for run in runs]
        return self.template.add(own, [np.zeros_like(members.counts) for members in own])

    def newest_of(self, runs: Sequence[KeyedState]) -> int | None:
        return max((newest for run in runs if (newest := self.newest(run)) is not None), default=None)

    def ending_with(self, runs: Sequence[KeyedState], last: int | None) -> Any:
        """Return the template's state for the window that ends with a pane."""
        return self.template.empty if last is None else self.between(runs, last - self.width + 1, last + 1)

    def narrowed(self, runs: Sequence[KeyedState]) -> Any:
        if (last := self.newest_of(runs)) is None:
            return self.empty
        return self.with_member(self.empty, last, self.ending_with(runs, last))

    def history(self, state: KeyedState, most: int | None = None) -> tuple[Array, Array, Any]:
        """Return the last pane of each window that holds rows, its cell, and the template's state with those cells.

        Windows that hold the same panes share a cell. With `most`, there are only so many of the last windows.
        """
        panes = state.keys.column()
        repeats = np.minimum(np.diff(panes, append=panes[-1:] + 1), self.width)
        first = 0 if most is None else max(int(np.count_nonzero(repeats[::-1].cumsum()[::-1] >= most)) - 1, 0)
        if (count := int(repeats[first:].sum())) > MAX_WINDOWS and most is None:
            raise InputError(
                f"The history has {count:,} windows, and at most {MAX_WINDOWS:,} can be listed. "
                "Read resample(size) with a longer step, or current(now) for one window."
            )
        edges = edges_from(repeats[first:])
        lasts = (np.arange(count) + (panes[first:] - edges[:-1]).repeat(repeats[first:]))[-(most or count) :]
        starts, stops = panes.searchsorted(lasts - self.width + 1), panes.searchsorted(lasts, "right")
        is_new = np.diff(starts + stops, prepend=-1) != 0
        return lasts, is_new.cumsum() - 1, self._sums_of_ranges(state.members, starts[is_new], stops[is_new])

    def _sums_of_ranges(self, members: Any, starts: Array, stops: Array) -> Any:
        """Return a cell for each range of members. Pairs are added up level by level, so a range needs few sums."""
        template, size, first = self.template, len(starts), int(starts[0]) if len(starts) else 0
        members = template.take(members, np.arange(first, len(members.counts)))
        total, starts, stops = template.take(template.empty, np.zeros(size, np.int64)), starts - first, stops - first
        while np.count_nonzero(are_left := starts < stops):
            lefts = np.flatnonzero(are_left & ((starts % 2 == 1) | (stops - starts == 1)))
            starts = starts + np.bincount(lefts, minlength=size)
            rights = np.flatnonzero((starts < stops) & (stops % 2 == 1))
            ends = template.take(members, np.concatenate([starts[lefts] - 1, stops[rights] - 1]))
            total = template.add([total, ends], [np.arange(size), np.concatenate([lefts, rights])], size)
            starts, stops, count = (starts + 1) // 2, stops // 2, len(members.counts)
            if np.count_nonzero(starts < stops):
                members = self.total_of(members, np.arange(count) // 2, (count + 1) // 2)
        return total

    # Reading any state

    def current(self, state: KeyedState) -> Any:
        """Return the template's state for the newest window of each cell."""
        if len(state.extra) == 1:
            return self.ending_with([state], self.newest(state))
        panes, newest = _with_newest(state)
        places = np.flatnonzero(panes > newest - self.width)
        return self.total_of(self.template.take(state.members, places), cells_of(state.edges)[places], len(state.extra))

    def rows_read(self, state: KeyedState) -> Array:
        return self.template.rows_read(self.current(state))

    def values(self, state: KeyedState, per_class: Any, zero_division: float) -> dict[str, float]:
        return self.template.values(self.current(state), per_class, zero_division)

    def each_result(self, state: KeyedState, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        return self.template.each_result(self.current(state), keys, per_class)


def _with_newest(state: KeyedState) -> tuple[Array, Array]:
    """Return each member's pane, and the newest pane of its cell."""
    panes = state.keys.column()
    return panes, panes[state.edges[1:][cells_of(state.edges)] - 1]
