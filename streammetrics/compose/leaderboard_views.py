"""Tables and the picture of a leaderboard."""

import math
from dataclasses import replace
from typing import Any

from ..core.showing import interval_name
from ..errors import InputError
from ..inputs.settings import listed
from ..present import Answer, Block, Dots, Fold, Grid, Heading, Note, Series, in_words, number
from .comparison_views import is_variant


def blocks(board: Any, metric: str | None, *, with_picture: bool = False) -> list[Block]:
    key = _checked(board, metric)
    standings = board.standings(key)
    rows = " or ".join(dict.fromkeys(f"{count:,}" for count in board.rows.values()))
    table = [
        [_ranks(one), one.name, one.value, None if math.isnan(one.low) else (one.low, one.high)] for one in standings
    ]
    values = {other: {one.name: one.value for one in board.standings(other)} for other in board if other != key}
    others = [[other, *(own[one.name] for one in standings)] for other, own in values.items()]
    header = ["metric", *(one.name for one in standings)]
    tables = [Grid("", ["rank", "model", key, interval_name(board.level)], table)]
    tables += [Grid("Other metrics", header, others)] if others else []
    how = "on the same rows, so a rank can be sure where intervals overlap" if board.paired else "on different rows"
    return [
        Heading(f"{len(standings):,} models: {rows} rows"),
        *(Answer(said) for said in (_answer(board, key), _disagreement(board, key)) if said),
        *([Note(caveat, warning=True)] if (caveat := board.caveat(key)) else []),
        *([_ranked_picture(board, key), Fold("All the numbers", tables)] if with_picture else tables),
        Note(f"A rank is a range where the rows leave it open. Every pair of models is compared {how}."),
    ]


def picture(board: Any, metric: str | None) -> Dots:
    standings = board.standings(key := _checked(board, metric))
    series = Series("", [one.value for one in standings], None, [(one.low, one.high) for one in standings])
    return Dots(f"{key} by model", f"{key}, with {interval_name(board.level)}", [s.name for s in standings], [series])


def _ranked_picture(board: Any, key: str) -> Dots:
    return replace(picture(board, key), names=[f"{one.name}: rank {_ranks(one)}" for one in board.standings(key)])


def _checked(board: Any, metric: str | None) -> str:
    if metric is not None and metric not in board:
        raise InputError(f"is {metric!r}. Choose from {listed(list(board), 30)}.", "metric")
    return str(board.main_key if metric is None else metric)


def _ranks(one: Any) -> str:
    return str(one.best_rank) if one.best_rank == one.worst_rank else f"{one.best_rank} to {one.worst_rank}"


def _answer(board: Any, key: str) -> str:
    if board.directions[key] in (None, "neither"):
        return f"The models are not ranked by {key}: neither way is known to be better."
    leaders = [one for one in board.standings(key) if one.best_rank == 1]
    if len(leaders) == 1:
        return f"By {key}, {leaders[0].name} is the best, with {number(leaders[0].value)}."
    return f"By {key}, any of these could be the best: {', '.join(one.name for one in leaders)}."


def _disagreement(board: Any, key: str) -> str:
    """Return a sentence on the keys by which the model at the top is clearly beaten."""
    top, by_leader = board.standings(key)[0].name, dict[str, list[str]]()
    for other in board:
        standings = board.standings(other)
        if other != key and not is_variant(other) and any(one.name == top and one.best_rank > 1 for one in standings):
            by_leader.setdefault(standings[0].name, []).append(other)
    leads = [f"{name} leads by {in_words(keys, 8)}" for name, keys in by_leader.items()]
    return f"But other metrics put {top} clearly behind: {'; '.join(leads)}." if leads else ""
