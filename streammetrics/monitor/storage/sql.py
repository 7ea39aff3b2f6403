"""The SQL that SQLite and PostgreSQL share. `@` stands before a table's name, and `?` for a parameter."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar

from .store import Count, Fact, StateTable, StoredChunk, Transaction

_MOST_PARAMETERS = 900  # older SQLites take 999
_FURTHEST_KEY = 2**62


class SqlTransaction(Transaction):
    _counts_key: ClassVar[str]
    _greatest: ClassVar[str]  # the function

    @abstractmethod
    def _run(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        """A cursor."""

    def _stored_fact(self, value: Fact) -> Fact:
        return value

    def _stored_name(self, name: Any) -> Any:
        return name

    def _one(self, query: str, *parameters: Any) -> Any:
        """The first value of the first row, or None."""
        return next(iter(self._run(query, parameters).fetchone() or ()), None)

    def _among(self, query: str, values: Sequence[Any], *before: Any) -> list[Any]:
        """The rows of a query that ends with IN, for more values than one statement can take."""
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

    def set_last_uses(self, kind: str, panes: Mapping[Any, int]) -> None:
        rows = [(kind, self._stored_name(name), pane) for name, pane in panes.items()]
        self._insert("seen", rows, "ON CONFLICT (kind, value) DO UPDATE SET pane = excluded.pane")

    def count_unused(self, kind: str, before: int) -> int:
        return int(self._one("SELECT count(*) FROM @seen WHERE kind = ? AND pane < ?", kind, before))

    def drop_unused(self, kind: str, before: int) -> None:
        self._run("DELETE FROM @seen WHERE kind = ? AND pane < ?", (kind, before))

    def append(self, shelf: StateTable, pieces: Sequence[StoredChunk]) -> None:
        self._insert(shelf, pieces)

    def pieces(self, shelf: StateTable, first: float, last: float) -> list[StoredChunk]:
        query = f"SELECT * FROM @{shelf} WHERE pane BETWEEN ? AND ?"
        return list(self._run(query, (finite(first), finite(last))).fetchall())

    def cell(self, shelf: StateTable, pane: int, group: str) -> list[StoredChunk]:
        return list(self._run(f"SELECT * FROM @{shelf} WHERE pane = ? AND slice = ?", (pane, group)).fetchall())

    def sizes(self, shelf: StateTable, pane: int, group: str) -> tuple[int, int, int]:
        query = f"SELECT is_state, length(data) FROM @{shelf} WHERE pane = ? AND slice = ?"
        pieces = self._run(query, (pane, group)).fetchall()
        of_states = sum(size for is_state, size in pieces if is_state)
        return len(pieces), sum(size for _, size in pieces) - of_states, of_states

    def cells_before(self, shelf: StateTable, pane: int, most: int) -> list[tuple[int, str]]:
        query = f"SELECT DISTINCT pane, slice FROM @{shelf} WHERE pane < ? ORDER BY pane, slice LIMIT ?"
        return list(self._run(query, (pane, most)).fetchall())


def marks(count: int) -> str:
    return f"(?{',?' * (count - 1)})"


def finite(key: float) -> int:
    return int(min(max(key, -_FURTHEST_KEY), _FURTHEST_KEY))
