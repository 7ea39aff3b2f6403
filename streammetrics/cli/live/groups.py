"""The table of groups over the chosen range, by all dimensions or by one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...compose.group_by import dimensions_of
from ...core.result import badness
from ...core.showing import interval_name
from ...internal import spec_of, state_of, template_of
from ...monitor.alerts.parts import WHOLE, result_of
from ...present import Block, Grid, Heading, Link, Menu, Note
from .cells import with_intervals
from .place import Selection, name_of
from .scale import span_text
from .scope import LEVEL, Scope, ShownKey

_MOST_GROUPS, _MOST_METRICS = 100, 3
_RECENT = 64  # the panes in which a group with no labelled rows must have predictions, to be listed


def dimension_names(scope: Scope) -> list[str]:
    """Return a name for each part of a group's key. Those that came with none go by their position."""
    if (part := next((part for part in scope.parts if part.has_groups and len(part.state.keys)), None)) is None:
        return []
    count = len(part.state.keys.codes)
    unnamed = ["group"] if count == 1 else [f"key {at + 1}" for at in range(count)]
    return [*dimensions_of(part.accumulator())] or unnamed


def group_blocks(scope: Scope, metrics: Sequence[ShownKey]) -> list[Block]:
    """The page of one dimension's key lists the groups within it. That of a whole key lists none."""
    place, selection, names = scope.place, scope.place.selection, dimension_names(scope)
    metrics = [metric for metric in metrics if scope.parts[metric.part].has_groups]
    is_within = selection.key is not WHOLE
    if not metrics or (is_within and (selection.dimension is None or len(names) < 2)):
        return []
    metrics = [metric for metric in metrics if metric.part == metrics[0].part][:_MOST_METRICS]
    is_one = not is_within and selection.dimension is not None and selection.dimension < len(names) > 1
    by = Selection(dimension=selection.dimension if is_one else None)
    blocks: list[Block] = [Heading("Groups")]
    if len(names) > 1 and not is_within:
        choices = [place.choice("by", str(at), name, at == by.dimension) for at, name in enumerate(names)]
        blocks.append(Menu("By:", [place.choice("by", "", " / ".join(names), not is_one), *choices]))
    noun = " / ".join(names or ["group"]) if by.dimension is None else names[by.dimension]
    return [*blocks, _table(scope, metrics, by, noun)]


def _table(scope: Scope, metrics: Sequence[ShownKey], by: Selection, noun: str) -> Block:
    span, selection, main = (scope.scale.first, scope.scale.last), scope.place.selection, metrics[0]
    groups = scope.parts[main.part].over([span]).accumulator()
    groups = groups if by.dimension is None else groups.rollup(by.dimension)
    spec, state = spec_of(template_of(groups)), state_of(groups)
    keys, traffic = state.keys.tolist(), scope.feed.view.traffic(max(span[0], span[1] - _RECENT), span[1])
    in_use = [traffic.groups[at] for at in np.unique(traffic.group[traffic.predictions > 0]).tolist()]
    places = np.flatnonzero([selection.holds(key) for key in keys])
    unlabelled = sorted({by.key_of(group) for group in in_use if selection.holds(group)} - set(keys), key=name_of)
    if not (count := len(places) + len(unlabelled)):
        return Note("No group has rows in this range.")

    result, rows = result_of(spec, state.members, main.key), state.members.counts
    bad = badness(result.defined_values(len(keys)), result.better)
    if len(places) > _MOST_GROUPS:  # Tiny groups must not crowd out one that is surely bad.
        usual = badness(result_of(spec, state_of(groups.total()), main.key).defined_values(1), result.better)
        with np.errstate(invalid="ignore"):
            places = places[((usual - bad) * np.sqrt(rows))[places].argsort(kind="stable")[:_MOST_GROUPS]]
    table: list[list[Any]] = []
    for at in places[(-bad[places]).argsort(kind="stable")].tolist():
        found = with_intervals(spec, spec.cell(state.members, at), [metric.key for metric in metrics], LEVEL)
        table.append([keys[at], int(rows[at]), *(cell for pair in found for cell in pair)])
    table += [[key, 0, *[None] * (2 * len(metrics))] for key in unlabelled[:_MOST_GROUPS]]
    for row in table:
        row[0] = (
            scope.place.link(row[0]) if by.dimension is None else Link(name_of(row[0]), scope.place.at(row[0]).href)
        )

    order = "lowest first" if result.better in (None, "neither") else "worst first"
    which = order if len(table) == count else f"the {len(table)} of {count:,} that stand out most, {order}"
    header = [
        noun,
        "rows",
        *(name for metric in metrics for name in (metric.name, interval_name(LEVEL))),
    ]
    used = [at for at in range(len(header)) if at < 3 or any(row[at] is not None for row in table)]
    title = f"{main.name} by {noun}, {which}, {span_text(scope.spec, *span)}"
    return Grid(title, [header[at] for at in used], [[row[at] for at in used] for row in table])
