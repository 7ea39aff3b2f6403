"""Intervals and p-values from replicates: the values that a metric takes without each bucket in turn."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import intervals
from .intervals import Interval

LEAST_BUCKETS = 8  # with 5, intervals at 95% cover 90%
LEAST_DIFFERING = 6  # with fewer, not even a clean sweep is significant by the sign test


def standard_error(replicates: Any) -> float:
    # Scaled, so that the squares neither overflow nor vanish.
    shifts = np.asarray(replicates, float) / 2 - replicates[0] / 2
    if not (scale := float(np.abs(shifts).max())):
        return 0.0
    return 2 * scale * math.sqrt((len(shifts) - 1) * float(np.var(shifts / scale)))


def freedom(rows: Sequence[int]) -> int:
    """Return the degrees of freedom of buckets with so many rows. Uneven buckets have fewer."""
    return max(round(sum(rows) ** 2 / max(sum(n * n for n in rows), 1)) - 1, 1)


def noise_in_gaps(replicates: Any) -> float:
    """Return what noise can add to a sum of absolute gaps: the mean size of a normal error is 0.8 standard errors."""
    return 0.8 * sum(map(standard_error, np.array(replicates).T))


def effective_units(rows: Sequence[int], buckets: int) -> float:
    """Estimate how many units there are from the rows in each bucket that has any. Few units fill them unevenly."""
    total, squares = sum(rows), sum(n * n for n in rows)
    guess = total**2 * (1 - 1 / buckets) / max(squares - total**2 / buckets, 1e-9)
    return max(total if guess > 0.6 * total else guess, len(rows))  # with 32 buckets it is only good to a quarter


def around(value: float, margin: float, limits: Interval, size: float, level: float) -> Interval:
    """Return an interval that stays inside `limits`.

    With no margin, a value between two limits is a share of `size` rows.
    """
    least, most = limits
    if math.isfinite(span := most - least):
        error = margin / intervals.normal_quantile(level) / span
        low, high = intervals.bounded((value - least) / span, error, size, level)
        return min(least + span * low, value), max(least + span * high, value)
    if math.isfinite(least):
        near, far = _on_log_scale(value - least, margin)
        return min(least + near, value), max(least + far, value)
    if math.isfinite(most):
        near, far = _on_log_scale(most - value, margin)
        return min(most - far, value), max(most - near, value)
    return value - margin, value + margin


def _on_log_scale(distance: float, margin: float) -> Interval:
    if distance <= 0:
        return 0.0, margin
    factor = intervals.exp(margin / distance)
    return distance / factor, distance * factor


def p_value(difference: float, error: float, freedom: int) -> float:
    """Two-sided, by Student's t."""
    return intervals.student_tail(abs(difference) / error, freedom) if error else float(not difference)
