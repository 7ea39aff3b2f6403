"""What scores tell before their labels come: drift from a reference, and an estimate of the metrics."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...compose.collection import Collection
from ...compose.estimate import estimate
from ...compose.group_by import GroupBy
from ...compose.jackknife import Jackknife
from ...compose.rolling import Rolling
from ...compose.window import Window
from ...core.accumulator import Accumulator
from ...errors import InputError
from ...internal import members_by_prefix, members_of, spec_of
from ...metrics.curves import Curves
from ...metrics.distribution import Distribution
from ..monitor import Monitor
from .health import Feed
from .parts import WHOLE, current
from .timeline import Choice, Timeline

MEASURES = ("psi", "js", "ks")
LEAST_SCORES = 200  # chance alone gives n rows a psi of about 9 / n


class Scores(Timeline):
    """Of a monitor's predictions. They need no labels, so a window is mature as soon as it has enough rows."""

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed.view.scores_template)
        self._feed = feed

    def now(self) -> int:
        return self._feed.now()

    def rows(self) -> dict[int, int]:
        view = self._feed.view
        newest = -math.inf if view.newest_scored is None else view.newest_scored
        return {pane: counts.predictions for pane, counts in view.panes.items() if pane <= newest}

    def states(self, first: int, last: int) -> dict[int, Any]:
        return self._feed.view.each_pane(first, last, "state", lambda state: state, scores=True)

    def window_to_judge(self, min_rows: int, lag: int | None = None) -> Choice:
        choice = super().window_to_judge(min_rows, lag)
        return choice._replace(doubt=self._feed.silence) if lag is None and self._feed.silence else choice


class Reference:
    """The scores of a good period. A group is compared with its own, or with all of them if it has none."""

    def __init__(self, given: Accumulator | Rolling | Monitor) -> None:
        if not isinstance(given, Accumulator | Rolling | Monitor):
            raise InputError(f"is a {type(given).__name__}. Give a Distribution of scores, or a Curves.", "reference")
        kept = given.scores() if isinstance(given, Monitor) else given
        kept = kept if isinstance(kept, Window) else current(kept)
        self._members = _by_group(kept, (Distribution, Curves), Window.total, "reference")
        if not self._members[WHOLE].count:
            raise InputError("has no rows. Give it the scores of a good period.", "reference")
        Distribution().drift(self._members[WHOLE])  # the curves of many classes are refused

    def drift(self, scores: Distribution, group: Any = WHOLE) -> dict[str, float]:
        return scores.drift(self._members.get(group, self._members[WHOLE]))

    def estimate(self, scores: Distribution, threshold: float, group: Any = WHOLE) -> dict[str, float]:
        """Empty unless the reference has labels, of both classes."""
        for member in (self._members.get(group), self._members[WHOLE]):
            if isinstance(member, Curves):
                with suppress(InputError):
                    return estimate(scores, member, threshold=threshold)
        return {}


def threshold_of(template: Accumulator) -> float:
    """That of the first metric that has one."""
    given = (leaf.settings.get("threshold") for leaf in spec_of(template).leaves)
    return next((threshold for threshold in given if threshold is not None), 0.5)


def distributions_of(accumulator: Accumulator) -> dict[Any, Distribution]:
    """The one Distribution inside: of all rows, and then of each group."""
    return _by_group(accumulator, (Distribution,), Window.current, "accumulator")


def _by_group(given: Any, kinds: tuple[type, ...], rows_of: Callable[[Window], Any], argument: str) -> dict[Any, Any]:
    if (found := sum(issubclass(leaf.kind, kinds) for leaf in spec_of(given).leaves)) != 1:
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"must be or hold one {wanted}, but this {type(given).__name__} has {found}.", argument)

    def inside(held: Any) -> dict[Any, Any]:
        if isinstance(held, GroupBy):
            members = {WHOLE: held.total(), **members_of(held)}
            return {group: inside(member)[WHOLE] for group, member in members.items()}
        if isinstance(held, Collection):
            owners = (
                one
                for _, one in members_by_prefix(held)
                if any(issubclass(leaf.kind, kinds) for leaf in spec_of(one).leaves)
            )
            return inside(next(owners))
        if isinstance(held, Window | Jackknife):
            return inside(rows_of(held) if isinstance(held, Window) else held.total())
        return {WHOLE: held}

    return inside(given)
