"""From stored pieces to the states of a Window. Adding is exact, so nobody can tell when rows became a state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...compose.keyed import KeyedState
from ...compose.window import Window
from ...core.conflicts import Conflict, merge_schemas
from ...internal import spec_of
from ...state.format import Reader, Writer
from .pairs import Pairs, in_batches, read
from .store import StoredChunk
from .subtraction import without


def pane_state(window: Window, pieces: Sequence[StoredChunk], more: Sequence[Pairs] = ()) -> KeyedState:
    """Of one pane."""
    added, withdrawn = _states(window, pieces, more)
    return _net(window, added, withdrawn) or spec_of(window).add([spec_of(window).empty, *added])


def folded(window: Window, pieces: Sequence[StoredChunk]) -> KeyedState | None:
    """One state that can stand for the pieces of a cell, if there is one."""
    return _net(window, *_states(window, pieces, ()))


def _net(window: Window, added: list[KeyedState], withdrawn: list[KeyedState]) -> KeyedState | None:
    """None if the withdrawn rows are not there, since they were evicted before their correction came."""
    spec = spec_of(window)
    state = spec.add([spec.empty, *added])
    try:
        return without(spec, state, spec.add(withdrawn)) if withdrawn else state
    except Conflict:
        return None


def remains_of(
    window: Window, pieces: Sequence[StoredChunk], earlier: bytes | None, more: Sequence[Pairs] = ()
) -> KeyedState:
    """What a Window remembers of rows that are past `keep`. `earlier` is that of those evicted before."""
    spec = spec_of(window)
    added, withdrawn = _states(window, [*pieces, *([(0, "", True, earlier)] if earlier else [])], more)
    signed = [(1, state) for state in added] + [(-1, state) for state in withdrawn]
    omitted = sum((sign * state.omitted_by_leaf for sign, state in signed), spec.empty.omitted_by_leaf)
    expired = sum((sign * spec.rows_seen(state) for sign, state in signed), spec.empty.extra)
    schema = merge_schemas({}, *(state.schema for state in added))
    return replace(spec.empty, omitted_by_leaf=omitted.clip(0), extra=expired.clip(0), schema=schema, total=None)  # type: ignore[no-any-return]


def _states(
    window: Window, pieces: Sequence[StoredChunk], more: Sequence[Pairs]
) -> tuple[list[KeyedState], list[KeyedState]]:
    """Those to add, and those to take out."""
    rows = [Pairs.of_piece(piece) for piece in pieces if not piece[2]]
    added = [spec_of(window).read(Reader(data)) for _, _, is_state, data in pieces if is_state]
    added += _tallies(window, [*more, *(pairs for pairs, withdrawn in rows if not withdrawn)])
    return added, _tallies(window, [pairs for pairs, withdrawn in rows if withdrawn])


def _tallies(window: Window, many: list[Pairs]) -> list[KeyedState]:
    return [*map(spec_of(window).tally, in_batches(partial(read, window, grouped=True), many, skip=False))]


def state_bytes(window: Window, state: KeyedState) -> bytes:
    out = Writer()
    spec_of(window).write(state, out)
    return out.sealed()
