"""streammetrics show: the results of a saved state, or of a monitor."""

import argparse
from typing import Any

from . import options, output


def add_parser(subparsers: Any) -> None:
    summary = "Print the results of a saved state, or of a monitor."
    parser = subparsers.add_parser("show", help=summary, description=summary, allow_abbrev=False)
    states = "a file from --save, merge or save(), or a monitor's file or postgresql:// URL; - is standard input"
    parser.add_argument("state", metavar="STATE", help=states)
    parser.add_argument("--name", help="which of the monitors in a PostgreSQL database")
    parser.add_argument("--model", type=options.text, metavar="NAME", help="which of the models of a monitor")
    output.add_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    options.keep_inputs([args.state], args.html)
    for written in (args.save, args.html):
        options.keep_monitors([args.state], written)
    source = output.file_names([options.name_of(args.state)])
    facts = {"read from": source} | ({"model": args.model} if args.model else {})
    return output.deliver(options.load(args.state, args.name, args.model), args, args.name or source, facts)
