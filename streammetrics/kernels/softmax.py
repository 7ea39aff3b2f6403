"""What needs a whole row of class scores, or a binary score, as float64. All input is checked already."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .elementary import exp64, log, log1p, probability_loss
from .jit import helper, kernel

Array = NDArray[Any]


@helper
def _softmax_terms(row: Array, terms: Array) -> tuple[int, float]:
    """Fill `terms` with exp(logit - peak). Returns the top column, and the sum of the other terms."""
    top = 0
    for column in range(len(row)):
        top = column if row[column] > row[top] else top
    peak = row[top]
    for column in range(len(row)):
        terms[column] = exp64(row[column] - peak)
    terms[top] = others = 0.0
    for column in range(len(row)):
        others += terms[column]
    terms[top] = 1.0 if peak > -np.inf else 0.0
    return top, others


@kernel
def binary(scores: Array, positive: Array, logits: bool, probability: Array, loss: Array) -> None:
    """Write each row's probability of the positive class, and its log-loss."""
    if logits:
        for row in range(len(scores)):
            small = exp64(-abs(scores[row]))
            probability[row] = (1.0 if scores[row] > 0 else small) / (1 + small)
            loss[row] = max(-scores[row] if positive[row] else scores[row], 0.0) + log1p(small)
    else:
        for row in range(len(scores)):
            probability[row] = min(max(scores[row], 0.0), 1.0)
            loss[row] = probability_loss(probability[row] if positive[row] else 1 - probability[row])


@kernel
def soft_loss(scores: Array, target: Array, logits: bool, terms: Array, out: Array) -> None:
    """Cross-entropy against a whole distribution per row."""
    for index in range(len(scores)):
        row, peak, excess, total = scores[index], 0.0, 0.0, 0.0
        if logits:
            top, others = _softmax_terms(row, terms)
            peak, excess = row[top], log1p(others)
        for column in range(len(row)):
            share = min(target[index, column], 1.0)
            if share > 0 and logits:
                total += share * ((peak - row[column]) + excess if row[column] > -np.inf else np.inf)
            elif share > 0:
                total += share * probability_loss(row[column])
        out[index] = total


@kernel
def confidence_and_brier(scores: Array, truth: Array, logits: bool, terms: Array, out: Array) -> None:
    """Write the top class's probability, and the squared distance to the truth."""
    for index in range(len(scores)):
        total = 1 + _softmax_terms(scores[index], terms)[1] if logits else 1.0
        confidence = distance = 0.0
        for column in range(len(terms)):
            probability = terms[column] / total if logits else min(max(scores[index, column], 0.0), 1.0)
            confidence = max(confidence, probability)
            miss = probability - (column == truth[index])
            distance += miss * miss
        out[index, 0], out[index, 1] = confidence, distance


@kernel
def log_odds(logits: Array, terms: Array, out: Array) -> None:
    """Write the log-odds of each class against the rest. They order rows as the softmax does, and do not saturate."""
    for index in range(len(logits)):
        row = logits[index]
        top, others = _softmax_terms(row, terms)
        second = -np.inf
        for column in range(len(row)):
            odds = (row[column] - row[top]) - log1p(max(others - terms[column], 0.0))
            out[index, column] = odds if row[column] > -np.inf else -np.inf
            second = max(second, row[column]) if column != top else second
        # The top class is measured from the runner-up, since `others` may have underflowed.
        rest = 0.0
        for column in range(len(row)):
            rest += exp64(row[column] - second) if column != top else 0.0
        if row[top] > -np.inf:
            out[index, top] = (row[top] - second) - log(max(rest, 1.0))


@kernel
def rank_counts(scores: Array, truth: Array, out: Array) -> None:
    """Count the scores that are above the truth's, tied with it, and retrieved. A truth out of range skips the row."""
    for index in range(len(scores)):
        row, above, tied, retrieved = scores[index], 0, 0, 0
        own = row[truth[index]] if 0 <= truth[index] < len(row) else np.nan
        for column in range(len(row)):
            above += row[column] > own
            tied += row[column] == own
            retrieved += row[column] > -np.inf
        out[index, 0], out[index, 1], out[index, 2] = above, tied if own > -np.inf else 0, retrieved
