"""The tables of an SQLite file, and a transaction on them."""

import math
import sqlite3
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from .sql import SqlTransaction, finite, marks
from .store import LABELS, VERSION, Columns, Count, Entry, Partners, Side
from .values import is_constant

# A column with no type keeps each value as it is given. Schema 3 has the tables of schema 2.
FROM_VERSION_1 = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE halves (id PRIMARY KEY, logged INTEGER, cell TEXT, pred, weight, label_type TEXT, label) WITHOUT ROWID;
CREATE TABLE seen (kind TEXT, value, pane INTEGER, PRIMARY KEY (kind, value)) WITHOUT ROWID;
CREATE INDEX seen_by_pane ON seen (kind, pane);
CREATE TABLE pieces (pane INTEGER, slice TEXT, is_state INTEGER, data BLOB);
CREATE INDEX pieces_by_cell ON pieces (pane, slice)
"""
FROM_VERSION_2 = """
CREATE TABLE counts (name TEXT, key INTEGER, total REAL, peak REAL, PRIMARY KEY (name, key)) WITHOUT ROWID;
CREATE TABLE score_pieces (pane INTEGER, slice TEXT, is_state INTEGER, data BLOB);
CREATE INDEX score_pieces_by_cell ON score_pieces (pane, slice)
"""
FOR_DEFAULTS = "CREATE INDEX unlabelled ON halves (logged) WHERE label_type IS NULL"

_ROWS_A_STATEMENT = 125  # one statement for many rows takes half the time of one for each


def run_each(db: sqlite3.Connection, statements: str) -> None:
    """`executescript` would end the transaction."""
    for statement in statements.split(";"):
        db.execute(statement)


class Encounters:
    """What `offer` finds in the entries that it meets, reported through SQL functions.

    That takes one search for each id. RETURNING cannot give a row's old values, and a SELECT would search again.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self.logged: dict[Any, int] = {}  # by id, for each half that was waiting
        self.values: list[Any] = []  # in the same order: a cell and a prediction, or a type and a label
        self.weights: dict[Any, float] = {}  # by id, unless it is 1
        self.blocking: list[Any] = []
        # Built-in methods only: in Python code a signal could raise, and sqlite3 would swallow the exception.
        db.create_function("partner_logged", 2, self.logged.__setitem__)
        db.create_function("partner_value", 1, self.values.append)
        db.create_function("partner_weight", 2, self.weights.__setitem__)
        db.create_function("blocking", 1, self.blocking.append)

    def clear(self) -> None:
        for reported in vars(self).values():
            reported.clear()


class SqliteTransaction(SqlTransaction):
    """A writer has the file to itself, so it holds every entry."""

    _counts_key, _greatest, _number_column = "name, key", "max", "rowid"

    def __init__(self, db: sqlite3.Connection, encounters: Encounters, now: int) -> None:
        self._db, self._encounters, self.now = db, encounters, now

    def _run(self, query: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self._db.execute(query.replace("@", ""), parameters)

    def offer(
        self, side: Side, ids: Sequence[Any], columns: Columns, now: int, cutoff: int
    ) -> tuple[Partners, Collection[Any]]:
        varying, shared = dict(zip(side.columns, columns, strict=True)), {"logged": now}
        steady = "label_type" if side == LABELS else "weight"  # mostly the same for a whole call, and then bound once
        if is_constant(varying[steady]):
            shared[steady] = varying.pop(steady)[0]
        width, found = len(varying) + 1, self._encounters
        flat: list[Any] = [None] * (width * len(ids))
        for at, column in enumerate([ids, *varying.values()]):
            flat[at::width] = column
        found.clear()
        for start in range(0, len(flat), width * _ROWS_A_STATEMENT):
            some = flat[start : start + width * _ROWS_A_STATEMENT]
            query = _upsert(side, tuple(shared), ("id", *varying), len(some) // width)
            self._db.execute(query, [*shared.values(), *some, cutoff])
        met, theirs = [*found.logged], [found.values[::2], found.values[1::2]]
        if side == LABELS:
            theirs.append([found.weights.get(name, 1) for name in met] if found.weights else [1] * len(met))
        return Partners(met, [*found.logged.values()], theirs), set(found.blocking)

    def counts(self, names: Sequence[str], first: float, last: float) -> dict[str, dict[int, Count]]:
        query = "SELECT key, total, peak FROM counts WHERE name = ? AND key BETWEEN ? AND ? ORDER BY key"
        ends = finite(first), finite(last)
        return {
            name: {key: (total, peak) for key, total, peak in self._db.execute(query, (name, *ends))} for name in names
        }

    def entries(self, ids: Sequence[Any]) -> list[Entry]:
        return [*map(Entry._make, self._among("SELECT * FROM halves WHERE id IN", ids))]

    def replace_entries(self, entries: Sequence[Entry]) -> None:
        self._db.executemany(f"REPLACE INTO halves VALUES {marks(len(Entry._fields))}", entries)

    def insert_entries(self, entries: Sequence[Entry]) -> None:
        self.replace_entries(entries)

    def delete_entries(self, ids: Sequence[Any]) -> None:
        self._db.executemany("DELETE FROM halves WHERE id = ?", zip(ids))

    def entries_after(self, last: Any, most: int, *, only_odd_ids: bool = False) -> list[Entry]:
        is_odd = "id >= '' AND (id >= x'' OR id NOT GLOB '*[^0-9-]*' OR (length(id) = 36 AND id GLOB '*[A-F]*'))"
        query = f"SELECT * FROM halves WHERE id > ? AND +({is_odd if only_odd_ids else 'TRUE'}) ORDER BY id LIMIT ?"
        return [*map(Entry._make, self._run(query, (-math.inf if last is None else last, most)))]

    def upgrade_tables(self) -> None:
        self._run(f"PRAGMA user_version = {VERSION}")

    def unlabelled(self, start: float, stop: int, *, hold: int | None = None) -> list[Entry]:
        query = "SELECT * FROM halves WHERE label_type IS NULL AND logged >= ? AND logged < ? ORDER BY logged LIMIT ?"
        return [*map(Entry._make, self._run(query, (finite(start), stop, -1 if hold is None else hold)))]

    def sweep(self, cutoff: int, visits: int, *, spare_unlabelled: bool) -> list[tuple[int, str | None, bool]]:
        # A hand that goes round needs no index. Minus infinity is below every id, and the byte 255 is above.
        (start,) = self.facts("hand")
        start = -math.inf if start is None else start
        stop = self._one("SELECT id FROM halves WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?", start, visits)
        old = "FROM halves WHERE id > ? AND id <= ? AND logged < ? AND (label_type IS NOT NULL OR NOT ?)"
        parameters = start, b"\xff" if stop is None else stop, cutoff, spare_unlabelled
        if gone := self._run(f"SELECT logged, cell, label_type IS NOT NULL {old}", parameters).fetchall():
            self._run(f"DELETE {old}", parameters)
        self.set_fact("hand", stop)
        return gone

    def claim_upkeep(self) -> bool:
        return True


@lru_cache
def _upsert(side: Side, shared: tuple[str, ...], varying: tuple[str, ...], rows: int) -> str:
    """It takes the shared values, then the varying ones of each row, then the cutoff."""
    changes = ", ".join(f"{name} = excluded.{name}" for name in ("logged", *side.columns))
    kind, value = side.other.columns[:2]
    weight = "CASE WHEN weight IS NOT 1 THEN partner_weight(id, weight) END," if side == LABELS else ""
    # The functions give NULL, so `coalesce` calls them all.
    return f"""
        INSERT INTO halves ({", ".join(shared + varying)})
        SELECT {"?, " * len(shared)} * FROM (VALUES {", ".join([marks(len(varying))] * rows)}) WHERE TRUE
        ON CONFLICT (id) DO UPDATE SET {changes}
        WHERE CASE WHEN logged < ? OR {side.columns[0]} IS NOT NULL THEN blocking(id) ELSE coalesce(
            partner_logged(id, logged), partner_value({kind}), partner_value({value}), {weight} TRUE
        ) END"""
