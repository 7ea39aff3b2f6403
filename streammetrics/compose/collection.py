"""Several accumulators that one update feeds."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar, overload

from ..core.accumulator import Accumulator, rebuilt
from ..core.spec import Spec
from ..errors import InputError
from ..inputs.roles import Role
from ..inputs.settings import DEFAULTS, SHARED, InputOptions, listed
from ..present import Block, Picture
from .collection_spec import CollectionSpec, MemberStates
from .templates import checked_template, with_settings

Member = TypeVar("Member", bound=Accumulator)


class Collection(Accumulator):
    """Feeds every member from one reading of the batch. Reading settings go to each member that takes them.

    >>> from streammetrics import ConfusionMatrix, TopK
    >>> both = Collection(ConfusionMatrix(), TopK(2)).update([1], [[0.5, 0.3, 0.2]])
    >>> both[ConfusionMatrix].accuracy(), both[TopK].accuracy()
    (0.0, 1.0)
    """

    _spec: CollectionSpec

    def __init__(self, *members: Accumulator | Mapping[str, Accumulator], **settings: Any) -> None:
        self._set_up(members, settings)
        leaves = self._spec.leaves
        if settings.get("from_logits") or any(leaf.reading.from_logits for leaf in leaves):
            for leaf in leaves:
                if leaf.roles.get("y_pred") is Role.NUMBER and "from_logits" not in leaf.settings:
                    raise InputError(
                        f"With from_logits=True y_pred holds logits, which {leaf.kind.__name__} would take as given. "
                        "Pass probabilities and leave from_logits out, or update it outside this Collection."
                    )

    def _set_up(self, members: Any, settings: dict[str, Any]) -> None:
        if unknown := settings.keys() - DEFAULTS.keys():
            raise TypeError(f"Collection() got {min(unknown)}=, but it takes only {', '.join(DEFAULTS)}.")
        named = members[0] if len(members) == 1 and isinstance(members[0], Mapping) else None
        self._names = None if named is None else list(named)
        templates = [checked_template(member) for member in (members if named is None else named.values())]
        if not templates or not all(isinstance(name, str) for name in self._names or ()):
            raise InputError("A Collection needs one or more accumulators, or one dict of them with strings for names.")
        reading = InputOptions(settings)
        settings, self._ignore = {name: getattr(reading, name) for name in settings}, reading.ignore
        self._templates = [with_settings(template, settings) for template in templates]
        self._check_members()

    def _make_spec(self) -> Spec:
        return CollectionSpec(type(self), [template._spec for template in self._templates], self._names, self._ignore)

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        members = [rebuilt(member) for member in settings["members"]]
        named = members if settings["names"] is None else [dict(zip(settings["names"], members, strict=True))]
        collection = cls.__new__(cls)  # what was stored opens, even where a new one would be refused
        collection._set_up(named, {"ignore": settings["ignore"]} if "ignore" in settings else {})
        return collection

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
            keys = [prefix + key for prefix, member in pairs for key in member.results(member.empty)]
            if len(set(keys)) < len(keys):
                clashes = [key for key, uses in Counter(keys).items() if uses > 1]
                raise InputError(
                    f"Two members both have the key {clashes[0]!r}. Name them: Collection({{'a': first, 'b': second}})."
                )

    def _prefixed(self) -> list[tuple[str, Accumulator]]:
        """Return a copy of each member, with what its keys start with."""
        members = zip(self._spec.prefixes, self._templates, self._state().members, strict=True)
        return [(prefix, template._with_state(state)) for prefix, template, state in members]

    def _member_with(self, key: str) -> tuple[Accumulator, str] | None:
        """Return a copy of the member that has a key of `compute()`, and its own name for it."""
        owners = ((member, key.removeprefix(prefix)) for prefix, member in self._prefixed() if key.startswith(prefix))
        return next(((m, own) for m, own in owners if own in m._spec.results(m._state(), [own])), None)

    @overload
    def __getitem__(self, key: type[Member]) -> Member: ...

    @overload
    def __getitem__(self, key: str) -> Any: ...

    def __getitem__(self, key: Any) -> Any:
        """Return the live member with this name, or the only one of this type."""
        if len(found := self._matches(key)) != 1:
            members = self._names or [type(member).__name__ for member in self._templates]
            raise KeyError(f"{len(found)} members match {getattr(key, '__name__', key)}. There are {listed(members)}.")
        return self._view(found[0])

    def _template_at(self, step: int) -> Accumulator:
        return self._templates[step]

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
        overall = Collection.__new__(Collection)
        overall._set_up(members if self._names is None else [dict(zip(self._names, members, strict=True))], {})
        return overall._with_state(MemberStates([member._state() for member in members]))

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
