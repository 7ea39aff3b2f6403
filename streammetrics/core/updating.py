"""The general path of an update: check the batch, then let it wait or add it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..errors import InputError
from ..fast.batch_buffers import RowsBuffer, first_record
from ..fast.device_buffer import DeviceBuffer
from ..fast.shards import tally_large
from ..gpu.reduction import COUNTED
from ..inputs.batch import Batch, Doubt, Rows
from .batches import Call, loss_readings, sent
from .column_order import positional_headers
from .conflicts import Conflict
from .runs import Runs
from .shared_state import SharedState, most_cost
from .spec import Path, Spec


def check_and_add(
    shared: SharedState,
    path: Path,
    spec: Spec,
    call: Call,
    *,
    non_blocking: bool = False,
    read: Callable[[Any], Any] | None = None,
) -> Any:
    """Check a batch and add it. Returns `read` of the batch's own state, and if that raises, nothing is added."""
    arguments = call.named(spec)
    arriving = sent(spec, arguments, may_count=True, late=non_blocking)
    if non_blocking and arriving is not None and arriving.is_remote:
        return shared.send(DeviceBuffer(spec, path, partial(_settle_late, shared, spec)), arriving)
    batch = Batch(arguments, loss_readings(spec)) if arriving is None else arriving.batch(loss_readings(spec))
    try:
        rows, headers, state = None, {}, tally_large(spec, batch)
        if state is None and COUNTED in batch.reduced:  # a device has counted the rows, so there are none to keep
            state = spec.tally(spec.prepare(batch))
        elif state is None:
            rows = spec.prepare(batch)
            if batch.doubts:
                settle(batch.doubts, shared.runs())
            headers = positional_headers(spec, batch, rows, shared.headers)
            state = spec.tally(rows) if read else None
        values = read(state) if read else None
        may_open_buffer = state is None and arriving is None
        if rows is None:
            shared.add(path, [state])
        elif may_open_buffer and (record := first_record(spec, path, call, batch, rows, shared.held.buffers)):
            shared.add(path, [spec.tally(rows)], [record[0], RowsBuffer(spec, path, rows)])
        else:
            _wait_or_add(shared, RowsBuffer(spec, path, rows), rows, state)
    except Conflict as conflict:
        raise conflict.of_batch() from None
    shared.headers |= headers
    return values


def settle(doubts: Sequence[Doubt], runs: Runs) -> None:
    """Refuse input that can be read in two ways, unless the rows so far show which is meant."""
    for spec, is_settled, error in doubts:
        if not any(is_settled(own) for run in runs.states for one, own in runs.spec.walk(run) if one is spec):
            raise error


def _settle_late(shared: SharedState, spec: Spec, doubts: Sequence[Doubt], earlier: list[Any]) -> None:
    """As `settle`, for a non-blocking update. The states of `earlier` ones are not added yet."""
    try:
        settle(doubts, shared.held.runs)
    except InputError:
        settle(doubts, Runs(spec, spec.empty, *earlier))


def _wait_or_add(shared: SharedState, buffer: RowsBuffer, rows: Sequence[Rows], state: Any) -> None:
    """Let the rows wait if their buffer is open, and otherwise add them. `state` is their tally, or None."""
    record = buffer.record(rows, most_cost()) if buffer.kind in shared.held.buffers else None
    if record is None or not shared.wait(record):
        shared.add(buffer.path, [state or buffer.spec.tally(rows)], [buffer])
