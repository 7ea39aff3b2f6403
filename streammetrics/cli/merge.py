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
    parser.add_argument(
        "states", nargs="+", metavar="STATE", help="files from --save, merge or save(), or monitors' files"
    )
    parser.add_argument("-o", "--output", type=options.writable, required=True, metavar="OUT", help="where to save")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if any(map(options.is_url, args.states)):
        raise InputError("merge reads files. Save a PostgreSQL monitor's state first, with: show URL --save STATE")
    options.keep_monitors(args.states, args.output)
    path, times = Counter(map(os.path.realpath, args.states)).most_common(1)[0]
    if times > 1:
        raise InputError(f"{path} is given twice, so its rows would count twice.")
    first, *others = args.states
    total = options.load(first)
    for path in others:
        try:
            total.merge(options.load(path))
        except MergeError as error:
            raise MergeError(f"{path} does not merge with {first}: {error}") from None
    total.save(args.output)
    print(f"Saved {args.output}. Rows: {total.count:,}.", file=sys.stderr)
    return 0
