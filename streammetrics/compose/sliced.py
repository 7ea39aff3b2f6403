"""What users can do with both a GroupBy and a Window."""

from abc import abstractmethod
from typing import Any

from ..core.accumulator import Accumulator
from ..present import Block, Picture, draw
from .keyed import KeyedSpec
from .tasks import checked_metric, leading_keys
from .templates import checked_template, depth_around


class Sliced(Accumulator):
    _spec: KeyedSpec

    def __init__(self, template: Accumulator) -> None:
        self._template = checked_template(template).empty()
        depth_around([template._spec])

    @abstractmethod
    def _picture_of(self, key: str, level: float) -> Picture: ...

    @abstractmethod
    def _slice_blocks(self, level: float, metric: str | None) -> list[Block]:
        """Return a picture and a table of the slices, without the details of all rows."""

    def plot(self, ax: Any = None, *, metric: str | None = None) -> Any:
        """Draw one key of the template's `compute()` for each slice, with its interval. Returns the Axes."""
        same = self.copy()
        return draw([same._picture_of(checked_metric(same._overall(), metric), 0.95)], ax)

    def _template_at(self, step: Any) -> Accumulator:
        return self._template

    def _main_keys(self) -> list[str]:
        return leading_keys(self._overall())

    def _cell(self, members: Any, at: int) -> Any:
        """Return a new accumulator with one cell of a state of the template."""
        return self._template._with_state(self._spec.template.cell(members, at))

    def _members(self) -> dict[Any, Any]:
        """Return a copy of each member, in the order of the keys."""
        state = self._state()
        return {key: self._cell(state.members, at) for at, key in enumerate(state.keys)}
