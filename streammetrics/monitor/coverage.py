"""How many of each window's predictions have a label, and how long the labels took."""

import datetime as dt
import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from ..compose.window import Window
from ..inputs.routers import SECOND
from .join import Cell
from .pairs import Pairs


class Coverage(NamedTuple):
    """A delay is the seconds from logging a prediction to logging its label, and NaN with no labels."""

    start: dt.datetime
    end: dt.datetime
    predictions: int
    labelled: int
    mean_delay: float
    max_delay: float

    @property
    def share(self) -> float:
        """Of the predictions, the share that have a label."""
        return self.labelled / self.predictions if self.predictions else math.nan


def add_predictions(db: Connection, counts: Mapping[Cell, int], oldest: float) -> None:
    _add(db, [(cell.pane, count, 0, 0.0, 0.0) for cell, count in counts.items()], oldest)


def add_labels(db: Connection, matches: list[Pairs], now: int | None, oldest: float) -> None:
    """`now` is None if the labels came first, and so had no delay."""
    changes = []
    for pairs in matches:
        count, logged = len(pairs.logged), pairs.logged
        delays = (0, 0) if now is None else (now * count - sum(logged), now - min(logged))
        changes.append((pairs.pane, 0, count, *(max(delay, 0) / SECOND for delay in delays)))
    _add(db, changes, oldest)


def _add(db: Connection, changes: Sequence[tuple[Any, ...]], oldest: float) -> None:
    db.executemany(
        """INSERT INTO coverage VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (pane) DO UPDATE SET
        predictions = predictions + ?2, labelled = labelled + ?3,
        total_delay = total_delay + ?4, max_delay = max(max_delay, ?5)""",
        [change for change in changes if change[0] >= oldest],
    )


def stored(db: Connection, first_pane: float) -> list[Any]:
    return db.execute("SELECT * FROM coverage WHERE pane >= ? ORDER BY pane", (first_pane,)).fetchall()


def by_window(window: Window, panes: Sequence[Any], lasts: Sequence[int] | None = None) -> list[Coverage]:
    """For the windows that end with the panes `lasts`, or else for all that hold predictions."""
    numbers, width = [pane[0] for pane in panes], window._size // window._step
    if lasts is None:
        stops = [*numbers[1:], *(number + 1 for number in numbers[-1:])]
        lasts = [last for n, stop in zip(numbers, stops, strict=True) for last in range(n, min(n + width, stop))]
    entries = []
    for last in lasts:
        inside = panes[bisect_right(numbers, last - width) : bisect_left(numbers, last + 1)]
        predictions, labelled, delay = (sum(pane[at] for pane in inside) for at in (1, 2, 3))
        delays = (delay / labelled, max(pane[4] for pane in inside)) if labelled else (math.nan, math.nan)
        start, end = window._spec.start_of(last - width + 1), window._spec.start_of(last + 1)
        entries.append(Coverage(start, end, predictions, labelled, *delays))
    return entries
