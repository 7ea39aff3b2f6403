"""The page that `streammetrics serve` shows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from ...core.showing import sections
from ...monitor import Alert, DriftAlert
from ...monitor.alerts.health import Feed
from ...monitor.alerts.parts import WHOLE
from ...monitor.alerts.rule import Rule
from ...monitor.alerts.unlabelled import Reference
from ...present import Block, Facts, Grid, Heading, Heatmap, Link, Menu, Note
from . import status
from .cells import Cells
from .charts import earlier_trouble, metric_chart
from .document import document
from .groups import dimension_names, group_blocks
from .models import model_blocks
from .place import Place, name_of
from .scale import chosen_range, span_text, time_text
from .scope import LEVEL, Scope, ShownKey
from .scores import score_blocks
from .status import Findings
from .traffic import counts_in, traffic_blocks

_LEAST_ROWS = 30  # of the window that is shown in full


class LivePage:
    """It remembers what it has worked out, so keep one for as long as the monitor is served."""

    def __init__(
        self, name: str, alerts: Mapping[str, Rule], refresh: int | None = None, reference: Reference | None = None
    ) -> None:
        self._name, self._alerts, self._refresh, self._reference = name, alerts, refresh, reference
        self._answers: dict[Hashable, Any] = {}

    def html(self, feeds: Sequence[Feed], place: Place, notes: list[Block]) -> str:
        """`feeds` has one for each model, in the order of their first use."""
        findings = [
            {name: rule._unattended(rule._findings, feed) for name, rule in self._alerts.items()} for feed in feeds
        ]
        banners, view = status.banners(feeds, findings), feeds[0].view
        blocks: list[Block] = [*banners, *status.fault_tables(feeds, findings, place), *notes]
        if not self._alerts:
            blocks.append(Note("No alert is set. Start the server with --alert to have the metrics judged."))
        if any(feed.view.panes for feed in feeds):
            blocks += self._of_range(feeds, findings, place)
        counts = [(key.replace("_", " "), f"{count:,}") for key, count in view.stats.items()]
        if place.selection.key is WHOLE:
            blocks.append(Facts("Since the start" + ", of all models" * (len(feeds) > 1), counts))
        blocks.append(Note(f"As of {time_text(view.spec, view.now)}."))
        return document(self._name, blocks, status.tab(self._name, banners), self._refresh)

    def _of_range(self, feeds: Sequence[Feed], findings: Sequence[Findings], place: Place) -> list[Block]:
        models = [feed.view.model for feed in feeds]
        at = models.index(place.model) if place.model in models else 0
        judged = feeds[at].window_to_judge(_LEAST_ROWS).last
        onsets = [fault.since for found in findings[at].values() for fault in found.faults if fault.since]
        ranges, scale = chosen_range(feeds, judged, onsets, place)
        scopes = [Scope(feed, scale, place, self._answers) for feed in feeds]
        by_key = scopes[at].metrics(rule._key for rule in self._alerts.values() if isinstance(rule, Alert))
        metrics = [*dict.fromkeys(by_key.values())]
        ranked = sorted(metrics, key=lambda metric: metric.name != place.metric)

        blocks: list[Block] = [ranges]
        if len(metrics) > 1 and (len(feeds) > 1 or any(part.has_groups for part in scopes[at].parts)):
            links = [place.choice("metric", one.name, one.name, one is ranked[0]) for one in metrics]
            blocks.append(Menu("Rank by:", links))
        if place.selection.key is not WHOLE:
            here = Link(_subject(scopes[at]), place.href, current=True)
            blocks.append(Menu("Group:", [Link(name_of(WHOLE), place.at(WHOLE).href), here]))
            if not any(map(_has_rows, scopes)):
                return [*blocks, Note("That group has no rows in this range.", warning=True)]
        if len(feeds) > 1:
            blocks += model_blocks(scopes, ranked)
            links = [place.choice("model", model, name_of(model), model == models[at]) for model in models]
            blocks += [Heading("One model in detail"), Menu("Model:", links)]
        return blocks + self._of_model(scopes[at], findings[at], by_key, ranked, judged)

    def _of_model(
        self,
        scope: Scope,
        findings: Findings,
        by_key: Mapping[str, ShownKey],
        ranked: list[ShownKey],
        judged: int | None,
    ) -> list[Block]:
        alerts = {name: (rule, findings[name]) for name, rule in self._alerts.items() if isinstance(rule, Alert)}
        is_whole = scope.place.selection.key is WHOLE
        blocks: list[Block] = [Heading("Over time" if is_whole else f"{_subject(scope)} over time")]
        if scope.cells.state.count:
            earlier = earlier_trouble(scope, alerts)
            blocks += [block for block in earlier if isinstance(block, Note)]
            for metric in ranked:
                if is_whole or scope.parts[metric.part].has_groups:
                    own = [(rule, found) for rule, found in alerts.values() if by_key[rule._key] == metric]
                    blocks.append(metric_chart(scope, metric, ranked, own))
            blocks += [block for block in earlier if not isinstance(block, Note)]
        else:
            blocks.append(Note("No row of this range has a label to judge it by yet."))
        blocks += group_blocks(scope, ranked)
        if self._reference is not None:
            drifts = [(rule, findings[name]) for name, rule in self._alerts.items() if isinstance(rule, DriftAlert)]
            blocks += score_blocks(scope, self._reference, ranked, drifts)
        return [*blocks, *traffic_blocks(scope), *([] if judged is None else _newest_window(scope, judged))]


def _subject(scope: Scope) -> str:
    """Return the name of the chosen group, such as "FR / android" or "os = android"."""
    (key, dimension), names = scope.place.selection, dimension_names(scope)
    return name_of(key) if dimension is None or dimension >= len(names) else f"{names[dimension]} = {name_of(key)}"


def _has_rows(scope: Scope) -> bool:
    if counts_in(scope, [(scope.scale.first, scope.scale.last)]).any():
        return True
    return any(part.of(scope.place.selection).state.count for part in scope.parts)


def _newest_window(scope: Scope, last: int) -> list[Block]:
    span = last - scope.spec.width + 1, last
    (predictions,), (labelled,) = counts_in(scope, [span]).tolist()
    said = f"It is {span_text(scope.spec, *span)}."
    if predictions:
        said += f" Of its {predictions:,} predictions, {labelled:,} have a label ({labelled / predictions:.1%}),"
        said += " and the metrics are of those alone."
    details: list[Block] = []
    for _, part in Cells.read(scope.feed.view, [span], scope.scale.gap).over([span]).parts():
        if (rows := part.of(scope.place.selection).accumulator()).count:
            details += _with_one_matrix(sections(rows, LEVEL)[1:])
    return [Heading("The newest mature window"), Note(said), *(details or [Note("This group has no rows in it.")])]


def _with_one_matrix(blocks: list[Block]) -> list[Block]:
    """Leave out the table that says what a heat map already does."""
    drawn = tuple(block.title for block in blocks if isinstance(block, Heatmap))
    return [block for block in blocks if not (isinstance(block, Grid) and block.title.startswith(drawn))]
