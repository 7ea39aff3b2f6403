"""What every accumulator shares: updating, merging, copying, comparing and saving, each written once.

An update makes a state of its own and merges it, so there is one way in which a state can change: plan every
change, which may refuse, then commit them all, which cannot.
"""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, Literal, Self

from ..errors import FormatError, InputError, MergeError
from ..inputs import device
from ..inputs.arguments import ABSENT, named_arguments
from ..inputs.batch import Batch, Form, Rows
from ..inputs.settings import listed
from ..inputs.stash import Stash
from ..state.format import Reader, Writer, check, read_file, write_file
from ..threads import LOCK
from .conflicts import Conflict, as_text, refuse_difference
from .showing import Showable, checked_level

if TYPE_CHECKING:
    from .metric import Metric

Commits = list[Callable[[], object]]
Route = tuple[Any, ...]  # a key for each container on the way in

_STATE_KEY = "streammetrics"


class Accumulator(Showable, ABC):
    """Settings, and a state of integers that rows and other accumulators are added to."""

    _arguments = frozenset({"y_true", "y_pred"})  # what `update` takes, besides sample_weight
    _need_loss: frozenset[str] = frozenset()
    _stash: Stash | None = None
    _owner: "Accumulator | None" = None  # a collection whose stash holds rows for this member

    # What each kind supplies. A state is an immutable value, of a type that the kind chooses.

    @abstractmethod
    def _leaves(self) -> Iterator["Metric"]: ...

    @abstractmethod
    def _described(self) -> dict[str, Any]:
        """The settings, as JSON."""

    @classmethod
    @abstractmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self: ...

    @abstractmethod
    def _read(self, batch: Batch) -> list[Rows]:
        """Check the batch, and reduce it to rows for each leaf."""

    @abstractmethod
    def _split(self, rows: Iterator[Rows]) -> dict[Route, Any]:
        """Take the rows of this one's leaves, and give the state that they make under each route."""

    @abstractmethod
    def _blank(self, omitted: Iterator[int]) -> Any:
        """A state with no rows, taking a number of omitted ones for each leaf."""

    @abstractmethod
    def _plan(self, states: Sequence[Any], commits: Commits) -> None:
        """Append what adding `states` would do, or raise Conflict."""

    @abstractmethod
    def _current(self) -> Any:
        """The state. The caller holds the lock."""

    @abstractmethod
    def _restore(self, state: Any) -> None: ...

    @abstractmethod
    def _summary(self, state: Any) -> tuple[int, int, Form]:
        """A state's count, omitted rows and form."""

    @abstractmethod
    def _write(self, state: Any, out: Writer) -> None: ...

    @abstractmethod
    def _parse(self, source: Reader) -> Any: ...

    # Updating

    def update(self, y_true: Any = ABSENT, y_pred: Any = ABSENT, sample_weight: Any = None, **more: Any) -> Self:
        """Add a batch, or one row given as scalars. If anything in it is refused, nothing is added."""
        plain = sample_weight is None and not more
        if plain and self._stash is not None:
            with LOCK:
                if self._stash is not None and self._stash.take(y_true, y_pred):
                    return self
        self._add_rows(self._read(self._batch(y_true, y_pred, sample_weight, more)))
        if plain and (stash := self._stash_for(y_true, y_pred)):
            with LOCK:
                self._open(stash)
        return self

    @property
    def _keywords(self) -> frozenset[str]:
        return self._arguments - {"y_true", "y_pred"}

    def _batch(self, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> Batch:
        given = named_arguments(type(self).__name__, self._arguments, y_true, y_pred, sample_weight, more)
        batch = Batch(given, self._need_loss)
        if "torch" in sys.modules and device.remote_arguments(given):
            readers = (leaf for leaf in self._leaves() if "y_pred" in leaf._arguments)
            device.bring_to_host(batch, ((leaf._reading, leaf._reductions) for leaf in readers))
        return batch

    def _states_of(self, rows: list[Rows]) -> list[Any]:
        states = list(self._split(iter(rows)).values())
        if any(part.omitted for part in rows):
            states.append(self._blank(part.omitted for part in rows))
        return states

    def _add_rows(self, rows: list[Rows]) -> None:
        self._add_batch(self._states_of(rows))

    def _add_batch(self, states: Sequence[Any]) -> None:
        try:
            self._add(states)
        except Conflict as conflict:
            raise InputError(f"The batch cannot be added to this accumulator: {conflict}") from None

    def _add(self, states: Sequence[Any]) -> None:
        commits: Commits = []
        with LOCK:
            self._settle()
            self._plan(states, commits)
            for commit in commits:
                commit()

    def _stash_for(self, y_true: Any, y_pred: Any) -> Stash | None:
        """A stash for more batches like the one just added, if no leaf could refuse them."""
        if self._owner is not None or self._arguments - {"group_sizes"} != Accumulator._arguments:
            return None
        leaves = list(self._leaves())
        probabilities = any(leaf._need_loss and not leaf._reading.from_logits for leaf in leaves)
        return Stash.for_batches_like(y_true, y_pred, probabilities)

    def _open(self, stash: Stash) -> None:
        if self._stash is None and all(leaf._may_stash(stash.classes) for leaf in self._leaves()):
            self._stash = stash

    def _settle(self) -> None:
        """Add any rows that were set aside. The caller holds the lock."""
        if self._owner is not None:
            self._owner._settle()
        if (stash := self._stash) is not None:
            self._stash = None
            truth, scores = stash.contents()
            if len(truth):
                try:
                    self._add_rows(self._read(self._batch(truth, scores, None, {})))
                except (KeyboardInterrupt, MemoryError):
                    self._stash = stash
                    raise

    def _catch_up(self) -> None:
        """Before a read: add whatever is not in the state yet. The caller holds the lock."""
        self._settle()

    def _snapshot(self) -> Any:
        with LOCK:
            self._catch_up()
            return self._current()

    # Merging and copying

    def merge(self, *others: "Accumulator") -> Self:
        """Add other accumulators of the same type and settings, in place."""
        mine = self._description()
        for other in others:
            if not isinstance(other, Accumulator):
                hint = " Unpack it: merge(*shards)." if isinstance(other, list | tuple) else ""
                raise MergeError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.{hint}")
            refuse_difference(mine, other._description())
        try:
            self._add([other._snapshot() for other in others])
        except Conflict as conflict:
            raise MergeError(f"Cannot merge: {conflict}") from None
        return self

    def __iadd__(self, other: "Accumulator") -> Self:
        return self.merge(other)

    def __add__(self, other: "Accumulator") -> Self:
        return self.copy().merge(other) if isinstance(other, Accumulator) else NotImplemented

    def __radd__(self, zero: Literal[0]) -> Self:
        return self.copy() if type(zero) is int and zero == 0 else NotImplemented  # where sum() starts

    def _twin(self) -> Self:
        """The same settings, with no member in common. Its state is yet to be restored."""
        twin = object.__new__(type(self))
        twin.__dict__ |= self.__dict__
        twin._stash = twin._owner = None
        return twin

    def _holding(self, state: Any) -> Self:
        twin = self._twin()
        twin._restore(state)
        return twin

    def empty(self) -> Self:
        """A new accumulator with the same settings and no rows."""
        return self._holding(self._blank(repeat(0)))

    def copy(self) -> Self:
        return self._holding(self._snapshot())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    def reset(self) -> Self:
        """Forget all rows, and keep the settings."""
        return self._replace(self._blank(repeat(0)))

    def _replace(self, state: Any) -> Self:
        with LOCK:
            self._stash = None
            self._settle()
            self._restore(state)
        return self

    @property
    def count(self) -> int:
        """The number of rows added."""
        return self._counts()[0]

    @property
    def omitted(self) -> int:
        """The number of rows dropped by `nan_policy="omit"`."""
        return self._counts()[1]

    def _counts(self) -> tuple[int, int]:
        return self._summary(self._snapshot())[:2]

    def __eq__(self, other: object) -> bool:
        return self.to_bytes() == other.to_bytes() if isinstance(other, Accumulator) else NotImplemented

    # Reading

    @abstractmethod
    def _compute(self, zero_division: float) -> dict[str, float]: ...

    def _interval(self, key: str, level: float) -> tuple[float, float] | None:
        """None where there is no sound interval."""
        return None

    def compute(self, *, prefix: str = "", zero_division: float = 0.0) -> dict[str, float]:
        """Every headline metric, as a flat dict for loggers. `zero_division` stands in for 0/0."""
        # A copy, so that all values are of the same rows whatever other threads do.
        return {prefix + key: float(value) for key, value in self.copy()._compute(zero_division).items()}

    def interval(self, key: str, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for a key of `compute()`, taking rows as independent."""
        if (found := self.copy()._interval(key, checked_level(level))) is not None:
            return float(found[0]), float(found[1])
        if key not in (keys := list(self.compute())):
            raise InputError(f"{key!r} is not a key of compute(). Choose from {listed(keys, 30)}.")
        cause = ": that needs two classes and equal weights" * key.endswith("roc_auc")
        raise InputError(f"{key!r} has no sound interval from this state{cause}. Bootstrap the raw rows for one.")

    # Saving

    def _description(self) -> dict[str, Any]:
        return {"type": type_name(type(self)), "settings": self._described()}

    def to_bytes(self) -> bytes:
        """Settings and state in a canonical form: the same rows always give the same bytes."""
        out = Writer()
        out.json(self._description())
        self._write(self._snapshot(), out)
        return out.sealed()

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
        refuse_difference(self._description(), saved._description())
        return self._replace(saved._snapshot())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.to_bytes(), [type(self), *map(type, self._leaves())])


def _unpickled(data: bytes, _classes: list[type]) -> Accumulator:
    """The classes travel along so that pickle imports those that users defined. Pickles name this function."""
    return from_bytes(data)


def type_name(kind: type) -> str:
    # A spawned worker knows the main module by another name.
    module = "__main__" if kind.__module__ == "__mp_main__" else kind.__module__
    return kind.__name__ if module.startswith("streammetrics.") else f"{module}.{kind.__name__}"


def _subclasses(kind: type[Accumulator]) -> Iterator[type[Accumulator]]:
    for subclass in reversed(kind.__subclasses__()):  # the latest first, as when a notebook redefines one
        yield subclass
        yield from _subclasses(subclass)


def rebuilt(description: Any) -> Accumulator:
    """An empty accumulator from its description. Only classes that are already imported can be named."""
    name = description["type"]
    kind = next((kind for kind in _subclasses(Accumulator) if type_name(kind) == name), None)  # type: ignore[type-abstract]
    if kind is None:
        raise FormatError(f"The saved state is of the unknown type {name!r}. Import its class, or upgrade.")
    return kind._from_description(description["settings"])


def from_bytes(data: bytes | bytearray | memoryview) -> Accumulator:
    """The accumulator that `to_bytes()` was called on."""
    source = Reader(data)
    description = source.json()
    try:
        accumulator = rebuilt(description)
        check(as_text(accumulator._description()) == as_text(description), "settings")
        accumulator._restore(accumulator._parse(source))
    except FormatError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, Conflict) as error:
        raise FormatError(f"The saved state is damaged, or from a later version: {error}") from None
    source.finish()
    return accumulator


def load(path: str | os.PathLike[str]) -> Accumulator:
    """The accumulator that `save(path)` was called on."""
    return from_bytes(read_file(path))
