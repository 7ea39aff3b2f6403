"""From the arguments of one call to the `Batch` that a spec prepares."""

import sys
from typing import Any, NamedTuple

from ..gpu.device_batch import DeviceBatch, has_remote
from ..inputs.arguments import named_arguments
from ..inputs.batch import Batch
from .spec import Spec


class Call(NamedTuple):
    """The arguments of `update`, as they were given."""

    y_true: Any
    y_pred: Any
    sample_weight: Any
    more: dict[str, Any]

    def named(self, spec: Spec) -> dict[str, Any]:
        owner = spec.description["type"].rpartition(".")[2]
        return named_arguments(owner, spec.arguments, spec.leaves, *self)


def loss_readings(spec: Spec) -> frozenset[str]:
    return frozenset(leaf.reading.key for leaf in spec.leaves if leaf.reads_loss)


def is_on_device(arguments: dict[str, Any]) -> bool:
    return "torch" in sys.modules and any(map(has_remote, arguments.values()))


def batch_of(spec: Spec, arguments: dict[str, Any], *, may_count: bool = False) -> Batch:
    """If a device `may_count` the rows, what is prepared of the batch is good only for a tally of its own."""
    if is_on_device(arguments):
        return DeviceBatch(arguments, spec.leaves, may_count, late=False).batch(loss_readings(spec))
    return Batch(arguments, loss_readings(spec))
