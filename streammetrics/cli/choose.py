"""The metrics that the columns allow, from the flags and a look at the first rows."""

import argparse
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import streammetrics as sm

from ..errors import InputError
from ..sources.columns import Columns, quoted_names
from ..sources.files import Reader, log
from ..sources.formats.text import File
from ..sources.labels import parse_labels
from .classes import Sample, check_score_name, class_names, compare_labels, stems, two_classes

_MEANINGLESS = {
    "classification": ("query",),
    "multilabel": ("query", "pos_label", "k"),
    "regression": ("query", "pos_label", "k", "classes", "threshold", "proba", "logits"),
    "ranking": ("pos_label", "threshold"),
    "--mean": ("true", "truth", "task", "query", "pos_label", "k", "classes", "threshold"),
}


def choose(args: argparse.Namespace, files: Sequence[File], reader: Reader, columns: Columns) -> Any:
    """An empty accumulator."""
    if args.mean:
        return _mean(args)
    sample = _sample(args, files, reader, columns)
    task = args.task or _task(args, sample)
    _refuse_meaningless(args, task)
    if task != "multilabel" and max(len(args.true), len(args.pred or ()), len(args.threshold or ())) > 1:
        raise InputError("Only multilabel takes several of --true, --pred or --threshold. Class scores are --proba.")
    if not args.pred and (outside := [x for x in args.threshold or () if not 0 <= x <= 1]):
        even = ", even with --logits" if args.logits else ""
        raise InputError(f"--threshold is {outside[0]:.15g}, but must be a probability, from 0 to 1{even}.")

    settings = {"nan_policy": args.nan_policy, "ignore": sample.ignore}
    if task == "regression":
        return sm.Regression(**settings)
    if task == "ranking":
        return sm.Ranking((*(args.k or (10,)), None), **settings, **_ranked_classes(args, sample))
    if task == "multilabel":
        members = _multilabel(args, sample)
        if str(sample.ignore).lower() == "nan":  # masks the empty cells
            settings["ignore"] = math.nan
    elif args.pred or sample.width == 1:
        members = _one_column(args, sample)
    else:
        members = _class_scores(args, sample)
    return sm.Collection(*members, **settings, **({"from_logits": True} if args.logits else {}))


def _refuse_meaningless(args: argparse.Namespace, task: str) -> None:
    for flag in _MEANINGLESS[task]:
        if getattr(args, flag) is not None:
            raise InputError(f"--{flag.replace('_', '-')} has no meaning for {task}.")


def _mean(args: argparse.Namespace) -> Any:
    _refuse_meaningless(args, "--mean")
    if len(args.mean) > 1:
        raise InputError(f"--mean takes one column, but got {quoted_names(args.mean)}. Run the command for each.")
    if isinstance(ignore := _ignored(args), str):
        raise InputError(f"--ignore is {ignore!r}, but --mean reads numbers. For missing ones, give --nan-policy omit.")
    return sm.Mean(ignore=ignore, nan_policy=args.nan_policy, better="lower" if args.lower_is_better else "higher")


def _ignored(args: argparse.Namespace) -> Any:
    ignore = args.ignore and parse_labels([args.ignore])[0]
    return float(ignore) if isinstance(ignore, str) and re.fullmatch(r"[+-]?\d*\.\d+", ignore) else ignore


def _sample(args: argparse.Namespace, files: Sequence[File], reader: Reader, columns: Columns) -> Sample:
    """--classes and --ignore are numbers if they spell numbers, unless the labels are text."""
    classes = args.classes and parse_labels(args.classes)
    predicts_labels = bool(args.pred) and args.task not in ("multilabel", "ranking")
    sample = Sample(files, reader, columns, classes, _ignored(args), predicts_labels)
    has_labels = not args.query and len(args.true) == 1 and args.task not in ("regression", "multilabel")
    if has_labels and (classes or args.ignore) and sample.truth_is_text:
        return replace(sample, classes=args.classes and parse_labels(args.classes, text=True), ignore=args.ignore)
    return sample


def _task(args: argparse.Namespace, sample: Sample) -> str:
    if args.query:
        return "ranking"
    if len(args.true) > 1:
        return "multilabel"
    if sample.truth_is_list:
        raise InputError(f"Column {args.true[0]!r} holds lists. Give --task multilabel or --task ranking.")
    if not args.pred or args.threshold or args.classes or args.pos_label:
        return "classification"
    if not sample.has_fractions:
        if len(sample.labels) > 100 and not sample.truth_is_text:
            log.warning("The whole numbers are taken as classes. If they are amounts, give --task regression.")
        return "classification"
    if all(isinstance(label, str) or label in (0, 1) for label in sample.labels):
        raise InputError(
            f"Column {args.pred[0]!r} holds scores, not labels. Give it as --proba or --logits, "
            "or add --threshold, or --task regression."
        )
    log.warning("The columns hold fractions, so the task is regression.")
    return "regression"


def _ranked_classes(args: argparse.Namespace, sample: Sample) -> dict[str, Any]:
    if args.query or sample.truth_is_list:
        return {}
    if sample.width == 1:
        raise InputError("Ranking needs --query, to tell which rows are ranked together.")
    return {"classes": class_names(sample)}


def _multilabel(args: argparse.Namespace, sample: Sample) -> list[Any]:
    truths, predictions = stems(args.true), stems(sample.columns.y_pred)
    if len(truths) != len(predictions):
        raise InputError(f"Multilabel needs a column of predictions for each of {quoted_names(args.true)}.")
    if truths != predictions and sorted(truths) == sorted(predictions):
        raise InputError(f"List the predictions in the order of --true: {quoted_names(truths)}.")
    classes = sample.classes or (truths if len(truths) > 1 else None)
    thresholds = args.threshold or [None if args.pred else 0.5]
    counts = sm.Multilabel(classes, threshold=thresholds if len(thresholds) > 1 else thresholds[0])
    return [counts] if args.pred else [counts, sm.Curves(classes, multilabel=True)]


def _one_column(args: argparse.Namespace, sample: Sample) -> list[Any]:
    if args.k:
        raise InputError("--k needs a score for each class, or --query.")
    if args.pred and not (args.threshold or args.pos_label):
        if not sample.classes:
            compare_labels(sample)
        return [sm.ConfusionMatrix(sample.classes)]
    binary = two_classes(sample, args.pos_label)
    if args.pred and not args.threshold:
        return [sm.ConfusionMatrix(binary.get("classes"), pos_label=binary.get("pos_label", 1))]
    check_score_name(sample, binary.get("classes", [0, 1]), binary.get("pos_label", 1), bool(args.pos_label))
    counts = sm.ConfusionMatrix(threshold=args.threshold[0] if args.threshold else 0.5, **binary)
    others = [sm.Curves] if args.pred else [sm.LogLoss, sm.Curves, sm.Calibration]
    return [counts, *(kind(**binary) for kind in others)]


def _class_scores(args: argparse.Namespace, sample: Sample) -> list[Any]:
    classes = sample.classes = class_names(sample)
    counts: dict[str, Any] = {"classes": classes}
    if args.pos_label or args.threshold:
        counts |= two_classes(sample, args.pos_label) | {"threshold": args.threshold and args.threshold[0]}
    positive = counts.get("pos_label", 1) if args.pos_label else None
    members = [
        sm.ConfusionMatrix(**counts),
        sm.LogLoss(classes),
        sm.Curves(classes, pos_label=positive),
        sm.Calibration(classes),
    ]
    if cutoffs := args.k or tuple(k for k in (2, 3, 5) if k < sample.width):
        members.append(sm.TopK(cutoffs, classes=classes))
    return members
