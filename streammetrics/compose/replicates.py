"""A Jackknife's results, from the template's results without each bucket in turn. docs/intervals.md has the method."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.result import SHARE, Diagnostic, Result, Results
from ..core.spec import Spec
from ..state.segments import Array, compacted
from ..stats import jackknife
from ..stats.intervals import UNKNOWN, Interval, normal_quantile, student_quantile
from ..stats.jackknife import LEAST_BUCKETS
from ..threads import cached
from .collection_spec import CollectionSpec

_NO_SPREAD = 1e-14  # of the range: any less is rounding
_LARGE, _BUCKETS_IF_LARGE = 1 << 16, 128  # bytes of a total, which is copied for each bucket


def buckets_for(most: int, buckets: int) -> int:
    """Return how many of a Jackknife's buckets a metric uses. Only powers of two are sure to fold into each other."""
    return buckets if buckets & (buckets - 1) else min(most, buckets)


def metrics_in(spec: Spec, state: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Give what each metric's keys start with, its spec and its state, from a metric or from Collections of them."""
    if isinstance(spec, CollectionSpec):
        for own, member, member_state in zip(spec.prefixes, spec.members, state.members, strict=True):
            yield from metrics_in(member, member_state, prefix + own)
    else:
        yield prefix, spec, state


def limits_of(result: Result) -> Interval:
    """Return the limits of a value. The mean of zeros and ones is a share, whatever its metric allows."""
    least, most = result.limits
    if result.moments and math.isinf(least) and math.isinf(most):
        moments = result.moments()
        if moments.is_finite and moments.wx == moments.wxx:
            return SHARE
    return least, most


class Folding(NamedTuple):
    """The buckets that hold rows, once their numbers are taken modulo some divisor."""

    numbers: Array
    rows: list[int]
    alone: Results  # each has a value for every bucket
    without: Results


class Replicates:
    """What all keys of one metric share. `buckets` has a cell for each of `numbers`."""

    def __init__(
        self, spec: Any, total: Any, buckets: Any, numbers: Array, count: int, keys: list[str] | None, per_class: Any
    ) -> None:
        self._spec, self._total, self._buckets, self._numbers = spec, total, buckets, numbers
        self._per_class = per_class
        self.whole: Results = spec.results(total, keys, per_class)
        most = spec.leaves[0].most_buckets
        self.modulus = buckets_for(most if total.nbytes < _LARGE else min(most, _BUCKETS_IF_LARGE), count)
        self.count, self.used = int(total.count), np.count_nonzero(buckets.counts)
        self._foldings: dict[int, Folding] = {}

    def folding(self, modulus: int) -> Folding:
        if modulus not in self._foldings:
            spec, used = self._spec, np.flatnonzero(self._buckets.counts)
            ranks, numbers = compacted(self._numbers[used] % modulus, modulus)
            alone = spec.add([spec.take(self._buckets, used)], [ranks], len(numbers))
            states = (alone, spec.metric._without_each(alone, self._total)) if len(numbers) > 1 else (alone, alone)
            results = [spec.cell_results(state, self.whole, self._per_class) for state in states]
            self._foldings[modulus] = Folding(numbers, alone.counts.tolist(), *results)
        return self._foldings[modulus]


class Replicated:
    """One key, over the buckets modulo `modulus`."""

    def __init__(self, replicates: Replicates, key: str, modulus: int) -> None:
        self._all, self._key, self.whole, self.modulus = replicates, key, replicates.whole[key], modulus

    def folded(self, modulus: int) -> "Replicated":
        return self if modulus == self.modulus else Replicated(self._all, self._key, modulus)

    @cached
    def buckets(self) -> Folding:
        return self._all.folding(self.modulus)

    @cached
    def freedom(self) -> int:
        return jackknife.freedom(self.buckets.rows)

    @cached
    def units(self) -> float:
        return jackknife.effective_units(self.buckets.rows, self.modulus)

    def result(self) -> Result:
        if isinstance(self.whole, Diagnostic):
            return self.whole
        needs = "it to be defined without any one bucket, and here it rests on one"
        if self._all.used < LEAST_BUCKETS:
            needs = f"units in {LEAST_BUCKETS} buckets or more, and these fill {self._all.used}"
        # It has no moments: those who read them would take the rows as independent.
        return replace(self.whole, interval=self.interval, interval_needs=needs, doubt=self._doubt, moments=None)

    def _doubt(self) -> str:
        if self.whole.doubt and (doubt := self.whole.doubt()):
            return doubt
        return "" if self.values is not None else "rests on too few units to be judged"

    @cached
    def values(self) -> Array | None:
        """The value without each bucket. None if they are too few, or one is undefined."""
        if len(self.buckets.rows) < LEAST_BUCKETS or self._key not in self.buckets.without:
            return None
        values = self.buckets.without[self._key].defined_values(len(self.buckets.rows))
        return values if np.isfinite(values).all() else None

    def alone(self) -> Array:
        """Return the value of each bucket by itself."""
        return self.buckets.alone[self._key].values(len(self.buckets.rows))

    @cached
    def limits(self) -> Interval:
        return limits_of(self.whole)

    @cached
    def bias(self) -> float:
        """By how much noise may have raised the value."""
        if self.whole.gaps is None:
            return 0.0
        gaps = self.buckets.without[self._key].gaps
        return jackknife.noise_in_gaps(gaps()) if gaps else 0.0

    def size(self) -> float:
        """Return the number of independent rows whose share would be as uncertain as this bounded value."""
        (least, most), units = self.limits, self.units
        share, error = (self.whole.value() - least) / (most - least), self._error() / (most - least)
        if error > _NO_SPREAD and 0 < share < 1:
            return float(min(share * (1 - share) / error**2, self._all.count))
        # There is no spread to go by, and the value may rest on a few of the rows, as a rare class's recall does.
        if (own := self.whole.interval_at(0.95)) is not None and (width := (own[1] - own[0]) / (most - least)) > 0:
            return max(min(normal_quantile(0.95) ** 2 * (1 - width) / width, units), 1)
        alone = self.buckets.alone[self._key].defined_values(len(self.buckets.rows))
        return max(int(np.count_nonzero(alone == alone)), 1)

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
        size = self.units
        if math.isfinite(span) and (error <= _NO_SPREAD * span or value in self.limits):
            error, size = 0.0, self.size()
        margin = error * student_quantile(level, self.freedom)
        low, high = jackknife.around(value, margin, self.limits, size, level)
        return min(max(low - self.bias, self.limits[0]), low), high
