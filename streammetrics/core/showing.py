"""How accumulators show themselves: each says what there is to show, and `present` lays it out."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from .. import present
from ..errors import InputError
from ..inputs.settings import check_float
from ..present import Block, Grid, Heading, Note, Picture
from ..stats.intervals import Interval
from .result import Result, Results


class Showable:
    """The hooks are only called on a copy, so that all they read is of the same rows.

    Their `level` is None where no intervals are wanted.
    """

    if TYPE_CHECKING:

        @property
        def count(self) -> int: ...
        @property
        def omitted(self) -> int: ...
        def copy(self) -> Self: ...
        def _all_results(self) -> Results: ...

    def report(self, *, intervals: bool = False, level: float = 0.95) -> str:
        """Return the metrics as text tables, with a confidence interval for each that has one if `intervals`."""
        level = checked_level(level)
        return present.text(self.copy()._blocks(level if intervals else None))

    def plot(self, ax: Any = None) -> Any:
        """Draw with matplotlib and return the Axes. Of several pictures, `ax` takes the first."""
        if not (pictures := self.copy()._pictures(0.95)):
            raise InputError(
                f"This {type(self).__name__} has no picture. Print its report(), "
                "or put it in a GroupBy or a Window to plot it by group or over time."
            )
        return present.draw(pictures, ax)

    def _repr_html_(self) -> str:
        return present.fragment(self.copy()._blocks(None))

    def _details(self, level: float | None) -> list[Block]:
        """Warnings, and the tables that follow the table of `compute()`."""
        return []

    def _pictures(self, level: float) -> list[Picture]:
        return []

    def _overall(self) -> Any:
        """Return the accumulator, with no groups or panes, whose `compute()` heads the report."""
        return self

    def _main_keys(self) -> list[str]:
        """Return the few keys that stand for the rest in a table of slices. The first ranks the slices."""
        return list(self._all_results())[:4]

    def _intervals(self, keys: Iterable[str], level: float) -> dict[str, Interval | None]:
        results = self._all_results()
        return {key: results[key].interval_at(level) for key in keys}

    def _blocks(self, level: float | None, pictures: Iterable[Picture] = (), *, for_page: bool = False) -> list[Block]:
        details = self._details(level) if self.count else []
        return report_blocks(self, level, [*pictures, *details], for_page=for_page)


def report_blocks(shown: Showable, level: float | None, details: list[Block], *, for_page: bool = False) -> list[Block]:
    """Return a heading, the notes among `details`, the table of `compute()`, and the other details."""
    omitted = f", {shown.omitted:,} omitted" if shown.omitted else ""
    heading = Heading(f"{type(shown).__name__}: {shown.count:,} {'row' if shown.count == 1 else 'rows'}{omitted}")
    table = metrics_table(shown._overall()._all_results(), level if shown.count else None, as_computed=not for_page)
    notes = [block for block in details if isinstance(block, Note)]
    return [heading, *notes, table, *(block for block in details if not isinstance(block, Note))]


def metrics_table(results: Results, level: float | None, *, as_computed: bool = False) -> Grid:
    """Return the table of keys and values. `as_computed` shows 0/0 as `compute()` does, and not as undefined."""
    rows = [
        [key, result.value(), level and result.interval_at(level)] if as_computed else [key, *shown(result, level)]
        for key, result in results.items()
    ]
    if level is None or not any(interval for _, _, interval in rows):
        return Grid("", ["metric", "value"], [row[:2] for row in rows])
    return Grid("", ["metric", "value", interval_name(level)], rows)


def sections(accumulator: Any, level: float = 0.95, *, pictures: bool = True) -> list[Block]:
    """Return all there is to show of an accumulator or a Rolling, as blocks for `present.page(title, blocks)`.

    That is a heading, warnings, the metrics with intervals, pictures, and tables by class, slice and time.
    """
    same = accumulator.copy() if isinstance(accumulator, Showable) else accumulator.current()
    return same._blocks(checked_level(level), same._pictures(level) if pictures and same.count else (), for_page=True)


def shown(result: Result, level: float | None = None) -> tuple[float, Interval | None]:
    """Return the value and its interval. Where `compute()` has a stand-in for 0/0, this has NaN and none."""
    value = result.value()
    if math.isnan(value) or (result.filled is not None and not result.is_defined()):
        return math.nan, None
    return value, None if level is None else result.interval_at(level)


def checked_level(level: Any) -> float:
    if check_float("level", level, 0, 1) in (0, 1):
        raise InputError("must lie between 0 and 1, such as 0.95.", "level")
    return float(level)


def interval_name(level: float) -> str:
    return f"{level * 100:.10g}% interval"
