"""A Jackknife's results, from the template's results without each bucket in turn. docs/intervals.md has the method."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.result import SHARE, Result, Results, once
from ..core.spec import Spec
from ..inputs.column import Array
from ..stats import jackknife
from ..stats.intervals import UNKNOWN, Interval, normal_quantile, student_quantile
from ..stats.jackknife import LEAST_BUCKETS
from ..threads import cached
from .buckets import Buckets, all_but_each, total

_ABSENT = Result(lambda: math.nan)  # the key of a class that some rows lack
_NO_SPREAD = 1e-14  # of the range: any less is rounding


class Replicates:
    """The states that all keys share. Each is made when it is first needed."""

    def __init__(
        self, template: Spec, buckets: Buckets, keys: Collection[str] | None = None, per_class: Any = False
    ) -> None:
        self.template, self.buckets = template, buckets
        self._results_of = partial(template.results, keys=keys, per_class=per_class)
        self.whole = self._results_of(total(template, buckets))
        self.freedom = jackknife.freedom([state.count for state in buckets.states()])

    @cached
    def without(self) -> list[Results]:
        return [self._results_of(state) for state in all_but_each(self.template, self.buckets)]

    @cached
    def alone(self) -> list[Callable[[], Results]]:
        return [once(partial(self._results_of, state)) for state in self.buckets.states()]

    def results(self) -> Results:
        return {key: Replicated(self, key).result() for key in self.whole}


class Replicated:
    """One key."""

    def __init__(self, replicates: Replicates, key: str) -> None:
        self._all, self._key, self.whole = replicates, key, replicates.whole[key]
        self.freedom = replicates.freedom

    def result(self) -> Result:
        used = len(self._all.buckets.in_use)
        needs = f"units in {LEAST_BUCKETS} buckets or more, and these fill {used}"
        if used >= LEAST_BUCKETS:
            needs = "it to be defined without any one bucket, and here it rests on one"
        # It has no moments: those who read them would take the rows as independent.
        return replace(self.whole, interval=self.interval, interval_needs=needs, doubt=self._doubt, moments=None)

    def _doubt(self) -> str:
        if self.whole.doubt and (doubt := self.whole.doubt()):
            return doubt
        return "" if self.values is not None else "rests on too few units to be judged"

    @cached
    def values(self) -> Array | None:
        """Without each bucket. None if they are too few, or one is undefined."""
        if len(self._all.buckets.in_use) < LEAST_BUCKETS:
            return None
        results = [without.get(self._key, _ABSENT) for without in self._all.without]
        values = np.array([result.value() for result in results])
        if not all(results[at].is_defined() for at in np.flatnonzero(values == 0)):  # 0 stands in for 0/0
            return None
        return values if np.isfinite(values).all() else None

    def alone(self) -> Iterator[Result]:
        """Of each bucket by itself."""
        return (results().get(self._key, _ABSENT) for results in self._all.alone)

    @cached
    def limits(self) -> Interval:
        """The mean of zeros and ones is a share, whatever its metric allows."""
        least, most = self.whole.limits
        if self.whole.moments and math.isinf(least) and math.isinf(most):
            moments = self.whole.moments()
            if moments.is_finite and moments.wx == moments.wxx:
                return SHARE
        return least, most

    @cached
    def bias(self) -> float:
        """By how much noise may have raised the value."""
        if self.whole.gaps is None:
            return 0.0
        results = (without[self._key] for without in self._all.without)
        return jackknife.noise_in_gaps([result.gaps() for result in results if result.gaps])

    def size(self) -> float:
        """For a value between two limits: the number of independent rows whose share would be as uncertain."""
        (least, most), units = self.limits, self._all.buckets.units()
        share, error = (self.whole.value() - least) / (most - least), self._error() / (most - least)
        if error > _NO_SPREAD and 0 < share < 1:
            return float(min(share * (1 - share) / error**2, self._all.buckets.count))
        # There is no spread to go by, and the value may rest on a few of the rows, as a rare class's recall does.
        if (own := self.whole.interval_at(0.95)) is not None and (width := (own[1] - own[0]) / (most - least)) > 0:
            return max(min(normal_quantile(0.95) ** 2 * (1 - width) / width, units), 1)
        return max(sum(result.is_defined() for result in self.alone()), 1)

    def _error(self) -> float:
        return jackknife.standard_error(self.values)

    def interval(self, level: float) -> Interval | None:
        if not math.isfinite(value := self.whole.value()):
            return UNKNOWN
        if not self.whole.is_defined():  # the value is a stand-in for 0/0
            return self.limits
        if self.values is None:
            return None
        error, span = self._error(), self.limits[1] - self.limits[0]
        size = self._all.buckets.units()
        if math.isfinite(span) and (error <= _NO_SPREAD * span or value in self.limits):
            error, size = 0.0, self.size()
        margin = error * student_quantile(level, self.freedom)
        low, high = jackknife.around(value, margin, self.limits, size, level)
        return min(max(low - self.bias, self.limits[0]), low), high
