"""A spec is the immutable half of an accumulator: its settings, and pure functions of batches and states."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ..inputs.batch import Batch, Form, Rows
from ..inputs.roles import Role, Safe
from ..inputs.settings import Reading
from ..state.format import Reader, Writer
from .result import ResultItems, Results

Path = tuple[Any, ...]  # from a container to a member: a position or a key for each step


class State(Protocol):
    """An immutable value. Each kind of spec has its own, and all have these."""

    @property
    def count(self) -> int: ...
    @property
    def omitted(self) -> int: ...
    @property
    def form(self) -> Form: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def room(self) -> int:
        """So many more rows cannot take it past a limit."""


class Leaf(NamedTuple):
    """What a metric declares of its input."""

    kind: type
    settings: Mapping[str, Any]
    reading: Reading
    roles: Mapping[str, Role | None]  # by argument
    # What it reads of scores, so that a GPU can keep the rest. Of class scores: "top", "rank", "loss", "calibration",
    # "standing". Of yes-or-no labels, "outcomes", and of graded queries, "heads". None is every score.
    needs: frozenset[str] | None
    reads_loss: bool  # so that the scan of class scores checks probabilities and sums them
    prepare: Callable[[Batch], Rows]
    takes_counts: bool = False  # whether a device's counts can stand for its rows
    # For rows like these, the least and the most that a thread should take at a time. None if it declares no roles.
    shard_rows: Callable[[Rows], tuple[int, int]] | None = None


class Spec(ABC):
    description: dict[str, Any]  # the type and the settings, as JSON
    arguments: frozenset[str]  # what `update` takes, besides sample_weight
    leaves: tuple[Leaf, ...]  # one for each metric inside
    empty: Any
    depth = 0  # of containers

    @abstractmethod
    def prepare(self, batch: Batch) -> list[Rows]:
        """Check the batch, and reduce it to rows for each leaf."""

    @abstractmethod
    def tally(self, rows: Sequence[Rows]) -> Any:
        """The state of just these rows. Only a limit can refuse them, with a Conflict."""

    @abstractmethod
    def add(self, states: Sequence[Any]) -> Any:
        """The sum of one or more states, or a Conflict. Its cost follows the size of all but the first."""

    @abstractmethod
    def write(self, state: Any, out: Writer) -> None: ...

    @abstractmethod
    def read(self, source: Reader) -> Any: ...

    @abstractmethod
    def each_result(self, state: Any, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        """In turn, so that those of many groups need not all be held. If `keys` are given, others may be left out."""

    @abstractmethod
    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        """For each use of an argument, what cannot be refused in a batch like the one that gave `rows`."""

    def results(self, state: Any, keys: Collection[str] | None = None, per_class: Any = False) -> Results:
        return dict(self.each_result(state, keys, per_class))

    def keys(self) -> list[str]:
        """Those that it has with no rows."""
        return [*self.results(self.empty)]

    def tally_at_once(self, batch: Batch) -> Any:
        """The batch's state, where one pass can both check and count it. Otherwise None."""
        return None

    def rows_seen(self, state: Any) -> int:
        """The count, and the rows that have expired."""
        return int(state.count)

    def member(self, state: Any, step: Any) -> tuple["Spec", Any]:
        """Of a container, a member's spec and state."""
        raise KeyError(step)

    def with_member(self, state: Any, step: Any, member: Any) -> Any:
        """Of a container, the state in which one member has another."""
        raise KeyError(step)

    def at(self, state: Any, path: Path) -> tuple["Spec", Any]:
        spec = self
        for step in path:
            spec, state = spec.member(state, step)
        return spec, state

    def with_at(self, state: Any, path: Path, new: Any) -> Any:
        if not path:
            return new
        spec, member = self.member(state, path[0])
        return self.with_member(state, path[0], spec.with_at(member, path[1:], new))


def described(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": type_name(kind), "settings": settings}


def type_name(kind: type) -> str:
    # A spawned worker knows the main module by another name.
    module = "__main__" if kind.__module__ == "__mp_main__" else kind.__module__
    return kind.__name__ if module.startswith("streammetrics.") else f"{module}.{kind.__name__}"
