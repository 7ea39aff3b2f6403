"""An alert that needs no labels."""

import datetime as dt
from typing import Any

from ...compose.rolling import Rolling
from ...compose.window import Duration
from ...core.accumulator import Accumulator
from ...inputs.settings import check_float, choice
from ..monitor import Monitor
from .evidence import HORIZON
from .health import Feed
from .parts import WHOLE
from .rule import Rule
from .timeline import Timeline
from .unlabelled import LEAST_SCORES, MEASURES, Reference, Scores, distributions_of
from .verdict import Fault, Judgement

_AT_A_TIME = 32  # windows, of those before the one that fires


class DriftAlert(Rule):
    """Fires if a `Distribution`, or a monitor's scores, have moved from `reference` by over `above`.

    It goes by the size of the drift and not by a test, since with many rows every small change is significant.
    With few rows chance alone gives a large one, which is why `min_rows` is high.

    >>> from streammetrics import Distribution
    >>> usual = Distribution().update(range(1000))
    >>> print(DriftAlert(usual, "ks", above=0.2).check(Distribution().update(range(500, 1500))))
    ks is 0.5, above 0.2.
    """

    def __init__(
        self,
        reference: Accumulator | Rolling | Monitor,
        measure: str = "psi",
        above: float = 0.25,
        *,
        min_rows: int = LEAST_SCORES,
        lag: Duration | None = None,
    ) -> None:
        super().__init__(min_rows, lag)
        choice("measure", measure, *MEASURES)
        self._measure, self._above, self._reference = measure, check_float("above", above, 0), Reference(reference)

    def _timeline_of(self, feed: Feed) -> Timeline:
        return Scores(feed)

    def _judge(self, accumulator: Any) -> Judgement:
        members, least = distributions_of(accumulator), max(self._min_rows, 1)
        if members[WHOLE].count < least:
            return Judgement(
                [], f"{self._measure} has too few scores to judge ({members[WHOLE].count:,}).", known=False
            )
        values = {group: self._drift(member, group) for group, member in members.items() if member.count >= least}
        faults = [
            Fault(
                group,
                f"{self._said(value)}, above {self._above:g}.",
                value,
                members[group].count,
                self._above,
                1,
            )
            for group, value in values.items()
            if value > self._above
        ]
        return Judgement(faults, self._said(values[WHOLE]))

    def _drift(self, scores: Any, group: Any) -> float:
        return self._reference.drift(scores, group)[self._measure]

    def _said(self, value: float) -> str:
        return f"{self._measure} is {value:.4g}"

    def _since(self, timeline: Timeline, last: int, fault: Fault) -> dt.datetime:
        """The start of the run of drifted windows. A single pane may have too few rows to tell."""
        width, panes = timeline.spec.width, [pane for pane in timeline.rows() if pane <= last][-HORIZON:]
        # On a fixed grid, so that later checks find them judged already.
        earlier = sorted({pane // width for pane in panes if (pane // width + 1) * width <= last}, reverse=True)
        start = max([last - width + 1, *panes[:1]])
        for at in range(0, len(earlier), _AT_A_TIME):
            for number, faults in self._faults_of(timeline, earlier[at : at + _AT_A_TIME]).items():
                if fault.group not in faults:
                    return timeline.spec.start_of(start)
                start = min(start, max(number * width, panes[0]))
        return timeline.spec.start_of(start)

    def _faults_of(self, timeline: Timeline, numbers: list[int]) -> dict[int, set[Any]]:
        """The groups at fault in each of some windows that do not overlap, newest first."""
        width = timeline.spec.width
        wanted: dict[int, list[Any]] = {number: [] for number in numbers}
        for pane, state in timeline.states(numbers[-1] * width, (numbers[0] + 1) * width - 1).items():
            wanted.get(pane // width, []).append(state)

        def judge(number: int) -> set[Any]:
            found = self._judge(timeline.total_of(wanted[number]))
            return {fault.group for fault in found.faults}

        return dict(zip(wanted, self._memos["windows"].recall(wanted, judge, room=HORIZON), strict=True))

    def _name(self) -> str:
        return f"{self._measure}>{self._above:g}"

    def __repr__(self) -> str:
        return f"<DriftAlert({self._name()})>"
