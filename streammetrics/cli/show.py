"""streammetrics show: the results of a saved state."""

import argparse
from typing import Any

from . import options, output


def add_parser(subparsers: Any) -> None:
    summary = "Print the results of a saved state."
    parser = subparsers.add_parser("show", help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("state", metavar="STATE", help="a file from --save, merge or save(); - is standard input")
    output.add_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    options.keep_inputs([args.state], args.html)
    return output.deliver(options.load(args.state), args, args.state)
