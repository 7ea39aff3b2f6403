"""One key of a timeline, read in columns: each group's rows by pane, and its state over any run of panes."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...compose.keyed import KeyedState
from ...state.exact import quotient
from ...state.segments import Array, edges_from, edges_of
from .parts import WHOLE, Parts, cut, order_of
from .timeline import Timeline

Answer = TypeVar("Answer")

_RECENT = 8  # panes with rows, which show a group's pace
_PANES_AT_A_TIME = 128  # so that a long range of large states is never in memory at once


class Span(NamedTuple):
    """One group's rows in a run of panes, both ends included."""

    group: Any
    first: int
    last: int


class Track(NamedTuple):
    """One group's panes with rows, oldest first."""

    panes: Array
    rows: Array
    means: Array  # of terms with fixed bounds and equal weights. NaN for any other metric

    def first_with(self, rows: int) -> int:
        """Return the last pane from which on there are so many rows, or else the first of all."""
        return int(self.panes[-self.rows[::-1].cumsum().searchsorted(rows) - 1 :][0])

    def is_in_use(self, last: int, width: int) -> bool:
        """Whether the silence up to the pane `last` is no longer than a window, or than this group's pace explains."""
        recent, silence = self.panes[-_RECENT:], last - int(self.panes[-1])
        missing_rows = silence * self.rows[-_RECENT:].sum() / (recent[-1] - recent[0] + 1)
        return bool(silence < max(width, np.diff(recent).max(initial=0)) or missing_rows <= _RECENT)

    def runs_back(self, rows: int, grid: int = 1) -> Iterator[tuple[int, int]]:
        """Give the first and last pane of runs that have so many rows and start on a grid, newest first."""
        totals, stop = edges_from(self.rows.astype(np.int64)), len(self.panes)
        while (start := int(totals.searchsorted(totals[stop] - max(rows, 1), "right")) - 1) >= 0:
            start = int(self.panes.searchsorted(self.panes[start] // grid * grid))
            yield int(self.panes[start]), int(self.panes[stop - 1])
            stop = start


class Memo:
    """What was measured of spans. An answer holds for as long as the versions of its panes."""

    def __init__(self) -> None:
        self._known: dict[Span, tuple[int, Any]] = {}
        self._most = 0

    def recall(self, stamps: dict[Span, int], work: Callable[[list[Span]], Sequence[Answer]]) -> list[Answer]:
        """Return an answer for each span. It keeps at most thrice as many as the largest call has asked for."""
        known = self._known
        found = {span: entry for span, stamp in stamps.items() if (entry := known.get(span)) and entry[0] == stamp}
        if missing := [span for span in stamps if span not in found]:
            found |= {span: (stamps[span], answer) for span, answer in zip(missing, work(missing), strict=True)}
            self._most = max(self._most, len(stamps))
            self._known = found if len(known) > 2 * self._most + 1024 else known | found
        return [found[span][1] for span in stamps]


class SpanReader:
    def __init__(self, timeline: Timeline, key: str, memos: dict[Hashable, Memo]) -> None:
        self.timeline, self.key, self._memos = timeline, key, memos
        self.blank = cut(timeline.spec.template, timeline.spec.template.empty, key)
        self.subject, self.schema = self.blank.subject, self.blank.schema  # as `Parts` has them, once tracks are read

    def _cut(self, state: KeyedState) -> Parts:
        """Return the parts of a Window's state, whose origins are their panes."""
        parts = cut(self.timeline.spec.template, state.members, self.key)
        return replace(parts, origins=state.keys.column()[parts.origins])

    def tracks(self, first: int, last: int) -> dict[Any, Track]:
        """Return those of all groups that have rows in these panes, in order."""

        def reduced(state: KeyedState) -> tuple[Any, ...]:
            parts = self._cut(state)
            rows, means = _terms(parts)
            columns = parts.codes, parts.origins, rows, means
            return parts.groups, parts.subject, parts.schema, *(column[rows > 0] for column in columns)

        if not (blocks := self.timeline.each_block(first, last, ("tracks", self.key), reduced)):
            return {}
        known, subjects, schemas, own_codes, *columns = zip(*blocks, strict=True)
        self.subject, self.schema = next((one for one in subjects if one is not WHOLE), self.subject), schemas[-1]
        groups = sorted({group for own in known for group in own}, key=order_of)
        ranks = {group: rank for rank, group in enumerate(groups)}
        codes = np.concatenate([np.array([ranks[g] for g in own])[c] for own, c in zip(known, own_codes, strict=True)])
        order, stops = codes.argsort(kind="stable"), edges_of(codes, len(groups))[1:-1]
        each = zip(groups, *(np.split(np.concatenate(column)[order], stops) for column in columns), strict=True)
        return {group: Track(panes, rows, means) for group, panes, rows, means in each if len(panes)}

    def summed(self, spans: Sequence[Span]) -> Parts:
        """Return a cell for each span."""
        ranks = {WHOLE: 0}
        codes = np.array([ranks.setdefault(span.group, len(ranks)) for span in spans])
        firsts, lasts = np.array([span[1:] for span in spans]).T
        spec, panes, states, targets = self.blank.spec, self.timeline.panes, [], []
        panes = panes[slice(*panes.searchsorted([firsts.min(), lasts.max() + 1]))]
        for start in range(0, len(panes), _PANES_AT_A_TIME):
            first, last = panes[start : start + _PANES_AT_A_TIME][[0, -1]].tolist()
            if not len(touched := np.flatnonzero((firsts <= last) & (lasts >= first))):
                continue
            starts, ends = np.maximum(firsts[touched], first), np.minimum(lasts[touched], last)
            if not len((state := self.timeline.read(int(starts.min()), int(ends.max()))).keys):
                continue
            # Sorted by group and then by pane, the cells of each span lie side by side.
            parts, length = self._cut(state), last - first + 1
            places = np.array([ranks.get(group, -1) for group in parts.groups])[parts.codes] * length + parts.origins
            order = places.argsort()
            starts, stops = (places[order].searchsorted(codes[touched] * length + at) for at in (starts, ends + 1))
            edges = edges_from(sizes := stops - starts)
            cells = order[np.arange(edges[-1]) + (starts - edges[:-1]).repeat(sizes)]
            owners = np.arange(len(touched)).repeat(sizes)
            states.append(spec.add([spec.take(parts.state, cells)], [owners], len(touched)))
            targets.append(touched)
        state = spec.add([spec.empty, *states], [np.zeros(1, np.int64), *targets], len(spans))
        return Parts(self.blank.key, spec, state, [*ranks], codes, firsts, self.subject, self.schema)

    def measured(self, name: str, spans: Sequence[Span], read: Callable[[Parts], Sequence[Answer]]) -> list[Answer]:
        """Return `read` of each of some distinct spans, but for those of a monitor that have not changed."""
        if not spans:
            return []
        firsts, lasts = np.array([span[1:] for span in spans]).T
        if (versions := self.timeline.versions(int(firsts.min()), int(lasts.max()))) is None:
            return [*read(self.summed(spans))]
        panes = np.array(sorted(versions), np.int64)
        totals = np.array([0, *(hash((pane, versions[pane])) for pane in panes.tolist())]).cumsum()
        stamps = totals[panes.searchsorted(lasts, "right")] - totals[panes.searchsorted(firsts)]
        memo = self._memos.setdefault((name, self.timeline.model), Memo())
        return memo.recall(dict(zip(spans, stamps.tolist(), strict=True)), lambda some: read(self.summed(some)))


def _terms(parts: Parts) -> tuple[Array, Array]:
    """Return each cell's rows and their mean term, which is NaN unless terms have fixed bounds and equal weights."""
    result, size = parts.results, len(parts)
    if result.moments is None or not math.isfinite(result.limits[1] - result.limits[0]):
        return parts.rows, np.full(size, math.nan)
    moments = result.moments()
    weights, squares = (np.full(size, moments.sums[which]) for which in (0, 3))
    if moments.unit != 1:
        weights, squares = (sums.astype(object) * moments.unit.numerator for sums in (weights, squares))
    total, usual = quotient(weights, np.full(size, moments.unit.denominator)), quotient(squares, weights, 1.0)
    are_equal = (usual == 1) | np.isclose(total, usual * parts.rows, rtol=1e-12, atol=0)
    return np.where(usual == 1, total, parts.rows), np.where(are_equal, moments.mean(), math.nan)
