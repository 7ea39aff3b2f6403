"""streammetrics merge: several saved states into one."""

import argparse
import os
import sys
from collections import Counter
from typing import Any

from ..errors import InputError, MergeError
from . import options


def add_parser(subparsers: Any) -> None:
    summary = "Merge saved states into one, as if their rows had been read in one pass."
    parser = subparsers.add_parser("merge", help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("states", nargs="+", metavar="STATE", help="files from --save, merge or save(), or monitors")
    parser.add_argument("-o", "--output", type=options.writable, required=True, metavar="OUT", help="where to save")
    parser.add_argument("--name", help="which of the monitors in each PostgreSQL database")
    parser.add_argument("--model", type=options.text, metavar="NAME", help="which of the models of each monitor")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    options.keep_monitors(args.states, args.output)
    path, times = Counter(map(_place, args.states)).most_common(1)[0]
    if times > 1:
        raise InputError(f"{options.name_of(path)} is given twice, so its rows would count twice.")
    has_url, has_monitor = (any(map(test, args.states)) for test in (options.is_url, options.is_monitor))

    def load(source: str) -> Any:
        name = None if has_url and not options.is_url(source) else args.name
        return options.load(source, name, None if has_monitor and not options.is_monitor(source) else args.model)

    first, *others = args.states
    total = load(first)
    for path in others:
        try:
            total.merge(load(path))
        except MergeError as error:
            raise MergeError(f"{options.name_of(path)} does not merge with {options.name_of(first)}: {error}") from None
    total.save(args.output)
    print(f"Saved {args.output}. Rows: {total.count:,}.", file=sys.stderr)
    return 0


def _place(source: str) -> str:
    return source if options.is_url(source) else os.path.realpath(source)
