"""A summary, or a stack of them, on its way to the host, where it is read as one batch."""

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..inputs.arrays.column import Array
from ..inputs.arrays.convert import to_column
from ..inputs.batch import Batch
from ..inputs.classes.layout import Shape
from . import device, jax_arrays
from .class_scores import plan_for
from .device_batch import DeviceBatch
from .reduction import Declared, placeholder
from .summary import FOR_ROWS, Summarized, SummaryHeader, mapped


class _Slot:
    """Stands for an array that is on its way."""


class _Arrivals:
    """Copies of the arrays in nested arguments, whichever library and device they are of."""

    def __init__(self, nested: Any, late: bool) -> None:
        tensors: dict[Hashable, Any] = {}
        self._downloads: dict[Hashable, jax_arrays.Download] = {}
        slots: dict[int, _Slot] = {}  # a result that also stands in for an argument crosses once

        def start(value: Any) -> Any:
            if type(value) is list and value and device.is_remote(value[0]):
                return [*map(start, value)]
            if id(value) in slots:
                return slots[id(value)]
            if device.is_remote(value):
                device.refuse_capture(value)
                tensors[slots.setdefault(id(value), _Slot())] = device.dense(value, "The summary")
            elif jax_arrays.is_array(value):
                self._downloads[slots.setdefault(id(value), _Slot())] = jax_arrays.Download(value, late)
            else:
                value = to_column(value, "The summary").values if hasattr(value, "detach") else value
                return copy.deepcopy(value) if late else value
            return slots[id(value)]

        self._nested, self._opened = mapped(nested, start), None
        self._transfer = device.Transfer(tensors) if tensors else None
        self.parts: list[Any] = [*self._downloads.values(), *filter(None, [self._transfer])]
        self.nbytes: int = sum([part.nbytes for part in self.parts])

    def has_arrived(self) -> bool:
        return all(part.has_arrived() for part in self.parts)

    def opened(self) -> Any:
        if self._opened is None:
            arrays = {slot: download.opened() for slot, download in self._downloads.items()}
            for slot, array in self._transfer.opened().items() if self._transfer else ():
                arrays[slot] = array if isinstance(array, np.ndarray) else to_column(array, "The summary").values

            def filled(value: Any) -> Any:
                if type(value) is list and value and type(value[0]) is _Slot:
                    return [*map(filled, value)]
                return arrays[value] if type(value) is _Slot else value

            self._opened = mapped(self._nested, filled)
        return self._opened


class _Joining(NamedTuple):
    """How the arrays of a stack become those of one batch, and which of its rows this process adds."""

    stack: Shape
    rows: int | None  # along the first axis of one batch. None if a batch is one row
    by_batch: bool  # whether a batch stays whole, and so goes to one process
    held: Array | None = None
    own: Array | None = None

    def joined(self, value: Any) -> Any:
        """A scalar stands for all rows. A value of any shape that does not fit is left for the checks to refuse."""
        array = np.array(value, object) if type(value) is list else value
        if not getattr(array, "shape", ()):
            return value
        array, batches, axes = np.asanyarray(array), math.prod(self.stack), len(self.stack)
        if array.shape[:axes] != self.stack:
            return value
        array = array.reshape(batches, *array.shape[axes:])
        if self.by_batch and self.own is not None:
            array = array[self.own]
        if self.rows is None:
            return array
        if array.shape[1:2] in ((), (1,)):
            array = array.reshape(len(array), 1, *array.shape[2:]).repeat(self.rows, 1)
        array = array.reshape(len(array) * array.shape[1], *array.shape[2:])
        if self.by_batch or self.own is None or self.held is None:
            return array
        # A column from the host may have an entry for every row, or for those of this process's shards.
        own = next((mask for mask in (self.own, self.own[self.held]) if len(mask) == len(array)), None)
        return array if own is None else array[own]


class SummaryBatch(DeviceBatch):
    """Making one starts the copies to the host, and waits for none of them."""

    def __init__(self, summary: Summarized, metrics: Sequence[Declared], late: bool) -> None:
        self._header, self._metrics = summary.header, metrics
        self.kind = None  # each is checked by itself
        # The truth's stand-in for one-hot rows is that of the scores.
        self._is_one_hot = bool(summary.header.classes) and summary["y_true"] is summary["y_pred"]
        nested = {"given": dict(summary), "reduced": dict(summary.reduced)}
        spanning = _spanning(nested)
        self._joining = self._joining_for(summary, bool(spanning))
        if spanning and self._joining is not None:
            stack, rows, by_batch, *_ = self._joining
            leading = stack if by_batch or rows is None else (*stack, rows)
            held, own, is_complete = jax_arrays.own_rows(spanning, leading)
            if not is_complete:  # some row is split between processes, as a sharded sequence is
                nested = mapped(nested, jax_arrays.replicated)
                held, own, _ = jax_arrays.own_rows(_spanning(nested), leading)
            self._joining = self._joining._replace(held=held, own=own)
        self.transfer = _Arrivals(nested, late)
        self.is_remote = bool(self.transfer.parts)

    def _joining_for(self, summary: Summarized, spans_processes: bool) -> _Joining | None:
        """None for one summary, all of whose rows are this process's."""
        header = self._header
        shape = tuple(getattr(summary[header.lead], "shape", ()))
        if header.ndim is None and spans_processes:
            raise InputError("must be an array of numbers, since other arguments span processes.", header.lead)
        if len(shape) < (header.ndim or 0):
            raise InputError("This summary has fewer axes than it was made with. Pass it as summarize() gave it.")
        stack = shape[: len(shape) - header.ndim] if header.ndim is not None else ()
        if not stack and not spans_processes:
            return None
        if summary.get("group_sizes") is not None:
            return _Joining(stack, np.shape(summary["group_sizes"])[-1], True)
        shape = shape[len(stack) :]
        is_one_row = len(shape) == self._is_one_hot or (len(shape) == 1 and self._is_one_row(summary, len(stack)))
        axes = len(getattr(summary.get("y_pred"), "shape", ())) - len(stack)
        for axis in {metric.reading.class_axis for metric in self._metrics} if not header.classes and axes > 0 else ():
            if (axis % (axes + 1) != axis % axes + 1) if is_one_row else (axes > 1 and axis % axes == 0):
                problem = "but to join a stack or the shards of processes, rows must come first. Move the classes last."
                raise InputError(f"is {axis}, {problem}", "class_axis")
        return _Joining(stack, None if is_one_row else shape[0], is_one_row)

    def _is_one_row(self, summary: Summarized, stacked_axes: int) -> bool:
        """A vector may be many rows, or one, such as a query or a sentence. Its reader knows, so it is asked."""
        metric = next((one for one in self._metrics if self._header.lead in one.roles), self._metrics[0])
        arguments = {
            name: np.zeros(value.shape[stacked_axes:], np.float32)
            for name, value in summary.items()
            if hasattr(value, "shape") and name not in FOR_ROWS
        }
        _put_placeholders(arguments, self._header, self._is_one_hot)
        batch = Batch(arguments | {"sample_weight": None})
        with suppress(InputError):
            metric.prepare(batch)
        return not batch.row_shapes or () in batch.row_shapes

    def batch(self, need_loss: frozenset[str], others: Sequence[Any] = ()) -> Batch:
        """This waits for the device if the arrays have not arrived."""
        nested, joining = self.transfer.opened(), self._joining
        if joining is not None and joining.own is not None and not joining.own.any():
            return Batch({name: value if value is None else np.zeros(0) for name, value in nested["given"].items()})
        if joining is not None and (joining.stack or not joining.by_batch):
            nested = mapped(nested, joining.joined)
        batch = Batch(dict(nested["given"]), need_loss)
        _put_placeholders(batch.arguments, self._header, self._is_one_hot)
        if nested["reduced"] and (rows := (order := nested["reduced"]["y_pred/0/order"])[..., 0].size):
            plan = plan_for(self._metrics, batch.arguments["y_true"].shape, batch.arguments["y_pred"].shape)
            if plan is None or math.prod(plan.layout.rows) != rows or order.dtype != np.int32:
                raise InputError("The shapes or dtypes of this summary were changed. Pass it as summarize() gave it.")
            batches = math.prod(joining.stack) if joining is not None and joining.own is None else 1
            plan.hand_over(batch, _by_result(nested["reduced"]), rows, batches)
        return batch


def _spanning(nested: Any) -> list[Any]:
    values: list[Any] = []
    mapped(nested, values.append)
    return [*filter(jax_arrays.spans_processes, values)]


def _put_placeholders(arguments: dict[str, Any], header: SummaryHeader, is_one_hot: bool) -> None:
    """Replace the results that stand in for scores with something of the scores' own shape."""
    if header.classes:
        shape = [*arguments["y_pred"].shape[:-1]]
        shape.insert(header.class_axis % (len(shape) + 1), header.classes)
        arguments |= dict.fromkeys(("y_true", "y_pred") if is_one_hot else ("y_pred",), placeholder(tuple(shape)))


def _by_result(reduced: Mapping[str, Array]) -> dict[Hashable, Array]:
    """Return the results with a column for each row, under the keys that a device gives them."""
    results: dict[Hashable, Array] = {}
    for key, found in reduced.items():
        argument, at, name = key.split("/")
        results[argument, int(at), name] = np.ascontiguousarray(found.reshape(-1, found.shape[-1]).T)
    return results
