"""A buffer is a kind of batch, of which many can wait and be added together. Law 1 makes the delay invisible."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

from ..core.conflicts import Conflict
from ..core.spec import Path, Spec

BYTES_PER_ROW = 32  # a waiting batch costs its rows, or its bytes over this, whichever is more

Record = tuple[Any, ...]  # one waiting batch: its buffer, its cost, then whatever the buffer keeps


class Buffer(ABC):
    width = 3  # of a record
    takes_calls = False  # whether it is worth asking it to `take` one
    faults: tuple[type[Exception], ...] = (ValueError, Conflict)  # the errors that a batch is to blame for

    def __init__(self, spec: Spec, path: Path, *traits: Hashable) -> None:
        self.spec, self.path = spec, path
        self.kind: Hashable = (type(self), path, *traits)

    @abstractmethod
    def states(self, records: Sequence[Any]) -> list[Any]:
        """Return states that add up to the batches whose records lie end to end."""

    def take(self, path: Path, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> Record | None:
        """Return the record of a member's `update`, if that is of the buffer's kind and cannot be refused."""
        return None

    def name_of(self, record: Sequence[Any]) -> str:
        return "An earlier batch"


class Buffers(list[Buffer]):
    """None or several, which are asked in turn."""

    def take(self, path: Path, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> Record | None:
        for buffer in self:
            if record := buffer.take(path, y_true, y_pred, sample_weight, more):
                return record
        return None


def by_buffer(records: list[Any]) -> list[list[Any]]:
    """Records that lie end to end, sorted by the kind of their buffer."""
    if records and records[:: records[0].width].count(records[0]) * records[0].width == len(records):
        return [records]
    found: dict[Hashable, list[Any]] = {}
    at = 0
    while at < len(records):
        buffer = records[at]
        found.setdefault(buffer.kind, []).extend(records[at : at + buffer.width])
        at += buffer.width
    return [*found.values()]
