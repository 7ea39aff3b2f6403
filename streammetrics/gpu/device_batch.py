"""One update's arguments on their way from a device: what is reduced there, and what crosses as it is."""

import copy
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..inputs.batch import Batch
from . import class_scores, device, multilabel, ranking
from .reduction import Declared, Queued, Reduction


class _Slot(NamedTuple):
    """Stands for a tensor of the transfer."""

    argument: str
    number: int


def has_remote(value: Any) -> bool:
    """Whether an argument is a tensor on a device, or is made of such: columns of keys, or a list of rows."""
    if type(value) is tuple or type(value) is dict:
        return any(map(device.is_remote, value.values() if type(value) is dict else value))
    return device.is_remote(value[0] if type(value) is list and value else value)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {name: change(part) for name, part in value.items()}
    return type(value)(map(change, value)) if type(value) in (tuple, list) else change(value)


def _snapshot(value: Any) -> Any:
    """Copy a host value that its owner may go on to change."""
    if isinstance(value, sys.modules["torch"].Tensor):
        return value.detach().clone()
    if type(value) in (tuple, list, dict):
        return _mapped(value, _snapshot)
    return value if value is None or type(value) in (str, int, float) else copy.deepcopy(value)


class DeviceBatch:
    """Making one queues all the device's work, and waits for none of it."""

    is_remote = True

    def __init__(self, arguments: Mapping[str, Any], metrics: Sequence[Declared], may_count: bool, late: bool) -> None:
        """It is opened `late` if that is after the caller has gone on."""
        tensors: dict[Hashable, Any] = {}

        def slot(argument: str, value: Any) -> Any:
            if not device.is_remote(value):
                return _snapshot(value) if late else value
            place = _Slot(argument, len(tensors))
            tensors[place] = device.dense(value, argument)
            return place

        self._arguments, self._remote = dict(arguments), [name for name in arguments if has_remote(arguments[name])]
        for name, value in arguments.items():
            if name in self._remote:
                self._arguments[name] = _mapped(value, lambda part, name=name: slot(name, part))  # type: ignore[misc]
            elif late:
                self._arguments[name] = _snapshot(value)
        device.refuse_capture(next(iter(tensors.values())))
        self._reduction: Reduction | None = None
        self.kind: Hashable = None  # batches of one kind can be read as one batch
        if (queued := self._queue(tensors, metrics, may_count)) is not None:
            self._reduction, results = queued
            if late and self._reduction.joins:
                self.kind = self._kind(tensors)
            for name in self._reduction.replaces:
                del tensors[self._arguments.pop(name)]
                self._remote.remove(name)
            tensors |= results
        self.transfer: Any = device.Transfer(tensors)

    def _queue(self, tensors: Mapping[Hashable, Any], metrics: Sequence[Declared], may_count: bool) -> Queued | None:
        truth, pred = self._arguments.get("y_true"), self._arguments.get("y_pred")
        if type(pred) is not _Slot or not tensors[pred].numel() or self._arguments.get("group_sizes") is not None:
            return None
        pred, is_remote = tensors[pred], type(truth) is _Slot
        if is_remote:
            truth = tensors[truth]
        elif "y_true" in self._remote:  # a list of tensors
            return None
        may_count &= len(self._arguments) == 3 and self._arguments["sample_weight"] is None  # and so no keys or times
        queued = class_scores.queue(metrics, truth, pred, is_remote, may_count) if pred.is_floating_point() else None
        if queued is None and is_remote:
            return multilabel.queue(metrics, truth, pred, may_count) or ranking.queue(metrics, truth, pred)
        return queued

    def _kind(self, tensors: Mapping[Hashable, Any]) -> Hashable:
        """None unless every argument is a tensor with an entry for each step along the first axis of y_pred."""
        given = {name: value for name, value in self._arguments.items() if value is not None}
        if not all(type(value) is _Slot for value in given.values()):
            return None
        shapes = [tensors[value].shape for value in given.values()]
        if len({shape[:1] for shape in shapes}) > 1:
            return None
        return *given, *shapes, *(tensors[value].dtype for value in given.values())

    def batch(self, need_loss: frozenset[str], others: Sequence["DeviceBatch"] = ()) -> Batch:
        """With the rows of `others` of the same kind. This waits for the device if they have not arrived."""
        arrays = self.transfer.opened()
        if others:
            many = [arrays, *(other.transfer.opened() for other in others)]
            arrays = {name: _joined([one[name] for one in many], 0 if type(name) is _Slot else 1) for name in arrays}
        arguments = dict(self._arguments)
        for name in self._remote:
            arguments[name] = _mapped(arguments[name], lambda part: arrays[part] if type(part) is _Slot else part)
        batch = Batch(arguments, need_loss)
        if self._reduction is not None:
            self._reduction.finish(batch, arrays, 1 + len(others))
        return batch


def _joined(parts: list[Any], axis: int) -> Any:
    return np.concatenate(parts, axis) if isinstance(parts[0], np.ndarray) else sys.modules["torch"].cat(parts, axis)
