"""The errors of a regression by the size of the truth, from one pass over rows in any order."""

from typing import Any

import numpy as np

from ..compose.slice_views import series_of, slice_table
from ..internal import spec_of, state_of, template_of, with_state
from ..present import Block, Dots, Series
from ..state.segments import Array

_MOST_RANGES, _LEAST_ROWS = 8, 20
_STEPS = 2001  # of three digits, from -1,000 to 1,000 times a power of ten


def size_keys(truth: Array) -> Array:
    """Return a key for the first three digits of each value, since the quantiles are not known until the end."""
    values = np.where(np.isfinite(truth), truth, 0.0)
    powers = np.floor(np.log10(np.maximum(abs(values), 1e-300))) - 2
    digits = np.floor(values / 10.0**powers + 1e-9)
    return np.asarray(powers * _STEPS + digits + 1000, np.int64)


def _least_values(keys: Any) -> Array:
    """Return the least value that has each key."""
    return np.array([float(f"{key % _STEPS - 1000}e{key // _STEPS}") for key in keys])


def _edges(least: Array, rows: Array) -> list[float]:
    """Return round numbers that part the rows into ranges of about the same count."""
    order, ranges = least.argsort(), min(_MOST_RANGES, rows.sum() // _LEAST_ROWS)
    quantiles = least[order][rows[order].cumsum().searchsorted(rows.sum() * np.arange(1, ranges) / ranges, "right")]
    coarse = {float(f"{edge:.2g}") for edge in quantiles}
    edges = coarse if len(coarse) == len(set(quantiles)) else set(quantiles.tolist())
    return sorted(edge for edge in edges if least.min() < edge <= least.max())


def errors_by_size(groups: Any, level: float | None) -> list[Block]:
    """Return a picture and a table, from a GroupBy(Regression) over `size_keys`. One range gets neither."""
    members, template = state_of(groups).members, template_of(groups)
    least = _least_values(groups.keys())
    if not len(least) or not (edges := _edges(least, members.counts)):
        return []
    spec, spelt = spec_of(template), [f"{edge:,.12g}" for edge in edges]
    ranges = spec.add([members], [np.searchsorted(edges, least, "right")], len(edges) + 1)
    names = [f"under {spelt[0]}", *map("{} to {}".format, spelt, spelt[1:]), f"{spelt[-1]} or more"]
    slices = [(name, with_state(template, spec.cell(ranges, at))) for at, name in enumerate(names) if ranges.counts[at]]
    series = []
    for key, name in (("mae", "mean absolute error"), ("bias", "bias: above 0, predictions are too high")):
        own, _ = series_of([member for _, member in slices], key, level)
        series.append(Series(name, own.values, None, own.intervals))
    title = "Errors by size of the truth"
    picture = Dots(title, "error, in the units of the truth", [name for name, _ in slices], series, 0.0, "no error")
    return [picture, slice_table(title, "truth", slices, ["mae", "bias", "rmse"], level)]
