"""The spec of a Collection, whose members all have the same cells."""

from collections.abc import Collection as Keys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from ..core.conflicts import merge_schemas
from ..core.result import ResultItems
from ..core.spec import Spec, State, described
from ..errors import InputError
from ..inputs.batch import Batch, Rows, Schema
from ..inputs.roles import Safe
from ..state.format import Reader, Writer
from ..state.segments import Array, Targets
from .templates import depth_around


@dataclass(slots=True, eq=False)
class MemberStates:
    members: Sequence[State]

    @property
    def counts(self) -> Array:
        return self.members[0].counts

    @property
    def count(self) -> int:
        return self.members[0].count

    @property
    def omitted(self) -> int:
        return self.members[0].omitted

    @property
    def schema(self) -> Schema:
        return merge_schemas(*[member.schema for member in self.members])

    @property
    def schemas(self) -> tuple[Schema, ...]:
        return tuple([schema for member in self.members for schema in member.schemas])

    @property
    def nbytes(self) -> int:
        return sum([member.nbytes for member in self.members])

    @property
    def usage(self) -> float:
        return max([member.usage for member in self.members])


class CollectionSpec(Spec):
    def __init__(self, kind: type, members: list[Spec], names: list[str] | None, ignore: Any) -> None:
        self.members, self.depth = members, depth_around(members)
        self.prefixes = [""] * len(members) if names is None else [f"{name}/" for name in names]
        self.arguments = frozenset().union(*(member.arguments for member in members))
        self.usage_per_row = max(member.usage_per_row for member in members)
        self.can_expire = any(member.can_expire for member in members)
        self.empty = MemberStates([member.empty for member in members])
        self.leaves = tuple(leaf for member in members for leaf in member.leaves)
        self._spans = [slice(*ends) for ends in pairwise([0, *accumulate(len(member.leaves) for member in members)])]
        # The truth is read first, since it says which rows all members ignore.
        self._order = sorted(range(len(members)), key=lambda at: "y_true" not in members[at].arguments)

        settings = {"names": names, "members": [member.description for member in members]}
        held = [leaf.settings["ignore"] for leaf in self.leaves if "ignore" in leaf.settings]
        if ignore is not None and not held and "y_true" in self.arguments:  # no member would save it
            settings["ignore"] = ignore
        self.description, self.ignore = described(kind, settings), held[0] if held else ignore
        if self.ignore is not None:  # a GPU reduces scores for a leaf's own reading, which lacks this
            self.leaves = tuple(
                leaf if "ignore" in leaf.settings else leaf._replace(needs=None) for leaf in self.leaves
            )

    def prepare(self, batch: Batch) -> list[Rows]:
        if self.ignore is not None:
            batch = batch.ignoring(self.ignore)
        rows = {at: self.members[at].prepare(batch) for at in self._order}
        if len(batch.flat_readings) > 1 and not batch.is_checked:
            raise InputError(
                "The members do not read the same rows: one takes each value as a row, and another all of them as one "
                "query. Pass group_sizes= with the length of each query, which for one query is [len(y_true)]."
            )
        return [part for at in range(len(rows)) for part in rows[at]]

    def tally(self, rows: Sequence[Rows], size: int = 1) -> MemberStates:
        pairs = zip(self.members, self._spans, strict=True)
        return MemberStates([member.tally(rows[span], size) for member, span in pairs])

    def tally_at_once(self, batch: Batch) -> MemberStates | None:
        if len(self.members) > 1 or (state := self.members[0].tally_at_once(batch)) is None:
            return None
        return MemberStates([state])

    def _each(self, states: Sequence[MemberStates]) -> Iterator[tuple[Spec, Sequence[Any]]]:
        """Give each member's spec, with its part of each state."""
        return zip(self.members, zip(*[state.members for state in states], strict=True), strict=True)

    def add(self, states: Sequence[MemberStates], targets: Targets = None, size: int = 1) -> MemberStates:
        return MemberStates([member.add(own, targets, size) for member, own in self._each(states)])

    def take(self, state: MemberStates, cells: Array) -> MemberStates:
        return MemberStates([member.take(own, cells) for member, (own,) in self._each([state])])

    def with_omitted(self, state: MemberStates, omitted: Array) -> MemberStates:
        each = zip(self.members, state.members, self._spans, strict=True)
        return MemberStates([member.with_omitted(own, omitted[:, span]) for member, own, span in each])

    def narrowed(self, runs: Sequence[MemberStates]) -> MemberStates | None:
        if "time" not in self.arguments:
            return None
        return MemberStates([member.narrowed(own) or member.add(own) for member, own in self._each(runs)])

    def write(self, state: MemberStates, out: Writer) -> None:
        for member, own in zip(self.members, state.members, strict=True):
            member.write(own, out)

    def read(self, source: Reader, size: int = 1) -> MemberStates:
        return MemberStates([member.read(source, size) for member in self.members])

    def values(self, state: MemberStates, per_class: Any, zero_division: float) -> dict[str, float]:
        found: dict[str, float] = {}
        for prefix, member, own in zip(self.prefixes, self.members, state.members, strict=True):
            values = member.values(own, per_class, zero_division)
            found |= {prefix + key: value for key, value in values.items()} if prefix else values
        return found

    def each_result(self, state: MemberStates, keys: Keys[str] | None, per_class: Any) -> ResultItems:
        for prefix, member, own in zip(self.prefixes, self.members, state.members, strict=True):
            wanted = None if keys is None else [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
            if wanted is None or wanted:
                for key, result in member.each_result(own, wanted, per_class):
                    yield prefix + key, result

    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        for member, span in zip(self.members, self._spans, strict=True):
            yield from member.safe(rows[span])

    def rows_seen(self, state: MemberStates) -> Array:
        return self.members[0].rows_seen(state.members[0])

    def rows_read(self, state: MemberStates) -> Array:
        return self.members[0].rows_read(state.members[0])

    def walk(self, state: MemberStates) -> Iterator[tuple[Spec, Any]]:
        yield self, state
        for member, own in zip(self.members, state.members, strict=True):
            yield from member.walk(own)

    def member(self, state: MemberStates, step: int) -> tuple[Spec, Any]:
        return self.members[step], state.members[step]

    def with_member(self, state: MemberStates, step: int, member: Any) -> MemberStates:
        return MemberStates([*state.members[:step], member, *state.members[step + 1 :]])
