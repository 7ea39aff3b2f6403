"""A spec is the immutable half of an accumulator: its settings, and pure functions of batches and states."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import InputError
from ..inputs.batch import Batch, Rows, Schema
from ..inputs.roles import Role, Safe
from ..inputs.settings import InputOptions, listed
from ..state.format import Reader, Writer
from ..state.segments import Array, Targets
from .result import ResultItems, Results

Path = tuple[Any, ...]  # from a container to a member: a position or a key for each step


class State(Protocol):
    """An immutable value that holds any number of cells. That of a lone accumulator has one.

    A cell is one combination of group, pane and bucket. Each kind of spec has a state of its own, and all have these.
    """

    @property
    def counts(self) -> Array:
        """The rows in each cell."""

    @property
    def count(self) -> int: ...
    @property
    def omitted(self) -> int: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def schemas(self) -> tuple[Schema, ...]:
        """Each must agree with its counterpart in any state that is added."""

    @property
    def nbytes(self) -> int: ...
    @property
    def usage(self) -> float:
        """The largest share of any stated limit that it takes up. That of a sum is at most the sum of these."""


class Leaf(NamedTuple):
    """What a metric declares of its input."""

    kind: type
    settings: Mapping[str, Any]
    reading: InputOptions
    roles: Mapping[str, Role | None]  # by argument
    # What it reads of scores, so that a GPU can keep the rest. Of class scores: "top", "rank", "loss", "calibration",
    # "rank_counts". Of yes-or-no labels, "outcomes", and of graded queries, "top_documents". None is every score.
    needs: frozenset[str] | None
    reads_loss: bool  # so that the scan of class scores checks probabilities and sums them
    prepare: Callable[[Batch], Rows]
    takes_many_cells: bool = False  # whether its hooks do, and so all cells have the same keys
    most_buckets: int = 1024  # that a Jackknife keeps for it
    takes_counts: bool = False  # whether a device's counts can stand for its rows
    # For rows like these, the least and the most that a thread should take at a time. None if it declares no roles.
    shard_rows: Callable[[Rows], tuple[int, int]] | None = None


class Spec(ABC):
    description: dict[str, Any]  # the type and the settings, as JSON
    arguments: frozenset[str]  # what `update` takes, besides sample_weight
    leaves: tuple[Leaf, ...]  # one for each metric inside
    empty: Any
    usage_per_row: float  # the most that one row adds to a state's `usage`
    ignore: Any = None  # that a Collection applies to all its members
    depth = 0  # of containers
    can_expire = False  # whether a sum of states may count fewer rows than they do

    @abstractmethod
    def prepare(self, batch: Batch) -> list[Rows]:
        """Check the batch, and reduce it to rows for each leaf."""

    @abstractmethod
    def tally(self, rows: Sequence[Rows], size: int = 1) -> Any:
        """Return the state of these rows, in `size` cells. Only a limit can refuse them, with a Conflict."""

    @abstractmethod
    def add(self, states: Sequence[Any], targets: Targets = None, size: int = 1) -> Any:
        """Return a state of `size` cells, each the sum of the cells that target it, or raise a Conflict.

        With no `targets`, each state has one cell.
        """

    @abstractmethod
    def take(self, state: Any, cells: Array) -> Any:
        """Return a state of just these cells, which may repeat."""

    @abstractmethod
    def with_omitted(self, state: Any, omitted: Array) -> Any:
        """Return the state with so many more omitted rows, by cell and leaf."""

    @abstractmethod
    def write(self, state: Any, out: Writer) -> None: ...

    @abstractmethod
    def read(self, source: Reader, size: int = 1) -> Any: ...

    @abstractmethod
    def each_result(self, state: Any, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        """Give the results, each for all cells at once. If `keys` are given, others may be left out."""

    @abstractmethod
    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        """Give, for each use of an argument, what cannot be refused in a batch like the one that gave `rows`."""

    def cell(self, state: Any, at: int) -> Any:
        """Return the state of one cell."""
        return state if len(state.counts) == 1 else self.take(state, np.array([at]))

    def results(self, state: Any, keys: Collection[str] | None = None, per_class: Any = False) -> Results:
        return dict(self.each_result(state, keys, per_class))

    def values(self, state: Any, per_class: Any, zero_division: float) -> dict[str, float]:
        """Return `compute()` of a state of one cell."""
        return {key: result.value(zero_division) for key, result in self.each_result(state, None, per_class)}

    def chosen(self, state: Any, keys: Iterable[str], per_class: Any = False) -> Results:
        """Return the results for just these keys, and refuse one that is unknown."""
        keys = dict.fromkeys([keys] if isinstance(keys, str) else keys).keys()
        if not all(isinstance(key, str) for key in keys):
            raise InputError(f'is {listed(list(keys))}, but keys of compute() are strings, such as "accuracy".', "key")
        results = self.results(state, keys, per_class)
        if per_class is False and any("/" in key and key not in results for key in keys):  # of one class, perhaps
            results = self.results(state, keys, True)
        for key in keys:
            if key not in results:
                known = list(self.values(self.add([state], [np.zeros_like(state.counts)]), per_class, 0.0))
                raise InputError(f"{key!r} is not a key of compute(). Choose from {listed(known, 30)}.")
        return {key: results[key] for key in keys}

    def tally_at_once(self, batch: Batch) -> Any:
        """Return the batch's state, where one pass can both check and count it. Otherwise None."""
        return None

    def rows_seen(self, state: Any) -> Array:
        """Return for each cell the count, and the rows that have expired."""
        return np.asarray(state.counts)

    def rows_read(self, state: Any) -> Array:
        """Return for each cell the rows that its results are of. Those of a window are fewer than its count."""
        return np.asarray(state.counts)

    def narrowed(self, runs: Sequence[Any]) -> Any:
        """Return a state with the results of the sum of these, if one costs less than that sum. Otherwise None."""
        return None

    def walk(self, state: Any) -> Iterator[tuple["Spec", Any]]:
        """Give this spec and all inside it, each with its state."""
        yield self, state

    def member(self, state: Any, step: Any) -> tuple["Spec", Any]:
        """Return the spec and the state of a container's member."""
        raise KeyError(step)

    def with_member(self, state: Any, step: Any, member: Any) -> Any:
        """Return a copy of a container's state with one member's state replaced."""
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
