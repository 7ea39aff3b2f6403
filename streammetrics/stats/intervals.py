"""Confidence intervals from an estimate and its standard error. docs/intervals.md gives the reasoning."""

import math
from functools import lru_cache
from statistics import NormalDist

from ..state.exact import square_root, to_float
from ..state.moments import Moments

Interval = tuple[float, float]
UNKNOWN: Interval = (math.nan, math.nan)


def normal_quantile(level: float) -> float:
    return -NormalDist().inv_cdf((1 - level) / 2)


@lru_cache
def student_quantile(level: float, freedom: int) -> float:
    z = normal_quantile(level)
    if freedom > 100:  # the Cornish-Fisher expansion
        return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    low, high = 0.0, math.pi / 2
    for _ in range(56):
        angle = (low + high) / 2
        low, high = (angle, high) if _student_mass(angle, freedom) < level else (low, angle)
    return math.sqrt(freedom) * math.tan(high)


def _student_mass(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) * tan(angle)), which for whole degrees of freedom is a finite sum."""
    odd = freedom % 2
    term, total = math.cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total


def student_tail(t: float, freedom: int) -> float:
    """P(|T| > t)."""
    angle, odd = math.atan(t / math.sqrt(freedom)), freedom % 2
    if (tail := 1 - _student_mass(angle, freedom)) > 1e-6:
        return tail
    # The subtraction has lost its digits. The tail is the rest of the same series.
    term, total, power = math.cos(angle) ** odd, 0.0, odd
    while power < freedom or term > 1e-17 * total:
        total += term if power >= freedom else 0.0
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
        power += 2
    return math.sin(angle) * total * (2 / math.pi if odd else 1)


def _multiplier(level: float, rows: float) -> float:
    """Standard errors in a margin, where the spread is itself estimated from `rows` effective rows."""
    if rows <= 1:
        return math.inf
    return student_quantile(level, max(1, round(rows) - 1)) * math.sqrt(rows / (rows - 1))


def bounded(estimate: float, error: float, rows: float, level: float, least: float = 0.0) -> Interval:
    """Return Wilson's interval for a value in [least, 1], at the sample size that has this standard error.

    Where the sample shows no spread, its effective number of `rows` stands in.
    """
    if math.isnan(estimate) or math.isnan(error):
        return UNKNOWN
    span, z = 1 - least, normal_quantile(level)
    share = min(max((estimate - least) / span, 0.0), 1.0)
    size = share * (1 - share) / (error / span) ** 2 if error > 1e-14 and 0 < share < 1 else rows
    if size > rows:  # the gain rests on a spread that few rows can understate
        size = max(rows, size * (z / _multiplier(level, rows)) ** 2)
    if size <= 0:
        return least, 1.0
    centre = (size * share + z * z / 2) / (size + z * z)
    half = z * math.sqrt(size * share * (1 - share) + z * z / 4) / (size + z * z)
    low, high = centre - half if share > 0 else 0.0, centre + half if share < 1 else 1.0
    return min(least + span * low, estimate), max(least + span * high, estimate)


def of_share(moments: Moments, level: float) -> Interval:
    """Return the interval of the mean of terms in [0, 1]."""
    return bounded(moments.mean(), moments.standard_error(), moments.effective_rows(), level)


def _margin(moments: Moments, level: float) -> float:
    rows = moments.effective_rows()
    if not moments.is_finite or rows <= 1:
        return math.inf if moments.is_finite else math.nan
    return _multiplier(level, rows) * float(moments.standard_error())


def of_mean(moments: Moments, level: float) -> Interval:
    mean, margin = moments.mean(), _margin(moments, level)
    return mean - margin, mean + margin


def of_values(moments: Moments, level: float) -> Interval:
    """Return the interval of the mean of any numbers.

    That of zeros and ones is a share, which is uncertain even with no spread.
    """
    is_share = moments.is_finite and moments.wx == moments.wxx
    return of_share(moments, level) if is_share else of_mean(moments, level)


def of_loss(moments: Moments, level: float) -> Interval:
    """Return the interval of the mean of terms that are not negative.

    They skew right, so it is symmetric on the log scale.
    """
    mean, margin = moments.mean(), _margin(moments, level)
    if not mean > 0 or not math.isfinite(margin):
        return UNKNOWN if math.isnan(margin) else (0.0, margin)
    return mean / exp(margin / mean), mean * exp(margin / mean)


def of_ratio(top: Moments, bottom: Moments, products: Moments, level: float) -> Interval:
    """Return the interval of the ratio of two sums, by the delta method. `products` are of each row's two terms."""
    if not (top.is_finite and bottom.is_finite and products.is_finite and bottom.wx):
        return UNKNOWN
    ratio = top.wx / bottom.wx
    error = square_root((top.vxx - 2 * ratio * products.vx + ratio**2 * bottom.vxx) / bottom.wx**2)
    if (rows := to_float(bottom.wx**2 / bottom.vxx)) <= 1:  # a few large denominators make for few effective rows
        return -math.inf, math.inf
    return to_float(ratio) - _multiplier(level, rows) * error, to_float(ratio) + _multiplier(level, rows) * error


def exp(x: float) -> float:
    try:
        return math.exp(x)
    except OverflowError:
        return math.inf
