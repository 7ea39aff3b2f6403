"""The evidence that a metric has crossed a bound, added up over panes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...inputs.arrays.column import Array
from ...stats import detectors
from ...stats.intervals import normal_quantile
from .parts import Parts, doubt_of
from .spans import Span, SpanReader, Track

_BLOCK_ROWS = 1000  # so that a metric's error is near enough to normal
_SPREAD_LEVEL = 0.8
_SPREAD_BLOCKS = 8  # the newest, whose intervals give the spread of all


class Steps(NamedTuple):
    """One group's history, as panes or as blocks of panes."""

    firsts: Array
    lasts: Array
    spans: Array  # the panes with rows in each
    rows: Array
    values: Array
    detector: Callable[[Array, Array, int, float], Array]

    def evidence(self, sign: int, bound: float) -> Array:
        """For a sign and a bound, as a Fault has them."""
        return self.detector(self.rows, self.values, sign, bound)

    def only(self, kept: Array) -> "Steps":
        return Steps._make([*(column[kept] for column in self[:-1]), self.detector])


def steps_by_group(reader: SpanReader, tracks: dict[Any, Track]) -> dict[Any, Steps]:
    """A mean of bounded terms with equal weights goes pane by pane. Any other metric goes in blocks."""
    steps, blocks, bounded = {}, {}, partial(_of_bounded, reader.blank.results.limits)
    for group, (panes, rows, means) in tracks.items():
        if np.isnan(means).any():
            blocks[group] = [Span(group, first, last) for first, last in _blocks(panes, rows)]
        else:
            steps[group] = Steps(panes, panes, np.ones(len(rows)), rows, means, bounded)

    newest = [span for own in blocks.values() for span in own[-_SPREAD_BLOCKS:]]
    spreads = dict(zip(newest, reader.measured("spreads", newest, _spreads), strict=True))
    values = iter(reader.measured("values", [span for own in blocks.values() for span in own], values_of))
    for group, own in blocks.items():
        found = np.array([next(values) for _ in own])
        own_spreads = np.array([spreads.get(span, math.inf) for span in own])
        if (is_usable := ~np.isnan(found) & ~np.isnan(own_spreads)).any():
            known = own_spreads[np.isfinite(own_spreads)]
            firsts, lasts = np.array([span[1:] for span in own]).T
            starts, stops = tracks[group].panes.searchsorted([firsts, lasts + 1])
            totals = np.append(0, tracks[group].rows.cumsum())
            detector = partial(_of_gaussian, float(np.median(known)) if len(known) else math.nan)
            if len(known) or np.isinf(found[-1]):
                rows = totals[stops] - totals[starts]
                steps[group] = Steps(firsts, lasts, stops - starts, rows, found, detector).only(is_usable)
    return steps


def without_doubtful(reader: SpanReader, group: Any, steps: Steps) -> Steps:
    """Leave out the steps whose value says nothing of the model. That takes a look at each, so it is done seldom."""
    spans = [Span(group, first, last) for first, last in zip(steps.firsts.tolist(), steps.lasts.tolist(), strict=True)]
    return steps.only(np.array(reader.measured("doubts", spans, _are_sound)))


def values_of(parts: Parts) -> list[float]:
    return [*parts.values.tolist()]


def _are_sound(parts: Parts) -> list[bool]:
    return [not doubt_of(parts.result(cell)) for cell in range(len(parts))]


def _spreads(parts: Parts) -> list[float]:
    """Return for each cell the standard deviation of one row that would give its interval, or NaN for a doubt."""
    spreads = []
    for cell, rows in enumerate(parts.rows.tolist()):
        result = parts.result(cell)
        if doubt_of(result) or (interval := result.interval_at(_SPREAD_LEVEL)) is None:
            spreads.append(math.nan)
        else:
            spread = (interval[1] - interval[0]) / 2 / normal_quantile(_SPREAD_LEVEL) * math.sqrt(rows)
            spreads.append(math.inf if math.isnan(spread) else spread)
    return spreads


def _blocks(panes: Array, rows: Array) -> list[tuple[int, int]]:
    """Return runs of panes with enough rows. They end on a fixed grid, so they stay as they are when old panes go."""
    rate = np.median(rows) * len(panes) / (panes[-1] - panes[0] + 1)
    grid = 2 ** max(math.ceil(math.log2(1.1 * _BLOCK_ROWS / rate)), 0) if np.median(rows) < _BLOCK_ROWS else 1
    cells = panes // grid
    ends = np.flatnonzero(np.append(cells[1:] > cells[:-1], (panes[-1] + 1) % grid == 0)) + 1
    before, blocks, start = np.append(0, rows.cumsum()), [], 0
    for end in ends.tolist():
        if before[end] - before[start] >= _BLOCK_ROWS:
            blocks.append((panes.item(start), panes.item(end - 1)))
            start = end
    if before[-1] - before[start] >= 2 * _BLOCK_ROWS or (not blocks and before[-1] >= _BLOCK_ROWS):
        blocks.append((panes.item(start), panes.item(-1)))  # a burst need not wait for the grid
    return blocks


def _of_bounded(limits: tuple[float, float], rows: Array, means: Array, sign: int, bound: float) -> Array:
    best, span = limits[0] if sign > 0 else limits[1], limits[1] - limits[0]
    return detectors.of_bounded(rows, sign * (means - best) / span, sign * (bound - best) / span)


def _of_gaussian(spread: float, rows: Array, values: Array, sign: int, bound: float) -> Array:
    return detectors.of_gaussian(rows, sign * (values - bound), 1.0 if math.isnan(spread) else spread)
