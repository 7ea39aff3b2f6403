"""The search for slices where a model is really worse. docs/slices.md has the method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..core.result import Better, Diagnostic, Result, badness
from ..core.showing import shown
from ..core.spec import Spec
from ..errors import InputError
from ..state.keys import Keys, united
from ..state.segments import Array
from ..stats import unpaired
from ..stats.intervals import UNKNOWN, normal_quantile
from .collection_spec import CollectionSpec
from .difference import estimate_of
from .jackknife import Jackknife
from .jackknife_spec import JackknifeSpec
from .replicates import limits_of
from .slices import FoundSlices, Slice
from .window_spec import WindowSpec

MAX_SUBSETS = 2000  # of dimensions, each of which is a pass over the groups
_SCREENED = 40  # candidates in a row that are no stronger than the best so far, after which the rest are left
_TESTED = 4


class Rollup(NamedTuple):
    """Some groups, added up by their keys in a few dimensions."""

    dimensions: tuple[int, ...]
    keys: Keys
    state: Any


class Candidate(NamedTuple):
    rollup: Rollup
    at: int

    @property
    def where(self) -> dict[int, Any]:
        keys = self.rollup.keys
        parts = (values.item(codes[self.at]) for values, codes in zip(keys.values, keys.codes, strict=True))
        return dict(zip(self.rollup.dimensions, parts, strict=True))


def matching(keys: Keys, where: dict[int, Any]) -> Array:
    """Return a mask of the keys that have these values in these dimensions."""
    mask = np.ones(len(keys), bool)
    for dimension, value in where.items():
        values = keys.values[dimension]
        mask &= keys.codes[dimension] == Keys.of_sorted(values).find(value)
    return mask


class SliceSearch:
    """Over `members`, a state of `spec` with a cell for each of `keys`."""

    def __init__(self, spec: Spec, members: Any, keys: Keys, metric: str, better: Better, level: float) -> None:
        self._spec, self._members, self._key = _narrowed(spec, members, metric)
        self._keys, self._metric, self._better, self._level = keys, metric, better, level
        self._whole = self._result_of(np.ones(len(keys), bool))
        if isinstance(self._whole, Diagnostic):
            raise InputError(f"{metric!r} estimates nothing, so it cannot be tested. Choose another key.")
        if math.isinf(self._whole.value()):
            raise InputError(
                f"{metric!r} is infinite, so slices cannot be tested. worst() names the groups where it is."
            )
        if "unit" not in spec.arguments and self._whole.is_defined() and self._whole.interval_at(level) is None:
            needs = f" (that needs {self._whole.interval_needs})" if self._whole.interval_needs else ""
            raise InputError(
                f"{metric!r} has no interval here{needs}, so a slice cannot be told from chance. "
                "Evaluate with GroupBy(Jackknife(template)) and unit=."
            )
        plain, total = self._spec, self._summed(self._members, np.ones(len(keys), bool))
        if isinstance(plain, JackknifeSpec):
            total = plain.total(total)
            plain = plain.template
        self._limits = limits_of(plain.chosen(total, [self._key])[self._key])

    def found(self, n: int, depth: int, min_rows: int, names: Sequence[str]) -> FoundSlices:
        width = len(self._keys.codes)
        if (count := sum(math.comb(width, size) for size in range(1, min(depth, width) + 1))) > MAX_SUBSETS:
            raise InputError(
                f"is {depth}, which makes {count:,} combinations of {width} dimensions, and at most {MAX_SUBSETS:,} "
                "can be searched. Lower it, or rollup() to fewer dimensions.",
                "depth",
            )
        subsets = [one for size in range(1, min(depth, width) + 1) for one in combinations(range(width), size)]
        left, slices, searched = self._members.counts > 0, list[Slice](), list[int]()
        while len(slices) < n and left.any():
            candidates, count = self._candidates(left, subsets, min_rows)
            searched.append(count)
            if not count or (best := self._strongest(candidates, left, count)) is None:
                break
            # A slice is only looked for once those before it have passed, so it is no surer than they are.
            where, p_value = best[0], max(best[1], slices[-1].p_value if slices else 0.0)
            inside = matching(self._keys, where)
            left = left & ~inside
            value, interval = shown(self._result_of(inside), self._level)
            is_worse = badness(value, self._better) > badness(self._whole.value(), self._better)
            if slices and not is_worse and 2 * self._members.counts[left].sum() < self._members.count:
                break  # only the best rows are left, and to be worse than those is no fault
            named = {names[at] if names else at: key for at, key in where.items()}
            rows, rest = int(self._members.counts[inside].sum()), self._result_of(left).value()
            slices.append(Slice(named, rows, value, rest, *(interval or UNKNOWN), p_value))
        return FoundSlices(slices, self._metric, self._level, searched[0] if searched else 0)

    # Reading

    def _summed(self, state: Any, mask: Array) -> Any:
        own = state if mask.all() else self._spec.take(state, np.flatnonzero(mask))
        return self._spec.add([own], [np.zeros_like(own.counts)])

    def _result(self, state: Any) -> Result:
        """A class that these rows lack has no key of its own, and so no value."""
        found = self._spec.results(state, [self._key], "/" in self._key).get(self._key)
        return found or Result(lambda: math.nan)

    def _result_of(self, groups: Array) -> Result:
        return self._result(self._summed(self._members, groups))

    # One round

    def _candidates(self, left: Array, subsets: list[tuple[int, ...]], least: int) -> tuple[Iterator[Candidate], int]:
        """Return those that look worse than the rows that are `left`, the likeliest first, and how many there are."""
        places = np.flatnonzero(left)
        members = self._members if left.all() else self._spec.take(self._members, places)
        keys, usual = self._keys.take(places), self._result_of(left).value()
        rollups, scores, count = [], [], 0
        for subset in subsets:
            ranks, _, own = united([np.zeros(len(keys), np.int64)], [keys.picked(subset)], 1)
            if len(own) < 2:
                continue
            state = self._spec.add([members], [ranks], len(own))
            result, rows = self._result(state), state.counts
            values = result.defined_values(len(own))
            is_candidate = (rows >= least) & (values == values)
            count += int(np.count_nonzero(is_candidate))
            rollups.append(Rollup(subset, own, state))
            scores.append(np.where(is_candidate, self._rough_strength(values, usual, _shares(result, rows)), 0.0))
        flat = np.concatenate([np.zeros(0), *scores])
        starts = np.cumsum([0, *map(len, scores)])
        order = (-flat).argsort(kind="stable")[: np.count_nonzero(flat > 0)]
        owners = starts.searchsorted(order, "right") - 1
        return (Candidate(rollups[own], int(at - starts[own])) for own, at in zip(owners, order, strict=True)), count

    def _rough_strength(self, values: Array, usual: float, shares: Array) -> Array:
        """Return what would be proportional to a test's statistic, if every row had the same spread."""
        with np.errstate(invalid="ignore", divide="ignore"):
            gaps = badness(values, self._better) - badness(usual, self._better)
            return np.asarray(np.nan_to_num(gaps * np.sqrt(shares / (1 - shares)), nan=0.0, posinf=0.0))

    def _strongest(
        self, candidates: Iterator[Candidate], left: Array, count: int
    ) -> tuple[dict[int, Any], float] | None:
        """Return the slice with the most evidence against it and its p-value, if that passes."""
        sides = 1.0 if self._better == "nearer zero" else 0.5
        needed = min(normal_quantile(1 - min((1 - self._level) / count / sides, 0.99)), unpaired.MOST_ERRORS)
        usual, screened, since, best = self._result_of(left).value(), [], 0, 0.0
        for candidate in candidates:
            own = self._result(self._spec.cell(candidate.rollup.state, candidate.at))
            # Against the mean of all rows, taken as known, only the slice's own interval is needed.
            share = candidate.rollup.state.counts[candidate.at] / candidate.rollup.state.count
            strength = self._strength(own, usual, needed) / math.sqrt(1 - share)
            screened.append((strength, candidate, own))
            since, best = (0, strength) if strength > best else (since + 1, best)
            if since >= _SCREENED:
                break
        tested = []
        for _, candidate, own in sorted(screened, key=lambda one: -one[0])[:_TESTED]:
            others = np.arange(len(candidate.rollup.keys)) != candidate.at
            rest = self._result(self._summed(candidate.rollup.state, others))
            tested.append((self._errors_apart(own, rest, needed), candidate.where))

        def p_value(errors: float) -> float:
            return unpaired.normal_tail(errors) * sides * count if errors > 0 else 1.0

        errors, where = max(tested, key=lambda one: (one[0], -len(one[1])), default=(0.0, {}))
        if not p_value(errors) < 1 - self._level:
            return None
        while (wider := self._wider(where, left, needed)) and p_value(wider[0]) < 1 - self._level:
            errors, where = wider
        return where, p_value(errors)

    def _wider(self, where: dict[int, Any], left: Array, needed: float) -> tuple[float, dict[int, Any]] | None:
        """Return the strongest slice with one key fewer whose other rows are not known to be any better."""
        if len(where) < 2:
            return None
        inside, found = matching(self._keys, where) & left, []
        own, usual = self._result_of(inside), normal_quantile(self._level)
        for dropped in where:
            wider = {dimension: key for dimension, key in where.items() if dimension != dropped}
            around = matching(self._keys, wider) & left
            if self._errors_apart(own, self._result_of(around & ~inside), usual) < usual:
                errors = self._errors_apart(self._result_of(around), self._result_of(left & ~around), needed)
                found.append((errors, wider))
        return max(found, key=lambda one: one[0], default=None)

    # Tests

    def _share(self, estimate: unpaired.Estimate, errors: float) -> tuple[float, float]:
        """Return a value between two limits as a share, and the independent rows that it is as good as."""
        least, most = self._limits
        ends = (estimate.value, *estimate.interval(unpaired.level_of(errors)))
        share, low, high = (min(max((end - least) / (most - least), 0.0), 1.0) if end == end else end for end in ends)
        return share, unpaired.implied_size(share, (low, high), errors)

    def _strength(self, own: Result, usual: float, needed: float) -> float:
        """Return about how many standard errors a slice lies from a value that is known."""
        if not _can_be_judged(own):
            return 0.0
        estimate, (least, most) = estimate_of(own), self._limits
        if math.isfinite(most - least) and least < usual < most:
            (share, size), expected = self._share(estimate, needed), (usual - least) / (most - least)
            distance = unpaired.divergence(unpaired.toward(share, size, expected), expected) if size else 0.0
            return math.sqrt(max(2 * size * distance, 0.0))
        margin = abs(estimate.value - estimate.interval(unpaired.level_of(needed))[usual > estimate.value])
        return needed * abs(estimate.value - usual) / margin if margin > 0 else math.inf if margin == 0 else 0.0

    def _errors_apart(self, own: Result, rest: Result, needed: float) -> float:
        """Return by how many standard errors some rows are worse than others. It is 0 if they are not."""
        if not (_can_be_judged(own) and rest.is_defined()):
            return 0.0
        mine, theirs = estimate_of(own), estimate_of(rest)
        if not badness(mine.value, self._better) > badness(theirs.value, self._better):
            return 0.0
        if math.isfinite(self._limits[1] - self._limits[0]) and self._better != "nearer zero":
            first, second = self._share(mine, needed), self._share(theirs, needed)
            return unpaired.share_errors_apart(*first, *second) if first[1] and second[1] else 0.0
        if self._better == "nearer zero" and mine.value * theirs.value < 0:
            theirs = theirs.negated()
        if math.isnan(sum(unpaired.margins(mine, theirs, unpaired.level_of(needed)))):
            return 0.0
        return unpaired.errors_apart(mine, theirs, needed)


def _can_be_judged(result: Result) -> bool:
    return result.is_defined() and not (result.doubt and result.doubt())


def _shares(result: Result, rows: Array) -> Array:
    """Return each cell's share of the rows that the values rest on, such as a recall's positives."""
    support = np.broadcast_to(rows if result.support is None else result.support(), len(rows))
    return np.asarray(support / (support.sum() or 1), float)


def _narrowed(spec: Spec, state: Any, key: str) -> tuple[Spec, Any, str]:
    """Return the spec and the state of the one metric that has a key, in its Jackknife if any, and its name for it."""
    if isinstance(spec, WindowSpec):
        return _narrowed(spec.template, spec.current(state), key)
    if isinstance(spec, CollectionSpec):
        for prefix, member, own in zip(spec.prefixes, spec.members, state.members, strict=True):
            if key.startswith(prefix) and (name := key.removeprefix(prefix)) in member.results(
                own, [name], "/" in name
            ):
                return _narrowed(member, own, name)
    if isinstance(spec, JackknifeSpec) and isinstance(spec.template, CollectionSpec):
        inner, members, key = _narrowed(spec.template, state.members, key)
        omitted = np.zeros((len(state.extra), 1), np.int64)
        narrow = replace(state, members=members, omitted_by_leaf=omitted, total=None)
        return JackknifeSpec(Jackknife, inner, spec.buckets), narrow, key
    return spec, state, key
