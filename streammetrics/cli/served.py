"""The monitor that `streammetrics serve` shows, and its answers."""

import argparse
import datetime as dt
import os
import threading
import time
from typing import NamedTuple

from ..compose.window import Window
from ..core.accumulator import Accumulator
from ..errors import InputError, require
from ..inputs.keys.times import duration, duration_text
from ..integrations.prometheus import Collector
from ..internal import results_of, spec_of
from ..monitor import Alert, DriftAlert, Monitor
from ..monitor.alerts.health import feeds_of, moment_text
from ..monitor.alerts.rule import Rule
from ..monitor.alerts.unlabelled import MEASURES, Reference
from ..present import Block, Note
from . import options
from .gates import Gate
from .live import LivePage, Place

_FALSE_ALARM_EVERY = duration("", "30d")


class _Opened(NamedTuple):
    identity: tuple[int, int] | None
    monitor: Monitor
    collector: Collector
    page: LivePage
    notes: list[Block]


class Served:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._prometheus = args, require("prometheus_client", "prometheus")
        self._pages: dict[Place, tuple[float, str]] = {}
        self._drawing, self._opening = threading.Lock(), threading.Lock()
        self._reference = None if args.reference is None else options.load(args.reference)
        self._opened = self._open([])

    def _open(self, notes: list[Block]) -> _Opened:
        args, identity = self._args, self._identity()
        monitor = Monitor(args.file, read_only=True, name=args.name)
        alerts = {str(gate): _alert(gate, args, self._reference, monitor._window) for gate in args.alert}
        collector = Collector(monitor, max_series=args.max_series, alerts=alerts, reference=self._reference)
        reference = None if self._reference is None else Reference(self._reference)
        page = LivePage(monitor._title, alerts, args.refresh, reference)
        return _Opened(identity, monitor, collector, page, notes)

    def _identity(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self._args.file)
        except OSError:
            return None  # it is a URL, or opening it says why
        return found.st_dev, found.st_ino

    def _current(self) -> _Opened:
        """An open file lives on after it is deleted or replaced, and would be shown for ever."""
        with self._opening:
            if self._identity() != self._opened.identity:
                self._opened.monitor.close()
                self._opened = self._opened._replace(identity=(-1, -1))  # a new file may get the old one's number
                now = moment_text(dt.datetime.now(dt.UTC).replace(microsecond=0))
                self._opened = self._open([Note(f"The file was replaced. This is the new one, opened at {now}.")])
            return self._opened

    def page(self, place: Place) -> str:
        with self._drawing:  # however many people watch, it is drawn once
            opened, now = self._current(), time.monotonic()
            self._pages = {known: page for known, page in self._pages.items() if page[0] > now}
            if place not in self._pages:
                html = opened.page.html([*feeds_of(opened.monitor._views()).values()], place, opened.notes)
                self._pages[place] = time.monotonic() + self._args.refresh / 10, html
            return self._pages[place][1]

    def metrics(self) -> bytes:
        return bytes(self._prometheus.generate_latest(self._current().collector))

    def health(self) -> str:
        """A stale feed is no reason to restart the server, which is when its page is needed most."""
        found = self._current().monitor.health()
        return "\n".join(f"{problem.kind}: {problem.reason}" for problem in found) or "ok"


def _alert(gate: Gate, args: argparse.Namespace, reference: Accumulator | None, window: Window) -> Rule:
    below, above = (gate.bound, None) if "<" in gate.comparison else (None, gate.bound)
    if gate.key in results_of(window) or gate.key not in MEASURES:
        # A page is looked at all the time, so a level for one check would give a false alarm nearly every day.
        every = args.false_alarm_every or duration_text(max(_FALSE_ALARM_EVERY, 4 * spec_of(window).step))
        return Alert(
            gate.key, below=below, above=above, lag=args.lag, false_alarm_every=None if every == "off" else every
        )
    if reference is None or above is None:
        raise InputError(f"An alert on drift needs --reference STATE and an upper bound, as in '{gate.key}>0.25'.")
    return DriftAlert(reference, gate.key, above)
