"""One reading of one model of a monitor, which alerts, health checks, pages and Prometheus are made from."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ...compose.keyed import KeyedState
from ...compose.window import Window
from ...compose.window_spec import WindowSpec
from ...internal import spec_of, with_state
from ...threads import cached
from ..settings import Settings
from ..storage.group_counts import GroupCounts
from ..storage.sql import finite
from ..storage.states import between, without_counts
from ..storage.store import Kind, Shelf
from .blocks import Survey, Version

Recent = Mapping[int, tuple[int, int]]  # by slot: how many, and the time of the last


class PaneCounts(NamedTuple):
    """Of the predictions in one pane. A delay is the seconds from logging one to logging its label."""

    predictions: int
    labelled: int  # with those that took the default label
    total_delay: float  # of the labels that were logged
    max_delay: float
    defaulted: int
    rows: int  # that the template counts, so 0 if the pane is not in `snapshot()`
    omitted: int = 0  # pairs that had a missing value, or were refused


class ViewSource(Protocol):
    """Loads what a view is asked for."""

    def states(self, shelf: Shelf, versions: Mapping[int, Version]) -> list[KeyedState]: ...

    def answers(self, *arguments: Any) -> list[Any]: ...

    def group_counts(self, shelf: Shelf, first: float, last: float) -> GroupCounts: ...


@dataclass(frozen=True)
class View:
    """Times and lengths are in microseconds. A *slot* is a stretch of the store's clock: its start divided by `slot`.

    Panes that are ahead of the clock or past `keep` are in none of its reads. The fields are of one moment.
    States and counts by group are loaded when they are asked for, so they may hold rows that were logged since.
    """

    model: str
    template: Window  # empty
    scores_template: Window  # likewise, of Distributions
    now: int  # by the store's clock
    wait: int
    slot: int
    has_default_label: bool
    panes: Mapping[int, PaneCounts]  # those with predictions, oldest first
    newest: int | None  # the last pane with joined rows
    newest_scored: int | None  # the last with scores. Those are kept for `keep` back from this one
    last_logged: int | None  # when a prediction was last logged, at most `now`. Its pane may be any
    predictions: int  # since the monitor was made, without repeats
    future_rows: int  # predictions, labelled or not, in panes that are ahead of the clock
    expired_unseen: int  # rows whose pane was past `keep` by the time that they were joined
    last_expired_unseen: int | None  # when that last happened
    # How many logged labels had each value, and when the last was joined. All but a few values count as None.
    label_values: Mapping[Any, tuple[int, int]]
    # The rest is of the whole monitor.
    stats: Mapping[str, int]  # as `Monitor.stats()`, which may have `defaulted` and `corrected` too
    lone_labels: Recent  # that have met no prediction, or came after its wait
    conflicts: Recent  # predictions that were dropped for an earlier one of the same id and model
    group_conflicts: Recent  # those of them that had another group
    label_conflicts: Recent
    longest_lead: int  # that a label has waited for a prediction that did come
    upkeep_failure: tuple[int, str] | None  # since when it has kept failing, and why
    _surveys: Mapping[Kind, Survey]
    _rules: Settings
    _source: ViewSource

    @property
    def spec(self) -> WindowSpec:
        return spec_of(self.template)

    @property
    def newest_prediction(self) -> int | None:
        """The time of the newest prediction, to within its pane, and at most `now`."""
        if not self.panes:
            return None
        last = max(self.panes)
        end = self.spec.start(last + 1) - 1
        return int(min(max(self.last_logged or end, self.spec.start(last)), end, self.now))

    @property
    def last_label(self) -> int | None:
        """When a logged label last joined a prediction of this model."""
        return max((last for _, last in self.label_values.values()), default=None)

    # Counts by group

    @cached
    def activity(self) -> GroupCounts:
        """By the slot of logging or joining. `labels` has no defaults, and `omitted` has refused pairs too."""
        slots = self._rules.first_slot(self.now), self.now // self.slot + 1
        return self._source.group_counts(Shelf(self.model, "activity"), *slots)

    @cached
    def delays(self) -> GroupCounts:
        """The logged labels since the start, by `floor(4 * log2(1 + seconds))` of their delay."""
        return self._source.group_counts(Shelf(self.model, "delays"), -math.inf, math.inf)

    def traffic(self, first_pane: float, last_pane: float) -> GroupCounts:
        """Return the counts by the pane of the prediction. `labels` has the defaults too."""
        first, last = max(first_pane, min(self.panes, default=0)), min(last_pane, max(self.panes, default=-1))
        return self._source.group_counts(Shelf(self.model, "traffic"), first, last)

    # States

    def window(self, first_pane: float, last_pane: float) -> Window:
        """Return the joined rows of just these panes, both ends included. Either end may be infinite."""
        return self._window(self.template, "rows", first_pane, last_pane)

    def scores(self, first_pane: float, last_pane: float) -> Window:
        """Return the scores of all predictions in these panes, as in `Monitor.scores()`."""
        return self._window(self.scores_template, "scores", first_pane, last_pane)

    def each_block(
        self,
        first_pane: float,
        last_pane: float,
        name: Hashable,
        work: Callable[[KeyedState], Any],
        *,
        scores: bool = False,
    ) -> list[Any]:
        """Return `work(state)` for each block that has rows in these panes, oldest first. The state is a Window's.

        Each answer is remembered under `name` until its block changes, for later views too, and the states are let
        go. So this is the way to anything that takes a pass over a long range.
        """
        kind: Kind = "scores" if scores else "rows"
        versions, first, last = self._blocks(kind, first_pane, last_pane)

        def name_of(block: int) -> Hashable:
            return name, max(first, versions[block].first), min(last, versions[block].last)

        def answer(whole: KeyedState) -> list[Any]:
            state = without_counts(between(self._rules.windows[kind], whole, first, last))
            return [work(state)] if len(state.keys) else []

        return [one for own in self._source.answers(Shelf(self.model, kind), versions, name_of, answer) for one in own]

    def versions(self, first_pane: float, last_pane: float, *, scores: bool = False) -> dict[int, Hashable]:
        """Return for each of these panes that has rows something that changes whenever they do."""
        _, _, rows, versions = self._surveys["scores" if scores else "rows"]
        each = ((pane, versions.get(self._rules.block_of(pane))) for pane in sorted(+rows))
        inside = ((pane, own) for pane, own in each if own and first_pane <= pane <= last_pane)
        return {pane: own.content for pane, own in inside if own.first <= pane <= own.last}

    def _blocks(self, kind: Kind, first_pane: float, last_pane: float) -> tuple[dict[int, Version], int, int]:
        """Return the blocks that reach into a range of panes, and its ends as integers."""
        first, last, versions = finite(first_pane), finite(last_pane), self._surveys[kind].versions
        return {block: own for block, own in versions.items() if own.first <= last and first <= own.last}, first, last

    def _window(self, template: Window, kind: Kind, first_pane: float, last_pane: float) -> Window:
        versions, first, last = self._blocks(kind, first_pane, last_pane)
        states = self._source.states(Shelf(self.model, kind), versions)
        cut = [without_counts(between(self._rules.windows[kind], state, first, last)) for state in states]
        return with_state(template, spec_of(template).add([spec_of(template).empty, *cut]))
