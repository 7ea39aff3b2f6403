"""JAX arrays on their way to the host, and which rows of an array that spans processes belong to this one."""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.arrays.column import Array
from ..inputs.classes.layout import Shape
from .reduction import Declared

# Shorter rows on CPU devices are quicker to copy than to reduce. The number of rows has no say, since the two ways
# round differently and any batching must give the same bits.
_MANY_CLASSES = 256


def is_array(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, getattr(sys.modules["jax"], "Array", ()))


def is_traced(value: Any) -> bool:
    return isinstance(value, sys.modules["jax"].core.Tracer)


def refuse_tracer(array: Any) -> None:
    if is_traced(array):
        raise InputError(
            "update() cannot be part of a function that JAX traces. Return summarize(...) from that function, and pass "
            "the summary to update() outside it."
        )


def is_worth_a_summary(arguments: Mapping[str, Any], metrics: Sequence[Declared]) -> bool:
    """Whether some argument is a JAX array that the host's own path cannot read in place."""
    for name, value in arguments.items():
        for part in value.values() if type(value) is dict else value if type(value) is tuple else (value,):
            if not is_array(part):
                continue
            refuse_tracer(part)
            if not part.is_fully_addressable or next(iter(part.devices())).platform != "cpu":
                return True
            is_split = name == "y_pred" and not part.is_fully_replicated
            if is_split and any(part.shape[one.reading.class_axis % part.ndim] >= _MANY_CLASSES for one in metrics):
                return True
    return False


class Download:
    """The shards of an array that this process holds, on their way to the host."""

    def __init__(self, array: Any, late: bool) -> None:
        """It is opened `late` if that is after the caller has gone on, and may have donated the array."""
        refuse_tracer(array)
        self.shape, self.dtype = array.shape, array.dtype
        distinct = {str(shard.index): shard for shard in array.addressable_shards}.values()
        copy = sys.modules["jax"].device_put
        self._shards = [(one.index, copy(one.data, may_alias=False) if late else one.data) for one in distinct]
        self.nbytes = sum([data.nbytes for _, data in self._shards])
        for _, data in self._shards:
            data.copy_to_host_async()

    def has_arrived(self) -> bool:
        return all(data.is_ready() for _, data in self._shards)

    def opened(self) -> Array:
        """Return the whole array, with zeros in what only other processes hold."""
        if len(self._shards) == 1 and self._shards[0][1].shape == self.shape:
            return np.asarray(self._shards[0][1])
        whole = np.zeros(self.shape, self.dtype)
        for index, data in self._shards:
            whole[index] = data
        return whole


def spans_processes(value: Any) -> bool:
    return is_array(value) and not is_traced(value) and not value.is_fully_addressable


def replicated(value: Any) -> Any:
    """Return an array that spans processes as one that each holds whole. All of them must call this."""
    if not spans_processes(value):
        return value
    jax, mesh = sys.modules["jax"], value.sharding.mesh
    return jax.jit(_same, out_shardings=jax.NamedSharding(mesh, jax.sharding.PartitionSpec()))(value)


def _same(array: Any) -> Any:
    return array


def own_rows(arrays: Sequence[Any], leading: Shape) -> tuple[Array, Array, bool]:
    """Return flat masks of the rows that this process holds and that it adds, and whether every row has a process.

    The `leading` axes are those of the rows. A row goes to the first process that holds all of it, in every array.
    """
    return _own_rows(tuple([(array.sharding, array.shape) for array in arrays]), leading)


@lru_cache(32)
def _own_rows(layouts: tuple[tuple[Any, Shape], ...], leading: Shape) -> tuple[Array, Array, bool]:
    taken, own = np.zeros(leading, bool), (np.zeros(math.prod(leading), bool),) * 2
    for process in sorted({device.process_index for sharding, _ in layouts for device in sharding.device_set}):
        held = np.ones(leading, bool)
        for sharding, shape in layouts:
            held &= _held_whole(sharding, shape, leading, process)
        if process == sys.modules["jax"].process_index():
            own = held.ravel(), (held & ~taken).ravel()
        taken |= held
    return own[0], own[1], bool(taken.all())


def _held_whole(sharding: Any, shape: Shape, leading: Shape, process: int) -> Array:
    axes = 0
    while axes < min(len(shape), len(leading)) and shape[axes] == leading[axes]:
        axes += 1
    places = sharding.devices_indices_map(shape).items()
    entries, each = np.zeros(shape[:axes], np.int64), math.prod(sharding.shard_shape(shape)[axes:])
    for index in {str(index): index for device, index in places if device.process_index == process}.values():
        entries[index[:axes]] += each
    return np.reshape(entries == math.prod(shape[axes:]), shape[:axes] + (1,) * (len(leading) - axes))
