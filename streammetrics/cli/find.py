"""Hands the rows of `eval` to an Evidence, with the numbers in the columns of --find cut into ranges."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import streammetrics as sm

from ..errors import InputError
from ..sources.chunk import Field, is_text
from ..sources.columns import Columns
from ..sources.files import Reader
from ..sources.formats.text import File
from ..sources.numbers import Numbers, matches
from .evidence import Evidence

_MOST_KEYS = 12  # A column with more different numbers is cut. The months still keep their own keys.
_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)  # Faults are often at the ends, so those get narrower ranges.


def edges_of(files: Sequence[File], reader: Reader, names: Sequence[str]) -> dict[str, list[float]]:
    """Return where to cut each column that holds many different numbers. This reads all rows, which may be sorted."""
    spreads = {name: sm.Distribution() for name in names}
    distinct: dict[str, set[float]] = {name: set() for name in names}
    for file in files if names else ():
        numbers = {name: Numbers() for name in names}
        for batch in reader(file, Columns((), find=tuple(names))):
            for name, array in zip(names, batch.arrays, strict=True):
                numbers[name].semicolons = batch.semicolons
                values = _amounts(Field(array, name, batch.where), numbers[name]) if name in spreads else None
                if values is None:
                    spreads.pop(name, None)
                    continue
                spreads[name].update(values)
                if len(distinct[name]) <= _MOST_KEYS:
                    distinct[name].update(np.unique(values)[: _MOST_KEYS + 1].tolist())
            if not spreads:
                return {}
    return {name: _round_quantiles(spread) for name, spread in spreads.items() if len(distinct[name]) > _MOST_KEYS}


def _amounts(cells: Field, numbers: Numbers) -> Any:
    """Return the finite numbers of a column, or None if it holds anything else, such as the code 007."""
    array = cells.array
    if is_text(array):
        if matches(array, r"^\s*0\d").true_count:
            return None
        try:
            array = numbers(cells)
        except InputError:
            return None
    if not any(
        test(array.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    ):
        return None
    array = array.cast(pa.float64(), safe=False)
    return array.filter(pc.is_finite(array)).to_numpy()


def _round_quantiles(spread: Any) -> list[float]:
    """Return the roundest number near each quantile. If nearly all rows have the least value, return one above it."""
    least, near = (
        spread.quantile(0),
        [[spread.quantile(share + shift) for shift in (-0.02, 0.02)] for share in _QUANTILES],
    )
    return sorted({_roundest(low, high) for low, high in near if low > least}) or [_roundest(least, spread.quantile(1))]


def _roundest(low: float, high: float) -> float:
    """Return a number with few digits, above `low` and up to `high`. If they are equal, return that."""
    for power in range(math.floor(math.log10(max(abs(low), abs(high)) or 1)) + 1, -18, -1) if low < high else ():
        for step in (10.0**power, 10.0**power / 2):
            if low < (edge := round(round((low + high) / 2 / step) * step, 1 - power)) <= high:
                return edge
    return float(high)


class Watcher:
    """Makes a new Evidence each time that the reading starts, and feeds it."""

    def __init__(self, template: Any, metric: str | None, id_name: str, edges: dict[str, list[float]]) -> None:
        self._settings, self._edges = (template, metric, id_name), edges
        self.evidence = Evidence(*self._settings)

    def restart(self) -> Any:
        self.evidence = Evidence(*self._settings)
        return self._add

    def _add(self, columns: dict[str, dict[str, Any]], arguments: dict[str, Any]) -> None:
        find = columns.get("by", {}) | columns.get("find", {})
        find |= {name: sm.binned(find[name], edges) for name, edges in self._edges.items()}
        (ids,) = (columns.get("query") or columns["ids"]).values()
        rows = {name: value for name, value in arguments.items() if name not in ("by", "time")}
        self.evidence.update(**rows, ids=ids, find=find or None)
