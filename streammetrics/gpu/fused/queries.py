# mypy: ignore-errors
"""The kernel for graded queries."""

import math

import triton
import triton.language as tl

from .. import records

_INF = tl.constexpr(float("inf"))
_FACTS, _LEAST_GAIN = tl.constexpr(records.FACTS), tl.constexpr(records.LEAST_GAIN)
_LOG_2 = tl.constexpr(math.log(2))


@triton.jit
def _as_float64(values):
    # Not every release of Triton widens these in one step. Before 3.4, a plain int cannot be on the left.
    if 32 > values.dtype.primitive_bitwidth:  # noqa: SIM300
        values = values.to(tl.float32)
    return values.to(tl.float64)


@triton.jit
def _entries(start, column, step, mask):
    return _as_float64(tl.load(start + column.to(tl.int64) * step, mask, 0))


@triton.jit
def _gain(grade, EXPONENTIAL: tl.constexpr):
    gain = grade
    if EXPONENTIAL:
        x = grade * tl.full([], _LOG_2, tl.float64)
        gain = tl.where(x < 1e-4, x * (1 + x / 2 * (1 + x / 3)), tl.exp2(grade) - 1)
    return gain


@triton.jit(do_not_specialize=["depth", "least_bits", "steps_bits"])
def describe_top_documents(
    grades, scores, places, out, documents, depth, grade_stride, grade_step, score_stride, score_step,
    least_bits, steps_bits, LOGITS: tl.constexpr, EXPONENTIAL: tl.constexpr, DEPTH: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """The records of graded queries, a program for each. After the first pass, a query is in the cache."""
    query = tl.program_id(0).to(tl.int64)
    grades, scores = grades + query * grade_stride, scores + query * score_stride
    places, out = places + query * depth, out + query * (_FACTS + 4 * depth)
    least = least_bits.to(tl.int64).to(tl.float64, bitcast=True)
    lane, place = tl.arange(0, LANES), tl.arange(0, DEPTH)
    level = _as_float64(tl.load(scores + tl.load(places + depth - 1) * score_step))

    lows, highs = tl.zeros([LANES], tl.float64), tl.zeros([LANES], tl.float64)
    no_grade, no_score = tl.zeros([LANES], tl.int32), tl.zeros([LANES], tl.int32)
    relevant, tied, hits = tl.zeros([LANES], tl.int32), tl.zeros([LANES], tl.int32), tl.zeros([LANES], tl.int32)
    for first in range(0, documents, LANES):
        inside = first + lane < documents
        grade = _entries(grades, first + lane, grade_step, inside)
        score = _entries(scores, first + lane, score_step, inside)
        lows, highs = tl.where(grade < lows, grade, lows), tl.where(grade > highs, grade, highs)
        no_grade |= (grade != grade).to(tl.int32)
        no_score |= (score != score).to(tl.int32)
        if LOGITS:
            no_score |= (score == _INF).to(tl.int32)
        relevant += (grade >= least).to(tl.int32)
        tied += (inside & (score == level)).to(tl.int32)
        hits += ((grade >= least) & (score == level)).to(tl.int32)
    highest = tl.max(highs, 0)
    greatest, floor = _gain(highest, EXPONENTIAL), tl.full([], _LEAST_GAIN, tl.float64)
    step = tl.where(greatest > floor, greatest, floor) / steps_bits.to(tl.int64).to(tl.float64, bitcast=True)

    steps = tl.zeros([LANES], tl.float64)
    for first in range(0, documents, LANES):
        inside = first + lane < documents
        in_tie = inside & (_entries(scores, first + lane, score_step, inside) == level)
        if tl.max(in_tie.to(tl.int32), 0) > 0:
            gain = _gain(_entries(grades, first + lane, grade_step, in_tie), EXPONENTIAL)
            steps += tl.floor(gain / step + 0.5)

    # The best grades, from the highest down. Each pass counts one, and finds the next.
    best, filled = tl.zeros([DEPTH], tl.float64), tl.full([], 0, tl.int32)
    while (filled < depth) & (highest > 0):
        equal, lower = tl.zeros([LANES], tl.int32), tl.zeros([LANES], tl.float64)
        for first in range(0, documents, LANES):
            grade = _entries(grades, first + lane, grade_step, first + lane < documents)
            equal += (grade == highest).to(tl.int32)
            lower = tl.where((grade < highest) & (grade > lower), grade, lower)
        after = filled + tl.sum(equal, 0)
        best = tl.where((place >= filled) & (place < after), highest, best)
        filled, highest = after, tl.max(lower, 0)

    # In the order of records.py.
    tl.store(out, 0)
    tl.store(out + 1, tl.max(no_score, 0).to(tl.float64))
    tl.store(out + 2, tl.where(tl.max(no_grade, 0) > 0, float("nan"), tl.min(lows, 0)))
    tl.store(out + 3, tl.sum(relevant, 0).to(tl.float64))
    tl.store(out + 4, step)
    tl.store(out + 5, tl.sum(tied, 0).to(tl.float64))
    tl.store(out + 6, tl.sum(hits, 0).to(tl.float64))
    tl.store(out + 7, tl.sum(steps, 0))
    head, in_head = out + _FACTS + place, place < depth
    column = tl.load(places + place, in_head, 0)
    own = _entries(grades, column, grade_step, in_head)
    tl.store(head, _entries(scores, column, score_step, in_head), in_head)
    tl.store(head + depth, (own >= least).to(tl.float64), in_head)
    tl.store(head + 2 * depth, tl.floor(_gain(own, EXPONENTIAL) / step + 0.5), in_head)
    tl.store(head + 3 * depth, best, in_head)
