"""From the arguments of one call to the `Batch` that a spec prepares."""

import sys
from typing import Any, NamedTuple

from ..gpu import device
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
        return named_arguments(spec.description["type"].rpartition(".")[2], spec.arguments, *self)


def loss_readings(spec: Spec) -> frozenset[str]:
    return frozenset(leaf.reading.key for leaf in spec.leaves if leaf.reads_loss)


def batch_of(spec: Spec, arguments: dict[str, Any]) -> Batch:
    batch = Batch(arguments, loss_readings(spec))
    if "torch" in sys.modules and device.remote_arguments(arguments):
        device.bring_to_host(batch, [(leaf.reading, leaf.needs) for leaf in spec.leaves if "y_pred" in leaf.roles])
    return batch
