"""streammetrics trec: ranking metrics for a TREC run."""

import argparse
from typing import Any

import streammetrics as sm

from ..errors import InputError, require
from . import options, output
from .evidence import Evidence


def add_parser(subparsers: Any) -> None:
    summary = "Evaluate a TREC or MS MARCO run, with the numbers of trec_eval."
    parser = subparsers.add_parser("trec", help=summary, description=summary, allow_abbrev=False)
    add = parser.add_argument
    add("qrels", metavar="QRELS", help="lines of: query iteration document grade; or as in BEIR")
    add("run_file", metavar="RUN", help="lines of: query Q0 document rank score tag; or of: query document rank")
    add("--k", type=options.cutoffs, default=(10,), metavar="K[,K...]", help="cutoffs (default: 10)")
    add(
        "--min-relevance",
        type=options.positive,
        default=1,
        metavar="N",
        help="least relevant grade (default: 1)",
    )
    add(
        "--answered-only", action="store_true", help="leave out judged queries with no results, which otherwise score 0"
    )
    add("--unit", choices=("query",), help="keep what `compare` needs, to pair this run with another by query")
    add("--encoding", metavar="NAME", help="that of the files, such as cp1251")
    output.add_arguments(parser, windows=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    require("pyarrow", "cli")
    from ..sources import files, trec

    unanswered: Any = "skip" if args.answered_only else "zero"
    ranking = sm.Ranking((*args.k, None), min_relevance=args.min_relevance, unanswered=unanswered)
    template = sm.Jackknife(ranking) if args.unit else ranking
    evidence = Evidence(template, args.metric, "query") if args.html else None
    with files.opened([args.qrels, args.run_file], args.encoding) as found:
        if len(found) != 2:
            raise InputError("QRELS and RUN must be one file each.")
        options.keep_inputs([file.path for file in found], args.save, args.html)
        with options.progress(found):
            result = trec.evaluate(found[0], found[1], template, evidence.update if evidence else None)
    qrels, ranked = (output.file_names([file.name]) for file in found)
    facts = {"run": ranked, "judgements": qrels, "least relevant grade": str(args.min_relevance)}
    notes = [f"{name}: {note}" for name, file in zip((qrels, ranked), found, strict=True) for note in file.notes]
    return output.deliver(result, args, ranked, facts, evidence, notes)
