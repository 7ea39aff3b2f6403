"""Metrics before the labels come."""

import math
from typing import Any, TypeVar

from ..core.accumulator import Accumulator
from ..errors import InputError
from ..inputs.classes.classified import logit
from ..inputs.settings import checked_threshold
from ..metrics.curves import Curves
from ..metrics.distribution import Distribution
from ..stats.expected import KEYS, expected_metrics
from .collection import Collection
from .jackknife import Jackknife

Kind = TypeVar("Kind", bound=Accumulator)


def estimate(scores: Accumulator, reference: Accumulator, *, threshold: float = 0.5) -> dict[str, float]:
    """Return the metrics to expect of a `Distribution` of binary scores, by a labelled `Curves` of that model.

    It assumes that a score still means what it did, so it is an estimate and never a bound.

    >>> from streammetrics import Curves, Distribution
    >>> known = Curves().update([0, 0, 0, 1, 1, 1, 1, 0], [0.2] * 4 + [0.9] * 4)
    >>> estimate(Distribution().update([0.2, 0.9]), known)["accuracy"]
    0.75
    """
    curves, unlabelled = only(Curves, reference, "reference"), only(Distribution, scores, "scores")._score_sketch()
    labelled, from_logits = curves._score_sketch(), curves._reading.from_logits
    threshold = checked_threshold(threshold, from_logits)
    if not labelled.table.shares().any(0).all():
        raise InputError("needs both positive and negative rows. Give it more.", "reference")
    if not len(unlabelled.table.keys):
        return dict.fromkeys(KEYS, math.nan)
    return expected_metrics(unlabelled, labelled, float(logit(threshold)) if from_logits else threshold)


def only(kind: type[Kind], given: Any, argument: str) -> Kind:
    """Return a copy of the one accumulator of this kind in `given`, over all groups and for the current window."""
    found = _all_of(kind, given.copy()._overall()) if isinstance(given, Accumulator) else []
    if len(found) != 1:
        held = f"a {type(given).__name__} with {len(found)} of them" if found else f"a {type(given).__name__}"
        raise InputError(f"must be a {kind.__name__}, or a container with one, but is {held}.", argument)
    return found[0]


def _all_of(kind: type[Kind], overall: Accumulator) -> list[Kind]:
    if isinstance(overall, Jackknife):
        return _all_of(kind, overall.total())
    if isinstance(overall, Collection):
        return [one for _, member in overall._prefixed() for one in _all_of(kind, member)]
    return [overall] if isinstance(overall, kind) else []
