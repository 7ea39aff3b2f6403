"""The difference of two independent estimates, from their intervals alone. docs/comparing.md has the method."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .intervals import Interval

MOST_ERRORS = 7.0  # standard errors, beyond which a level is too near 1 for a float
_FEWEST_ERRORS = 0.01


class Estimate(NamedTuple):
    value: float
    interval: Callable[[float], Interval]  # by level

    def negated(self) -> "Estimate":
        def interval(level: float) -> Interval:
            low, high = self.interval(level)
            return -high, -low

        return Estimate(-self.value, interval)


def level_of(errors: float) -> float:
    """Return the level of a normal interval that reaches so many standard errors to each side."""
    return math.erf(errors / math.sqrt(2))


def normal_tail(errors: float) -> float:
    """Return the two-sided p-value of so many standard errors."""
    return math.erfc(errors / math.sqrt(2))


def margins(a: Estimate, b: Estimate, level: float) -> Interval:
    """Return how far b less a may lie below and above its estimate, by Newcombe's rule."""
    (a_low, a_high), (b_low, b_high) = a.interval(level), b.interval(level)
    return math.hypot(b.value - b_low, a_high - a.value), math.hypot(b_high - b.value, a.value - a_low)


def errors_apart(a: Estimate, b: Estimate, start: float) -> float:
    """Return the standard errors at whose level the interval of the difference just reaches 0.

    The search begins at `start`, so the answer is beyond that exactly if the interval there leaves 0 out.
    """
    if not (gap := abs(b.value - a.value)):
        return 0.0
    low, high, errors = 0.0, math.inf, min(start, MOST_ERRORS)
    for _ in range(30):
        margin = margins(a, b, level_of(errors))[b.value < a.value]
        guess = errors * gap / margin if margin else math.inf  # margins grow about in proportion
        if abs(guess - errors) < 1e-4 * errors or guess > errors == MOST_ERRORS or guess < errors == _FEWEST_ERRORS:
            return guess
        low, high = (errors, high) if margin < gap else (low, errors)
        errors = min(max(guess if low < guess < high else (low + high) / 2, _FEWEST_ERRORS), MOST_ERRORS)
    return low


def share_errors_apart(first: float, first_size: float, second: float, second_size: float) -> float:
    """Return the root of the likelihood-ratio statistic of two shares, each of so many independent rows."""
    pooled = (first * first_size + second * second_size) / (first_size + second_size)
    if not 0 < pooled < 1:
        return 0.0
    first, second = toward(first, first_size, pooled), toward(second, second_size, pooled)
    return math.sqrt(max(2 * (first_size * divergence(first, pooled) + second_size * divergence(second, pooled)), 0))


def toward(share: float, size: float, expected: float) -> float:
    """Return a share that is half a row nearer to the expected one. Without that, 3 errors of 3 count for too much."""
    return max(share - 0.5 / size, expected) if share > expected else min(share + 0.5 / size, expected)


def divergence(share: float, other: float) -> float:
    """Return the Kullback-Leibler divergence of one coin from another."""
    return sum(p * math.log(p / q) for p, q in ((share, other), (1 - share, 1 - other)) if p > 0)


def implied_size(share: float, interval: Interval, errors: float) -> float:
    """Return the number of independent rows for which Wilson's interval of a share would be as wide as this one."""
    sizes = [errors**2 * end * (1 - end) / (share - end) ** 2 for end in interval if 0 < end < 1 and end != share]
    return min(sizes, default=0.0)
