"""The lane of non-blocking updates. Nothing is known of such a batch until it arrives, so it may yet be refused."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..gpu.reduction import COUNTED
from ..gpu.shipment import Shipment
from ..inputs.batch import Batch, Rows
from .batches import loss_readings
from .holder import Piece
from .spec import Path, Spec


@dataclass(frozen=True)
class DeviceLane:
    """Its pieces hold the number of the update, and its `Shipment`."""

    path: Path
    spec: Spec = field(compare=False)

    @property
    def kind(self) -> Hashable:
        return self

    def take(self, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> None:
        return None

    def states(self, pieces: Sequence[Piece], suspicions: dict[str, str]) -> list[Any]:
        states, prepared = [], []
        for batch in self._batches([piece[1] for piece in pieces]):
            if (state := self.spec.tally_at_once(batch)) is not None:
                states.append(state)
            elif COUNTED in batch.reduced:
                states.append(self.spec.tally(self.spec.prepare(batch)))
            else:
                prepared.append(self.spec.prepare(batch))
            suspicions |= batch.suspicions
        return states + [self.spec.tally(rows) for rows in Rows.joined_batches(prepared)]

    def _batches(self, shipments: list[Shipment]) -> Iterator[Batch]:
        """As few as can be, since the checks have a fixed cost too."""
        alike: dict[Hashable, list[Shipment]] = {}
        for shipment in shipments:
            alike.setdefault(shipment.kind or id(shipment), []).append(shipment)
        for first, *others in alike.values():
            yield first.batch(loss_readings(self.spec), others)
