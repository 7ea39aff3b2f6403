"""The SQLite file: its schema, its transactions, and its errors in plain words."""

import errno
import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..errors import FormatError, InputError

VERSION = 1
_APPLICATION = int.from_bytes(b"SMON")
_PATIENCE = 60  # seconds to wait for other writers
_CHECKED_BYTES = 1 << 28  # a larger file would take too long to check at every start

# Times are microseconds since 1970. A column with no type keeps 1 and "1" apart.
_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE halves (id PRIMARY KEY, logged INTEGER, cell TEXT, pred, weight, label_type TEXT, label) WITHOUT ROWID;
CREATE TABLE waiting (tick INTEGER, side TEXT, halves INTEGER, PRIMARY KEY (tick, side)) WITHOUT ROWID;
CREATE TABLE coverage (
    pane INTEGER PRIMARY KEY, predictions INTEGER, labelled INTEGER, total_delay REAL, max_delay REAL
);
CREATE TABLE seen (kind TEXT, value, pane INTEGER, PRIMARY KEY (kind, value)) WITHOUT ROWID;
CREATE INDEX seen_by_pane ON seen (kind, pane);
CREATE TABLE cells (pane INTEGER, slice TEXT, room INTEGER, PRIMARY KEY (pane, slice)) WITHOUT ROWID;
CREATE INDEX full_cells ON cells (room) WHERE room < 0;
CREATE TABLE pieces (pane INTEGER, slice TEXT, is_state INTEGER, data BLOB);
CREATE INDEX pieces_by_cell ON pieces (pane, slice)
"""


class Partners:
    """What a statement that stores halves reports, through SQL functions, of the rows that were there."""

    def __init__(self) -> None:
        self.logged: dict[Any, int] = {}  # by id, for each half that was waiting for one of them
        self.values: list[Any] = []  # in the same order: a cell and a prediction, or a type and a label
        self.weights: dict[Any, float] = {}  # by id, unless it is 1
        self.blocking: list[Any] = []  # ids whose rows have this side already, or are past the wait

    def attach(self, db: sqlite3.Connection) -> None:
        # Built-in methods only: in Python code a signal could raise, and sqlite3 would swallow the exception.
        db.create_function("partner_logged", 2, self.logged.__setitem__)
        db.create_function("partner_value", 1, self.values.append)
        db.create_function("partner_weight", 2, self.weights.__setitem__)
        db.create_function("blocking", 1, self.blocking.append)

    def clear(self) -> None:
        for reported in vars(self).values():
            reported.clear()


class Database:
    """One connection, which threads take in turns. It opens on use, so it may be closed at any time."""

    def __init__(self, path: str | os.PathLike[str], read_only: bool) -> None:
        self.path, self.read_only = Path(path).absolute(), read_only
        self._connection: sqlite3.Connection | None = None
        self.partners = Partners()
        self._lock = threading.RLock()
        with _REGISTRY_LOCK:
            _REGISTRY.add(self)

    def settings(self, if_new: dict[str, Any] | None) -> Any:
        """The settings in the file. A new file gets `if_new`, and any other is left as it is."""
        if self.path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "This is a folder. Name a file", str(self.path))
        with self._lock, self._explained():
            found = None
            if self.path.exists():
                # A writer would move a leftover log into the file, and a reader would leave a new one behind.
                mode = "ro" if self.read_only or Path(f"{self.path}-wal").exists() else "rw"
                with closing(self._connect(mode)) as db:
                    db.execute("BEGIN")
                    found = self._stored_settings(db)
            if found is None and if_new is not None and not self.read_only:
                found = self._create(if_new)
        if found is None and self.path.exists():
            raise FormatError(f"{self.path} is empty. Give Monitor a Window to make a monitor of it.")
        if found is None:
            problem = "There is no such monitor. To make one, give Monitor a Window"
            raise FileNotFoundError(errno.ENOENT, problem, str(self.path))
        return found

    def _stored_settings(self, db: sqlite3.Connection) -> Any:
        application, version = (one(db, f"PRAGMA {name}") for name in ("application_id", "user_version"))
        size = self.path.stat().st_size
        # SQLite takes a file of one byte for an empty one.
        if not (application or version or size == 1 or one(db, "SELECT count(*) FROM sqlite_master")):
            return None
        if application != _APPLICATION:
            raise FormatError(f"{self.path} is not a monitor's file. Name one that is, or a new one.")
        if version > VERSION:
            raise FormatError(
                f"{self.path} has schema version {version}, and this streammetrics reads up to {VERSION}. "
                "Upgrade streammetrics."
            )
        if version < 1 or (size <= _CHECKED_BYTES and one(db, "PRAGMA quick_check(1)") != "ok"):
            raise self.damaged("its pages do not fit together")
        return self.fact(db, "settings")

    def _create(self, settings: dict[str, Any]) -> Any:
        with closing(self._connect("rwc")) as db:
            deadline = time.monotonic() + _PATIENCE
            while True:  # SQLite does not always wait its turn for this one
                try:
                    db.execute("PRAGMA journal_mode = WAL")
                    break
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
            db.execute("BEGIN IMMEDIATE")
            if (found := self._stored_settings(db)) is not None:  # another process was quicker
                return found
            db.execute(f"PRAGMA application_id = {_APPLICATION}")
            db.execute(f"PRAGMA user_version = {VERSION}")
            for statement in _SCHEMA.split(";"):
                db.execute(statement)
            db.executemany("INSERT INTO facts VALUES (?, ?)", [("settings", json.dumps(settings)), ("ledger", "{}")])
            db.execute("COMMIT")
        return settings

    def fact(self, db: sqlite3.Connection, name: str) -> Any:
        try:
            return json.loads(get_fact(db, name))
        except (ValueError, TypeError):
            raise self.damaged(f"bad {name}") from None

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode={mode}"
        return sqlite3.connect(uri, timeout=_PATIENCE, isolation_level=None, check_same_thread=False, uri=True)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            if self._connection is None:
                db = self._connect("ro" if self.read_only else "rw")
                # A commit reaches the operating system, so it outlives the process, but it does not wait for the disk.
                db.execute("PRAGMA synchronous = NORMAL")
                db.execute("PRAGMA cache_size = -32768")
                # Each checkpoint does wait for the disk, so there is one every 32 MB, and not every 4.
                db.execute("PRAGMA wal_autocheckpoint = 8000")
                db.execute(f"PRAGMA journal_size_limit = {40 << 20}")
                db.execute("PRAGMA temp_store = MEMORY")
                self.partners.attach(db)
                self._connection = db
            db = self._connection
            try:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
                db.execute("COMMIT")
            finally:
                self.partners.clear()
                if db.in_transaction:
                    db.rollback()

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    __del__ = close

    def damaged(self, cause: object) -> FormatError:
        return FormatError(f"{self.path} is damaged, or is not a monitor's file ({cause}). Restore it from a copy.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!r} is not valid Unicode, so it cannot be stored. Mend it.") from None
        except sqlite3.DatabaseError as error:
            if (known := _OS_ERRORS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)) is None:
                raise self.damaged(error) from None
            raise OSError(*known, str(self.path)) from error


_RETRY = "This call stored nothing, and earlier ones are safe"
_OS_ERRORS = {
    sqlite3.SQLITE_FULL: (errno.ENOSPC, f"The disk is full. {_RETRY}. Make room and call again"),
    sqlite3.SQLITE_IOERR: (errno.EIO, f"The disk failed, or is full. {_RETRY}. Make room and call again"),
    sqlite3.SQLITE_BUSY: (errno.ETIMEDOUT, f"Another writer held the file for {_PATIENCE} seconds. {_RETRY}"),
    sqlite3.SQLITE_READONLY: (errno.EACCES, "The monitor, its file or its folder is read-only"),
    sqlite3.SQLITE_CANTOPEN: (errno.ENOENT, "Cannot open the file. Check that its folder exists and is writable"),
}


def one(db: sqlite3.Connection, query: str, *parameters: Any) -> Any:
    """The first value of the first row, or None."""
    return next(iter(db.execute(query, parameters).fetchone() or ()), None)


def among(db: sqlite3.Connection, query: str, values: Sequence[Any]) -> list[Any]:
    """The rows of a query that ends with IN, for more values than one statement can take."""
    rows = []
    for start in range(0, len(values), 500):
        some = values[start : start + 500]
        rows += db.execute(f"{query} (?{',?' * (len(some) - 1)})", some).fetchall()
    return rows


def get_fact(db: sqlite3.Connection, name: str) -> Any:
    return one(db, "SELECT value FROM facts WHERE name = ?", name)


def set_fact(db: sqlite3.Connection, name: str, value: Any) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))


# File locks are not inherited, but SQLite's record of them is, even by new connections in the child.
# So nothing may be open across a fork.
_REGISTRY: "weakref.WeakSet[Database]" = weakref.WeakSet()
_REGISTRY_LOCK = threading.RLock()
_held: list[Database] = []


def _before_fork() -> None:
    _REGISTRY_LOCK.acquire()
    _held.extend(_REGISTRY)
    for database in _held:
        database._lock.acquire()
        database.close()


def _after_fork() -> None:
    while _held:
        _held.pop()._lock.release()
    _REGISTRY_LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
