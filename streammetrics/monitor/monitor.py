"""A Window in a file, fed by predictions and labels that arrive apart."""

import json
import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from sqlite3 import Connection
from typing import Any, Self

import numpy as np

from ..compose.window import Duration, Window
from ..core.accumulator import rebuilt
from ..core.conflicts import refuse_difference
from ..errors import FormatError, InputError, MergeError
from ..inputs.arguments import ABSENT
from ..inputs.batch import Form
from ..inputs.routers import SECOND, duration, duration_text
from . import coverage
from .cells import Cells, total
from .coverage import Coverage
from .database import Database, set_fact
from .halves import Call
from .join import LABELS, PREDICTIONS, Cell, Join, Ledger
from .values import encoded
from .view import PaneCounts, View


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
            given["template"] = _checked(template)._spec.description
        self._database = Database(path, read_only)
        self._last_form: Form | None = None  # a guess, which each log call confirms once it holds the file
        self._sound_labels: tuple[Form, set[int]] = {}, set()
        stored = self._database.settings(None if template is None else {"wait": "7d"} | given)
        try:
            self._window, self._wait = _checked(rebuilt(stored["template"])), duration("wait", stored["wait"])
        except (InputError, LookupError, TypeError, AttributeError) as error:
            raise self._database.damaged(f"bad settings: {error}") from None
        try:
            refuse_difference(json.loads(json.dumps(given)), {name: stored[name] for name in given})
        except MergeError as error:
            raise MergeError(
                f"{self._database.path} was made with other settings. {error} "
                "Or leave them out to use the file's, or name a new file."
            ) from None

    def log_predictions(
        self, ids: Any, y_pred: Any, sample_weight: Any = None, *, time: Any = None, by: Any = ABSENT
    ) -> None:
        """Store a batch, or one row given as scalars. If anything in it is refused, nothing is stored."""
        call = Call(self._window, ids, "y_pred", y_pred)
        if call.size:
            call.read_weights(sample_weight)
            codes, keys = call.read_cells(time, by, _now())
            form, checked_against = self._check(call)
            type_, preds = encoded(call.values)
            texts = np.array([str(Cell(pane, type_, group)) for pane, group in keys], object)[codes].tolist()
            weights = [1] * call.size if sample_weight is None else call.weights.tolist()
            with self._writing() as (db, ledger, join, cells):
                form = form if ledger.form == checked_against else call.check(ledger.form)
                (taken, *_), matches = join.add(PREDICTIONS, call.ids, [texts, preds, weights], time is not None)
                if taken:
                    ledger.form = form  # the model sets the form, so that a stray label cannot
                    counts = {Cell.parse(text): count for text, count in Counter(taken).items()}
                    cells.expect(counts)
                    coverage.add_predictions(db, counts, cells.oldest)
                if matches:
                    coverage.add_labels(db, cells.add(matches), None, cells.oldest)

    def log_labels(self, ids: Any, y_true: Any) -> None:
        """Store the truth for some ids, before or after their predictions."""
        call = Call(self._window, ids, "y_true", y_true)
        if call.size:
            # Most calls bring the few integers of the call before, and those need no second check.
            integers, (checked_against, sound) = call.integers(), self._sound_labels
            if not (integers and integers <= sound and checked_against == self._last_form):
                checked_against = self._check(call)[1]
                self._sound_labels = checked_against, integers
            type_, labels = encoded(call.values)
            with self._writing() as (db, ledger, join, cells):
                if ledger.form != checked_against:
                    call.check(ledger.form)
                if matches := join.add(LABELS, call.ids, [[type_] * call.size, labels], False)[1]:
                    coverage.add_labels(db, cells.add(matches), join.now, cells.oldest)

    def _check(self, call: Call) -> tuple[Form, Form]:
        """The file's form with the call's values and without. Other writers need not wait for this."""
        if (known := self._last_form) is not None:
            with suppress(InputError):  # the form seldom changes, but only the one in the file may refuse a call
                return call.check(known), known
        with self._opened() as (_, ledger, _):
            known = ledger.form
        return call.check(known), known

    @contextmanager
    def _writing(self) -> Iterator[tuple[Connection, Ledger, Join, Cells]]:
        with self._opened(write=True) as (db, ledger, join):
            yield db, ledger, join, Cells(db, ledger, self._window)
            set_fact(db, "ledger", json.dumps(vars(ledger)))

    @contextmanager
    def _opened(self, *, write: bool = False) -> Iterator[tuple[Connection, Ledger, Join]]:
        with self._database.transaction(write=write) as db:
            try:
                ledger = Ledger(**self._database.fact(db, "ledger"))
            except TypeError:
                raise self._database.damaged("bad ledger") from None
            join = Join(db, self._database.partners, ledger, self._wait, _now())
            if ledger.newest is None and not join.has_waiting(PREDICTIONS):
                ledger.form = {}  # the predictions that set it are gone
            self._last_form = ledger.form
            yield db, ledger, join

    def snapshot(self) -> Window:
        """A new Window with every joined row: the same bytes as one that was updated with them directly."""
        return self._recent(math.inf)[0]

    def _view(self) -> View:
        (whole, stored), now, stats = self._recent(math.inf), _now(), self.stats()
        present, members = (now + 300 * SECOND) // self._window._step, whole._state().members
        panes = {
            pane: PaneCounts(count, labelled, total, longest, 0, members[pane].count if pane in members else 0)
            for pane, count, labelled, total, longest in stored
            if pane <= present
        }
        return View(
            template=self._window.empty(),
            now=now,
            wait=self._wait,
            has_default_label=False,
            panes=panes,
            newest=max((pane for pane in members if pane <= present), default=None),
            last_logged=None,
            predictions=sum(row[1] for row in stored),
            future_rows=sum(row[1] for row in stored if row[0] > present),
            expired_unseen=0,
            last_expired_unseen=None,
            stats=stats,
            _whole=whole,
        )

    def _recent(self, ends: float) -> tuple[Window, list[Any]]:
        """The panes of the last `ends` windows up to the newest with rows, and the coverage from the first on."""
        with self._opened() as (db, ledger, _):
            newest = -math.inf if ledger.newest is None else ledger.newest
            first = newest + 2 - ends - self._window._size // self._window._step
            pieces, panes = Cells(db, ledger, self._window).pieces(first), coverage.stored(db, first)
        try:
            return total(self._window, pieces), panes
        except FormatError as error:
            raise self._database.damaged(error) from None

    def _current(self) -> tuple[Any, Coverage | None]:
        """`snapshot().current()` and its coverage, at a cost that does not grow with the history."""
        window, panes = self._recent(1)
        covered = coverage.by_window(window, panes, sorted(window._state().members)[-1:])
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
    if not isinstance(template, Window) or "time" in template._template._spec.arguments:
        raise InputError('A Monitor needs one Window, outermost, as in Window(GroupBy(metrics), "1h").')
    if not all({"y_true", "y_pred"} <= leaf.roles.keys() for leaf in template._spec.leaves):
        raise InputError("A Monitor joins y_pred to y_true, so it cannot hold a Mean. Leave that out.")
    return template
