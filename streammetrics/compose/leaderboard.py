"""Many models in order, each with the ranks that the evidence leaves open. docs/comparing.md has the method."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

from ..core.result import badness, caveat_text
from ..core.showing import shown
from ..errors import MergeError, require, warn
from ..inputs.settings import listed
from ..present import draw, fragment, text
from ..stats.intervals import UNKNOWN
from . import leaderboard_views
from .comparison import Comparison, comparison_of
from .contest import Model, check_pair, differences_of, directions_of, main_key_of


class Standing(NamedTuple):
    """`low` and `high` bound the model's own `value`. Its true rank lies from `best_rank` to `worst_rank`."""

    name: str
    value: float
    low: float
    high: float
    best_rank: int
    worst_rank: int


class Leaderboard(Mapping[str, list[Standing]]):
    """What `compare` gives for a dict of models: under each key of `compute()`, their standings, best first."""

    def __init__(self, models: dict[str, Model]) -> None:
        for (first, a), (second, b) in combinations(models.items(), 2):
            try:
                check_pair(a, b)
            except MergeError as error:
                raise MergeError(f"With {first!r} as a and {second!r} as b: {error}") from None
        self._models, self._standings, one = models, dict[str, list[Standing]](), next(iter(models.values()))
        self.names, self.rows = list(models), {name: int(model.whole.count) for name, model in models.items()}
        self.level, self.paired = one.terms.level, one.terms.paired
        self.directions = directions_of(list(models.values()))
        self.main_key = main_key_of(one, self.directions)
        self._said: set[str] = set()

    def __getitem__(self, key: str) -> list[Standing]:
        standings = self.standings(key)
        if key not in self._said and (caveat := self.caveat(key)):
            self._said.add(key)
            warn(caveat)
        return standings

    def __contains__(self, key: object) -> bool:
        return key in self.directions

    def __iter__(self) -> Iterator[str]:
        return iter(self.directions)

    def __len__(self) -> int:
        return len(self.directions)

    def standings(self, key: str) -> list[Standing]:
        """Return `board[key]`, without its warning."""
        if key not in self.directions:
            raise KeyError(f"{key!r} was not compared. Choose from {listed(list(self), 30)}.")
        if key not in self._standings:
            self._standings[key] = self._ranked(key)
        return list(self._standings[key])

    def caveat(self, key: str) -> str:
        """Return why a key's intervals may be too narrow, or an empty string."""
        models = [model for model in self._models.values() if model.results[key].interval]
        return next((caveat_text(key, why) for model in models if (why := model.caveat(key))), "")

    def _ranked(self, key: str) -> list[Standing]:
        wins, better, standings = self._wins(key), self.directions[key], []
        won, lost = Counter(winner for winner, _ in wins), Counter(loser for _, loser in wins)
        for name, model in self._models.items():
            value, interval = shown(model.results[key], self.level)
            standings.append(Standing(name, value, *(interval or UNKNOWN), 1 + lost[name], len(self.names) - won[name]))
        if better in (None, "neither"):
            return standings
        return sorted(standings, key=lambda one: (1, 0) if math.isnan(one.value) else (0, badness(one.value, better)))

    def _wins(self, key: str) -> list[tuple[str, str]]:
        """Return the winner and the loser of each pair whose difference passes Holm's rule."""
        direction, wins = {key: self.directions[key]}, []
        pairs = [
            (differences_of(self._models[a], self._models[b], direction)[key], a, b)
            for a, b in combinations(self.names, 2)
        ]
        judged = sorted((pair for pair in pairs if not math.isnan(pair[0].p_value)), key=lambda pair: pair[0].p_value)
        for passed, (found, a, b) in enumerate(judged):
            if found.p_value * (left := len(judged) - passed) >= 1 - self.level:
                break
            if direction[key] == "nearer zero":  # which is the nearer is a test of its own, at the same level
                found = differences_of(self._models[a], self._models[b], direction, left)[key]
            if found.better:
                wins.append((a, b) if found.better == "a" else (b, a))
        return wins

    def pair(self, a: str, b: str) -> Comparison:
        """Return the comparison of two models by their names, as `compare` gives it for those two alone."""
        for name in (a, b):
            if name not in self._models:
                raise KeyError(f"There is no model {name!r}. Choose from {listed(self.names, 30)}.")
        return comparison_of(self._models[a], self._models[b], self.directions, (a, b))

    def report(self, *, metric: str | None = None) -> str:
        """Return the standings by one key, and a table of all keys, as text."""
        return text(leaderboard_views.blocks(self, metric))

    def plot(self, ax: Any = None, *, metric: str | None = None) -> Any:
        """Draw each model's value and interval for one key. Returns the Axes."""
        return draw([leaderboard_views.picture(self, metric)], ax)

    def to_frame(self) -> Any:
        """Return a pandas data frame with a row for each key and model, and the fields of `Standing` as columns."""
        rows = [(key, *one) for key in self for one in self.standings(key)]
        return (
            require("pandas", "pandas").DataFrame(rows, columns=["key", *Standing._fields]).set_index(["key", "name"])
        )

    def _repr_html_(self) -> str:
        return fragment(leaderboard_views.blocks(self, None))

    def __repr__(self) -> str:
        return f"<Leaderboard: {len(self.names):,} models, {len(self):,} keys>"
