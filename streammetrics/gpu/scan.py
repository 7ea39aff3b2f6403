"""The reduction of class scores to a few numbers a row, written once for JAX, torch and NumPy.

It uses only elementwise functions, and reductions along the last axis. So it can be traced, it never waits for a
device, and where the classes are sharded only the reduced numbers travel between devices.
"""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inputs.arrays.column import BFLOAT16, rounded_to
from ..kernels.limits import EPSILON, IMPROBABLE, MISSING, SLACK, SUM_SLACK
from .compiling import constant
from .records import BAD_SUM, COULD_BE_EITHER, NOT_PROBABILITIES, PROBABILITIES, Records, Request

_WHOLE_FLOATS = 1 << 24  # float32 holds every whole number up to here


def namespace(array: Any) -> Any:
    """Return the array API namespace. torch has none, but spells alike the few functions that are used here."""
    return sys.modules["torch"] if hasattr(array, "detach") else array.__array_namespace__()


def placed_like(array: Any) -> dict[str, Any]:
    """Return the keywords that put a new array beside this one. JAX places it by itself."""
    return {"device": array.device} if hasattr(array, "detach") else {}


def cast(array: Any, dtype: Any) -> Any:
    return array.to(dtype) if hasattr(array, "detach") else array.astype(dtype)


def widened(scores: Any) -> Any:
    """Return the scores as float32, or as float64 if they came so."""
    xp = namespace(scores)
    return scores if scores.dtype == xp.float64 else cast(scores, xp.float32)


def rounded_like(values: Any, number: Any) -> Any:
    """Return a number, or an array of them, as the host would round it for these floats."""
    size = values.dtype.itemsize
    return rounded_to(BFLOAT16 if size == 1 or "bfloat16" in str(values.dtype) else np.dtype(f"f{size}"), number)


def equal_to(values: Any, scalar: float) -> Any:
    """As `Column.equal_to`: NaN equals NaN, and a whole number that the dtype cannot hold equals nothing."""
    xp, kind = namespace(values), str(values.dtype)
    if scalar != scalar:
        return xp.isnan(values)
    values = cast(values, xp.uint8) if "bool" in kind else values
    if "float" in kind:
        can_hold = isinstance(scalar, float) or _holds(kind.removeprefix("torch."), scalar)
    else:
        can_hold = isinstance(scalar, int) and xp.iinfo(values.dtype).min <= scalar <= xp.iinfo(values.dtype).max
    return values == scalar if can_hold else xp.zeros_like(values, dtype=xp.bool)


@constant
def _holds(dtype: str, whole: int) -> bool:
    return bool(
        float(rounded_to(np.dtype(dtype) if dtype in ("float16", "float32", "float64") else BFLOAT16, whole)) == whole
    )


@dataclass(frozen=True)
class Scanner:
    """Reduces whole arrays whose last axis holds the classes. A result has the rows' axes after a first of its own."""

    exact: bool = False  # whether sums are made in integers, so that a row's bits cannot depend on its batch

    def scan(self, scores: Any, labels: Any, skip: int | None, request: Request) -> Records:
        """`labels` are the true columns, or `skip` for a row whose results do not matter."""
        xp, (order, terms) = namespace(scores), _scan(widened(scores), labels, request, self.exact)
        if request.logits and skip is not None:
            order[-1] = xp.maximum(order[-1], cast(equal_to(labels, skip), xp.int32) * COULD_BE_EITHER)
        return Records(xp.stack(order), xp.stack(terms) if terms else None)

    def soft_loss(self, scores: Any, target: Any, logits: bool) -> Any:
        """Return the cross-entropy against a whole distribution for each row."""
        xp, scores, shares = namespace(scores), widened(scores), widened(target)
        if logits:
            peak, top = _peak_and_top(scores)
            excess = xp.log1p(_softmax_terms(scores, peak, top, self.exact)[1])
            each = xp.where(scores > -math.inf, (peak[..., None] - scores) + excess[..., None], math.inf)
        else:
            each = _probability_loss(scores)
        return _row_sums(xp.where(shares > 0, xp.clip(shares, None, 1) * each, 0), self.exact)[None]

    def all_equal(self, matrix: Any, scalar: float) -> Any:
        return namespace(matrix).all(equal_to(matrix, scalar), axis=-1)[None]


def _row_sums(terms: Any, exact: bool) -> Any:
    """Add terms that are not negative. `exact` adds them as integers, since a float sum's order follows the batch."""
    xp = namespace(terms)
    if not exact:
        return xp.sum(terms, axis=-1)
    largest = xp.amax(terms, axis=-1)
    scale, steps = xp.clip(largest, 2.0**-126, None), 2.0 ** (62 - terms.shape[-1].bit_length())
    wholes = cast(xp.nan_to_num(terms / scale[..., None] * steps), xp.int64)
    return xp.where(largest == math.inf, math.inf, cast(xp.sum(wholes, axis=-1), terms.dtype) / steps * scale)


def _columns(scores: Any, dtype: Any = None) -> Any:
    xp = namespace(scores)
    columns = xp.arange(scores.shape[-1], dtype=dtype or xp.int32, **placed_like(scores))
    # On an explicit mesh, a mask must be sharded as the scores are. The compiler drops the zeros.
    return columns + xp.zeros_like(scores, dtype=columns.dtype) if xp.__name__ == "jax.numpy" else columns


def _distances(scores: Any, column: Any) -> Any:
    """Return how far each column is from one of its row. On a CPU, XLA would store a mask, but it fuses this."""
    xp = namespace(scores)
    dtype = xp.float32 if scores.shape[-1] <= _WHOLE_FLOATS else xp.int32
    return cast(xp.abs(_columns(scores, dtype) - cast(column, dtype)[..., None]), scores.dtype)


def _peak_and_top(scores: Any) -> tuple[Any, Any]:
    """Return each row's highest score, and its first column or MISSING."""
    xp, columns = namespace(scores), _columns(scores)
    peak = xp.amax(scores, axis=-1)
    # Not every backend's argmax takes the first of a tie, and not every maximum passes a NaN on.
    firsts = xp.where(scores == peak[..., None], columns, scores.shape[-1] - 1)
    return peak, xp.amin(xp.where(xp.isnan(scores), MISSING, firsts), axis=-1)


def _scan(scores: Any, truth: Any, request: Request, exact: bool) -> tuple[list[Any], list[Any]]:
    xp, columns, (peak, top) = namespace(scores), _columns(scores), _peak_and_top(scores)
    truth = xp.clip(cast(truth, xp.int32), 0, scores.shape[-1] - 1)  # the host refuses an unknown label

    def count(mask: Any) -> Any:
        return xp.sum(mask, axis=-1, dtype=xp.int32)

    own = xp.amax(xp.minimum(scores, (0.5 - _distances(scores, truth)) * math.inf), axis=-1)  # the others are -inf
    missing = (top == MISSING) | (peak == math.inf) if request.logits else top == MISSING
    # Since the ranks then wait for the top class, XLA on a CPU keeps one temporary of the scores' size, and not two.
    bar, terms = xp.where(missing, math.inf, own)[..., None], []
    order = [count((scores > bar) | ((scores == bar) & (columns < truth[..., None])))]
    if request.rank_counts:
        order += [count(scores > bar), count((scores == bar) & (bar > -math.inf)), count(scores > -math.inf)]
    if request.logits:
        order.append(xp.where(missing, COULD_BE_EITHER, _likeness(scores, peak)))
    if request.loss and request.logits:
        shifted, others = _softmax_terms(scores, peak, top, exact)
        terms = [xp.where(own > -math.inf, (peak - own) + xp.log1p(others), math.inf)]
        if request.calibration:
            confidence = xp.where(peak > -math.inf, 1 / (1 + others), 0)
            terms += [confidence, _brier(shifted / (1 + others)[..., None], truth, exact)]
    elif request.loss:
        least, total = xp.amin(scores, axis=-1), _row_sums(scores, exact)
        bad_sum, outside = xp.abs(total - 1) > SUM_SLACK, (least < -SLACK) | (peak > 1 + SLACK)
        top = xp.where(outside, IMPROBABLE, xp.where(bad_sum, BAD_SUM, top))
        worst = xp.where(least < -SLACK, least, peak)
        terms = [xp.where(outside, worst, xp.where(bad_sum, total, _probability_loss(own)))]
        if request.calibration:
            terms += [xp.clip(peak, 0, 1), _brier(xp.clip(scores, 0, 1), truth, exact)]
    order = [cast(row, xp.int32) for row in (xp.where(missing, MISSING, top), *order)]
    return order, [xp.where(missing, 0, term) for term in terms]


def _likeness(logits: Any, peak: Any) -> Any:
    """Return whether each row of supposed logits is a row of probabilities. It needs no mask, which XLA would store."""
    xp = namespace(logits)
    least, total = xp.amin(logits, axis=-1), xp.sum(logits, axis=-1)
    adds_up = (least >= -SLACK) & (peak <= 1 + SLACK) & (xp.abs(total - 1) <= SUM_SLACK)
    tells_apart = (least < peak) & (xp.amax(logits * (1 - logits), axis=-1) > 0)  # so neither uniform nor one-hot
    return xp.where(adds_up, xp.where(tells_apart, PROBABILITIES, COULD_BE_EITHER), NOT_PROBABILITIES)


def _softmax_terms(logits: Any, peak: Any, top: Any, exact: bool) -> tuple[Any, Any]:
    """Return exp(logit - peak), and its sum without the top class. A row that is all masked has zeros."""
    xp = namespace(logits)
    shifted = xp.exp(logits - xp.where(peak > -math.inf, peak, 0)[..., None])
    return shifted, _row_sums(xp.minimum(shifted, _distances(logits, top)), exact)  # no term is above 1


def _brier(stated: Any, truth: Any, exact: bool) -> Any:
    xp = namespace(stated)
    return _row_sums(xp.square(xp.where(_columns(stated) == truth[..., None], stated - 1, stated)), exact)


def _probability_loss(probability: Any) -> Any:
    xp = namespace(probability)
    return xp.clip(-xp.log(xp.clip(probability, EPSILON, None)), EPSILON, None)
