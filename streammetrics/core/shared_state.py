"""The one mutable thing: a journal, which is a state and then the batches that wait to be added to it.

Every change is one assignment to the list or one extension of it. So an interrupt leaves the old rows or the new, and
neither a read nor a batch that waits needs the lock.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, groupby, takewhile
from typing import Any, NamedTuple

from ..errors import InputError, warn
from ..fast.buffer import BYTES_PER_ROW, Buffer, Buffers, Record, by_buffer
from ..gpu.device_batch import DeviceBatch
from ..threads import Guarded
from .runs import Runs
from .spec import Path, Spec

# A tally has a fixed cost, so batches wait until they take this many bytes.
MAX_PENDING_BYTES = 4 << 20
# Non-blocking updates are looked at when there are this many, or they take MAX_PENDING_BYTES bytes.
_MOST_SENT = 64
_MOST_BYTES_UNDER_WAY = 1 << 28  # a device that is further behind than this is waited for


def most_cost() -> int:
    """Return the cost of all the batches that may wait."""
    return MAX_PENDING_BYTES // BYTES_PER_ROW


class _Sent(NamedTuple):
    """The record of a non-blocking update."""

    buffer: Buffer
    number: int
    device_batch: DeviceBatch


class _Held:
    __slots__ = ("active_buffer", "budget", "buffers", "refusals", "runs", "sent", "sent_bytes")

    def __init__(
        self, runs: Runs, buffers: Iterable[Buffer] = (), refusals: Sequence[str] = (), sent: Sequence[_Sent] = ()
    ) -> None:
        self.runs = runs
        # Each was opened by a batch that is in the state or the journal, so its schema fits.
        self.buffers = {buffer.kind: buffer for buffer in buffers}
        active_buffers = [buffer for buffer in self.buffers.values() if buffer.takes_calls]
        self.active_buffer = active_buffers[0] if len(active_buffers) == 1 else Buffers(active_buffers)
        self.refusals = refusals  # of batches that had waited, yet to be raised
        self.sent = [*sent]  # in order. They are added after what waits, for which room was promised
        self.sent_bytes = _bytes_of(sent) if sent else 0
        # What may still wait, as a float, since that is quickest to count down. While it is negative, take the lock.
        self.budget = -1.0


def _bytes_of(sent: Sequence[_Sent]) -> int:
    return sum([one.device_batch.transfer.nbytes for one in sent])


class SharedState(Guarded):
    """Shared by an accumulator and its live members, each of which has a path into the state."""

    __slots__ = ("journal",)  # each event looks it up

    def __init__(self, runs: Runs) -> None:
        # Records lie end to end. As tuples they would keep the garbage collector busy.
        self.journal: list[Any] = [_Held(runs)]
        self.headers: dict[str, list[Any]] = {}  # of the last frames that were read by position
        self._warned: set[str] = set()
        self._updates_sent = 0

    @property
    def held(self) -> _Held:
        return self.journal[0]  # type: ignore[no-any-return]

    def runs(self) -> Runs:
        """Return the state, with all that was waiting."""
        if len(self.journal) > 1 or (held := self.journal[0]).refusals or held.sent:
            with self._lock:
                held = self._settled()
        return held.runs  # type: ignore[no-any-return]

    def wait(self, record: Record) -> bool:
        """Whether the record was put aside. It is not if its buffer is closed, or a limit is near."""
        buffer, cost = record[:2]
        with self._lock:
            if (held := self.held).budget < cost:
                held.budget = -1.0
                held = self._settled() if len(self.journal) > 1 else held
                held.budget = float(min(most_cost(), held.runs.room))
            if held.budget < cost or buffer.kind not in held.buffers:
                return False
            held.budget -= cost
            self.journal += record
        return True

    def send(self, buffer: Buffer, device_batch: DeviceBatch) -> None:
        """Take a batch that is on its way from a device, unless an earlier one turns out to be refused."""
        with self._lock:
            held = self.held
            self._updates_sent += 1
            if held.refusals or len(held.sent) >= _MOST_SENT or held.sent_bytes >= MAX_PENDING_BYTES:
                ready = len([*takewhile(lambda one: one.device_batch.transfer.has_arrived(), held.sent)])
                while held.sent_bytes - _bytes_of(held.sent[:ready]) > _MOST_BYTES_UNDER_WAY:
                    ready += 1
                held = self._settled(ready) if ready or held.refusals else held
            held.sent_bytes += device_batch.transfer.nbytes
            held.sent.append(_Sent(buffer, self._updates_sent, device_batch))

    def add(self, path: Path, states: Sequence[Any], opening: Sequence[Buffer] = ()) -> None:
        """Add states to the member at `path`, or raise Conflict. New buffers replace those of their kind."""
        with self._lock:
            self._change(lambda old: _Held(_added(old.runs, path, states, True), [*old.buffers.values(), *opening]))

    def replace(self, path: Path, spec: Spec, state: Any) -> None:
        """Replace the state of the member at `path`. The buffers close, since their schemas may no longer fit."""
        with self._lock:
            if path:
                root = self.held.runs.spec
                self._change(lambda old: _Held(Runs(root, root.with_at(old.runs.state(), path, state))))
            else:
                self.held.budget, self._updates_sent, self.headers = -1.0, 0, {}
                self.journal[:] = [_Held(Runs(spec, state))]

    def convert(self, converted: Callable[[Runs], Runs]) -> None:
        """Put the state under another spec. The buffers close, since they are of the old one."""
        with self._lock:
            self._change(lambda old: _Held(converted(old.runs)))

    def warn(self, remarks: Mapping[str, str]) -> None:
        """Warn of each topic once."""
        for topic, message in remarks.items():
            if topic not in self._warned:
                warn(message)
                self._warned.add(topic)

    def _change(self, changed: Callable[[_Held], _Held]) -> None:
        old = self._settled()
        while not self._commit(old, [changed(old)], 0):
            old = self._settled()

    def _commit(self, old: _Held, new: list[Any], settled: int) -> bool:
        """False if a signal handler has changed the state meanwhile, since the lock does not keep one out."""
        if is_current := self.journal[0] is old:
            self.journal[: 1 + settled] = new
        return is_current

    def _settled(self, ready: int | None = None) -> _Held:
        """Add what waits to the state, and what was sent: all of it, or the first few that are `ready`."""
        self.held.budget = -1.0
        held = (waiting := self.journal.copy()).pop(0)
        if waiting or held.sent:
            arrived = held.sent[:ready]
            for one in arrived:
                one.device_batch.transfer.opened()  # a fault of the device must not pass for a fault of the batch
            alike = [[*chain(*run)] for _, run in groupby(arrived, lambda one: one.buffer.kind)]
            runs, refusals = held.runs, [*held.refusals]
            for records in by_buffer(waiting) + alike:
                runs = self._with(runs, records, refusals)
            old, held = held, _Held(runs, held.buffers.values(), refusals, held.sent[len(arrived) :])
            if not self._commit(old, [held], len(waiting)):
                return self._settled(ready)
        if held.refusals:
            self.journal[0] = _Held(held.runs, held.buffers.values(), held.refusals[1:], held.sent)
            raise InputError(held.refusals[0])
        return held  # type: ignore[no-any-return]

    def _with(self, runs: Runs, records: list[Any], refusals: list[str]) -> Runs:
        """Return the runs with the batches of one buffer added.

        A metric may refuse a batch that has waited. That batch is dropped, and the others count.
        """
        buffer = records[0]
        try:
            return _added(runs, buffer.path, buffer.states(records))
        except MemoryError:
            raise
        except buffer.faults as error:
            if len(records) == buffer.width:
                refusals.append(f"{buffer.name_of(records)} was refused, and is left out: {error}")
                return runs
        middle = len(records) // buffer.width // 2 * buffer.width
        for half in (records[:middle], records[middle:]):
            runs = self._with(runs, half, refusals)
        return runs


def _added(runs: Runs, path: Path, states: Sequence[Any], may_wait: bool = False) -> Runs:
    """Return the runs with these states too.

    A member's rows are added as a state of the whole container that has no others.
    """
    whole = [runs.spec.with_at(runs.spec.empty, path, state) for state in states] if path else states
    return runs.plus(whole, may_wait=may_wait)
