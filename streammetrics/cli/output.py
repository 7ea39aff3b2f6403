"""What eval, trec and show do with their result."""

import argparse
import json
import math
import os
import sys
from typing import Any

from ..core.showing import sections
from ..present import page
from .gates import parse_gate
from .options import writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print the metrics as JSON, with null for undefined ones")
    add("--save", type=writable, metavar="STATE", help="save the state, to merge or show it later")
    add("--html", type=writable, metavar="FILE", help="write one page with tables, intervals and plots")
    add(
        "--require",
        type=parse_gate,
        action="append",
        default=[],
        metavar="GATE",
        help="exit with 1 unless this holds, as in 'f1_macro>=0.8'; may be repeated",
    )


def deliver(accumulator: Any, args: argparse.Namespace, title: str) -> int:
    """Write and print what was asked for, and give the exit status."""
    if args.save:
        accumulator.save(args.save)
    metrics = accumulator.compute()
    failed = [gate for gate in args.require if not gate.holds(metrics)]
    if args.html:
        args.html.write_text(page(title, sections(accumulator)), encoding="utf-8")
    if args.json:
        _print(json.dumps({key: x if math.isfinite(x) else None for key, x in metrics.items()}, indent=2))
    else:
        _print(accumulator.report(intervals=True))
    if accumulator.omitted:
        print(f"Rows omitted for a missing value: {accumulator.omitted:,}.", file=sys.stderr)
    if not accumulator.count:
        print("There are no rows, so no metric is defined.", file=sys.stderr)
    for gate in failed:
        print(f"Failed: {gate}, since it is {gate.value(metrics)!r}.", file=sys.stderr)
    return 1 if failed else 0


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # The reader has all it wants, as with `| head`. The gates still decide the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
