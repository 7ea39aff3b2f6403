"""Tables and the forest plot of a comparison."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core.result import Better
from ..core.showing import interval_name
from ..errors import InputError
from ..inputs.settings import listed
from ..present import Block, Dots, Grid, Heading, Note, Series, label
from .difference import Difference

_MOST_GROUPS = 30


class GroupFindings(NamedTuple):
    rows: int
    differences: dict[str, Difference]
    caveats: dict[str, str]


@dataclass
class Findings:
    level: float
    rows: tuple[int, int]
    overall: dict[str, Difference]
    directions: Mapping[str, Better | None]
    caveats: dict[str, str]
    main_key: str
    judged: int  # the groups that have enough units, and so share the chance of an error
    paired: bool = True
    names: tuple[str, str] = ("a", "b")
    groups: dict[Any, GroupFindings] = field(default_factory=dict)

    def add_group(self, group: Any, rows: int, differences: dict[str, Difference], caveats: dict[str, str]) -> None:
        self.groups[group] = GroupFindings(rows, differences, caveats)

    def warnings(self) -> list[str]:
        return [*self.caveats.values()]

    def blocks(self, metric: str | None, *, picture: bool = False) -> list[Block]:
        key, shown = self._checked(metric), list(self.overall.values())
        rows = " and ".join(dict.fromkeys(f"{count:,}" for count in self.rows))
        blocks: list[Block] = [Heading(f"b against a: {rows} rows"), Note(self._answer(key))]
        blocks += [Note(warning, warning=True) for warning in self.warnings()]
        blocks.append(Grid("", ["metric", *self._header()], [[k, *self._cells(k, d)] for k, d in self.overall.items()]))
        if picture:
            blocks.append(self.forest(metric))
        if self.groups:
            groups, title = self._clearest(key)
            table = [[label(group), own.rows, *self._cells(key, own.differences[key])] for group, own in groups]
            blocks.append(Grid(title, ["group", "rows", *self._header()], table))
            blocks += self._group_notes(key)
            shown += [own.differences[key] for _, own in groups]
        if any(math.isnan(one.low) for one in shown):
            blocks.append(Note("Where there is no interval, the metric is undefined or rests on too few units."))
        if undirected := [key for key, better in self.directions.items() if better in (None, "neither")]:
            blocks.append(Note(f"No model is named for {listed(undirected)}: neither way is known to be better."))
        return blocks

    def forest(self, metric: str | None) -> Dots:
        key = self._checked(metric)
        title, shown = "b against a", [(k, one) for k, one in self.overall.items() if metric in (None, k)]
        if self.groups:
            groups, title = self._clearest(key)
            shown = [("(overall)", self.overall[key]), *((label(group), own.differences[key]) for group, own in groups)]
        series = Series("", [one.difference for _, one in shown], None, [(one.low, one.high) for _, one in shown])
        axis = f"b less a, with {interval_name(self.level)}"
        names = [f"{name} (no interval)" if math.isnan(one.low) else name for name, one in shown]
        return Dots(title, axis, names, [series], 0.0, overall_name="no difference")

    def _checked(self, metric: str | None) -> str:
        if metric is not None and metric not in self.overall:
            raise InputError(f"is {metric!r}. Choose from {listed(list(self.overall), 30)}.", "metric")
        return self.main_key if metric is None else metric

    def _answer(self, key: str) -> str:
        one = self.overall[key]
        if math.isnan(one.low):
            return f"The difference in {key} cannot be judged."
        if one.low <= 0 <= one.high:
            return f"The difference in {key} could be chance."
        if one.better is None:
            return f"The difference in {key} is more than chance."
        return f"By {key}, {one.better} is better, taking {self.directions[key]} as better."

    def _header(self) -> list[str]:
        return ["a", "b", "b less a", interval_name(self.level), "p", "better"]

    def _cells(self, key: str, one: Difference) -> list[Any]:
        if math.isnan(one.low):
            return [one.a, one.b, one.difference, None, None, ""]
        verdict = f"{one.better} ({self.directions[key]})" if one.better else ""
        return [one.a, one.b, one.difference, (one.low, one.high), one.p_value, verdict]

    def _clearest(self, key: str) -> tuple[Sequence[tuple[Any, GroupFindings]], str]:
        """The groups to show, and a title. Those where b loses come first, since they may stop a release."""

        def rank(pair: tuple[Any, GroupFindings]) -> tuple[bool, bool, float]:
            one = pair[1].differences[key]
            return one.better != "a", one.better is None, math.inf if math.isnan(one.p_value) else one.p_value

        groups = sorted((pair for pair in self.groups.items() if key in pair[1].differences), key=rank)
        part = f": {_MOST_GROUPS} of {len(groups):,}, clearest first" if len(groups) > _MOST_GROUPS else ""
        return groups[:_MOST_GROUPS], f"{key} by group{part}"

    def _group_notes(self, key: str) -> list[Block]:
        notes: list[Block] = []
        if self.judged > 1:
            notes.append(Note(f"The groups' intervals and p-values are corrected for {self.judged:,} groups."))
        if doubtful := {group: own.caveats[key] for group, own in self.groups.items() if key in own.caveats}:
            why = next(iter(doubtful.values()))
            notes.append(Note(f"The intervals of {listed(list(doubtful))} may be too narrow: {why}.", warning=True))
        for other in self.overall:
            found = ((group, own.differences.get(other)) for group, own in self.groups.items())
            if other != key and (lost := [group for group, one in found if one and one.better == "a"]):
                notes.append(Note(f"By {other}, a is better in {listed(lost)}."))
        return notes
