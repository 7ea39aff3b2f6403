"""The top of the live page: whether something is wrong, where, since when, and on what evidence."""

from collections.abc import Iterable, Mapping, Sequence

from ...inputs.keys.times import SECOND
from ...monitor.alerts.health import Feed, length_text
from ...monitor.alerts.parts import WHOLE
from ...monitor.alerts.verdict import Fault, Judgement
from ...present import Banner, Block, Grid
from .place import Place, name_of
from .scale import time_text

Findings = Mapping[str, Judgement]  # of one model, by the alert's name

MOST_FAULTS, _MOST_NAMED = 10, 5
_WORDS = ("firing", "stale", "check", "empty", "unknown", "ok")  # the most pressing first
_PROBLEMS = {
    "labels_stopped": ("stale", "Labels have stopped"),
    "predictions_stopped": ("stale", "Predictions have stopped"),
    "future_rows": ("check", "Rows are dated ahead of the clock"),
    "rows_expired": ("check", "Rows expire before their labels come"),
    "labels_unmatched": ("check", "Labels find no prediction"),
    "conflicts": ("check", "Ids are logged twice, in different ways"),
    "rows_omitted": ("check", "Rows are omitted"),
    "labels_one_sided": ("check", "Only one class gets labels"),
    "upkeep_failing": ("check", "The monitor's upkeep fails"),
}


def worst_first(faults: list[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: -fault.excess)


def banners(feeds: Sequence[Feed], findings: Sequence[Findings]) -> list[Banner]:
    """Return those of all models, the most pressing first. A problem that several have is shown once."""
    shown: list[Banner] = []
    problems: dict[tuple[str, str], list[int]] = {}
    for at, (feed, own) in enumerate(zip(feeds, findings, strict=True)):
        for problem in feed.problems:
            problems.setdefault((problem.kind, problem.reason), []).append(at)
        if not any(counts.rows for counts in feed.view.panes.values()):
            title = _of(feeds, [at], "No prediction has met its label yet")
            shown.append(Banner("empty", title, "doubtful", f"Predictions so far: {feed.view.predictions:,}."))
        shown += [_verdict(feed, _of(feeds, [at], name), found) for name, found in own.items()]
    for (kind, reason), models in problems.items():
        word, title = _PROBLEMS[kind]
        detail = f"{reason.removeprefix(f'{title}. ')} {_evidence(feeds[models[0]], [*findings[models[0]].values()])}"
        shown.append(Banner(word, _of(feeds, models, title), "doubtful", detail))
    return sorted(shown, key=lambda banner: _WORDS.index(banner.word))


def _of(feeds: Sequence[Feed], models: Sequence[int], title: str) -> str:
    """Put the names of some models before a title, unless it is about them all."""
    return title if len(models) == len(feeds) else f"{_some(name_of(feeds[at].view.model) for at in models)}: {title}"


def _verdict(feed: Feed, title: str, found: Judgement) -> Banner:
    evidence = _evidence(feed, [found])
    if not found.faults:
        said = found.said
        for problem in feed.problems:  # Each has a banner of its own.
            said = said.replace(problem.reason, f"{_PROBLEMS[problem.kind][1]}.")
        detail = f"{said} {evidence}"
        return Banner("ok", title, "good", detail) if found.known else Banner("unknown", title, "doubtful", detail)
    detail = f"Where: {_some(found.where) or 'all rows together'}."
    if since := found.verdict().since:
        detail += f" Since {_with_age(feed, int(since.timestamp() * SECOND))}."
    return Banner("firing", title, "bad", f"{detail} {evidence}")


def _evidence(feed: Feed, findings: Sequence[Judgement]) -> str:
    """Say up to when some alerts judged, when the last label came, and which groups they could not judge."""
    ends, last_label = [found.window[1] for found in findings if found.window], feed.view.last_label
    said = [f"Judged up to {time_text(feed.spec, min(ends))}." if ends else "Nothing is judged yet."] * bool(findings)
    if last_label is not None:
        said.append(f"The last label came at {_with_age(feed, last_label)}.")
    elif not any(counts.labelled > counts.defaulted for counts in feed.view.panes.values()):
        said.append("No label has come yet.")
    if unjudged := dict.fromkeys(group for found in findings for group in found.unjudged if group is not WHOLE):
        said.append(f"Not judged: {_some(map(name_of, unjudged))}.")
    return " ".join(said)


def _with_age(feed: Feed, moment: int) -> str:
    return f"{time_text(feed.spec, moment)}, {length_text(max(feed.view.now - moment, 0))} ago"


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _MOST_NAMED:,} more" if len(listed) > _MOST_NAMED else ""
    return ", ".join(listed[:_MOST_NAMED]) + more


def tab(name: str, shown: list[Banner]) -> str:
    words = dict.fromkeys(banner.word.upper() for banner in shown if banner.tone != "good")
    return " · ".join([*(words or ["OK"] if shown else []), name])


def fault_tables(feeds: Sequence[Feed], findings: Sequence[Findings], place: Place) -> list[Block]:
    tables: list[Block] = []
    for at, (feed, own) in enumerate(zip(feeds, findings, strict=True)):
        there = place._replace(model=feed.view.model) if len(feeds) > 1 else place
        for name, found in own.items():
            if faults := worst_first([fault for fault in found.faults if place.selection.holds(fault.group)]):
                rows = [
                    [
                        there.link(fault.group),
                        fault.value,
                        fault.rows,
                        fault.since and time_text(feed.spec, fault.since),
                    ]
                    for fault in faults[:MOST_FAULTS]
                ]
                which = "worst first" if len(faults) == len(rows) else f"the {len(rows)} worst of {len(faults):,}"
                title = _of(feeds, [at], f"Firing for {name}, {which}")
                tables.append(Grid(title, ["group", "value", "rows", "since"], rows))
    return tables
