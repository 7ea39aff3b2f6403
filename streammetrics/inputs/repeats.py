"""Counters for single events whose pair of labels was accepted before, and so cannot be refused now."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from .column import Array


class Repeats:
    """An event is `next(counters[true][predicted])`, which is atomic, so it needs no lock."""

    def __init__(self) -> None:
        self.counters: dict[Any, dict[Any, Iterator[int]]] = {}
        self._taken: dict[tuple[Any, Any], int] = {}

    def remember(self, true: Any, predicted: Any) -> None:
        self._taken.setdefault((true, predicted), 0)
        self.counters.setdefault(true, {}).setdefault(predicted, count())

    def drained(self) -> tuple[Array, Array, Array] | None:
        """The true labels, predicted labels and numbers of the events since the last call, if there were any."""
        events = []
        for (true, predicted), taken in self._taken.items():
            reached = next(self.counters[true][predicted])  # the only way to read it also steps it
            self._taken[true, predicted] = reached + 1
            events += [(true, predicted, reached - taken)] * (reached > taken)
        table = np.array(events, object)
        return (table[:, 0], table[:, 1], table[:, 2].astype(np.int64)) if events else None
