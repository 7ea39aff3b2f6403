"""The state of a Jackknife: a state of the template for each bucket of units."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.conflicts import Conflict, agreed, check_countable
from ..core.shards import tally_each
from ..core.spec import Spec, State
from ..errors import MergeError
from ..inputs.batch import Form, Rows
from ..inputs.units import Placement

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
    seeds = {id(part[SEED]): part[SEED] for part in rows if part.size}  # metrics that read the same rows share them
    placements = {key: Placement(own, buckets) for key, own in seeds.items()}
    by_leaf = [_split(part, placements[id(part[SEED])]) if part.size else {} for part in rows]
    numbers = sorted(set().union(*by_leaf))

    states = tally_each(template, [[split.get(number) or Rows() for split in by_leaf] for number in numbers])

    def bucket(number: int, state: State) -> Bucket:
        hash_sum = placements[id(rows[0][SEED])].sums[number] if rows[0].size else 0
        least = min(placement.least[number] for placement in placements.values())
        return Bucket(state, hash_sum, least, max(placement.greatest[number] for placement in placements.values()))

    in_use = dict(zip(numbers, map(bucket, numbers, states), strict=True))
    return Buckets.of(in_use, template.tally([Rows(omitted=part.omitted) for part in rows]))


def _split(rows: Rows, placement: Placement) -> dict[int, Rows]:
    columns = {name: placement.dealt(column) for name, column in rows.columns.items() if name != SEED}
    dealt = Rows(rows.size, columns, rows.form, rows.names)
    return {number: dealt.part(span.start, span.stop) for number, span in placement.spans.items()}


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
    """For each bucket in use, the total of the others.

    Sketches cannot be subtracted. So the buckets go in runs, and those of one run share the total of the other runs.
    """
    states = buckets.states()
    length = math.isqrt(len(states)) or 1
    runs = [states[start : start + length] for start in range(0, len(states), length)]
    totals = [template.add(run) for run in runs]
    for at, run in enumerate(runs):
        outside = template.add([template.empty, *totals[:at], *totals[at + 1 :]])
        for place in range(len(run)):
            yield template.add([outside, *run[:place], *run[place + 1 :]])
