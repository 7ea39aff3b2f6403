"""What a report says of the rows and settings, without which its numbers could be misread."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

from ..compose.answers import weighting
from ..compose.slice_views import window_span
from ..compose.tasks import row_noun
from ..compose.window import Window
from ..internal import spec_of, state_of
from ..present import label

_RANKING_RULES = {
    ("no_relevant", "zero"): ("a query with nothing relevant", "scores 0"),
    ("no_relevant", "one"): ("a query with nothing relevant", "scores 1"),
    ("no_relevant", "skip"): ("a query with nothing relevant", "is left out"),
    ("unanswered", "skip"): ("a query with no results", "is left out"),
    ("gain", "exponential"): ("gain", "exponential"),
}


def _used(accumulator: Any, name: str) -> list[Any]:
    """Return the distinct values that the metrics have for a setting."""
    settings = [leaf.settings for leaf in spec_of(accumulator).leaves]
    return [*{repr(own[name]): own[name] for own in settings if own.get(name) is not None}.values()]


def facts_of(accumulator: Any, overall: Any) -> dict[str, str]:
    """Return what the state itself knows of what was evaluated."""
    facts = {}
    thresholds = [one if isinstance(one, list) else [one] for one in _used(accumulator, "threshold")]
    is_multilabel = "hamming_loss" in spec_of(overall).results(spec_of(overall).empty)
    if positives := _used(accumulator, "pos_label") or ([1] if thresholds and not is_multilabel else []):
        facts["positive class"] = ", ".join(map(label, positives))
    if thresholds:
        facts["threshold"] = "; ".join(", ".join(map(str, one)) for one in thresholds)
    facts[row_noun(overall)] = f"{accumulator.count:,}"
    facts |= dict(words for (name, value), words in _RANKING_RULES.items() if value in _used(accumulator, name))
    if isinstance(accumulator, Window) and accumulator.count:
        panes, spec = state_of(accumulator).keys, spec_of(accumulator)
        start, end = spec.start_of(panes[0]), spec.start_of(panes[-1] + 1)
        facts[f"period ({getattr(start, 'tzinfo', 'steps')})"] = window_span(start, end)
    return facts | {"date of this report": f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M} UTC"}


def remarks_on(accumulator: Any, overall: Any, facts: Mapping[str, str]) -> list[str]:
    """Return a sentence on each kind of row that is left out, or that does not count as one."""
    noun, remarks = row_noun(overall), []
    if omitted := accumulator.omitted:
        remarks.append(f"Left out for a missing value: {omitted:,} of {omitted + accumulator.count:,} {noun}.")
    if isinstance(accumulator, Window) and accumulator.expired:
        remarks.append(f"Left out for being older than the history that is kept: {accumulator.expired:,} {noun}.")
    for ignored in _used(accumulator, "ignore"):
        remarks.append(f"Wherever the truth is {'missing' if ignored != ignored else label(ignored)}, it is left out.")
    if "wrong" in _used(accumulator, "nan_policy"):
        remarks.append("A missing prediction counts as a wrong one.")
    column = f"The {noun} count by the column {facts['weight column']}. " if "weight column" in facts else ""
    if weights := (column + weighting(overall)).strip():
        remarks.append(weights)
    return remarks
