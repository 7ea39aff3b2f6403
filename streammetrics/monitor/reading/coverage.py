"""How many of each window's predictions have a label, and how long the labels took."""

import datetime as dt
import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...compose.window import Window
from ...internal import spec_of
from .view import PaneCounts


class Coverage(NamedTuple):
    """A delay is the seconds from logging a prediction to logging its label, and NaN with no such labels."""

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


def by_window(window: Window, panes: Mapping[int, PaneCounts], lasts: Sequence[int] | None = None) -> list[Coverage]:
    """For the windows that end with the panes `lasts`, or else for all that hold predictions."""
    numbers, counts, width = [*panes], [*panes.values()], spec_of(window).width
    if lasts is None:
        stops = [*numbers[1:], *(number + 1 for number in numbers[-1:])]
        lasts = [last for n, stop in zip(numbers, stops, strict=True) for last in range(n, min(n + width, stop))]
    entries = []
    for last in lasts:
        inside = counts[bisect_right(numbers, last - width) : bisect_left(numbers, last + 1)]
        predictions, labelled = sum(pane.predictions for pane in inside), sum(pane.labelled for pane in inside)
        delays = math.nan, math.nan
        if logged := labelled - sum(pane.defaulted for pane in inside):
            delays = sum(pane.total_delay for pane in inside) / logged, max(pane.max_delay for pane in inside)
        start, end = spec_of(window).start_of(last - width + 1), spec_of(window).start_of(last + 1)
        entries.append(Coverage(start, end, predictions, labelled, *delays))
    return entries
