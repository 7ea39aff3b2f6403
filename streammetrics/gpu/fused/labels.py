# mypy: ignore-errors
"""The kernel for rows of yes-or-no labels."""

import triton
import triton.language as tl

from .. import records

_INF = tl.constexpr(float("inf"))
_KEPT, _IGNORED = tl.constexpr(records.KEPT), tl.constexpr(records.IGNORED)
_NO_TRUTH, _NO_PREDICTION = tl.constexpr(records.NO_TRUTH), tl.constexpr(records.NO_PREDICTION)
_BAD_TRUTH, _BAD_PREDICTION = tl.constexpr(records.BAD_TRUTH), tl.constexpr(records.BAD_PREDICTION)
_NO_FAULT = tl.constexpr(records.BAD_PREDICTION + 1)
_NO_THRESHOLD, _ONE_THRESHOLD = tl.constexpr(0), tl.constexpr(1)  # or else one for each label


@triton.jit
def _outcomes(truth, pred, bars, label, labels, live, truth_step, pred_step, bar, ignore, HOW: tl.constexpr):
    """A tile's entries as float32, and which of them are known and called. Masked entries' scores are not read."""
    mask = live[:, None] & (label < labels)
    y = tl.load(truth[:, None] + label.to(tl.int64) * truth_step, mask, 0).to(tl.float32)
    known = mask & (y != ignore)  # an `ignore` of NaN masks nothing
    x = tl.load(pred[:, None] + label.to(tl.int64) * pred_step, known, 0).to(tl.float32)
    if HOW == _NO_THRESHOLD:
        called = x == 1
    elif HOW == _ONE_THRESHOLD:
        called = x > bar
    else:
        called = x > tl.load(bars + label, label < labels, 0)
    return y, x, known, called & known


@triton.jit
def _store_record(record, step, inside, found, calls, trues, knowns, verdict, evidence):
    """Store in the order of records.py."""
    tl.store(record, found, inside)
    tl.store(record + step, calls, inside)
    tl.store(record + 2 * step, trues, inside)
    tl.store(record + 3 * step, knowns, inside)
    tl.store(record + 4 * step, verdict, inside)
    tl.store(record + 5 * step, evidence.to(tl.int32, bitcast=True), inside)


@triton.jit(do_not_specialize=["rows", "parts"])
def count_labels(
    truth, pred, bars, by_row, by_label, by_part, rows, labels, parts, span,
    truth_stride, pred_stride, truth_step, pred_step, bar, ignore, HOW: tl.constexpr, LOGITS: tl.constexpr,
    ROWS: tl.constexpr, LANES: tl.constexpr, JUDGES: tl.constexpr, COUNTS: tl.constexpr,
):  # fmt: skip
    """Fill `by_row`, and add the rows that are kept into `by_label`, which is zeroed. Both are int32.

    A program takes `ROWS` rows, and `span` labels of them. A row counts only once all its labels are judged, so with
    several `parts` there are two launches: one `JUDGES` each part into `by_part`, and the next `COUNTS`.
    """
    program = tl.program_id(0)
    part, row = program % parts, (program // parts).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    inside, lane, step = row < rows, tl.arange(0, LANES)[None, :], tl.cast(rows, tl.int64)
    truth, pred = truth + row * truth_stride, pred + row * pred_stride
    start, stop = part * span, tl.minimum(part * span + span, labels)
    found, calls = tl.zeros([ROWS], tl.int32), tl.zeros([ROWS], tl.int32)
    trues, knowns = tl.zeros([ROWS], tl.int32), tl.zeros([ROWS], tl.int32)
    verdict, evidence = tl.full([ROWS], _NO_FAULT, tl.int32), tl.full([ROWS], -_INF, tl.float32)
    if JUDGES:
        for first in range(start, stop, LANES):
            y, x, known, called = _outcomes(
                truth, pred, bars, first + lane, labels, inside, truth_step, pred_step, bar, ignore, HOW
            )
            true = known & (y == 1)
            found += tl.sum((true & called).to(tl.int32), 1)
            calls += tl.sum(called.to(tl.int32), 1)
            trues += tl.sum(true.to(tl.int32), 1)
            knowns += tl.sum(known.to(tl.int32), 1)
            fault = tl.full([ROWS, LANES], _NO_FAULT, tl.int32)
            if HOW == _NO_THRESHOLD:
                fault = tl.where((x != 0) & (x != 1), _BAD_PREDICTION, fault)
            fault = tl.where((y != 0) & (y != 1), _BAD_TRUTH, fault)
            fault = tl.where(x != x, _NO_PREDICTION, fault)
            if LOGITS:
                fault = tl.where(x == _INF, _NO_PREDICTION, fault)
            fault = tl.where(known, tl.where(y != y, _NO_TRUTH, fault), _NO_FAULT)
            worst = tl.min(fault, 1)
            shown = tl.max(tl.where(fault == worst[:, None], tl.where(fault == _BAD_TRUTH, y, x), -_INF), 1)
            evidence = tl.where(worst < verdict, shown, evidence)
            verdict = tl.minimum(verdict, worst)
    else:
        for other in range(parts):
            record = by_part + 6 * step * other + row
            found += tl.load(record, inside, 0)
            calls += tl.load(record + step, inside, 0)
            trues += tl.load(record + 2 * step, inside, 0)
            knowns += tl.load(record + 3 * step, inside, 0)
            worst = tl.load(record + 4 * step, inside, 0)
            shown = tl.load(record + 5 * step, inside, 0).to(tl.float32, bitcast=True)
            evidence = tl.where(worst < verdict, shown, evidence)
            verdict = tl.minimum(verdict, worst)
    if COUNTS:
        verdict = tl.where(knowns == 0, _IGNORED, tl.where(verdict == _NO_FAULT, _KEPT, verdict))
        stores = row < tl.where(part == 0, rows, 0)  # Triton 3.9's interpreter cannot join a mask with a scalar
        _store_record(by_row + row, step, stores, found, calls, trues, knowns, verdict, evidence)
        kept = inside & (verdict == _KEPT)
        for first in range(start, stop, LANES):
            y, x, known, called = _outcomes(
                truth, pred, bars, first + lane, labels, kept, truth_step, pred_step, bar, ignore, HOW
            )
            label, true = first + tl.arange(0, LANES), known & (y == 1)
            counts, exists = by_label + label, label < labels
            tl.atomic_add(counts, tl.sum((true & called).to(tl.int32), 0), exists, sem="relaxed")
            tl.atomic_add(counts + labels, tl.sum(called.to(tl.int32), 0), exists, sem="relaxed")
            tl.atomic_add(counts + 2 * labels, tl.sum(true.to(tl.int32), 0), exists, sem="relaxed")
            tl.atomic_add(counts + 3 * labels, tl.sum(known.to(tl.int32), 0), exists, sem="relaxed")
    else:
        _store_record(by_part + 6 * step * part + row, step, inside, found, calls, trues, knowns, verdict, evidence)
