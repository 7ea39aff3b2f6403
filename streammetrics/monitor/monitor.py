"""A Window in a file, fed by predictions and labels that arrive apart."""

import json
import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from sqlite3 import Connection
from typing import Any, Self

from ..compose.keyed import MAX_MEMBERS
from ..compose.window import Duration, Window
from ..errors import FormatError, InputError, MergeError
from ..inputs.routers import SECOND, duration, duration_text
from ..metrics.accumulator import Conflict, _refuse_difference, rebuilt
from . import coverage
from .cells import Cells, total
from .coverage import Coverage
from .database import Database, set_fact
from .halves import Call
from .join import LABELS, PREDICTIONS, Half, Join, Ledger, Side
from .values import encoded


class Monitor:
    """Joins predictions to their labels by id, and keeps the metrics of `template` in an SQLite file.

    Any number of processes and threads may share the file. `template` and `wait` (7 days by default) are
    needed only to make it; given later, they must be what it holds.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        template: Window | None = None,
        *,
        wait: Duration | None = None,
        read_only: bool = False,
    ) -> None:
        given: dict[str, Any] = {} if wait is None else {"wait": duration_text(duration("wait", wait))}
        if template is not None:
            given["template"] = _checked(template)._description()
        self._database = Database(path, read_only)
        stored = self._database.settings(None if template is None else {"wait": "7d"} | given)
        try:
            self._window, self._wait = _checked(rebuilt(stored["template"])), duration("wait", stored["wait"])
        except (InputError, LookupError, TypeError, AttributeError) as error:
            raise self._database.damaged(f"bad settings: {error}") from None
        try:
            _refuse_difference(json.loads(json.dumps(given)), {name: stored[name] for name in given})
        except MergeError as error:
            raise MergeError(
                f"{self._database.path} was made with other settings. {error} "
                "Or leave them out to use the file's, or name a new file."
            ) from None

    def log_predictions(
        self, ids: Any, y_pred: Any, sample_weight: Any = None, *, time: Any = None, by: Any = None
    ) -> None:
        """Store a batch, or one row given as scalars. If anything in it is refused, nothing is stored."""
        call = Call(self._window, ids, "y_pred", y_pred)
        if call.size:
            call.read_weights(sample_weight)
            times = call.read_times(time, _now()).tolist()
            try:
                groups = call.read_groups(by)
            except Conflict as conflict:
                raise InputError(str(conflict)) from None
            # A retry that leaves the time to the clock is no conflict.
            self._log(call, PREDICTIONS, [groups, call.weights.tolist(), times], 4 if time is None else 5)

    def log_labels(self, ids: Any, y_true: Any) -> None:
        """Store the truth for some ids, before or after their predictions."""
        call = Call(self._window, ids, "y_true", y_true)
        if call.size:
            self._log(call, LABELS, [], 2)

    def _log(self, call: Call, side: Side, more: list[list[Any]], compared: int) -> None:
        # Checking comes first, so that other writers need not wait for it.
        with self._opened() as (_, ledger, _):
            known = ledger.form
        form = call.check(known)
        type_, items = encoded(call.values)
        halves = list(zip(repeat(type_), items, *more))
        with self._opened(write=True) as (db, ledger, join):
            form = form if ledger.form == known else call.check(ledger.form)
            cells, step, now = Cells(db, ledger, self._window), self._window._step, join.now
            taken, matches = join.add(side, call.ids, halves, compared)
            panes: Counter[int] = Counter()
            if side is PREDICTIONS and taken:  # the model sets the form, so that a stray label cannot
                ledger.form, panes = form, Counter(half[4] // step for half in taken)
                self._admit(cells, taken, panes)
            delays = defaultdict(list)
            for match in cells.add(matches) if matches else ():
                delays[match[4] // step].append(max(now - match[-1], 0) / SECOND if side is LABELS else 0.0)
            coverage.record(db, panes, delays, cells.oldest)
            set_fact(db, "ledger", json.dumps(vars(ledger)))

    def _admit(self, cells: Cells, predictions: list[Half], panes: Counter[int]) -> None:
        keep, step = self._window._keep, self._window._step
        if "by" in self._window._arguments:
            cells.admit("groups", {half[2] for half in predictions}, max(panes))
        if keep is None or keep > MAX_MEMBERS * step:
            cells.admit("panes", panes, max(panes))

    @contextmanager
    def _opened(self, *, write: bool = False) -> Iterator[tuple[Connection, Ledger, Join]]:
        with self._database.transaction(write=write) as db:
            try:
                ledger = Ledger(**self._database.fact(db, "ledger"))
            except TypeError:
                raise self._database.damaged("bad ledger") from None
            join = Join(db, ledger, self._wait, _now())
            if ledger.newest is None and not join.has_waiting(PREDICTIONS):
                ledger.form = {}  # the predictions that set it are gone
            yield db, ledger, join

    def snapshot(self) -> Window:
        """A new Window with every joined row: the same bytes as one that was updated with them directly."""
        return self._recent(math.inf)[0]

    def _recent(self, windows: float) -> tuple[Window, list[Any]]:
        """So many windows' worth of panes up to the newest with rows, and the coverage from the first on."""
        with self._opened() as (db, ledger, _):
            first = (ledger.newest or 0) + 1 - windows * (self._window._size // self._window._step)
            pieces, panes = Cells(db, ledger, self._window).pieces(first), coverage.stored(db, first)
        try:
            return total(self._window, pieces), panes
        except FormatError as error:
            raise self._database.damaged(error) from None

    def _current(self) -> tuple[Any, Coverage | None]:
        """`snapshot().current()` and its coverage, at a cost that does not grow with the history."""
        window, panes = self._recent(1)
        covered = coverage.by_window(window, panes, sorted(window._members)[-1:])
        return window.current(), covered[0] if covered else None

    def coverage(self) -> list[Coverage]:
        """One entry for each window that holds predictions, oldest first, with the ends of `history()`."""
        with self._database.transaction() as db:
            panes = coverage.stored(db, -math.inf)
        return coverage.by_window(self._window, panes)

    def stats(self) -> dict[str, int]:
        """What has become of everything that was logged. `joined` and `refused` count pairs; the rest, halves."""
        with self._opened() as (_, ledger, join):
            predictions, labels = join.pending(PREDICTIONS), join.pending(LABELS)
        return {
            "joined": ledger.joined,
            "pending_predictions": predictions,
            "pending_labels": labels,
            "duplicates": ledger.duplicates,
            "conflicts": ledger.conflicts,
            "unmatched": ledger.halves - 2 * (ledger.joined + ledger.refused) - predictions - labels,
            "refused": ledger.refused,
        }

    def close(self) -> None:
        """Let go of the file. Nothing is lost without this, and a later call opens it again."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Monitor, read_only=self._database.read_only), (self._database.path,)

    def __repr__(self) -> str:
        return f"<Monitor({str(self._database.path)!r}, wait={duration_text(self._wait)!r})>"


def _now() -> int:
    return int(time.time() * SECOND)


def _checked(template: Any) -> Window:
    if not isinstance(template, Window) or "time" in template._template._arguments:
        raise InputError('A Monitor needs one Window, outermost, as in Window(GroupBy(metrics), "1h").')
    if not all({"y_true", "y_pred"} <= leaf._arguments for leaf in template._leaves()):
        raise InputError("A Monitor joins y_pred to y_true, so it cannot hold a Mean. Leave that out.")
    return template
