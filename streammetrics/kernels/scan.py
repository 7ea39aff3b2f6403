"""One pass over class scores: each row's checks, top class, rank of the truth and log-loss.

`scores` is flat, and holds the bits that terms.py describes. `truth` holds a column per row, or -1 if the row's
results do not matter. `order` receives the top classes and the ranks. A refused row's top class is the negative reason.

The loss is log(1 + others), where `others` sums exp(logit - true logit) over the other columns. That needs no pass to
find the maximum first, and keeps the digits of a loss near 0. Scores that are not logits are summed as they are.

Both kernels add a long row in one order, so they give the same bits. Each chunk of it has `LANES` runs, which take
every `LANES`th column. A run's sum joins those of its lane in float64, and the lanes are added from first to last.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .elementary import log1p, probability_loss
from .jit import bits_of, float_of, helper, kernel, like, prefetch
from .limits import CHUNK, IMPROBABLE, LANES, LOGITS, MISSING, ORDER_ONLY, PROBABILITIES, SLACK, SUM_SLACK
from .terms import plus_exp, value
from .vectors import lane, lane_numbers, load, load_columns, max_of, min_of, store, sum_of, where

Array = NDArray[Any]

_AHEAD = 2048  # scores between those that are read and those that are prefetched


@helper
def _scratch(scores: Array, size: int) -> Array:
    """Floats of the width that `scores` are worked in. numba aligns them for vectors, which NumPy does not."""
    return np.empty(size, type(value(scores.dtype.type(0))))


@helper
def _shift(mode: int, peak: Any, own: Any) -> Any:
    """Return what to subtract from a row's logits: the true one, unless terms could then overflow.

    It is always finite.
    """
    shift = where(peak - own > 64, peak, own)
    return where(shift - shift == 0, shift, like(0, own)) if mode == LOGITS else like(0, own)


@helper
def _blank(mode: int) -> float:
    """Return a score that adds nothing to a sum."""
    return -np.inf if mode == LOGITS else 0.0


@helper
def _added(total: Any, mode: int, score: Any) -> Any:
    """Add a score to a running sum.

    A sum is NaN if a score is, and inf if one is too low for a probability. So it does the checks too.
    """
    return plus_exp(total, score) if mode == LOGITS else total + where(score < like(-SLACK, score), np.inf, score)


@helper
def _loss(mode: int, peak: Any, own: Any, others: Any) -> Any:
    shift, own = like(_shift(mode, peak, own), others), like(own, others)
    if mode != LOGITS:
        return probability_loss(own)
    # Shifted by the peak, the sum has its 1 already, and the true term is too small to count.
    return where(own > -np.inf, (shift - own) + log1p(where(shift == own, others, others - 1)), np.inf)


@helper
def _verdict(top: Any, mode: int, peak: Any, own: Any, others: Any) -> Any:
    if mode == LOGITS:
        top = where(peak == np.inf, MISSING, top)
    elif mode == PROBABILITIES:
        total = others + like(own, others)
        outside = (own < like(-SLACK, own)) | (peak > like(1 + SLACK, peak))
        top = where(outside | (total < 1 - SUM_SLACK) | (total > 1 + SUM_SLACK), IMPROBABLE, top)
    return where((others == others) & (own == own) & (peak == peak), top, MISSING)


@helper
def _along(scores: Array, row: int, classes: int, mode: int, label: int, own: Any, shift: Any, chunk: Array) -> Any:
    """Return the peak, the first chunk that holds it, the rank and `others`, of the row that starts at `row`."""
    # The columns that do not fill a vector are padded with -inf.
    store(chunk, 0, value(load(scores, row + classes - LANES)))
    store(chunk, LANES, -np.inf)
    whole, tail = classes - classes % LANES, load(chunk, LANES - classes % LANES)
    peaks, others = like(-np.inf, tail), like(like(0, tail), 0.0)
    firsts = ahead = like(0, bits_of(tail))
    below = float_of(like(bits_of(own) + (-1 if own > 0 else 1), bits_of(own)))  # the next float, unless 0 or -inf
    for first in range(0, classes, CHUNK):
        count, high, run = min(CHUNK, classes - first), peaks, like(0, tail)
        # In a tie the lower column wins. A lower bar counts the ties of a whole chunk for free.
        bar = below if first + CHUNK <= label and below < own else own
        for at in range(first, first + count, LANES):
            score = value(load(scores, row + at)) if at < whole else tail
            high, ahead = where(score > high, score, high), where(score > bar, ahead + 1, ahead)
            store(chunk, at - first, score - shift)
        for at in range(first, min(first + count, label) if bar == own else 0, LANES):
            score = value(load(scores, row + at)) if at < whole else tail
            tie = where(lane_numbers(ahead) < label - at, own, like(np.nan, own))
            ahead = where(score == tie, ahead + 1, ahead)

        # A loop of its own, since the two together would not fit the registers of AVX2.
        store(chunk, count, _blank(mode))
        if first <= label < first + count:
            chunk[label - first] = _blank(mode)
        for at in range(0, count, LANES):
            prefetch(scores, row + first + at + _AHEAD, LANES)
            run = _added(run, mode, load(chunk, at))
        firsts, peaks, others = where(high > peaks, first, firsts), high, others + run
    peak = max_of(peaks)
    return peak, min_of(where(peaks == peak, firsts, classes)), sum_of(ahead), sum_of(others)


@kernel
def along_rows(
    scores: Array, classes: int, mode: int, truth: Array, order: Array, loss: Array, start: int, stop: int
) -> None:
    """Scan contiguous rows of at least `CHUNK` classes, with the lanes running along a row."""
    chunk = _scratch(scores, CHUNK + LANES)
    for index in range(start, stop):
        row, label = index * classes, truth[index]
        if label < 0:
            order[0, index] = order[1, index] = loss[index] = 0
            continue
        peak = own = value(scores[row + label])
        while True:  # twice, if the true logit proves to be too far below the peak
            shift = _shift(mode, peak, own)
            peak, first, rank, others = _along(scores, row, classes, mode, label, own, shift, chunk)
            if _shift(mode, peak, own) == shift:
                break
        tops = like(classes, bits_of(load(chunk, 0)))
        for at in range(min(first + CHUNK, classes) - LANES, first - LANES, -LANES):
            tops = where(value(load(scores, row + at)) == peak, lane_numbers(tops) + at, tops)
        order[0, index], order[1, index] = _verdict(min_of(tops), mode, peak, own, others), rank
        if mode != ORDER_ONLY:
            loss[index] = _loss(mode, peak, own, others)


@helper
def _fill(tile: Array, pitch: int, scores: Array, first: int, classes: int, inner: int, rows: int) -> None:
    """Copy rows to `tile` in groups of `LANES`. A group starts at `row * pitch`, and has a vector for each column."""
    if inner == 1:
        # Columns come in fours, which may reach into the next row, but not past the last.
        whole = max(min(rows, (len(scores) - first - 3) // classes), 0) // LANES * LANES
        for row in range(0, whole, LANES):
            for column in range(0, classes, 4):
                four = load_columns(scores, first + row * classes + column, classes)
                for i in range(4):
                    store(tile, row * pitch + (column + i) * LANES, value(four[i]))
    else:
        whole = rows // LANES * LANES
        for column in range(classes):
            # Four columns on, which may be in the next tile.
            coming = first + (column + 4) % classes * inner + (column + 4) // classes * rows
            for row in range(0, whole, LANES):
                prefetch(scores, coming + row, LANES)
                store(tile, row * pitch + column * LANES, value(load(scores, first + column * inner + row)))
    for row in range(whole, rows):
        for column in range(classes):
            score = scores[first + column * inner + row * (classes if inner == 1 else 1)]
            tile[(row - row % LANES) * pitch + column * LANES + row % LANES] = value(score)


@helper
def _order_across(tile: Array, group: int, classes: int, label: Any, own: Any, coming: Any) -> Any:
    """Return the peak, the top class and the rank.

    Meanwhile it prefetches `count` vectors of `scores`, `step` apart.
    """
    scores, start, step, count = coming
    top = rank = here = like(0, label)
    peak, tie = like(-np.inf, own), own
    for column in range(classes):
        if column < count:
            prefetch(scores, start + column * step, LANES)
        score = load(tile, group + column * LANES)
        top = where(score > peak, here, top)
        peak = where(score == score, where(score > peak, score, peak), score)  # NaN stays
        tie = where(here == label, np.nan, tie)  # in a tie the lower column wins
        rank = where(score > own, rank + 1, rank)
        rank, here = where(score == tie, rank + 1, rank), here + 1
    return peak, top, rank


@helper
def _others_across(tile: Array, group: int, classes: int, mode: int, shift: Any) -> Any:
    # along_rows never sees a row that is shorter than a chunk, so that has as few runs as will do.
    others, runs = like(like(0, shift), 0.0), min(-(-classes * LANES // CHUNK), LANES)
    for offset in range(runs):
        total = like(0, others)
        for first in range(offset, classes, CHUNK):
            run, column = like(0, shift), first
            while column < min(first + CHUNK, classes):
                run, column = _added(run, mode, load(tile, group + column * LANES) - shift), column + runs
            total = total + run
        others = others + total
    return others


@helper
def _put(array: Array, at: int, count: int, vector: Any) -> None:
    """Store the first `count` lanes."""
    if count >= LANES:
        store(array, at, vector)
    else:
        for i in range(count):
            array[at + i] = lane(vector, i)


@kernel
def across_rows(
    scores: Array, classes: int, mode: int, truth: Array, order: Array, loss: Array, start: int, stop: int,
    inner: int, labels: Array,
) -> None:  # fmt: skip
    """Scan scores shaped (outer, classes, inner), with each lane taking a row of its own.

    `labels` is zeroed int32 scratch. Its length, a multiple of `LANES`, is how many rows are taken at a time.
    """
    tops, ranks, pitch = order[0], order[1], classes + 3
    tile = _scratch(scores, len(labels) * pitch)
    # The next tile is prefetched during the work on this one. Of columns that lie apart, more would evict each other.
    row_step, column_step, early = (classes, LANES, classes) if inner == 1 else (1, inner, 16)
    while start < stop:
        rows = min(len(labels), stop - start, inner - start % inner if inner > 1 else stop)
        first = start // inner * inner * classes + start % inner
        _fill(tile, pitch, scores, first, classes, inner, rows)
        for row in range(rows):
            labels[row] = max(truth[np.uint64(start + row)], 0)
        for row in range(0, rows, LANES):  # the true scores, as one more column
            for i in range(LANES):
                place = np.uint64(row * pitch + labels[np.uint64(row + i)] * LANES + i)
                tile[np.uint64(row * pitch + classes * LANES + i)] = tile[place]

        for row in range(0, rows, LANES):
            group, own = row * pitch, load(tile, row * pitch + classes * LANES)
            others = like(like(0, own), 0.0)
            prefetch(truth, start + rows + row, LANES)
            coming = scores, first + (rows + row) * row_step, column_step, early
            peak, top, rank = _order_across(tile, group, classes, load(labels, row), own, coming)
            if mode != ORDER_ONLY:
                for i in range(LANES):
                    tile[np.uint64(group + labels[np.uint64(row + i)] * LANES + i)] = _blank(mode)
                others = _others_across(tile, group, classes, mode, _shift(mode, peak, own))
                _put(loss, start + row, rows - row, _loss(mode, peak, own, others))
            _put(tops, start + row, rows - row, _verdict(top, mode, peak, own, others))
            _put(ranks, start + row, rows - row, rank)
        start += rows
