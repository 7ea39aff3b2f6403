"""What metrics ask of a device, and the two halves of an answer: work queued there, and its reading on the host."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, Rows
from ..inputs.roles import Role
from ..inputs.settings import InputOptions


class Declared(Protocol):
    """A metric that reads y_pred."""

    @property
    def kind(self) -> type: ...
    @property
    def prepare(self) -> Callable[[Batch], Rows]: ...
    @property
    def settings(self) -> Mapping[str, Any]: ...
    @property
    def reading(self) -> InputOptions: ...
    @property
    def roles(self) -> Mapping[str, Role | None]: ...
    @property
    def needs(self) -> frozenset[str] | None: ...
    @property
    def reads_loss(self) -> bool: ...
    @property
    def takes_counts(self) -> bool: ...


class Reduction(Protocol):
    """It keeps no tensor, so that the device's memory is free again as soon as the queued work is done."""

    @property
    def replaces(self) -> frozenset[str]:
        """The arguments that need not cross."""

    @property
    def joins(self) -> bool:
        """Whether it can finish many batches at once: arguments joined on their first axis, results on their second."""

    def finish(self, batch: Batch, arrays: Mapping[Hashable, Any], batches: int) -> None:
        """Put the results of so many batches of one shape where the metrics will look for them."""


Queued = tuple[Reduction, dict[Hashable, Any]]  # with the results that are to cross


class Counted(NamedTuple):
    """Rows that a device has checked and counted. One of them goes through the host's checks, for all.

    That is the first row to refuse if there is one, so the host words the error. Otherwise it shows the form.
    """

    counts: Any  # what `Metric._tally_counts` takes
    size: int
    omitted: int
    row: int  # the one that is checked


COUNTED = ("", "counted")  # its place in `Batch.reduced`


def placeholder(shape: tuple[int, ...]) -> Array:
    """For an argument that stayed on the device, of which only the shape is read."""
    return np.broadcast_to(np.float32(0), shape)
