"""What scores tell before their labels come: drift from a reference, and an estimate of the metrics."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any, cast

from ...compose import collection
from ...compose.estimate import estimate
from ...compose.group_by import GroupBy
from ...compose.jackknife import Jackknife
from ...compose.keyed import KeyedState
from ...compose.rolling import Rolling
from ...compose.window import Window
from ...core.accumulator import Accumulator
from ...core.spec import Spec
from ...errors import InputError
from ...internal import members_by_prefix, members_of, spec_of, state_of
from ...metrics.calibration import Calibration
from ...metrics.confusion_matrix import ConfusionMatrix
from ...metrics.curves import Curves
from ...metrics.distribution import Distribution
from ...metrics.log_loss import LogLoss
from ..monitor import Monitor
from ..reading.view import View
from .health import Feed
from .parts import WHOLE, current
from .timeline import Answer, Timeline

MEASURES = ("psi", "js", "ks")
LEAST_SCORES = 200  # chance alone gives n rows a psi of about 9 / n
_KINDS_OF_REFERENCE = (Distribution, Curves)
_KINDS_THAT_HIDE_SCORES = ("predictions_stopped", "future_rows", "conflicts", "upkeep_failing")


class Scores(Timeline):
    """Of a monitor's predictions. They need no labels, so a window is mature as soon as it has enough rows."""

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed.view.scores_template)
        self._feed, self._view, self.model = feed, feed.view, feed.model
        kept = feed.all_panes <= (-math.inf if feed.view.newest_scored is None else feed.view.newest_scored)
        self.panes, self.counts = feed.all_panes[kept], feed.predictions[kept]

    def now(self) -> int:
        return self._feed.now()

    def read(self, first: int, last: int) -> KeyedState:
        return cast(KeyedState, state_of(self._view.scores(first, last)))

    def each_block(self, first: int, last: int, name: Hashable, work: Callable[[KeyedState], Answer]) -> list[Answer]:
        return self._view.each_block(first, last, name, work, scores=True)

    def versions(self, first: int, last: int) -> Mapping[int, Hashable]:
        return self._view.versions(first, last, scores=True)

    def groups_with_traffic(self, last: int) -> Collection[Any]:
        return self._feed.groups_with_traffic(last)

    def doubt(self, key: str, lag: int | None) -> str:
        if doubt := self._feed.doubt(key, lag, _KINDS_THAT_HIDE_SCORES):
            return doubt
        if lag is not None or not len(self._feed.all_panes):
            return ""
        last = int(self._feed.all_panes[-1])
        scores, predictions = self.read(last - self.spec.width + 1, last).count, self._feed.coverage(last).predictions
        is_blind = predictions - scores > max(scores, 10)
        return f"Only {scores:,} of the newest {predictions:,} predictions have a score." if is_blind else ""


class Reference:
    """The scores of a good period. A group is compared with its own, or with all of them if it has none."""

    def __init__(self, given: Accumulator | Rolling | Monitor) -> None:
        if not isinstance(given, Accumulator | Rolling | Monitor):
            raise InputError(f"is a {type(given).__name__}. Give a Distribution of scores, or a Curves.", "reference")
        kept = given.scores() if isinstance(given, Monitor) else given
        kept = kept if isinstance(kept, Window) else current(kept)
        check_has_one(spec_of(kept), _KINDS_OF_REFERENCE, "reference")
        self._members = _by_group(kept)
        if not self._members[WHOLE].count:
            raise InputError("has no rows. Give it the scores of a good period.", "reference")
        Distribution().drift(self._members[WHOLE])  # the curves of many classes are refused

    def of_groups(self, holds: Callable[[Any], bool]) -> "Reference":
        """Return a reference of just the groups whose key `holds`, or this one if there are none."""
        chosen = [member for group, member in self._members.items() if group is not WHOLE and holds(group)]
        return Reference(chosen[0].copy().merge(*chosen[1:])) if any(one.count for one in chosen) else self

    def drift(self, scores: Distribution, group: Any = WHOLE) -> dict[str, float]:
        return scores.drift(self._members.get(group, self._members[WHOLE]))

    def estimate(self, scores: Distribution, threshold: float, group: Any = WHOLE) -> dict[str, float]:
        """Empty unless the reference has labels, of both classes."""
        for member in (self._members.get(group), self._members[WHOLE]):
            if isinstance(member, Curves):
                with suppress(InputError):
                    return estimate(scores, member, threshold=threshold)
        return {}


def estimates(reference: Reference, scores: Distribution, view: View, group: Any = WHOLE) -> dict[str, float]:
    """Return the estimates to show, which are none from too few scores, or of what is no binary classifier."""
    if scores.count < LEAST_SCORES or not is_binary(view):
        return {}
    return reference.estimate(scores, threshold_of(view.template), group)


def is_binary(view: View) -> bool:
    """Whether a monitor is of a classifier, which has shown no more than two classes."""
    kinds = ConfusionMatrix, Curves, LogLoss, Calibration
    return any(issubclass(leaf.kind, kinds) for leaf in spec_of(view.template).leaves) and len(view.label_values) <= 2


def threshold_of(template: Accumulator) -> float:
    """That of the first metric that has one."""
    given = (leaf.settings.get("threshold") for leaf in spec_of(template).leaves)
    return next((threshold for threshold in given if threshold is not None), 0.5)


def check_has_one(spec: Spec, kinds: tuple[type, ...], argument: str) -> None:
    if (found := _count_of(spec, kinds)) != 1:
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"must be or hold one {wanted}, but this {spec.description['type']} has {found}.", argument)


def _by_group(held: Any) -> dict[Any, Any]:
    """Return the one Distribution or Curves inside: of all rows, and then of each group."""
    if isinstance(held, GroupBy):
        members = {WHOLE: held.total(), **members_of(held)}
        return {group: _by_group(member)[WHOLE] for group, member in members.items()}
    if isinstance(held, collection.Collection):
        members_inside = (member for _, member in members_by_prefix(held))
        return _by_group(next(one for one in members_inside if _count_of(spec_of(one), _KINDS_OF_REFERENCE)))
    return _by_group(held.total()) if isinstance(held, Window | Jackknife) else {WHOLE: held}


def _count_of(spec: Spec, kinds: tuple[type, ...]) -> int:
    return sum(issubclass(leaf.kind, kinds) for leaf in spec.leaves)
