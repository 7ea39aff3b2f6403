# mypy: ignore-errors
"""Kernels for class scores: a pass that leaves a few numbers for each row, and the counting of those.

Law 1 on a device: a lane adds every `LANES`th column of a row in order, `LANES` depends on the number of classes
alone, and lanes are added as integers. So a row's bits do not depend on its batch, its layout or the launch.
"""

import triton
import triton.language as tl

from ...kernels import limits
from .. import records

_INF = tl.constexpr(float("inf"))
_MISSING, _IMPROBABLE = tl.constexpr(limits.MISSING), tl.constexpr(limits.IMPROBABLE)
_BAD_SUM = tl.constexpr(records.BAD_SUM)
_SLACK, _SUM_SLACK = tl.constexpr(limits.SLACK), tl.constexpr(limits.SUM_SLACK)
_EPSILON = tl.constexpr(limits.EPSILON)
_OMITTED, _FIRST_BAD_ROW, _PAIRS = (
    tl.constexpr(records.OMITTED),
    tl.constexpr(records.FIRST_BAD_ROW),
    tl.constexpr(records.PAIRS),
)
_LOSS_SUMS, _HALF_BITS = tl.constexpr(records.LOSS_SUMS), tl.constexpr(records.HALF_BITS)
_NOT_PROBABILITIES, _PROBABILITIES = tl.constexpr(records.NOT_PROBABILITIES), tl.constexpr(records.PROBABILITIES)
_COULD_BE_EITHER = tl.constexpr(records.COULD_BE_EITHER)
_EXPONENTS = tl.constexpr(records.EXPONENTS)
_HALF_MASK = tl.constexpr(2**records.HALF_BITS - 1)
_GRID = tl.constexpr(2.0**40)
_LARGEST_SUM = tl.constexpr(1e15)  # of a lane's terms, so that the sum of their squares is finite too


@triton.jit
def _across_lanes(lanes, LANES: tl.constexpr):
    """Each row's sum as float64, whatever the order in which threads meet."""
    if LANES == 1:
        total = tl.sum(lanes, 1).to(tl.float64)
    else:
        scale = tl.maximum(tl.max(lanes, 1), 1e-30)
        steps = (lanes / scale[:, None] * _GRID).to(tl.int64)
        total = tl.sum(steps, 1).to(tl.float64) * scale.to(tl.float64) / _GRID
    return total


@triton.jit
def _tile(start, lead, first, classes, class_stride, live, LANES: tl.constexpr, BLOCK: tl.constexpr):
    """Return which of `LANES` places after `start` lie in the row, and their scores, which are -inf outside it.

    With a `BLOCK` over 1, `start` is the 16-byte boundary that lies `lead` scores before the row. Whole blocks are
    then read, in one load each. That only turns the lanes round: each still gets every `LANES`th column, in order.
    """
    place = first + tl.arange(0, LANES)[None, :]
    if BLOCK == 1:
        in_row = place < classes
        x = tl.load(start[:, None] + place.to(tl.int64) * class_stride, live[:, None] & in_row, -_INF).to(tl.float32)
    else:
        in_row = (place >= lead[:, None]) & (place < (lead + classes)[:, None])
        end = tl.where(live, (lead + classes + BLOCK - 1) // BLOCK, 0) * BLOCK
        x = tl.where(in_row, tl.load(start[:, None] + place, place < end[:, None], 0).to(tl.float32), -_INF)
    return in_row, x


@triton.jit(do_not_specialize=["skip", "rows", "middle", "inner", "tiles", "misalignment"])
def scan(
    scores, labels, order, terms, skip, rows, middle, inner, tiles,
    outer_stride, middle_stride, inner_stride, classes, class_stride, misalignment,
    SKIPS: tl.constexpr, LOGITS: tl.constexpr, LOSS: tl.constexpr, CALIBRATION: tl.constexpr,
    RANK_COUNTS: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """The records of scores shaped (outer, middle, inner, classes). A program takes `ROWS` of an inner axis."""
    program = tl.program_id(0).to(tl.int64)
    line, place = program // tiles, program % tiles * ROWS + tl.arange(0, ROWS)
    row, inside = line * inner + place, place < inner
    offset = line // middle * outer_stride + line % middle * middle_stride + place * inner_stride
    label, live = tl.load(labels + row, inside, 0).to(tl.int64), inside
    if SKIPS:
        live = live & (label != skip)
    truth = tl.minimum(tl.maximum(label, 0), classes - 1)  # the host refuses an unknown label
    own = tl.load(scores + offset + truth * class_stride, live, 0).to(tl.float32)
    lead = ((offset + misalignment) % BLOCK).to(tl.int32)
    start = scores + (offset - lead)
    if BLOCK > 1:
        start = tl.multiple_of(start, 16)
    true, bar = (truth.to(tl.int32) + lead)[:, None], own[:, None]
    # Measured from the truth's own logit, the terms need no running maximum.
    shift = tl.where(own > -_INF, own, 0)

    lane = tl.arange(0, LANES)[None, :]
    peaks, lows = tl.full([ROWS, LANES], -_INF, tl.float32), tl.full([ROWS, LANES], _INF, tl.float32)
    sums, squares = tl.zeros([ROWS, LANES], tl.float32), tl.zeros([ROWS, LANES], tl.float32)
    firsts, ahead = tl.zeros([ROWS, LANES], tl.int32), tl.zeros([ROWS, LANES], tl.int32)
    above, tied = tl.zeros([ROWS, LANES], tl.int32), tl.zeros([ROWS, LANES], tl.int32)
    retrieved = tl.zeros([ROWS, LANES], tl.int32)
    following = start + LANES  # an address made from `first` would have the compiler widen every column to 64 bits
    # A row that is read in blocks has three stretches, so that the long one in the middle needs no mask.
    for stretch in tl.static_range(1 if BLOCK == 1 else 3):
        if BLOCK == 1:
            begin, end = 0, classes
        elif stretch == 0:
            begin, end = 0, LANES
        elif stretch == 1:
            begin, end = LANES, classes // LANES * LANES
        else:
            begin, end = classes // LANES * LANES, classes + (BLOCK - 1)
        for first in range(begin, end, LANES):
            true_lane = true - first  # `true` counts from `start` too
            if stretch == 1:
                in_row, x = lane >= 0, tl.load(following[:, None] + lane, live[:, None], -_INF).to(tl.float32)
                following += LANES
            else:
                in_row, x = _tile(start, lead, first, classes, class_stride, live, LANES, BLOCK)
            firsts = tl.where(x > peaks, first, firsts)
            peaks = tl.maximum(peaks, x, propagate_nan=tl.PropagateNan.ALL)
            ahead += tl.where(lane < true_lane, x >= bar, x > bar).to(tl.int32)
            if LOSS:
                if LOGITS:
                    term = tl.where(lane == true_lane, 0, tl.exp(x - shift[:, None]))
                    sums += term
                else:
                    lows = tl.minimum(lows, tl.where(in_row, x, _INF))
                    sums += tl.where(in_row, x, 0)
                    term = tl.where(lane == true_lane, 0, tl.minimum(tl.maximum(x, 0), 1))
                if CALIBRATION:
                    squares += term * term
            if RANK_COUNTS:
                above += (x > bar).to(tl.int32)
                tied += (x == bar).to(tl.int32)
                retrieved += (x > -_INF).to(tl.int32)

    missing = tl.max((peaks != peaks).to(tl.int32), 1) > 0
    peak = tl.max(tl.where(peaks == peaks, peaks, -_INF), 1)
    top = tl.maximum(tl.min(tl.where(peaks == peak[:, None], firsts + lane - lead[:, None], classes), 1), 0)
    if LOGITS:
        missing = missing | (peak == _INF)
        # Only a row whose peak and truth could be probabilities is read again, to see whether all of it is.
        likeness = tl.where(live & ~missing, _NOT_PROBABILITIES, _COULD_BE_EITHER)
        suspect = live & ~missing & (peak <= 1 + _SLACK) & (own >= -_SLACK)
        if tl.max(suspect.to(tl.int32), 0) > 0:
            shares = tl.zeros([ROWS, LANES], tl.float32)
            for first in range(0, classes + (BLOCK - 1), LANES):
                in_row, x = _tile(start, lead, first, classes, class_stride, suspect, LANES, BLOCK)
                shares += tl.where(in_row, tl.where(x < -_SLACK, classes + 2.0, x), 0)  # one below 0 spoils the sum
            whole = _across_lanes(shares, LANES).to(tl.float32)
            is_uniform = (top == 0) & (own == peak) & (whole >= peak * classes * 0.999)
            either = tl.where(is_uniform | ((peak >= 1) & (whole <= peak)), _COULD_BE_EITHER, _PROBABILITIES)
            likeness = tl.where(suspect & (tl.abs(whole - 1) <= _SUM_SLACK), either, likeness)
        tl.store(order + row + tl.cast(rows, tl.int64) * (5 if RANK_COUNTS else 2), likeness, inside)
    if LOSS:
        if LOGITS:
            # Rare: the truth is masked, or lies so far below the peak that terms overflow. Measure from the peak.
            again = (own == -_INF) | (tl.max((sums > _LARGEST_SUM).to(tl.int32), 1) > 0)
            again = again & live & ~missing & (peak > -_INF)
            if tl.max(again.to(tl.int32), 0) > 0:
                shift = tl.where(again, peak, shift)
                sums, squares = tl.where(again[:, None], 0, sums), tl.where(again[:, None], 0, squares)
                for first in range(0, classes + (BLOCK - 1), LANES):
                    in_row, x = _tile(start, lead, first, classes, class_stride, again, LANES, BLOCK)
                    term = tl.where(again[:, None] & (first + lane != true), tl.exp(x - shift[:, None]), 0)
                    sums += term
                    if CALIBRATION:
                        squares += term * term
            others = _across_lanes(sums, LANES)
            total = others + tl.where(again, tl.exp(own - shift), tl.where(own > -_INF, 1, 0)).to(tl.float64)
            loss = tl.where(others < 1e-8, others, tl.log(total) + (shift.to(tl.float64) - own.to(tl.float64)))
            loss = tl.where(own > -_INF, tl.maximum(loss, 0), _INF)
            if CALIBRATION:
                confidence = tl.exp(peak.to(tl.float64) - shift.to(tl.float64)) / total
                confidence = tl.where(total > 0, tl.minimum(confidence, 1), 0)
                brier = tl.where(total > 0, (_across_lanes(squares, LANES) + others * others) / (total * total), 1)
        else:
            least, total = tl.min(lows, 1), _across_lanes(sums, LANES)
            stated = tl.minimum(tl.maximum(own, 0), 1).to(tl.float64)
            loss = tl.maximum(-tl.log(tl.maximum(stated, _EPSILON)), _EPSILON)
            bad_sum, outside = tl.abs(total - 1) > _SUM_SLACK, (least < -_SLACK) | (peak > 1 + _SLACK)
            top = tl.where(outside, _IMPROBABLE, tl.where(bad_sum, _BAD_SUM, top))
            worst = tl.where(least < -_SLACK, least, peak).to(tl.float64)
            loss = tl.where(outside, worst, tl.where(bad_sum, total, loss))
            if CALIBRATION:
                confidence = tl.minimum(tl.maximum(peak, 0), 1)
                brier = _across_lanes(squares, LANES) + (1 - stated) * (1 - stated)
        tl.store(terms + row, tl.where(live & ~missing, loss.to(tl.float32), 0), inside)
        if CALIBRATION:
            tl.store(terms + row + rows, tl.where(live & ~missing, confidence.to(tl.float32), 0), inside)
            tl.store(terms + row + rows + rows, tl.where(live & ~missing, brier.to(tl.float32), 0), inside)
    tl.store(order + row, tl.where(live, tl.where(missing, _MISSING, top), 0), inside)
    # The places before the row tie with a truth of -inf.
    tl.store(order + row + rows, tl.sum(ahead, 1) - tl.where(own == -_INF, lead, 0), inside)
    if RANK_COUNTS:
        rank_counts = order + row + rows + rows
        tl.store(rank_counts, tl.sum(above, 1), inside)
        tl.store(rank_counts + rows, tl.where(own > -_INF, tl.sum(tied, 1), 0), inside)
        tl.store(rank_counts + rows + rows, tl.sum(retrieved, 1), inside)


@triton.jit
def _keep_first(slot, key, word, mask):
    """The key fills the upper half, so the greatest is the first row's in every slot."""
    tl.atomic_max(slot + tl.zeros_like(key), key | (word.to(tl.int64) & 0xFFFFFFFF), mask, sem="relaxed")


@triton.jit(do_not_specialize=["skip", "rows", "classes", "ranks_at", "copies"])
def count(
    labels, order, terms, table, bins, skip, rows, classes, ranks_at, copies,
    SKIPS: tl.constexpr, OMITS: tl.constexpr, RANKS: tl.constexpr, LOSS: tl.constexpr, ROWS: tl.constexpr,
    BIN_COPIES: tl.constexpr,
):  # fmt: skip
    """Add records into zeroed int64: copies of a table's slots up to `ranks_at`, and of the `bins` that follow."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live = row < rows
    label = tl.load(labels + row, live, 0).to(tl.int64)
    if SKIPS:
        live = live & (label != skip)
    top, one = tl.load(order + row, live, 0), tl.full([ROWS], 1, tl.int64)
    # Neighbours often hit one cell, and atomics on one address take turns, so each gets another copy of the table.
    # The bins are few and most rows hit one, so they have many copies even where the matrix can have only one.
    mine = table + (row + tl.program_id(0)) % copies * ranks_at
    ranks = bins + (row + tl.program_id(0)) % BIN_COPIES * (classes + _EXPONENTS * _LOSS_SUMS)
    if OMITS:
        tl.atomic_add(mine + _OMITTED, one, live & (top == _MISSING), sem="relaxed")
        live = live & (top != _MISSING)
    bits = tl.zeros([ROWS], tl.int32)
    if LOSS:
        bits = tl.load(terms + row, live, 0).to(tl.int32, bitcast=True)
    bad = live & ((label < 0) | (label >= classes) | (top < 0))
    key = (rows - row) << 32
    _keep_first(table + _FIRST_BAD_ROW, key, label, bad)
    _keep_first(table + _FIRST_BAD_ROW + 1, key, label >> 32, bad)
    _keep_first(table + _FIRST_BAD_ROW + 2, key, top, bad)
    _keep_first(table + _FIRST_BAD_ROW + 3, key, bits, bad)
    good = live & ~bad
    tl.atomic_add(mine + _PAIRS + label * classes + top, one, good, sem="relaxed")
    if RANKS:
        tl.atomic_add(ranks + tl.load(order + row + rows, good, 0), one, good, sem="relaxed")
    if LOSS:
        exponent = (bits >> 23) & 0xFF
        whole = ((bits & 0x7FFFFF) | tl.where(exponent > 0, 0x800000, 0)).to(tl.int64)
        sums, square = ranks + classes + exponent * _LOSS_SUMS, whole * whole
        tl.atomic_add(sums, whole, good, sem="relaxed")
        tl.atomic_add(sums + 1, square & _HALF_MASK, good, sem="relaxed")
        tl.atomic_add(sums + 2, square >> _HALF_BITS, good, sem="relaxed")
