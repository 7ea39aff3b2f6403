"""What `state_dict()` holds, and which rank of a distributed job may load it.

A job usually keeps one rank's copy of a checkpoint, and loads it on every rank. That suits weights, but it would lose
the other ranks' rows and repeat these. So among several ranks, the saved bytes start with a line that says whose
rows they hold. It is no key of its own, since a distributed checkpoint refuses to load unless it has every key.
"""

import re
import sys
import weakref
from collections.abc import Mapping
from typing import Any

from ..errors import FormatError, InputError

_KEY = "streammetrics"
_OWNER = re.compile(rb"all ranks\n|rank (\d+) of (\d+)\n")
_CHECKPOINT = "streammetrics.integrations.torch.Checkpoint(accumulator)"

_synced: dict[int, Any] = {}  # states, by their id


def note_synced(total: object, state: Any) -> None:
    """Remember, while `total` lives, that its state holds the rows of all ranks. An update makes another state."""
    _synced[id(state)] = state
    weakref.finalize(total, _synced.pop, id(state), None)


def to_state_dict(data: bytes, state: Any) -> dict[str, bytes]:
    """Return the state dict for `data`, which are the bytes of `state`."""
    rank, ranks = _this_rank()
    owner = b"" if ranks == 1 else b"all ranks\n" if id(state) in _synced else b"rank %d of %d\n" % (rank, ranks)
    return {_KEY: owner + data}


def saved_bytes(state_dict: Any, strict: bool) -> Any:
    """Return the bytes in a state dict. If `strict`, refuse those that would make this job lose or repeat rows."""
    if (owner := _owner(state_dict)) is None:
        return state_dict[_KEY]
    rank, ranks = _this_rank()
    if strict and owner[1] is None and rank > 0:
        raise InputError(
            f"This state holds the rows of all ranks, so sync() would count them again for rank {rank}. Load it with "
            f"{_CHECKPOINT}, which gives them to one rank. To take them here all the same, pass strict=False."
        )
    if strict and owner[1] is not None and (int(owner[1]), int(owner[2])) != (rank, ranks):
        raise _one_ranks_rows(owner)
    return state_dict[_KEY][owner.end() :]


def refuse_one_ranks_rows(state_dict: Any) -> None:
    """Refuse a state dict that holds the rows of just one of several ranks."""
    if (owner := _owner(state_dict)) is not None and owner[1] is not None:
        raise _one_ranks_rows(owner)


def _one_ranks_rows(owner: re.Match[bytes]) -> InputError:
    return InputError(
        f"This state holds only the rows of {owner[0].decode().strip()}. Save and load through {_CHECKPOINT}, which "
        "keeps those of every rank. To take just these rows, call accumulator.load_state_dict(..., strict=False)."
    )


def _owner(state_dict: Any) -> re.Match[bytes] | None:
    """Return the line that says whose rows are saved. What a lone process or an older release saved has none."""
    if not isinstance(state_dict, Mapping) or _KEY not in state_dict:
        raise FormatError(f"This is not what state_dict() returns: it has no key {_KEY!r}.")
    return _OWNER.match(state_dict[_KEY]) if isinstance(state_dict[_KEY], bytes) else None


def _this_rank() -> tuple[int, int]:
    """Return this process's rank in torch's default group, and the number of ranks."""
    dist = sys.modules.get("torch.distributed")
    if dist is None or not (dist.is_available() and dist.is_initialized()):
        return 0, 1
    return dist.get_rank(), dist.get_world_size()
