"""Log calls that only check and queue, for request handlers and event loops. A thread does the writing."""

import queue
import threading
import time as clocks
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Any, NamedTuple, Self

from ...core.conflicts import Conflict, merge_schemas
from ...errors import InputError
from ...fast.copies import NeedsFullCheck
from ...inputs.arguments import ABSENT
from ...inputs.batch import Schema
from ...inputs.keys.times import SECOND, duration
from ...inputs.settings import check_int, choice
from ..reading.reader import MonitorReader, blaming
from ..settings import Settings
from ..storage.store import LABELS, Store
from . import exits
from .logged_rows import LogCall, LoggedRows
from .single_rows import Row, RowKind
from .writer import WHOLE_CALL, MonitorWriter


class _Queued(NamedTuple):
    """One call."""

    source: RowKind | LoggedRows  # all of it, or the kind of its one row
    size: int
    row: Row = ()
    moment: int = 0


class BufferedLog:
    """What `Monitor.buffered()` gives. Threads may share it, and a forked process has a queue of its own."""

    def __init__(
        self,
        store: Store,
        rules: Settings,
        writer: MonitorWriter,
        reader: MonitorReader,
        every: Any,
        max_rows: int,
        block: bool,
    ) -> None:
        self._every = min(duration("every", every) / SECOND, threading.TIMEOUT_MAX)
        self._max_rows, self._block = check_int("max_rows", max_rows, 1), choice("block", block, False, True)
        store.check_writable()
        self._store, self._window, self._writer = store, rules.window, writer
        self._form = reader.schema()  # with what the queue adds to it
        self._kinds: dict[tuple[Any, ...], RowKind] = {}  # by the types of a row's arguments, and its model
        self._is_closed = False
        self._set_clock()
        self._start_afresh()
        exits.watch(self, BufferedLog._start_afresh)

    def _start_afresh(self) -> None:
        """Begin with an empty queue. After a fork the thread stays in the parent, which writes what was queued."""
        self._queue: list[_Queued] = []
        self._unwritten = deque[_Queued]()  # they have left the queue, and are still to be stored
        self._rows = 0  # in both
        self._lock = threading.Lock()  # for the queue and the count
        self._room, self._wake = threading.Condition(self._lock), threading.Event()
        self._writing = threading.Lock()  # for the rest
        self._thread: threading.Thread | None = None
        self._outage: Exception | None = None  # that stopped the last write
        self._refusal: Exception | None = None  # the first of those that are yet to be raised
        self._refused_rows = 0

    def _set_clock(self) -> None:
        """A call must not wait to ask the store for the time."""
        self._clock_offset = self._store.now() - clocks.time_ns() // 1000

    # Queuing

    def log_predictions(
        self,
        ids: Any,
        y_pred: Any,
        sample_weight: Any = None,
        *,
        time: Any = None,
        by: Any = ABSENT,
        unit: Any = None,
        model: str | None = None,
    ) -> None:
        """As a Monitor's. With no `time`, a row has that of this call."""
        row, now = (ids, y_pred, sample_weight, time, by, unit), clocks.time_ns() // 1000 + self._clock_offset
        types = (*map(type, row), model if isinstance(model, str) else type(model))
        if not self._put_quickly(types, row, now) and (call := LogCall(self._window, ids, "y_pred", y_pred)).size:
            halves = call.predictions(sample_weight, time, by, unit, now, self._form, model)
            call.detach()
            self._put(_Queued(halves, call.size))
            self._adopt(halves.schema)
            with suppress(NeedsFullCheck):
                self._kinds[types] = RowKind(self._window, call, row, model=model)

    def log_labels(self, ids: Any, y_true: Any, *, replace: bool = False) -> None:
        """As a Monitor's."""
        row, types = (ids, y_true), (type(ids), type(y_true), replace is True or type(replace))
        if not self._put_quickly(types, row, 0) and (call := LogCall(self._window, ids, "y_true", y_true)).size:
            call.check(known := self._form)
            halves = call.labels(known, choice("replace", replace, False, True))
            call.detach()
            self._put(_Queued(halves, call.size))
            if type(replace) is bool:
                with suppress(NeedsFullCheck):
                    self._kinds[types] = RowKind(self._window, call, row, replace)

    def _put_quickly(self, types: tuple[Any, ...], row: Row, now: int) -> bool:
        if (kind := self._kinds.get(types)) is None:
            return False
        try:
            row = kind.copy(row)
        except NeedsFullCheck:
            return False
        self._put(_Queued(kind, 1, row, now))
        return True

    def _adopt(self, schema: Schema) -> None:
        if schema != self._form:
            self._form, self._kinds = schema, {}  # what is safe depends on the form

    def _put(self, queued: _Queued) -> None:
        with self._lock:
            while self._rows and self._rows + queued.size > self._max_rows and not self._is_closed:
                self._wake.set()
                if self._outage is not None or not self._block:
                    cause = "" if self._outage is None else f" The monitor cannot be written: {self._outage}"
                    raise queue.Full(f"{self._rows:,} rows wait to be written, so this call was not queued.{cause}")
                self._room.wait()
            if self._is_closed:
                raise ValueError("This buffered log is closed. Log to the monitor, or call buffered() again.")
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="streammetrics log", daemon=True)
                thread.start()
                self._thread = thread
                exits.watch_worker()
            if self._rows <= self._max_rows // 2 < self._rows + queued.size:
                self._wake.set()
            self._queue.append(queued)
            self._rows += queued.size
        if exits.is_ending:
            self.flush()

    # Writing

    def _run(self) -> None:
        while not self._is_closed:
            self._wake.wait(self._every)
            self._wake.clear()
            if not self._is_closed and self._write_all() is not None:
                clocks.sleep(min(self._every, 1))  # or a full queue would have it try without a pause

    def _write_all(self) -> Exception | None:
        """Gives what stopped it, if anything did. The rows then stay for the next try."""
        with self._writing:
            with self._lock:
                # Predictions go first, since labels were checked against the form that they set.
                self._unwritten += sorted(self._queue, key=lambda queued: queued.source.side == LABELS)
                self._queue = []
            try:
                if self._unwritten:
                    with blaming(self._store):
                        while self._unwritten:
                            self._write(_one_transaction(self._unwritten))
                    self._catch_up()
                self._outage = None
            except Exception as error:
                self._outage = error
            with self._lock:
                self._room.notify_all()
            return self._outage

    def _write(self, calls: int) -> None:
        """So many of the first that are unwritten. One that is refused takes no others with it."""
        batch = [*islice(self._unwritten, calls)]
        rows = sum(queued.size for queued in batch)
        try:
            self._writer.write(_as_halves(batch, self._writer.schema or {}))
        except InputError as error:
            if calls > 1:
                self._write(calls // 2)
                return self._write(calls - calls // 2)
            self._refusal, self._refused_rows = self._refusal or error, self._refused_rows + rows
        with self._lock:
            for _ in batch:
                self._unwritten.popleft()
            self._rows -= rows
            self._room.notify_all()

    def _catch_up(self) -> None:
        with suppress(OSError):  # everything is stored, so nothing has gone wrong yet
            self._set_clock()
        with self._lock:
            schema = self._writer.schema or {}
            with suppress(Conflict):
                schema = merge_schemas(schema, self._form) if self._queue else schema
            self._adopt(schema)

    def flush(self) -> None:
        """Write all that is queued, and raise what went wrong since the last flush.

        After an OSError the rows are still queued. An InputError tells of calls that were refused and dropped.
        """
        if (outage := self._write_all()) is not None:
            raise outage
        with self._writing:
            refusal, rows = self._refusal, self._refused_rows
            self._refusal, self._refused_rows = None, 0
        if rows:
            raise InputError(f"Queued calls with {rows:,} rows were refused, and the others stored. First: {refusal}")
        if refusal is not None:
            raise refusal

    def close(self) -> None:
        """Take no more calls, and flush. If that fails, it may be tried again."""
        with self._lock:
            self._is_closed = True
            self._wake.set()
            self._room.notify_all()
        if self._thread is not None:
            self._thread.join()
        try:
            self.flush()
        finally:
            exits.forget(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<BufferedLog({self._store.place!r}): {self._rows:,} rows queued>"


def _one_transaction(calls: deque[_Queued]) -> int:
    """How many of the first calls can be written as one."""
    manner, rows = attrgetter("source.side", "source.timed", "source.replace"), 0
    first = manner(calls[0])
    for count, queued in enumerate(calls):
        rows += queued.size
        if count and (rows > WHOLE_CALL or manner(queued) != first):
            return count
    return len(calls)


def _as_halves(calls: Sequence[_Queued], known: Schema) -> LoggedRows:
    parts: list[LoggedRows] = []
    for _, run in groupby(calls, lambda queued: id(queued.source)):
        (source, *_), _, rows, moments = zip(*run, strict=True)
        parts.append(source.halves(rows, moments, known) if isinstance(source, RowKind) else source)
    first = parts[0]
    are_checked_alike = all(
        (part.checked_against, part.schema) == (first.checked_against, first.schema) for part in parts
    )
    return first._replace(
        ids=[*chain.from_iterable(part.ids for part in parts)],
        columns=[[*chain.from_iterable(column)] for column in zip(*(part.columns for part in parts), strict=True)],
        calls=[call for part in parts for call in part.calls],
        checked_against=first.checked_against if are_checked_alike else None,
    )
