"""The columns of a data frame with a row for each cell of a state."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.spec import Spec
from ..state.segments import Array


def columns_of(
    spec: Spec, state: Any, keys: Iterable[str] | None, per_class: Any, level: float | None
) -> dict[str, Array]:
    """Return a column for each key.

    With a `level`, each key that has an interval is followed by the columns KEY_low and KEY_high.
    """
    size, per_class = len(state.counts), False if per_class is None else per_class
    results = spec.results(state, None, per_class) if keys is None else spec.chosen(state, keys, per_class)
    if keys is None and size == 1 and "by" in spec.arguments:  # one cell would list its groups too
        results = {key: results[key] for key in spec.results(spec.take(state, np.zeros(2, np.int64)), None, per_class)}
    ends = np.full((len(results), 2, size if level else 0), math.nan)
    for at in range(ends.shape[2]):
        own = spec.results(spec.cell(state, at), [*results], per_class or any("/" in key for key in results))
        for place, key in enumerate(results):
            if level and key in own and (interval := own[key].interval_at(level)):
                ends[place, :, at] = interval
    columns = {"count": state.counts.copy()}
    for (key, result), (lows, highs) in zip(results.items(), ends, strict=True):
        columns[key] = result.values(size)
        if not np.isnan(lows).all():
            columns |= {f"{key}_low": lows, f"{key}_high": highs}
    return columns
