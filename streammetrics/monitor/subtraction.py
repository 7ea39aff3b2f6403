"""Taking rows out of a state, for corrected labels. States are integers, so this is exact.

The one thing that cannot be undone is what depends on which rows there were, and not on their labels: a sketch's
coarseness, and the least and greatest hash of a Jackknife's bucket. That shows only if a row leaves altogether,
because its new label is ignored or missing. The bins are then wider than they need be, so all bounds still hold.
"""

from dataclasses import replace
from typing import Any

from ..compose.buckets import Bucket, Buckets
from ..compose.collection import CollectionSpec, MemberStates
from ..compose.jackknife import JackknifeSpec
from ..compose.keyed import KeyedSpec, KeyedState
from ..core.conflicts import Conflict, agreed
from ..core.metric import Sums
from ..core.spec import Spec
from ..state.cells import Cells
from ..state.sketch import Sketch
from ..state.sketches import Sketches
from ..state.table import Table


def without(spec: Spec, whole: Any, part: Any) -> Any:
    """The state of the rows of `whole` that are not in `part`. A Conflict if they cannot all have been in it."""
    if isinstance(spec, KeyedSpec):
        return _keyed(spec, whole, part)
    if isinstance(spec, CollectionSpec):
        return MemberStates([*map(without, spec.members, whole.members, part.members)])
    if isinstance(spec, JackknifeSpec):
        return _buckets(spec.template, whole, part)
    count, omitted = whole.count - part.count, whole.omitted - part.omitted
    _require(min(count, omitted) >= 0)
    if not count:
        return replace(spec.empty, omitted=omitted)
    parts = tuple(map(_part, whole.parts, part.parts)) if part.count else whole.parts
    return Sums(parts, count, omitted, whole.form, whole.room)


def _keyed(spec: KeyedSpec, whole: KeyedState, part: KeyedState) -> KeyedState:
    members = dict(whole.members)
    for key, gone in part.members.items():
        _require(key in members)
        members[key] = without(spec.template, members[key], gone)
        if not _has_rows(members[key]):
            del members[key]
    omitted = tuple(mine - theirs for mine, theirs in zip(whole.omitted_by_leaf, part.omitted_by_leaf, strict=True))
    _require(min(omitted) >= 0)
    rest = spec.of_members(members, omitted)
    # Whatever the container itself put in the form, such as the names of dimensions, stays while it has members.
    inner = agreed(spec.form_of(whole.members), *(member.form for member in whole.members.values()))
    own = {fact: value for fact, value in whole.form.items() if fact not in inner and members}
    return replace(rest, form=rest.form | own)


def _buckets(template: Spec, whole: Buckets, part: Buckets) -> Buckets:
    in_use = dict(whole.in_use)
    for number, gone in part.in_use.items():
        _require(number in in_use)
        state, hash_sum, least, greatest = in_use.pop(number)
        if _has_rows(state := without(template, state, gone.state)):
            in_use[number] = Bucket(state, (hash_sum - gone.hash_sum) % 2**64, least, greatest)
    return Buckets.of(in_use, without(template, whole.unplaced, part.unplaced))


def _has_rows(state: Any) -> bool:
    return bool(state.count or state.nbytes)  # a Collection's count is that of its first member


def _part(whole: Any, part: Any) -> Any:
    if isinstance(whole, Cells):
        left = Cells.total([whole, Cells(part.labels, _negated(part.table))])
        _require(left.table.never_negative())
        return Cells.of(left.labels, *left.places(), left.table)  # without the labels that are no longer in use
    if isinstance(whole, Sketches):
        return Sketches(whole.max_bins, tuple(map(_sketch, whole.columns, part.columns)))
    return Table.total([whole, _negated(part)])


def _sketch(whole: Sketch, part: Sketch) -> Sketch:
    left = Sketch.pooled([whole, replace(part, table=_negated(part.table))])
    _require(left.table.never_negative())
    return left


def _negated(table: Table) -> Table:
    return Table.of(table.keys, -table.digits.astype("i8"), table.low)


def _require(condition: bool) -> None:
    if not condition:
        raise Conflict("the rows to take out are not all there.")
