"""One reading of a monitor, which alerts, health checks, pages and Prometheus are made from."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ...compose.keyed import KeyedState
from ...compose.window import Window
from ...compose.window_spec import WindowSpec
from ...internal import spec_of, with_state
from ..storage.store import StateTable

_MOST_ANSWERS = 64  # that are remembered for one pane


class PaneCounts(NamedTuple):
    """Of the predictions in one pane. A delay is the seconds from logging one to logging its label."""

    predictions: int
    labelled: int  # with those that took the default label
    total_delay: float  # of the labels that were logged
    max_delay: float
    defaulted: int
    rows: int  # that the template counts, so 0 if the pane is not in `snapshot()`


class LoadedPane(NamedTuple):
    version: Any
    state: KeyedState  # of a Window with this pane alone
    answers: dict[Hashable, Any]  # of `each_pane`


class PaneSource(Protocol):
    def unchanged(self, shelf: StateTable, versions: Mapping[int, Any]) -> dict[int, LoadedPane]: ...

    def load(self, shelf: StateTable, first: float, last: float) -> dict[int, LoadedPane]: ...


@dataclass(frozen=True)
class View:
    """Times and lengths are in microseconds, and a pane's number is its start divided by `spec.step`.

    Panes that are ahead of the clock or past `keep` are in none of its reads. The counts are of one moment.
    A pane's state is loaded when it is first asked for, so it may hold rows that were logged since.
    """

    template: Window  # empty
    scores_template: Window  # likewise, of Distributions
    now: int  # by the store's clock
    wait: int
    has_default_label: bool
    panes: Mapping[int, PaneCounts]  # those with predictions, oldest first
    newest: int | None  # the last pane with joined rows
    newest_scored: int | None  # the last with scores. Those are kept for `keep` back from this one
    last_logged: int | None  # when a prediction was last logged, at most `now`. Its pane may be any
    predictions: int  # since the monitor was made, without repeats
    future_rows: int  # predictions, labelled or not, in panes that are ahead of the clock
    expired_unseen: int  # rows whose pane was past `keep` by the time that they were joined
    last_expired_unseen: int | None  # when that last happened
    stats: Mapping[str, int]  # as `Monitor.stats()`, which may have `defaulted` and `corrected` too
    _versions: Mapping[StateTable, Mapping[int, Any]]
    _source: PaneSource
    _held: dict[tuple[StateTable, int], LoadedPane | None] = field(default_factory=dict)  # so that reads agree

    @property
    def spec(self) -> WindowSpec:
        return spec_of(self.template)

    @property
    def newest_prediction(self) -> int | None:
        """The time of the newest prediction, to within its pane, and at most `now`."""
        if not self.panes:
            return None
        last = max(self.panes)
        end = (last + 1) * self.spec.step - 1
        return int(min(max(self.last_logged or end, last * self.spec.step), end, self.now))

    def window(self, first_pane: float, last_pane: float) -> Window:
        """The joined rows of just these panes, both ends included. Either end may be infinite.

        While a pane does not change, every view of one `Monitor` gives the same state object for it.
        """
        return self._window(self.template, "pieces", first_pane, last_pane)

    def scores(self, first_pane: float, last_pane: float) -> Window:
        """Likewise, the scores of all predictions, as in `Monitor.scores()`."""
        return self._window(self.scores_template, "score_pieces", first_pane, last_pane)

    def each_pane(
        self, first_pane: float, last_pane: float, name: Hashable, work: Callable[[Any], Any], *, scores: bool = False
    ) -> dict[int, Any]:
        """`work(state)` for each of these panes that has joined rows, oldest first. The state is `spec.template`'s.

        Each answer is remembered under `name` until its pane changes, for later views too. So this is the cheap
        way to anything that takes a pass over a pane's groups, such as their total. With `scores`, it is of those.
        """
        answers = {}
        for pane, (_, state, known) in self._panes(
            "score_pieces" if scores else "pieces", first_pane, last_pane
        ).items():
            if len(state.keys):
                try:
                    answers[pane] = known[name]
                except KeyError:
                    if len(known) >= _MOST_ANSWERS:
                        known.clear()
                    answers[pane] = known[name] = work(state.members)
        return answers

    def _window(self, template: Window, shelf: StateTable, first: float, last: float) -> Window:
        states = [pane.state for pane in self._panes(shelf, first, last).values()]
        return with_state(template, spec_of(template).add([spec_of(template).empty, *states]))

    def _panes(self, shelf: StateTable, first: float, last: float) -> dict[int, LoadedPane]:
        versions, held = self._versions[shelf], self._held
        is_short = last - first < len(versions)
        among: Any = range(math.ceil(first), math.floor(last) + 1) if is_short and first <= last else versions
        panes = [pane for pane in among if first <= pane <= last and pane in versions]
        if wanted := {pane: versions[pane] for pane in panes if (shelf, pane) not in held}:
            found = self._source.unchanged(shelf, wanted)
            if changed := [pane for pane in wanted if pane not in found]:
                found = self._source.load(shelf, changed[0], changed[-1]) | found
            held |= {(shelf, pane): found.get(pane) for pane in wanted}  # one may have expired since
        return {pane: loaded for pane in panes if (loaded := held[shelf, pane]) is not None}
