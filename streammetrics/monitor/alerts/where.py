"""The simplest slices that explain an alert's faults: "android", where every country's Android traffic is bad."""

import json
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ...compose.group_spec import NAMES
from ...inputs.arrays.column import Array
from ...present import label
from ...state.keys import Keys, united
from ...stats.intervals import normal_quantile

_DEPTH = 2  # the most dimensions that a slice fixes, unless it is one group
_LEVEL = 0.99
_REST_LEVEL = 0.8


class Excesses(NamedTuple):
    """How far each group is on the wrong side of its bound, and the standard error of that."""

    groups: list[Any]
    rows: Array
    values: Array
    errors: Array

    def pooled(self, slices: Array, kept: Any = True) -> tuple[Array, Array]:
        """Return the mean excess of the `kept` groups in each slice, and its standard error."""
        weights = self.rows * kept
        totals = np.maximum(np.bincount(slices, weights), 1)
        variances = np.bincount(slices, (weights * self.errors) ** 2)
        return np.bincount(slices, weights * self.values) / totals, np.sqrt(variances) / totals


def simplest_slices(at_fault: Sequence[Any], excesses: Excesses, schema: Any) -> tuple[str, ...]:
    """Return names of slices that cover the groups `at_fault`, worst first. There are none if all rows are at fault.

    A slice explains a fault if it is surely past the bound, is so without its worst group too, and has no part that
    is both within the bound and surely better than the slice.
    """
    keys, left = Keys.of(excesses.groups), dict.fromkeys(at_fault)
    dimensions, found = range(len(keys.codes)), []
    covered = np.zeros(len(keys), bool)
    are_at_fault = np.array([group in left for group in excesses.groups], bool)
    for fixed in (some for n in range(min(_DEPTH + 1, len(dimensions))) for some in combinations(dimensions, n)):
        slices = _slices(keys, fixed)
        for number in _explaining(excesses, keys, fixed, slices):
            own = slices == number
            if (own & ~covered & (are_at_fault if left else True)).any():
                if not fixed:
                    return ()
                covered |= own
                found.append(_name(keys[int(own.argmax())], fixed, schema))
    explained = {excesses.groups[at] for at in np.flatnonzero(covered).tolist()}
    return (*found, *(label(group) for group in left if group not in explained))


def _slices(keys: Keys, fixed: Sequence[int]) -> Array:
    """Return the number of each group's slice, where slices fix these dimensions."""
    same = np.zeros(len(keys), np.int64)
    return united([same], [keys.picked(fixed)], 1)[0] if fixed else same


def _explaining(excesses: Excesses, keys: Keys, fixed: Sequence[int], slices: Array) -> list[int]:
    values, errors = excesses.pooled(slices)
    explains = values > errors * normal_quantile(1 - (1 - _LEVEL) / len(values))

    order = np.lexsort((excesses.rows * excesses.values, slices))
    are_rest = np.ones(len(slices), bool)
    are_rest[order[np.bincount(slices).cumsum() - 1]] = False
    rest, rest_errors = excesses.pooled(slices, are_rest)
    explains &= rest > rest_errors * normal_quantile(_REST_LEVEL)

    for other in set(range(len(keys.codes))) - set(fixed):
        parts = _slices(keys, [*fixed, other])
        own, own_errors = (column[parts] for column in excesses.pooled(parts))
        margins = own_errors * normal_quantile(1 - (1 - _LEVEL) / np.ptp(np.append(parts, -1)))
        explains[slices[(own <= 0) & (own + margins < values[slices])]] = False
    return sorted(np.flatnonzero(explains).tolist(), key=lambda number: -values[number])


def _name(group: tuple[Any, ...], fixed: Sequence[int], schema: Any) -> str:
    """Text speaks for itself. A number or None needs the name of its dimension."""
    names = json.loads((schema or {}).get(NAMES, "[]")) or [f"column {at}" for at in range(len(group))]
    return " / ".join(label(group[at]) if isinstance(group[at], str) else f"{names[at]} = {group[at]}" for at in fixed)
