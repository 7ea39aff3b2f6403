"""The part of a report that says where the model fails: the slices that are really worse, and the worst rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..compose.group_by import GroupBy
from ..compose.slices import Slice
from ..compose.tasks import leading_keys, row_noun
from ..core.result import Result, badness
from ..core.showing import interval_name, shown
from ..errors import InputError
from ..internal import result_for, spec_of
from ..present import Block, Grid, Note, in_words, label, labels, p_value
from .evidence import Evidence

_ROWS_OF_A_SLICE = 3


def failures(whole: Any, overall: Any, evidence: Evidence | None, metric: str | None, level: float) -> list[Block]:
    """Return the slices and the worst rows. The slices are of the columns that were searched, or else of the groups."""
    groups = evidence.searched if evidence and len(evidence.searched) else whole
    blocks, slices = _slices(groups, overall, metric, level) if isinstance(groups, GroupBy) else ([], [])
    if evidence and evidence.worst is not None:
        blocks += _worst_rows(evidence, slices)
    if evidence and evidence.worst_alone:
        blocks.append(_worst_alone(evidence, overall, metric))
    return blocks


def _searches(groups: GroupBy, overall: Any, metric: str | None, level: float) -> list[Any]:
    """Return what is found by the first key that has intervals. A rare class has two ways to fail, so it gets two."""
    for key in [metric] if metric else leading_keys(overall):
        try:
            found = groups.find_slices(key, level=level)
        except InputError:
            continue
        if key == "recall" and not metric:
            return [found, groups.find_slices("false_positive_rate", level=level)]
        return [found]
    return []


def _slices(groups: GroupBy, overall: Any, metric: str | None, level: float) -> tuple[list[Block], list[Slice]]:
    if not (searches := _searches(groups, overall, metric, level)):
        key = metric or leading_keys(overall)[0]
        has_direction = result_for(overall, key).better not in (None, "neither")
        why = (
            "has no interval without --unit"
            if has_direction
            else "has no direction: eval --mean takes --higher-is-better or --lower-is-better"
        )
        return [Note(f"No slices were searched, since {key} {why}.")], []
    noun, tried = row_noun(overall), max(found.candidates for found in searches)
    # The searches share the chance of a false finding.
    kept = [(found.metric, one) for found in searches for one in found if one.p_value * len(searches) <= 1 - level]
    # Once the worst slices are left out, the search goes on to some that are better than all rows together.
    kept = [(key, one) for key, one in kept if _is_worse(one.value, result_for(overall, key))]
    keys, by = " or ".join(found.metric for found in searches), in_words(groups.dimensions, 8) or "group"
    if not tried:
        return [Note(f"No slice by {by} has enough {noun} to judge against the rest.")], []
    if not kept:
        return [Note(f"Of {tried:,} slices by {by}, none has a worse {keys} than chance would explain.")], []
    header = ["slice", noun, "metric", "in the slice", interval_name(level), "in the rest", "p"]
    rows = [
        [name, one.rows, key, one.value, (one.low, one.high), one.rest, p_value(one.p_value * len(searches))]
        for name, (key, one) in zip(labels(_name(one) for _, one in kept), kept, strict=True)
    ]
    title = f"Slices that are worse by more than chance, of {tried:,} by {by}"
    return [Grid(title, header, rows, prominent=True)], [one for _, one in kept]


def _name(found: Slice) -> str:
    return ", ".join(
        _condition(at, label(key)) if isinstance(at, str) else label(key) for at, key in found.where.items()
    )


def _condition(dimension: str, key: str) -> str:
    sign = "" if key.startswith(("< ", ">= ")) else "in " if key.startswith("[") and key.endswith(")") else "= "
    return f"{dimension} {sign}{key}"


def _is_worse(value: float, of_all: Result) -> bool:
    return bool(badness(value, of_all.better) > badness(of_all.value(), of_all.better))


def _worst_rows(evidence: Evidence, slices: Sequence[Slice]) -> list[Block]:
    """Return a table of the worst rows of each slice, and one of the worst of all the others."""
    worst: Any = evidence.worst
    settings, seen, in_slices = spec_of(worst).leaves[0].settings, list[Any](), []
    if not (of_all := [row for row in (worst.total() if isinstance(worst, GroupBy) else worst).rows() if row.loss]):
        return []
    more: dict[str, Callable[[Any], float]] = {}
    if settings["loss"] == "absolute_error":
        more = {"error": lambda row: row.y_pred - row.y_true}
    elif settings["loss"] == "log_loss" and (settings["from_logits"] or not isinstance(of_all[0].y_pred, float)):
        more = {"probability of the truth": lambda row: math.exp(-row.loss)}

    def cells(row: Any) -> list[Any]:
        given = (one if isinstance(one, float) else label(one) for one in (row.y_true, row.y_pred))
        return [label(row.id), *given, *(read(row) for read in more.values())]

    for name, one in zip(labels(map(_name, slices)), slices, strict=True):
        rows = [row for row in worst.total(one.where).rows() if row.loss and row not in seen][:_ROWS_OF_A_SLICE]
        in_slices += [[name, *cells(row)] for row in rows]
        seen += rows
    others = [cells(row) for row in of_all if row not in seen]
    header = [evidence.id_name, "truth", "prediction", *more]
    which = "Some wrong rows" if settings["loss"] == "zero_one" else "The worst rows"
    tables = [
        Grid(f"{which} of those slices", ["slice", *header], in_slices, prominent=True),
        Grid(f"{which}, besides those" if seen else which, header, others, prominent=True),
    ]
    return [table for table in tables if table.rows]


def _worst_alone(evidence: Evidence, overall: Any, metric: str | None) -> Grid:
    keys, noun = [*dict.fromkeys([metric or leading_keys(overall)[0], *leading_keys(overall)])], row_noun(overall)
    rows = [
        [name, *(shown(result_for(one, key))[0] for key in keys)]
        for name, (_, one) in zip(labels(own for own, _ in evidence.worst_alone), evidence.worst_alone, strict=True)
    ]
    header = ["query" if noun == "queries" else evidence.id_name, *keys]
    return Grid(f"The worst {noun} by {keys[0]}", header, rows, prominent=True)
