"""Tensors on a device, and their way to the host: one copy for an update, which is waited for only when it is read."""

import math
import sys
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.arrays.column import Array

_PACKED_BYTES = 1 << 20  # beyond this, joining tensors on the device costs more than a transfer for each


def is_remote(value: Any) -> bool:
    return getattr(value, "is_cpu", True) is False and isinstance(value, sys.modules["torch"].Tensor)


def transfer(tensor: Any) -> Any:
    """Return the bytes on the host. This is the one place that waits for a device."""
    return tensor.wait() if isinstance(tensor, _Copy) else tensor.cpu()


def dense(tensor: Any, argument: str) -> Any:
    """Return the same values as a plain strided tensor with no graph, whose memory a kernel may read."""
    torch = sys.modules["torch"]
    tensor = tensor.detach()
    if type(tensor) is not torch.Tensor:
        tensor = _unwrapped(tensor, argument)
    if tensor.is_nested or tensor.is_meta or tensor.is_quantized:
        raise InputError("is a nested, meta or quantized tensor. Give an ordinary one, padded if need be.", argument)
    if tensor.layout is not torch.strided:
        tensor = tensor.to_dense()
    return tensor.bfloat16() if tensor.itemsize == 1 and tensor.is_floating_point() else tensor.resolve_neg()


def _unwrapped(tensor: Any, argument: str) -> Any:
    torch = sys.modules["torch"]
    if hasattr(tensor, "placements"):
        # Gathering is a collective, which hangs unless every rank joins in, and would count each row on every rank.
        if not all(placement.is_replicate() for placement in tensor.placements):
            raise InputError(
                "is a DTensor that is split across ranks. If each rank holds whole rows, pass its .to_local() and "
                "sync the accumulators. Otherwise pass its .full_tensor().",
                argument,
            )
        tensor = tensor.to_local()
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        tensor = tensor.clone()  # the result of a collective becomes plain on first use
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise InputError(f"is a {type(tensor).__name__}, which cannot be read. Give an ordinary tensor.", argument)
    return tensor.as_subclass(torch.Tensor)


def uploaded(array: Array, beside: Any) -> Any:
    """Return a copy of an array on the device of a tensor."""
    tensor = sys.modules["torch"].from_numpy(np.array(array))
    # A copy from memory that is not pinned may wait for the stream.
    return tensor.pin_memory().to(beside.device, non_blocking=True) if beside.is_cuda else tensor.to(beside.device)


def moved(tensor: Any, beside: Any) -> Any:
    return tensor if tensor.device == beside.device else tensor.to(beside.device, non_blocking=beside.is_cuda)


def refuse_capture(tensor: Any) -> None:
    if tensor.is_cuda and sys.modules["torch"].cuda.is_current_stream_capturing():
        raise InputError(
            "update() cannot be part of a CUDA graph, whose replays it would miss. Capture summarize(), and pass "
            "its summary to update() after replay()."
        )


class _Copy:
    """Bytes on their way into pinned memory.

    The copy is queued on the stream that made them, so their device memory can be given back at once, and any thread
    or stream can ask the event.
    """

    def __init__(self, pieces: list[Any]) -> None:
        torch = sys.modules["torch"]
        self.nbytes = sum(map(len, pieces))
        pieces = [torch.cat(pieces)] if len(pieces) > 1 and self.nbytes <= _PACKED_BYTES else pieces
        self._host = torch.empty(self.nbytes, dtype=torch.uint8, device="cpu", pin_memory=True)
        for place, piece in zip(self._host.split([len(piece) for piece in pieces]), pieces, strict=True):
            place.copy_(piece, non_blocking=True)
        self.event = torch.cuda.Event()
        self.event.record(torch.cuda.current_stream(pieces[0].device))

    def wait(self) -> Any:
        self.event.synchronize()
        return self._host


class Transfer:
    """Copies of some tensors as they are now, whatever is written to them later."""

    def __init__(self, tensors: Mapping[Hashable, Any]) -> None:
        torch = sys.modules["torch"]
        ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)  # so that each is aligned
        self._contents = [(name, tensor.dtype, tuple(tensor.shape)) for name, tensor in ordered]
        first = ordered[0][1]
        flat = [moved(tensor, first).contiguous().as_strided((tensor.numel(),), (1,)) for _, tensor in ordered]
        pieces = [piece.view(torch.uint8) for piece in flat]
        self.nbytes: int = sum(map(len, pieces))
        self._bytes = _Copy(pieces) if first.is_cuda else torch.cat(pieces)
        self._opened: dict[Hashable, Any] | None = None

    def has_arrived(self) -> bool:
        """Other devices than CUDA's cannot be asked, and count as done."""
        return self._opened is not None or not isinstance(self._bytes, _Copy) or bool(self._bytes.event.query())

    def opened(self) -> dict[Hashable, Any]:
        """Arrays, or CPU tensors where NumPy lacks the dtype."""
        if self._opened is None:
            tensor = transfer(self._bytes)
            raw, start, opened = tensor.numpy(), 0, {}
            for name, dtype, shape in self._contents:
                stop, known = start + math.prod(shape) * dtype.itemsize, _numpy_type(dtype)
                flat = tensor[start:stop].view(dtype) if known is None else raw[start:stop].view(known)
                opened[name], start = flat.reshape(shape), stop
            self._opened = opened
        return self._opened


@cache
def _numpy_type(dtype: Any) -> np.dtype[Any] | None:
    name = str(dtype).removeprefix("torch.")
    return np.dtype(name) if hasattr(np, name) else None
