"""The general path of an update: check the batch, then let it wait or add it."""

from collections.abc import Callable, Sequence
from typing import Any

from ..gpu.reduction import COUNTED
from ..gpu.shipment import Shipment
from ..inputs.batch import Batch, Rows
from .batches import Call, batch_of, is_on_device
from .buffer import RowsLane, first_record
from .conflicts import Conflict
from .device_lane import DeviceLane
from .holder import Holder
from .shards import tally_large
from .spec import Path, Spec


def check_and_add(
    holder: Holder,
    path: Path,
    spec: Spec,
    call: Call,
    *,
    non_blocking: bool = False,
    read: Callable[[Any], Any] | None = None,
) -> Any:
    """Gives `read` of the batch's own state. If that raises, nothing is added."""
    arguments = call.named(spec)
    if non_blocking and is_on_device(arguments):
        return holder.send(DeviceLane(spec, path), Shipment(arguments, spec.leaves, may_count=True, late=True))
    batch = batch_of(spec, arguments, may_count=True)
    try:
        state = tally_large(spec, batch)
        rows = spec.prepare(batch) if state is None else []
        can_wait = state is None and COUNTED not in batch.reduced  # a device that has counted the rows sends none
        if state is None and (read or not can_wait):
            state = spec.tally(rows)
        values = read(state) if read else None
        holder.warn(batch.suspicions)
        if not can_wait:
            holder.add(path, [state])
        elif read or batch.arguments is not arguments or not _opens_lane(holder, path, spec, call, batch, rows):
            _wait_or_add(holder, RowsLane(spec, path, rows), rows, state)
    except Conflict as conflict:
        raise conflict.of_batch() from None
    return values


def _opens_lane(holder: Holder, path: Path, spec: Spec, call: Call, batch: Batch, rows: Sequence[Rows]) -> bool:
    """Whether the batch is the first of a kind that can wait unchecked. If so, it is added."""
    if (record := first_record(spec, path, call, batch, rows, holder.held.lanes)) is None:
        return False
    lanes = [record[0], RowsLane(spec, path, rows)]
    # Checking an event twice costs less than a tally and an addition of its own.
    if not (record[0].is_for_events and holder.begin(record, lanes)):
        holder.add(path, [spec.tally(rows)], lanes)
    return True


def _wait_or_add(holder: Holder, lane: RowsLane, rows: Sequence[Rows], state: Any) -> None:
    """`state` is the tally of the rows, or None."""
    record = lane.record(rows, holder.patience()) if lane.kind in holder.held.lanes else None
    if record is None or not holder.wait(record):
        holder.add(lane.path, [state or lane.spec.tally(rows)], [lane])
