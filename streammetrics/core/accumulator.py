"""The shell that users hold: a spec, and a state or a place in a shared one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from sys import modules
from types import FunctionType
from typing import Any, Literal, Self, TypeVar

from ..errors import InputError, MergeError
from ..gpu.compiling import constant, entry, is_compiling, is_traced, outside, specialized, untraced
from ..gpu.summary import Summary, recipe_for, summarize
from ..inputs.arguments import ABSENT
from ..state.format import read_file, write_file
from ..threads import cached
from . import saving, state_dicts
from .batches import Call
from .conflicts import Conflict, common_description, refuse_difference
from .plain_keys import with_plain_keys
from .result import Result, Results, caveat_text
from .runs import Runs
from .shared_state import SharedState
from .showing import Showable, checked_level
from .spec import Path, Spec
from .updating import check_and_add

Shell = TypeVar("Shell", bound="Accumulator")


class Accumulator(Showable, ABC):
    """Settings, and a state of integers that rows and other accumulators are added to."""

    _is_old = False  # whether it was loaded from format 1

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
    def _place(self) -> tuple[SharedState, Path]:
        """One that is only read never needs this, and has its state as `_given`."""
        own = vars(self)
        place = own.setdefault("_place", (SharedState(Runs(self._spec, own.get("_given", self._spec.empty))), ()))
        own.pop("_given", None)
        return place  # type: ignore[no-any-return]

    @cached
    def _views(self) -> dict[Any, "Accumulator"]:
        """The live members that were handed out, by their step in a path."""
        return {}

    def _state(self) -> Any:
        given = (own := self.__dict__).get("_given")
        if "_place" not in own:
            return given or self._spec.empty
        shared, path = self._place
        return shared.runs().state(path)

    def _runs(self) -> Sequence[Any]:
        """Return states that add up to this one's, for a read that needs only a little of each."""
        if "_place" not in self.__dict__:
            return [self._state()]
        shared, path = self._place
        return shared.runs().at(path)[1] if path else shared.runs().states

    def _state_for_results(self) -> Any:
        return (len(runs := self._runs()) > 1 and self._spec.narrowed(runs)) or self._state()

    def _with_state(self, state: Any) -> Self:
        """Return a new accumulator with these settings and that state."""
        return shell_of(self, _spec=self._spec, _given=state)

    def _template_at(self, step: Any) -> "Accumulator":
        """Return an empty accumulator like a container's member."""
        raise KeyError(step)

    def _view(self, step: Any) -> Any:
        (shared, path), template = self._place, self._template_at(step)
        if step not in self._views:
            self._views.setdefault(step, shell_of(template, _spec=template._spec, _place=(shared, (*path, step))))
        return self._views[step]

    def _move_to(self, shared: SharedState, path: Path) -> None:
        self.__dict__["_place"] = shared, path
        for step, view in list(self._views.items()):
            view._move_to(shared, (*path, step))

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
        """Add a batch, one row given as scalars, or a summary. If anything in it is refused, nothing is added.

        With `non_blocking`, this does not wait for a GPU. A batch that is refused then raises from a later call.
        """
        # The middle test is is_traced()'s own, which saves a small update the call.
        if "torch._dynamo" in modules and modules["torch"].compiler.is_dynamo_compiling() and is_traced():
            outside(Accumulator.update, self, y_true, y_pred, sample_weight, non_blocking=non_blocking, **more)
            return self
        shared, path = self._place
        held = (journal := shared.journal)[0]
        if record := held.active_buffer.take(path, y_true, y_pred, sample_weight, more):
            held.budget -= record[1]
            # What SharedState.wait would do, at half the cost for an event. Should another thread come between these
            # two lines, the record still counts, and at worst is refused by a later read.
            if held.budget >= 0.0:
                journal += record
                return self
            if shared.wait(record):
                return self
        check_and_add(shared, path, self._spec, Call(y_true, y_pred, sample_weight, more), non_blocking=non_blocking)
        return self

    def summarize(self, y_true: Any = ABSENT, y_pred: Any = ABSENT, sample_weight: Any = None, **more: Any) -> Summary:
        """Reduce a batch to a pytree of a few numbers a row, for `update` to check and add later.

        It changes nothing and waits for nothing, so it can be part of a step that JAX or torch compiles.
        """
        given = {"y_true": y_true, "y_pred": y_pred, **more}
        given = {name: value for name, value in given.items() if value is not ABSENT}
        if sample_weight is not None:
            given["sample_weight"] = sample_weight
        if not is_compiling():
            return summarize(given, partial(recipe_for, self._spec.leaves))
        # The compiled code then depends on the settings, and serves every accumulator that has them.
        model: Any = self
        while hasattr(model, "_template"):  # a container's own settings have no bearing on a summary
            model = model._template
        settings = model._settings if hasattr(model, "_settings") else model._spec.description["settings"]
        return summarize(given, lambda *shapes: _recipe_by_settings(type(model), specialized(settings), *shapes))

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

        call = Call(y_true, y_pred, sample_weight, more)
        return dict(check_and_add(*self._place, self._spec, call, read=partial(_values, self._spec, keys=keys)))

    # Merging and copying

    def merge(self, *others: "Accumulator") -> Self:
        """Add other accumulators of the same type and settings, in place."""
        for other in others:
            if not isinstance(other, Accumulator):
                hint = " Unpack it: merge(*shards)." if isinstance(other, list | tuple) else ""
                raise MergeError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.{hint}")
        shared, path = self._place
        try:
            if all(other._spec is self._spec or other._spec.description == self._spec.description for other in others):
                shared.add(path, [state for other in others for state in other._runs()])
            else:
                self._merge_unlike(others)
        except Conflict as conflict:
            raise MergeError(f"Cannot merge: {conflict}") from None
        return self

    def _merge_unlike(self, others: Sequence["Accumulator"], *, replace: bool = False) -> None:
        """Merge accumulators whose settings differ.

        Some settings give way to others, as a Jackknife's buckets do. This accumulator then takes those on.
        """
        description, one_is_old = self._spec.description, any(one._is_old for one in (self, *others))
        for other in others:
            description = common_description(description, other._spec.description, one_is_old=one_is_old)
        model, (shared, path), states = rebuilt(description), self._place, [other._state() for other in others]
        if path:  # a live member must stay like its container's template
            refuse_difference(self._spec.description, description)
            model = self
        spec = model._spec
        with shared._lock:
            if replace:
                self._replace(spec.add([spec.empty, *states]), spec)
            elif path:
                shared.add(path, [spec.add([spec.empty, *states])])
            else:
                shared.convert(lambda runs: Runs(spec, spec.add([spec.empty, *runs.states, *states])))
            self._take_settings(model)

    def _take_settings(self, model: "Accumulator") -> None:
        vars(self).update(vars(shell_of(model, _spec=model._spec)))
        for step, view in self._views.items():
            view._take_settings(self._template_at(step))

    def __iadd__(self, other: "Accumulator") -> Self:
        return self.merge(other)

    def __add__(self, other: "Accumulator") -> Self:
        return self.copy().merge(other) if isinstance(other, Accumulator) else NotImplemented

    def __radd__(self, zero: Literal[0]) -> Self:
        return self.copy() if type(zero) is int and zero == 0 else NotImplemented  # where sum() starts

    def empty(self) -> Self:
        """Return a new accumulator with the same settings and no rows."""
        return shell_of(self, _spec=self._spec)

    def copy(self) -> Self:
        if len(states := self._runs()) == 1:
            return self._with_state(states[0])
        shared, path = self._place  # shared, so that the first read of either adds them up for both
        runs = shared.runs()
        return shell_of(
            self, _spec=self._spec, _place=(SharedState(Runs(self._spec, *runs.at(path)[1]) if path else runs), ())
        )

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    @untraced
    def reset(self) -> Self:
        """Forget all rows, and keep the settings."""
        return self._replace(self._spec.empty)

    def _replace(self, state: Any, spec: Spec | None = None) -> Self:
        shared, path = self._place
        with shared._lock:
            self._release_views()
            try:
                shared.replace(path, spec or self._spec, state)
            except Conflict as conflict:
                raise MergeError(f"The state does not fit its container: {conflict}") from None
        return self

    # Reading

    @property
    def count(self) -> int:
        """The number of rows added."""
        return int(self._state().count if self._spec.can_expire else sum([run.count for run in self._runs()]))

    @property
    def omitted(self) -> int:
        """The number of rows dropped by `nan_policy="omit"`."""
        return int(self._state().omitted if self._spec.can_expire else sum([run.omitted for run in self._runs()]))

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
        plain_keys: bool = False,
    ) -> dict[str, float]:
        """Return the headline metrics, as a flat dict for loggers. `zero_division` stands in for 0/0.

        `keys` picks some, and only those are worked out. `per_class` adds keys such as `recall/LABEL`; a mapping or
        a sequence in its place gives the labels names. `plain_keys` spells keys as MLflow takes them: `accuracy_at_5`.
        """
        values = _values(
            self._spec, self._state_for_results(), keys, False if per_class is None else per_class, zero_division
        )
        values = {prefix + key: value for key, value in values.items()} if prefix else values
        return with_plain_keys(values) if plain_keys else values

    def _all_results(self) -> Results:
        return self._spec.results(self._state_for_results())

    def _result_for(self, key: str) -> Result:
        return self._spec.chosen(self._state_for_results(), [key])[key]

    def higher_is_better(self, key: str) -> bool | None:
        """Whether a higher value of a key of `compute()` is better.

        None where neither is, or the metric does not say.
        """
        return {"higher": True, "lower": False}.get(self._result_for(key).better or "")

    def interval(self, key: str, level: float = 0.95) -> tuple[float, float]:
        """Return a confidence interval for a key of `compute()`, taking rows (in a Jackknife, units) as independent."""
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
        """Return `to_bytes()` in a dict. Among several ranks, it also says whose rows these are."""
        return state_dicts.to_state_dict(self.to_bytes(), self._state())

    def load_state_dict(self, state_dict: Mapping[str, Any], *, strict: bool = True) -> Self:
        """Replace the state with a saved one, whose settings must be the same.

        If `strict`, what another of several ranks saved is refused, since rows would be lost or counted twice.
        """
        saved = from_bytes(state_dicts.saved_bytes(state_dict, strict))
        if self._spec.description == saved._spec.description:
            return self._replace(saved._state())
        self._merge_unlike([saved], replace=True)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.to_bytes(), [type(self), *(leaf.kind for leaf in self._spec.leaves)])


def _values(
    spec: Spec, state: Any, keys: Iterable[str] | None, per_class: Any = False, zero_division: float = 0.0
) -> dict[str, float]:
    if keys is None:
        return spec.values(state, per_class, zero_division)
    return {key: result.value(zero_division) for key, result in spec.chosen(state, keys, per_class).items()}


@constant
def _recipe_by_settings(kind: type[Accumulator], settings: dict[str, Any], *shapes: Any) -> Any:
    return recipe_for(kind._from_description(settings)._spec.leaves, *shapes)


def shell_of(model: Shell, **made: Any) -> Shell:
    """Return an accumulator with the same settings. Of its spec, state and members, it has those given."""
    own = vars(shell := object.__new__(type(model)))
    own |= vars(model)
    for name in ("_spec", "_given", "_place", "_views"):
        own.pop(name, None)
    own |= made
    return shell


def _unpickled(data: bytes, _classes: list[type]) -> Accumulator:
    """Load a pickled accumulator.

    The classes travel along so that pickle imports those that users defined. Pickles name this function.
    """
    return from_bytes(data)


def rebuilt(description: Any) -> Accumulator:
    """Return an empty accumulator from its description. Only classes that are already imported can be named."""
    empty: Accumulator = saving.class_named(description["type"], Accumulator)._from_description(description["settings"])
    return empty


def from_bytes(data: bytes | bytearray | memoryview) -> Accumulator:
    """Return the accumulator that `to_bytes()` was called on."""
    with saving.opened(data) as (description, source):
        empty = rebuilt(description)
        state = saving.read_state(empty._spec, description, source)
        return shell_of(empty, _spec=empty._spec, _given=state, _is_old=source.version == 1)


def load(path: str | os.PathLike[str]) -> Accumulator:
    """Return the accumulator that `save(path)` was called on."""
    return from_bytes(read_file(path))
