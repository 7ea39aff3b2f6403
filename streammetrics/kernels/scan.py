"""One pass over class scores: each row's checks, top class, rank of the truth and log-loss.

`scores` is flat, and holds the bits that terms.py describes. `truth` holds a column per row, or -1 to skip the
row. `order` receives the top classes and the ranks. A refused row's top class is the negative reason.

numba widens integers to 64 bits at every step, which halves the lanes, so `like` narrows them again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .elementary import log1p, probability_loss
from .jit import bits_of, float_of, helper, kernel, like, prefetch
from .limits import IMPROBABLE, LANES, LOGITS, MISSING, ORDER_ONLY, PROBABILITIES, SLACK, SUM_SLACK
from .terms import exp, less_one, on_grid, ordered, value

Array = NDArray[Any]

_CHUNK = 512  # columns at a time along a row
# Where across_rows keeps each lane's state. With one array and constant offsets, LLVM can see that none overlap.
_PEAK, _LEAST, _OWN, _LABEL, _TOP, _RANK, _COARSE, _FINE = range(0, 8 * LANES, LANES)


@helper
def _logit_loss(peak: Any, own: Any, others: float) -> Any:
    loss = (np.float64(peak) - np.float64(own)) + log1p(max(others, 0.0))
    return loss if own > -np.inf else np.inf


@helper
def _verdict(top: Any, mode: int, peak: Any, least: Any, excess: float) -> Any:
    missing = (peak != peak) | (least != least) | ((mode == LOGITS) & (peak == np.inf))
    improbable = (least < like(-SLACK, least)) | (peak > like(1 + SLACK, peak)) | (abs(excess) > SUM_SLACK)
    return MISSING if missing else IMPROBABLE if (mode == PROBABILITIES) & improbable else top


@helper
def _drained(terms: Array) -> tuple[Any, Any]:
    """The sum of `terms` on the grid. They are left at zero."""
    coarse, fine = on_grid(like(0, terms[0]))
    coarse, fine = like(-len(terms) * coarse, coarse), like(-len(terms) * fine, fine)
    for i in range(len(terms)):
        steps, terms[i] = on_grid(terms[i]), 0
        coarse, fine = like(coarse + steps[0], coarse), like(fine + steps[1], fine)
    return coarse, fine


@kernel
def along_rows(
    scores: Array, classes: int, mode: int, truth: Array, order: Array, loss: Array, start: int, stop: int,
    terms: Array,
) -> None:  # fmt: skip
    """For long contiguous rows: the lanes run along a row, which the second loop finds in the cache.

    `terms` is zeroed scratch: `LANES` float32, or float64 for float64.
    """
    for index in range(start, stop):
        row, label = scores[index * classes : (index + 1) * classes], truth[index]
        if label < 0:
            continue
        own = ordered(row[label])
        highest, lowest, top, rank = ordered(row[0]), own, 0, 0
        for first in range(0, classes, _CHUNK):
            chunk, high = row[first : first + _CHUNK], highest
            # In a tie the lower column wins, so before the truth's column an equal score is ahead too.
            ahead, bar = like(0, own), like(own - (first + _CHUNK <= label), own)
            for i in range(len(chunk)):
                key = ordered(chunk[i])
                high, lowest, ahead = max(high, key), min(lowest, key), like(ahead + (key > bar), own)
            for i in range(label - first if label < first + _CHUNK else 0):
                ahead = like(ahead + (ordered(chunk[i]) == own), own)
            rank += ahead
            if high > highest:
                highest, top = high, first
        chunk, place = row[top : top + _CHUNK], np.int32(_CHUNK)
        for i in range(len(chunk)):
            place = min(place, np.int32(i) if ordered(chunk[i]) == highest else np.int32(_CHUNK))

        peak, coarse, fine = value(chunk[place]), 0, 0
        for first in range(0, 0 if mode == ORDER_ONLY else classes, _CHUNK):
            chunk = row[first : first + _CHUNK]
            prefetch(row, classes + first, len(chunk))
            for i in range(len(chunk)):
                terms[i] += exp(value(chunk[i]) - peak) if mode == LOGITS else value(chunk[i])
            # Four chunks share a trip to the grid. Rows that long never go to across_rows, so the two still agree.
            if first % (4 * _CHUNK) == 3 * _CHUNK or first + _CHUNK >= classes:
                steps = _drained(terms[: min(classes, _CHUNK)])
                coarse, fine = coarse + steps[0], fine + steps[1]
        excess, score = less_one(coarse, fine, peak), value(row[label])
        loss[index] = _logit_loss(peak, score, excess) if mode == LOGITS else probability_loss(np.float64(score))
        order[0, index] = _verdict(top + place, mode, peak, value(like(ordered(lowest), row[0])), excess)
        order[1, index] = rank


@helper
def _score(key: Any) -> Any:
    return float_of(ordered(key))


@kernel
def across_rows(
    scores: Array, classes: int, mode: int, truth: Array, order: Array, loss: Array, start: int, stop: int,
    inner: int, tile: Array, state: Array,
) -> None:  # fmt: skip
    """For at most 512 classes, in scores shaped (outer, classes, inner): each lane takes a row of its own.

    Scratch: `tile` is like `scores`, with `classes * LANES` entries; `state` has `8 * LANES` int32, or int64
    for float64.
    """
    while start < stop:
        rows = min(LANES - 16, stop - start, inner - start % inner if inner > 1 else stop)
        block, stride, labels = scores[start // inner * inner * classes + start % inner :], inner, truth[start:]
        if inner == 1:
            for column in range(classes):
                source, lane = block[column:], tile[column * LANES :]
                for i in range(rows):
                    lane[i] = source[np.uint64(i * classes)]
            block, stride = tile, LANES
        for i in range(rows):
            state[_LABEL + i] = label = max(labels[i], 0)
            state[_OWN + i] = ordered(bits_of(value(block[np.uint64(label * stride + i)])))
        coarse, fine = on_grid(like(0, value(block[0])))
        for i in range(rows):
            state[_PEAK + i] = state[_LEAST + i] = ordered(bits_of(value(block[i])))
            state[_TOP + i] = state[_RANK + i] = 0
            state[_COARSE + i], state[_FINE + i] = -classes * coarse, -classes * fine

        for column in range(classes):
            lane, here = block[column * stride :], like(column, coarse)
            for i in range(rows):
                key, own, peak, top = (
                    ordered(bits_of(value(lane[i]))),
                    state[_OWN + i],
                    state[_PEAK + i],
                    state[_TOP + i],
                )
                state[_TOP + i] = max(top, here if key > peak else like(0, here))
                state[_PEAK + i], state[_LEAST + i] = max(peak, key), min(state[_LEAST + i], key)
                state[_RANK + i] += key > like(own - (here < state[_LABEL + i]), own)
        for column in range(0 if mode == ORDER_ONLY else classes):
            lane = block[column * stride :]
            for i in range(rows):
                score = value(lane[i])
                steps = on_grid(exp(score - _score(state[_PEAK + i])) if mode == LOGITS else score)
                state[_COARSE + i] += steps[0]
                state[_FINE + i] += steps[1]

        losses, tops, ranks = loss[start:], order[0, start:], order[1, start:]
        for i in range(0 if mode == ORDER_ONLY else rows):
            peak, own = _score(state[_PEAK + i]), _score(state[_OWN + i])
            excess = less_one(state[_COARSE + i], state[_FINE + i], own)
            losses[i] = _logit_loss(peak, own, excess) if mode == LOGITS else probability_loss(np.float64(own))
        for i in range(rows):
            peak, least = _score(state[_PEAK + i]), _score(state[_LEAST + i])
            tops[i] = _verdict(state[_TOP + i], mode, peak, least, less_one(state[_COARSE + i], state[_FINE + i], peak))
            ranks[i] = state[_RANK + i]
        start += rows
