"""The base of every accumulator that holds sums of its own."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .. import kernels
from ..inputs.batch import Batch, Form, Rows
from ..inputs.classified import SCORE_COLUMNS
from ..inputs.column import Array
from ..inputs.routers import combined
from ..inputs.settings import DEFAULTS, Reading, listed
from ..state.format import Reader, Writer, check
from ..state.moments import NO_MOMENTS, Moments
from ..threads import LOCK, in_parts
from .accumulator import Accumulator, Commits, Route
from .conflicts import agreed, check_countable

Parts = tuple[Any, ...]  # Tables, Cells or Sketches: each can total, write and read itself

# A tally has a fixed cost, so rows wait until they take this many bytes, or as many as the sums do.
# There may be very many groups, so theirs get less room.
_BACKLOG, _ROUTED_BACKLOG, _PIECE_OVERHEAD = 1 << 18, 1 << 13, 1 << 10
_BYTES_PER_THREAD = 1 << 18  # of rows; fewer do not repay waking one


@dataclass(slots=True, eq=False)
class State:
    """Never changed once it is made."""

    parts: Parts
    count: int = 0
    omitted: int = 0
    form: Form = field(default_factory=dict)
    backlog: tuple[Rows, ...] = ()  # counted already, but not yet in `parts`
    backlog_bytes: int = 0
    patience: int = _BACKLOG


class Metric(Accumulator):
    """Subclass this for a new accumulator: write `_prepare`, `_tally` and `_compute`.

    `__init__` takes a dict of the reading settings, then the subclass's own settings as plain JSON values.
    All go by their keywords in the subclass's constructor, which loading calls with them.
    """

    _state: State
    _empty: ClassVar[Parts] = (NO_MOMENTS,)
    _reading_settings: ClassVar[frozenset[str]] = frozenset(DEFAULTS)
    _reads_probabilities: ClassVar[bool] = False
    _reductions: ClassVar[frozenset[str] | None] = None  # what a GPU must work out; None is every score
    _stashes: ClassVar[bool] = False  # whether finite class scores with labels in range are always accepted
    _block: ClassVar[int] = 1 << 18  # rows that are tallied at a time

    def __init__(self, reading: Mapping[str, Any] | None = None, /, **settings: Any) -> None:
        if unknown := set(reading or {}) - self._reading_settings:
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {min(unknown)!r}")
        self._reading = Reading(reading or {})
        taken = [name for name in DEFAULTS if name in self._reading_settings and reading is not None]
        self._settings = {name: getattr(self._reading, name) for name in taken} | settings
        self._need_loss = frozenset([self._reading.key] * self._reads_probabilities)
        self._restore(State(self._empty))

    @abstractmethod
    def _prepare(self, batch: Batch) -> Rows:
        """Check the batch, and reduce each row to what `_tally` needs."""

    @abstractmethod
    def _tally(self, rows: Rows) -> Parts:
        """The sums of one or more rows, shaped like `_empty`. It refuses nothing."""

    def _limited(self, state: State) -> State:
        """The state, or a Conflict if it is past a stated limit."""
        return state

    def _is_consistent(self, state: State) -> bool:
        """Whether the sums of a loaded state fit the settings."""
        return True

    def _parts(self) -> Parts:
        state: State = self._snapshot()
        return state.parts

    def _moments(self, term: int = 0) -> Moments:
        """One term of the last part."""
        return Moments.at(self._parts()[-1], term)

    def _may_stash(self, classes: int) -> bool:
        reading = self._reading
        plain = not isinstance(reading.classes, list) and reading.class_axis in (-1, 1)
        return self._stashes and plain and self._state.form.get(SCORE_COLUMNS) == classes

    def _leaves(self) -> Iterator["Metric"]:
        yield self

    def _described(self) -> dict[str, Any]:
        return self._settings

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        return cls(**settings)

    def _read(self, batch: Batch) -> list[Rows]:
        return [self._prepare(batch)]

    def _split(self, rows: Iterator[Rows]) -> dict[Route, Any]:
        mine = next(rows)
        if not mine.route:
            return {(): self._state_of(mine, _BACKLOG)} if mine.size else {}
        return {route: self._state_of(part, _ROUTED_BACKLOG) for route, part in _by_route(mine)}

    def _state_of(self, rows: Rows, patience: int) -> State:
        if (size := rows.nbytes + _PIECE_OVERHEAD) <= max(patience, self._parts_bytes(self._state)):
            return State(self._empty, rows.size, 0, rows.form, (rows.copy(),), size, patience)
        return State(self._total(self._tallies(rows)), rows.size, 0, rows.form)

    def _tallies(self, rows: Rows) -> list[Parts]:
        least = _BYTES_PER_THREAD * rows.size // max(rows.nbytes, 1)
        return in_parts(lambda start, stop: self._tally(rows.part(start, stop)), rows.size, least, self._block)

    def _total(self, many: list[Parts]) -> Parts:
        many = [parts for parts in many if parts is not self._empty]
        if len(many) < 2:
            return many[0] if many else self._empty
        return tuple(same[0].total(same) for same in zip(*many, strict=True))

    def _parts_bytes(self, state: State) -> int:
        return 0 if state.parts is self._empty else sum(part.nbytes for part in state.parts)

    def _settled(self, state: State) -> State:
        if not state.backlog:
            return state
        tallies = [parts for rows in Rows.joined(state.backlog) for parts in self._tallies(rows)]
        return State(self._total([state.parts, *tallies]), state.count, state.omitted, state.form)

    def _blank(self, omitted: Iterator[int]) -> State:
        return State(self._empty, omitted=next(omitted))

    def _plan(self, states: Sequence[State], commits: Commits) -> None:
        old = self._state
        new = State(old.parts, old.count, old.omitted, old.form, old.backlog, old.backlog_bytes, old.patience)
        parts, backlog = [old.parts], [*old.backlog]
        for state in states:
            new.form = agreed(new.form, state.form)
            new.count += state.count
            new.omitted += state.omitted
            new.backlog_bytes += state.backlog_bytes
            new.patience = state.patience
            parts.append(state.parts)
            backlog += state.backlog
        check_countable(new.count, new.omitted)
        new.parts, new.backlog = self._total(parts), tuple(backlog)
        if new.backlog_bytes > new.patience and new.backlog_bytes > self._parts_bytes(new):
            new = self._settled(new)
        commits.append(partial(setattr, self, "_state", self._limited(new)))

    def _current(self) -> State:
        self._state = self._settled(self._state)
        return self._state

    def _restore(self, state: State) -> None:
        self._state = state

    def _summary(self, state: State) -> tuple[int, int, Form]:
        return state.count, state.omitted, state.form

    def _counts(self) -> tuple[int, int]:
        with LOCK:
            self._catch_up()
            return self._state.count, self._state.omitted

    def _write(self, state: State, out: Writer) -> None:
        out.integers(state.count, state.omitted)
        out.json(state.form)
        for part in state.parts:
            part.write(out)

    def _parse(self, source: Reader) -> State:
        (count, omitted), form = source.integers(2), read_form(source)
        state = State(tuple(part.read(source) for part in self._empty), count, omitted, form)
        check(min(count, omitted) >= 0 and (count or not (form or self._parts_bytes(state))), "counts")
        check(not count or self._is_consistent(state), "sums")
        return state

    def __repr__(self) -> str:
        shown = {name: value for name, value in self._settings.items() if value != DEFAULTS.get(name)}
        settings = [f"{name}={listed(v) if isinstance(v, list) else repr(v)}" for name, v in shown.items()]
        headline = next(iter(self.compute().items()), ("", 0.0))
        return f"<{type(self).__name__}({', '.join(settings)}): {self.count:,} rows, {headline[0]} {headline[1]:.4g}>"


def read_form(source: Reader) -> Form:
    form: Form = source.json()
    check(isinstance(form, dict) and all(type(value) in (int, str) for value in form.values()), "form")
    return form


def _by_route(rows: Rows) -> Iterator[tuple[Route, Rows]]:
    codes, routes = combined(list(rows.route))
    if len(routes) == 1:
        yield routes[0], Rows(rows.size, rows.columns, rows.form, rows.names)
        return
    codes = codes.astype(np.int64, copy=False)

    def sort(start: int, stop: int) -> tuple[Array, dict[str, Array]]:
        edges, order = np.zeros(len(routes) + 1, np.int64), np.empty(stop - start, np.int64)
        kernels.counts.order_by(codes[start:stop], edges, order)
        return edges, {name: column[start:stop].take(order, 0) for name, column in rows.columns.items()}

    # In blocks, so that the gathering stays in the cache.
    blocks = in_parts(
        sort, rows.size, 1 << 17, max((1 << 21) * rows.size // max(rows.nbytes, rows.size), 256 * len(routes))
    )
    for code in np.flatnonzero(sum(np.diff(edges) for edges, _ in blocks)).tolist():
        spans = [(slice(*edges[code : code + 2].tolist()), columns) for edges, columns in blocks]
        columns = {name: np.concatenate([held[name][span] for span, held in spans]) for name in rows.columns}
        yield routes[code], Rows(sum(span.stop - span.start for span, _ in spans), columns, rows.form, rows.names)
