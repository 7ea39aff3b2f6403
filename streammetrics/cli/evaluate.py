"""streammetrics eval: metrics for the predictions in files."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import streammetrics as sm

from ..compose.templates import with_settings
from ..errors import InputError, require
from ..sources.columns import LINE, PLACE, Columns, MissingColumn
from . import options, output

_GOES_WITH = {
    "on": "truth",
    "allow_unmatched": "on",
    "allow_repeated": "on",
    "lower_is_better": "mean",
    "higher_is_better": "mean",
    "last_window": "window",
    "tz": "window",
}
_OWN_FILE = "If the truth is in a file of its own, give it as --truth FILE, with the column of ids in --on."


def add_parser(subparsers: Any) -> None:
    summary = "Evaluate the predictions in CSV, TSV, JSON, Parquet, Excel or NumPy files."
    parser = subparsers.add_parser("eval", help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("files", nargs="+", metavar="FILE", help="paths or globs; - is standard input")
    several: dict[str, Any] = {"type": options.split, "metavar": "COL[,COL...]"}

    group = parser.add_argument_group("columns")
    group.add_argument(
        "--true", help="the truth; several columns for multilabel, one-hot or several outputs", **several
    )
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--pred", help="predicted labels or amounts, or a ranking's scores", **several)
    add("--proba", help="the positive class's probability, or one for each class", **several)
    add("--logits", help="as --proba, but logits", **several)
    add(
        "--mean", type=options.split, metavar="COL", help="scores that are already per row, to average; needs no --true"
    )
    add = group.add_argument
    add("--weight", type=options.text, metavar="COL", help="each row's weight")
    add("--by", action="extend", help="give results for each group too", **several)
    add("--time", type=options.text, metavar="COL", help="dates, or seconds since 1970; needs --window")
    add("--query", type=options.text, metavar="COL", help="rank the rows of each query, with --true as their grades")
    add(
        "--unit",
        type=options.text,
        metavar="COL",
        help="each row's example, user or document, for intervals and `compare`",
    )
    add("--find", action="extend", help="search these for slices where the model is worse", **several)
    add("--id", type=options.text, metavar="COL", help="what names the worst rows (default: their line)")

    group = parser.add_argument_group("files")
    add = group.add_argument
    add("--truth", action="append", metavar="FILE", help="a path or a glob that has the --true column")
    add(
        "--on",
        help="the ids by which --truth is joined to the predictions; with --no-header, by default the line",
        **several,
    )
    add("--allow-unmatched", action="store_true", help="leave out the rows whose id is in only one of the two")
    add("--allow-repeated", action="store_true", help="let an id have several predictions, or its truth twice")
    options.add_file_arguments(group)

    add = parser.add_argument_group("settings").add_argument
    tasks = ("classification", "multilabel", "regression", "ranking")
    add("--task", choices=tasks, help="by default, what the columns suggest")
    add("--classes", type=options.split, metavar="LABEL[,LABEL...]", help="all labels, in the score columns' order")
    add("--pos-label", type=options.text, metavar="LABEL", help="the positive one of two classes (default: 1 or true)")
    add("--threshold", type=_floats, metavar="T", help="a score above this is positive (default: 0.5)")
    add("--k", type=options.cutoffs, metavar="K[,K...]", help="cutoffs for ranking or top-k accuracy")
    add("--window", metavar="SIZE", help="give results for each 5m, 1h, 7d or 1mo, or each so many steps")
    add("--tz", metavar="ZONE", help="that of the windows and of times with no offset, such as Europe/Berlin")
    add("--time-format", metavar="FORMAT", help="how dates are spelt, such as '%%d/%%m/%%Y'")
    add("--ignore", type=options.text, metavar="LABEL", help="leave out the rows with this truth")
    policies = "omit: skip and count the rows with a missing value. wrong: a missing predicted label is a wrong one"
    add("--nan-policy", choices=("raise", "omit", "wrong"), default="raise", help=policies)
    add("--exact-labels", action="store_true", help="labels such as Cat and cat are different classes")
    add("--one-vs-rest", action="store_true", help="each class has a score of any scale, which is ranked as it is")
    add("--pooled", action="store_true", help="R² of all outputs together, and not the mean of each one's")
    add = (
        parser.add_argument_group("the direction of --mean, to rank or compare by it")
        .add_mutually_exclusive_group()
        .add_argument
    )
    add("--higher-is-better", action="store_true", help="it is a score")
    add("--lower-is-better", action="store_true", help="it is a loss or a latency")
    output.add_arguments(parser)
    parser.set_defaults(run=run)


def _floats(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number.") from None


def run(args: argparse.Namespace) -> int:
    require("pyarrow", "cli")
    from ..sources import feeding, files
    from ..sources.truth import Truth
    from .choose import choose
    from .find import Watcher, edges_of

    columns = _columns(args)
    feeding.check_order(columns)
    if not args.truth:
        feeding.check_names(columns, _OWN_FILE)
    with ExitStack() as stack:
        how = args.encoding, args.sheet, columns.header
        found = stack.enter_context(files.opened(args.files, *how))
        truths = stack.enter_context(files.opened(args.truth, *how)) if args.truth else []
        options.keep_inputs([file.path for file in found + truths], args.save, args.html)
        stack.enter_context(_advising_truth(args, len(found)))
        wants_evidence = args.html or args.find or args.id
        if wants_evidence and not args.query:
            columns = replace(columns, ids=(args.id or (PLACE if found[1:] else LINE),))
        allowed = {"allow_unmatched": args.allow_unmatched, "allow_repeated": args.allow_repeated}
        truth = Truth(truths, found, args.on or (), columns, **allowed) if truths else None
        reader = truth.read if truth else files.as_stored
        metrics = choose(args, found, reader, columns)
        template = sm.Jackknife(metrics) if args.unit else metrics
        edges = edges_of(found, reader, columns.find)
        has_two_scores = len(columns.y_pred) == 2 and len(columns.y_true) == 1 and output.is_of_0_and_1(template)
        watched = with_settings(template, {"pos_label": 1} if has_two_scores else {})
        watcher = Watcher(watched, args.metric, args.query or args.id or "line", edges) if wants_evidence else None
        with options.progress(found):
            columns = replace(columns, cut=tuple(edges))
            result = files.evaluate(
                found, _sliced(template, args), columns, reader, watcher.restart if watcher else None
            )
    names = output.file_names([file.name for file in found])
    if not result.count:
        left = f": {result.omitted:,} were omitted for a missing value" if result.omitted else ""
        raise InputError(f"There are no rows to evaluate in {names}{left}.")
    facts = {"file": names} | ({"truth in": output.file_names([file.name for file in truths])} if truths else {})
    left_out = output.without_folders(truth.left_out, [file.name for file in found + truths]) if truth else []
    return output.deliver(
        result, args, names, facts | output.columns_read(args), watcher.evidence if watcher else None, left_out
    )


def _sliced(template: Any, args: argparse.Namespace) -> Any:
    if args.by:
        template = sm.GroupBy(template)
    if args.window:
        template = sm.Window(template, int(args.window) if args.window.isdecimal() else args.window, tz=args.tz)
    return template


def _columns(args: argparse.Namespace) -> Columns:
    if not (args.true or args.mean):
        raise InputError("Name the column of the truth in --true.")
    if bool(args.time) != bool(args.window) or (args.time_format and not args.time):
        raise InputError("--time and --window go together, as in: --time created_at --window 1h")
    if args.mean and (args.find or args.id) and not (args.higher_is_better or args.lower_is_better):
        raise InputError("To find where --mean is worst, give --higher-is-better or --lower-is-better.")
    if args.id and args.query:
        raise InputError("With --query, the worst queries are named by that column. Leave --id out.")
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
        find=[name for name in args.find or () if name not in (args.by or ())],
        time_format=args.time_format,
        exact_labels=args.exact_labels,
        header=not args.no_header,
    )


@contextmanager
def _advising_truth(args: argparse.Namespace, files: int) -> Iterator[None]:
    """Several files are read end to end, but people expect the truth in one to be joined to the other."""
    try:
        yield
    except MissingColumn as error:
        if files != 2 or args.truth or args.mean:
            raise
        raise InputError(f"{error} {_OWN_FILE}") from None
