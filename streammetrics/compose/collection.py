"""Several accumulators that one update feeds."""

from collections import Counter
from collections.abc import Collection as Keys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Self, TypeVar, overload

from ..core.accumulator import Accumulator, rebuilt
from ..core.conflicts import agreed
from ..core.result import ResultItems
from ..core.spec import Spec, State, described
from ..errors import InputError
from ..inputs.batch import Batch, Form, Rows
from ..inputs.roles import Safe
from ..inputs.settings import DEFAULTS, SHARED, Reading, listed
from ..present import Block, Picture
from ..state.format import Reader, Writer
from .templates import checked_template, depth_around, with_settings

Member = TypeVar("Member", bound=Accumulator)


@dataclass(slots=True, eq=False)
class MemberStates:
    members: Sequence[State]

    @property
    def count(self) -> int:
        return self.members[0].count

    @property
    def omitted(self) -> int:
        return self.members[0].omitted

    @property
    def form(self) -> Form:
        return agreed(*[member.form for member in self.members])

    @property
    def nbytes(self) -> int:
        return sum([member.nbytes for member in self.members])

    @property
    def room(self) -> int:
        return min([member.room for member in self.members])


class CollectionSpec(Spec):
    def __init__(self, kind: type, members: list[Spec], names: list[str] | None, ignore: Any) -> None:
        self.members, self.depth = members, depth_around(members)
        self.prefixes = [""] * len(members) if names is None else [f"{name}/" for name in names]
        self.arguments = frozenset().union(*(member.arguments for member in members))
        self.empty = MemberStates([member.empty for member in members])
        self.leaves = tuple(leaf for member in members for leaf in member.leaves)
        self._spans = [slice(*ends) for ends in pairwise([0, *accumulate(len(member.leaves) for member in members)])]
        # The truth is read first, since it says which rows all members ignore.
        self._order = sorted(range(len(members)), key=lambda at: "y_true" not in members[at].arguments)

        settings = {"names": names, "members": [member.description for member in members]}
        held = [leaf.settings["ignore"] for leaf in self.leaves if "ignore" in leaf.settings]
        if ignore is not None and not held and "y_true" in self.arguments:  # no member would save it
            settings["ignore"] = ignore
        self.description, self._ignore = described(kind, settings), held[0] if held else ignore
        if self._ignore is not None:  # a GPU reduces scores for a leaf's own reading, which lacks this
            self.leaves = tuple(
                leaf if "ignore" in leaf.settings else leaf._replace(needs=None) for leaf in self.leaves
            )

    def prepare(self, batch: Batch) -> list[Rows]:
        if self._ignore is not None:
            batch = batch.ignoring(self._ignore)
        rows = {at: self.members[at].prepare(batch) for at in self._order}
        if len(batch.flat_readings) > 1 and not batch.is_checked:
            raise InputError(
                "The members do not read the same rows: one takes each value as a row, and another all of them as one "
                "query. Pass group_sizes= with the length of each query, which for one query is [len(y_true)]."
            )
        return [part for at in range(len(rows)) for part in rows[at]]

    def tally(self, rows: Sequence[Rows]) -> MemberStates:
        return MemberStates([member.tally(rows[span]) for member, span in zip(self.members, self._spans, strict=True)])

    def add(self, states: Sequence[MemberStates]) -> MemberStates:
        by_member = zip(*(state.members for state in states), strict=True)
        return MemberStates([member.add(own) for member, own in zip(self.members, by_member, strict=True)])

    def write(self, state: MemberStates, out: Writer) -> None:
        for member, own in zip(self.members, state.members, strict=True):
            member.write(own, out)

    def read(self, source: Reader) -> MemberStates:
        return MemberStates([member.read(source) for member in self.members])

    def each_result(self, state: MemberStates, keys: Keys[str] | None, per_class: Any) -> ResultItems:
        for prefix, member, own in zip(self.prefixes, self.members, state.members, strict=True):
            wanted = None if keys is None else [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
            if wanted is None or wanted:
                for key, result in member.each_result(own, wanted, per_class):
                    yield prefix + key, result

    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        for member, span in zip(self.members, self._spans, strict=True):
            yield from member.safe(rows[span])

    def rows_seen(self, state: MemberStates) -> int:
        return self.members[0].rows_seen(state.members[0])

    def member(self, state: MemberStates, step: int) -> tuple[Spec, Any]:
        return self.members[step], state.members[step]

    def with_member(self, state: MemberStates, step: int, member: Any) -> MemberStates:
        return MemberStates([*state.members[:step], member, *state.members[step + 1 :]])


class Collection(Accumulator):
    """Feeds every member from one reading of the batch. Reading settings go to each member that takes them.

    >>> from streammetrics import ConfusionMatrix, TopK
    >>> both = Collection(ConfusionMatrix(), TopK(2)).update([1], [[0.5, 0.3, 0.2]])
    >>> both[ConfusionMatrix].accuracy(), both[TopK].accuracy()
    (0.0, 1.0)
    """

    _spec: CollectionSpec

    def __init__(self, *members: Accumulator | Mapping[str, Accumulator], **settings: Any) -> None:
        if unknown := settings.keys() - DEFAULTS.keys():
            raise TypeError(f"Collection() got {min(unknown)}=, but it takes only {', '.join(DEFAULTS)}.")
        named = members[0] if len(members) == 1 and isinstance(members[0], Mapping) else None
        self._names = None if named is None else list(named)
        templates = [checked_template(member) for member in (members if named is None else named.values())]
        if not templates or not all(isinstance(name, str) for name in self._names or ()):
            raise InputError("A Collection needs one or more accumulators, or one dict of them with strings for names.")
        reading = Reading(settings)
        settings, self._ignore = {name: getattr(reading, name) for name in settings}, reading.ignore
        self._templates = [with_settings(template, settings) for template in templates]
        self._check_members()

    def _make_spec(self) -> Spec:
        return CollectionSpec(type(self), [template._spec for template in self._templates], self._names, self._ignore)

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        members = [rebuilt(member) for member in settings["members"]]
        named = members if settings["names"] is None else [dict(zip(settings["names"], members, strict=True))]
        return cls(*named, ignore=settings["ignore"]) if "ignore" in settings else cls(*named)

    def _check_members(self) -> None:
        spec = self._spec
        for name in SHARED:
            if len(values := {repr(leaf.settings[name]) for leaf in spec.leaves if name in leaf.settings}) > 1:
                raise InputError(
                    f"The members of a Collection must agree on {name}, but have {' and '.join(sorted(values))}. "
                    "Give it to the Collection."
                )
        if len(spec.members) > 1:
            pairs = zip(spec.prefixes, spec.members, strict=True)
            keys = [prefix + key for prefix, member in pairs for key in member.keys()]  # noqa: SIM118
            if len(set(keys)) < len(keys):
                clashes = [key for key, uses in Counter(keys).items() if uses > 1]
                raise InputError(
                    f"Two members both have the key {clashes[0]!r}. Name them: Collection({{'a': first, 'b': second}})."
                )

    def _prefixed(self) -> list[tuple[str, Accumulator]]:
        """A copy of each member, with what its keys start with."""
        members = zip(self._spec.prefixes, self._templates, self._state().members, strict=True)
        return [(prefix, template._of(state)) for prefix, template, state in members]

    def _member_with(self, key: str) -> tuple[Accumulator, str] | None:
        """A copy of the member that has a key of `compute()`, and its own name for it."""
        owners = ((member, key.removeprefix(prefix)) for prefix, member in self._prefixed() if key.startswith(prefix))
        return next(((m, own) for m, own in owners if own in m._spec.results(m._state(), [own])), None)

    @overload
    def __getitem__(self, key: type[Member]) -> Member: ...

    @overload
    def __getitem__(self, key: str) -> Any: ...

    def __getitem__(self, key: Any) -> Any:
        """The live member with this name, or the only one of this type."""
        if len(found := self._matches(key)) != 1:
            members = self._names or [type(member).__name__ for member in self._templates]
            raise KeyError(f"{len(found)} members match {getattr(key, '__name__', key)}. There are {listed(members)}.")
        return self._view(found[0], self._templates[found[0]])

    def _matches(self, key: Any) -> list[int]:
        if isinstance(key, type):
            return [at for at, template in enumerate(self._templates) if isinstance(template, key)]
        return [at for at, name in enumerate(self._names or ()) if name == key]

    def __contains__(self, key: Any) -> bool:
        return bool(self._matches(key))

    __iter__ = None  # or Python would try self[0], self[1], ...

    def _overall(self) -> Any:
        if self._spec.arguments <= {argument for leaf in self._spec.leaves for argument in leaf.roles}:
            return self
        members = [member._overall() for _, member in self._prefixed()]
        overall = Collection(*members if self._names is None else [dict(zip(self._names, members, strict=True))])
        return overall._of(MemberStates([member._state() for member in members]))

    def _main_keys(self) -> list[str]:
        each = max(4 // len(self._templates), 1)
        return [prefix + key for prefix, member in self._prefixed() for key in member._main_keys()[:each]]

    def _details(self, level: float | None) -> list[Block]:
        filled = ((prefix, member) for prefix, member in self._prefixed() if member.count)
        return [_named(prefix, block) for prefix, member in filled for block in member._details(level)]

    def _pictures(self, level: float) -> list[Picture]:
        return [_named(prefix, one) for prefix, member in self._prefixed() for one in member._pictures(level)]

    def __repr__(self) -> str:
        members = ", ".join(self._names or [type(member).__name__ for member in self._templates])
        return f"<Collection({members}): {self.count:,} rows>"


def _named(prefix: str, block: Any) -> Any:
    return replace(block, title=f"{prefix[:-1]}: {block.title}") if prefix else block
