"""What can be found out about a metric that declares no roles, or gives plain values from `_compute`."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..inputs.batch import Batch
from ..inputs.roles import Inputs, Role
from ..state.moments import Moments
from .result import Result, Results


def inputs(metric: Any) -> Inputs:
    """Its `_inputs`, unless it uses that name for something of its own."""
    given = metric._inputs
    are_roles = isinstance(given, Mapping) and given and all(isinstance(role, Role) for role in given.values())
    return given if are_roles else dict.fromkeys(metric._arguments)


def inherited(metric: Any) -> Results:
    """What a base class declares. Beside a `_compute`, a `_results` is that class's own affair."""
    bases = (vars(base) for base in type(metric).__mro__)
    declares = next((own["_results"] for own in bases if "_results" in own and "_compute" not in own), None)
    return {} if declares is None else dict(declares(metric))


def roles(metric: Any, given: Inputs) -> Inputs:
    """An empty batch shows which arguments go to `read_numbers`. That types a file's columns, and promises nothing."""
    batch = Batch({argument: np.empty(0) for argument in given} | {"sample_weight": None})
    with suppress(Exception), np.errstate(all="ignore"):
        metric._prepare(batch)
    return {name: Role.NUMBER if name in batch.read_as_numbers else role for name, role in given.items()}


class _Mean(float):
    """A value that `_compute` passed on untouched is the mean of these terms, and so has their interval."""

    moments: Moments


class _TracedMoments(Moments):
    def mean(self) -> float:
        mean = _Mean(super().mean())
        mean.moments = self
        return mean


def results(metric: Any) -> Results:
    """`metric` is a private copy. Keys that a base class declares keep what it says of them."""
    declared, moments = inherited(metric), metric._moments
    vars(metric)["_moments"] = lambda term=0: _TracedMoments(**vars(moments(term)))
    values = cache(metric._compute)

    def read(key: str) -> float:
        try:
            return float(values(math.nan)[key])
        except ValueError:  # it cannot take NaN for 0/0
            return float(values(0.0)[key])

    def result(key: str, value: float) -> Result:
        if key in declared:
            known = declared[key]
            same = known.value() == value or (math.isnan(known.value()) and math.isnan(value))
            found = known if same else Result(known.read, known.better)
        elif isinstance(value, _Mean):
            found = Result.mean(lambda: value.moments)
        else:
            found = Result(lambda: value)
        interval = partial(metric._interval, key) if hasattr(metric, "_interval") else found.interval
        return replace(found, read=partial(read, key), filled=lambda z: values(z)[key], interval=interval)

    return {key: result(key, value) for key, value in values(0.0).items()}
