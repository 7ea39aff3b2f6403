"""What `GroupBy.find_slices` returns."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..core.showing import interval_name
from ..errors import require
from ..present import Block, Dots, Grid, Note, Series, draw, fragment, label, text
from .bins import ends_of


class Slice(NamedTuple):
    """The rows that have the keys in `where`, by each dimension's name or, where it has none, its position.

    `low` and `high` bound their `value`. `rest` is the value of the rows outside this slice and those found before
    it. `p_value` allows for all the slices that were searched.
    """

    where: dict[Any, Any]
    rows: int
    value: float
    rest: float
    low: float
    high: float
    p_value: float

    @property
    def name(self) -> str:
        """`where` as text, such as `os = android, age in [18, 30)`."""
        return ", ".join(_condition(dimension, key) for dimension, key in self.where.items())


def _condition(dimension: Any, key: Any) -> str:
    sign = "= " if ends_of(key) is None else "" if key[0] in "<>" else "in "
    return f"{label(dimension) if isinstance(dimension, str) else f'by[{dimension}]'} {sign}{label(key)}"


class FoundSlices(list[Slice]):
    """The slices where `metric` is really worse, the strongest first, out of so many `candidates`."""

    def __init__(self, slices: Iterable[Slice], metric: str, level: float, candidates: int) -> None:
        super().__init__(slices)
        self.metric, self.level, self.candidates = metric, level, candidates

    def blocks(self) -> list[Block]:
        if not self.candidates:
            return [Note(f"No slice has enough rows to judge its {self.metric} against the rest.")]
        if not self:
            return [Note(f"Of {self.candidates:,} slices, none has a worse {self.metric} than chance would explain.")]
        header = ["slice", "rows", self.metric, interval_name(self.level), "the rest", "p"]
        table = [
            [one.name, one.rows, one.value, None if math.isnan(one.low) else (one.low, one.high), one.rest, one.p_value]
            for one in self
        ]
        return [Grid(f"Where {self.metric} is worse, of {self.candidates:,} slices searched", header, table)]

    def picture(self) -> Dots:
        own = Series("the slice", [one.value for one in self], None, [(one.low, one.high) for one in self])
        series = [own, Series("the rest", [one.rest for one in self])]
        title = f"Where {self.metric} is worse" if self else f"No slice has a worse {self.metric}"
        return Dots(title, f"{self.metric}, with {interval_name(self.level)}", [one.name for one in self], series)

    def report(self) -> str:
        """Return the slices as a text table."""
        return text(self.blocks())

    def plot(self, ax: Any = None) -> Any:
        """Draw each slice's value and interval beside the value of the rest. Returns the Axes."""
        return draw([self.picture()], ax)

    def to_frame(self) -> Any:
        """Return a pandas data frame with a row for each slice, by its name, and the fields of `Slice` as columns."""
        pd = require("pandas", "pandas")
        return pd.DataFrame(list(self), pd.Index([one.name for one in self], name="slice"), list(Slice._fields))

    def _repr_html_(self) -> str:
        return fragment(self.blocks())
