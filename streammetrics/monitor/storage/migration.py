"""Files of schema 1.

On the way to schema 2 their entries and pieces stay as they are, and their running totals become counts.
"""

import json
import sqlite3
from typing import Any

from ...errors import FormatError, InputError
from ...inputs.keys.times import duration
from ..settings import tick_of
from . import ledger
from .clock import MARKS
from .sqlite_tables import FROM_VERSION_2, run_each
from .store import LABELS, PREDICTIONS


def migrate(db: sqlite3.Connection) -> None:
    """Within the caller's transaction, so that a killed process leaves the file as it was."""
    run_each(db, FROM_VERSION_2)
    # Schema 1 lost count of what waits when the clock jumped, so that is counted afresh.
    waiting = db.execute(
        """SELECT logged / ?, CASE WHEN cell IS NULL THEN ? ELSE ? END, count(*) FROM halves
        WHERE cell IS NULL OR label_type IS NULL GROUP BY 1, 2""",
        (_tick(db), LABELS.name, PREDICTIONS.name),
    )
    _convert(db, waiting.fetchall(), db.execute("SELECT max(logged) FROM halves").fetchone()[0])
    # With these gone, a process that still runs the older version gets an error, and can do no harm.
    run_each(db, "DROP TABLE waiting; DROP TABLE coverage; DROP TABLE cells; PRAGMA user_version = 2")


def overlay(db: sqlite3.Connection) -> None:
    """For a reader: temporary tables that make the file look migrated, until the transaction is rolled back."""
    run_each(db, FROM_VERSION_2.replace("CREATE TABLE", "CREATE TEMP TABLE"))
    db.execute("CREATE TEMP TABLE facts AS SELECT * FROM main.facts")
    _convert(db, db.execute("SELECT tick, side, halves FROM waiting WHERE halves > 0").fetchall(), None)


def _convert(db: sqlite3.Connection, waiting: list[Any], last_logged: int | None) -> None:
    old, panes = _fact(db, "ledger"), db.execute("SELECT * FROM coverage").fetchall()
    newest = old.get("newest")
    counts = [(name, 0, old.get(name, 0), 0) for name in ("halves", "joined", "refused", "duplicates", "conflicts")]
    counts.append((ledger.ALL_PREDICTIONS, 0, sum(pane[1] for pane in panes), 0))
    counts += [(ledger.WAITING[side], tick, halves, 0) for tick, side, halves in waiting]
    for pane, predictions, labelled, total_delay, max_delay in panes:
        counts += [(ledger.PREDICTED, pane, predictions, 0), (ledger.DELAY, pane, total_delay, max_delay)]
        if labelled:
            counts += [(ledger.LABELLED, pane, labelled, 0), (ledger.VERSIONS["rows"], pane, labelled, total_delay)]
        if labelled and newest is not None and pane <= newest:
            counts.append((ledger.ROWS["rows"], pane, labelled, 0))
    db.executemany("INSERT INTO counts VALUES (?, ?, ?, ?)", counts)
    marks = [] if last_logged is None else [last_logged] * MARKS
    new = ledger.Agreed(marks, old.get("form", {}), newest is not None, old.get("seen", {}))
    db.execute("UPDATE facts SET value = ? WHERE name = 'ledger'", (new.text(),))


def _fact(db: sqlite3.Connection, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()[0]))
    except (ValueError, TypeError):
        raise FormatError(f"bad {name}") from None


def _tick(db: sqlite3.Connection) -> int:
    try:
        return tick_of(duration("wait", _fact(db, "settings").get("wait")))
    except InputError:
        raise FormatError("bad settings") from None
