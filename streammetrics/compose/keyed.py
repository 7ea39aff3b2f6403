"""What GroupBy and Window share: a member for each key in use, all made from one template."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar

from ..core.accumulator import Accumulator
from ..core.conflicts import Conflict, agreed, check_countable
from ..core.saving import read_form
from ..core.shards import tally_each
from ..core.spec import Spec, State, described
from ..errors import MergeError
from ..inputs.batch import Batch, Form, Router, Rows
from ..inputs.roles import Safe
from ..inputs.splitting import keys_in_use, split_by_key
from ..present import Block, Picture, draw
from ..state.format import Reader, Writer, check
from ..state.shared_map import SharedMap
from .slice_views import checked_metric
from .templates import checked_template, depth_around

MAX_MEMBERS = 100_000


@dataclass(slots=True, eq=False)
class KeyedState:
    """Never changed once it is made. The fields after `members` sum them up, so that nothing need visit them all."""

    omitted_by_leaf: tuple[int, ...]  # an omitted row belongs to no member
    form: Form = field(default_factory=dict)  # all members must agree, or they would have no total
    expired: int = 0
    members: SharedMap = field(default_factory=SharedMap)
    count: int = 0
    nbytes: int = 0
    least_room: int = MAX_MEMBERS  # that any member has had
    newest: Any = None  # of keys that are times
    total: Any = field(default=None, init=False)  # the sum of all members, once it has been asked for

    @property
    def omitted(self) -> int:
        return self.omitted_by_leaf[0]

    @property
    def room(self) -> int:
        return min(MAX_MEMBERS - len(self.members), self.least_room)


class KeyedSpec(Spec):
    keyword: ClassVar[str]  # the argument of `update` that brings the keys
    too_many: ClassVar[str]

    def __init__(self, kind: type, template: Spec, **settings: Any) -> None:
        self.template, self.leaves, self.depth = template, template.leaves, depth_around([template])
        self.arguments = template.arguments | {self.keyword}
        self.description = described(kind, {"template": template.description} | settings)
        self.empty = KeyedState((0,) * len(self.leaves))

    @abstractmethod
    def router(self, batch: Batch) -> Router: ...

    @abstractmethod
    def safe_keys(self) -> Safe | None: ...

    @abstractmethod
    def order(self, key: Any) -> Any:
        """What keys are sorted by."""

    @abstractmethod
    def parsed_key(self, saved: Any) -> Any:
        """A key from its JSON, checked."""

    def form_of(self, keys: Collection[Any]) -> Form:
        return {}

    def expiry(self, state: KeyedState, arriving: Collection[Any]) -> tuple[Any, set[Any]]:
        """The newest of the present and the arriving keys, and those of them that are not to be kept."""
        return None, set()

    def prepare(self, batch: Batch) -> list[Rows]:
        return self.template.prepare(batch.routed(self.router(batch)))

    def tally(self, rows: Sequence[Rows]) -> KeyedState:
        if any(part.size and len(part.route[0][1]) > MAX_MEMBERS for part in rows):  # refuse before the slow part
            keys = keys_in_use(rows)
            self._check_size(len(keys) - len(self.expiry(self.empty, keys)[1]))
        split = split_by_key(rows)
        members = dict(zip(split, tally_each(self.template, [*split.values()]), strict=True))
        return self.of_members(members, tuple(part.omitted for part in rows))

    def of_members(self, members: Mapping[Any, State], omitted: tuple[int, ...]) -> KeyedState:
        form = agreed(self.form_of(members), *[member.form for member in members.values()])
        return self._with(self.empty, {key: [member] for key, member in members.items()}, omitted, form, 0)

    def add(self, states: Sequence[KeyedState]) -> KeyedState:
        first, *others = [state for state in states if state is not self.empty] or [self.empty]
        if not others:
            return first
        arriving: dict[Any, list[State]] = {}
        for state in others:
            for key, member in state.members.items():
                arriving.setdefault(key, []).append(member)
        omitted = tuple(map(sum, zip(*(state.omitted_by_leaf for state in states), strict=True)))
        form, expired = agreed(*(state.form for state in states)), sum(state.expired for state in states)
        return self._with(first, arriving, omitted, form, expired)

    def _with(
        self, old: KeyedState, arriving: dict[Any, list[State]], omitted: tuple[int, ...], form: Form, expired: int
    ) -> KeyedState:
        """`old` with the arriving states added to its members, and the rest as given."""
        newest, gone = self.expiry(old, arriving)
        evicted = {key: old.members[key] for key in gone if key in old.members}
        late = [member for key in gone for member in arriving.pop(key, ())]
        expired += sum(map(self.template.rows_seen, [*evicted.values(), *late]))
        check_countable(expired, *omitted)
        before = {key: old.members[key] for key in arriving if key in old.members}
        self._check_size(len(old.members) - len(evicted) + len(arriving) - len(before))
        after = {}
        for key, states in arriving.items():
            states = [before[key], *states] if key in before else states
            after[key] = states[0] if len(states) == 1 else self.template.add(states)
        removed = [*evicted.values(), *before.values()]
        return _changed(old, after, evicted, removed, KeyedState(omitted, form, expired, newest=newest))

    def _check_size(self, members: int) -> None:
        if members > MAX_MEMBERS:
            raise Conflict(f"there would be over {MAX_MEMBERS:,} {self.too_many}")

    def total_of(self, members: Sequence[State]) -> Any:
        try:
            return self.template.add([self.template.empty, *members])
        except Conflict as conflict:
            raise MergeError(f"Cannot add the members up: {conflict}") from None

    def total(self, state: KeyedState) -> Any:
        """The template's state for all rows, with those that were omitted."""
        if state.total is None:
            omitted = self.template.tally([Rows(omitted=rows) for rows in state.omitted_by_leaf])
            state.total = self.total_of([*state.members.values(), omitted])
        return state.total

    def rekeyed(self, state: KeyedState, new_key: Callable[[Any], Any], form: Form) -> KeyedState:
        """The same rows, with the members whose new keys are equal added up."""
        arriving: dict[Any, list[State]] = {}
        for key, member in state.members.items():
            arriving.setdefault(new_key(key), []).append(member)
        members = {key: [self.total_of(states)] for key, states in arriving.items()}
        form = agreed(form, self.form_of(members), *[member.form for member in state.members.values()])
        return self._with(self.empty, members, state.omitted_by_leaf, form, state.expired)

    def write(self, state: KeyedState, out: Writer) -> None:
        keys = sorted(state.members, key=self.order)
        out.integers(state.expired, *state.omitted_by_leaf)
        out.json(state.form)
        out.json(keys)
        for key in keys:
            self.template.write(state.members[key], out)

    def read(self, source: Reader) -> KeyedState:
        (expired, *omitted), form, saved = source.integers(1 + len(self.leaves)), read_form(source), source.json()
        check(min(expired, *omitted) >= 0 and isinstance(saved, list), "counts")
        keys = [self.parsed_key(key) for key in saved]
        check(all(self.order(first) < self.order(second) for first, second in pairwise(keys)), "keys")
        members = {key: self.template.read(source) for key in keys}
        check(agreed(self.form_of(keys), *[member.form for member in members.values()]).items() <= form.items(), "form")
        rest = KeyedState(tuple(omitted), form, expired, newest=self.expiry(self.empty, keys)[0])
        return _changed(self.empty, members, (), [], rest)

    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        yield self.keyword, self.safe_keys()
        yield from self.template.safe(rows)

    def rows_seen(self, state: KeyedState) -> int:
        return state.expired + sum(map(self.template.rows_seen, state.members.values()))

    def member(self, state: KeyedState, step: Any) -> tuple[Spec, Any]:
        return self.template, state.members.get(step, self.template.empty)

    def with_member(self, state: KeyedState, step: Any, member: Any) -> KeyedState:
        rest = KeyedState(state.omitted_by_leaf, agreed(state.form, member.form), state.expired, newest=state.newest)
        return _changed(state, {step: member}, (), [self.member(state, step)[1]], rest)


def _changed(
    old: KeyedState, updates: Mapping[Any, State], gone: Collection[Any], removed: list[State], new: KeyedState
) -> KeyedState:
    """Give `new`, which is still being made, the members of `old` after a change that displaces those `removed`."""
    added = updates.values()
    new.members = old.members.changed(updates, gone)
    new.count = old.count + sum(member.count for member in added) - sum(member.count for member in removed)
    new.nbytes = old.nbytes + sum(member.nbytes for member in added) - sum(member.nbytes for member in removed)
    new.least_room = min([old.least_room, *(member.room for member in added)])
    return new


class Keyed(Accumulator):
    _spec: KeyedSpec

    def __init__(self, template: Accumulator) -> None:
        self._template = checked_template(template).empty()
        depth_around([template._spec])

    @abstractmethod
    def _picture_of(self, key: str, level: float) -> Picture: ...

    @abstractmethod
    def _slice_blocks(self, level: float) -> list[Block]:
        """A picture and a table of the slices, without the details of all rows."""

    def plot(self, ax: Any = None, *, metric: str | None = None) -> Any:
        """Draw one key of the template's `compute()` for each slice, with its interval. Returns the Axes."""
        return draw([self.copy()._picture_of(checked_metric(self._template, metric), 0.95)], ax)

    def _main_keys(self) -> list[str]:
        return self._template._main_keys()

    def _members(self) -> dict[Any, Any]:
        """A copy of each member, in the order of the keys."""
        members = self._state().members
        return {key: self._template._of(members[key]) for key in sorted(members, key=self._spec.order)}
