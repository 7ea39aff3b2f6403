"""streammetrics eval: metrics for the predictions in files."""

import argparse
from typing import Any

import streammetrics as sm

from ..errors import InputError, require
from ..sources.columns import Columns
from . import options, output


def add_parser(subparsers: Any) -> None:
    summary = "Evaluate the predictions in CSV, TSV, JSON Lines or Parquet files."
    parser = subparsers.add_parser("eval", help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("files", nargs="+", metavar="FILE", help="paths or globs; - is standard input")
    several: dict[str, Any] = {"type": _split, "metavar": "COL[,COL...]"}

    group = parser.add_argument_group("columns")
    group.add_argument("--true", required=True, help="the truth; several columns for multilabel", **several)
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--pred", help="predicted labels or amounts, or a ranking's scores", **several)
    add("--proba", help="the positive class's probability, or one for each class", **several)
    add("--logits", help="as --proba, but logits", **several)
    add = group.add_argument
    add("--weight", type=_text, metavar="COL", help="each row's weight")
    add("--by", action="extend", help="give results for each group too", **several)
    add("--time", type=_text, metavar="COL", help="dates, or seconds since 1970; needs --window")
    add("--query", type=_text, metavar="COL", help="rank the rows of each query, with --true as their grades")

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
    from .choose import choose

    if bool(args.time) != bool(args.window) or (args.time_format and not args.time):
        raise InputError("--time and --window go together, as in: --time created_at --window 1h")
    columns = Columns.of(
        y_true=args.true,
        y_pred=args.pred or args.proba or args.logits,
        sample_weight=args.weight,
        by=args.by,
        time=args.time,
        query=args.query,
        time_format=args.time_format,
    )
    with files.opened(args.files) as found:
        options.keep_inputs([file.path for file in found], args.save, args.html)
        template = choose(args, found, columns)
        if args.by:
            template = sm.GroupBy(template)
        if args.window:
            template = sm.Window(template, args.window)
        with options.progress(found):
            result = files.evaluate(found, template, columns)
    names = output.file_names([file.name for file in found])
    return output.deliver(result, args, names, {"file": names} | output.columns_read(args))
