"""The kernels' work in plain torch, for any device. It goes block by block, so the scores are never widened whole.

Nothing here reads a value or has a shape that depends on one, since either would wait for the device.
"""

from collections.abc import Iterator
from typing import Any

import torch

from ..kernels.limits import MISSING
from . import launch
from .records import FIRST_BAD_ROW, HALF_BITS, LOSS_SUMS, OMITTED, PAIRS, Records, Request, count_slots
from .scan import Scanner

_EXACT = Scanner(exact=True)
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


class Blockwise(Scanner):
    """The `Scanner` for tensors outside a trace. Triton does the work where it can."""

    def scan(self, scores: Any, labels: Any, skip: int | None, request: Request) -> Records:
        labels = labels.contiguous()  # the kernel takes no strides for them
        if (records := launch.scan(scores, labels, skip, request)) is not None:
            return records
        parts = blocks(scores, labels.view(*scores.shape[:-1], 1))
        order, terms = zip(*(_EXACT.scan(block, label[:, 0], skip, request) for block, label in parts), strict=True)
        return Records(torch.cat(order, 1), torch.cat(terms, 1) if request.loss else None)

    def soft_loss(self, scores: Any, target: Any, logits: bool) -> Any:
        return torch.cat([_EXACT.soft_loss(block, shares, logits) for block, shares in blocks(scores, target)], 1)

    def all_equal(self, matrix: Any, scalar: float) -> Any:
        return torch.cat([_EXACT.all_equal(block, scalar) for (block,) in blocks(matrix)], 1)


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
