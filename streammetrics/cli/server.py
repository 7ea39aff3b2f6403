"""The HTTP server behind `streammetrics serve`."""

import argparse
import ipaddress
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import urlsplit

from .. import present
from ..errors import FormatError, InputError, require
from ..integrations.prometheus import Collector
from ..monitor import Alert, Monitor
from . import live_page
from .gates import Gate


class Server(ThreadingHTTPServer):
    def __init__(self, args: argparse.Namespace) -> None:
        self._monitor, self._refresh = Monitor(args.file, read_only=True), args.refresh
        self._alerts = _alerts(args.alert, self._monitor)
        self._prometheus = require("prometheus_client", "prometheus")
        self._collector = Collector(self._monitor, max_series=args.max_series)
        self._page, self._page_expires, self._page_lock = "", 0.0, threading.Lock()
        self.address_family = socket.AF_INET6 if ":" in args.host else socket.AF_INET
        try:
            super().__init__((args.host, args.port), _Handler)
        except OSError as error:
            problem = f"Cannot listen on {args.host} port {args.port}: {error.strerror}. Change --host or --port."
            raise InputError(problem) from None

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without HTTPServer's look-up of its own name, which can stall

    def answers_to(self, host: str) -> bool:
        """On loopback, a foreign name means that some web site has pointed its own at this machine."""
        return _is_loopback(host) or not _is_loopback(str(self.server_address[0]))

    def page(self) -> bytes:
        with self._page_lock:  # however many people watch, it is drawn once
            if time.monotonic() > self._page_expires:
                blocks = live_page.blocks(self._monitor, self._alerts)
                self._page = present.page(self._monitor._database.path.name, blocks, refresh=self._refresh)
                self._page_expires = time.monotonic() + self._refresh / 10
            return self._page.encode()

    def metrics(self) -> bytes:
        return bytes(self._prometheus.generate_latest(self._collector))


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        status, kind, body = self._answer()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_GET

    def _answer(self) -> tuple[int, str, bytes]:
        path = self.path.partition("?")[0]
        if not self.server.answers_to(self.headers.get("Host", "localhost")):
            return 403, "text/plain", b"Use the name localhost, or start the server with --host.\n"
        try:
            if path == "/":
                return 200, "text/html", self.server.page()
            if path == "/metrics":
                return 200, "text/plain; version=0.0.4", self.server.metrics()
        except (FormatError, InputError, OSError) as error:
            return 500, "text/plain", f"{error}\n".encode(errors="backslashreplace")
        return 404, "text/plain", b"There is only / and /metrics.\n"

    def log_request(self, *_: Any) -> None:
        pass


def _is_loopback(host: str) -> bool:
    """For an address, or for a Host header with its port."""
    with suppress(ValueError):
        name = host if host == "::1" else urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False


def _alerts(gates: list[Gate], monitor: Monitor) -> Mapping[str, Alert]:
    alerts = {}
    for gate in gates:
        below, above = (gate.bound, None) if "<" in gate.comparison else (None, gate.bound)
        alerts[str(gate)] = alert = Alert(gate.key, below=below, above=above)
        alert.check(monitor._window)  # a wrong key is refused at the start
    return alerts
