"""An alert that needs no labels."""

from dataclasses import replace

import numpy as np

from ...compose.jackknife_spec import JackknifeSpec
from ...compose.rolling import Rolling
from ...compose.window import Duration
from ...core.accumulator import Accumulator
from ...core.spec import Spec
from ...inputs.arrays.column import Array
from ...inputs.settings import check_float, choice
from ...internal import with_state
from ...metrics.distribution import Distribution
from ..monitor import Monitor
from .health import Feed
from .parts import Parts, cut
from .rule import Rule
from .spans import Track
from .timeline import Timeline
from .unlabelled import LEAST_SCORES, MEASURES, Reference, Scores, check_has_one
from .verdict import Fault

_NOISE = 9  # chance alone gives n rows a psi of about this over n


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

    def _key_in(self, spec: Spec) -> str:
        check_has_one(spec, (Distribution,), "accumulator")
        return next(key for key in spec.results(spec.empty) if key.rpartition("/")[2] == "p50")

    def _doubts(self, parts: Parts) -> list[str]:
        least, rows = max(self._min_rows, 1), parts.rows.tolist()
        return ["" if own >= least else f"{self._measure} has too few scores to judge ({own:,})." for own in rows]

    def _faults(self, parts: Parts, checks: float) -> tuple[list[Fault], str]:
        values, faults = self._values(parts), []
        for cell, value in enumerate(values):
            if value > self._above:
                reason = f"{self._measure} is {value:.4g}, above {self._above:g}."
                faults.append(Fault(parts.group_at(cell), reason, value, int(parts.rows[cell]), self._above, 1))
        return faults, f"{self._measure} is {values[0]:.4g}"

    def _values(self, parts: Parts) -> list[float]:
        if isinstance(parts.spec, JackknifeSpec):
            inner = cut(parts.spec.template, parts.spec.total(parts.state), parts.key)
            return self._values(replace(parts, spec=inner.spec, state=inner.state))
        blank, values = Distribution(), []
        for cell in range(len(parts)):
            scores = with_state(blank, parts.spec.cell(parts.state, cell))
            values.append(self._reference.drift(scores, parts.group_at(cell))[self._measure])
        return values

    def _excesses(self, parts: Parts, sign: int) -> tuple[Array, Array]:
        """A measure has no interval, so what chance gives stands in for its error."""
        values, rows = np.array(self._values(parts)), np.maximum(parts.rows, 1)
        noise = 1 / np.sqrt(rows) if self._measure == "ks" else _NOISE / rows
        return values - noise - self._above, np.where(rows >= self._min_rows / 4, noise, np.nan)

    def _runs(self, track: Track, width: int) -> list[tuple[int, int]]:
        """Whole windows on a fixed grid, so that later checks find them measured already."""
        return [*track.runs_back(self._min_rows, width)][::-1]

    def _onset(self, rows: Array, excess: Array) -> int:
        """Return the start of the last run of steps that have drifted."""
        return int(np.flatnonzero(excess[:-1] <= 0).max(initial=-1)) + 1

    def _name(self) -> str:
        return f"{self._measure}>{self._above:g}"

    def __repr__(self) -> str:
        return f"<DriftAlert({self._name()})>"
