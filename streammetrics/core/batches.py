"""From the arguments of one call to the `Batch` that a spec prepares."""

import sys
from typing import Any, NamedTuple

from ..gpu.device_batch import DeviceBatch, has_remote
from ..gpu.jax_arrays import is_worth_a_summary
from ..gpu.summary import Summarized, is_summary, summarized, unpacked
from ..gpu.summary_batch import SummaryBatch
from ..inputs.arguments import ABSENT, named_arguments
from ..inputs.batch import Batch
from .spec import Spec


class Call(NamedTuple):
    """The arguments of `update`, as they were given."""

    y_true: Any
    y_pred: Any
    sample_weight: Any
    more: dict[str, Any]

    def named(self, spec: Spec) -> dict[str, Any]:
        if is_summary(self.y_true):
            return self._named_in_summary(spec)
        owner = spec.description["type"].rpartition(".")[2]
        return named_arguments(owner, spec.arguments, spec.leaves, *self)

    def _named_in_summary(self, spec: Spec) -> Summarized:
        held = unpacked(self.y_true, spec.leaves)
        given = {"y_pred": self.y_pred, "sample_weight": self.sample_weight, **self.more}
        given = {name: value for name, value in given.items() if value is not ABSENT}
        given = {name: value for name, value in given.items() if value is not None or name in self.more}
        if twice := given.keys() & held.keys():
            raise TypeError(f"update() got {min(twice)}=, which the summary holds already. Give it to one of the two.")
        more = {**held, **given}
        first = more.pop("y_true", ABSENT), more.pop("y_pred", ABSENT), more.pop("sample_weight", None)
        return held.renamed(Call(*first, more).named(spec))


def loss_readings(spec: Spec) -> frozenset[str]:
    return frozenset(leaf.reading.key for leaf in spec.leaves if leaf.reads_loss)


def sent(spec: Spec, arguments: dict[str, Any], *, may_count: bool, late: bool) -> DeviceBatch | None:
    """Start a batch on its way from a device. Return None for plain arguments on the host."""
    if type(arguments) is Summarized:
        return SummaryBatch(arguments, spec.leaves, late)
    if "torch" in sys.modules and any(map(has_remote, arguments.values())):
        return DeviceBatch(arguments, spec.leaves, may_count, late)
    if "jax" in sys.modules and is_worth_a_summary(arguments, spec.leaves):
        return SummaryBatch(summarized(arguments, spec.leaves), spec.leaves, late)
    return None


def batch_of(spec: Spec, arguments: dict[str, Any]) -> Batch:
    arriving = sent(spec, arguments, may_count=False, late=False)
    return Batch(arguments, loss_readings(spec)) if arriving is None else arriving.batch(loss_readings(spec))
