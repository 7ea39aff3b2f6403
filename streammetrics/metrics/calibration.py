"""Whether stated probabilities come true as often as they say."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from ..core.metric import Metric
from ..core.result import SHARE, Result, Results, explained
from ..core.sums import Parts, Sums
from ..inputs.arrays.column import Array
from ..inputs.arrays.convert import to_lists
from ..inputs.batch import Batch, Rows
from ..inputs.classes.classified import SCORE_COLUMNS, Classified
from ..inputs.roles import Inputs, Role
from ..inputs.settings import Classes, ReadingSettings, check_float, check_int, refuse
from ..present import Block, Picture
from ..present.score_views import reliability_details, reliability_picture
from ..state.exact import per_cell, quotient, unbounded
from ..state.moments import NO_MOMENTS, moments_of
from ..state.segments import ascending, sums_within
from ..state.table import Table
from ..stats.per_class import amounts

MAX_BINS = 10_000


class Reliability(NamedTuple):
    """Bin i is (edges[i], edges[i + 1]], and the first also holds 0. An empty bin has NaN."""

    edges: Array
    confidence: Array  # the mean stated probability
    frequency: Array  # how often it came true
    weight: Array  # rows, or the sum of their weights


def _checked_bins(bins: Any) -> int | list[float]:
    if not isinstance(bins, list | tuple):
        return check_int("bins", bins, 1, MAX_BINS)
    edges = [check_float("bins", edge, 0, 1) + 0.0 for edge in bins]
    if not 1 < len(edges) <= MAX_BINS + 1 or (edges[0], edges[-1]) != (0, 1) or not ascending(np.array(edges)):
        raise refuse("bins", bins, f"a number of bins, or edges that rise from 0 to 1, for at most {MAX_BINS:,}")
    return edges


class Calibration(Metric):
    """Calibration error and the Brier score: of the positive class for one score a row, else of the top class.

    `bins` is a number of equal bins, or their edges from 0 to 1.

    >>> Calibration(bins=4).update([1, 1, 0], [0.875, 0.875, 1.0]).ece()
    0.25
    """

    # Weights under 2 * bin + came true; weighted probabilities under the bin; the Brier term.
    _empty = (Table.empty(2), Table.empty(1), NO_MOMENTS)
    _inputs: Inputs = {"y_true": Role.LABEL, "y_pred": Role.PROBABILITY}
    _needs = frozenset({"loss", "calibration"})
    _takes_many_cells = True

    def __init__(
        self, classes: Classes = None, *, bins: int | Sequence[float] = 15, **reading: Unpack[ReadingSettings]
    ) -> None:
        setting = _checked_bins(to_lists(bins))
        self._are_even = isinstance(setting, int)
        self._edges = np.arange(setting + 1) / setting if isinstance(setting, int) else np.array(setting)
        self._bins = len(self._edges) - 1
        super().__init__({"classes": classes, **reading}, bins=setting)

    def _prepare(self, batch: Batch) -> Rows:
        if (seen := Classified.of(batch, self._reading)) is None:
            return Rows()
        stated, came_true, brier = seen.calibration()
        seen.sieve.refuse_overflow(brier, "y_pred")
        return seen.rows(stated=stated, came_true=came_true, brier=brier)

    def _tally(self, rows: Rows) -> Parts:
        stated, weight, edges, size = rows["stated"], rows.weight, self._edges, rows.cell_count
        if self._are_even:  # the product can round across an edge, so the edges themselves have the last word
            bins = np.minimum((stated * self._bins).astype(np.int64), self._bins - 1)
            bins += stated > edges[bins + 1]
            bins -= (stated <= edges[bins]) & (bins > 0)
        else:
            bins = edges[1:-1].searchsorted(stated)
        if weight is None:
            totals = [self._sums(rows, bins, stated, 0)]
        else:  # tiny weights are scaled up by 16 digits, so that their products do not underflow
            tiny = weight < 2.0**-512
            totals = [
                self._sums(rows, bins, stated * weight * ~tiny, 0),
                self._sums(rows, bins, weight * tiny * 2.0**512 * stated, -16),
            ]
        outcomes = Table.of_weights(2 * bins + rows["came_true"], weight, 2 * self._bins, rows.cells, size)
        stated_sums = Table.add(totals, [np.arange(size)] * len(totals), size)
        return outcomes, stated_sums, moments_of(rows["brier"], weight, rows.cells, size)

    def _sums(self, rows: Rows, bins: Array, terms: Array, shift: int) -> Table:
        cells = rows.cells
        if not (some := terms > 0).all():
            bins, terms, cells = bins[some], terms[some], None if cells is None else cells[some]
        table = Table.of_weights(bins, terms, self._bins, cells, rows.cell_count, sums=1)
        return replace(table, low=table.low + shift) if len(terms) else table

    def _is_consistent(self, state: Sums) -> bool:
        outcomes, stated, _ = state.parts
        return bool(outcomes.within(0, 2 * self._bins) and stated.within(0, self._bins) and outcomes.never_negative())

    def _exact_bins(self) -> tuple[Array, Array, Array, Table]:
        """Return each bin's weight, the part that came true and the part that was stated, in units of the table."""
        outcomes, stated, _ = self._parts()
        false, true = outcomes.sum_by(outcomes.keys, 2 * self._bins).reshape(-1, 2).T
        return (
            false + true,
            true,
            stated.sum_by(stated.keys, self._bins) * (stated.unit / outcomes.unit),
            outcomes,
        )

    def reliability(self) -> Reliability:
        weight, true, stated, table = self._exact_bins()
        confidence, frequency = (
            np.array(
                [part / whole if whole else math.nan for part, whole in zip(parts, weight, strict=True)],
                float,
            )
            for parts in (stated, true)
        )
        return Reliability(self._edges.copy(), confidence, frequency, amounts(weight, table.unit))

    def ece(self) -> float:
        """Return the gap between confidence and frequency, averaged over bins by their weight."""
        return float(self._ece())

    def _gap_sums(self) -> tuple[Table, Array, Array]:
        """Return a table of each bin's weight that came true less what was stated, its sums, and each cell's weight."""
        outcomes, stated, _ = self._parts()
        weights, size = replace(outcomes, digits=outcomes.digits[:, :1]), outcomes.size
        true = weights.where(weights.keys % 2 == 1)
        gaps = Table.add([true.with_keys(true.keys // 2), stated.negated()], [np.arange(size)] * 2, size)
        scale, totals = gaps.unit / weights.unit, unbounded(sums_within(weights.exact(), weights.edges))
        return gaps, unbounded(gaps.exact()) * scale.numerator, totals * scale.denominator

    def _ece(self) -> Any:
        table, gaps, totals = self._gap_sums()
        return per_cell(quotient(sums_within(abs(gaps), table.edges), totals))

    def _gaps(self) -> Array:
        table, gaps, totals = self._gap_sums()
        found = np.zeros((table.size, self._bins))
        found[table.cells(), table.keys] = quotient(gaps, totals[table.cells()])
        return found

    def mce(self) -> float:
        """Return the largest gap in any bin."""
        bins = zip(*self._exact_bins()[:3], strict=True)
        return float(max((abs(true - stated) / weight for weight, true, stated in bins if weight), default=math.nan))

    def brier(self) -> float:
        """The mean squared error of the probabilities: 0 to 1 for two classes, and 0 to 2 for more."""
        return float(self._moments().mean())

    def _results(self) -> Results:
        most = 2 if int(self._state().schema.get(SCORE_COLUMNS, 0)) > 2 else 1
        results = {
            "ece": Result(self._ece, "lower", SHARE, gaps=self._gaps),
            "brier": Result.mean(self._moments, "lower", (0, most)),
        }
        return explained(results, {"ece": "is the mean gap between a stated probability and how often it came true"})

    def _details(self, level: float | None) -> list[Block]:
        return reliability_details(self.reliability())

    def _pictures(self, level: float) -> list[Picture]:
        return [reliability_picture(self.reliability(), self._parts()[0], self.ece(), level)]
