"""The page that --html writes: the answer first, then what was evaluated, then the details."""

import datetime as dt
import math
from collections.abc import Mapping
from typing import Any

from ..compose.group_by import GroupBy
from ..compose.slice_views import window_span
from ..compose.window import Window
from ..core.result import SHARE, Result
from ..core.showing import interval_name, metrics_table, sections, shown
from ..internal import main_keys, overall_of, recent_history, results_of, slice_blocks, spec_of, state_of
from ..present import Block, Facts, Heading, Headline, Note, label, page

_LEVEL = 0.95
_MOST_HEADLINES = 6
_DIRECTIONS = {"higher": "Higher is better", "lower": "Lower is better", "nearer zero": "Nearer zero is better"}


def html(accumulator: Any, title: str, facts: Mapping[str, str]) -> str:
    """`facts` say where the rows came from."""
    whole = accumulator.total() if isinstance(accumulator, Window) else accumulator
    described = Facts("What was evaluated", [*facts.items(), *_facts(accumulator).items()])
    if not whole.count:
        return page(title, [Note("There are no rows, so no metric is defined.", warning=True), described])
    pooled = whole.total() if isinstance(whole, GroupBy) else whole
    _, *details = sections(pooled, _LEVEL)
    notes = [block for block in details if isinstance(block, Note)]
    blocks = [*_headlines(overall_of(pooled)), described, *notes]
    if isinstance(whole, GroupBy):
        blocks += [Heading("By group"), *slice_blocks(whole, _LEVEL)]
    if isinstance(accumulator, Window):
        blocks += [Heading("Over time"), *slice_blocks(accumulator, _LEVEL)]
    blocks += [Heading("All rows"), *(block for block in details if not isinstance(block, Note))]
    if isinstance(accumulator, Window):
        blocks += _last_window(accumulator)
    return page(title, blocks)


def _last_window(window: Window) -> list[Block]:
    """It is what --json and --require read."""
    [(start, end, current)] = recent_history(window, 1)
    span = Note(f"{window_span(start, end)} UTC. Rows in it: {current.count:,}.")
    groups = slice_blocks(current, _LEVEL)[1:] if isinstance(current, GroupBy) else []
    return [Heading("The last window"), span, metrics_table(results_of(overall_of(current)), _LEVEL), *groups]


def _headlines(overall: Any) -> list[Block]:
    results = results_of(overall)
    keys = [key for key, result in results.items() if result.meaning] or main_keys(overall)
    return [_headline(key, results[key]) for key in keys[:_MOST_HEADLINES]]


def _headline(key: str, result: Result) -> Headline:
    value, interval = shown(result, _LEVEL)
    if math.isnan(value):
        return Headline(key, "undefined", "These rows give it no value")
    spelt = _percent if tuple(result.limits) == SHARE and result.meaning else _rounded
    detail = ""
    if result.doubt and (doubt := result.doubt()):
        detail = f"It {doubt}."
    elif interval and not any(map(math.isnan, interval)):
        detail = f"{interval_name(_LEVEL)}: {spelt(interval[0])} to {spelt(interval[1])}"
    return Headline(key, spelt(value), result.meaning or _DIRECTIONS.get(result.better or "", ""), detail)


def _rounded(value: float) -> str:
    """Short enough for large type on a phone."""
    return f"{value:,.0f}" if 999.95 <= abs(value) < 1e8 else f"{value:#.4g}"


def _percent(share: float) -> str:
    """With the digits that it takes to tell nearly all from all, and nearly none from none."""
    rest = min(share, 1 - share)
    return f"{share:.{1 if not 0 < rest < 0.001 else min(-math.floor(math.log10(rest)) - 2, 10)}%}"


def _facts(accumulator: Any) -> dict[str, str]:
    """What the state itself knows."""
    leaves, facts = [leaf.settings for leaf in spec_of(accumulator).leaves], {}

    def used(name: str) -> list[Any]:
        return [*{repr(own[name]): own[name] for own in leaves if own.get(name) is not None}.values()]

    thresholds = [one if isinstance(one, list) else [one] for one in used("threshold")]
    if positives := used("pos_label") or ([1] if thresholds else []):
        facts["positive class"] = ", ".join(map(label, positives))
    if thresholds:
        facts["threshold"] = "; ".join(", ".join(map(str, one)) for one in thresholds)
    if ignored := used("ignore"):
        facts["ignored truth"] = "missing" if ignored[0] != ignored[0] else label(ignored[0])
    facts["rows"] = f"{accumulator.count:,}"
    if accumulator.omitted:
        facts["omitted for a missing value"] = f"{accumulator.omitted:,}"
    if isinstance(accumulator, Window) and accumulator.count:
        panes, spec = state_of(accumulator).keys, spec_of(accumulator)
        facts["period (UTC)"] = window_span(spec.start_of(panes[0]), spec.start_of(panes[-1] + 1))
        if accumulator.expired:
            facts["expired, and not counted"] = f"{accumulator.expired:,}"
    return facts | {"date of this report": f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M} UTC"}
