"""The joined rows, kept by pane and group so that a log call touches only the cells of its own rows.

A cell is a state, and the rows that have come since it was made. They are added to it when they take as much
room as it does. Adding is exact, so a snapshot cannot tell when that happened.
"""

from collections.abc import Collection, Sequence
from functools import partial
from sqlite3 import Connection
from typing import Any

import numpy as np

from ..compose.keyed import MAX_MEMBERS, KeyedState
from ..compose.window import Window
from ..core.conflicts import agreed
from ..errors import InputError
from ..inputs.batch import Rows
from ..inputs.classified import SCORE_COLUMNS
from ..inputs.labels import LABEL_TYPE
from ..metrics.confusion_matrix import MAX_LABELS
from ..state.format import Reader, Writer
from .database import among, get_fact, set_fact
from .halves import form_of
from .join import Cell, Ledger
from .pairs import Pairs, in_batches, read

Piece = tuple[int, str, bool, bytes]  # pane, group, whether it is a state or rows, and the bytes

_ROOM = 1 << 15  # bytes of rows that any cell may hold
_PIECE_OVERHEAD = 64
_LIMITS = {
    "groups": (MAX_MEMBERS, "Were ids passed as by=? Group by something coarser."),
    "panes": (MAX_MEMBERS, "Start a new file, with a shorter keep= or a longer step=."),
    "labels": (MAX_LABELS, "Were ids passed as labels?"),
}


class Cells:
    """The cells of one file, within one transaction."""

    def __init__(self, db: Connection, ledger: Ledger, window: Window) -> None:
        self._db, self._ledger, self._window = db, ledger, window

    @property
    def oldest(self) -> float:
        """The first pane that is kept."""
        return -np.inf if self._ledger.newest is None else self._window._spec.oldest_kept(self._ledger.newest)

    def expect(self, cells: Collection[Cell]) -> None:
        """Refuse predictions whose groups or panes would be more than a Window can hold."""
        window, panes = self._window, {cell.pane for cell in cells}
        if "by" in window._spec.arguments:
            self._admit("groups", {cell.group for cell in cells}, max(panes))
        if window._keep is None or window._keep > MAX_MEMBERS * window._step:
            self._admit("panes", panes, max(panes))

    def _admit(self, kind: str, values: Collection[Any], pane: int) -> None:
        """Note groups, panes or labels that are in use up to `pane`, or refuse more than a state can hold."""
        known = dict(among(self._db, f"SELECT value, pane FROM seen WHERE kind = '{kind}' AND value IN", [*values]))
        count, (limit, fix) = self._ledger.seen.get(kind, 0) + len(values) - len(known), _LIMITS[kind]
        if count > limit:
            raise InputError(f"There would be over {limit:,} {kind}. {fix}")
        later = [(kind, value, pane) for value in values if value not in known or known[value] < pane]
        self._db.executemany("REPLACE INTO seen VALUES (?, ?, ?)", later)
        self._ledger.seen[kind] = count

    def add(self, matches: list[Pairs]) -> list[Pairs]:
        """Store those rows whose halves fit together, and give them."""
        oldest = self.oldest
        accepted = [pairs for batch in in_batches(self._accept, matches, skip=True) for pairs in batch]
        pieces = [(pairs.pane, pairs.group, False, pairs.to_bytes()) for pairs in accepted]
        self._db.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?)", pieces)
        self._db.executemany(
            f"INSERT INTO cells VALUES (?1, ?2, {_ROOM} - ?3) ON CONFLICT (pane, slice) DO UPDATE SET room = room - ?3",
            [(pane, group, len(data) + _PIECE_OVERHEAD) for pane, group, _, data in pieces],
        )
        matched, joined = (sum(len(pairs.preds) for pairs in many) for many in (matches, accepted))
        self._ledger.joined += joined
        self._ledger.refused += matched - joined
        if self.oldest > oldest:
            self._forget_old_keys()
        # Tidying is rationed by the size of the call, at more than the rate at which calls make work.
        self._evict(len(pieces) + 2)
        self._fold(joined // 256 + 1)
        return accepted

    def _accept(self, matches: list[Pairs]) -> list[Pairs]:
        rows, ledger = read(self._window, matches, grouped=False), self._ledger
        form, kept = form_of(rows, ledger.form), [part for part in rows if part.size]
        if kept:
            newest = max(max(part.route[0][1]) for part in kept)
            discovering = [part for part in kept if LABEL_TYPE in part.form and SCORE_COLUMNS not in part.form]
            if labels := {label for part in discovering for label in _labels(part)}:
                self._admit("labels", labels, newest)
            ledger.newest = newest if ledger.newest is None else max(ledger.newest, newest)
        ledger.form = form
        return matches

    def _forget_old_keys(self) -> None:
        self._db.execute("DELETE FROM coverage WHERE pane < ?", (self.oldest,))
        for kind in self._ledger.seen:
            gone = self._db.execute("DELETE FROM seen WHERE kind = ? AND pane < ?", (kind, self.oldest))
            self._ledger.seen[kind] -= gone.rowcount

    def _take(self, cell: tuple[int, str]) -> list[Piece]:
        pieces = self._db.execute("SELECT * FROM pieces WHERE pane = ? AND slice = ?", cell).fetchall()
        for table in ("pieces", "cells"):
            self._db.execute(f"DELETE FROM {table} WHERE pane = ? AND slice = ?", cell)
        return pieces

    def _evict(self, most: int) -> None:
        """Of cells past `keep`, leave only what a Window remembers."""
        old = self._db.execute("SELECT pane, slice FROM cells WHERE pane < ? LIMIT ?", (self.oldest, most)).fetchall()
        if old:
            window = self._window
            states = states_of(window, [piece for cell in old for piece in self._take(cell)] + self._expired())
            states.append(window._spec.empty)  # every row may have been ignored
            rest = KeyedState(
                tuple(map(sum, zip(*(state.omitted_by_leaf for state in states), strict=True))),
                agreed(*(state.form for state in states)),
                sum(map(window._spec.rows_seen, states)),
            )
            set_fact(self._db, "expired", _state_bytes(window, rest))

    def _expired(self) -> list[Piece]:
        data = get_fact(self._db, "expired")
        return [] if data is None else [(0, "", True, data)]

    def _fold(self, most: int) -> None:
        query = "SELECT pane, slice FROM cells WHERE room < 0 ORDER BY room LIMIT ?"
        for cell in self._db.execute(query, (most,)).fetchall():
            data = _state_bytes(self._window, total(self._window, self._take(cell))._state())
            self._db.execute("INSERT INTO pieces VALUES (?, ?, 1, ?)", (*cell, data))
            self._db.execute("INSERT INTO cells VALUES (?, ?, ?)", (*cell, max(_ROOM, len(data))))

    def pieces(self, first_pane: float) -> list[Piece]:
        return self._db.execute("SELECT * FROM pieces WHERE pane >= ?", (first_pane,)).fetchall() + self._expired()


def total(window: Window, pieces: Sequence[Piece]) -> Window:
    return window._of(window._spec.add([window._spec.empty, *states_of(window, pieces)]))


def states_of(window: Window, pieces: Sequence[Piece]) -> list[KeyedState]:
    states = [window._spec.read(Reader(data)) for _, _, is_state, data in pieces if is_state]
    many = [Pairs.from_bytes(pane, group, data) for pane, group, is_state, data in pieces if not is_state]
    for rows in in_batches(partial(read, window, grouped=True), many, skip=False):
        states.append(window._spec.tally(rows))
    return states


def _labels(rows: Rows) -> Sequence[Any]:
    return rows.names or np.union1d(rows["true"], rows["predicted"]).tolist()


def _state_bytes(window: Window, state: KeyedState) -> bytes:
    out = Writer()
    window._spec.write(state, out)
    return out.sealed()
