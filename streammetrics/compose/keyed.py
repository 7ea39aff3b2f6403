"""What GroupBy and Window share: a member for each key in use, all made from one template."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, ClassVar

from ..errors import MergeError
from ..inputs.batch import Batch, Form, Router, Rows
from ..metrics.accumulator import Accumulator, Commits, Route
from ..metrics.conflicts import Conflict, agreed, check_countable
from ..metrics.metric import Metric, read_form
from ..present import Picture, draw
from ..state.format import Reader, Writer, check
from ..threads import LOCK
from .slice_views import checked_metric
from .templates import checked_template

MAX_MEMBERS = 100_000


@dataclass(frozen=True, slots=True)
class KeyedState:
    omitted: tuple[int, ...]  # for each leaf, since an omitted row belongs to no member
    form: Form = field(default_factory=dict)  # all members must agree, or they would have no total
    expired: int = 0
    members: dict[Any, Any] = field(default_factory=dict)  # key to state


class Keyed(Accumulator):
    _keyword: ClassVar[str]
    _too_many: ClassVar[str]

    def __init__(self, template: Accumulator) -> None:
        self._template = checked_template(template).empty()
        self._arguments, self._need_loss = template._arguments | {self._keyword}, template._need_loss
        self._leaf_count = len(list(template._leaves()))
        self._restore(KeyedState((0,) * self._leaf_count))

    @abstractmethod
    def _router(self, batch: Batch) -> Router: ...

    @abstractmethod
    def _order(self, key: Any) -> Any:
        """What keys are sorted by."""

    @abstractmethod
    def _parsed_key(self, saved: Any, form: Form) -> Any:
        """A key from its JSON, checked."""

    @abstractmethod
    def _picture_of(self, key: str, level: float) -> Picture: ...

    def plot(self, ax: Any = None, *, metric: str | None = None) -> Any:
        """Draw one key of the template's `compute()` for each slice, with its interval. Returns the Axes."""
        return draw([self.copy()._picture_of(checked_metric(self._template, metric), 0.95)], ax)

    def _main_keys(self) -> list[str]:
        return self._template._main_keys()

    def _expired_keys(self, arriving: list[Any]) -> set[Any]:
        """Of the present and the arriving keys, those that are not to be kept."""
        return set()

    def _sorted_members(self) -> list[tuple[Any, Accumulator]]:
        with LOCK:
            return sorted(self._members.items(), key=lambda item: self._order(item[0]))

    def _leaves(self) -> Iterator[Metric]:
        return self._template._leaves()

    def _read(self, batch: Batch) -> list[Rows]:
        return self._template._read(batch.routed(self._router(batch)))

    def _split(self, rows: Iterator[Rows]) -> dict[Route, Any]:
        by_route: dict[Route, dict[Any, Any]] = {}
        for route, state in self._template._split(rows).items():
            by_route.setdefault(route[:-1], {})[route[-1]] = state
        return {route: self._state_of(members) for route, members in by_route.items()}

    def _state_of(self, members: dict[Any, Any]) -> KeyedState:
        form = agreed(*(self._template._summary(state)[2] for state in members.values()))
        return KeyedState((0,) * self._leaf_count, form | self._form_of(list(members)), 0, members)

    def _form_of(self, keys: list[Any]) -> Form:
        return {}

    def _blank(self, omitted: Iterator[int]) -> KeyedState:
        return KeyedState(tuple(islice(omitted, self._leaf_count)))

    def _plan(self, states: Sequence[KeyedState], commits: Commits) -> None:
        every = [self._rest, *states]
        form, expired = agreed(*(state.form for state in every)), sum(state.expired for state in every)
        arriving: dict[Any, list[Any]] = {}
        for state in states:
            for key, member_state in state.members.items():
                arriving.setdefault(key, []).append(member_state)
        gone = self._expired_keys(list(arriving))
        for key in gone:
            expired += sum(self._template._summary(late)[0] for late in arriving.pop(key, ()))
            if key in self._members:
                expired += self._members[key].count
                commits.append(partial(self._members.pop, key))
        new = {key: self._template.empty() for key in arriving if key not in self._members}
        if new and len(self._members) + len(new) - sum(key in self._members for key in gone) > MAX_MEMBERS:
            raise Conflict(f"there would be over {MAX_MEMBERS:,} {self._too_many}")
        for key, member_states in arriving.items():
            (new[key] if key in new else self._members[key])._plan(member_states, commits)
        omitted = tuple(map(sum, zip(*(state.omitted for state in every), strict=True)))
        check_countable(expired, *omitted)
        commits.append(partial(self._members.update, new))
        commits.append(partial(setattr, self, "_rest", KeyedState(omitted, form, expired)))

    def _current(self) -> KeyedState:
        return replace(self._rest, members={key: member._snapshot() for key, member in self._members.items()})

    def _restore(self, state: KeyedState) -> None:
        self._members = {key: self._template._holding(member) for key, member in state.members.items()}
        self._rest = replace(state, members={})

    def _summary(self, state: KeyedState) -> tuple[int, int, Form]:
        return (
            sum(self._template._summary(member)[0] for member in state.members.values()),
            state.omitted[0],
            state.form,
        )

    def _counts(self) -> tuple[int, int]:
        with LOCK:
            return sum(member.count for member in self._members.values()), self._rest.omitted[0]

    def _write(self, state: KeyedState, out: Writer) -> None:
        keys = sorted(state.members, key=self._order)
        out.integers(state.expired, *state.omitted)
        out.json(state.form)
        out.json(keys)
        for key in keys:
            self._template._write(state.members[key], out)

    def _parse(self, source: Reader) -> KeyedState:
        (expired, *omitted), form, saved = (
            source.integers(1 + self._leaf_count),
            read_form(source),
            source.json(),
        )
        check(min(expired, *omitted) >= 0 and isinstance(saved, list), "counts")
        keys = [self._parsed_key(key, form) for key in saved]
        check(all(self._order(first) < self._order(second) for first, second in pairwise(keys)), "keys")
        members = {key: self._template._parse(source) for key in keys}
        check(not members or self._state_of(members).form.items() <= form.items(), "form")
        return KeyedState(tuple(omitted), form, expired, members)

    def _total_of(self, members: Sequence[Accumulator], *more: Any) -> Any:
        total = self._template.empty()
        try:
            total._add([*(member._snapshot() for member in members), *more])
        except Conflict as conflict:
            raise MergeError(f"Cannot add the members up: {conflict}") from None
        return total
