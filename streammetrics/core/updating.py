"""The general path of an update: check the batch, then let it wait or add it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..gpu.reduction import COUNTED
from ..gpu.shipment import Shipment
from ..inputs.batch import Rows
from .batches import Call, batch_of, is_on_device
from .buffer import BatchLane, RowsLane, first_record
from .conflicts import Conflict
from .device_lane import DeviceLane
from .holder import Holder
from .lane import Record
from .shards import tally_large
from .spec import Path, Spec

# The metrics that have been tallied in this process. A first tally is never put off: it loads the kernels, which a read
# during shutdown could not do, and it shows a fault in a user's `_tally` in the call that it belongs to.
_TALLIED: set[Hashable] = set()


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
        rows, state = None, tally_large(spec, batch)
        if state is None and COUNTED in batch.reduced:  # a device has counted the rows, so there are none to keep
            state = spec.tally(spec.prepare(batch))
        elif state is None:
            rows = spec.prepare(batch)
            state = spec.tally(rows) if read else None
        values = read(state) if read else None
        may_open_lane = state is None and batch.arguments is arguments  # it is a plain update, from the host
        if rows is None:
            holder.add(path, [state])
        elif may_open_lane and (record := first_record(spec, path, call, batch, rows, holder.held.lanes)):
            _add_first_of_kind(holder, record, rows)
        else:
            _wait_or_add(holder, RowsLane(spec, path, rows), rows, state)
    except Conflict as conflict:
        raise conflict.of_batch() from None
    return values


def _add_first_of_kind(holder: Holder, record: Record, rows: Sequence[Rows]) -> None:
    """An event waits if it can, since checking it twice costs less than a tally and an addition of its own."""
    lane: BatchLane = record[0]
    opening = [lane, RowsLane(lane.spec, lane.path, rows)]
    work = (rows[0].weight is None, *[leaf.kind for leaf in lane.spec.leaves])
    if not (lane.is_for_events and work in _TALLIED and holder.begin(record, opening)):
        holder.add(lane.path, [lane.spec.tally(rows)], opening)
        _TALLIED.add(work)


def _wait_or_add(holder: Holder, lane: RowsLane, rows: Sequence[Rows], state: Any) -> None:
    """`state` is the tally of the rows, or None."""
    record = lane.record(rows, holder.patience()) if lane.kind in holder.held.lanes else None
    if record is None or not holder.wait(record):
        holder.add(lane.path, [state or lane.spec.tally(rows)], [lane])
