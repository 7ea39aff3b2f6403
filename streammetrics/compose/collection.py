"""Several accumulators that one update feeds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, Self, TypeVar, overload

from ..errors import InputError
from ..inputs.batch import Batch, Form, Rows
from ..inputs.settings import DEFAULTS, SHARED, Reading, listed
from ..metrics.accumulator import Accumulator, Commits, Route, rebuilt
from ..metrics.conflicts import agreed
from ..metrics.intervals import Interval
from ..metrics.metric import Metric
from ..present import Block, Picture
from ..state.format import Reader, Writer
from .templates import checked_template, with_settings

Member = TypeVar("Member", bound=Accumulator)


class Collection(Accumulator):
    """Feeds every member from one reading of the batch. Reading settings go to each member that takes them.

    >>> from streammetrics import ConfusionMatrix, TopK
    >>> both = Collection(ConfusionMatrix(), TopK(2)).update([1], [[0.5, 0.3, 0.2]])
    >>> both[ConfusionMatrix].accuracy(), both[TopK].accuracy()
    (0.0, 1.0)
    """

    def __init__(self, *members: Accumulator | Mapping[str, Accumulator], **settings: Any) -> None:
        if unknown := settings.keys() - DEFAULTS.keys():
            raise TypeError(f"Collection() got {min(unknown)}=, but it takes only {', '.join(DEFAULTS)}.")
        named = members[0] if len(members) == 1 and isinstance(members[0], Mapping) else None
        self._names = None if named is None else list(named)
        templates = [checked_template(member) for member in (members if named is None else named.values())]
        if not templates or not all(isinstance(name, str) for name in self._names or ()):
            raise InputError("A Collection needs one or more accumulators, or one dict of them with strings for names.")
        reading = Reading(settings)
        settings = {name: getattr(reading, name) for name in settings}
        self._adopt([with_settings(template, settings) for template in templates])
        self._arguments = frozenset().union(*(member._arguments for member in self._members))
        self._need_loss = frozenset().union(*(member._need_loss for member in self._members))
        self._check_members()

    def _adopt(self, members: list[Accumulator]) -> None:
        self._members = members
        for member in members:
            member._owner = self

    def _check_members(self) -> None:
        for name in SHARED:
            if len(values := {repr(leaf._settings[name]) for leaf in self._leaves() if name in leaf._settings}) > 1:
                raise InputError(
                    f"The members of a Collection must agree on {name}, but have {' and '.join(sorted(values))}. "
                    "Give it to the Collection."
                )
        keys = [prefix + key for prefix, member in self._prefixed() for key in member._compute(0.0)]
        if clashes := [key for key in keys if keys.count(key) > 1]:
            raise InputError(
                f"Two members both have the key {clashes[0]!r}. Name them: Collection({{'a': first, 'b': second}})."
            )

    def _prefixed(self) -> Iterator[tuple[str, Accumulator]]:
        prefixes = repeat("") if self._names is None else (f"{name}/" for name in self._names)
        return zip(prefixes, self._members, strict=False)

    def _owner_of(self, key: str) -> tuple[Accumulator, str] | None:
        """The member that has a key of `compute()`, and its own name for it."""
        owners = ((member, key.removeprefix(prefix)) for prefix, member in self._prefixed() if key.startswith(prefix))
        return next(((member, own) for member, own in owners if own in member.compute()), None)

    @overload
    def __getitem__(self, key: type[Member]) -> Member: ...

    @overload
    def __getitem__(self, key: str) -> Any: ...

    def __getitem__(self, key: Any) -> Any:
        """The live member with this name, or the only one of this type."""
        if isinstance(key, type):
            found = [member for member in self._members if isinstance(member, key)]
        else:
            found = [member for name, member in zip(self._names or (), self._members, strict=False) if name == key]
        if len(found) != 1:
            members = self._names or [type(member).__name__ for member in self._members]
            raise KeyError(f"{len(found)} members match {getattr(key, '__name__', key)}. There are {listed(members)}.")
        return found[0]

    def __contains__(self, key: Any) -> bool:
        if isinstance(key, type):
            return any(isinstance(member, key) for member in self._members)
        return key in (self._names or ())

    __iter__ = None  # or Python would try self[0], self[1], ...

    def _leaves(self) -> Iterator[Metric]:
        for member in self._members:
            yield from member._leaves()

    def _described(self) -> dict[str, Any]:
        return {"names": self._names, "members": [member._description() for member in self._members]}

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        members = [rebuilt(member) for member in settings["members"]]
        return cls(*members) if settings["names"] is None else cls(dict(zip(settings["names"], members, strict=True)))

    def _twin(self) -> Self:
        twin = super()._twin()
        twin._adopt([member._twin() for member in self._members])
        return twin

    def _read(self, batch: Batch) -> list[Rows]:
        return [rows for member in self._members for rows in member._read(batch)]

    def _split(self, rows: Iterator[Rows]) -> dict[Route, Any]:
        splits = [(member, member._split(rows)) for member in self._members]
        routes = {route: None for _, split in splits for route in split}
        return {route: [split.get(route) or member._blank(repeat(0)) for member, split in splits] for route in routes}

    def _blank(self, omitted: Iterator[int]) -> list[Any]:
        return [member._blank(omitted) for member in self._members]

    def _plan(self, states: Sequence[list[Any]], commits: Commits) -> None:
        for at, member in enumerate(self._members):
            member._plan([state[at] for state in states], commits)

    def _current(self) -> list[Any]:
        return [member._snapshot() for member in self._members]

    def _restore(self, state: list[Any]) -> None:
        for member, part in zip(self._members, state, strict=True):
            member._restore(part)

    def _summary(self, state: list[Any]) -> tuple[int, int, Form]:
        summaries = [member._summary(part) for member, part in zip(self._members, state, strict=True)]
        return *summaries[0][:2], agreed(*(form for _, _, form in summaries))

    def _counts(self) -> tuple[int, int]:
        return self._members[0]._counts()

    def _write(self, state: list[Any], out: Writer) -> None:
        for member, part in zip(self._members, state, strict=True):
            member._write(part, out)

    def _parse(self, source: Reader) -> list[Any]:
        return [member._parse(source) for member in self._members]

    def _compute(self, zero_division: float) -> dict[str, float]:
        pairs = self._prefixed()
        return {
            prefix + key: value for prefix, member in pairs for key, value in member._compute(zero_division).items()
        }

    def _interval(self, key: str, level: float) -> Interval | None:
        owner = self._owner_of(key)
        return None if owner is None else owner[0]._interval(owner[1], level)

    def _intervals(self, keys: Iterable[str], level: float) -> dict[str, Interval | None]:
        found: dict[str, Interval | None] = dict.fromkeys(keys)
        for prefix, member in self._prefixed():
            own = [key for key in member._compute(0.0) if prefix + key in found]
            found |= {prefix + key: interval for key, interval in member._intervals(own, level).items()}
        return found

    def _overall(self) -> Self:
        twin = self._twin()
        twin._adopt([member._overall().copy() for member in self._members])
        return twin

    def _main_keys(self) -> list[str]:
        each = max(4 // len(self._members), 1)
        return [prefix + key for prefix, member in self._prefixed() for key in member._main_keys()[:each]]

    def _details(self, level: float | None) -> list[Block]:
        filled = ((prefix, member) for prefix, member in self._prefixed() if member.count)
        return [_named(prefix, block) for prefix, member in filled for block in member._details(level)]

    def _pictures(self, level: float) -> list[Picture]:
        return [_named(prefix, one) for prefix, member in self._prefixed() for one in member._pictures(level)]

    def __repr__(self) -> str:
        members = ", ".join(self._names or [type(member).__name__ for member in self._members])
        return f"<Collection({members}): {self.count:,} rows>"


def _named(prefix: str, block: Any) -> Any:
    return replace(block, title=f"{prefix[:-1]}: {block.title}") if prefix else block
