"""The SQL that SQLite and PostgreSQL share. `@` stands before a table's name, and `?` for a parameter."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar

from .store import TAG_START, Count, Fact, PieceSize, Shelf, StateTable, StoredChunk, Transaction

_MOST_PARAMETERS = 900  # older SQLites take 999
_FURTHEST_KEY = 2**62
_PIECE = "pane, slice, is_state, data"


class SqlTransaction(Transaction):
    _counts_key: ClassVar[str]
    _greatest: ClassVar[str]  # the function
    _number_column: ClassVar[str]  # of a piece

    @abstractmethod
    def _run(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        """Return a cursor."""

    def _stored_fact(self, value: Fact) -> Fact:
        return value

    def _stored_name(self, name: Any) -> Any:
        return name

    def _read_name(self, stored: Any) -> Any:
        return stored

    def _one(self, query: str, *parameters: Any) -> Any:
        """Return the first value of the first row, or None."""
        return next(iter(self._run(query, parameters).fetchone() or ()), None)

    def _among(self, query: str, values: Sequence[Any], *before: Any) -> list[Any]:
        """Return the rows of a query that ends with IN, for more values than one statement can take."""
        rows = []
        for start in range(0, len(values), _MOST_PARAMETERS):
            some = values[start : start + _MOST_PARAMETERS]
            rows += self._run(f"{query} {marks(len(some))}", [*before, *some]).fetchall()
        return rows

    def _insert(self, into: str, rows: Sequence[Sequence[Any]], on_conflict: str = "") -> None:
        for start in range(0, len(rows), 100):
            some = rows[start : start + 100]
            values = ",".join([marks(len(some[0]))] * len(some))
            self._run(f"INSERT INTO @{into} VALUES {values} {on_conflict}", [*chain.from_iterable(some)])

    def savepoint(self) -> Callable[[], Any]:
        self._run("SAVEPOINT start")
        return lambda: self._run("ROLLBACK TO SAVEPOINT start")

    def facts(self, *names: str) -> list[Any]:
        found = dict(self._among("SELECT name, value FROM @facts WHERE name IN", names))
        return [found.get(name) for name in names]

    def set_fact(self, name: str, value: Fact) -> None:
        row = name, self._stored_fact(value)
        self._insert("facts", [row], "ON CONFLICT (name) DO UPDATE SET value = excluded.value")

    def swap_fact(self, name: str, old: Fact, new: Fact) -> bool:
        parameters = self._stored_fact(new), name, self._stored_fact(old)
        return bool(self._run("UPDATE @facts SET value = ? WHERE name = ? AND value = ?", parameters).rowcount)

    def add_counts(self, counts: Mapping[tuple[str, int], Count]) -> None:
        # In one order for all writers, so that none waits for another in a circle.
        rows = [(name, key, float(total), float(peak)) for (name, key), (total, peak) in sorted(counts.items())]
        self._insert(
            "counts (name, key, total, peak)",
            rows,
            f"""ON CONFLICT ({self._counts_key}) DO UPDATE
            SET total = @counts.total + excluded.total, peak = {self._greatest}(@counts.peak, excluded.peak)""",
        )

    def last_key(self, name: str, most: float) -> int | None:
        query = """SELECT key FROM @counts WHERE name = ? AND key <= ?
            GROUP BY key HAVING sum(total) > 0 ORDER BY key DESC LIMIT 1"""
        key: int | None = self._one(query, name, finite(most))
        return key

    def drop_counts(self, names: Sequence[str], before: int, *, only_zeros: bool = False) -> None:
        condition, parameters = f"name IN {marks(len(names))} AND key < ?", [*names, before]
        if only_zeros:
            zeros = f"SELECT name, key FROM @counts WHERE {condition} GROUP BY name, key HAVING sum(total) = 0"
            condition, parameters = f"{condition} AND (name, key) IN ({zeros})", parameters * 2
        self._delete_counts(condition, parameters)

    def _delete_counts(self, condition: str, parameters: Sequence[Any]) -> None:
        self._run(f"DELETE FROM @counts WHERE {condition}", parameters)

    def last_uses(self, kind: str, names: Sequence[Any]) -> dict[Any, int]:
        stored = {self._stored_name(name): name for name in names}
        rows = self._among("SELECT value, pane FROM @seen WHERE kind = ? AND value IN", [*stored], kind)
        return {stored[value]: pane for value, pane in rows}

    def all_uses(self, kind: str) -> dict[Any, int]:
        rows = self._run("SELECT value, pane FROM @seen WHERE kind = ?", (kind,)).fetchall()
        return {self._read_name(value): pane for value, pane in rows}

    def set_last_uses(self, kind: str, panes: Mapping[Any, int]) -> None:
        rows = [(kind, self._stored_name(name), pane) for name, pane in panes.items()]
        self._insert("seen", rows, "ON CONFLICT (kind, value) DO UPDATE SET pane = excluded.pane")

    def count_unused(self, kind: str, before: int) -> int:
        return int(self._one("SELECT count(*) FROM @seen WHERE kind = ? AND pane < ?", kind, before))

    def drop_unused(self, kind: str, before: int) -> None:
        self._run("DELETE FROM @seen WHERE kind = ? AND pane < ?", (kind, before))

    def entries_by_cell(self) -> list[tuple[str, int, int]]:
        query = "SELECT cell, count(*), count(label_type) FROM @halves WHERE cell IS NOT NULL GROUP BY cell"
        return [(self._read_name(cell), *counts) for cell, *counts in self._run(query).fetchall()]

    def append(self, table: StateTable, pieces: Sequence[StoredChunk]) -> None:
        self._insert(f"{table} ({_PIECE})", pieces)

    def _on_shelf(self, columns: str, shelf: Shelf, first: float, last: float, ending: str = "") -> list[Any]:
        is_own = f"(slice = ? OR slice < '{TAG_START}')" if shelf.has_old_pieces else "slice = ?"
        query = f"SELECT {columns} FROM @{shelf.table} WHERE pane BETWEEN ? AND ? AND {is_own} {ending}"
        return list(self._run(query, (finite(first), finite(last), shelf.tag)).fetchall())

    def pieces(self, shelf: Shelf, first: float, last: float) -> list[StoredChunk]:
        return self._on_shelf(_PIECE, shelf, first, last)

    def sizes(self, shelf: Shelf, first: float, last: float) -> list[PieceSize]:
        columns = f"{self._number_column}, slice, is_state, length(data)"
        return [*map(PieceSize._make, self._on_shelf(columns, shelf, first, last))]

    def numbered(self, table: StateTable, numbers: Sequence[int]) -> dict[int, StoredChunk]:
        query = f"SELECT {self._number_column}, {_PIECE} FROM @{table} WHERE {self._number_column} IN"
        return {row[0]: row[1:] for row in self._among(query, numbers)}

    def delete(self, table: StateTable, numbers: Sequence[int]) -> None:
        for start in range(0, len(numbers), _MOST_PARAMETERS):
            some = numbers[start : start + _MOST_PARAMETERS]
            self._run(f"DELETE FROM @{table} WHERE {self._number_column} IN {marks(len(some))}", some)

    def first_pane(self, shelf: Shelf, first: float, last: float) -> int | None:
        rows = self._on_shelf("pane", shelf, first, last, "ORDER BY pane LIMIT 1")
        return rows[0][0] if rows else None

    def last_old_pane(self, table: StateTable, most: float) -> int | None:
        query = f"SELECT pane FROM @{table} WHERE pane <= ? AND slice < '{TAG_START}' ORDER BY pane DESC LIMIT 1"
        pane: int | None = self._one(query, finite(most))
        return pane


def marks(count: int) -> str:
    return f"(?{',?' * (count - 1)})"


def finite(key: float) -> int:
    return int(min(max(key, -_FURTHEST_KEY), _FURTHEST_KEY))
