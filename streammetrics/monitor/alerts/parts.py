"""What a key of `compute()` is about: all rows together and each group, or one group alone."""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...compose.collection import Collection
from ...compose.group_by import GroupBy
from ...compose.rolling import Rolling
from ...compose.window import Window
from ...core.accumulator import Accumulator
from ...core.result import Result
from ...errors import InputError
from ...internal import member_with, members_by_prefix, members_of, result_for, results_of, spec_of, template_of
from ...stats.intervals import UNKNOWN


class _Whole(enum.Enum):
    WHOLE = "all rows"


WHOLE = _Whole.WHOLE  # stands beside the keys of groups, any of which may be None


class Parts(NamedTuple):
    key: str  # as each member knows it
    members: dict[Any, Any]  # WHOLE first, then the groups


def current(source: Any) -> Any:
    """A private copy, so that all reads are of the same rows."""
    if not isinstance(source, Accumulator | Rolling):
        raise InputError(f"Expected an accumulator or a Monitor, not a {type(source).__name__}.")
    return source.current() if isinstance(source, Window | Rolling) else source.copy()


def parts_of(accumulator: Any, key: str, rows_of: Callable[[Window], Any] = Window.current) -> Parts:
    """`rows_of` says what stands for a Window, wherever one is nested."""
    accumulator, key = _narrowed(accumulator, key, rows_of)
    if not isinstance(accumulator, GroupBy):
        return Parts(key, {WHOLE: accumulator})
    known = results_of(template_of(accumulator))
    if key not in known and (names := [name for name in known if key.endswith(f"/{name}")]):
        groups = dict(members_by_prefix(accumulator))
        found = ((name, groups[key[: -len(name)]]) for name in names if key[: -len(name)] in groups)
        key, member = next(found, (names[0], template_of(accumulator).empty()))
        members = {WHOLE: member}
    else:
        members = {WHOLE: accumulator.total(), **members_of(accumulator)}
    narrowed = {group: _narrowed(member, key, rows_of) for group, member in members.items()}
    return Parts(narrowed[WHOLE][1], {group: member for group, (member, _) in narrowed.items()})


def part_of(accumulator: Any, key: str, group: Any) -> tuple[str, Any]:
    """One member of `parts_of`, or None, without the cost of the others."""
    accumulator, key = _narrowed(accumulator, key, Window.current)
    if group is WHOLE:
        key, members = parts_of(accumulator, key)
        return key, members[WHOLE]
    return key, accumulator[group].copy() if group in accumulator else None


def _narrowed(accumulator: Any, key: str, rows_of: Callable[[Window], Any]) -> tuple[Any, str]:
    """Down to the groups, or to the metrics if there are none, of the member that has the key."""
    while spec_of(accumulator).arguments & {"by", "time"}:
        if isinstance(accumulator, Window):
            accumulator = rows_of(accumulator)
        elif isinstance(accumulator, Collection) and (owner := member_with(accumulator, key)):
            accumulator, key = owner
        else:
            break
    return accumulator, key


def order_of(group: Any) -> list[tuple[bool, Any]]:
    """The whole first, then the groups as a GroupBy sorts them."""
    parts = () if group is WHOLE else group if isinstance(group, tuple) else (group,)
    return [(part is None, 0 if part is None else part) for part in parts]


def result_of(accumulator: Accumulator, key: str) -> Result:
    """The key of a class or a group that has no rows here is undefined. Any other wrong key is an error."""
    try:
        return result_for(accumulator, key)
    except InputError:
        metric, slash, last = key.rpartition("/")
        known = results_of(accumulator)
        of_class = slash and any(name.startswith(metric) for name in known)
        of_group = "by" in spec_of(accumulator).arguments and slash and any(name.endswith(last) for name in known)
        if of_class or of_group:
            return Result(lambda: math.nan, "higher", interval=lambda _: UNKNOWN)
        raise


def doubt_of(result: Result) -> str:
    """Why a value says nothing of the model, or ""."""
    if not result.is_defined():
        return "is undefined for these rows"
    return result.doubt() if result.doubt else ""
