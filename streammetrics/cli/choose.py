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
from ..sources.files import Reader
from ..sources.formats.text import File
from ..sources.labels import parse_labels
from .classes import Sample, check_score_name, class_names, refuse_no_shared_label, stems, two_classes

_MEANINGLESS = {
    "classification": ("query", "pooled"),
    "multilabel": ("query", "pos_label", "k", "one_vs_rest", "pooled"),
    "regression": ("query", "pos_label", "k", "classes", "threshold", "proba", "logits", "one_vs_rest"),
    "ranking": ("pos_label", "threshold", "one_vs_rest", "pooled"),
    "--mean": ("true", "truth", "task", "query", "pos_label", "k", "classes", "threshold", "one_vs_rest", "pooled"),
}
_MOST_NUMBERED_CLASSES = 100  # More whole numbers may as well be amounts.


def choose(args: argparse.Namespace, files: Sequence[File], reader: Reader, columns: Columns) -> Any:
    """Return an empty accumulator."""
    if args.mean:
        _refuse_meaningless(args, "--mean")
        return _mean(args)
    sample = _sample(args, files, reader, columns)
    task = args.task or _task(args, sample)
    _refuse_meaningless(args, task)
    if task != "multilabel" and len(args.threshold or ()) > 1:
        raise InputError("Only multilabel takes several values of --threshold.")
    if task == "ranking" and max(len(args.true), len(columns.y_pred) if args.query else 1) > 1:
        raise InputError("Ranking takes one --true, and with --query one score. Run the command for each model.")
    if not args.pred and (outside := [x for x in args.threshold or () if not 0 <= x <= 1]):
        even = ", even with --logits" if args.logits else ""
        raise InputError(f"--threshold is {outside[0]:.15g}, but must be a probability, from 0 to 1{even}.")

    settings = {"nan_policy": args.nan_policy, "ignore": sample.ignore}
    if task == "regression":
        if len(args.true) != len(args.pred):
            raise InputError("Regression takes one --pred for each --true. Run the command for each model.")
        return sm.Regression(multioutput=not args.pooled, **settings)
    if task == "ranking":
        return sm.Ranking((*(args.k or (10,)), None), **settings, **_ranked_classes(args, sample))
    if task == "multilabel":
        members = _multilabel(args, sample)
        if str(sample.ignore).lower() == "nan":  # masks the empty cells
            settings["ignore"] = math.nan
    elif len(args.true) > 1 or sample.truth_is_list:
        members, settings["one_hot"] = _one_hot(args, sample), True
    elif len(args.pred or ()) > 1 and not args.one_vs_rest:
        raise InputError(
            "--pred names several columns. Give the probabilities of classes as --proba, and their logits as --logits. "
            "For a score of any scale for each class, add --one-vs-rest. For several models, run the command for each."
        )
    elif args.one_vs_rest or not (args.pred or sample.width == 1):
        members = _class_scores(args, sample)
    else:
        members = _one_column(args, sample)
    if args.nan_policy == "wrong":  # Only the ConfusionMatrix can count a row that has no score.
        members = members[:1]
    return sm.Collection(*members, **settings, **({"from_logits": True} if args.logits else {}))


def _refuse_meaningless(args: argparse.Namespace, task: str) -> None:
    for flag in _MEANINGLESS[task]:
        if getattr(args, flag) not in (None, False):
            raise InputError(f"--{flag.replace('_', '-')} has no meaning for {task}.")
    if args.nan_policy == "wrong" and task != "classification":
        raise InputError(f"--nan-policy wrong has no meaning for {task}. Fill in the values, or give omit.")


def _mean(args: argparse.Namespace) -> Any:
    if len(args.mean) > 1:
        raise InputError(f"--mean takes one column, but got {quoted_names(args.mean)}. Run the command for each.")
    if isinstance(ignore := _ignored(args), str):
        raise InputError(f"--ignore is {ignore!r}, but --mean reads numbers. For missing ones, give --nan-policy omit.")
    better: Any = "lower" if args.lower_is_better else "higher" if args.higher_is_better else None
    return sm.Mean(ignore=ignore, nan_policy=args.nan_policy, better=better)


def _ignored(args: argparse.Namespace) -> Any:
    ignore = args.ignore and parse_labels([args.ignore])[0]
    return float(ignore) if isinstance(ignore, str) and re.fullmatch(r"[+-]?\d*\.\d+", ignore) else ignore


def _sample(args: argparse.Namespace, files: Sequence[File], reader: Reader, columns: Columns) -> Sample:
    """--classes and --ignore are numbers if they spell numbers, unless the labels are text."""
    classes = args.classes and parse_labels(args.classes)
    predicts_labels = bool(args.pred) and args.task not in ("multilabel", "ranking") and not args.one_vs_rest
    sample = Sample(files, reader, columns, classes, _ignored(args), args.pos_label, predicts_labels)
    has_labels = not args.query and len(args.true) == 1 and args.task not in ("regression", "multilabel")
    if has_labels and (classes or args.ignore) and sample.truth_is_text:
        return replace(sample, classes=args.classes and parse_labels(args.classes, text=True), ignore=args.ignore)
    return sample


def _task(args: argparse.Namespace, sample: Sample) -> str:
    if args.query:
        return "ranking"
    if args.pooled:
        return "regression"
    if len(args.true) > 1:
        if sample.could_be_one_hot(bool(args.logits)):
            raise InputError(
                f"Each row has just one of {quoted_names(args.true)}. If a row can have only one, give "
                "--task classification. If it can have any number, give --task multilabel."
            )
        return "multilabel"
    if sample.truth_is_list:
        raise InputError(f"Column {args.true[0]!r} holds lists. Give --task multilabel or --task ranking.")
    if not args.pred or len(args.pred) > 1 or args.threshold or args.classes or args.pos_label or args.one_vs_rest:
        return "classification"
    if not sample.has_fractions:
        if len(sample.labels) > _MOST_NUMBERED_CLASSES and not sample.truth_is_text:
            raise InputError(
                f"Column {args.true[0]!r} holds over {_MOST_NUMBERED_CLASSES} different whole numbers. If they are "
                "amounts, give --task regression. If they are classes, give --task classification."
            )
        refuse_no_shared_label(sample)
        return "classification"
    if all(isinstance(label, str) or label in (0, 1) for label in sample.labels):
        raise InputError(
            f"Column {args.pred[0]!r} holds scores, not labels. Give it as --proba or --logits, "
            "or add --threshold, or --task regression."
        )
    return "regression"


def _ranked_classes(args: argparse.Namespace, sample: Sample) -> dict[str, Any]:
    if args.query or sample.truth_is_list:
        return {}
    if sample.width == 1:
        raise InputError("Ranking needs --query, to tell which rows are ranked together.")
    return {"classes": class_names(sample)}


def _classes_of_truth(args: argparse.Namespace, sample: Sample) -> list[Any] | None:
    """Return the classes, where the truth has a column or a place in a list for each."""
    if len(args.true) != len(sample.columns.y_pred):
        raise InputError(f"Give one column of predictions for each of {quoted_names(args.true)}.")
    return sample.classes or (stems(args.true) if len(args.true) > 1 and sample.columns.header else None)


def _one_hot(args: argparse.Namespace, sample: Sample) -> list[Any]:
    classes = _classes_of_truth(args, sample)
    if args.pred and not args.one_vs_rest:
        return [sm.ConfusionMatrix(classes)]
    sample.classes = classes or list(range(sample.width))
    return _class_scores(args, sample)


def _multilabel(args: argparse.Namespace, sample: Sample) -> list[Any]:
    classes = _classes_of_truth(args, sample)
    thresholds = args.threshold or [None if args.pred else 0.5]
    counts = sm.Multilabel(classes, threshold=thresholds if len(thresholds) > 1 else thresholds[0])
    return [counts] if args.pred else [counts, sm.Curves(classes, multilabel=True)]


def _one_column(args: argparse.Namespace, sample: Sample) -> list[Any]:
    if args.k:
        raise InputError("--k needs a score for each class, or --query.")
    if args.pred and not (args.threshold or args.pos_label):
        return [sm.ConfusionMatrix(sample.classes)]
    binary = two_classes(sample, args.pos_label)
    if args.pred and not args.threshold:
        return [sm.ConfusionMatrix(binary.get("classes"), pos_label=binary.get("pos_label", 1))]
    check_score_name(
        "".join(sample.names), binary.get("classes", [0, 1]), binary.get("pos_label", 1), bool(args.pos_label)
    )
    counts = sm.ConfusionMatrix(threshold=args.threshold[0] if args.threshold else 0.5, **binary)
    others = [sm.Curves] if args.pred else [sm.LogLoss, sm.Curves, sm.Calibration]
    return [counts, *(kind(**binary) for kind in others)]


def _class_scores(args: argparse.Namespace, sample: Sample) -> list[Any]:
    if sample.width < 2:
        raise InputError("--one-vs-rest needs a score for each class. For one score, give --pred with --threshold.")
    classes = sample.classes = class_names(sample)
    counts: dict[str, Any] = {"classes": classes}
    if args.pos_label or args.threshold:
        counts |= two_classes(sample, args.pos_label) | {"threshold": args.threshold and args.threshold[0]}
    positive = counts.get("pos_label", 1) if args.pos_label else None
    members: list[Any] = [sm.ConfusionMatrix(**counts)]
    if args.one_vs_rest:
        members.append(sm.Curves(classes, pos_label=positive, one_vs_rest=True))
    else:
        members += [sm.LogLoss(classes), sm.Curves(classes, pos_label=positive), sm.Calibration(classes)]
    if cutoffs := args.k or tuple(k for k in (2, 3, 5) if k < sample.width):
        members.append(sm.TopK(cutoffs, classes=classes))
    return members
