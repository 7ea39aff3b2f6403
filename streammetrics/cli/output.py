"""What eval, trec and show do with their result."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import InputError
from . import report
from .gates import Gate, parse_gate
from .options import writable
from .positive import with_positive_class

_COLUMN_FLAGS = {
    "true": "truth",
    "pred": "prediction",
    "proba": "probability",
    "logits": "logit",
    "mean": "averaged",
    "on": "id",
    "weight": "weight",
    "by": "group",
    "time": "time",
    "query": "query",
    "unit": "unit",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print the metrics as JSON, with null for undefined ones")
    add("--save", type=writable, metavar="STATE", help="save the state, to merge or show it later")
    add("--html", type=writable, metavar="FILE", help="write one page with tables, intervals and plots")
    add_require(add, "exit with 1 unless this holds, as in 'f1_macro>=0.8'; may be repeated")


def add_require(add: Callable[..., Any], summary: str) -> None:
    add("--require", type=parse_gate, action="append", default=[], metavar="GATE", help=summary)


def deliver(accumulator: Any, args: argparse.Namespace, title: str, facts: Mapping[str, str] | None = None) -> int:
    """Write and print what was asked for, and give the exit status. `title` and `facts` are for the page."""
    if args.save:
        accumulator.save(args.save)
    accumulator = with_positive_class(accumulator)
    metrics = _gated(accumulator, args.require)
    failed = [gate for gate in args.require if not gate.holds(metrics)]
    if args.html:
        args.html.write_text(report.html(accumulator, title, facts or {}), encoding="utf-8")
    if args.json:
        _print(json.dumps({key: x if math.isfinite(x) else None for key, x in accumulator.compute().items()}, indent=2))
    else:
        _print(accumulator.report(intervals=True))
    if accumulator.omitted:
        print(f"Rows omitted for a missing value: {accumulator.omitted:,}.", file=sys.stderr)
    if not accumulator.count:
        print("There are no rows, so no metric is defined.", file=sys.stderr)
    for gate in failed:
        print(f"Failed: {gate}, since it is {gate.value(metrics)!r}.", file=sys.stderr)
    return 1 if failed else 0


def _gated(accumulator: Any, gates: Sequence[Gate]) -> Any:
    """Only the metrics that gates read, since all those of many groups take long."""
    try:
        return accumulator.compute(keys=[gate.key for gate in gates])
    except InputError:  # a gate names the nearest of all keys
        return accumulator.compute()


def columns_read(args: argparse.Namespace) -> dict[str, str]:
    """For a page: the columns that each flag named."""
    given = {words: getattr(args, flag, None) for flag, words in _COLUMN_FLAGS.items()}
    listed = {words: [names] if isinstance(names, str) else names for words, names in given.items() if names}
    return {f"{words} {'column' if len(names) == 1 else 'columns'}": _few(names) for words, names in listed.items()}


def file_names(paths: Sequence[str]) -> str:
    """For a page, which gets passed around: without the folders."""
    return _few([*map(os.path.basename, paths)])


def _few(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3:,} more"


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # The reader has all it wants, as with `| head`. The gates still decide the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
