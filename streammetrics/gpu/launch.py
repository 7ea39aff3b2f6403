"""Launches of the Triton kernels. Each gives None where they cannot run, and plain torch then does the work."""

import math
import struct
import sys
import warnings
from contextlib import nullcontext
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .records import FACTS, Grading, Records, Request, count_slots, empty_records, steps_in_greatest_gain

_SHORT_ROW = 32  # up to here a thread takes a whole row
_TILE = 2048  # scores that a program holds at a time
_COUNTED_ROWS = 1024  # by a program
_TABLE = 1 << 16  # slots in all the copies of a table of counts
_MOST_COPIES = 64
_ENOUGH_PROGRAMS = 1024  # to keep every multiprocessor of a large card busy
_LEAST_SPAN = 2048  # labels that repay a program of their own
_MOST_PARTS = 128  # of a row of labels, since each program adds up all of them
_DEEPEST_HEAD = 128  # each distinct grade among the best takes a pass
_MOST_PROGRAMS = 2**31 - 1
_MOST_CLASSES = 2**31 - 2 * _TILE  # columns are int32

# Fusing a product with a sum rounds differently, and the compiler might do it in one layout only.
OPTIONS = {"enable_fp_fusion": False}

_failed: set[Any] = set()  # each is a kernel's name, a device, and the dtypes of its tensors


@cache
def _is_installed() -> bool:
    return find_spec("triton") is not None


def runs_triton(tensor: Any) -> bool:
    return tensor.is_cuda and _is_installed()


@cache
def _kernels() -> Any:
    return import_module(".fused", __package__)


def launched(name: str, programs: int, warps: int, *arguments: Any) -> bool:
    """Queue a kernel on the current stream of its first argument's device, unless it has failed there before."""
    cuda, device = sys.modules["torch"].cuda, arguments[0].device
    if _failed and _variant(name, arguments) in _failed:
        return False
    try:
        with cuda.device(device) if device.type == "cuda" and device.index != cuda.current_device() else nullcontext():
            getattr(_kernels(), name)[(programs,)](*arguments, num_warps=warps, **OPTIONS)
    except Exception as error:  # Triton has no one class for a missing C compiler, an old card and a failed build
        _failed.add(variant := _variant(name, arguments))
        dtypes, problem = " and ".join(map(str, variant[2:4])), f"{type(error).__name__}: {error}"
        message = f"Triton cannot run {name} for {dtypes} on {device}, so slower torch code will. {problem}"
        warnings.warn(message, RuntimeWarning, 2)
        return False
    return True


def _variant(name: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return name, arguments[0].device, *(argument.dtype for argument in arguments if hasattr(argument, "dtype"))


@lru_cache(256)
def _row_axes(shape: tuple[int, ...], strides: tuple[int, ...]) -> list[tuple[int, int]]:
    """Return the length and stride of as few axes as can walk the rows in order, and of three at least."""
    axes: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if length > 1 and axes and axes[-1][1] == length * stride:
            axes[-1] = axes[-1][0] * length, stride
        elif length > 1:
            axes.append((length, stride))
    return [(1, 0)] * (3 - len(axes)) + axes


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def scan(scores: Any, labels: Any, skip: int | None, request: Request) -> Records | None:
    *shape, classes = scores.shape
    if not runs_triton(scores) or not scores.is_floating_point() or scores.itemsize > 4 or classes > _MOST_CLASSES:
        return None
    *strides, class_stride = scores.stride()
    axes = _row_axes(tuple(shape), tuple(strides))
    if len(axes) > 3:  # only slices along four axes at once come to this
        return scan(scores.contiguous(), labels, skip, request)
    (outer, outer_stride), (middle, middle_stride), (inner, inner_stride) = axes
    planes = inner_stride == 1 and class_stride > 1
    # Only sums tie the lanes to the number of classes.
    lanes = 1 if classes <= _SHORT_ROW or (planes and not request.loss) else min(_power_of_two(classes), _TILE)
    rows = 256 if lanes == 1 else _TILE // lanes
    tiles = math.ceil(inner / rows)
    if outer * middle * tiles > _MOST_PROGRAMS:
        return None
    order, terms = records = empty_records(scores, request)
    tensors = scores, labels, order, order if terms is None else terms
    sizes = outer * middle * inner, middle, inner, tiles, outer_stride, middle_stride, inner_stride
    # By itself, Triton reads 16 bytes at a time only if the address and all the sizes are multiples of 16.
    is_ragged = any(size % 16 for size in (scores.data_ptr(), classes, *sizes[4:]))
    block = 16 // scores.itemsize if is_ragged and class_stride == 1 and classes > _TILE else 1
    layout = *sizes, classes, class_stride, scores.data_ptr() % 16 // scores.itemsize
    arguments = *tensors, skip or 0, *layout, skip is not None, *request, rows, lanes, block
    return records if launched("scan", outer * middle * tiles, 4 if lanes == 1 else 8, *arguments) else None


def count(labels: Any, records: Records, classes: int, skip: int | None, omits: bool, ranks: bool) -> Any:
    if not runs_triton(labels):
        return None
    torch, (order, terms), rows = sys.modules["torch"], records, labels.numel()
    ranks_at, _, slots = count_slots(classes)
    copies = max(1, min(_TABLE // ranks_at, _MOST_COPIES))
    sizes = [copies * ranks_at, _MOST_COPIES * (slots - ranks_at)]
    table, bins = labels.new_zeros(sum(sizes), dtype=torch.int64).split(sizes)
    tensors = labels, order, order if terms is None else terms, table, bins
    flags = skip is not None, omits, ranks, terms is not None
    arguments = *tensors, skip or 0, rows, classes, ranks_at, copies, *flags, _COUNTED_ROWS, _MOST_COPIES
    if not launched("count", math.ceil(rows / _COUNTED_ROWS), 4, *arguments):
        return None
    total = table.new_empty(slots)
    torch.sum(table.view(copies, -1), 0, out=total[:ranks_at])
    torch.sum(bins.view(_MOST_COPIES, -1), 0, out=total[ranks_at:])
    return total


def count_labels(truth: Any, pred: Any, bars: Any, ignore: Any, logits: bool) -> tuple[Any, Any] | None:
    """Both are (rows, labels). `bars` is None, one threshold, or a tensor with one for each label."""
    torch, (rows, labels) = sys.modules["torch"], truth.shape
    # The kernel compares in float32, and knows only an `ignore` that masks entries and that every dtype holds.
    is_plain = ignore is None or (type(ignore) is int and ignore not in (0, 1) and abs(ignore) <= 256)
    if not runs_triton(pred) or torch.float64 in (truth.dtype, pred.dtype) or not is_plain or 4 * labels >= 2**31:
        return None
    by_row, by_label = pred.new_empty((6, rows), dtype=torch.int32), pred.new_zeros((4, labels), dtype=torch.int32)
    how = 0 if bars is None else 1 if isinstance(bars, float) else 2
    lanes = min(_power_of_two(labels), 128)
    # A few long rows are split by labels too.
    tiles = math.ceil(rows * lanes / _TILE)
    parts = max(1, min(_ENOUGH_PROGRAMS // tiles, labels // _LEAST_SPAN, _MOST_PARTS))
    span = math.ceil(labels / (parts * lanes)) * lanes
    by_part = by_row.new_empty((parts, 6, rows)) if parts > 1 else by_row
    tensors = truth, pred, bars if how == 2 else by_row, by_row, by_label, by_part
    strides = truth.stride(0), pred.stride(0), truth.stride(1), pred.stride(1)
    numbers = bars if how == 1 else 0.0, math.nan if ignore is None else float(ignore)
    arguments = *tensors, rows, labels, parts, span, *strides, *numbers, how, logits, _TILE // lanes, lanes
    steps = [(True, True)] if parts == 1 else [(True, False), (False, True)]  # whether a launch judges, and counts
    has_run = all(launched("count_labels", tiles * parts, 8, *arguments, *step) for step in steps)
    return (by_row, by_label) if has_run else None


def describe_top_documents(grades: Any, scores: Any, places: Any, grading: Grading) -> Any:
    """`places` are the columns of each query's highest scores, in order."""
    (queries, documents), depth = scores.shape, places.shape[1]
    if not runs_triton(scores) or depth > _DEEPEST_HEAD or documents > _MOST_CLASSES:
        return None
    records = scores.new_empty((queries, FACTS + 4 * depth), dtype=sys.modules["torch"].float64)
    # Triton would take a float as float32, so these two go as their bits.
    numbers = struct.unpack("2q", struct.pack("2d", grading.least, steps_in_greatest_gain(documents)))
    tensors = grades, scores, places.contiguous(), records
    how = grading.logits, grading.exponential, _power_of_two(depth), min(_power_of_two(documents), _TILE // 2)
    arguments = *tensors, documents, depth, *grades.stride(), *scores.stride(), *numbers, *how
    return records if launched("describe_top_documents", queries, 4, *arguments) else None
