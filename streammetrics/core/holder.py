"""The one mutable thing: a state, and the batches that wait to be added to it.

Every change is one assignment or one append, so an interrupt leaves the old rows or the new, and a read needs no lock.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Any, NamedTuple, Protocol

from ..errors import InputError, warn
from ..gpu.shipment import Shipment
from ..threads import Guarded
from .conflicts import Conflict
from .spec import Path, Spec

# A tally has a fixed cost, so batches wait until they take this many bytes, or as many as the state does.
PATIENCE = 4 << 20
BYTES_PER_ROW = 32  # a waiting batch costs its rows, or its bytes over this, whichever is more
# Non-blocking updates are looked at when there are this many, or they take PATIENCE bytes.
_MOST_SENT = 64
_MOST_BYTES_UNDER_WAY = 1 << 28  # a device that is further behind than this is waited for

Piece = tuple[Any, ...]  # one waiting batch: its cost, then whatever its lane keeps


class Lane(Protocol):
    """Batches of one kind, which can be added together later."""

    @property
    def kind(self) -> Hashable: ...
    @property
    def path(self) -> Path: ...

    def take(self, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> Piece | None:
        """A copy of the arguments, if they are of this kind and cannot be refused."""

    def states(self, pieces: Sequence[Piece], suspicions: dict[str, str]) -> list[Any]: ...


class _Sent(NamedTuple):
    """A non-blocking update, and the piece that its lane gets."""

    number: int
    shipment: Shipment
    lane: Lane


@dataclass(slots=True, eq=False)
class _Held:
    state: Any
    waiting: dict[Lane, list[Piece]]  # a lane opens with a batch that the state has taken, so its form fits
    budget: int
    refusals: tuple[str, ...]  # of batches that had waited, yet to be raised
    sent: list[_Sent]  # in order. They are added after what waits, for which room was promised
    spent: int = 0
    sent_bytes: int = 0


def _held(state: Any, lanes: Iterable[Lane], refusals: tuple[str, ...] = (), sent: Sequence[_Sent] = ()) -> _Held:
    budget = min(max(PATIENCE, state.nbytes) // BYTES_PER_ROW, state.room)
    return _Held(state, {lane: [] for lane in lanes}, budget, refusals, [*sent], 0, _bytes_of(sent))


def _bytes_of(sent: Sequence[_Sent]) -> int:
    return sum([one.shipment.parcel.nbytes for one in sent])


class Holder(Guarded):
    """Shared by an accumulator and its live members, each of which has a path into the state."""

    def __init__(self, spec: Spec, state: Any) -> None:
        super().__init__()
        self.spec, self.held = spec, _held(state, ())
        self._warned: set[str] = set()
        self._updates_sent = 0

    def state(self, path: Path) -> Any:
        """With all that was waiting."""
        if (held := self.held).spent or held.refusals or held.sent:
            with self._lock:
                held = self._settled()
        return self.spec.at(held.state, path)[1]

    def wait(self, lane: Lane, piece: Piece) -> bool:
        """Whether the piece was put aside. It is not if its lane is closed, or a limit is near."""
        with self._lock:
            held = self.held
            if held.spent + piece[0] > held.budget:
                held = self._settled()
            if (pieces := held.waiting.get(lane)) is None or piece[0] > held.budget:
                return False
            held.spent += piece[0]
            pieces.append(piece)
        return True

    def send(self, lane: Lane, shipment: Shipment) -> None:
        """Take a batch that is on its way from a device, unless an earlier one turns out to be refused."""
        with self._lock:
            held = self.held
            self._updates_sent += 1
            if held.refusals or len(held.sent) >= _MOST_SENT or held.sent_bytes >= PATIENCE:
                ready = len([*takewhile(lambda one: one.shipment.parcel.has_arrived(), held.sent)])
                while held.sent_bytes - _bytes_of(held.sent[:ready]) > _MOST_BYTES_UNDER_WAY:
                    ready += 1
                held = self._settled(ready) if ready or held.refusals else held
            held.sent_bytes += shipment.parcel.nbytes
            held.sent.append(_Sent(self._updates_sent, shipment, lane))

    def add(self, path: Path, states: Sequence[Any], opening: Sequence[Lane] = ()) -> None:
        """Add states to the member at `path`, or raise Conflict. New lanes replace those of their kind."""
        with self._lock:
            held, kinds = self._settled(), [lane.kind for lane in opening]
            lanes = [*opening, *(lane for lane in held.waiting if lane.kind not in kinds)]
            self.held = _held(self._added(held.state, path, states), lanes)

    def replace(self, path: Path, state: Any) -> None:
        """The lanes close, since their forms may no longer fit."""
        with self._lock:
            self.held = _held(self.spec.with_at(self._settled().state, path, state) if path else state, ())
            self._updates_sent = self._updates_sent if path else 0

    def warn(self, suspicions: Mapping[str, str]) -> None:
        """Warn of each topic once."""
        for topic, message in suspicions.items():
            if topic not in self._warned:
                warn(message)
                self._warned.add(topic)

    def _added(self, root: Any, path: Path, states: Sequence[Any]) -> Any:
        spec, old = self.spec.at(root, path)
        return self.spec.with_at(root, path, spec.add([old, *states]))

    def _settled(self, ready: int | None = None) -> _Held:
        """With what waits, and what was sent: all of it, or the first few that are `ready`."""
        if (held := self.held).spent or held.sent:
            state, refusals, suspicions = held.state, [*held.refusals], dict[str, str]()
            for lane, pieces in held.waiting.items():
                if pieces:
                    state = self._with_pieces(state, lane, pieces, refusals, suspicions)
            arrived = held.sent[:ready]
            for one in arrived:
                one.shipment.parcel.opened()  # a fault of the device must not pass for a fault of the batch
            for _, run in groupby(arrived, lambda one: one.lane):
                state = self._with_sent(state, [*run], refusals, suspicions)
            held = self.held = _held(state, held.waiting, tuple(refusals), held.sent[len(arrived) :])
            self.warn(suspicions)
        if held.refusals:
            self.held = _held(held.state, held.waiting, held.refusals[1:], held.sent)
            raise InputError(held.refusals[0])
        return held

    def _with_pieces(
        self, state: Any, lane: Lane, pieces: Sequence[Piece], refusals: list[str], suspicions: dict[str, str]
    ) -> Any:
        """A metric may refuse what its roles promised to take. That batch is dropped, and the others count."""
        try:
            return self._added(state, lane.path, lane.states(pieces, suspicions))
        except (ValueError, Conflict) as error:
            if len(pieces) == 1:
                refusals.append(f"An earlier batch was refused, and is left out: {error}")
                return state
        for half in (pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]):
            state = self._with_pieces(state, lane, half, refusals, suspicions)
        return state

    def _with_sent(self, state: Any, run: Sequence[_Sent], refusals: list[str], suspicions: dict[str, str]) -> Any:
        lane = run[0].lane
        try:
            return self._added(state, lane.path, lane.states(run, suspicions))
        except (MemoryError, Warning):
            raise
        except Exception as error:  # a metric sees these rows for the first time, and might fail on them for ever
            if len(run) == 1:
                refusals.append(f"Non-blocking update {run[0].number} was refused, and is left out: {error}")
                return state
        for half in (run[: len(run) // 2], run[len(run) // 2 :]):
            state = self._with_sent(state, half, refusals, suspicions)
        return state
