"""Matching predictions with labels by id, and forgetting both after the wait."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import Any, NamedTuple

from ..inputs.batch import Form
from .database import among, get_fact, one, set_fact
from .pairs import Pairs
from .values import same

Columns = list[list[Any]]


class Side(NamedTuple):
    name: str
    columns: tuple[str, ...]
    place: slice  # in a row of the table


PREDICTIONS = Side("predictions", ("cell", "pred", "weight"), slice(2, 5))
LABELS = Side("labels", ("label_type", "label"), slice(5, 7))
_ROWS_A_STATEMENT = 125  # one statement for many rows takes half the time of one for each


class Cell(NamedTuple):
    """What a prediction shares with many others. One column of text is quicker to store than three."""

    pane: int
    pred_type: str
    group: str

    def __str__(self) -> str:
        return f"{self.pane}|{self.pred_type}|{self.group}"

    @staticmethod
    def parse(text: str) -> "Cell":
        pane, pred_type, group = text.split("|", 2)
        return Cell(int(pane), pred_type, group)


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

    def add(self, side: Side, ids: list[Any], columns: Columns, timed: bool) -> tuple[Columns, list[Pairs]]:
        """Store the halves that are no repeats, and give their columns and the rows that they complete."""
        distinct = ids if len(set(ids)) == len(ids) else list(set(ids))
        found = among(self._db, "SELECT * FROM halves WHERE id IN", distinct)
        live = [row for row in found if row[1] >= self._cutoff]
        if len(live) < len(found):
            self._db.executemany("DELETE FROM halves WHERE id = ?", [row[:1] for row in found if row[1] < self._cutoff])
        partners = [row for row in live if row[side.place.start] is None]
        if len(partners) < len(live) or len(distinct) < len(ids):
            firsts = {row[0]: row[side.place] for row in live if row[side.place.start] is not None}
            kept = self._without_repeats(side, ids, columns, firsts, timed)
            ids, *columns = ([column[at] for at in kept] for column in (ids, *columns))
        self._store(side, ids, columns)
        self._ledger.halves += len(ids)

        other = LABELS if side is PREDICTIONS else PREDICTIONS
        changes = [(self.now // self._tick, side.name, len(ids) - len(partners))]
        for logged, count in Counter([row[1] // self._tick for row in partners]).items():
            changes.append((logged, other.name, -count))
        self._db.executemany(
            "INSERT INTO waiting VALUES (?1, ?2, ?3) ON CONFLICT (tick, side) DO UPDATE SET halves = halves + ?3",
            [change for change in changes if change[2]],
        )
        self._sweep(2 * len(ids) + 16)
        return columns, _paired(side, ids, columns, partners) if partners else []

    def _without_repeats(
        self, side: Side, ids: list[Any], columns: Columns, firsts: dict[Any, Any], timed: bool
    ) -> list[int]:
        kept = []
        for at, (name, half) in enumerate(zip(ids, zip(*columns, strict=True), strict=True)):
            if name not in firsts:
                firsts[name] = half
                kept.append(at)
            elif firsts[name] == half or _agree(side, firsts[name], half, timed):
                self._ledger.duplicates += 1
            else:
                self._ledger.conflicts += 1
        return kept

    def _store(self, side: Side, ids: list[Any], columns: Columns) -> None:
        # A second half starts the wait again, so that its repeats are known for as long as those of the first.
        names, width = ("logged", *side.columns), len(columns) + 2
        flat: list[Any] = [self.now] * (width * len(ids))
        flat[::width] = ids
        for at, column in enumerate(columns, 2):
            flat[at::width] = column
        row, changes = f"(?{', ?' * len(names)})", ", ".join(f"{name} = excluded.{name}" for name in names)
        for start in range(0, len(flat), width * _ROWS_A_STATEMENT):
            some = flat[start : start + width * _ROWS_A_STATEMENT]
            rows = ", ".join([row] * (len(some) // width))
            self._db.execute(
                f"INSERT INTO halves (id, {', '.join(names)}) VALUES {rows} ON CONFLICT (id) DO UPDATE SET {changes}",
                some,
            )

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


def _agree(side: Side, first: Sequence[Any], again: Sequence[Any], timed: bool) -> bool:
    """Whether two halves say the same. A retry that leaves the time to the clock may fall in another pane."""
    if side is LABELS:
        return same(first, again)
    old, new = Cell.parse(first[0]), Cell.parse(again[0])
    alike = old.group == new.group and (old.pane == new.pane or not timed) and first[2] == again[2]
    return alike and same((old.pred_type, first[1]), (new.pred_type, again[1]))


def _paired(side: Side, ids: list[Any], columns: Columns, partners: list[Any]) -> list[Pairs]:
    given = dict(zip(ids, zip(*columns, strict=True), strict=True))
    alike: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for name, logged, cell, pred, weight, label_type, label in partners:
        if side is LABELS:
            label_type, label = given[name]
        else:
            cell, pred, weight = given[name]
        alike[cell, label_type] += pred, label, weight, logged  # flat, since a tuple for each row is slow
    matches = []
    for (cell, label_type), flat in alike.items():
        pane, pred_type, group = Cell.parse(cell)
        matches.append(Pairs(pane, group, pred_type, label_type, *(flat[at::4] for at in range(4))))
    return matches
