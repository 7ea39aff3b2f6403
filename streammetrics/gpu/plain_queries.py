"""The head of each query's ranking. torch finds its scores, and does the rest where the kernel cannot."""

import math
from typing import Any

import torch

from . import launch
from .plain import BLOCK
from .records import LEAST_GAIN, Grading, steps_in_greatest_gain
from .scan import equal_to


def top_documents(grades: Any, scores: Any, depth: int, ignore: Any, grading: Grading) -> Any:
    """Return a row of records for each query. Both are (queries, documents)."""
    step, found = max(1, (8 * BLOCK if launch.runs_triton(scores) else BLOCK) // scores.shape[1]), []
    for truth, pred in zip(grades.split(step), scores.split(step), strict=True):
        padding = equal_to(truth, ignore) if isinstance(ignore, int | float) else None
        if padding is not None:
            truth, pred = truth.masked_fill(padding, 0), pred.masked_fill(padding, -math.inf)
        places = pred.topk(depth).indices
        records = launch.describe_top_documents(truth, pred, places, grading)
        found.append(_described(truth.double(), pred, places, grading) if records is None else records)
        if padding is not None:
            found[-1][:, 0] = padding.all(1)
    return found[0] if len(found) == 1 else torch.cat(found)


def _described(grades: Any, scores: Any, places: Any, grading: Grading) -> Any:
    best, top, head = grades.topk(places.shape[1]).values, scores.gather(1, places), grades.gather(1, places)
    peak = scores.amax(1)  # NaN if there is one
    missing = peak.isnan() | (peak == math.inf) if grading.logits else peak.isnan()
    relevant, in_last_tie = grades >= grading.least, scores == top[:, -1:]
    step = _gains(best[:, :1], grading).clamp(min=LEAST_GAIN) / steps_in_greatest_gain(scores.shape[1])

    def steps(some: Any) -> Any:
        return (_gains(some, grading) / step).round_()

    tie = in_last_tie.sum(1), (in_last_tie & relevant).sum(1), steps(grades.masked_fill(~in_last_tie, 0)).sum(1)
    facts = torch.zeros_like(missing), missing, grades.amin(1), relevant.sum(1), step[:, 0], *tie
    columns = torch.stack([fact.double() for fact in facts], 1), top, head >= grading.least, steps(head), best
    return torch.cat([column.double() for column in columns], 1)


def _gains(grades: Any, grading: Grading) -> Any:
    if not grading.exponential:
        return grades
    return torch.where(grades >= 1, grades.exp2() - 1, (grades * math.log(2)).expm1())
