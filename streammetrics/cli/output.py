"""What eval, trec and show do with their result."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..compose.templates import with_settings
from ..compose.window import Window
from ..errors import InputError
from ..inputs.classes.classified import SCORE_COLUMNS
from ..internal import spec_of, state_of, with_state
from . import report
from .evidence import Evidence
from .gates import Gate, parse_gate
from .options import text, writable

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
    "find": "searched",
}


def add_arguments(parser: argparse.ArgumentParser, windows: bool = True) -> None:
    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print the metrics as JSON, with null for undefined ones")
    add("--save", type=writable, metavar="STATE", help="save the state, to merge or show it later")
    add("--html", type=writable, metavar="FILE", help="write one page with tables, intervals and plots")
    add("--metric", type=text, metavar="KEY", help="the one that ranks groups, slices and queries, such as recall")
    add_require(add, "exit with 1 unless this holds, as in 'f1_macro>=0.8'; may be repeated")
    if windows:
        add("--last-window", action="store_true", help="--json and --require see the newest window, not all rows")
    parser.set_defaults(last_window=False)


def add_require(add: Callable[..., Any], summary: str) -> None:
    add("--require", type=parse_gate, action="append", default=[], metavar="GATE", help=summary)


def deliver(
    accumulator: Any,
    args: argparse.Namespace,
    title: str,
    facts: Mapping[str, str],
    evidence: Evidence | None = None,
    left_out: Sequence[str] = (),
) -> int:
    """Write and print what was asked for, and return the exit status. The texts are for the page."""
    if args.save:
        accumulator.save(args.save)
    accumulator = with_positive_class(accumulator)
    judged = _judged(accumulator, args)
    metrics = _gated(judged, args.require)
    scope = " in the newest window" if args.last_window else ""
    failed = {gate: gate.value(metrics) for gate in args.require if not gate.holds(metrics)}
    shown = evidence, args.metric, getattr(args, "by", None) or ()
    if args.html:
        banners = [f"{gate}, since it is {value:.6g}{scope}" for gate, value in failed.items()]
        args.html.write_text(report.html(accumulator, title, facts, *shown, left_out, banners), encoding="utf-8")
    if args.json:
        _print(json.dumps({key: x if math.isfinite(x) else None for key, x in judged.compute().items()}, indent=2))
        if evidence and not args.html:  # Or what --find and --id have found would be shown nowhere.
            print(report.text(accumulator, *shown), file=sys.stderr)
    else:
        _print(report.text(accumulator, *shown))
    if accumulator.omitted:
        print(f"Rows omitted for a missing value: {accumulator.omitted:,}.", file=sys.stderr)
    if not accumulator.count:
        print("There are no rows, so no metric is defined.", file=sys.stderr)
    for gate, value in failed.items():
        print(f"Failed: {gate}, since it is {value!r}{scope}.", file=sys.stderr)
    return 1 if failed else 0


def with_positive_class(accumulator: Any) -> Any:
    """Return a view of two score columns for 0 and 1 that has the precision, recall and F1 of class 1.

    The state is saved without `pos_label`, so that it merges with those of the same metrics from Python.
    """
    if not is_of_0_and_1(accumulator) or (state := state_of(accumulator)).schema.get(SCORE_COLUMNS) != 2:
        return accumulator
    return with_state(with_settings(accumulator, {"pos_label": 1}), state)


def is_of_0_and_1(accumulator: Any) -> bool:
    """Whether two score columns would stand for the classes 0 and 1, of which no setting names the positive one."""
    readings = [leaf.settings for leaf in spec_of(accumulator).leaves if "pos_label" in leaf.settings]
    return bool(readings) and all(own["pos_label"] is None and own["classes"] in (None, 2, [1, 0]) for own in readings)


def _judged(accumulator: Any, args: argparse.Namespace) -> Any:
    """Return what --json and --require read: all rows, unless --last-window is given."""
    if "time" not in spec_of(accumulator).arguments or args.last_window or not (args.json or args.require):
        return accumulator
    if not isinstance(accumulator, Window):
        raise InputError(
            "This state has a Window inside it, whose metrics are those of its newest rows. Give --last-window."
        )
    return accumulator.total()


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


def without_folders(sentences: Sequence[str], paths: Sequence[str]) -> list[str]:
    for path in sorted(paths, key=len, reverse=True):
        sentences = [sentence.replace(path, os.path.basename(path)) for sentence in sentences]
    return list(sentences)


def _few(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3:,} more"


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # The reader has all it wants, as with `| head`. The gates still decide the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
