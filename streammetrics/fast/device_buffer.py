"""The buffer of non-blocking updates. Nothing is known of such a batch until it arrives, so it may yet be refused."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from ..core.batches import loss_readings
from ..core.spec import Path, Spec
from ..gpu.device_batch import DeviceBatch
from ..gpu.reduction import COUNTED
from ..inputs.batch import Batch, Doubt, Rows
from .buffer import Buffer


class DeviceBuffer(Buffer):
    """In the place of a cost, its records have the number of the update. Then comes the batch on its way."""

    faults = (Exception,)  # a metric sees these rows for the first time, and might fail on them for ever

    def __init__(self, spec: Spec, path: Path, settle: Callable[[Sequence[Doubt], list[Any]], None]) -> None:
        """`settle` raises a doubt's error, unless the accumulator or the given states of earlier batches settle it."""
        super().__init__(spec, path)
        self._settle = settle

    def name_of(self, record: Sequence[Any]) -> str:
        return f"Non-blocking update {record[1]}"

    def states(self, records: Sequence[Any]) -> list[Any]:
        states, prepared = list[Any](), list[list[Rows]]()
        for batch in self._batches(records[2 :: self.width]):
            if (state := self.spec.tally_at_once(batch)) is not None:
                states.append(state)
            elif COUNTED in batch.reduced:
                states.append(self.spec.tally(self.spec.prepare(batch)))
            else:
                rows = self.spec.prepare(batch)
                if batch.doubts:
                    states, prepared = states + self._tallies(prepared), []
                    self._settle(batch.doubts, states)
                prepared.append(rows)
        return states + self._tallies(prepared)

    def _tallies(self, prepared: Sequence[Sequence[Rows]]) -> list[Any]:
        return [self.spec.tally(rows) for rows in Rows.joined_batches(prepared)]

    def _batches(self, device_batches: Sequence[DeviceBatch]) -> Iterator[Batch]:
        """As few as can be, since the checks have a fixed cost too."""
        alike: dict[Hashable, list[DeviceBatch]] = {}
        for device_batch in device_batches:
            alike.setdefault(device_batch.kind or id(device_batch), []).append(device_batch)
        for first, *others in alike.values():
            yield first.batch(loss_readings(self.spec), others)
