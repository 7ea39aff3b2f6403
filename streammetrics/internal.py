"""All that the folders above `compose/` may know of an accumulator, beyond its public methods.

The linter bans every other private name there, so the core can change without them.
"""

import datetime as dt
from typing import Any, TypeVar, overload

from .compose.collection import Collection
from .compose.group_by import GroupBy
from .compose.sliced import Sliced
from .compose.window import Window
from .compose.window_spec import WindowSpec
from .core.accumulator import Accumulator
from .core.result import Result, Results
from .core.spec import Spec
from .present import Block

Kind = TypeVar("Kind", bound=Accumulator)


@overload
def spec_of(accumulator: Window) -> WindowSpec: ...
@overload
def spec_of(accumulator: Accumulator) -> Spec: ...
def spec_of(accumulator: Accumulator) -> Spec:
    """Return its settings, and its pure functions of batches and states."""
    return accumulator._spec


def state_of(accumulator: Accumulator) -> Any:
    """Return its state, which never changes."""
    return accumulator._state()


def with_state(accumulator: Kind, state: Any) -> Kind:
    """Return a new accumulator with the same settings and this state."""
    return accumulator._with_state(state)


def results_of(accumulator: Accumulator) -> Results:
    """Return what is known of each key of `compute()`. Nothing is worked out until it is read."""
    return accumulator._all_results()


def result_for(accumulator: Accumulator, key: str) -> Result:
    """Return what is known of one key, or refuse one that is unknown."""
    return accumulator._result_for(key)


def main_keys(accumulator: Accumulator) -> list[str]:
    """Return the few keys that stand for the rest in a table of slices."""
    return accumulator._main_keys()


def overall_of(accumulator: Accumulator) -> Any:
    """Return the accumulator, with no groups or panes, whose `compute()` heads a report."""
    return accumulator._overall()


def template_of(container: Sliced) -> Any:
    """Return the empty accumulator that a GroupBy or a Window was made from."""
    return container._template


def members_of(container: Sliced) -> dict[Any, Any]:
    """Return a copy of each group or pane, in the order of the keys."""
    return container._members()


def members_by_prefix(container: Collection | GroupBy) -> list[tuple[str, Accumulator]]:
    """Return a copy of each member, with what its keys start with."""
    return container._prefixed()


def member_with(collection: Collection, key: str) -> tuple[Accumulator, str] | None:
    """Return a copy of the member that has a key of `compute()`, and its own name for the key."""
    return collection._member_with(key)


def recent_history(window: Window, most: int) -> list[tuple[dt.datetime, dt.datetime, Any]]:
    """Return the last so many entries of `history()`."""
    return window._history(most)


def slice_blocks(container: Sliced, level: float, metric: str | None = None) -> list[Block]:
    """Return a picture and a table of the slices, without the details of all rows."""
    return container._slice_blocks(level, metric)


def details_of(accumulator: Accumulator, level: float) -> list[Block]:
    """Return the warnings and tables that follow the table of `compute()` in its report."""
    return accumulator._details(level)
