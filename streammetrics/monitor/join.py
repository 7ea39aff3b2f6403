"""Matching predictions with labels by id, and forgetting both after the wait."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from sqlite3 import Connection
from typing import Any, NamedTuple

from ..inputs.batch import Form
from .database import Partners, among, get_fact, one, set_fact
from .pairs import Pairs
from .values import is_constant, same

Columns = Sequence[Sequence[Any]]


class Side(NamedTuple):
    name: str
    columns: tuple[str, ...]
    steady: str  # the column that is mostly the same for a whole call


PREDICTIONS = Side("predictions", ("cell", "pred", "weight"), "weight")
LABELS = Side("labels", ("label_type", "label"), "label_type")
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

    def __init__(self, db: Connection, partners: Partners, ledger: Ledger, wait: int, now: int) -> None:
        self._db, self._partners, self._ledger, self.now = db, partners, ledger, now
        # Waiting halves are counted by the tick, so that counting them is quick however many there are.
        self._tick = max(wait // 10_000, 1)
        self._first_tick = (now - wait) // self._tick
        self._cutoff = self._first_tick * self._tick

    def add(self, side: Side, ids: Sequence[Any], columns: Columns, timed: bool) -> tuple[Columns, list[Pairs]]:
        """Store the halves that are no repeats, and give their columns and the rows that they complete."""
        partners = self._partners
        if len(distinct := set(ids)) < len(ids):
            ids, *columns = self._without_repeats(side, ids, columns, self._firsts(side, [*distinct]), timed)
        self._store(side, ids, columns)  # repeats of earlier calls are rare, so they are sorted out afterwards
        if partners.blocking:
            firsts = self._firsts(side, partners.blocking)
            expired = {*partners.blocking}.difference(firsts)
            self._store(side, *_only(expired, ids, columns))
            ids, *columns = self._without_repeats(side, ids, columns, firsts, timed)
        self._ledger.halves += len(ids)

        other, waiting = _other(side), len(ids) - len(partners.logged)
        changes = [(self.now // self._tick, side.name, waiting)]
        for logged, count in Counter(partners.logged.values()).items():
            changes.append((logged // self._tick, other.name, -count))
        self._db.executemany(
            "INSERT INTO waiting VALUES (?1, ?2, ?3) ON CONFLICT (tick, side) DO UPDATE SET halves = halves + ?3",
            [change for change in changes if change[2]],
        )
        self._sweep(2 * waiting + 16)  # at twice the rate at which the table grows
        return columns, _paired(side, _only(partners.logged, ids, columns)[1], partners) if partners.logged else []

    def _firsts(self, side: Side, ids: Sequence[Any]) -> dict[Any, Any]:
        """The halves of this side that some ids have already. Rows that are past the wait are deleted instead."""
        found = among(self._db, f"SELECT id, logged, {', '.join(side.columns)} FROM halves WHERE id IN", ids)
        self._db.executemany("DELETE FROM halves WHERE id = ?", [row[:1] for row in found if row[1] < self._cutoff])
        return {row[0]: row[2:] for row in found if row[1] >= self._cutoff and row[2] is not None}

    def _without_repeats(
        self, side: Side, ids: Sequence[Any], columns: Columns, firsts: dict[Any, Any], timed: bool
    ) -> Columns:
        kept = []
        for at, (name, half) in enumerate(zip(ids, zip(*columns, strict=True), strict=True)):
            if name not in firsts:
                firsts[name] = half
                kept.append(at)
            elif firsts[name] == half or _agree(side, firsts[name], half, timed):
                self._ledger.duplicates += 1
            else:
                self._ledger.conflicts += 1
        return _picked(kept, [ids, *columns])

    def _store(self, side: Side, ids: Sequence[Any], columns: Columns) -> None:
        """Store halves whose ids differ, but for those that a row blocks."""
        varying, shared = dict(zip(side.columns, columns, strict=True)), [self._cutoff, self.now]
        if steady := is_constant(varying[side.steady]):
            shared.append(varying.pop(side.steady)[0])
        width = len(varying) + 1
        flat: list[Any] = [None] * (width * len(ids))
        for at, column in enumerate([ids, *varying.values()]):
            flat[at::width] = column
        for start in range(0, len(flat), width * _ROWS_A_STATEMENT):
            some = flat[start : start + width * _ROWS_A_STATEMENT]
            self._db.execute(_upsert(side, steady, len(some) // width), shared + some)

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


@lru_cache
def _upsert(side: Side, steady: bool, rows: int) -> str:
    """SQL that stores halves and reports the rows that they meet to `Partners`, with one search for each id.

    It takes the cutoff, the time and, if `steady`, that column's one value. Then come each row's id and the rest.
    A second half starts the wait again, so that its repeats are known for as long as those of the first.
    """
    shared = {"logged": "?2", side.steady: "?3"} if steady else {"logged": "?2"}
    marks = shared | {name: "?" for name in ("id", *side.columns) if name not in shared}
    values = ", ".join([f"({', '.join(marks.values())})"] * rows)
    changes = ", ".join(f"{name} = excluded.{name}" for name in ("logged", *side.columns))
    kind, value = _other(side).columns[:2]
    # The functions give NULL, so `coalesce` calls them all.
    return f"""
        INSERT INTO halves ({", ".join(marks)}) VALUES {values} ON CONFLICT (id) DO UPDATE SET {changes}
        WHERE CASE WHEN logged < ?1 OR {side.columns[0]} IS NOT NULL THEN blocking(id) ELSE coalesce(
            partner_logged(id, logged), partner_value({kind}), partner_value({value}),
            CASE WHEN weight <> 1 THEN partner_weight(id, weight) END, TRUE
        ) END"""


def _other(side: Side) -> Side:
    return LABELS if side is PREDICTIONS else PREDICTIONS


def _agree(side: Side, first: Sequence[Any], again: Sequence[Any], timed: bool) -> bool:
    """Whether two halves say the same. A retry that leaves the time to the clock may fall in another pane."""
    if side is LABELS:
        return same(first, again)
    old, new = Cell.parse(first[0]), Cell.parse(again[0])
    alike = old.group == new.group and (old.pane == new.pane or not timed) and first[2] == again[2]
    return alike and same((old.pred_type, first[1]), (new.pred_type, again[1]))


def _picked(places: Sequence[int], columns: Columns) -> Columns:
    if len(places) < 2:  # for which itemgetter gives no tuple
        return [[column[at] for at in places] for column in columns]
    return [*map(itemgetter(*places), columns)]


def _only(wanted: Collection[Any], ids: Sequence[Any], columns: Columns) -> tuple[Sequence[Any], Columns]:
    if len(wanted) < len(ids):
        ids, *columns = _picked([at for at, name in enumerate(ids) if name in wanted], [ids, *columns])
    return ids, columns


def _paired(side: Side, columns: Columns, partners: Partners) -> list[Pairs]:
    """`columns` has a row for each partner, in the same order."""
    logged = [*partners.logged.values()]
    theirs: list[Sequence[Any]] = [partners.values[::2], partners.values[1::2]]
    if side is LABELS:
        weighted = partners.weights
        theirs.append([weighted.get(name, 1) for name in partners.logged] if weighted else [1] * len(logged))
    cells, preds, weights, label_types, labels = (*theirs, *columns) if side is LABELS else (*columns, *theirs)
    alike = defaultdict(list)
    for at, key in enumerate(cells if is_constant(label_types) else zip(cells, label_types, strict=True)):
        alike[key].append(at)
    matches = []
    for places in alike.values():
        (pane, pred_type, group), label_type = Cell.parse(cells[places[0]]), label_types[places[0]]
        matches.append(Pairs(pane, group, pred_type, label_type, *_picked(places, [preds, labels, weights, logged])))
    return matches
