"""Tensors on a GPU: class scores are reduced where they are, and all that is needed crosses in one transfer.

Nothing here reads a value before that transfer, so an update waits for the device once.
"""

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.batch import Batch
from ..inputs.class_scores import ClassScores, Scan
from ..inputs.column import Array
from ..inputs.convert import to_column
from ..inputs.layout import Layout, layout_of
from ..inputs.settings import Reading
from ..kernels.limits import EPSILON, IMPROBABLE, MISSING, SLACK, SUM_SLACK

# A reading, and what it needs of class scores besides the scan. None is every score.
Need = tuple[Reading, frozenset[str] | None]

_BLOCK = 1 << 26  # scores that are reduced at a time, which bounds the device memory that it takes


def is_remote(value: Any) -> bool:
    return getattr(value, "is_cpu", True) is False and isinstance(value, sys.modules["torch"].Tensor)


def transfer(tensor: Any) -> Any:
    return tensor.cpu()


class ReducedScores(ClassScores):
    """Answers from the reductions that were made on the device."""

    def __init__(self, matrix: Any, argument: str, reduced: dict[str, Array]) -> None:
        self._matrix, self._reduced, self.argument, self.header = matrix, reduced, argument, None
        self.classes, self.size = matrix.shape[-1], math.prod(matrix.shape[:-1])

    def scan(self, truth: Array, mode: int) -> Scan:
        return Scan(self._reduced["top"], self._reduced["rank"], self._reduced["loss"])

    def all_equal(self, scalar: Any) -> Array | None:
        return self._reduced.get("padding")

    def soft_loss(self, target: ClassScores, logits: bool) -> Array:
        return self._reduced["loss"]

    def confidence_and_brier(self, truth: Array, logits: bool) -> Array:
        return self._reduced["calibration"]

    def standing(self, truth: Array) -> Array:
        return self._reduced["standing"]

    def block(self, start: int, stop: int) -> Array:
        """Only to word an error."""
        rows = [self._matrix[np.unravel_index(row, self._matrix.shape[:-1])] for row in range(start, stop)]
        return np.array([row.tolist() for row in rows])


def bring_to_host(batch: Batch, needs: Iterable[Need]) -> None:
    """Replace the batch's device tensors with host ones, or for class scores with their reductions."""
    arguments, reduced = batch.arguments, _reductions(batch, list(needs))
    matrices = {argument for _, argument in reduced}
    for argument in matrices:  # the shape is all that is read of it
        arguments[argument] = np.broadcast_to(np.float32(0), tuple(arguments[argument].shape))
    results = [tensor for _, found in reduced.values() for tensor in found.values()]
    fetched = iter(_fetched([*remote_arguments(arguments), *results]))

    def local(value: Any) -> Any:
        return next(fetched) if is_remote(value) else value

    for name, value in arguments.items():
        arguments[name] = tuple(map(local, value)) if type(value) is tuple else local(value)
    for (key, argument), (matrix, found) in reduced.items():
        arrays = {name: next(fetched).numpy() for name in found}
        arrays = {
            name: array.astype(np.float64) if array.dtype.kind == "f" else array for name, array in arrays.items()
        }
        batch.reduced[key, argument] = ReducedScores(matrix, argument, arrays)


def remote_arguments(arguments: dict[str, Any]) -> list[Any]:
    given = (item for value in arguments.values() for item in (value if type(value) is tuple else [value]))
    return [item for item in given if is_remote(item)]


def _fetched(tensors: list[Any]) -> list[Any]:
    torch = sys.modules["torch"]
    dense = [tensor.detach().to_dense() for tensor in tensors]
    pieces = [t.reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8) for t in dense]
    packed = transfer(torch.cat([piece.to(pieces[0].device) for piece in pieces]))
    parts = packed.split([len(piece) for piece in pieces])
    return [part.clone().view(like.dtype).reshape(like.shape) for part, like in zip(parts, dense, strict=True)]


def _reductions(batch: Batch, needs: list[Need]) -> dict[tuple[str, str], tuple[Any, dict[str, Any]]]:
    """Under (reading, argument), a matrix and its reductions. Empty where y_pred must cross whole."""
    if "y_pred" not in batch.arguments:
        return {}
    truth, pred = batch.arguments["y_true"], batch.arguments["y_pred"]
    if not is_remote(pred) or not pred.is_floating_point() or pred.is_sparse or not pred.numel():
        return {}
    if not is_remote(truth):
        truth = to_column(truth, "y_true")
    wanted: dict[str, tuple[Reading, Layout, set[str]]] = {}
    for reading, extras in needs:
        try:
            shape = tuple(truth.shape if is_remote(truth) else truth.values.shape)
            layout = layout_of(shape, tuple(pred.shape), reading, False)
        except InputError:  # the host decides whether that is an error
            return {}
        if extras is None or layout.kind == "one value" or layout.pred[layout.axis] == 2:
            return {}
        if layout.kind == "one-hot" and not is_remote(truth):
            return {}
        wanted.setdefault(reading.key, (reading, layout, set()))[2].update(extras)

    reduced = {}
    for key, (reading, layout, names) in wanted.items():
        scores, target = pred.detach().reshape(layout.pred).movedim(layout.axis, -1), None
        if layout.kind == "one-hot":
            target = truth.detach().reshape(layout.truth).movedim(layout.axis, -1)
            found = _in_blocks(lambda rows, reading=reading: _reduce_target(rows, reading), target)
            reduced[key, "y_true"], columns = (target, found), found["top"].clamp(min=0).long()
        else:
            columns = _columns(truth, reading, scores)
        if reading.key in batch.need_loss:
            names.add("loss")
        others = [columns.reshape(*scores.shape[:-1], 1), *([] if target is None else [target])]
        found = _in_blocks(lambda *rows, how=(reading.from_logits, names): _reduce(*how, *rows), scores, *others)
        reduced[key, "y_pred"] = scores, found
    return reduced


def _columns(truth: Any, reading: Reading, scores: Any) -> Any:
    """Each row's true column. An unknown label gets some column, and the host drops or refuses that row."""
    torch, classes = sys.modules["torch"], scores.shape[-1]
    if not is_remote(truth) and truth.names is not None:
        places = np.array([reading.place(name, classes) for name in truth.names])[truth.values]
        return torch.as_tensor(places, device=scores.device).clamp(0, classes - 1)
    if not is_remote(truth):
        truth = torch.tensor(truth.floats() if truth.values.dtype.kind in "fV" else truth.values.astype(np.int64))
    labels = truth.detach().long().to(scores.device).contiguous()
    if isinstance(reading.classes, list) and isinstance(reading.classes[0], int):
        ordered, order = (torch.as_tensor(array, device=scores.device) for array in reading.in_order)
        labels = order[torch.searchsorted(ordered, labels).clamp(max=len(order) - 1)]
    return labels.clamp(0, classes - 1)


def _in_blocks(reduce: Any, *matrices: Any) -> dict[str, Any]:
    torch = sys.modules["torch"]
    flat = [matrix.reshape(-1, matrix.shape[-1]) for matrix in matrices]
    blocks = zip(*(matrix.split(max(1, _BLOCK // flat[0].shape[1])) for matrix in flat), strict=True)
    results = [reduce(*block) for block in blocks]
    return {name: torch.cat([result[name] for result in results]) for name in results[0]}


def _floats(matrix: Any) -> Any:
    return matrix if matrix.is_floating_point() and matrix.element_size() >= 4 else matrix.float()


def _checked_top(scores: Any, logits: bool, probabilities: bool) -> Any:
    peak, top = scores.max(1)  # the first of equal maxima, and NaN if there is one
    if probabilities:
        bad = (scores.amin(1) < -SLACK) | (peak > 1 + SLACK) | ((scores.sum(1) - 1).abs() > SUM_SLACK)
        top = top.masked_fill(bad, IMPROBABLE)
    return top.masked_fill(peak.isnan() | ((peak == math.inf) & logits), MISSING).int()


def _reduce_target(target: Any, reading: Reading) -> dict[str, Any]:
    top, ignore = _checked_top(_floats(target), False, True), reading.ignore
    found = {"top": top, "rank": top, "loss": top}
    if isinstance(ignore, int | float):
        found["padding"] = (_floats(target) == ignore if ignore == ignore else target.isnan()).all(1)
    return found


def _reduce(logits: bool, names: set[str], scores: Any, columns: Any, target: Any = None) -> dict[str, Any]:
    torch, scores = sys.modules["torch"], _floats(scores)
    own, places = scores.gather(1, columns), torch.arange(scores.shape[1], device=scores.device)
    rank = torch.where(places < columns, scores >= own, scores > own).sum(1, dtype=torch.int32)
    found = {"top": _checked_top(scores, logits, "loss" in names and not logits), "rank": rank, "loss": own[:, 0]}
    if "loss" in names:
        if logits:
            logs = scores.log_softmax(1).nan_to_num(-math.inf, neginf=-math.inf)  # NaN where all are masked
        else:
            logs = (scores if target is not None else own).clamp(EPSILON, 1 - EPSILON).log()
        if target is not None:
            shares = _floats(target).clamp(max=1)
            found["loss"] = -torch.where(shares > 0, shares * logs, 0).sum(1)
        else:
            found["loss"] = -(logs.gather(1, columns) if logits else logs)[:, 0]
    if "calibration" in names:
        stated = scores.softmax(1).nan_to_num(0) if logits else scores.clamp(0, 1)
        distance = (stated - (places == columns).to(stated.dtype)).square().sum(1)
        found["calibration"] = torch.stack([stated.amax(1), distance], 1)
    if "standing" in names:
        counts = [scores > own, (scores == own) & (own > -math.inf), scores > -math.inf]
        found["standing"] = torch.stack([count.sum(1) for count in counts], 1)
    return found
