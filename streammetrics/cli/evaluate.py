"""streammetrics eval: metrics for the predictions in files."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import streammetrics as sm

from ..errors import InputError, require, warn
from ..sources.columns import Columns, MissingColumn
from . import options, output

_GOES_WITH = {"on": "truth", "allow_unmatched": "on", "allow_repeated": "on", "lower_is_better": "mean"}


def add_parser(subparsers: Any) -> None:
    summary = "Evaluate the predictions in CSV, TSV, JSON, Parquet, Excel or NumPy files."
    parser = subparsers.add_parser("eval", help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("files", nargs="+", metavar="FILE", help="paths or globs; - is standard input")
    several: dict[str, Any] = {"type": _split, "metavar": "COL[,COL...]"}

    group = parser.add_argument_group("columns")
    group.add_argument("--true", help="the truth; several columns for multilabel", **several)
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--pred", help="predicted labels or amounts, or a ranking's scores", **several)
    add("--proba", help="the positive class's probability, or one for each class", **several)
    add("--logits", help="as --proba, but logits", **several)
    add("--mean", type=_split, metavar="COL", help="scores that are already per row, to average; needs no --true")
    add = group.add_argument
    add("--weight", type=_text, metavar="COL", help="each row's weight")
    add("--by", action="extend", help="give results for each group too", **several)
    add("--time", type=_text, metavar="COL", help="dates, or seconds since 1970; needs --window")
    add("--query", type=_text, metavar="COL", help="rank the rows of each query, with --true as their grades")
    add("--unit", type=_text, metavar="COL", help="each row's example, user or document, for intervals and `compare`")

    add = parser.add_argument_group("files").add_argument
    add("--truth", action="append", metavar="FILE", help="a path or a glob that has the --true column")
    add("--on", help="the ids by which --truth is joined to the predictions", **several)
    add("--allow-unmatched", action="store_true", help="leave out the rows whose id is in only one of the two")
    add("--allow-repeated", action="store_true", help="let an id have several predictions, or its truth twice")
    add("--encoding", metavar="NAME", help="that of text files, such as cp1251 or shift_jis")
    add("--sheet", type=_text, metavar="NAME", help="a workbook's sheet (default: the one that has the columns)")

    add = parser.add_argument_group("settings").add_argument
    tasks = ("classification", "multilabel", "regression", "ranking")
    add("--task", choices=tasks, help="by default, what the columns suggest")
    add("--classes", type=_split, metavar="LABEL[,LABEL...]", help="all labels, in the score columns' order")
    add("--pos-label", type=_text, metavar="LABEL", help="the positive one of two classes (default: 1 or true)")
    add("--threshold", type=_floats, metavar="T", help="a score above this is positive (default: 0.5)")
    add("--k", type=options.cutoffs, metavar="K[,K...]", help="cutoffs for ranking or top-k accuracy")
    add("--window", metavar="SIZE", help="give results for each stretch of time, such as 5m, 1h or 7d")
    add("--time-format", metavar="FORMAT", help="how dates are spelt, such as '%%d/%%m/%%Y'")
    add("--ignore", type=_text, metavar="LABEL", help="leave out the rows with this truth")
    add("--nan-policy", choices=("raise", "omit"), default="raise", help="omit: skip and count missing values")
    add("--lower-is-better", action="store_true", help="the column of --mean is a loss or a latency, not a score")
    output.add_arguments(parser)
    parser.set_defaults(run=run)


def _text(argument: str) -> str:
    """Under an ASCII locale, Python leaves the UTF-8 in an argument undecoded."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def _split(text: str) -> list[str]:
    """A backslash keeps a comma in the name."""
    return [part.replace("\0", ",").strip() for part in _text(text).replace("\\,", "\0").split(",")]


def _floats(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number.") from None


def run(args: argparse.Namespace) -> int:
    require("pyarrow", "cli")
    from ..sources import files
    from ..sources.truth import Truth
    from .choose import choose

    columns = _columns(args)
    with ExitStack() as stack:
        found = stack.enter_context(files.opened(args.files, args.encoding, args.sheet))
        truths = stack.enter_context(files.opened(args.truth, args.encoding, args.sheet)) if args.truth else []
        options.keep_inputs([file.path for file in found + truths], args.save, args.html)
        with _advising_truth(args, columns, len(found)):
            allowed = {"allow_unmatched": args.allow_unmatched, "allow_repeated": args.allow_repeated}
            reader = Truth(truths, found, args.on or (), columns, **allowed).read if truths else files.as_stored
            template = choose(args, found, reader, columns)
            if args.unit:
                template = sm.Jackknife(template)
            if args.by:
                template = sm.GroupBy(template)
            if args.window:
                template = sm.Window(template, args.window)
            with options.progress(found):
                result = files.evaluate(found, template, columns, reader)
    names = output.file_names([file.name for file in found])
    read = {"file": names} | ({"truth in": output.file_names([file.name for file in truths])} if truths else {})
    return output.deliver(result, args, names, read | output.columns_read(args))


def _columns(args: argparse.Namespace) -> Columns:
    if not (args.true or args.mean):
        raise InputError("Name the column of the truth in --true.")
    if bool(args.time) != bool(args.window) or (args.time_format and not args.time):
        raise InputError("--time and --window go together, as in: --time created_at --window 1h")
    for flag, needed in _GOES_WITH.items():
        if getattr(args, flag) and not getattr(args, needed):
            raise InputError(f"--{flag.replace('_', '-')} goes with --{needed}.")
    return Columns.of(
        y_true=args.mean or args.true,
        y_pred=args.pred or args.proba or args.logits,
        sample_weight=args.weight,
        by=args.by,
        time=args.time,
        query=args.query,
        unit=args.unit,
        time_format=args.time_format,
    )


@contextmanager
def _advising_truth(args: argparse.Namespace, columns: Columns, files: int) -> Iterator[None]:
    """Several files are read end to end, but people expect the truth in one to be joined to the other."""
    advice = "If the truth is in a file of its own, give it as --truth FILE, with the column of ids in --on."
    if not args.truth and (both := [name for name in columns.y_true if name in columns.y_pred]):
        problem = f"Column {both[0]!r} is both the truth and the prediction, so it is compared with itself. {advice}"
        if files > 1:
            raise InputError(problem)
        warn(problem)
    try:
        yield
    except MissingColumn as error:
        if files != 2 or args.truth or args.mean:
            raise
        raise InputError(f"{error} {advice}") from None
