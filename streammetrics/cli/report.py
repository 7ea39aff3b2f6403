"""The report of eval, trec and show: the answer, then where the model fails, the pictures, and the folded tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import present
from ..compose.answers import opening
from ..compose.group_by import GroupBy
from ..compose.group_views import WorstGroups, by_dimension, group_tables, with_dimensions
from ..compose.task_views import task_pictures
from ..compose.tasks import checked_metric
from ..compose.window import Window
from ..core.showing import metrics_table, report_blocks
from ..errors import InputError
from ..internal import details_of, overall_of, results_of, slice_blocks
from ..present import Banner, Block, Facts, Fold, Grid, Heading, Note
from ..present.class_views import NO_BETTER
from .evidence import Evidence
from .report_facts import facts_of, remarks_on
from .report_rows import failures
from .truth_sizes import errors_by_size

_LEVEL = 0.95
_MOST_DRAWN = 15  # groups of each dimension. The folded table has more


def html(
    accumulator: Any,
    title: str,
    facts: Mapping[str, str],
    evidence: Evidence | None = None,
    metric: str | None = None,
    dimensions: Sequence[str] = (),
    left_out: Sequence[str] = (),
    failed: Sequence[str] = (),
) -> str:
    """Return the page. `facts` say where the rows came from, and `left_out` and `failed` are sentences."""
    whole = _all_rows(accumulator, dimensions)
    pooled = whole.total() if isinstance(whole, GroupBy) else whole
    overall = overall_of(pooled)
    gates = [Banner("failed", gate, "bad") for gate in failed]
    remarks = [Note(remark, warning=True) for remark in left_out]
    remarks += [Note(remark) for remark in remarks_on(accumulator, overall, facts)]
    if evidence and evidence.with_nothing_relevant:
        remarks.append(Note(f"Queries with no relevant document to find: {evidence.with_nothing_relevant:,}."))
    described = Facts("What was evaluated", [*{**facts, **facts_of(accumulator, overall)}.items()])
    if not whole.count:
        nothing = Note("There are no rows, so no metric is defined.", warning=True)
        return present.page(title, [*gates, nothing, *remarks, described])

    _check(overall, metric)
    shuffled = evidence.shuffled.compute() if evidence and evidence.shuffled and evidence.shuffled.count else {}
    details = details_of(pooled, _LEVEL)
    # The answer has already set accuracy against its baseline.
    notes = [block for block in details if isinstance(block, Note) and NO_BETTER not in block.title]
    by_class = [block for block in details if isinstance(block, Grid) and block.prominent]
    tables = [block for block in details if not isinstance(block, Note) and block not in by_class]
    by_size: list[Block] = []
    if evidence and evidence.by_size:  # it keeps no units, so with those its intervals would be too narrow
        by_size = errors_by_size(evidence.by_size, None if evidence.has_units else _LEVEL)
    results = results_of(overall)
    every_key = [metrics_table(results, _LEVEL)] if len(results) > 1 else []  # a lone key is the headline
    return present.page(
        title,
        [
            *gates,
            *opening(overall, _LEVEL, shuffled),
            *remarks,
            *notes,
            described,
            *_section("Where it fails", [*failures(whole, overall, evidence, metric, _LEVEL), *by_class]),
            *_section("By group", _groups(whole, metric), "Tables by group"),
            *_section("Over time", _history(accumulator, metric), "Table by window"),
            *_section("In detail", [*by_size, *every_key, *task_pictures(overall, _LEVEL), *tables], "All the numbers"),
        ],
    )


def text(
    accumulator: Any, evidence: Evidence | None = None, metric: str | None = None, dimensions: Sequence[str] = ()
) -> str:
    """Return the report for a terminal. Like the page, it is of all rows, also where they are kept by time."""
    whole = _all_rows(accumulator, dimensions)
    overall, details = overall_of(whole), list[Block]()
    if whole.count:
        _check(overall, metric)
        details += _history(accumulator, metric)
        details += group_tables(whole, _LEVEL, metric) if isinstance(whole, GroupBy) else []
        details += details_of(whole.total() if isinstance(whole, GroupBy) else whole, _LEVEL)
    found = failures(whole, overall, evidence, metric, _LEVEL) if evidence and whole.count else []
    return present.text([*report_blocks(whole, _LEVEL, details), *found])


def _all_rows(accumulator: Any, dimensions: Sequence[str]) -> Any:
    whole = accumulator.total() if isinstance(accumulator, Window) else accumulator.copy()
    return with_dimensions(whole, dimensions) if isinstance(whole, GroupBy) and dimensions else whole


def _check(overall: Any, metric: str | None) -> None:
    try:
        checked_metric(overall, metric)
    except InputError as error:
        raise InputError(error.problem, "--metric") from None


def _section(heading: str, blocks: Sequence[Block], fold: str = "") -> list[Block]:
    """Return the blocks under a heading, with the full tables folded away after them."""
    tables = [block for block in blocks if isinstance(block, Grid) and not block.prominent]
    seen = [block for block in blocks if not isinstance(block, Grid) or block.prominent]
    return [Heading(heading), *seen, *([Fold(fold, tables)] if tables else [])] if blocks else []


def _groups(whole: Any, metric: str | None) -> list[Block]:
    if not isinstance(whole, GroupBy):
        return []
    views = by_dimension(whole, metric)
    tables = [view.table(_LEVEL) for view in (views if len(views) == 1 else [*views, WorstGroups(whole, metric)])]
    if "bias" in views[0].keys[1:]:
        views += by_dimension(whole, "bias")
    return [*(view.picture(_LEVEL, _MOST_DRAWN) for view in views), *tables]


def _history(accumulator: Any, metric: str | None) -> list[Block]:
    return slice_blocks(accumulator, _LEVEL, metric) if isinstance(accumulator, Window) else []
