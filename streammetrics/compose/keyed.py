"""What GroupBy, Window and Jackknife share: a column of keys, which cuts each cell into cells of the template."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from ..core.conflicts import Conflict, check_countable, merge_schemas
from ..core.saving import read_schema
from ..core.spec import Spec, described
from ..errors import MergeError
from ..inputs.batch import Rows, Schema
from ..inputs.roles import Safe
from ..state.format import Reader, Writer, check
from ..state.keys import Keys, united
from ..state.segments import (
    FIRST_CELL,
    NO_CELLS,
    Array,
    Targets,
    added_by,
    cells_of,
    compacted,
    edges_from,
    edges_of,
    gathered,
    lengths_of,
    sums_within,
)
from .templates import depth_around

MAX_CELLS = 10_000_000


@dataclass(slots=True, eq=False)
class KeyedState:
    """Cell c has the members `edges[c]:edges[c + 1]`, in the order of their keys. Never changed once it is made."""

    edges: Array
    keys: Keys
    members: Any  # a state of the template, with a cell for each member
    omitted_by_leaf: Array  # for each cell. An omitted row belongs to no member
    extra: Array  # for each cell, a number that adds up: a Window's expired rows, or the sum of a Jackknife's hashes
    schema: Schema  # all members must agree, or they would have no total
    total: Any = None  # the sum of each cell's members, once it has been asked for

    @property
    def counts(self) -> Array:
        return sums_within(self.members.counts, self.edges)

    @property
    def count(self) -> int:
        return int(self.members.count)

    @property
    def omitted(self) -> int:
        return int(self.omitted_by_leaf[:, 0].sum())

    @property
    def schemas(self) -> tuple[Schema, ...]:
        return (self.schema,)

    @property
    def nbytes(self) -> int:
        return int(self.members.nbytes) + self.keys.nbytes

    @property
    def usage(self) -> float:
        own = max(self.omitted_by_leaf.max(initial=0), self.extra.max(initial=0))
        return float(max(len(self.keys) / MAX_CELLS, self.members.usage, own / 2**63))


class KeyedSpec(Spec):
    keyword: ClassVar[str]  # the argument of `update` that brings the keys
    too_many: ClassVar[str]

    def __init__(self, kind: type, template: Spec, **settings: Any) -> None:
        self.template, self.leaves, self.depth = template, template.leaves, depth_around([template])
        self.arguments, self.can_expire = template.arguments | {self.keyword}, template.can_expire
        self.description = described(kind, {"template": template.description} | settings)
        self.usage_per_row = max(template.usage_per_row, 1 / MAX_CELLS)
        none, omitted = template.take(template.empty, NO_CELLS), np.zeros((1, len(self.leaves)), np.int64)
        self.empty = KeyedState(np.zeros(2, np.int64), Keys(), none, omitted, FIRST_CELL, {})

    @abstractmethod
    def safe_keys(self, keys: Keys) -> Safe | None:
        """Return the keys that cannot be refused, after a batch that had these."""

    @abstractmethod
    def are_valid(self, keys: Keys) -> bool:
        """Whether an update could have given the keys of a loaded state."""

    def schema_of(self, keys: Keys) -> Schema:
        """Return what some keys fix for all others."""
        return {}

    def folded(self, keys: Keys) -> Keys:
        """Return the keys of a state that is to be added, as this spec has them."""
        return keys

    def settled(self, state: KeyedState) -> KeyedState:
        """Return a state that has just been made, without what is not to be kept, or raise a Conflict."""
        self.check_size(len(state.keys))
        return state

    def check_size(self, members: int) -> None:
        if members > MAX_CELLS:
            raise Conflict(f"there would be over {MAX_CELLS:,} {self.too_many}")

    # Making states

    def tally(self, rows: Sequence[Rows], size: int = 1) -> KeyedState:
        # Leaves that read the same rows share their codes, and so the work of finding their cells.
        routes = {_route_id(part): part for part in rows if part.size}
        found = {route: _entries_of(part) for route, part in routes.items()}
        schema = merge_schemas(
            {}, *[self.schema_of(keys) for _, _, keys in found.values()], *[part.schema for part in rows]
        )
        ranks, parents, keys = united(
            [NO_CELLS, *[one[1] for one in found.values()]], [k for *_, k in found.values()], size
        )
        if not self.can_expire:
            self.check_size(len(keys))  # before the slow part
        cells, start = {}, 0
        for route, (entries, _, own) in found.items():
            moved = ranks[start : (start := start + len(own))]
            cells[route] = entries if np.array_equal(moved, np.arange(len(own))) else moved[entries]
        inner = [
            Rows(
                part.size,
                part.columns,
                self.inner_schema(part.schema),
                part.names,
                part.route[1:],
                0,
                part.object_bytes,
            )
            for part in rows
        ]
        for within, part in zip(inner, rows, strict=True):
            if part.size and len(keys) > 1:
                within.cells, within.cell_count = cells[_route_id(part)], len(keys)
        members = self.template.tally(inner, len(keys)) if len(keys) else self.empty.members
        omitted = np.array([[part.omitted for part in rows]]).repeat(size, 0)  # only the outermost container has any
        return self.settled(
            KeyedState(
                edges_of(parents, size),
                keys,
                members,
                omitted,
                np.zeros(size, np.int64),
                merge_schemas(schema, members.schema),
            )
        )

    def inner_schema(self, schema: Schema) -> Schema:
        """Return the schema of some rows, without what only this container has put there."""
        return schema

    def add(self, states: Sequence[KeyedState], targets: Targets = None, size: int = 1) -> KeyedState:
        if targets is None:
            states = [state for state in states if state is not self.empty] or [self.empty]
        schema = merge_schemas(*[state.schema for state in states])
        check_countable(sum([int(max(state.omitted_by_leaf.sum(0).max(), state.extra.sum())) for state in states]))
        omitted = added_by([state.omitted_by_leaf for state in states], targets, size)
        extra = added_by([state.extra for state in states], targets, size)
        moved = zip(states, [FIRST_CELL] * len(states) if targets is None else targets, strict=True)
        parents = [cells.repeat(lengths_of(state.edges)) for state, cells in moved]
        ranks, cells, keys = united(parents, [self.folded(state.keys) for state in states], size)
        starts = edges_from(np.array([*map(len, parents)])).tolist()
        places = [ranks[start:stop] for start, stop in pairwise(starts)]
        if not self.can_expire:
            self.check_size(len(keys))
        members = self.template.add([state.members for state in states], places, len(keys))
        return self.settled(KeyedState(edges_of(cells, size), keys, members, omitted, extra, schema))

    def take(self, state: KeyedState, cells: Array) -> KeyedState:
        places, edges = gathered(state.edges, cells)
        extra, members = state.extra[cells], self.template.take(state.members, places)
        schema = state.schema if len(places) or np.count_nonzero(extra) else {}
        return KeyedState(edges, state.keys.take(places), members, state.omitted_by_leaf[cells], extra, schema)

    def only(self, state: KeyedState, places: Array) -> KeyedState:
        """Return the state with just these members, which are given in order."""
        members, edges = self.template.take(state.members, places), places.searchsorted(state.edges)
        return KeyedState(edges, state.keys.take(places), members, state.omitted_by_leaf, state.extra, state.schema)

    def rekeyed(self, state: KeyedState, keys: Keys, schema: Schema) -> KeyedState:
        """Return the same rows under new keys. Members whose new keys are equal are added up."""
        return self.add(
            [replace(state, keys=keys, schema=schema, total=None)], [np.arange(len(state.extra))], len(state.extra)
        )

    def with_omitted(self, state: KeyedState, omitted: Array) -> KeyedState:
        return replace(state, omitted_by_leaf=state.omitted_by_leaf + omitted, total=None)

    # Reading

    def total_of(self, members: Any, cells: Array | None = None, size: int = 1) -> Any:
        """Return the template's state with some members added up, into one cell or into those given."""
        try:
            return self.template.add([members], [np.zeros_like(members.counts) if cells is None else cells], size)
        except Conflict as conflict:
            raise MergeError(f"Cannot add the members up: {conflict}") from None

    def total(self, state: KeyedState) -> Any:
        """Return the template's state for all rows of each cell, with those that were omitted."""
        if state.total is None:
            total = self.total_of(state.members, cells_of(state.edges), len(state.extra))
            has_omitted = np.count_nonzero(state.omitted_by_leaf)
            state.total = self.template.with_omitted(total, state.omitted_by_leaf) if has_omitted else total
        return state.total

    def rows_seen(self, state: KeyedState) -> Array:
        return sums_within(self.template.rows_seen(state.members), state.edges)

    def walk(self, state: KeyedState) -> Iterator[tuple[Spec, Any]]:
        yield self, state
        yield from self.template.walk(state.members)

    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        yield self.keyword, self.safe_keys(rows[0].route[0][1] if rows[0].route else Keys())
        yield from self.template.safe([replace(part, route=part.route[1:]) for part in rows])

    def member(self, state: KeyedState, step: Any) -> tuple[Spec, Any]:
        place = state.keys.find(step)
        return self.template, self.template.empty if place is None else self.template.cell(state.members, place)

    def with_member(self, state: KeyedState, step: Any, member: Any) -> Any:
        keys = Keys.of([step])
        schema = merge_schemas(self.schema_of(keys), member.schema)
        alone = replace(self.empty, edges=np.arange(2), keys=keys, members=member, schema=schema, total=None)
        if state is self.empty:
            return alone
        others = np.flatnonzero(np.arange(len(state.keys)) != state.keys.find(step))
        return self.add([self.only(state, others), alone])

    # Saving

    def write(self, state: KeyedState, out: Writer) -> None:
        out.counts(lengths_of(state.edges))
        out.counts(state.omitted_by_leaf)
        out.counts(state.extra)
        out.json(state.schema)
        if len(state.keys):
            state.keys.write(out)
            self.template.write(state.members, out)

    def read(self, source: Reader, size: int = 1) -> KeyedState:
        if source.version == 1:
            return self.read_version_1(source)
        edges = edges_from(source.counts(size))
        omitted, extra, schema = source.counts(size, len(self.leaves)), source.counts(size), read_schema(source)
        if not (count := int(edges[-1])):
            return self.checked(KeyedState(edges, Keys(), self.empty.members, omitted, extra, schema))
        keys = Keys.read(source, count)
        return self.checked(KeyedState(edges, keys, self.template.read(source, count), omitted, extra, schema))

    def read_version_1(self, source: Reader) -> KeyedState:
        """Read format 1, which has a state of its own for each member."""
        (expired, *omitted), schema, saved = source.integers(1 + len(self.leaves)), read_schema(source), source.json()
        check(min(expired, *omitted) >= 0 and isinstance(saved, list), "counts")
        keys = Keys.from_json(saved)
        return self.stacked(keys, [self.template.read(source) for _ in saved], omitted, expired, schema)

    def stacked(
        self, keys: Keys, members: Sequence[Any], omitted: Sequence[int], extra: int, schema: Schema
    ) -> KeyedState:
        """Return a loaded state of one cell, from a state for each member."""
        count = len(members)
        whole = (
            self.template.add(members, [*np.arange(count)[:, None]], count)
            if count > 1
            else [*members, self.empty.members][0]
        )
        return self.checked(
            KeyedState(np.array([0, count]), keys, whole, np.array([omitted]), np.array([extra]), schema)
        )

    def checked(self, state: KeyedState) -> KeyedState:
        """Refuse a loaded state that no updates could have given."""
        if len(keys := state.keys):
            ranks, _, _ = united([cells_of(state.edges)], [keys], len(state.extra))
            check(self.are_valid(keys) and np.array_equal(ranks, np.arange(len(keys))), "keys")
            check(merge_schemas(self.schema_of(keys), state.members.schema).items() <= state.schema.items(), "form")
        self.check_size(len(keys))
        return state


def _route_id(rows: Rows) -> tuple[int, int]:
    return id(rows.route[0][0]), id(rows.cells)


def _entries_of(rows: Rows) -> tuple[Array, Array, Keys]:
    """Return each row's rank among the distinct pairs of cell and key, and the cells and keys of those."""
    (codes, keys), cells = rows.route[0], rows.cells
    entries, used = compacted(codes if cells is None else cells * len(keys) + codes, rows.cell_count * len(keys))
    if cells is None:
        return entries, np.zeros(len(used), np.int64), keys if len(used) == len(keys) else keys.take(used).pruned()
    parents = used // len(keys)
    return entries, parents, keys.take(used - parents * len(keys)).pruned()
