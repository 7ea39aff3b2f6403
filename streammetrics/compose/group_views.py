"""Which groups of a GroupBy to show, and their tables and pictures."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.result import Better, badness
from ..core.showing import shown
from ..present import Block, Dots, Grid, label, labels
from ..state.segments import Array
from .answers import weighting
from .group_spec import names_schema
from .slice_views import Slices, series_of, slice_table
from .tasks import leading_keys, rare_rows

_MOST_GROUPS = 30
_PLACES_FOR_SMALL = 5  # among many groups, of which some are large


class Sizes(NamedTuple):
    """How much each group's value rests on."""

    amounts: Array
    noun: str = "rows"
    small: int = 30  # under which a value is mostly chance
    half_trusted: int = 100  # at which half of a group's distance from the whole is believed


def worst_groups(values: Array, sizes: Sizes, usual: float, better: Better | None) -> tuple[list[int], str]:
    """Return the places of the groups to show, and words that say which.

    Large ones come worst first, then small, then undefined ones. Among many groups the lowest values are those of the
    smallest, by chance alone. So where some must be left out, a group's distance from `usual` counts for less the
    fewer rows it has. With no direction, the highest values come first.
    """
    word, rows = "highest" if better in (None, "neither") else "worst", sizes.amounts
    better = "lower" if word == "highest" else better
    bad, defined, has_many = badness(values, better), np.flatnonzero(values == values), len(values) > _MOST_GROUPS
    if has_many:
        gaps = (badness(usual, better) if math.isfinite(usual) else 0.0) - bad[defined]
        with np.errstate(invalid="ignore"):
            defined = defined[(gaps * rows[defined] / (rows[defined] + sizes.half_trusted)).argsort(kind="stable")]
    small, large = defined[rows[defined] < sizes.small], defined[rows[defined] >= sizes.small]
    if has_many:
        small = small[: _PLACES_FOR_SMALL if len(large) else _MOST_GROUPS]
        large = large[: _MOST_GROUPS - len(small)]
    places = [at for own in (large, small) for at in own[np.lexsort((-rows[own], -bad[own]))].tolist()]
    if not has_many or not places:
        places += np.flatnonzero(values != values)[:_MOST_GROUPS].tolist()
    which = f"{word} first" if len(places) == len(values) else f"the {len(places)} {word} of {len(values):,}"
    last = f"; those of under {sizes.small} {sizes.noun} come last" if len(large) and len(small) else ""
    return places, which + last


def _fewest_to_miss(recall: float, groups: int) -> int:
    """Return the fewest positives that chance would let less than one of so many groups miss altogether, up to 5."""
    return next((count for count in range(1, 5) if groups * (1 - recall) ** count < 1), 5)


class WorstGroups:
    """The groups that are shown, ranked by `metric` or else by the key that suits the task."""

    def __init__(self, groups: Any, metric: str | None = None, noun: str = "") -> None:
        state, template, self.overall = groups._state(), groups._spec.template, groups._overall()
        leading = leading_keys(self.overall)
        self.keys = [*dict.fromkeys([metric or leading[0], *leading])]
        key, self.noun = self.keys[0], noun or " / ".join(groups.dimensions) or "group"
        usual = self.overall._result_for(key).defined_values(1).item()
        result, sizes = template.chosen(state.members, [key])[key], Sizes(template.rows_read(state.members))
        if rare := rare_rows(self.overall, groups._template._with_state(state.members), key):
            sizes = Sizes(
                np.round(rare[1], 6), f"rows of class {label(rare[0])}", _fewest_to_miss(usual, len(state.keys)), 10
            )
        places, which = worst_groups(result.defined_values(len(state.keys)), sizes, usual, result.better)
        members = [groups._cell(state.members, at)._overall() for at in places]
        self.slices: Slices = list(zip(labels(state.keys[at] for at in places), members, strict=True))
        self.title, self._count = f"{key} by {self.noun}, {which}", len(state.keys)
        counted = rare and not weighting(self.overall)
        self._more = {sizes.noun: [round(sizes.amounts[at]) for at in places]} if counted else {}

    def table(self, level: float | None) -> Grid:
        return slice_table(self.title, self.noun, self.slices, self.keys, level, self._more)

    def picture(self, level: float, most: int = _MOST_GROUPS) -> Dots:
        key, slices = self.keys[0], self.slices[:most]
        series, axis = series_of([member for _, member in slices], key, level)
        result, names = self.overall._result_for(key), [name for name, _ in slices]
        title, word = self.title, "highest" if result.better in (None, "neither") else "worst"
        if len(slices) < len(self.slices):
            title = f"{key} by {self.noun}, the {most} {word} of {self._count:,}"
        if result.better == "nearer zero":
            return Dots(title, axis, names, [series], 0.0, f"no {key}")
        return Dots(title, axis, names, [series], shown(result)[0], limits=result.limits)


def by_dimension(groups: Any, metric: str | None = None) -> list[WorstGroups]:
    """Return the worst groups of each dimension alone."""
    width = len(groups._state().keys.codes)
    if width < 2:
        return [WorstGroups(groups, metric)]
    names = groups.dimensions or [f"dimension {at + 1}" for at in range(width)]
    return [WorstGroups(groups.rollup(at), metric, name) for at, name in enumerate(names)]


def group_tables(groups: Any, level: float | None, metric: str | None = None) -> list[Block]:
    """Return a table for each dimension, and for several also one of their combinations."""
    views = by_dimension(groups, metric)
    return [view.table(level) for view in (views if len(views) == 1 else [*views, WorstGroups(groups, metric)])]


def with_dimensions(groups: Any, names: Any) -> Any:
    """Return a copy of a GroupBy whose dimensions have these names, if they had none."""
    state = groups._state()
    if groups.dimensions or len(set(names)) != len(state.keys.codes):
        return groups
    return groups._with_state(replace(state, schema=state.schema | names_schema(names)))
