"""The head of each query's ranking, in plain torch."""

import math
from typing import Any

import torch

from .plain import equal_to

_BLOCK = 1 << 23  # documents; topk is slow on few rows


def heads(grades: Any, scores: Any, depth: int, ignore: Any, logits: bool, exponential: bool, least: float) -> Any:
    """A float64 row for each query, in the order that `ranking.Heads` reads. Both are (queries, documents)."""
    step = max(1, _BLOCK // scores.shape[1])
    pairs = zip(grades.split(step), scores.split(step), strict=True)
    return torch.cat([_heads(*pair, depth, ignore, logits, exponential, least) for pair in pairs])


def _heads(grades: Any, scores: Any, depth: int, ignore: Any, logits: bool, exponential: bool, least: float) -> Any:
    is_empty = torch.zeros_like(scores[:, 0], dtype=torch.bool)
    if isinstance(ignore, int | float):
        padding = equal_to(grades, ignore)
        grades, scores, is_empty = (
            grades.masked_fill(padding, 0),
            scores.masked_fill(padding, -math.inf),
            padding.all(1),
        )
    grades = grades.double()
    best, (top, places) = grades.topk(depth).values, scores.topk(depth)
    lowest, peak = grades.amin(1), scores.amax(1)  # NaN if there is one
    missing = peak.isnan() | (peak == math.inf) if logits else peak.isnan()
    relevant, in_last_tie = grades >= least, scores == top[:, -1:]

    # Gains go in whole steps of the greatest, which float64 adds exactly, so that their order cannot show.
    largest, count = _gains(best[:, :1], exponential).clamp(min=2.0**-960), 2.0 ** (53 - scores.shape[1].bit_length())

    def steps(some: Any) -> Any:
        return (_gains(some, exponential) / largest).mul_(count).round_()

    head = grades.gather(1, places)
    tie = in_last_tie.sum(1), (in_last_tie & relevant).sum(1), steps(grades.masked_fill(~in_last_tie, 0)).sum(1)
    facts = is_empty, missing, lowest, relevant.sum(1), largest[:, 0] / count, *tie
    columns = torch.stack([fact.double() for fact in facts], 1), top, head >= least, steps(head), best
    return torch.cat([column.double() for column in columns], 1)


def _gains(grades: Any, exponential: bool) -> Any:
    if not exponential:
        return grades
    return torch.where(grades >= 1, grades.exp2() - 1, (grades * math.log(2)).expm1())
