"""The joined rows, kept by pane and group so that a log call touches only the cells of its own rows.

A cell is a state, and the rows that have come since it was made. They are added to it when they take as much
room as it does. Adding is exact, so a snapshot cannot tell when that happened.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from sqlite3 import Connection
from typing import Any, TypeVar

import numpy as np

from ..compose.keyed import MAX_MEMBERS, KeyedState
from ..compose.window import Window
from ..errors import InputError
from ..inputs.batch import Rows
from ..inputs.labels import LABEL_TYPE
from ..inputs.routers import ByKey
from ..metrics.accumulator import Conflict, agreed
from ..metrics.confusion_matrix import MAX_LABELS
from ..state.format import Reader, Writer
from .database import among, get_fact, set_fact
from .halves import batch_of, form_of
from .join import Ledger, Match
from .values import decoded

Piece = tuple[int, str, bool, bytes]  # pane, group, whether it is a state or rows, and the bytes
Result = TypeVar("Result")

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
        return -np.inf if self._ledger.newest is None else self._window._oldest_kept(self._ledger.newest)

    def admit(self, kind: str, values: Collection[Any], pane: int) -> None:
        """Note groups, panes or labels that are in use up to `pane`, or refuse more than a state can hold."""
        known = dict(among(self._db, f"SELECT value, pane FROM seen WHERE kind = '{kind}' AND value IN", [*values]))
        count, (limit, fix) = self._ledger.seen.get(kind, 0) + len(values) - len(known), _LIMITS[kind]
        if count > limit:
            raise InputError(f"There would be over {limit:,} {kind}. {fix}")
        later = [(kind, value, pane) for value in values if value not in known or known[value] < pane]
        self._db.executemany("REPLACE INTO seen VALUES (?, ?, ?)", later)
        self._ledger.seen[kind] = count

    def add(self, matches: list[Match]) -> list[Match]:
        """Store those rows whose halves fit together, and give them."""
        accepted: list[Match] = []
        cells: dict[tuple[Any, ...], list[Match]] = defaultdict(list)
        step, oldest = self._window._step, self.oldest
        for alike in _by_types(matches):
            accepted += [match for part in _in_parts(self._accept, alike, skip=True) for match in part]
        for match in accepted:
            cells[match[4] // step, match[2], match[0], match[5]].append(match)
        pieces = [(pane, group, False, _rows_bytes(rows)) for (pane, group, *_), rows in cells.items()]
        self._db.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?)", pieces)
        self._db.executemany(
            f"INSERT INTO cells VALUES (?1, ?2, {_ROOM} - ?3) ON CONFLICT (pane, slice) DO UPDATE SET room = room - ?3",
            [(pane, group, len(data) + _PIECE_OVERHEAD) for pane, group, _, data in pieces],
        )
        self._ledger.joined += len(accepted)
        self._ledger.refused += len(matches) - len(accepted)
        if self.oldest > oldest:
            self._forget_old_keys()
        # Tidying is rationed by the size of the call, at more than the rate at which calls make work.
        self._evict(len(pieces) + 2)
        self._fold(len(matches) // 256 + 1)
        return accepted

    def _accept(self, matches: list[Match]) -> list[Match]:
        rows, ledger = _read(self._window, matches, grouped=False), self._ledger
        form, kept = form_of(rows, ledger.form), [part for part in rows if part.size]
        if kept:
            newest = max(max(part.route[0][1]) for part in kept)
            if labels := {label for part in kept if LABEL_TYPE in part.form for label in _labels(part)}:
                self.admit("labels", labels, newest)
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
            rest = KeyedState(
                tuple(map(sum, zip(*(state.omitted for state in states), strict=True))),
                agreed(*(state.form for state in states)),
                sum(state.expired + window._summary(state)[0] for state in states),
            )
            set_fact(self._db, "expired", _state_bytes(window, rest))

    def _expired(self) -> list[Piece]:
        data = get_fact(self._db, "expired")
        return [] if data is None else [(0, "", True, data)]

    def _fold(self, most: int) -> None:
        query = "SELECT pane, slice FROM cells WHERE room < 0 ORDER BY room LIMIT ?"
        for cell in self._db.execute(query, (most,)).fetchall():
            data = _state_bytes(self._window, total(self._window, self._take(cell))._snapshot())
            self._db.execute("INSERT INTO pieces VALUES (?, ?, 1, ?)", (*cell, data))
            self._db.execute("INSERT INTO cells VALUES (?, ?, ?)", (*cell, max(_ROOM, len(data))))

    def pieces(self, first_pane: float) -> list[Piece]:
        return self._db.execute("SELECT * FROM pieces WHERE pane >= ?", (first_pane,)).fetchall() + self._expired()


def total(window: Window, pieces: Sequence[Piece]) -> Window:
    result = window.empty()
    result._add(states_of(window, pieces))
    return result


def states_of(window: Window, pieces: Sequence[Piece]) -> list[KeyedState]:
    states, matches = [], []
    for pane, group, is_state, data in pieces:
        source, time = Reader(data), pane * window._step
        if is_state:
            states.append(window._parse(source))
        else:
            pred_type, preds, weights, label_type, labels = source.json()
            rows = zip(preds, weights or [1] * len(preds), labels, strict=True)
            matches += [(pred_type, pred, group, weight, time, label_type, label) for pred, weight, label in rows]
    for alike in _by_types(matches):
        for read in _in_parts(lambda part: _read(window, part, grouped=True), alike):
            states += window._states_of(read)
    return states


def _read(window: Window, matches: list[Match], grouped: bool) -> list[Rows]:
    pred_types, preds, groups, weights, times, label_types, labels, *_ = zip(*matches, strict=True)
    batch = batch_of(
        window,
        decoded(label_types[0], labels),
        decoded(pred_types[0], preds),
        sample_weight=None if set(weights) == {1} else np.array(weights, float),
        by=_keys(groups) if grouped and groups[0] else None,
    )
    # The times were checked when they were logged, and what the clock says now must not matter.
    batch = batch.routed(ByKey(np.array(times) // window._step))
    return window._template._read(batch) if grouped else [leaf._prepare(batch) for leaf in window._leaves()]


def _keys(groups: Sequence[str]) -> Any:
    """The argument by=, from each row's key as JSON."""
    places = {group: place for place, group in enumerate(set(groups))}
    keys = np.array([*map(json.loads, places)], object)[[*map(places.get, groups)]]
    return keys if keys.ndim == 1 else tuple(keys.T)


def _labels(rows: Rows) -> Sequence[Any]:
    return rows.names or np.unique(np.concatenate([rows["true"], rows["predicted"]])).tolist()


def _by_types(matches: list[Match]) -> list[list[Match]]:
    alike = defaultdict(list)
    for match in matches:
        alike[match[0], match[5]].append(match)
    return list(alike.values())


def _in_parts(work: Callable[[list[Match]], Result], matches: list[Match], skip: bool = False) -> Iterator[Result]:
    """`work` on all the rows, or else on each half of them, down to the single rows to `skip` or to fail on."""
    try:
        yield work(matches)
    except (InputError, Conflict):
        if len(matches) > 1:
            yield from _in_parts(work, matches[: len(matches) // 2], skip)
            yield from _in_parts(work, matches[len(matches) // 2 :], skip)
        elif not skip:
            raise


def _rows_bytes(matches: list[Match]) -> bytes:
    pred_types, preds, _, weights, _, label_types, labels, _ = zip(*matches, strict=True)
    out = Writer()
    out.json([pred_types[0], preds, None if set(weights) == {1} else weights, label_types[0], labels])
    return out.sealed()


def _state_bytes(window: Window, state: KeyedState) -> bytes:
    out = Writer()
    window._write(state, out)
    return out.sealed()
