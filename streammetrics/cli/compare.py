"""streammetrics compare: the paired differences between two saved states."""

import argparse
import json
import math
import sys
import warnings
from typing import Any

from ..compose.compare import compare
from ..compose.difference import Difference
from ..compose.window import Window
from ..errors import InputError, InputWarning
from ..internal import spec_of
from ..present import page
from . import options
from .output import _print, add_require

_NUMBERS = [name for name in Difference._fields if name != "better"]


def add_parser(subparsers: Any) -> None:
    summary = "Say whether model B is really better than model A, from two states that were saved with --unit."
    parser = subparsers.add_parser("compare", help=summary, description=summary, allow_abbrev=False)
    add = parser.add_argument
    add("a", metavar="A", help="the state of the model to compare with; - is standard input")
    add("b", metavar="B", help="the state of the new model. Differences are B less A")
    add("--level", type=float, default=0.95, metavar="P", help="of the intervals (default: 0.95)")
    add("--metric", metavar="KEY", help="the one to show by group, and to draw")
    add("--per-class", action="store_true", help="also compare keys such as recall/LABEL")
    add("--json", action="store_true", help="print the differences as JSON, with null for undefined numbers")
    add("--html", type=options.writable, metavar="FILE", help="write one page with the tables and a forest plot")
    add_require(
        add, f"exit with 1 unless this holds, as in 'f1_macro.low>-0.01'; may be repeated. Has {', '.join(_NUMBERS)}"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if args.a == args.b == "-":
        raise InputError("Only one state can come from standard input. Name a file for the other.")
    options.keep_inputs([args.a, args.b], args.html)
    options.keep_monitors([args.a, args.b], args.html)
    a, b = _loaded(args.a), _loaded(args.b)
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # they are printed below
        comparison = compare(a, b, level=args.level, per_class=args.per_class)
        found = {key: one._asdict() for key, one in comparison.items()}
    numbers = {f"{key}.{name}": one[name] for key, one in found.items() for name in _NUMBERS}
    failed = [gate for gate in args.require if not gate.holds(numbers)]
    report = comparison.report(metric=args.metric)
    if args.html:
        blocks = comparison._findings.blocks(args.metric, picture=True)
        title = f"a is {options.name_of(args.a)}, b is {options.name_of(args.b)}"
        args.html.write_text(page(title, blocks), encoding="utf-8")
    if args.json:
        _print(json.dumps({key: _finite(one) for key, one in found.items()}, indent=2))
        for warning in comparison._findings.warnings():
            print(f"Warning: {warning}", file=sys.stderr)
    else:
        _print(report)
    for gate in failed:
        print(f"Failed: {gate}, since it is {gate.value(numbers)!r}.", file=sys.stderr)
    return 1 if failed else 0


def _loaded(path: str) -> Any:
    state = options.load(path)
    if "unit" not in spec_of(state).arguments:
        raise InputError(
            f"{options.name_of(path)} has no units, so its rows cannot be paired. "
            "Evaluate again with --unit, or with a Jackknife."
        )
    return state.total() if isinstance(state, Window) else state


def _finite(record: dict[str, Any]) -> dict[str, Any]:
    return {name: None if name in _NUMBERS and not math.isfinite(x) else x for name, x in record.items()}
