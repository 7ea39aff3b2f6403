"""How many of each window's predictions have a label, and how long the labels took."""

import datetime as dt
import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from ..compose.window import Window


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


def record(db: Connection, predictions: Mapping[int, int], delays: Mapping[int, list[float]], oldest: float) -> None:
    """Add new predictions and the delays of new rows, both by pane."""
    changes = [(pane, count, 0, 0.0, 0.0) for pane, count in predictions.items()]
    changes += [(pane, 0, len(some), sum(some), max(some)) for pane, some in delays.items()]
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
        start, end = window._start_of(last - width + 1), window._start_of(last + 1)
        entries.append(Coverage(start, end, predictions, labelled, *delays))
    return entries
