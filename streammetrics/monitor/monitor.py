"""A Window in a database, fed by predictions and labels that arrive apart."""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple, Self

from ..compose.window import Duration, Window
from ..core.conflicts import common_description
from ..errors import InputError, MergeError
from ..inputs.arguments import ABSENT
from ..inputs.batch import Schema
from ..inputs.keys.times import SECOND, duration, duration_text
from ..inputs.settings import choice
from ..internal import spec_of
from .alerts.health import Problem, problems
from .copying.copier import MonitorCopier
from .copying.templates import settings_of_copy
from .reading.coverage import Coverage, by_window
from .reading.reader import MonitorReader, blaming
from .reading.view import View
from .settings import Settings, checked_template, default_call, first_settings
from .storage.ledger import Agreed, Ledger, Replaced
from .storage.sqlite import SqliteStore
from .storage.store import Answer, Fact, Store, Transaction
from .storage.values import jsonable
from .writing.buffered import BufferedLog
from .writing.logged_rows import LogCall
from .writing.writer import MonitorWriter

_POSTGRES = re.compile(r"postgres(ql)?://")


class _Workings(NamedTuple):
    rules: Settings
    writer: MonitorWriter
    reader: MonitorReader


class Monitor:
    """Joins predictions to their labels by id, and keeps the metrics of `template` in a database.

    `path` is an SQLite file, which the processes of one machine may share, or a `postgresql://` URL for many hosts.
    A PostgreSQL database holds any number of monitors, by `name`.

    `template`, `wait` (7 days by default, and at most `keep`) and `default_label` are needed only to make a monitor.
    Given later, they must be what it holds. A prediction that has no label after `wait` takes `default_label`, if any.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        template: Window | None = None,
        *,
        wait: Duration | None = None,
        read_only: bool = False,
        default_label: Any = None,
        name: str | None = None,
    ) -> None:
        self._given: dict[str, Any] = {} if wait is None else {"wait": duration_text(duration("wait", wait))}
        if template is not None:
            self._given["template"] = spec_of(checked_template(template)).description
        if default_label is not None:
            self._given["default_label"] = jsonable(default_label)
            if template is not None:
                default_call(template, self._given["default_label"])
        self._store = _store_at(path, name, read_only)
        if_new = None if template is None else lambda now: _first_facts(first_settings(template, self._given), now)
        self._opened = self._open(self._store.open(if_new, defaults=default_label is not None))
        self._sound_labels: tuple[Schema, set[int]] = {}, set()

    def _open(self, settings: Fact) -> _Workings:
        try:
            rules = Settings(settings)
        except (InputError, json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError) as error:
            raise self._store.damaged(f"bad settings: {error}") from None
        try:
            stored = {name: rules.settings.get(name) for name in self._given}
            common_description(json.loads(json.dumps(self._given)), stored, one_is_old=True)
        except MergeError as error:
            raise MergeError(
                f"{self._store.place} was made with other settings. {error} "
                "Or leave them out to use the stored ones, or make a new monitor."
            ) from None
        return _Workings(rules, MonitorWriter(self._store, rules), MonitorReader(self._store, rules))

    def _with_current(self, work: Callable[[_Workings], Answer]) -> Answer:
        """If the monitor has been replaced by one with other settings, it is as if it were opened anew."""
        with blaming(self._store):
            try:
                return work(self._opened)
            except Replaced as replaced:
                self._opened = self._open(*replaced.args)
            return work(self._opened)

    @property
    def _window(self) -> Window:
        return self._opened.rules.window

    @property
    def _title(self) -> str:
        """For pages. It has no folder and no password."""
        return self._store.title

    # Logging

    def log_predictions(
        self,
        ids: Any,
        y_pred: Any,
        sample_weight: Any = None,
        *,
        time: Any = None,
        by: Any = ABSENT,
        unit: Any = None,
        model: str | None = None,
    ) -> None:
        """Store a batch, or one row given as scalars. If anything in it is refused, nothing is stored.

        `unit` is for a Jackknife in the template. It is each row's id unless it is given.
        `model` names the model, where several predict the same ids. A label joins the prediction of each.
        """

        def log(opened: _Workings) -> None:
            if (call := LogCall(opened.rules.window, ids, "y_pred", y_pred)).size:
                read = partial(call.predictions, sample_weight, time, by, unit, self._store.now(), model=model)
                opened.writer.write(_by_stored_form(opened, read))

        self._with_current(log)

    def log_labels(self, ids: Any, y_true: Any, *, replace: bool = False) -> None:
        """Store the truth for some ids, before or after their predictions. `replace` corrects earlier labels."""
        replace = choice("replace", replace, False, True)

        def log(opened: _Workings) -> None:
            if (call := LogCall(opened.rules.window, ids, "y_true", y_true)).size:
                # Most calls bring the few integers of the call before, and those need no second check.
                integers, (known, sound) = call.integers(), self._sound_labels
                if not (integers and integers <= sound and known == opened.writer.schema):
                    known = _by_stored_form(opened, lambda schema: (call.check(schema), schema))[1]
                    self._sound_labels = known, integers
                opened.writer.write(call.labels(known, replace))

        self._with_current(log)

    def buffered(self, every: Duration = "1s", *, max_rows: int = 100_000, block: bool = True) -> BufferedLog:
        """Return a log whose calls only check and queue. A thread writes the queue out `every` so often.

        When `max_rows` are queued, a call waits for room, or with `block=False` raises `queue.Full`.
        """
        return self._with_current(lambda opened: BufferedLog(self._store, *opened, every, max_rows, block))

    # Reading

    def models(self) -> list[str]:
        """Return the names of the models, in the order of their first predictions. One with no name is "default"."""
        return self._with_current(lambda opened: opened.reader.models())

    def snapshot(self, *, model: str | None = None) -> Window:
        """Return a new Window with every joined row: the same bytes as one that was updated with them directly.

        Rows that are dated ahead of the clock are left out until their time. `model` is needed if there are several.
        """
        return self._with_current(lambda opened: opened.reader.whole("rows", model))

    def scores(self, *, model: str | None = None) -> Window:
        """Return a new Window of Distributions, in the template's groups, with the score of every prediction."""
        return self._with_current(lambda opened: opened.reader.whole("scores", model))

    def coverage(self, *, model: str | None = None) -> list[Coverage]:
        """One entry for each window that holds predictions, oldest first, with the ends of `history()`."""
        view = self._view(model)
        return by_window(view.template, view.panes)

    def stats(self) -> dict[str, int]:
        """What has become of everything that was logged. `joined` and `refused` count pairs; the rest, halves."""
        return self._with_current(lambda opened: opened.reader.stats())

    def health(self) -> list[Problem]:
        """What is wrong with the feed of predictions and labels. Each problem has a `kind` and a `reason`."""
        return problems(self._views())

    def _view(self, model: str | None = None) -> View:
        return self._with_current(lambda opened: opened.reader.view(model))

    def _views(self) -> dict[str, View]:
        return self._with_current(lambda opened: opened.reader.views())

    # Copying

    def copy_to(
        self,
        path: str | os.PathLike[str],
        template: Window | None = None,
        *,
        wait: Duration | None = None,
        name: str | None = None,
    ) -> "Monitor":
        """Make a new monitor, on either store, with all the history of this one and all that waits, and return it.

        `template` may add or drop metrics, add a GroupBy, change `size` and `keep`, and make `step` a multiple.
        The copy's first predictions may bring more dimensions in `by=`, in which the earlier rows have None.
        This monitor is only read, at one moment. If the copy fails or is killed, there is no new one.
        """

        def copy(opened: _Workings) -> None:
            settings = settings_of_copy(opened.rules, template, wait)

            def fill(transaction: Transaction) -> None:
                rules = Settings(*transaction.facts("settings"))
                start_again = transaction.savepoint()  # a read may be run more than once

                def copy_from(old: Ledger) -> None:
                    start_again()
                    MonitorCopier(old, Ledger(transaction, rules)).copy()

                opened.reader.read(copy_from)

            with closing(_store_at(path, name, False)) as store:
                store.create(partial(_first_facts, settings), fill, defaults=opened.rules.default is not None)

        self._with_current(copy)
        is_url = isinstance(path, str) and _POSTGRES.match(path)
        return Monitor(path, name=name or "default" if is_url else None)

    def close(self) -> None:
        """Let go of the file or the connection. Nothing is lost without this, and a later call opens it again."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        path, name = self._store.address
        return partial(Monitor, read_only=self._store.read_only, name=name), (path,)

    def __repr__(self) -> str:
        return f"<Monitor({self._store.place!r}, wait={duration_text(self._opened.rules.wait)!r})>"


def _first_facts(settings: Fact, now: int) -> dict[str, Fact]:
    return {"settings": settings, "ledger": Agreed.of_new_monitor(now).text()}


def _now() -> int:
    return int(time.time() * SECOND)


def _store_at(path: str | os.PathLike[str], name: str | None, read_only: bool) -> Store:
    text = os.fspath(path)
    if _POSTGRES.match(text):
        from .storage.postgres import PostgresStore  # it needs psycopg

        return PostgresStore(text, name, read_only)
    if re.match(r"\s*([\w+]{2,}://|postgres(ql)?:/)", text):  # it may hold a password, so it is not shown
        raise InputError("is a URL that a Monitor cannot open. Give a string that starts with postgresql://.", "path")
    if name is not None:
        raise InputError("picks a monitor in a PostgreSQL database. A file holds just one, so leave it out.", "name")
    return SqliteStore(path, read_only, _now)


def _by_stored_form(opened: _Workings, check: Callable[[Schema], Answer]) -> Answer:
    """Check a call before its transaction begins, so that other writers need not wait for that."""
    if (known := opened.writer.schema) is not None:
        with suppress(InputError):  # the form seldom changes, but only the one in the store may refuse a call
            return check(known)
    opened.writer.schema = known = opened.reader.schema()
    return check(known)
