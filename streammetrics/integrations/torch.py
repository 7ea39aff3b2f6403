"""PyTorch's distributed training: merging over ranks, checkpoints, and a sampler that repeats no row."""

from collections.abc import Iterator, Mapping, Sized
from functools import partial
from typing import Any

from ..compose.templates import checked_template
from ..core import state_dicts
from ..core.accumulator import Accumulator
from ..errors import InputError, require
from ..inputs.settings import check_int
from ..internal import state_of
from ._ranks import A, merged_over_ranks

__all__ = ["Checkpoint", "EvalSampler", "sync"]

torch = require("torch", "torch")
dist = torch.distributed
DistributedSampler: Any = torch.utils.data.DistributedSampler


def sync(acc: A, group: Any = None) -> A:
    """Return a new accumulator with the rows of every rank of `group`, which must all call this.

    `acc` stays as it is. With no process group, the result is a copy. If some rank has a refused batch
    that `non_blocking=True` has not reported yet, every rank raises its `InputError`.
    """
    checked_template(acc)
    if not _in_process_group():
        return acc.copy()
    if dist.get_rank(group) < 0:
        raise InputError(f"does not include rank {dist.get_rank()}. Call sync() on its members only.", "group")
    total = merged_over_ranks(acc, partial(_all_gather, group=group))
    state_dicts.note_synced(total, state_of(total))
    return total


class Checkpoint:
    """Stands for `acc` in a checkpoint, so that each row counts once with any number of ranks before and after.

    Every rank of `group` must call its methods. `torch.distributed.checkpoint` does so.
    """

    def __init__(self, acc: Accumulator, group: Any = None) -> None:
        self._acc, self._group = checked_template(acc), group

    def state_dict(self) -> dict[str, bytes]:
        """Return the rows of all ranks, in the same bytes on each. `acc` stays as it is."""
        return sync(self._acc, self._group).state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Give the saved rows to the first rank's `acc`, and empty the others'. This does not communicate."""
        state_dicts.refuse_one_ranks_rows(state_dict)
        self._acc.load_state_dict(state_dict, strict=False)  # on every rank, so that all refuse other settings
        if _in_process_group() and dist.get_rank(self._group) != 0:
            self._acc.reset()


def _in_process_group() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def _all_gather(array: Any, group: Any) -> Any:
    # gloo writes from a thread of its own, which may not touch tensors made in inference mode.
    with torch.inference_mode(False):
        mine = torch.from_numpy(array).to(_device(group))
        everyone = mine.new_empty((dist.get_world_size(group), len(mine)))
        dist.all_gather(list(everyone), mine, group)
        return everyone.cpu().numpy()


def _device(group: Any) -> Any:
    """Return the CPU if the backend serves it. NCCL does not, and needs this rank's own GPU."""
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    return "cpu" if "cpu" in kinds else (group or dist.group.WORLD).bound_device_id or kinds[0]


class EvalSampler(DistributedSampler):  # type: ignore[misc]
    """Gives each row of `dataset` to exactly one rank, in order. Ranks may differ by a row, or have none.

    `num_replicas` and `rank` default to those of the process group at the time of use, or to a single rank.
    It is a `DistributedSampler` only so that Lightning does not replace it with one.

    >>> [list(EvalSampler("abcde", 4, rank)) for rank in range(4)]
    [[0, 4], [1], [2], [3]]
    """

    shuffle = drop_last = False
    seed = epoch = 0

    def __init__(self, dataset: Sized, num_replicas: int | None = None, rank: int | None = None) -> None:
        if (num_replicas is None) != (rank is None):
            raise InputError("Give both num_replicas and rank, or neither.")
        self.dataset = dataset
        self._num_replicas = None if num_replicas is None else check_int("num_replicas", num_replicas, 1)
        self._rank = None if rank is None else check_int("rank", rank, 0, self.num_replicas - 1)

    @property
    def num_replicas(self) -> int:
        return self._num_replicas or (dist.get_world_size() if _in_process_group() else 1)

    @property
    def rank(self) -> int:
        return self._rank if self._rank is not None else dist.get_rank() if _in_process_group() else 0

    def _rows(self) -> range:
        return range(self.rank, len(self.dataset), self.num_replicas)

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows())

    def __len__(self) -> int:
        return len(self._rows())
