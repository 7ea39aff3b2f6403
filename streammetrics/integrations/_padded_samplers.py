"""Leaving out the example that a `DistributedSampler` repeats at the end of a rank's share, to even out the ranks."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import InputError, require
from ._training import is_scalar, samplers_of, sliced

data = require("torch.utils.data", "lightning")
_WRAPPER = require("lightning.fabric.utilities.distributed", "lightning").DistributedSamplerWrapper
_REPEATS = "DistributedSampler repeats examples to even out the ranks, and the metrics cannot tell which"
_USE_EVAL_SAMPLER = "Give the DataLoader sampler=streammetrics.integrations.torch.EvalSampler(dataset)"


class PaddedLoader:
    """A data loader whose sampler repeats examples. The sampler deals them out in turn, so repeats come last."""

    def __init__(self, loader: Any, sampler: Any) -> None:
        batches: Any = getattr(loader, "batch_sampler", None)
        is_plain = (
            isinstance(batches, data.BatchSampler)
            and type(batches).__iter__ is data.BatchSampler.__iter__
            and batches.sampler is sampler
            and type(sampler).__iter__ in (data.DistributedSampler.__iter__, _WRAPPER.__iter__)
            and getattr(loader, "in_order", True)
        )
        if not is_plain:
            raise InputError(
                f"{_REPEATS}, since this loader has an order of its own. {_USE_EVAL_SAMPLER}. "
                "Inside a batch sampler, it also needs Trainer(use_distributed_sampler=False)."
            )
        self._batch_size, self._examples = batches.batch_size, len(sampler)
        self._own_examples = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))

    def without_repeats(self, arguments: dict[str, Any], batch_idx: int) -> dict[str, Any]:
        """Return the arguments of `update` for a batch's own examples. There are none if it holds only a repeat."""
        done = batch_idx * self._batch_size
        size, own = (min(self._batch_size, total - done) for total in (self._examples, self._own_examples))
        # Every batch is checked, so that all ranks refuse the first, and not one rank the last.
        for name, value in arguments.items():
            if size > 1 and (name == "group_sizes" or not _has_length(value, size)):
                raise InputError(
                    f"{_REPEATS}, since the first axis of {name} is not the batch's {size} examples. "
                    f"Return it so, without flattening. Or else: {_USE_EVAL_SAMPLER}."
                )
        if own == size:
            return arguments
        return {name: sliced(value, 0, own) for name, value in arguments.items()} if own > 0 else {}


def padded_loaders(source: Any) -> list[PaddedLoader | None]:
    """Return an entry for each of a stage's data loaders, in Lightning's order. It is None if nothing is repeated."""
    found = [(loader, next(filter(_pads, samplers_of(loader)), None)) for loader in _flattened(source)]
    return [None if sampler is None else PaddedLoader(loader, sampler) for loader, sampler in found]


def _flattened(source: Any) -> Iterator[Any]:
    if isinstance(source, Mapping | list | tuple):
        for part in source.values() if isinstance(source, Mapping) else source:
            yield from _flattened(part)
    else:
        yield source


def _pads(sampler: Any) -> bool:
    """An `EvalSampler` has no `total_size`."""
    return isinstance(sampler, data.DistributedSampler) and getattr(sampler, "total_size", 0) > len(sampler.dataset)


def _has_length(value: Any, size: int) -> bool:
    """Whether each column of an argument has so many entries, or is one value for all rows."""
    if isinstance(value, Mapping | tuple):
        return all(_has_length(part, size) for part in (value.values() if isinstance(value, Mapping) else value))
    return is_scalar(value) or len(value) == size
