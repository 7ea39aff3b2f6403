"""Taking rows out of a state, for corrected labels. States are integers, so this is exact.

The one thing that cannot be undone is a sketch's coarseness, which depends on which rows there were and not on their
labels. That shows only if a row leaves altogether, because its new label is ignored or missing. The bins are then
wider than they need be, so all bounds still hold.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...compose.collection_spec import CollectionSpec, MemberStates
from ...compose.keyed import KeyedSpec, KeyedState
from ...core.conflicts import Conflict
from ...core.spec import Spec
from ...core.sums import Sums
from ...state.moments import MomentSums
from ...state.segments import Array, lengths_of


def without(spec: Spec, whole: Any, part: Any) -> Any:
    """Return the state of the rows of `whole` that are not in `part`. A Conflict if they cannot all have been in it."""
    left = spec.add([whole, _negated(part)])
    for _, state in spec.walk(left):
        if isinstance(state, Sums):
            are_sound = (part.never_negative() for part in state.parts if not isinstance(part, MomentSums))
            _require((state.counts >= 0).all() and (state.omitted_counts >= 0).all() and all(are_sound))
        elif isinstance(state, KeyedState):
            _require((state.omitted_by_leaf >= 0).all())
    return pruned(spec, left)


def _negated(state: Any) -> Any:
    if isinstance(state, MemberStates):
        return MemberStates([*map(_negated, state.members)])
    if isinstance(state, KeyedState):
        members, omitted = _negated(state.members), -state.omitted_by_leaf
        return replace(state, members=members, omitted_by_leaf=omitted, extra=-state.extra, total=None)
    parts = tuple(part.negated() for part in state.parts)
    return replace(state, parts=parts, counts=-state.counts, omitted_counts=-state.omitted_counts)


def pruned(spec: Any, state: Any) -> Any:
    """Return the state without the members, labels and forms that no row is left in."""
    if isinstance(spec, CollectionSpec):
        return MemberStates([*map(pruned, spec.members, state.members)])
    if not isinstance(spec, KeyedSpec):
        return spec.take(state, np.arange(len(state.counts)))
    state = replace(state, members=pruned(spec.template, state.members))
    state = spec.only(state, np.flatnonzero(_has_rows(state.members)))
    return state if len(state.keys) else replace(state, schema={})


def _has_rows(state: Any) -> Array:
    if isinstance(state, MemberStates):  # a Collection's count is that of its first member
        return np.asarray(np.any([*map(_has_rows, state.members)], 0))
    return np.asarray((lengths_of(state.edges) if isinstance(state, KeyedState) else state.counts) > 0)


def _require(condition: Any) -> None:
    if not condition:
        raise Conflict("the rows to take out are not all there.")
