"""Matching predictions with labels by id, and forgetting both after the wait."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import Any, NamedTuple

from ..inputs.batch import Form
from .database import among, get_fact, one, set_fact
from .values import same

Half = tuple[Any, ...]
Match = tuple[Any, ...]  # a prediction, a label, and when the first of them was logged


class Side(NamedTuple):
    name: str
    columns: tuple[str, ...]
    place: slice  # in a row of the table


PREDICTIONS = Side("predictions", ("pred_type", "pred", "slice", "weight", "time"), slice(2, 7))
LABELS = Side("labels", ("label_type", "label"), slice(7, 9))


@dataclass
class Ledger:
    """The running totals of a file. It is read and written whole by each log call."""

    halves: int = 0  # that were not repeats
    joined: int = 0
    refused: int = 0
    duplicates: int = 0
    conflicts: int = 0
    newest: int | None = None  # the last pane that holds rows
    form: Form = field(default_factory=dict)
    seen: dict[str, int] = field(default_factory=dict)  # how many of each kind that has a limit


class Join:
    """The halves of one file, at one moment and within one transaction."""

    def __init__(self, db: Connection, ledger: Ledger, wait: int, now: int) -> None:
        self._db, self._ledger, self.now = db, ledger, now
        # Waiting halves are counted by the tick, so that counting them is quick however many there are.
        self._tick = max(wait // 10_000, 1)
        self._first_tick = (now - wait) // self._tick
        self._cutoff = self._first_tick * self._tick

    def add(self, side: Side, ids: list[Any], halves: list[Half], compared: int) -> tuple[list[Half], list[Match]]:
        """Store the halves that are no repeats, and give them and the rows that they complete.

        A repeat is a conflict if it differs in its first `compared` values.
        """
        db, now, mine = self._db, self.now, side.place
        other = LABELS if side is PREDICTIONS else PREDICTIONS
        known = {row[0]: row for row in among(db, "SELECT * FROM halves WHERE id IN", ids) if row[1] >= self._cutoff}
        taken: dict[Any, Half] = {}
        new, completing, matches = [], [], []
        for name, half in zip(ids, halves, strict=True):
            if name in taken:
                self._count_repeat(taken[name], half, compared)
            elif (row := known.get(name)) is None:
                taken[name] = half
                new.append((name, now, *half))
            elif row[mine.start] is not None:
                self._count_repeat(row[mine], half, compared)
            else:
                taken[name] = half
                completing.append((now, *half, name))
                matches.append(
                    (*row[other.place], *half, row[1]) if side is LABELS else (*half, *row[other.place], row[1])
                )
        self._ledger.halves += len(taken)
        if new:
            columns, marks = ", ".join(side.columns), ", ?" * len(side.columns)
            db.executemany(f"REPLACE INTO halves (id, logged, {columns}) VALUES (?, ?{marks})", new)
            db.execute(
                "INSERT INTO waiting VALUES (?, ?, ?) ON CONFLICT (tick, side) DO UPDATE SET halves = halves + excluded.halves",
                (now // self._tick, side.name, len(new)),
            )
        if matches:
            # The wait starts again, so that a repeat of the second half is known for as long as one of the first.
            db.executemany(f"UPDATE halves SET logged = ?, {' = ?, '.join(side.columns)} = ? WHERE id = ?", completing)
            ticks = Counter(match[-1] // self._tick for match in matches)
            db.executemany(
                "UPDATE waiting SET halves = halves - ? WHERE tick = ? AND side = ?",
                [(count, tick, other.name) for tick, count in ticks.items()],
            )
        self._sweep(3 * len(ids) + 16)
        return list(taken.values()), matches

    def _count_repeat(self, first: Sequence[Any], again: Half, compared: int) -> None:
        if first[2:compared] == again[2:compared] and same(first[:2], again[:2]):
            self._ledger.duplicates += 1
        else:
            self._ledger.conflicts += 1

    def _sweep(self, rows: int) -> None:
        """Delete what is past the wait among the next so many rows. A hand that goes round needs no index."""
        db, start = self._db, get_fact(self._db, "hand")
        start = -math.inf if start is None else start  # below every id, as the byte 255 is above
        stop = one(db, "SELECT id FROM halves WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?", start, rows)
        db.execute(
            "DELETE FROM halves WHERE id > ? AND id <= ? AND logged < ?",
            (start, b"\xff" if stop is None else stop, self._cutoff),
        )
        db.execute("DELETE FROM waiting WHERE tick < ?", (self._first_tick,))
        set_fact(db, "hand", stop)

    def pending(self, side: Side) -> int:
        query = "SELECT sum(halves) FROM waiting WHERE tick >= ? AND side = ?"
        return one(self._db, query, self._first_tick, side.name) or 0

    def has_waiting(self, side: Side) -> bool:
        query = "SELECT 1 FROM waiting WHERE tick >= ? AND side = ? AND halves ORDER BY tick DESC LIMIT 1"
        return bool(one(self._db, query, self._first_tick, side.name))
