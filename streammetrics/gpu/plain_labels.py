"""Rows of yes-or-no labels in plain torch: what the kernel `count_labels` gives, or each entry's outcome."""

import math
from typing import Any

import torch

from .plain import blocks
from .records import BAD_PREDICTION, BAD_TRUTH, IGNORED, KEPT, NO_PREDICTION, NO_TRUTH
from .scan import equal_to, widened

MASKED = 4  # the other outcomes are 2 * true + called


def count_labels(truth: Any, pred: Any, bars: Any, ignore: Any, logits: bool, each: bool) -> tuple[Any, Any]:
    """Return the records of the rows, and the counts of the labels or with `each` a byte for each entry."""
    by_row, others = [], []
    for true, scores in blocks(truth, pred):
        records, flags = _judged(true, scores, bars, ignore, logits)
        by_row.append(records)
        if each:
            _, called, positive, known = flags
            others.append((2 * positive.byte() + called).masked_fill(~known, MASKED))
        else:
            kept = flags & (records[4] == KEPT)[:, None]
            others = [sum(others, kept.sum(1, dtype=torch.int32))]
    return torch.cat(by_row, 1), torch.cat(others)


def _judged(truth: Any, pred: Any, bars: Any, ignore: Any, logits: bool) -> tuple[Any, Any]:
    ignored = equal_to(truth, ignore) if isinstance(ignore, int | float) else torch.zeros_like(truth, dtype=torch.bool)
    known = torch.ones_like(ignored) if ignore in (0, 1) else ~ignored
    y, x = widened(truth), widened(pred)
    true, called = known & (y == 1), known & (x == 1 if bars is None else x > bars)
    flags = torch.stack([true & called, called, true, known])
    bad_truth = known & (y != 0) & (y != 1)
    bad = bad_truth if bars is not None else bad_truth | (known & (x != 0) & (x != 1))
    verdict = torch.where(bad.any(1), BAD_PREDICTION, KEPT).masked_fill(bad_truth.any(1), BAD_TRUTH)
    shown = torch.where((verdict == BAD_TRUTH)[:, None], y.masked_fill(~bad_truth, -math.inf), x)
    evidence = shown.masked_fill(~bad, -math.inf).amax(1).float().view(torch.int32)
    missing = x.isnan() | (x == math.inf) if logits else x.isnan()
    verdict = verdict.masked_fill((known & missing).any(1), NO_PREDICTION)
    verdict = verdict.masked_fill((known & y.isnan()).any(1), NO_TRUTH).masked_fill(ignored.all(1), IGNORED)
    return torch.cat([flags.sum(2, dtype=torch.int32), verdict.int()[None], evidence[None]]), flags
