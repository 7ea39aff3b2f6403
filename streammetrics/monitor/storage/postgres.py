"""A monitor in a PostgreSQL database: finding it, the connection, and its errors in plain words."""

import errno
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ...errors import InputError, require
from ...inputs.settings import listed
from .postgres_tables import LOCKS, REGISTRY, PostgresTransaction
from .store import PATIENCE, VERSION, Answer, Fact, Store, Transaction

_DEFAULT_NAME = "default"
_NOW = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, current_setting('transaction_read_only')"
# Unless the URL says otherwise. Without these, a host that vanishes would leave a call hanging for hours.
_CONNECTION = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_CONNECTION["tcp_user_timeout"] = 60_000  # milliseconds. No keepalive is sent while data waits for an answer.
# Every statement is meant to go by an index, and must do so even while the statistics still say that a table is empty.
_PLANNING = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
_RETRY = "The call can be made again: whatever it stored will count once"


class PostgresStore(Store):
    def __init__(self, url: str, name: str | None, read_only: bool) -> None:
        self._connection: Any = None
        super().__init__(read_only)
        if name is not None and not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= 200):
            raise InputError(f"is {name!r}. Give up to 200 printable characters.", "name")
        self._psycopg = require("psycopg", "postgres")
        self._url, self._parts, self._number = url, self._parsed(url), 0
        self._call_it(name)

    def _parsed(self, url: str) -> dict[str, Any]:
        parts: dict[str, Any] | None = None
        with suppress(self._psycopg.Error, ValueError):  # its message would quote the URL
            parts = self._psycopg.conninfo.conninfo_to_dict(url)
        # An @ or a / in a password sends the rest of it to these, where it would be shown.
        if parts is None or "@" in parts.get("host", "") + parts.get("port", "") + parts.get("dbname", ""):
            problem = "is not a sound postgresql:// URL. In a password, write @ as %40, / as %2F and % as %25."
            raise InputError(problem, "path")
        return parts

    def _call_it(self, name: str | None) -> None:
        user, host, port, database = (self._parts.get(part, "") for part in ("user", "host", "port", "dbname"))
        server = f"postgresql://{user + '@' if user else ''}{host}{':' + port if port else ''}/{database}"
        self.address, self.title = (self._url, name), name or _DEFAULT_NAME
        self.place = server if name is None else f"{name} in {server}"

    def open(self, if_new: Callable[[int], Mapping[str, Fact]] | None, *, defaults: bool) -> Any:
        with self._transaction(_read()):
            monitors = self._monitors()
        if self.address[1] is None:
            self._call_it(next(iter(monitors)) if if_new is None and len(monitors) == 1 else _DEFAULT_NAME)
        if self.title not in monitors and if_new is not None and not self.read_only:
            monitors = self._create(if_new, defaults, None)
        self._choose(monitors)
        return self.read(lambda transaction: transaction.facts("settings")[0])

    def create(
        self, facts: Callable[[int], Mapping[str, Fact]], fill: Callable[[Transaction], None], *, defaults: bool
    ) -> None:
        self._create(facts, defaults, fill)

    def _monitors(self) -> dict[str, tuple[int, int]]:
        """By name, the number and the schema version of each."""
        if not self._has_registry():
            return {}
        rows = self._connection.execute("SELECT name, number, version FROM streammetrics_monitors ORDER BY name")
        return {name: (number, version) for name, number, version in rows}

    def _has_registry(self) -> bool:
        # The catalogue is asked itself, since the server's cache of names may not know yet of a table just made.
        query = "SELECT 1 FROM pg_tables WHERE tablename = 'streammetrics_monitors' AND schemaname = current_schema()"
        return self._connection.execute(query).fetchone() is not None

    def _choose(self, monitors: Mapping[str, tuple[int, int]]) -> None:
        if self.title not in monitors:
            others = f"Pass name= with one of {listed(list(monitors))}. " if monitors else ""
            problem = f"There is no such monitor. {others}To make one, give Monitor a Window"
            raise FileNotFoundError(errno.ENOENT, problem, self.place)
        self.check_version(monitors[self.title][1])
        self._number = monitors[self.title][0]

    def _create(
        self, facts: Callable[[int], Mapping[str, Fact]], defaults: bool, fill: Callable[[Transaction], None] | None
    ) -> dict[str, tuple[int, int]]:
        with self._transaction(_write()) as now:
            run = self._connection.execute
            run("SELECT pg_advisory_xact_lock(%s::integer, 0)", (LOCKS,))
            if not self._has_registry():
                run(REGISTRY)
            if self.title not in self._monitors():  # or another process was quicker
                query = "INSERT INTO streammetrics_monitors (name, version) VALUES (%s, %s) RETURNING number"
                transaction = PostgresTransaction(
                    self._connection, run(query, (self.title, VERSION)).fetchone()[0], now
                )
                transaction.create_tables(defaults)
                for name, value in facts(now).items():
                    transaction.set_fact(name, value)
                if fill is not None:
                    fill(transaction)
            elif fill is not None:
                raise self.exists_already()
            return self._monitors()

    def now(self) -> int:
        with self._lock, self._explained():
            return self._begin("")

    def read(self, work: Callable[[Transaction], Answer]) -> Answer:
        with self._transaction(_read()) as now:
            return work(self._tables(now))

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        self.check_writable()
        with self._transaction(_write()) as now:
            yield self._tables(now)

    def _tables(self, now: int) -> PostgresTransaction:
        if not self._number:
            self._choose(self._monitors())
        return PostgresTransaction(self._connection, self._number, now)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[int]:
        """Gives the server's time."""
        with self._lock, self._explained():
            try:
                yield self._begin(begin)
                self._connection.execute("COMMIT")
            except BaseException:
                self._roll_back()
                raise

    def _roll_back(self) -> None:
        try:
            if self._connection is not None:
                self._connection.rollback()
        except self._psycopg.Error:
            self.close()

    def _begin(self, statements: str) -> int:
        if self._connection is not None:
            # It broke while it was idle, or a failover has made its server a standby. So nothing is in doubt.
            with suppress(self._psycopg.OperationalError, self._psycopg.errors.ReadOnlySqlTransaction):
                return self._time_after(statements)
            self.close()
        needs_primary = "," in self._parts.get("host", "") and not self.read_only
        options = _CONNECTION | ({"target_session_attrs": "read-write"} if needs_primary else {}) | self._parts
        options["client_encoding"] = "UTF8"  # An SQL_ASCII database would answer with bytes.
        self._connection = self._psycopg.connect(**options, autocommit=True, prepare_threshold=None)
        return self._time_after(statements)

    def _time_after(self, statements: str) -> int:
        cursor = self._connection.execute(f"{statements}; {_NOW}")
        while cursor.nextset():
            pass
        now, is_read_only = cursor.fetchone()
        if is_read_only == "on" and statements.startswith(_WRITE):
            raise self._psycopg.errors.ReadOnlySqlTransaction("it is a standby, or its transactions are read-only")
        return int(now)

    def give_way(self) -> None:
        """Writers do not take turns here."""

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection, self._number = None, 0  # the database that answers next may have been restored

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._psycopg.Error as error:
            raise self._in_plain_words(error) from None

    def _in_plain_words(self, error: Any) -> Exception:
        # Only an error in parsing the URL quotes the password. Masking it here would show which word it equals.
        state, cause = error.sqlstate or "", " ".join(str(error).split())
        is_lost = self._connection is None or self._connection.closed
        if is_lost or state == "42P01":
            self.close()
        if is_lost:
            return ConnectionError(errno.ENOTCONN, f"No connection to PostgreSQL ({cause}). {_RETRY}", self.place)
        if state == "54000":
            return InputError("An id, a label or a group's key is too long for PostgreSQL. Keep it under 2,000 bytes.")
        number, problem = _OS_ERRORS.get(state, (errno.EIO, f"PostgreSQL reports an error. {_RETRY}"))
        return OSError(number, f"{problem} ({cause})", self.place)


def _read() -> str:
    return f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_PLANNING}; SET LOCAL lock_timeout = '{PATIENCE}s'"


def _write() -> str:
    # A writer that hangs must not hold its rows for ever.
    limits = f"SET LOCAL lock_timeout = '{PATIENCE}s'; SET LOCAL idle_in_transaction_session_timeout = '{PATIENCE}s'"
    return f"{_WRITE}; {_PLANNING}; {limits}"


_OS_ERRORS = {
    "25006": (errno.EACCES, f"The server is read-only. {_RETRY}"),
    "42501": (errno.EACCES, "The database user lacks a permission"),
    "42P01": (errno.ENOENT, "The monitor's tables are gone"),
    "53100": (errno.ENOSPC, f"The server's disk is full. {_RETRY}"),
    "55P03": (
        errno.ETIMEDOUT,
        f"Another session held a lock on the monitor's tables or rows for {PATIENCE} seconds. {_RETRY}",
    ),
}
