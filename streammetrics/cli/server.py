"""The HTTP server behind `streammetrics serve`."""

import argparse
import ipaddress
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..errors import FormatError, InputError, MergeError
from .live import Place
from .served import Served


class Server(ThreadingHTTPServer):
    def __init__(self, args: argparse.Namespace) -> None:
        self.served = Served(args)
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
        path, _, query = self.path.partition("?")
        if not self.server.answers_to(self.headers.get("Host", "localhost")):
            return 403, "text/plain", b"Use the name localhost, or start the server with --host.\n"
        try:
            place = Place.of(dict(parse_qsl(query)) if path == "/" else {})
        except InputError as error:
            return 400, "text/plain", _line(error)
        try:
            if path == "/":
                return 200, "text/html", self.server.served.page(place).encode()
            if path == "/metrics":
                return 200, "text/plain; version=0.0.4", self.server.served.metrics()
            if path == "/healthz":
                return 200, "text/plain", _line(self.server.served.health())
        except (FormatError, InputError, MergeError, OSError) as error:
            return 503 if path == "/healthz" else 500, "text/plain", _line(error)
        except Exception:
            self.server.handle_error(self.request, self.client_address)
            return 503 if path == "/healthz" else 500, "text/plain", b"The server failed. Its terminal says why.\n"
        return 404, "text/plain", b"There is only /, /metrics and /healthz.\n"

    def log_request(self, *_: Any) -> None:
        pass


def _is_loopback(host: str) -> bool:
    """For an address, or for a Host header with its port."""
    with suppress(ValueError):
        name = host if host == "::1" else urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False


def _line(message: object) -> bytes:
    return f"{message}\n".encode(errors="backslashreplace")
