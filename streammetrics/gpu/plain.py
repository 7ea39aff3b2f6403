"""The kernels' work in plain torch, for any device. It goes block by block, so the scores are never widened whole.

Nothing here reads a value or has a shape that depends on one, since either would wait for the device.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ..inputs.arrays.column import BFLOAT16, rounded_to
from ..kernels.limits import EPSILON, IMPROBABLE, MISSING, SLACK, SUM_SLACK
from .records import (
    BAD_SUM,
    FIRST_BAD_ROW,
    HALF_BITS,
    LOSS_SUMS,
    OMITTED,
    PAIRS,
    Records,
    Request,
    count_slots,
    empty_records,
)

BLOCK = 1 << 22  # scores
_COUNTED_BLOCK, _DIGIT_BITS = 1 << 18, 12  # int32 holds the sum of so many digits, and MPS cannot scatter int64


def blocks(*matrices: Any) -> Iterator[list[Any]]:
    """Runs of rows, in order, of tensors that have the same row axes and one more."""
    first = matrices[0]
    if first.numel() <= BLOCK or first.ndim == 1:
        yield [matrix.reshape(-1, matrix.shape[-1]).contiguous() for matrix in matrices]
        return
    step = BLOCK * len(first) // first.numel()
    for parts in zip(*(matrix.split(step) if step else matrix.unbind() for matrix in matrices), strict=True):
        yield from blocks(*parts)


def widened(block: Any) -> Any:
    return block if block.is_floating_point() and block.itemsize >= 4 else block.float()


def row_sums(terms: Any) -> Any:
    """Of terms that are not negative. They are added as integers, since torch's order depends on the batch."""
    largest = terms.amax(1, keepdim=True)
    scale = largest.clamp(min=torch.finfo(terms.dtype).tiny)
    steps = 2.0 ** (62 - terms.shape[1].bit_length())
    sums = (terms / scale).mul_(steps).nan_to_num_(0).long().sum(1).to(terms.dtype) / steps * scale[:, 0]
    return torch.where(largest[:, 0] == math.inf, math.inf, sums)


def scan(scores: Any, labels: Any, request: Request) -> Records:
    records, start = empty_records(scores, request), 0
    for block, label in blocks(scores, labels.view(*scores.shape[:-1], 1)):
        order, terms = _scanned(widened(block), label.long().clamp(0, block.shape[1] - 1), request)
        rows, start = slice(start, start + len(block)), start + len(block)
        records.order[:, rows] = torch.stack(order)
        if terms:
            records.terms[:, rows] = torch.stack(terms)
    return records


def _scanned(scores: Any, truth: Any, request: Request) -> tuple[list[Any], list[Any]]:
    own, columns = scores.gather(1, truth), torch.arange(scores.shape[1], device=scores.device)
    peak, terms = scores.amax(1), []  # NaN if there is one
    top = torch.where(scores == peak[:, None], columns.int(), 2**31 - 1).amin(1).long()  # MPS's argmax may take any
    missing = peak.isnan() | (peak == math.inf) if request.logits else peak.isnan()
    if request.loss and request.logits:
        terms = _of_logits(scores, columns == truth, own[:, 0], peak, top, request.calibration)
    elif request.loss:
        terms = _of_probabilities(scores, columns == truth, own[:, 0], peak, request.calibration)
        least, total = scores.amin(1), row_sums(scores)
        bad_sum, outside = (total - 1).abs() > SUM_SLACK, (least < -SLACK) | (peak > 1 + SLACK)
        top = top.masked_fill(bad_sum, BAD_SUM).masked_fill(outside, IMPROBABLE)
        worst = torch.where(least < -SLACK, least, peak)
        terms[0] = torch.where(outside, worst, torch.where(bad_sum, total, terms[0]))
    order = [top.masked_fill(missing, MISSING), torch.where(columns < truth, scores >= own, scores > own).sum(1)]
    if request.rank_counts:
        order += [(scores > own).sum(1), ((scores == own) & (own > -math.inf)).sum(1), (scores > -math.inf).sum(1)]
    return order, [term.masked_fill(missing, 0) for term in terms]


def _softmax_terms(logits: Any, peak: Any, top: Any) -> tuple[Any, Any]:
    """exp(logit - peak), and the sum of all but the top class's. A row that is all masked has zeros."""
    terms = (logits - peak[:, None]).exp_().nan_to_num_(0)
    return terms, row_sums(terms.masked_fill(torch.arange(terms.shape[1], device=top.device) == top[:, None], 0))


def _of_logits(logits: Any, is_true: Any, own: Any, peak: Any, top: Any, calibration: bool) -> list[Any]:
    terms, others = _softmax_terms(logits, peak, top)
    loss = torch.where(own > -math.inf, (peak - own) + others.log1p(), math.inf)
    if not calibration:
        return [loss]
    stated = terms / (1 + others)[:, None]
    return [loss, stated.amax(1), row_sums((stated - is_true.to(stated.dtype)).square_())]


def _of_probabilities(scores: Any, is_true: Any, own: Any, peak: Any, calibration: bool) -> list[Any]:
    loss = _probability_loss(own)
    if not calibration:
        return [loss]
    return [loss, peak.clamp(0, 1), row_sums((scores.clamp(0, 1) - is_true.to(scores.dtype)).square_())]


def _probability_loss(probability: Any) -> Any:
    return (-probability.clamp(min=EPSILON).log()).clamp(min=EPSILON)


def soft_loss(scores: Any, target: Any, logits: bool) -> Any:
    """Cross-entropy against a whole distribution for each row."""
    losses = []
    for block, shares in blocks(scores, target):
        block, shares = widened(block), widened(shares).clamp(max=1)
        if logits:
            peak, top = block.max(1)
            excess = _softmax_terms(block, peak, top)[1].log1p()
            each = torch.where(block > -math.inf, (peak[:, None] - block) + excess[:, None], math.inf)
        else:
            each = _probability_loss(block)
        losses.append(row_sums(torch.where(shares > 0, shares * each, 0)))
    return torch.cat(losses)


def rounded_like(values: Any, number: Any) -> Any:
    """A number, or an array of them, as the host would round it for a tensor of floats."""
    return rounded_to(BFLOAT16 if values.dtype is torch.bfloat16 else np.dtype(f"f{values.itemsize}"), number)


def equal_to(values: Any, scalar: float) -> Any:
    """As `Column.equal_to`: NaN equals NaN, and a whole number that the dtype cannot hold equals nothing."""
    if scalar != scalar:
        return values.isnan()
    if values.is_floating_point():
        held = float(rounded_like(values, scalar))
        can_hold = isinstance(scalar, float) or held == scalar
    else:
        held, values = scalar, values.view(torch.uint8) if values.dtype is torch.bool else values
        can_hold = isinstance(scalar, int) and torch.iinfo(values.dtype).min <= scalar <= torch.iinfo(values.dtype).max
    return values == held if can_hold else torch.zeros_like(values, dtype=torch.bool)


def all_equal(matrix: Any, scalar: float) -> Any:
    return torch.cat([equal_to(block, scalar).all(1) for (block,) in blocks(matrix)])


def count(labels: Any, records: Records, classes: int, skip: int | None, omits: bool, ranks: bool) -> Any:
    """As the kernel of this name."""
    labels, (top, rank, *_) = labels.view(-1).long(), records.order
    bits = torch.zeros_like(top) if records.terms is None else records.terms[0].view(torch.int32)
    ranks_at, losses_at, width = count_slots(classes)
    table = labels.new_zeros(width)
    live = torch.ones_like(top, dtype=torch.bool) if skip is None else labels != skip
    if omits:
        table[OMITTED] = (live & (top == MISSING)).sum()
        live &= top != MISSING
    bad = live & ((labels < 0) | (labels >= classes) | (top < 0))
    first = torch.where(bad, torch.arange(len(bad), dtype=torch.int32, device=bad.device), len(bad) - 1).amin(0, True)
    label, verdict, evidence = (column.index_select(0, first).long() for column in (labels, top, bits))
    words = torch.cat([label, label >> 32, verdict, evidence]) & 0xFFFFFFFF
    table[FIRST_BAD_ROW:PAIRS] = (words | (len(bad) - first.long()) << 32) * bad.index_select(0, first)

    def add(slots: Any, amounts: Any, good: Any, shift: int = 0) -> None:
        sums = top.new_zeros(width).scatter_add_(0, (slots * good).long(), (amounts * good).int())
        table.add_(sums.long() << shift)

    columns = (column.split(_COUNTED_BLOCK) for column in (live & ~bad, labels, top, rank, bits))
    for good, true, predicted, place, loss in zip(*columns, strict=True):
        add(PAIRS + true * classes + predicted, good, good)
        if ranks:
            add(ranks_at + place, good, good)
        if records.terms is not None:
            exponent = (loss >> 23) & 0xFF
            whole = ((loss & 0x7FFFFF) | (exponent > 0).int() << 23).long()
            square = whole * whole
            for at, half in enumerate([whole, square & (1 << HALF_BITS) - 1, square >> HALF_BITS]):
                for shift in range(0, HALF_BITS, _DIGIT_BITS):
                    add(losses_at + exponent * LOSS_SUMS + at, (half >> shift) & (1 << _DIGIT_BITS) - 1, good, shift)
    return table
