"""The shell that users hold: a spec, and a place in a holder's state."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from sys import modules
from types import FunctionType
from typing import Any, Literal, Self, TypeVar

from ..errors import FormatError, InputError, MergeError
from ..gpu.compiling import entry, is_traced, outside, untraced
from ..inputs.arguments import ABSENT
from ..inputs.settings import listed
from ..state.format import read_file, write_file
from ..threads import cached
from . import saving
from .batches import Call
from .conflicts import Conflict, refuse_difference
from .holder import Holder
from .result import Result, ResultItems, Results, caveat_text
from .showing import Showable, checked_level
from .spec import Path, Spec
from .updating import check_and_add

_STATE_KEY = "streammetrics"
Shell = TypeVar("Shell", bound="Accumulator")


class Accumulator(Showable, ABC):
    """Settings, and a state of integers that rows and other accumulators are added to."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if isinstance(own := vars(cls).get("update"), FunctionType):
            entry(own)

    @abstractmethod
    def _make_spec(self) -> Spec: ...

    @classmethod
    @abstractmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self: ...

    # These are made on first use, when the constructor of every subclass has finished.

    @cached
    def _spec(self) -> Spec:
        return self._make_spec()

    @cached
    def _place(self) -> tuple[Holder, Path]:
        return Holder(self._spec, self._spec.empty), ()

    @cached
    def _views(self) -> dict[Any, "Accumulator"]:
        """The live members that were handed out, by their step in a path."""
        return {}

    def _state(self) -> Any:
        holder, path = self._place
        return holder.state(path)

    def _of(self, state: Any) -> Self:
        """A new accumulator with these settings and that state."""
        return shell_of(self, _spec=self._spec, _place=(Holder(self._spec, state), ()))

    def _view(self, step: Any, template: "Accumulator") -> Any:
        holder, path = self._place
        if step not in self._views:
            self._views.setdefault(step, shell_of(template, _spec=template._spec, _place=(holder, (*path, step))))
        return self._views[step]

    def _move_to(self, holder: Holder, path: Path) -> None:
        self.__dict__["_place"] = holder, path
        for step, view in list(self._views.items()):
            view._move_to(holder, (*path, step))

    def _release_views(self) -> None:
        """Before the state is replaced: members that the new one may lack keep their last state."""
        for view in list(self._views.values()):
            view._release_views()

    # Updating

    @entry
    def update(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        sample_weight: Any = None,
        *,
        non_blocking: bool = False,
        **more: Any,
    ) -> Self:
        """Add a batch, or one row given as scalars. If anything in it is refused, nothing is added.

        With `non_blocking`, this does not wait for a GPU. A batch that is refused then raises from a later call.
        """
        # The middle test is is_traced()'s own, which saves a small update the call.
        if "torch._dynamo" in modules and modules["torch"].compiler.is_dynamo_compiling() and is_traced():
            outside(Accumulator.update, self, y_true, y_pred, sample_weight, non_blocking=non_blocking, **more)
            return self
        holder, path = self._place
        held = (journal := holder.journal)[0]
        if record := held.taker.take(path, y_true, y_pred, sample_weight, more):
            held.budget -= record[1]
            # What Holder.wait would do, at half the cost for an event. Should another thread come between these two
            # lines, the record still counts, and at worst is refused by a later read.
            if held.budget >= 0.0:
                journal += record
                return self
            if holder.wait(record):
                return self
        check_and_add(holder, path, self._spec, Call(y_true, y_pred, sample_weight, more), non_blocking=non_blocking)
        return self

    @untraced
    def __call__(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        sample_weight: Any = None,
        *,
        keys: Iterable[str] | None = None,
        **more: Any,
    ) -> dict[str, float]:
        """Add a batch, and give `compute()` of that batch alone."""

        def read(state: Any) -> list[tuple[str, float]]:
            return [(key, result.value()) for key, result in self._chosen(state, keys, False)]

        return dict(check_and_add(*self._place, self._spec, Call(y_true, y_pred, sample_weight, more), read=read))

    # Merging and copying

    def merge(self, *others: "Accumulator") -> Self:
        """Add other accumulators of the same type and settings, in place."""
        for other in others:
            if not isinstance(other, Accumulator):
                hint = " Unpack it: merge(*shards)." if isinstance(other, list | tuple) else ""
                raise MergeError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.{hint}")
            refuse_difference(self._spec.description, other._spec.description)
        holder, path = self._place
        try:
            holder.add(path, [other._state() for other in others])
        except Conflict as conflict:
            raise MergeError(f"Cannot merge: {conflict}") from None
        return self

    def __iadd__(self, other: "Accumulator") -> Self:
        return self.merge(other)

    def __add__(self, other: "Accumulator") -> Self:
        return self.copy().merge(other) if isinstance(other, Accumulator) else NotImplemented

    def __radd__(self, zero: Literal[0]) -> Self:
        return self.copy() if type(zero) is int and zero == 0 else NotImplemented  # where sum() starts

    def empty(self) -> Self:
        """A new accumulator with the same settings and no rows."""
        return shell_of(self, _spec=self._spec)

    def copy(self) -> Self:
        return self._of(self._state())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    @untraced
    def reset(self) -> Self:
        """Forget all rows, and keep the settings."""
        return self._replace(self._spec.empty)

    def _replace(self, state: Any) -> Self:
        holder, path = self._place
        with holder._lock:
            self._release_views()
            try:
                holder.replace(path, state)
            except Conflict as conflict:
                raise MergeError(f"The state does not fit its container: {conflict}") from None
        return self

    # Reading

    @property
    def count(self) -> int:
        """The number of rows added."""
        return int(self._state().count)

    @property
    def omitted(self) -> int:
        """The number of rows dropped by `nan_policy="omit"`."""
        return int(self._state().omitted)

    def __eq__(self, other: object) -> bool:
        return self.to_bytes() == other.to_bytes() if isinstance(other, Accumulator) else NotImplemented

    @untraced
    def compute(
        self,
        *,
        prefix: str = "",
        zero_division: float = 0.0,
        keys: Iterable[str] | None = None,
        per_class: bool | Mapping[Any, Any] | Sequence[Any] = False,
    ) -> dict[str, float]:
        """The headline metrics, as a flat dict for loggers. `zero_division` stands in for 0/0.

        `keys` picks some, and only those are worked out. `per_class` adds keys such as `recall/LABEL`; a mapping or
        a sequence in its place gives the labels names.
        """
        values = {}
        for key, result in self._chosen(self._state(), keys, False if per_class is None else per_class):
            values[prefix + key] = result.value(zero_division)
        return values

    def _all_results(self) -> Results:
        return self._spec.results(self._state())

    def _chosen(self, state: Any, keys: Iterable[str] | None, per_class: Any) -> ResultItems:
        if keys is None:
            return self._spec.each_result(state, None, per_class)
        keys = dict.fromkeys([keys] if isinstance(keys, str) else keys).keys()
        if not all(isinstance(key, str) for key in keys):
            raise InputError(f'is {listed(list(keys))}, but keys of compute() are strings, such as "accuracy".', "key")
        results = self._spec.results(state, keys, per_class)
        if per_class is False and any("/" in key and key not in results for key in keys):  # of one class, perhaps
            results = self._spec.results(state, keys, True)
        for key in keys:
            if key not in results:
                known = list(self._spec.results(state, None, per_class))
                raise InputError(f"{key!r} is not a key of compute(). Choose from {listed(known, 30)}.")
        return [(key, results[key]) for key in keys]

    def _result_for(self, key: str) -> Result:
        return dict(self._chosen(self._state(), [key], False))[key]

    def higher_is_better(self, key: str) -> bool | None:
        """For a key of `compute()`. None where neither holds, or the metric does not say."""
        return {"higher": True, "lower": False}.get(self._result_for(key).better or "")

    def interval(self, key: str, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for a key of `compute()`, taking rows (in a Jackknife, units) as independent."""
        level, result = checked_level(level), self._result_for(key)
        if (found := result.interval_at(level)) is None:
            cause = f": that needs {result.interval_needs}" if result.interval_needs else ""
            fix = "Give it more units" if "unit" in self._spec.arguments else "Put it in a Jackknife for one"
            raise InputError(f"{key!r} has no sound interval from this state{cause}. {fix}.")
        if result.caveat and (caveat := result.caveat()):
            self._place[0].warn({f"interval of {key}": caveat_text(key, caveat)})
        return found

    # Saving

    def to_bytes(self) -> bytes:
        """Settings and state in a canonical form: the same rows always give the same bytes."""
        return saving.to_bytes(self._spec, self._state())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_bytes()` to a file, which is replaced whole or not at all."""
        write_file(path, self.to_bytes())

    def state_dict(self) -> dict[str, bytes]:
        return {_STATE_KEY: self.to_bytes()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> Self:
        """Replace the state with a saved one, whose settings must be the same."""
        if not isinstance(state_dict, Mapping) or _STATE_KEY not in state_dict:
            raise FormatError(f"This is not what state_dict() returns: it has no key {_STATE_KEY!r}.")
        saved = from_bytes(state_dict[_STATE_KEY])
        refuse_difference(self._spec.description, saved._spec.description)
        return self._replace(saved._state())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.to_bytes(), [type(self), *(leaf.kind for leaf in self._spec.leaves)])


def shell_of(model: Shell, **made: Any) -> Shell:
    """One with the same settings. Of the three things that are made on first use, it has those given."""
    own = vars(shell := object.__new__(type(model)))
    own |= vars(model)
    for name in ("_spec", "_place", "_views"):
        own.pop(name, None)
    own |= made
    return shell


def _unpickled(data: bytes, _classes: list[type]) -> Accumulator:
    """The classes travel along so that pickle imports those that users defined. Pickles name this function."""
    return from_bytes(data)


def rebuilt(description: Any) -> Accumulator:
    """An empty accumulator from its description. Only classes that are already imported can be named."""
    empty: Accumulator = saving.class_named(description["type"], Accumulator)._from_description(description["settings"])
    return empty


def from_bytes(data: bytes | bytearray | memoryview) -> Accumulator:
    """The accumulator that `to_bytes()` was called on."""
    with saving.opened(data) as (description, source):
        empty = rebuilt(description)
        return empty._of(saving.read_state(empty._spec, description, source))


def load(path: str | os.PathLike[str]) -> Accumulator:
    """The accumulator that `save(path)` was called on."""
    return from_bytes(read_file(path))
