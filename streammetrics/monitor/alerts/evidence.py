"""The evidence that a metric has crossed a bound, added up over panes."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...core.result import Result
from ...inputs.arrays.column import Array
from ...internal import with_state
from ...stats import detectors
from ...stats.intervals import normal_quantile
from .parts import WHOLE, Parts, doubt_of, parts_of, result_of
from .timeline import Memo

HORIZON = 2048  # panes with rows; a week of 5-minute ones
_BLOCK_ROWS = 1000  # so that a metric's error is near enough to normal
_SPREAD_LEVEL = 0.8


class Steps(NamedTuple):
    """One group's history, as panes or as blocks of panes."""

    firsts: Array
    lasts: Array
    spans: Array  # the panes with rows in each
    rows: Array
    values: Array
    evidence: Callable[[int, float], Array]  # for a sign and a bound, as a Fault has them


def steps_by_group(template: Any, states: dict[int, Any], key: str, memos: Mapping[str, Memo]) -> dict[Any, Steps]:
    """A mean of bounded terms with equal weights goes pane by pane. Any other metric goes in blocks."""
    parts: Callable[[int], Parts] = cache(lambda pane: parts_of(with_state(template, states[pane]), key))
    latest = parts(max(states))
    result = result_of(latest.members[WHOLE], latest.key)
    is_bounded = result.moments is not None and math.isfinite(result.limits[1] - result.limits[0])
    columns = defaultdict(list)
    memo = memos["terms" if is_bounded else "rows"]
    for pane, reading in zip(states, memo.recall(states, lambda pane: _terms(parts(pane), is_bounded)), strict=True):
        for group, terms in reading.items():
            columns[group].append((pane, *terms))

    steps, blocks = {}, {}
    for group, column in columns.items():
        numbers, rows, means = map(np.array, zip(*column, strict=True))
        if np.isnan(means).any():
            blocks[group] = _blocks(numbers, rows)
        else:
            evidence = partial(_of_bounded, rows, means, result.limits)
            steps[group] = Steps(numbers, numbers, np.ones(len(rows)), rows, means, evidence)
    return steps | _block_steps(states, parts, blocks, memos["blocks"])


def _terms(parts: Parts, is_bounded: bool) -> dict[Any, tuple[float, float]]:
    """Each group's rows and their mean term, which is NaN where the bounded detector does not hold."""
    terms = {}
    for group, member in parts.members.items():
        read = result_of(member, parts.key).moments if is_bounded and member.count else None
        if read is None:
            rows, mean = float(member.count), math.nan
        else:
            moments = read()
            rows = moments.effective_rows()
            is_unweighted = moments.w == moments.v or rows == member.count
            rows, mean = (rows, moments.mean()) if is_unweighted else (member.count, math.nan)
        if rows:
            terms[group] = rows, mean
    return terms


def _of_bounded(rows: Array, means: Array, limits: tuple[float, float], sign: int, bound: float) -> Array:
    best, span = limits[0] if sign > 0 else limits[1], limits[1] - limits[0]
    return detectors.of_bounded(rows, sign * (means - best) / span, sign * (bound - best) / span)


def _blocks(panes: Array, rows: Array) -> list[tuple[int, ...]]:
    """Runs of panes with enough rows. They end on a fixed grid, so they stay as they are when old panes go."""
    rate = np.median(rows) * len(panes) / (panes[-1] - panes[0] + 1)
    grid = 2 ** max(math.ceil(math.log2(1.1 * _BLOCK_ROWS / rate)), 0) if np.median(rows) < _BLOCK_ROWS else 1
    cells = panes // grid
    ends = np.flatnonzero(np.append(cells[1:] > cells[:-1], (panes[-1] + 1) % grid == 0)) + 1
    numbers, before = panes.tolist(), [0.0, *rows.cumsum().tolist()]
    blocks, start = [], 0
    for end in ends.tolist():
        if before[end] - before[start] >= _BLOCK_ROWS:
            blocks.append(tuple(numbers[start:end]))
            start = end
    if before[-1] - before[start] >= 2 * _BLOCK_ROWS or (not blocks and before[-1] >= _BLOCK_ROWS):
        blocks.append(tuple(numbers[start:]))  # a burst need not wait for the grid
    return blocks


def _block_steps(
    states: dict[int, Any], parts: Callable[[int], Parts], blocks: dict[Any, list[tuple[int, ...]]], memo: Memo
) -> dict[Any, Steps]:
    def measure(task: tuple[Any, tuple[int, ...]]) -> tuple[float, float, float]:
        group, block = task
        first, *others = (parts(pane).members[group] for pane in block)
        joined = first.copy().merge(*others) if others else first
        return _value_and_spread(result_of(joined, parts(block[0]).key), joined.count)

    wanted = {(group, block): [states[pane] for pane in block] for group, own in blocks.items() for block in own}
    measured, steps = dict(zip(wanted, memo.recall(wanted, measure), strict=True)), {}
    for group, own in blocks.items():
        if own := [block for block in own if not math.isnan(measured[group, block][1])]:
            rows, values, spreads = np.array([measured[group, block] for block in own]).T
            known = spreads[np.isfinite(spreads)]
            evidence = partial(_of_gaussian, rows, values, float(np.median(known)) if len(known) else 1.0)
            firsts, lasts, spans = np.array([(block[0], block[-1], len(block)) for block in own]).T
            steps[group] = Steps(firsts, lasts, spans, rows, values, evidence)
    return steps


def _value_and_spread(result: Result, rows: int) -> tuple[float, float, float]:
    """The rows, the value, and the standard deviation of one row that would give this interval."""
    if doubt_of(result) or (interval := result.interval_at(_SPREAD_LEVEL)) is None:
        return rows, math.nan, math.nan
    return rows, result.value(), (interval[1] - interval[0]) / 2 / normal_quantile(_SPREAD_LEVEL) * math.sqrt(rows)


def _of_gaussian(rows: Array, values: Array, spread: float, sign: int, bound: float) -> Array:
    return detectors.of_gaussian(rows, sign * (values - bound), spread)
