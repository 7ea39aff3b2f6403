"""streammetrics copy: a monitor into a new one, on either store and with other settings."""

import argparse
import sys
from typing import Any

from ..compose.window import Window
from ..errors import InputError
from ..internal import spec_of, template_of
from . import options


def add_parser(subparsers: Any) -> None:
    summary = "Copy a monitor, with its history and all that waits, into a new one. The old one is only read."
    parser = subparsers.add_parser("copy", help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("old", metavar="OLD", help="a monitor's file, or a postgresql:// URL")
    parser.add_argument("new", metavar="NEW", help="a file that does not exist yet, or a postgresql:// URL")
    parser.add_argument("--template", metavar="STATE", help="a saved Window with the metrics that the copy is to have")
    parser.add_argument("--size", metavar="DURATION", help="of a window, such as 1h")
    parser.add_argument("--step", metavar="DURATION", help="a multiple of the old step")
    parser.add_argument("--keep", metavar="DURATION", help="how long panes are kept, or 'all'")
    parser.add_argument("--tz", metavar="ZONE", help="such as Europe/Berlin")
    parser.add_argument("--wait", metavar="DURATION", help="how long a prediction and its label wait for each other")
    parser.add_argument("--name", help="of the monitor in a PostgreSQL database, on either side")
    parser.add_argument("--new-name", metavar="NAME", help="of the copy in a PostgreSQL database, if it is another")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..monitor import Monitor

    is_old_url, is_new_url = options.is_url(args.old), options.is_url(args.new)
    new_name = args.new_name or (args.name if is_new_url else None)
    with Monitor(args.old, read_only=True, name=args.name if is_old_url or not is_new_url else None) as old:
        template = old._window if args.template is None else options.load(args.template, None)
        if not isinstance(template, Window):
            raise InputError(f"{options.name_of(args.template)} holds no Window. Save one with the copy's metrics.")
        settings = {key: value for key, value in spec_of(template).description["settings"].items() if key != "template"}
        settings |= {key: value for key in ("size", "step", "keep", "tz") if (value := getattr(args, key)) is not None}
        settings["keep"] = None if args.keep == "all" else settings["keep"]
        if args.step is None and (args.size or "").endswith("mo"):  # Only months divide months.
            settings["step"] = "1mo"
        template = Window(template_of(template), **settings)
        with old.copy_to(args.new, template, wait=args.wait, name=new_name) as new:
            stats = new.stats()
    waiting = stats["pending_predictions"] + stats["pending_labels"]
    print(f"Made {options.name_of(args.new)}. Joined: {stats['joined']:,}. Waiting: {waiting:,}.", file=sys.stderr)
    return 0
