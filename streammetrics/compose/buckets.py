"""The state of a Jackknife: a state of the template for each bucket of units."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..core.conflicts import Conflict, agreed, check_countable
from ..core.spec import Spec, State
from ..errors import MergeError
from ..inputs.batch import Form, Rows
from ..inputs.splitting import split_by_key
from ..inputs.units import mixed

SEED = "seed of the unit"  # the column of `Rows` that brings the units


class Bucket(NamedTuple):
    """The hashes show whether two buckets saw the same units and the same rows."""

    state: State
    hash_sum: int  # over the rows of the first metric, modulo 2**64
    least: int
    greatest: int


@dataclass(slots=True, eq=False)
class Buckets:
    """Never changed once it is made."""

    in_use: Mapping[int, Bucket]  # in order
    unplaced: State  # it has no rows, and counts those that were omitted
    count: int
    form: Form
    nbytes: int
    room: int

    @classmethod
    def of(cls, in_use: Mapping[int, Bucket], unplaced: State) -> "Buckets":
        states = [unplaced, *(bucket.state for bucket in in_use.values())]
        count, nbytes = sum(state.count for state in states), sum(state.nbytes for state in states)
        check_countable(count)
        form, room = agreed(*(state.form for state in states)), min(state.room for state in states)
        return cls(dict(sorted(in_use.items())), unplaced, count, form, nbytes, room)

    @property
    def omitted(self) -> int:
        return self.unplaced.omitted

    def states(self) -> list[State]:
        return [bucket.state for bucket in self.in_use.values()]

    def units(self) -> float:
        """About how many there are. The least and the greatest of k hashes leave out 2 / (k + 1) of the range."""
        used = len(self.in_use)
        left_out = sum(1 - (bucket.greatest - bucket.least) / 2**64 for bucket in self.in_use.values())
        guess = used * (2 * used / max(left_out, 1e-18) - 1)
        return max(self.count if guess > 0.6 * self.count else guess, used)  # the guess is only good to about 12%


def tallied(template: Spec, rows: Sequence[Rows], buckets: int) -> Buckets:
    routed, in_use = [], {}
    for part in rows:
        if part.size:
            hashes = mixed(part[SEED])
            route = (((hashes % np.uint64(buckets)).view(np.int64), [*range(buckets)]),)
            part = Rows(part.size, part.columns | {SEED: hashes}, part.form, part.names, route)
        routed.append(part)
    for number, parts in split_by_key(routed):
        own = [part.columns.pop(SEED, np.empty(0, np.uint64)) for part in parts]
        least, greatest = min(int(h.min()) for h in own if len(h)), max(int(h.max()) for h in own if len(h))
        in_use[number] = Bucket(template.tally(parts), int(own[0].sum()), least, greatest)
    return Buckets.of(in_use, template.tally([Rows(omitted=part.omitted) for part in rows]))


def added(template: Spec, many: Sequence[Buckets]) -> Buckets:
    arriving: dict[int, list[Bucket]] = {}
    for one in many:
        for number, bucket in one.in_use.items():
            arriving.setdefault(number, []).append(bucket)
    in_use = {number: _joined(template, same) for number, same in arriving.items()}
    return Buckets.of(in_use, template.add([one.unplaced for one in many]))


def _joined(template: Spec, same: Sequence[Bucket]) -> Bucket:
    if len(same) == 1:
        return same[0]
    states, sums, least, greatest = zip(*same, strict=True)
    return Bucket(template.add(states), sum(sums) % 2**64, min(least), max(greatest))


def total(template: Spec, buckets: Buckets) -> Any:
    try:
        return template.add([buckets.unplaced, *buckets.states()])
    except Conflict as conflict:
        raise MergeError(f"Cannot add the buckets up: {conflict}") from None


def all_but_each(template: Spec, buckets: Buckets) -> Iterator[Any]:
    """For each bucket in use, the total of the others. Sketches cannot be subtracted, so it is built from both ends."""
    states, before = buckets.states(), template.empty
    after = list(accumulate(states[:0:-1], lambda later, state: template.add([later, state]), initial=template.empty))
    for state in states:
        yield template.add([before, after.pop()])
        before = template.add([before, state])
