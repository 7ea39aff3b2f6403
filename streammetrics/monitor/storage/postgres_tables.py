"""The tables of a monitor in PostgreSQL, and a transaction on them.

Ids and values are stored as JSON, which keeps their types and can hold any text. A column of them travels as one
parameter, with a value on each line, since that is far quicker to send than an array.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from .sql import SqlTransaction, finite, marks
from .store import VERSION, Columns, Count, Entry, Fact, Partners, Side

LOCKS = int.from_bytes(b"SMON")  # the first key of our advisory locks. The second is a monitor's number, or 0

REGISTRY = """CREATE TABLE streammetrics_monitors (
    name text PRIMARY KEY, number integer GENERATED ALWAYS AS IDENTITY, version integer NOT NULL
)"""
# Each count is spread over shards, so that writers seldom wait for each other. Half of each page of `halves` is left
# free, so that a label's new version of a row fits beside the old and the index need not change. Pieces are soon
# rewritten, so compressing them would not pay.
TABLES = """
CREATE TABLE @facts (name text PRIMARY KEY, value bytea);
CREATE TABLE @halves (
    id text COLLATE "C" PRIMARY KEY, logged bigint NOT NULL, cell text, pred text, weight text, label_type text,
    label text, first_logged bigint
) WITH (fillfactor = 45);
CREATE TABLE @counts (
    name text COLLATE "C", key bigint, shard smallint DEFAULT pg_backend_pid() %% 8, total float8, peak float8,
    PRIMARY KEY (name, key, shard)
) WITH (fillfactor = 70);
CREATE TABLE @seen (kind text, value text COLLATE "C", pane bigint, PRIMARY KEY (kind, value));
CREATE INDEX ON @seen (kind, pane);
CREATE TABLE @pieces (pane bigint, slice text COLLATE "C", is_state boolean, data bytea);
CREATE INDEX ON @pieces (pane, slice);
ALTER TABLE @pieces ALTER data SET STORAGE EXTERNAL;
CREATE TABLE @score_pieces (LIKE @pieces INCLUDING INDEXES INCLUDING STORAGE)
"""
# Logical replication refuses to delete from a table that has no key.
FROM_VERSION_3 = [
    f"ALTER TABLE @{table} ADD COLUMN number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    for table in ("pieces", "score_pieces")
]
FOR_DEFAULTS = "CREATE INDEX ON @halves (logged) WHERE label_type IS NULL"

_LINES = r"string_to_array(?, E'\n')"
_AS_JSON = (
    """'[' || array_to_string(ARRAY[id, logged::text, cell, pred, weight, label_type, label], ',', 'null') || ']'"""
)


class PostgresTransaction(SqlTransaction):
    _counts_key, _greatest, _number_column = "name, key, shard", "greatest", "number"

    def __init__(self, connection: Any, number: int, now: int) -> None:
        self._connection, self._number, self.now = connection, number, now

    def _run(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        query = query.replace("@", f"streammetrics_{self._number:d}_").replace("?", "%s")
        return self._connection.execute(query, parameters)

    def create_tables(self, defaults: bool) -> None:
        for statement in [*TABLES.split(";"), *FROM_VERSION_3, *([FOR_DEFAULTS] if defaults else [])]:
            self._run(statement)

    def upgrade_tables(self) -> None:
        self._run("LOCK TABLE @halves IN EXCLUSIVE MODE")
        if self._one("SELECT version FROM streammetrics_monitors WHERE number = ?", self._number) < VERSION:
            for statement in FROM_VERSION_3:
                self._run(statement)
            self._run("UPDATE streammetrics_monitors SET version = ? WHERE number = ?", (VERSION, self._number))

    def _read_name(self, stored: str) -> Any:
        return json.loads(stored)

    def _stored_fact(self, value: Fact) -> bytes:
        return value.encode() if isinstance(value, str) else value

    def _stored_name(self, name: Any) -> str:
        return json.dumps(name)

    def offer(
        self, side: Side, ids: Sequence[Any], columns: Columns, now: int, cutoff: int
    ) -> tuple[Partners, Collection[Any]]:
        own, theirs = ", ".join(side.columns), ("id", "first_logged", *side.other.columns)
        changes = ", ".join(f"{name} = excluded.{name}" for name in ("logged", *side.columns))
        met = ", ".join(f"string_agg({name}::text, ',') FILTER (WHERE first_logged IS NOT NULL)" for name in theirs)
        # Rows are locked in the order of their ids, so no two writers wait for each other. One that conflicts is
        # locked even where the condition then leaves it as it is.
        query = f"""
            WITH stored AS (
                INSERT INTO @halves AS old (id, logged, {own})
                SELECT id, ?, {own} FROM unnest({", ".join([_LINES] * (len(columns) + 1))}) AS given (id, {own})
                ORDER BY id COLLATE "C"
                ON CONFLICT (id) DO UPDATE SET first_logged = old.logged, {changes}
                WHERE old.logged >= ? AND old.{side.columns[0]} IS NULL
                RETURNING {", ".join(theirs)}
            )
            SELECT CASE WHEN count(*) < ? THEN coalesce(string_agg(id, ','), '') END, {met} FROM stored"""
        stored, *found = self._run(query, [now, *map(_lines, [ids, *columns]), cutoff, len(ids)]).fetchone()
        partners, logged, *values = map(_values, found)
        return Partners(partners, logged, values), set() if stored is None else set(ids).difference(_values(stored))

    def _entries(self, condition: str, *parameters: Any) -> list[Entry]:
        rows = self._run(f"SELECT {_AS_JSON} FROM @halves WHERE {condition}", parameters).fetchall()
        return [*map(Entry._make, _values(",".join(row[0] for row in rows)))]

    def entries(self, ids: Sequence[Any]) -> list[Entry]:
        return self._entries(f"id = ANY({_LINES})", _lines(ids))

    def replace_entries(self, entries: Sequence[Entry]) -> None:
        if entries:
            # A side that is missing must be NULL, and not the JSON for it.
            query = f"""
                UPDATE @halves AS old SET logged = new.logged::bigint, pred = new.pred, weight = new.weight,
                    cell = nullif(new.cell, 'null'), label_type = nullif(new.label_type, 'null'), label = new.label
                FROM unnest({", ".join([_LINES] * len(Entry._fields))}) AS new ({", ".join(Entry._fields)})
                WHERE old.id = new.id"""
            self._run(query, [*map(_lines, zip(*entries, strict=True))])

    def insert_entries(self, entries: Sequence[Entry]) -> None:
        if entries:
            query = f"""
                INSERT INTO @halves ({", ".join(Entry._fields)})
                SELECT id, logged::bigint, nullif(cell, 'null'), pred, weight, nullif(label_type, 'null'), label
                FROM unnest({", ".join([_LINES] * len(Entry._fields))}) AS new ({", ".join(Entry._fields)})"""
            self._run(query, [*map(_lines, zip(*entries, strict=True))])

    def delete_entries(self, ids: Sequence[Any]) -> None:
        self._run(f"DELETE FROM @halves WHERE id = ANY({_LINES})", [_lines(ids)])

    def entries_after(self, last: Any, most: int, *, only_odd_ids: bool = False) -> list[Entry]:
        pattern = r'^(\{|"[-0-9]+"$|"[-0-9a-f]*[A-F])' if only_odd_ids else ""
        return self._entries(
            "id > ? AND id ~ ? ORDER BY id LIMIT ?", "" if last is None else _lines([last]), pattern, most
        )

    def unlabelled(self, start: float, stop: int, *, hold: int | None = None) -> list[Entry]:
        condition = "label_type IS NULL AND logged >= ? AND logged < ?"
        if hold is None:
            return self._entries(condition, finite(start), stop)
        return self._entries(f"{condition} ORDER BY logged LIMIT ? FOR UPDATE SKIP LOCKED", finite(start), stop, hold)

    def sweep(self, cutoff: int, visits: int, *, spare_unlabelled: bool) -> list[tuple[int, str | None, bool]]:
        # A hand that goes round needs no index of its own.
        start = (self.facts("hand")[0] or b"").decode()
        is_old, limits = "logged < ? AND (label_type IS NOT NULL OR NOT ?)", (cutoff, spare_unlabelled)
        query = rf"""SELECT count(*), max(id), string_agg(id, E'\n') FILTER (WHERE {is_old})
            FROM (SELECT * FROM @halves WHERE id > ? ORDER BY id LIMIT ?) AS visited"""
        visited, last, old = self._run(query, (*limits, start, visits)).fetchone()
        self.set_fact("hand", last if visited == visits else "")
        if old is None:
            return []
        free = f"SELECT id FROM @halves WHERE id = ANY({_LINES}) AND {is_old} FOR UPDATE SKIP LOCKED"
        query = f"""DELETE FROM @halves WHERE id = ANY(ARRAY({free}))
            RETURNING logged, cell, label_type IS NOT NULL"""
        gone = self._run(query, (old, *limits)).fetchall()
        return [(logged, cell and self._read_name(cell), has_label) for logged, cell, has_label in gone]

    def counts(self, names: Sequence[str], first: float, last: float) -> dict[str, dict[int, Count]]:
        query = f"""SELECT name, key, sum(total), max(peak) FROM @counts
            WHERE name IN {marks(len(names))} AND key BETWEEN ? AND ? GROUP BY name, key ORDER BY name, key"""
        found: dict[str, dict[int, Count]] = {name: {} for name in names}
        for name, key, total, peak in self._run(query, [*names, finite(first), finite(last)]).fetchall():
            found[name][key] = total, peak
        return found

    def _delete_counts(self, condition: str, parameters: Sequence[Any]) -> None:
        free = f"SELECT ctid FROM @counts WHERE {condition} FOR UPDATE SKIP LOCKED"
        self._run(f"DELETE FROM @counts WHERE ctid = ANY(ARRAY({free}))", parameters)

    def claim_upkeep(self) -> bool:
        return bool(self._one("SELECT pg_try_advisory_xact_lock(?::integer, ?::integer)", LOCKS, self._number))


def _lines(values: Sequence[Any]) -> str:
    """Up to schema 2, an id that is an integer of over 64 bits came as bytes."""
    return json.dumps(values, separators=("\n", ":"), default=lambda digits: {"digits": digits.decode()})[1:-1]


def _values(text: str | None) -> list[Any]:
    values: list[Any] = json.loads(f"[{text or ''}]", object_hook=lambda wide: wide["digits"].encode())
    return values
