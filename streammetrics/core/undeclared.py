"""What can be found out about a metric that declares no roles, or gives plain values from `_compute`."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..inputs.batch import Batch
from ..inputs.roles import Role
from ..state.moments import Moments
from .result import Result, Results


def roles(metric: Any) -> dict[str, Role | None]:
    """An empty batch shows which arguments go to `read_numbers`. That types a file's columns, and promises nothing."""
    batch = Batch({argument: np.empty(0) for argument in metric._inputs} | {"sample_weight": None})
    with suppress(Exception), np.errstate(all="ignore"):
        metric._prepare(batch)
    return {name: Role.NUMBER if name in batch.read_as_numbers else role for name, role in metric._inputs.items()}


class _Mean(float):
    """A value that `_compute` passed on untouched is the mean of these terms, and so has their interval."""

    moments: Moments


class _TracedMoments(Moments):
    def mean(self) -> float:
        mean = _Mean(super().mean())
        mean.moments = self
        return mean


def results(metric: Any, inherited: Results) -> Results:
    """`metric` is a private copy. Keys that a base class declares keep what it says of them."""
    moments = metric._moments
    metric._moments = lambda term=0: _TracedMoments(**vars(moments(term)))
    values = cache(metric._compute)

    def result(key: str, value: float) -> Result:
        if key in inherited:
            known = inherited[key]
            same = known.value() == value or (math.isnan(known.value()) and math.isnan(value))
            found = known if same else Result(known.read, known.better)
        elif isinstance(value, _Mean):
            found = Result.mean(lambda: value.moments)
        else:
            found = Result(lambda: value)
        interval = partial(metric._interval, key) if hasattr(metric, "_interval") else found.interval
        return replace(found, read=lambda: values(math.nan)[key], filled=lambda z: values(z)[key], interval=interval)

    return {key: result(key, value) for key, value in values(0.0).items()}
