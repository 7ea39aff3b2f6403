"""What a monitor needs of a database: a few operations on whole batches, which know none of its rules.

Times are microseconds since 1970. A *half* is a prediction or a label, and an *entry* holds the two of one id.
A *cell* is one group in one pane, and is stored as *pieces*: states, and rows that are not yet in a state.
"""

import errno
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, TypeVar

from ...errors import FormatError

VERSION = 2  # of the schema
PATIENCE = 60  # seconds to wait for other writers

Answer = TypeVar("Answer")
Columns = Sequence[Sequence[Any]]  # of integers, floats, strings and None
Fact = str | bytes
Count = tuple[float, float]  # a sum, and the greatest of some other numbers
StateTable = Literal["pieces", "score_pieces"]  # of joined rows, and of the scores of all predictions
StoredChunk = tuple[int, str, bool, bytes]  # pane, group, whether it is a state or rows, and the bytes


class Side(NamedTuple):
    name: str
    columns: tuple[str, ...]  # the first is None where an entry lacks this side

    @property
    def other(self) -> "Side":
        return LABELS if self == PREDICTIONS else PREDICTIONS


PREDICTIONS = Side("predictions", ("cell", "pred", "weight"))
LABELS = Side("labels", ("label_type", "label"))


class Entry(NamedTuple):
    id: Any
    logged: int  # when its later half was
    cell: Any = None
    pred: Any = None
    weight: Any = None
    label_type: Any = None
    label: Any = None

    def half(self, side: Side) -> tuple[Any, ...]:
        return self[2:5] if side == PREDICTIONS else self[5:]


class Partners(NamedTuple):
    """The halves that were waiting for some that were offered."""

    ids: Sequence[Any]
    logged: Sequence[int]
    columns: Columns


class Transaction(ABC):
    """Others may write at the same time. None waits for another in a circle as long as each changes entries first,
    then the fact "ledger", then names, and last of all counts."""

    now: int

    @abstractmethod
    def facts(self, *names: str) -> list[Any]:
        """None for those that are not set."""

    @abstractmethod
    def set_fact(self, name: str, value: Fact) -> None: ...

    @abstractmethod
    def swap_fact(self, name: str, old: Fact, new: Fact) -> bool:
        """Set a fact, unless it is no longer `old`."""

    @abstractmethod
    def offer(
        self, side: Side, ids: Sequence[Any], columns: Columns, now: int, cutoff: int
    ) -> tuple[Partners, Collection[Any]]:
        """Store halves of distinct ids, and hold their entries until the transaction ends.

        An entry that has this side already, or was logged before `cutoff`, is left as it is. Those ids come second.
        """

    @abstractmethod
    def entries(self, ids: Sequence[Any]) -> list[Entry]: ...

    @abstractmethod
    def replace_entries(self, entries: Sequence[Entry]) -> None:
        """They must be held."""

    @abstractmethod
    def unlabelled(self, start: float, stop: int, *, hold: int | None = None) -> list[Entry]:
        """Entries with no label, logged from `start` until `stop`. With `hold`, at most so many, which are held."""

    @abstractmethod
    def sweep(self, cutoff: int, visits: int, *, spare_unlabelled: bool) -> list[tuple[int, bool, bool]]:
        """Visit the next so many entries, going round, and delete those logged before `cutoff`.

        For each that was deleted: when it was logged, and whether it had a prediction and a label.
        """

    @abstractmethod
    def add_counts(self, counts: Mapping[tuple[str, int], Count]) -> None:
        """By name and key."""

    @abstractmethod
    def counts(self, names: Sequence[str], first: float, last: float) -> dict[str, dict[int, Count]]:
        """By name, those with keys from `first` to `last`, in order."""

    @abstractmethod
    def last_key(self, name: str, most: float) -> int | None:
        """The last key, up to `most`, whose sum is positive."""

    @abstractmethod
    def drop_counts(self, names: Sequence[str], before: int, *, only_zeros: bool = False) -> None: ...

    @abstractmethod
    def last_uses(self, kind: str, names: Sequence[Any]) -> dict[Any, int]:
        """Of those groups, panes or labels that are known, the last pane in which each is in use."""

    @abstractmethod
    def set_last_uses(self, kind: str, panes: Mapping[Any, int]) -> None: ...

    @abstractmethod
    def count_unused(self, kind: str, before: int) -> int: ...

    @abstractmethod
    def drop_unused(self, kind: str, before: int) -> None: ...

    @abstractmethod
    def append(self, shelf: StateTable, pieces: Sequence[StoredChunk]) -> None: ...

    @abstractmethod
    def pieces(self, shelf: StateTable, first: float, last: float) -> list[StoredChunk]:
        """Of the panes from `first` to `last`."""

    @abstractmethod
    def cell(self, shelf: StateTable, pane: int, group: str) -> list[StoredChunk]: ...

    @abstractmethod
    def take(self, shelf: StateTable, pane: int, group: str) -> list[StoredChunk]:
        """Delete a cell, and give its pieces."""

    @abstractmethod
    def sizes(self, shelf: StateTable, pane: int, group: str) -> tuple[int, int, int]:
        """Of a cell: the number of its pieces, the bytes of its rows, and the bytes of its states."""

    @abstractmethod
    def cells_before(self, shelf: StateTable, pane: int, most: int) -> list[tuple[int, str]]: ...

    @abstractmethod
    def claim_upkeep(self) -> bool:
        """Whether this is the one transaction that may now delete things. It never waits."""


class Store(ABC):
    """One connection, which threads take in turns. It opens on use, so it may be closed at any time."""

    address: tuple[Any, str | None]  # the path or the URL, and the name, that open it again
    place: str  # for messages, so with no password
    title: str  # for pages: a file's name without its folder

    def __init__(self, read_only: bool) -> None:
        self.read_only, self._lock = read_only, threading.RLock()
        with _REGISTRY_LOCK:
            _REGISTRY.add(self)

    @abstractmethod
    def open(self, if_new: Callable[[int], Mapping[str, Fact]] | None, *, defaults: bool) -> Any:
        """The fact "settings". A new monitor gets the facts `if_new(now)`, and any other is left as it is.

        `defaults` says that a new one will be asked for its `unlabelled` entries.
        """

    @abstractmethod
    def now(self) -> int: ...

    @abstractmethod
    def read(self, work: Callable[[Transaction], Answer]) -> Answer:
        """`work` sees one moment, and may be run more than once."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Transaction]:
        """All of it is stored, or none."""

    @abstractmethod
    def give_way(self) -> None:
        """Between the transactions of a long call, let other writers have a turn."""

    def check_writable(self) -> None:
        if self.read_only:
            raise PermissionError(errno.EACCES, "The monitor was opened read-only", self.place)

    @abstractmethod
    def close(self) -> None: ...

    def __del__(self) -> None:
        self.close()

    def damaged(self, cause: object) -> FormatError:
        return FormatError(f"{self.place} is damaged, or is not a monitor's file ({cause}). Restore it from a copy.")

    def check_version(self, version: int) -> None:
        if version > VERSION:
            raise FormatError(
                f"{self.place} has schema version {version}, and this streammetrics reads up to {VERSION}. "
                "Upgrade streammetrics."
            )


# Nothing may be open across a fork. Two processes cannot share a socket, and SQLite's record of its file locks is
# inherited, even by new connections in the child, though the locks are not.
_REGISTRY: "weakref.WeakSet[Store]" = weakref.WeakSet()
_REGISTRY_LOCK = threading.RLock()
_held: list[Store] = []


def _before_fork() -> None:
    _REGISTRY_LOCK.acquire()
    _held.extend(_REGISTRY)
    for store in _held:
        store._lock.acquire()
        store.close()


def _after_fork() -> None:
    while _held:
        _held.pop()._lock.release()
    _REGISTRY_LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
