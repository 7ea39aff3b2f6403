"""The difference of one key, paired or not. docs/comparing.md has the method."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ..core.result import Better, Result, badness
from ..state.segments import Array
from ..stats import jackknife, unpaired
from ..stats.intervals import UNKNOWN, normal_quantile, student_quantile
from ..stats.jackknife import LEAST_DIFFERING
from .replicates import Replicated


class Difference(NamedTuple):
    """`low` and `high` bound `difference`, which is b less a. They and `p_value` are NaN if it cannot be judged."""

    a: float
    b: float
    difference: float
    low: float
    high: float
    p_value: float
    better: Literal["a", "b"] | None


def estimate_of(result: Result) -> unpaired.Estimate:
    return unpaired.Estimate(result.value(), lambda level: result.interval_at(level) or UNKNOWN)


def unpaired_difference(a: Result, b: Result, better: Better | None, level: float, tests: int) -> Difference:
    """Return the difference on different rows, as one of so many `tests` that all hold together at `level`."""
    first, second, level = estimate_of(a), estimate_of(b), 1 - (1 - level) / tests
    gain = second.value - first.value
    is_defined = math.isfinite(gain) and a.is_defined() and b.is_defined()
    below, above = unpaired.margins(first, second, level) if is_defined else UNKNOWN
    if math.isnan(below + above):
        return Difference(first.value, second.value, gain, math.nan, math.nan, math.nan, None)
    p_value = unpaired.normal_tail(unpaired.errors_apart(first, second, normal_quantile(level)))
    is_clear = not -above <= gain <= below and better not in (None, "neither")
    if better == "nearer zero":  # one may be as far below zero as the other is above
        sum_below, sum_above = unpaired.margins(first.negated(), second, level)
        is_clear &= not -sum_above <= first.value + second.value <= sum_below
    winner = _winner(first.value, second.value, better) if is_clear else None
    return Difference(first.value, second.value, gain, gain - below, gain + above, min(p_value * tests, 1.0), winner)


def _winner(first: float, second: float, better: Better | None) -> Literal["a", "b"]:
    return "a" if badness(first, better) < badness(second, better) else "b"


def paired_difference(a: Replicated, b: Replicated, better: Better | None, level: float, tests: int) -> Difference:
    """Return the difference on the same units, as one of so many `tests` that all hold together at `level`."""
    a, b = (one.folded(min(a.modulus, b.modulus)) for one in (a, b))
    first, second = a.whole.value(), b.whole.value()
    gain = second - first
    is_defined = math.isfinite(gain) and a.whole.is_defined() and b.whole.is_defined()
    if not is_defined or a.values is None or b.values is None:
        return Difference(first, second, gain, math.nan, math.nan, math.nan, None)

    numbers = np.union1d(a.buckets.numbers, b.buckets.numbers)
    without_a, without_b = _over(numbers, a, a.values, a.values.mean()), _over(numbers, b, b.values, b.values.mean())
    error = jackknife.standard_error(without_b - without_a)
    span = max(a.limits[1], b.limits[1]) - min(a.limits[0], b.limits[0])
    if math.isfinite(span):  # few rows may differ by luck, so one is added on each side
        error = math.hypot(error, math.sqrt(2) * span / max(a.size(), b.size()))
    multiplier = student_quantile(1 - (1 - level) / tests, a.freedom)
    low, high = max(gain - multiplier * error - b.bias, -span), min(gain + multiplier * error + a.bias, span)
    p_value = jackknife.p_value(max(gain - b.bias, -gain - a.bias, 0.0), error, a.freedom)

    if not low <= 0 <= high and (differing := _buckets_that_differ(numbers, a, b)) < LEAST_DIFFERING:
        low, high, p_value = min(low, 0.0), max(high, 0.0), max(p_value, 2.0 ** (1 - differing))  # the sign test
    is_clear = not low <= 0 <= high and better not in (None, "neither")
    if better == "nearer zero":  # one may be as far below zero as the other is above
        is_clear &= abs(first + second) > multiplier * jackknife.standard_error(without_a + without_b)
    winner = _winner(first, second, better) if is_clear else None
    return Difference(first, second, gain, low, high, min(p_value * tests, 1.0), winner)


def _over(numbers: Array, side: Replicated, values: Array, otherwise: float) -> Array:
    """Return one side's values for the buckets of both. A metric may drop all the rows that a bucket has."""
    found = np.full(len(numbers), otherwise)
    found[numbers.searchsorted(side.buckets.numbers)] = values
    return found


def _buckets_that_differ(numbers: Array, a: Replicated, b: Replicated) -> int:
    mine, theirs = (_over(numbers, side, side.alone(), math.nan) for side in (a, b))
    return int(np.count_nonzero((mine < theirs) | (mine > theirs)))
