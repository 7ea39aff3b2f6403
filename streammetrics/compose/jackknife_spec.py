"""The spec of a Jackknife. A member's key is the number of its bucket."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.conflicts import merge_schemas
from ..core.result import ResultItems
from ..core.spec import Spec
from ..inputs.batch import Batch, Rows
from ..inputs.keys.units import HASH_MODULUS, ByUnit, placed
from ..inputs.roles import SAFE_KEYS, Safe
from ..state.format import Reader, check
from ..state.keys import Keys
from ..state.segments import Array, distinct
from .keyed import KeyedSpec, KeyedState
from .replicates import Replicated, Replicates, buckets_for, metrics_in

SEED = "seed of the unit"  # the column of `Rows` that brings the units


def buckets_in_use(state: KeyedState) -> Array:
    """Return the numbers of those that hold rows of the first metric that has any, in a state of one cell."""
    counts = (own.counts for own in _leaf_states(state.members) if own.count)
    return state.keys.column().compress(next(counts, state.members.counts) > 0)


def _leaf_states(state: Any) -> list[Any]:
    return [leaf for member in state.members for leaf in _leaf_states(member)] if hasattr(state, "members") else [state]


class JackknifeSpec(KeyedSpec):
    keyword = "unit"
    too_many = "buckets in all. Pass fewer buckets= to the Jackknife, or keep fewer groups or panes."

    def __init__(self, kind: type, template: Spec, buckets: int) -> None:
        super().__init__(kind, template, buckets=buckets)
        self.buckets, self._all_keys = buckets, Keys.of_sorted(np.arange(buckets))

    def prepare(self, batch: Batch) -> list[Rows]:
        return [_with_seeds(rows) for rows in self.template.prepare(batch.routed(ByUnit(batch)))]

    def tally(self, rows: Sequence[Rows], size: int = 1) -> KeyedState:
        found, routed = dict[tuple[int, int], Any](), []
        for leaf, part in zip(self.leaves, rows, strict=True):
            if part.size:
                if (
                    same := (id(part[SEED]), id(part.cells))
                ) not in found:  # metrics that read the same rows share them
                    found[same] = placed(part[SEED], self.buckets, part.cells, size)
                codes, own = found[same][0], buckets_for(leaf.most_buckets, self.buckets)
                columns = {name: column for name, column in part.columns.items() if name != SEED}
                part = replace(
                    part, columns=columns, route=((codes & (own - 1) if own < self.buckets else codes, self._all_keys),)
                )
            routed.append(part)
        state = super().tally(routed, size)
        return replace(state, extra=next(iter(found.values()))[1]) if rows[0].size else state

    def folded(self, keys: Keys) -> Keys:
        if not len(keys) or keys.values[0].item(-1) < self.buckets:
            return keys
        codes, values = distinct(keys.column() % self.buckets)
        return Keys((values,), (codes,))

    def settled(self, state: KeyedState) -> KeyedState:
        state.extra = state.extra % HASH_MODULUS
        return super().settled(state)

    def safe_keys(self, keys: Keys) -> Safe:
        return SAFE_KEYS

    def are_valid(self, keys: Keys) -> bool:
        numbers = keys.values[0]
        return (
            not keys.are_tuples
            and numbers.dtype == np.int64
            and 0 <= numbers.item(0) <= numbers.item(-1) < self.buckets
        )

    def read_version_1(self, source: Reader) -> KeyedState:
        """Read format 1: a state with no rows that counts the omitted ones, and three hashes for each bucket."""
        unplaced, numbers, members, hashes = self.template.read(source), source.json(), [], 0
        check(not unplaced.count and isinstance(numbers, list), "counts")
        for _ in numbers:
            hashes += source.array("<u8", 3).item(0)
            members.append(self.template.read(source))
        omitted, schema = (
            [own.omitted for own in _leaf_states(unplaced)],
            merge_schemas({}, *[own.schema for own in members]),
        )
        return self.stacked(Keys.from_json(numbers), members, omitted, hashes % HASH_MODULUS, schema)

    def replicates(self, state: KeyedState, keys: Collection[str] | None, per_class: Any) -> dict[str, Replicated]:
        """Return each key of a state of one cell, with what it would be without each bucket."""
        found, numbers = dict[str, Replicated](), state.keys.column()
        each = zip(metrics_in(self.template, self.total(state)), _leaf_states(state.members), strict=True)
        for (prefix, spec, total), buckets in each:
            wanted = None if keys is None else [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
            if wanted is None or wanted:
                own = Replicates(spec, total, buckets, numbers, self.buckets, wanted, per_class)
                found |= {prefix + key: Replicated(own, key, own.modulus) for key in own.whole}
        return found

    def values(self, state: KeyedState, per_class: Any, zero_division: float) -> dict[str, float]:
        return self.template.values(self.total(state), per_class, zero_division)

    def each_result(self, state: KeyedState, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        if len(state.extra) != 1:
            return self.template.each_result(self.total(state), keys, per_class)
        return [(key, one.result()) for key, one in self.replicates(state, keys, per_class).items()]


def _with_seeds(rows: Rows) -> Rows:
    """Return the rows with their units' seeds as a column.

    The seeds come as the innermost route. As a column, they pass through other containers and the buffer.
    """
    if not rows.size:
        return rows
    *outer, (seeds, _) = rows.route
    return replace(rows, columns=rows.columns | {SEED: seeds}, route=tuple(outer))
