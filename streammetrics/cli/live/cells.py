"""A monitor's rows as columns, cut by time and by group for the live page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...compose.collection import Collection
from ...compose.group_by import GroupBy
from ...compose.keyed import KeyedState
from ...core.result import Result
from ...core.showing import shown
from ...core.spec import Spec
from ...internal import members_by_prefix, spec_of, template_of, with_state
from ...monitor.alerts.parts import WHOLE, result_of
from ...monitor.reading.view import View
from ...state.keys import united
from ...state.segments import Array, cells_of, edges_from
from ...stats.intervals import Interval
from .place import Selection
from .scale import Span


@dataclass(frozen=True)
class Cells:
    """A state of `template` with many cells. Each holds some panes, of which `panes` has the first, ascending."""

    template: Any
    state: Any
    panes: Array

    @classmethod
    def read(cls, view: View, spans: Sequence[Span], gap: int, *, scores: bool = False) -> Self:
        """Read the panes of some spans, with a cell for each multiple of `gap`. No cell crosses the start of a span."""
        template = template_of(view.scores_template if scores else view.template)
        spec, panes, states = spec_of(template), [], []
        for first, last in spans:
            blocks = view.each_block(first, last, ("page", gap), partial(_coarser, spec, gap), scores=scores)
            panes += [np.maximum(starts, first) for starts, _ in blocks]
            states += [state for _, state in blocks]
        if not states:
            return cls(template, spec.empty, np.array([spans[0][0]]))
        distinct = np.unique(np.concatenate(panes))
        return cls(template, spec.add(states, [*map(distinct.searchsorted, panes)], len(distinct)), distinct)

    @property
    def spec(self) -> Spec:
        spec: Spec = spec_of(self.template)
        return spec

    @property
    def has_groups(self) -> bool:
        return isinstance(self.template, GroupBy)

    def parts(self, prefix: str = "") -> Iterator[tuple[str, Self]]:
        """Split a Collection that has a GroupBy inside. Each part comes with what its keys start with."""
        if isinstance(self.template, Collection) and "by" in self.spec.arguments:
            for (own, template), state in zip(members_by_prefix(self.template), self.state.members, strict=True):
                yield from replace(self, template=template, state=state).parts(prefix + own)
        else:
            yield prefix, self

    def of(self, selection: Selection) -> Self:
        """Return the rows of a selection, with no groups."""
        size = len(self.panes)
        if not self.has_groups:
            is_whole = selection.key is WHOLE
            return self if is_whole else replace(self, state=self.spec.take(self.spec.empty, np.zeros(size, np.int64)))
        template, members, cells = template_of(self.template), self.state.members, cells_of(self.state.edges)
        if selection.key is not WHOLE:
            ranks, _, groups = united([np.zeros_like(cells)], [self.state.keys], 1)
            places = np.flatnonzero(np.array([*map(selection.holds, groups)], bool)[ranks])
            members, cells = spec_of(template).take(members, places), cells[places]
        return replace(self, template=template, state=spec_of(template).add([members], [cells], size))

    def over(self, spans: Sequence[Span]) -> Self:
        """Return a cell for each span. They may overlap."""
        firsts, lasts = np.array(spans).T
        starts = self.panes.searchsorted(firsts)
        edges = edges_from(sizes := np.maximum(self.panes.searchsorted(lasts, "right") - starts, 0))
        taken = self.spec.take(self.state, np.arange(edges[-1]) + (starts - edges[:-1]).repeat(sizes))
        return replace(self, state=self.spec.add([taken], [cells_of(edges)], len(spans)), panes=firsts)

    def accumulator(self, cell: int = 0) -> Any:
        return with_state(self.template, self.spec.cell(self.state, cell))

    def result(self, key: str, cell: int = 0) -> Result:
        return result_of(self.spec, self.spec.cell(self.state, cell), key)


def _coarser(spec: Spec, gap: int, block: KeyedState) -> tuple[Array, Any]:
    """Add up the panes of a Window's state, `gap` at a time. Returns the first pane of each sum, and the sums."""
    starts, targets = np.unique(block.keys.column() // gap * gap, return_inverse=True)
    is_as_coarse = len(starts) == len(targets)
    return starts, block.members if is_as_coarse else spec.add([block.members], [targets], len(starts))


def with_intervals(spec: Spec, state: Any, keys: Sequence[str], level: float) -> list[tuple[float, Interval | None]]:
    """Return the value and the interval of some keys, in a state of one cell. Reading them together shares the work."""
    results = spec.results(state, keys)
    return [shown(results[key] if key in results else result_of(spec, state, key), level) for key in keys]
