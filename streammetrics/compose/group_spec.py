"""The spec of a GroupBy."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from ..core.result import ResultItems
from ..inputs.batch import Batch, Doubt, Rows, Schema
from ..inputs.keys.groups import ByKey, key_kind
from ..inputs.roles import SAFE_KEYS, Safe
from ..state.format import check
from ..state.keys import Keys
from ..state.segments import Array
from .keyed import KeyedSpec, KeyedState

# Facts of the schema, which are saved, and must agree wherever they are known.
NAMES, SHAPE = "naming of by=", "by= argument"


def names_schema(dimensions: Sequence[str]) -> Schema:
    return {NAMES: json.dumps(list(dimensions), ensure_ascii=False)} if dimensions else {}


def key_schema(keys: Keys) -> Schema:
    """Return what some groups' keys fix for all others."""
    if not len(keys):
        return {}
    kinds = {f"type of keys in column {at} of by=": key_kind(values.item(0)) for at, values in enumerate(keys.values)}
    shape: Schema = {SHAPE: f"a tuple of {len(keys.values)}" if keys.are_tuples else "one column"}
    return shape | {fact: kind for fact, kind in kinds.items() if kind}


def parts_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


class GroupSpec(KeyedSpec):
    keyword = "by"
    too_many = "groups. Group by something coarser, or keep fewer buckets or panes for each."

    def prepare(self, batch: Batch) -> list[Rows]:
        """Route the batch by `by=`. The names travel in the rows' schema, which is kept wherever rows wait."""
        router = ByKey(batch.arguments["by"])
        rows = self.template.prepare(batch.routed(router))
        if router.may_be_a_column:
            batch.doubts.append(Doubt(self, lambda state: SHAPE in state.schema, router.column_or_key()))
        if names := names_schema(router.dimensions):
            return [replace(part, schema=part.schema | names) if part.size else part for part in rows]
        return rows

    def inner_schema(self, schema: Schema) -> Schema:
        return {fact: value for fact, value in schema.items() if fact != NAMES} if NAMES in schema else schema

    def checked(self, state: KeyedState) -> KeyedState:
        if NAMES in state.schema:
            names = json.loads(str(state.schema[NAMES]))
            check(isinstance(names, list) and all(type(name) is str for name in names), "names")
            check(len(set(names)) == len(names) > 0 and len(state.keys.codes) in (0, len(names)), "names")
        return super().checked(state)

    def safe_keys(self, keys: Keys) -> Safe:
        return SAFE_KEYS

    def are_valid(self, keys: Keys) -> bool:
        return True

    def schema_of(self, keys: Keys) -> Schema:
        return key_schema(keys)

    def rows_read(self, state: KeyedState) -> Array:
        return self.template.rows_read(self.total(state)) if "time" in self.template.arguments else state.counts

    def prefixes(self, state: KeyedState) -> list[str]:
        """Return what the keys of `compute()` start with, for each group in turn."""
        keys = state.keys.tolist()
        names = ["/".join(map(str, parts_of(key))) for key in keys]
        uses = Counter(names)  # keys such as None and "None" would share a name
        return [f"{name if uses[name] == 1 else repr(key)}/" for name, key in zip(names, keys, strict=True)]

    def values(self, state: KeyedState, per_class: Any, zero_division: float) -> dict[str, float]:
        template, size = self.template, len(state.keys)
        if per_class is not False or not all(leaf.takes_many_cells for leaf in self.leaves):  # keys differ by group
            return super().values(state, per_class, zero_division)
        found, results = template.values(self.total(state), False, zero_division), template.results(state.members)
        columns = [result.values(size, zero_division).tolist() for result in results.values()]
        for prefix, *row in zip(self.prefixes(state), *columns, strict=True):
            found.update(zip([prefix + key for key in results], row, strict=True))
        return found

    def each_result(self, state: KeyedState, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        """Where the state has one cell, the results of all rows are followed by those of each group."""
        found = {} if keys is None else dict(self._of_groups(state, _by_prefix(keys), per_class))
        if keys is None or not found.keys() >= set(keys):  # the total of many groups is dear
            yield from self.template.each_result(self.total(state), keys, per_class)
        yield from self._of_groups(state, None, per_class) if keys is None else found.items()

    def _of_groups(self, state: KeyedState, wanted: dict[str, list[str]] | None, per_class: Any) -> ResultItems:
        for at, prefix in enumerate(self.prefixes(state) if wanted != {} and len(state.extra) == 1 else ()):
            if wanted is None or prefix in wanted:
                own, keys = self.template.cell(state.members, at), None if wanted is None else wanted[prefix]
                for key, result in self.template.each_result(own, keys, per_class):
                    yield prefix + key, result


def _by_prefix(keys: Collection[str]) -> dict[str, list[str]]:
    """Return the rest of each key, under what it starts with. A group's name may hold slashes, so any may end that."""
    rests: dict[str, list[str]] = {}
    for key in keys:
        for slash in re.finditer("/", key):
            rests.setdefault(key[: slash.end()], []).append(key[slash.end() :])
    return rests
