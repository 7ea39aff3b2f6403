"""streammetrics serve: a monitor's live page, and its metrics for Prometheus."""

import argparse
from typing import Any

from ..errors import InputError
from ..inputs.keys.times import duration
from .gates import parse_gate
from .options import name_of, positive


def add_parser(subparsers: Any) -> None:
    summary = "Serve a monitor's live page and its /metrics, read-only."
    parser = subparsers.add_parser("serve", help=summary, description=summary, allow_abbrev=False)
    add = parser.add_argument
    add("file", metavar="FILE", help="the file of a Monitor, or its postgresql:// URL")
    add("--name", help="which of the monitors in a PostgreSQL database")
    add(
        "--alert",
        type=parse_gate,
        action="append",
        default=[],
        metavar="RULE",
        help="warn when this holds beyond chance, as in 'accuracy<0.9'; may be repeated",
    )
    add(
        "--false-alarm-every",
        type=lambda text: text if text == "off" else _length(text),
        metavar="TIME",
        help="each alert adds up evidence, with about one false alarm in this long (default: 30d); "
        "off judges each window alone",
    )
    add("--lag", type=_length, metavar="TIME", help="judge the window that ended this long ago, as in 3d")
    add(
        "--reference",
        metavar="STATE",
        help="a saved Curves or Distribution of a good period: shows drift and estimates, and allows 'psi>0.25'",
    )
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s); there is no login")
    add("--port", type=_port, default=8000, help="0 takes any free one (default: %(default)s)")
    add("--refresh", type=positive, default=10, metavar="SECONDS", help="between reloads (default: %(default)s)")
    add("--max-series", type=positive, default=1000, metavar="N", help="the cap on /metrics (default: %(default)s)")
    parser.set_defaults(run=run)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65_535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535.")
    return int(text)


def _length(text: str) -> str:
    try:
        duration("", text)
    except InputError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time, such as 90m, 12h or 30d.") from None
    return text


def run(args: argparse.Namespace) -> None:
    from .server import Server  # the other commands need not import HTTP and SQLite

    with Server(args) as server:
        host = f"[{args.host}]" if ":" in args.host else args.host
        print(f"Serving {name_of(args.file)} at http://{host}:{server.server_address[1]}/", flush=True)
        server.serve_forever()
