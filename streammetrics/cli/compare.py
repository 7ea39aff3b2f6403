"""streammetrics compare: the differences between two saved states, or a leaderboard of more."""

import argparse
import json
import math
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .. import present
from ..compose import leaderboard_views
from ..compose.compare import compare
from ..compose.difference import Difference
from ..compose.group_by import GroupBy
from ..compose.window import Window
from ..errors import InputError, InputWarning, MergeError
from ..internal import overall_of, spec_of
from ..present import Banner, Block, Note, shortened_apart
from . import options
from .output import _print, add_require
from .report_facts import remarks_on

_NUMBERS = [name for name in Difference._fields if name != "better"]
_AS_FLAGS = {
    r"pass allow_different_rows=True": "give --allow-different-rows",
    r"pass paired=False": "give --unpaired",
    r"with Jackknife\(template\) and unit=": "with --unit",
    r"as unit=": "in --unit",
    r"by=(, or compare their total\(\))?": "--by",
    r"Create them with the same template": "Evaluate them with the same flags",
    r"^(metric|level) ": r"--\1 ",
    r"\bpos_label\b": "--pos-label",
}


class _Outcome(NamedTuple):
    records: dict[str, Any]  # for --json
    numbers: dict[str, float]  # for --require
    for_text: list[Block]
    for_page: list[Block]
    warnings: list[str]


def add_parser(subparsers: Any) -> None:
    summary = "Say whether model B is really better than model A, or rank three or more, from their saved states."
    parser = subparsers.add_parser("compare", help=summary, description=summary, allow_abbrev=False)
    add = parser.add_argument
    add("a", metavar="A", help="the state of the model to compare with, saved with --unit; - is standard input")
    add("others", nargs="+", metavar="B", help="the state of the new model, or of several. Differences are B less A")
    add("--level", type=float, default=0.95, metavar="P", help="of the intervals (default: 0.95)")
    add("--metric", metavar="KEY", help="the one that decides, and is shown by group")
    add("--per-class", action="store_true", help="also compare keys such as recall/LABEL")
    rows = parser.add_mutually_exclusive_group().add_argument
    rows("--allow-different-rows", action="store_true", help="the same units were split differently, as by tokenizers")
    rows("--unpaired", action="store_true", help="the models met different rows, as with a canary; needs no --unit")
    add("--json", action="store_true", help="print the records as JSON, with null for undefined numbers")
    add("--html", type=options.writable, metavar="FILE", help="write one page with the answer, a picture and tables")
    add_require(
        add,
        f"exit with 1 unless this holds, as in 'f1_macro.low>-0.01'; may be repeated. Has {', '.join(_NUMBERS)}. "
        "With three models or more, as in 'NAME/f1_macro.best_rank<=1'",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    paths = [args.a, *args.others]
    if paths.count("-") > 1:
        raise InputError("Only one state can come from standard input. Name files for the others.")
    options.keep_inputs(paths, args.html)
    options.keep_monitors(paths, args.html)
    models = dict(zip(_names(paths), [_loaded(path, args.unpaired) for path in paths], strict=True))
    if len(models) > 2 or not all(isinstance(model, GroupBy) for model in models.values()):
        models = {name: model.total() if isinstance(model, GroupBy) else model for name, model in models.items()}
    try:
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # they are printed below
            outcome = (_of_two if len(models) == 2 else _of_many)(models, args)
    except (InputError, MergeError) as error:
        raise InputError(_with_flags(str(error))) from None
    gates = [gate for gate in args.require if not gate.holds(outcome.numbers)]
    if args.html:
        failed = [Banner("failed", f"{gate}, since it is {gate.value(outcome.numbers):.4g}", "bad") for gate in gates]
        heading, *blocks = outcome.for_page
        answers = sum(isinstance(block, present.Answer) for block in blocks)
        blocks[answers:answers] = _remarks(models)
        args.html.write_text(present.page(heading.title, [*failed, *blocks]), encoding="utf-8")
    if args.json:
        _print(json.dumps(outcome.records, indent=2))
        for warning in outcome.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
    else:
        _print(present.text(outcome.for_text))
    for gate in gates:
        print(f"Failed: {gate}, since it is {gate.value(outcome.numbers)!r}.", file=sys.stderr)
    return 1 if gates else 0


def _terms(args: argparse.Namespace) -> dict[str, Any]:
    per_class = args.per_class or "/" in (args.metric or "")
    rows = {"paired": not args.unpaired, "allow_different_rows": args.allow_different_rows}
    return {"level": args.level, "per_class": per_class, **rows}


def _of_two(models: dict[str, Any], args: argparse.Namespace) -> _Outcome:
    (first, a), (second, b) = models.items()
    comparison = compare(a, b, **_terms(args))
    findings = replace(comparison._findings, names=(first, second))
    found = {key: one._asdict() for key, one in comparison.items()}
    return _Outcome(
        {key: _finite(one) for key, one in found.items()},
        {f"{key}.{name}": one[name] for key, one in found.items() for name in _NUMBERS},
        findings.blocks(args.metric),
        findings.blocks(args.metric, picture=True),
        findings.warnings(),
    )


def _of_many(models: dict[str, Any], args: argparse.Namespace) -> _Outcome:
    board = compare(models, **_terms(args))
    found = {key: [one._asdict() for one in standings] for key, standings in board.items()}
    fields = ((key, one, name) for key, own in found.items() for one in own for name in one if name != "name")
    return _Outcome(
        {key: [*map(_finite, own)] for key, own in found.items()},
        {f"{one['name']}/{key}.{name}": one[name] for key, one, name in fields},
        leaderboard_views.blocks(board, args.metric),
        leaderboard_views.blocks(board, args.metric, with_picture=True),
        [caveat for key in board if (caveat := board.caveat(key))],
    )


def _names(paths: Sequence[str]) -> list[str]:
    """Return the files' names without their folders, since a page gets passed around. Equal ones get their place."""
    names = [os.path.basename(options.name_of(path)).removesuffix(".state") or "state" for path in paths]
    uses = Counter(names)
    return shortened_apart([name if uses[name] == 1 else f"{name} #{at}" for at, name in enumerate(names, 1)], 40)


def _loaded(path: str, is_unpaired: bool) -> Any:
    state = options.load(path)
    if not is_unpaired and "unit" not in spec_of(state).arguments:
        raise InputError(
            f"{options.name_of(path)} has no units, so its rows cannot be paired. Evaluate again with --unit, "
            "or give --unpaired if the models met different rows."
        )
    return state.total() if isinstance(state, Window) else state


def _remarks(models: dict[str, Any]) -> list[Block]:
    """Return what changes the meaning of the numbers, with the models' names unless it holds for all."""
    whose: dict[str, list[str]] = {}
    for name, model in models.items():
        for remark in remarks_on(model, overall_of(model), {}):
            whose.setdefault(remark, []).append(name)
    return [Note(said if len(own) == len(models) else f"{', '.join(own)}: {said}") for said, own in whose.items()]


def _with_flags(message: str) -> str:
    for keywords, flags in _AS_FLAGS.items():
        message = re.sub(keywords, flags, message)
    return message


def _finite(record: dict[str, Any]) -> dict[str, Any]:
    return {name: None if isinstance(x, float) and not math.isfinite(x) else x for name, x in record.items()}
