"""What a monitor needs of a database: a few operations on whole batches, which know none of its rules.

Times are microseconds since 1970. A *half* is a prediction or a label, and an *entry* holds the two of one id.
A *block* is a run of panes with all their groups, and is stored under its first pane as *pieces*: states, and rows
that are not yet in a state. A *shelf* has the blocks of one model and one kind of data.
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

VERSION = 3  # of the schema
DEFAULT_MODEL = "default"
PATIENCE = 60  # seconds to wait for other writers

Answer = TypeVar("Answer")
Columns = Sequence[Sequence[Any]]  # of integers, floats, strings and None
Fact = str | bytes
Count = tuple[float, float]  # a sum, and the greatest of some other numbers
StateTable = Literal["pieces", "score_pieces"]
# The first two are states of a Window: of joined rows, and of the scores of all predictions. The rest are GroupCounts.
Kind = Literal["rows", "scores", "traffic", "activity", "delays"]
StoredChunk = tuple[int, str, bool, bytes]  # block, the shelf's tag, whether it is a state or rows, and the bytes
TAG_START = "~"  # which sorts after any JSON


def is_of_one_cell(tag: str) -> bool:
    """Up to schema 2 a piece was of one pane and one group, whose JSON stood in place of the tag."""
    return not tag.startswith(TAG_START)


class Shelf(NamedTuple):
    model: str
    kind: Kind

    @property
    def table(self) -> StateTable:
        return "score_pieces" if self.kind == "scores" else "pieces"

    @property
    def tag(self) -> str:
        return f"{TAG_START}{self.kind} {self.model}"

    @property
    def has_old_pieces(self) -> bool:
        """Whether the pieces of single cells in its table are its own."""
        return self.model == DEFAULT_MODEL and self.kind in ("rows", "scores")


class PieceSize(NamedTuple):
    number: int
    tag: str
    is_state: bool
    size: int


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
    def savepoint(self) -> Callable[[], Any]:
        """Return a function that undoes all that is done after this call."""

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
    def insert_entries(self, entries: Sequence[Entry]) -> None: ...

    @abstractmethod
    def delete_entries(self, ids: Sequence[Any]) -> None: ...

    @abstractmethod
    def entries_after(self, last: Any, most: int, *, only_odd_ids: bool = False) -> list[Entry]:
        """Return the next entries after the id `last`, or the first ones for None.

        With `only_odd_ids`, those whose ids surely have their one spelling may be left out.
        """

    @abstractmethod
    def entries_by_cell(self) -> list[tuple[str, int, int]]:
        """Return each cell's text, with the number of its entries and of those that have a label."""

    @abstractmethod
    def upgrade_tables(self) -> None:
        """Give the tables of schema 2 the present schema, and keep other writers out until the transaction ends."""

    @abstractmethod
    def unlabelled(self, start: float, stop: int, *, hold: int | None = None) -> list[Entry]:
        """Entries with no label, logged from `start` until `stop`. With `hold`, at most so many, which are held."""

    @abstractmethod
    def sweep(self, cutoff: int, visits: int, *, spare_unlabelled: bool) -> list[tuple[int, str | None, bool]]:
        """Visit the next so many entries, going round, and delete those logged before `cutoff`.

        For each that was deleted: when it was logged, its cell, and whether it had a label.
        """

    @abstractmethod
    def add_counts(self, counts: Mapping[tuple[str, int], Count]) -> None:
        """By name and key."""

    @abstractmethod
    def counts(self, names: Sequence[str], first: float, last: float) -> dict[str, dict[int, Count]]:
        """By name, those with keys from `first` to `last`, in order."""

    @abstractmethod
    def last_key(self, name: str, most: float) -> int | None:
        """Return the last key, up to `most`, whose sum is positive."""

    @abstractmethod
    def drop_counts(self, names: Sequence[str], before: int, *, only_zeros: bool = False) -> None: ...

    @abstractmethod
    def last_uses(self, kind: str, names: Sequence[Any]) -> dict[Any, int]:
        """Of those groups or labels that are known, the last pane in which each is in use."""

    @abstractmethod
    def all_uses(self, kind: str) -> dict[Any, int]: ...

    @abstractmethod
    def set_last_uses(self, kind: str, panes: Mapping[Any, int]) -> None: ...

    @abstractmethod
    def count_unused(self, kind: str, before: int) -> int: ...

    @abstractmethod
    def drop_unused(self, kind: str, before: int) -> None: ...

    @abstractmethod
    def append(self, table: StateTable, pieces: Sequence[StoredChunk]) -> None: ...

    @abstractmethod
    def pieces(self, shelf: Shelf, first: float, last: float) -> list[StoredChunk]:
        """Return those that are stored under the panes from `first` to `last`."""

    @abstractmethod
    def sizes(self, shelf: Shelf, first: float, last: float) -> list[PieceSize]: ...

    @abstractmethod
    def numbered(self, table: StateTable, numbers: Sequence[int]) -> dict[int, StoredChunk]: ...

    @abstractmethod
    def delete(self, table: StateTable, numbers: Sequence[int]) -> None: ...

    @abstractmethod
    def first_pane(self, shelf: Shelf, first: float, last: float) -> int | None:
        """Return the first of these panes under which a piece is stored."""

    @abstractmethod
    def last_old_pane(self, table: StateTable, most: float) -> int | None:
        """Return the last pane, up to `most`, that has a piece of a single cell."""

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
        """Return the fact "settings". A new monitor gets the facts `if_new(now)`, and any other is left as it is.

        `defaults` says that a new one will be asked for its `unlabelled` entries.
        """

    @abstractmethod
    def create(
        self, facts: Callable[[int], Mapping[str, Fact]], fill: Callable[[Transaction], None], *, defaults: bool
    ) -> None:
        """Make a monitor and `fill` it, or raise FileExistsError. Nobody sees it until it is whole."""

    def exists_already(self) -> OSError:
        return FileExistsError(
            errno.EEXIST, "It exists already, and a copy never overwrites. Name a new one", self.place
        )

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
