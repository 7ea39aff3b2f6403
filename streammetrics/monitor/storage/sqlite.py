"""The SQLite file: opening it, taking turns at it, and its errors in plain words."""

import errno
import glob
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ...errors import FormatError
from . import migration
from .sqlite_tables import FOR_DEFAULTS, FROM_VERSION_1, FROM_VERSION_2, Encounters, SqliteTransaction, run_each
from .store import PATIENCE, VERSION, Answer, Fact, Store, Transaction

_APPLICATION = int.from_bytes(b"SMON")
_CHECKED_BYTES = 1 << 28  # a larger file would take too long to check at every start
_POLL = 0.002  # seconds between tries for a turn. SQLite's own waits grow to 100 ms, and would miss every gap
_LONGEST_RUN = 0.05  # seconds of writing, after which a long call leaves a gap

_SETTINGS = (
    "synchronous = NORMAL",  # a commit reaches the operating system, so it outlives the process, but not the power
    "cache_size = -32768",
    "wal_autocheckpoint = 8000",  # each checkpoint waits for the disk, so there is one every 32 MB, and not every 4
    f"journal_size_limit = {40 << 20}",
    "temp_store = MEMORY",
)


class SqliteStore(Store):
    def __init__(self, path: str | os.PathLike[str], read_only: bool, clock: Callable[[], int]) -> None:
        self._writer: tuple[sqlite3.Connection, Encounters, Any] | None = None  # and which file it has open
        super().__init__(read_only)
        self.path, self._clock, self._gave_way = Path(path).absolute(), clock, 0.0
        self.address, self.place, self.title = (self.path, None), str(self.path), self.path.name

    def now(self) -> int:
        return self._clock()

    def open(self, if_new: Callable[[int], Mapping[str, Fact]] | None, *, defaults: bool) -> Any:
        if sqlite3.sqlite_version_info < (3, 24):
            raise ImportError(
                f"A Monitor needs SQLite 3.24 or later, and this Python has {sqlite3.sqlite_version}. Use a newer one."
            )
        if self.path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "This is a folder. Name a file", self.place)
        with self._lock, self._explained():
            found = self._visit(self._stored_settings) if self.path.exists() else None
            if found is None and if_new is not None and not self.read_only:
                found = self._create(if_new(self.now()), defaults)
        if found is None and self.path.exists():
            raise FormatError(f"{self.path} is empty. Give Monitor a Window to make a monitor of it.")
        if found is None:
            raise self._missing()
        return found

    def _missing(self) -> OSError:
        problem = "There is no such monitor. To make one, give Monitor a Window"
        return FileNotFoundError(errno.ENOENT, problem, self.place)

    def _stored_settings(self, db: sqlite3.Connection) -> Any:
        size = self.path.stat().st_size
        # SQLite takes a file of one byte for an empty one.
        marked = _one(db, "PRAGMA application_id") or _one(db, "PRAGMA user_version")
        if not (marked or size == 1 or _one(db, "SELECT count(*) FROM sqlite_master")):
            return None
        self._version(db)
        if size <= _CHECKED_BYTES and _one(db, "PRAGMA quick_check(1)") != "ok":
            raise self.damaged("its pages do not fit together")
        if (settings := _one(db, "SELECT value FROM facts WHERE name = 'settings'")) is None:
            raise self.damaged("bad settings")
        return settings

    def _version(self, db: sqlite3.Connection) -> int:
        version = int(_one(db, "PRAGMA user_version"))
        if version < 1 or _one(db, "PRAGMA application_id") != _APPLICATION:
            raise FormatError(f"{self.path} is not a monitor's file. Name one that is, or a new one.")
        self.check_version(version)
        return version

    def create(
        self, facts: Callable[[int], Mapping[str, Fact]], fill: Callable[[Transaction], None], *, defaults: bool
    ) -> None:
        """It is made under another name. What a killed process left of an earlier try is removed."""
        # SQLite would replay the log of a deleted monitor into the new one.
        if os.path.lexists(self.path) or os.path.exists(f"{self.path}-wal"):
            raise self.exists_already()
        first, prefix = facts(self.now()), f".{self.path.name}.copy-"
        scratch = SqliteStore(self.path.with_name(prefix + os.urandom(8).hex()), False, self._clock)
        self._remove_beside(prefix)
        try:
            with self._explained():
                scratch._create(first, defaults, fill)
            with open(scratch.path, "rb+") as file:
                os.fsync(file.fileno())
            if os.path.lexists(self.path):
                raise self.exists_already()
            scratch.path.rename(self.path)
        finally:
            self._remove_beside(scratch.path.name)

    def _remove_beside(self, prefix: str) -> None:
        for path in self.path.parent.glob(f"{glob.escape(prefix)}*"):
            path.unlink(missing_ok=True)

    def _create(
        self, facts: Mapping[str, Fact], defaults: bool, fill: Callable[[Transaction], None] | None = None
    ) -> Any:
        with closing(self._connect("mode=rwc")) as db:
            if fill is None:  # a large transaction would all pass through the log
                _patiently(db, "PRAGMA journal_mode = WAL")
            _patiently(db, "BEGIN IMMEDIATE")
            if (found := self._stored_settings(db)) is not None:  # another process was quicker
                return found
            run_each(db, f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION}")
            run_each(db, ";".join([FROM_VERSION_1, FROM_VERSION_2, FOR_DEFAULTS if defaults else ""]))
            db.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())
            if fill is not None:
                fill(SqliteTransaction(db, Encounters(db), self.now()))
            _patiently(db, "COMMIT")
            _patiently(db, "PRAGMA journal_mode = WAL")
        return facts["settings"]

    def _connect(self, options: str) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?{options}"
        return sqlite3.connect(uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True)

    def _stat(self) -> os.stat_result:
        try:
            return os.stat(self.place)
        except FileNotFoundError:
            raise self._missing() from None

    def _visit(self, work: Callable[[sqlite3.Connection], Answer]) -> Answer:
        """Read on a connection of its own, which leaves no trace, and so sees a file that was replaced.

        An ordinary reader of an idle file would leave FILE-wal and FILE-shm behind, and if it were another user the
        owner could no longer write. So an idle file is read without them, and read again if it changed meanwhile.
        """
        while True:
            before, idle = _stamp(self._stat()), not os.path.exists(f"{os.path.realpath(self.path)}-wal")
            try:
                with closing(self._connect("immutable=1" if idle else "mode=ro")) as db:
                    _patiently(db, "PRAGMA temp_store = MEMORY")
                    _begin_reading(db)
                    answer = work(db)
            except Exception:
                if not idle or before == _stamp(self._stat()):
                    raise
            else:
                if not idle or before == _stamp(self._stat()):
                    return answer

    def read(self, work: Callable[[Transaction], Answer]) -> Answer:
        def on(db: sqlite3.Connection, encounters: Encounters | None = None) -> Answer:
            if self._version(db) == 1:
                self._upgrade(migration.overlay, db)
            return work(SqliteTransaction(db, encounters or Encounters(db), self.now()))

        with self._lock, self._explained():
            if self._writer is None:
                return self._visit(on)
            db, encounters = self._connection()
            try:
                _begin_reading(db)
                return on(db, encounters)
            finally:
                db.rollback()

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        with self._lock, self._explained():
            db, encounters = self._connection()
            try:
                _patiently(db, "BEGIN IMMEDIATE")
                if self._version(db) == 1:
                    self._upgrade(migration.migrate, db)
                yield SqliteTransaction(db, encounters, self.now())
                db.execute("COMMIT")
            finally:
                encounters.clear()
                db.rollback()

    def _upgrade(self, step: Callable[[sqlite3.Connection], None], db: sqlite3.Connection) -> None:
        try:
            step(db)
        except FormatError as error:
            raise self.damaged(error) from None

    def _connection(self) -> tuple[sqlite3.Connection, Encounters]:
        """The one that is kept open for writing."""
        found = self._stat()
        file = found.st_dev, found.st_ino
        if self._writer is None or self._writer[2] != file:
            self.close()
            self.check_writable()
            if not os.access(self.path, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
                raise OSError(*_OS_ERRORS[sqlite3.SQLITE_READONLY], self.place)
            db = self._connect("mode=rw")
            self._writer = db, Encounters(db), None  # so that it is closed if a setting fails
            for setting in _SETTINGS:
                _patiently(db, f"PRAGMA {setting}")
            self._writer = db, self._writer[1], file
        return self._writer[:2]

    def give_way(self) -> None:
        if time.monotonic() - self._gave_way > _LONGEST_RUN:
            time.sleep(3 * _POLL)
            self._gave_way = time.monotonic()

    def close(self) -> None:
        with self._lock:
            if self._writer is not None:
                self._writer[0].close()
                self._writer = None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = _code(error)
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith("no such table"):
                raise self.damaged(error) from None
            cause = _OS_ERRORS.get(code, (errno.EIO, f"SQLite reports: {error}. {_RETRY}"))
            raise OSError(*cause, self.place) from error


_RETRY = "Earlier calls are safe, and this one can be made again"
_OS_ERRORS = {
    sqlite3.SQLITE_FULL: (errno.ENOSPC, f"The disk is full. {_RETRY} when there is room"),
    sqlite3.SQLITE_IOERR: (errno.EIO, f"The disk failed, or is full. {_RETRY} when there is room"),
    sqlite3.SQLITE_BUSY: (errno.ETIMEDOUT, f"Another writer held the file for {PATIENCE} seconds. {_RETRY}"),
    sqlite3.SQLITE_READONLY: (errno.EACCES, "The monitor, its file or its folder is read-only"),
    sqlite3.SQLITE_CANTOPEN: (errno.ENOENT, "Cannot open the file. Check that its folder exists, and its permissions"),
}


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _patiently(db: sqlite3.Connection, statement: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            db.execute(statement).fetchall()
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(_POLL)


def _begin_reading(db: sqlite3.Connection) -> None:
    db.execute("BEGIN")
    _patiently(db, "PRAGMA user_version")  # the first read takes the lock


def _one(db: sqlite3.Connection, query: str) -> Any:
    return next(iter(db.execute(query).fetchone() or ()), None)


def _stamp(file: os.stat_result) -> tuple[int, ...]:
    return file.st_ino, file.st_size, file.st_mtime_ns
