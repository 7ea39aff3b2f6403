"""From stored pieces to the states of a Window. Adding is exact, so nobody can tell when rows became a state.

The windows here have no `keep`, since only the whole monitor knows which pane is the newest.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...compose.keyed import KeyedState
from ...compose.window import Window
from ...core.conflicts import Conflict, merge_schemas
from ...inputs.batch import Schema
from ...internal import spec_of
from ...state.format import Reader, Writer
from .dimensions import widened
from .pairs import Pairs, in_batches, read
from .store import StoredChunk
from .subtraction import without


class Terms(NamedTuple):
    """The states that some pieces stand for: those to add, and those that corrections take out."""

    window: Window
    added: list[KeyedState]
    withdrawn: list[KeyedState]

    def net(self) -> KeyedState | None:
        """Return None if the withdrawn rows are not there, since they were evicted before their correction came."""
        spec, state = spec_of(self.window), self.gross()
        try:
            return without(spec, state, spec.add(self.withdrawn)) if self.withdrawn else state
        except Conflict:
            return None

    def gross(self) -> KeyedState:
        spec = spec_of(self.window)
        return self.added[0] if len(self.added) == 1 else spec.add([spec.empty, *self.added])

    def remains(self) -> KeyedState:
        """Return what a Window remembers of these rows once they are past `keep`."""
        spec = spec_of(self.window)
        signed = [(1, state) for state in self.added] + [(-1, state) for state in self.withdrawn]
        omitted = sum((sign * state.omitted_by_leaf for sign, state in signed), spec.empty.omitted_by_leaf)
        expired = sum((sign * spec.rows_seen(state) for sign, state in signed), spec.empty.extra)
        schema = merge_schemas({}, *(state.schema for state in self.added))
        return replace(spec.empty, omitted_by_leaf=omitted.clip(0), extra=expired.clip(0), schema=schema, total=None)  # type: ignore[no-any-return]

    def kept(self, first: int, last: int) -> KeyedState:
        """Return the state of these panes. Earlier ones count as expired, and later ones are left out."""
        inside, before = self._between(first, last), self._between(-(2**62), first - 1)
        state = inside.net() or inside.gross()
        if not any(len(one.keys) for one in before.added):
            return state
        expired = before.remains()
        return replace(state, extra=expired.extra, schema=merge_schemas(state.schema, expired.schema), total=None)

    def _between(self, first: int, last: int) -> "Terms":
        cut = partial(between, self.window, first=first, last=last)
        return Terms(self.window, [*map(cut, self.added)], [*map(cut, self.withdrawn)])


def between(window: Window, state: KeyedState, first: int, last: int) -> KeyedState:
    """Return a window's state with only the panes from `first` to `last`."""
    spec = spec_of(window)
    if len(places := spec.places(state, first, last + 1)) == len(state.keys):
        return state
    if len(places):
        return spec.only(state, places)
    return replace(spec.empty, omitted_by_leaf=state.omitted_by_leaf, total=None)  # type: ignore[no-any-return]


def without_counts(state: KeyedState) -> KeyedState:
    """Return a window's state without its omitted and expired rows, which belong to no pane."""
    zeros = np.zeros_like(state.omitted_by_leaf), np.zeros_like(state.extra)
    return replace(state, omitted_by_leaf=zeros[0], extra=zeros[1], total=None)


def terms_of(window: Window, pieces: Sequence[StoredChunk], form: Schema, more: Sequence[Pairs] = ()) -> Terms:
    spec, rows = spec_of(window), [Pairs.of_piece(piece) for piece in pieces if not piece[2]]
    added = [spec.read(Reader(data)) for _, _, is_state, data in pieces if is_state]
    added += tallies(window, [*more, *(pairs for pairs, withdrawn in rows if not withdrawn)])
    withdrawn = tallies(window, [pairs for pairs, withdrawn in rows if withdrawn])
    return Terms(window, *([widened(spec, state, form) for state in states] for states in (added, withdrawn)))


def as_pieces(remains: bytes | None) -> list[StoredChunk]:
    """Return the fact that holds what is left of evicted rows as a piece, if it is set."""
    return [(0, "", True, remains)] if remains else []


def tallies(window: Window, many: list[Pairs]) -> list[KeyedState]:
    return [*map(spec_of(window).tally, in_batches(partial(read, window, grouped=True), many, skip=False))]


def state_bytes(window: Window, state: KeyedState) -> bytes:
    out = Writer()
    spec_of(window).write(state, out)
    return out.sealed()
