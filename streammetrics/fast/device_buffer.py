"""The buffer of non-blocking updates. Nothing is known of such a batch until it arrives, so it may yet be refused."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ..core.batches import loss_readings
from ..gpu.device_batch import DeviceBatch
from ..gpu.reduction import COUNTED
from ..inputs.batch import Batch, Rows
from .buffer import Buffer


class DeviceBuffer(Buffer):
    """In the place of a cost, its records have the number of the update. Then comes the `DeviceBatch`."""

    faults = (Exception,)  # a metric sees these rows for the first time, and might fail on them for ever

    def name_of(self, record: Sequence[Any]) -> str:
        return f"Non-blocking update {record[1]}"

    def states(self, records: Sequence[Any]) -> list[Any]:
        states, prepared = [], []
        for batch in self._batches(records[2 :: self.width]):
            if (state := self.spec.tally_at_once(batch)) is not None:
                states.append(state)
            elif COUNTED in batch.reduced:
                states.append(self.spec.tally(self.spec.prepare(batch)))
            else:
                prepared.append(self.spec.prepare(batch))
        return states + [self.spec.tally(rows) for rows in Rows.joined_batches(prepared)]

    def _batches(self, device_batches: Sequence[DeviceBatch]) -> Iterator[Batch]:
        """As few as can be, since the checks have a fixed cost too."""
        alike: dict[Hashable, list[DeviceBatch]] = {}
        for device_batch in device_batches:
            alike.setdefault(device_batch.kind or id(device_batch), []).append(device_batch)
        for first, *others in alike.values():
            yield first.batch(loss_readings(self.spec), others)
