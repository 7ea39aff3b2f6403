"""Quantiles and drift of any numbers, in bounded memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.metric import Metric
from ..core.result import Result, Results, once
from ..core.sums import Parts, Sums
from ..errors import InputError
from ..inputs.batch import Batch, Rows
from ..inputs.roles import Inputs, Role
from ..inputs.settings import NanPolicy, check_float, check_int
from ..inputs.values import read_numbers
from ..present import Lines, Picture, Series
from ..state.sketch import NO_SCORES, Sketch
from ..state.sketches import ScoredRows, Sketches, rows_per_thread
from ..stats.quantiles import Quantiles, drift
from .curves import Curves, default_bins


class Distribution(Metric):
    """Quantiles of scores, errors or latencies: exact up to `max_bins` distinct values, and bounded beyond.

    >>> Distribution().update([12, 15, 11, 90]).quantile(0.5)
    12.0
    """

    _inputs: Inputs = {"values": Role.NUMBER}
    _empty = (Sketches(),)  # of one curve, in which every row is a negative
    _reading_settings = frozenset({"ignore", "nan_policy"})
    _takes_many_cells = True
    _bytes_to_split = 1 << 14
    _block = 1 << 23
    _most_buckets = 32  # a quantile moves in steps, so each bucket that is left out must hold many rows

    def __init__(self, *, max_bins: int | None = None, ignore: Any = None, nan_policy: NanPolicy = "raise") -> None:
        max_bins = None if max_bins is None else check_int("max_bins", max_bins, 2, 2**26)
        super().__init__({"ignore": ignore, "nan_policy": nan_policy}, max_bins=max_bins)
        self._max_bins = max_bins or default_bins(1)

    def update(self, values: Any, sample_weight: Any = None, *, non_blocking: bool = False) -> Self:  # type: ignore[override]
        """Add a number, or an array in which each element is a row."""
        return super().update(values, sample_weight=sample_weight, non_blocking=non_blocking)

    def _prepare(self, batch: Batch) -> Rows:
        sieve, (values,) = read_numbers(batch, self._reading, "values")
        return sieve.rows(value=values)

    def _tally(self, rows: Rows) -> Parts:
        values = ScoredRows(rows["value"][:, None], np.zeros((rows.size, 1), bool), rows.weight)
        return (Sketches.of(values, self._max_bins, rows.cells, rows.cell_count),)

    def _rows_per_thread(self, rows: Rows) -> int:
        return rows_per_thread(self._max_bins, rows.weight is not None)

    def _is_consistent(self, state: Sums) -> bool:
        return bool(state.parts[0].width == 1 and state.parts[0].max_bins == self._max_bins and state.parts[0].nbytes)

    def _score_sketch(self) -> Sketch:
        (sketches,) = self._parts()
        return sketches.curve(0) if sketches.width else NO_SCORES

    def _quantiles(self) -> Quantiles | None:
        state = self._state()
        return Quantiles(state.parts[0], state.counts) if state.count else None

    @property
    def is_exact(self) -> bool:
        """Whether every distinct value still has a bin of its own."""
        return self._score_sketch().level == 0

    def quantile(self, q: float) -> float:
        """Return the least value with a share `q` of the weight at or below it. Past `max_bins`, the top of its bin."""
        return float(_value(self._quantiles, check_float("q", q, 0, 1)))

    def quantile_bounds(self, q: float) -> tuple[float, float]:
        """Return `(low, high)`, between which the quantile of the raw values is sure to lie."""
        q, quantiles = check_float("q", q, 0, 1), self._quantiles()
        return (math.nan, math.nan) if quantiles is None else quantiles.bounds(q)

    def drift(self, reference: "Distribution | Curves") -> dict[str, float]:
        """Return how far these values are from the reference's: `psi` and `js` on its deciles, and `ks`."""
        if not isinstance(reference, Distribution | Curves):
            kind = type(reference).__name__
            raise InputError(f"is a {kind}. Give a Distribution, or the Curves of a binary score.", "reference")
        return drift(self._score_sketch(), reference._score_sketch())

    def _results(self) -> Results:
        quantiles = once(self._quantiles)
        # ScoredRows and signed errors have no good end.
        return {
            f"p{n}": Result(partial(_value, quantiles, n / 100), "neither", caveat=partial(self._thin_tail, n / 100))
            for n in (50, 90, 95, 99)
        }

    def _thin_tail(self, q: float) -> str:
        return "under 200 rows lie above it" if round(self.count * (1 - q)) < 200 else ""

    def _pictures(self, level: float) -> list[Picture]:
        shares, quantiles = np.linspace(0, 1, 101), once(self._quantiles)
        line = Series("", [_value(quantiles, q) for q in shares.tolist()], shares)
        return [Lines("Quantiles", "share of the rows", "value", [line], markers=False)]


def _value(quantiles: Callable[[], Quantiles | None], q: float) -> Any:
    return math.nan if (found := quantiles()) is None else found.value(q)
