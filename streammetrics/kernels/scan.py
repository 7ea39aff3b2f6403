"""One pass over class scores: each row's checks, top class, rank of the truth and log-loss.

`scores` is flat: floats, or the uint16 bits of 16-bit floats. `truth` holds a column per row, or -1 to skip
the row. `order` receives the top classes and the ranks. A refused row's top class is the negative reason.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .elementary import log, log1p
from .jit import bits_of, float_of, helper, kernel, like
from .limits import EPSILON, IMPROBABLE, LOGITS, MISSING, PROBABILITIES, SLACK, SUM_SLACK
from .terms import exp, off_grid, on_grid, widened

Array = NDArray[Any]


@helper
def _logit_loss(peak: Any, own: Any, others: float) -> Any:
    return (np.float64(peak) - np.float64(own)) + log1p(max(others, 0.0)) if own > -np.inf else np.inf


@helper
def _probability_loss(own: Any) -> Any:
    return -log(min(max(np.float64(own), EPSILON), 1 - EPSILON))


@helper
def _outside(score: Any) -> Any:
    return (score < like(-SLACK, score)) | (score > like(1 + SLACK, score))


@helper
def _ordered(bits: Any) -> Any:
    """Float bits to integers in the same order, and back. Unlike a float maximum, theirs vectorises."""
    return like(bits ^ np.iinfo(bits).max if bits < 0 else bits, bits)


@helper
def _survey(row: Array, half_scale: float, bar: Any, or_equal: bool) -> tuple[Any, Any, Any]:
    """The highest and lowest score as ordered bits, and how many scores beat `bar`."""
    high = low = _ordered(bits_of(bar))
    ahead = like(0, high)
    for column in range(len(row)):
        score = widened(row[column], half_scale)
        key = _ordered(bits_of(score))
        high, low = max(high, key), min(low, key)
        ahead = like(ahead + (score >= bar if or_equal else score > bar), ahead)
    return high, low, ahead


@kernel
def along_rows(
    scores: Array, half_scale: float, classes: int, mode: int, truth: Array, order: Array, loss: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """For long contiguous rows: the lanes run along a row, which the second loop finds in the cache."""
    for index in range(start, stop):
        if truth[index] < 0:
            continue
        row = scores[index * classes : (index + 1) * classes]
        own = widened(row[truth[index]], half_scale)
        high, low, ahead = _survey(row[: truth[index]], half_scale, own, True)
        later_high, later_low, later_ahead = _survey(row[truth[index] :], half_scale, own, False)
        peak, least = float_of(_ordered(max(high, later_high))), float_of(_ordered(min(low, later_low)))
        order[1, index] = ahead + later_ahead

        top = like(classes, high)
        coarse = fine = 0
        if mode == LOGITS:
            for column in range(classes):
                score = widened(row[column], half_scale)
                steps = on_grid(exp(score - peak))
                coarse, fine = coarse + steps[0], fine + steps[1]
                top = min(top, like(column if score == peak else classes, top))
            loss[index] = _logit_loss(peak, own, off_grid(coarse, fine, own))
        else:
            for column in range(classes):
                score = widened(row[column], half_scale)
                steps = on_grid(score)
                coarse, fine = coarse + steps[0], fine + steps[1]
                top = min(top, like(column if score == peak else classes, top))
            loss[index] = _probability_loss(own)

        # As ordered bits, every NaN lies beyond one of the infinities.
        if peak != peak or least != least or (mode == LOGITS and peak == np.inf):
            top = like(MISSING, top)
        elif mode == PROBABILITIES and (
            _outside(peak) | _outside(least) | (abs(off_grid(coarse, fine, own)) > SUM_SLACK)
        ):
            top = like(IMPROBABLE, top)
        order[0, index] = top


@kernel
def across_rows(
    scores: Array, half_scale: float, classes: int, mode: int, truth: Array, order: Array, loss: Array,
    start: int, stop: int, inner: int, tile: Array, marks: Array, sums: Array,
) -> None:  # fmt: skip
    """For short rows, and scores shaped (outer, classes, inner): each lane takes a row of its own.

    The last three are scratch, a column for each row in hand: `classes + 2` floats, 4 int32 and 2 int64.
    """
    peak, own, coarse, fine = tile[classes], tile[classes + 1], sums[0], sums[1]
    top, rank, label, fault = marks[0], marks[1], marks[2], marks[3]
    while start < stop:
        rows = min(tile.shape[1], stop - start, inner - start % inner if inner > 1 else stop)
        block = scores[start // inner * inner * classes + start % inner :]
        for column in range(classes):
            source, lane = block[column * inner :], tile[column]
            if inner > 1:
                for i in range(rows):
                    lane[i] = widened(source[i], half_scale)
            else:
                for i in range(rows):
                    lane[i] = widened(source[np.uint64(i * classes)], half_scale)
        labels = truth[start:]
        for i in range(rows):
            label[i] = max(labels[i], 0)
            own[i], peak[i] = tile[np.uint64(label[i]), i], tile[0, i]
        for i in range(rows):
            top[i] = rank[i] = fault[i] = coarse[i] = fine[i] = 0

        for column in range(classes):
            lane, here = tile[column], np.int32(column)
            for i in range(rows):
                top[i] = here if lane[i] > peak[i] else top[i]
                peak[i] = lane[i] if lane[i] > peak[i] else peak[i]
            for i in range(rows):
                rank[i] += (lane[i] > own[i]) | ((lane[i] == own[i]) & (here < label[i]))
                fault[i] |= (lane[i] != lane[i]) | (_outside(lane[i]) << 1)

        losses, tops, ranks = loss[start:], order[0, start:], order[1, start:]
        if mode == LOGITS:
            for column in range(classes):
                lane = tile[column]
                for i in range(rows):
                    steps = on_grid(exp(lane[i] - peak[i]))
                    coarse[i] += steps[0]
                    fine[i] += steps[1]
            for i in range(rows):
                losses[i] = _logit_loss(peak[i], own[i], off_grid(coarse[i], fine[i], own[i]))
                fault[i] |= peak[i] == np.inf
        elif mode == PROBABILITIES:
            for column in range(classes):
                lane = tile[column]
                for i in range(rows):
                    steps = on_grid(lane[i])
                    coarse[i] += steps[0]
                    fine[i] += steps[1]
            for i in range(rows):
                losses[i] = _probability_loss(own[i])
                fault[i] |= (abs(off_grid(coarse[i], fine[i], own[i])) > SUM_SLACK) << 1

        for i in range(rows):
            reason = MISSING if fault[i] & 1 else IMPROBABLE if mode == PROBABILITIES and fault[i] else top[i]
            tops[i], ranks[i] = reason if labels[i] >= 0 else 0, rank[i]
        start += rows
