"""A state that is kept as a few states, so that adding to it costs what is added and not what it holds."""

from collections.abc import Sequence
from typing import Any

from .conflicts import merge_schemas
from .spec import Path, Spec

_SMALL = 1 << 16  # bytes, up to which a sum costs little more than a call
_TINY, _MOST_RUNS = 1 << 12, 32  # such small states are merged in this many at a time


class Runs:
    """The sum of `states`, each under half the size of the one before. It never changes what it stands for.

    So a row takes part in a few sums, however many rows follow it.
    """

    __slots__ = ("_last_member", "_usage", "spec", "states")

    def __init__(self, spec: Spec, *states: Any, usage: float | None = None) -> None:
        self.spec, self.states, self._usage = spec, states, usage
        self._last_member: tuple[Path, Any] = ((), None)

    def plus(self, states: Sequence[Any], *, may_wait: bool = False) -> "Runs":
        """Return the runs with these states too, or raise a Conflict."""
        spec = self.spec
        if not (states := [state for state in states if state is not spec.empty]):
            return self
        runs = [state for state in self.states if state is not spec.empty]
        size, usage = sum([state.nbytes for state in states]), self.usage + sum([state.usage for state in states])
        is_near_a_limit = usage > 1 - 1e-9
        waits = may_wait and size <= _TINY and len(runs) < _MOST_RUNS and len(states) == 1 and not is_near_a_limit
        while runs and not waits and (is_near_a_limit or runs[-1].nbytes <= max(2 * size, _SMALL)):
            states.insert(0, runs.pop())
            size += states[0].nbytes
        new = states[0] if len(states) == 1 else spec.add(states)
        for known, own in zip(zip(*[run.schemas for run in runs], strict=True), new.schemas, strict=False):
            merge_schemas(*known, own)
        return Runs(spec, *runs, new, usage=usage if waits else None)

    def state(self, path: Path = ()) -> Any:
        """Return the sum, or that of one member. A member's costs nothing for the others."""
        if not path:
            if len(states := self.states) > 1:
                self.states = states = (self.spec.add(states),)
            return states[0]
        if (last := self._last_member)[0] != path:
            spec, own = self.at(path)
            last = self._last_member = path, own[0] if len(own) == 1 else spec.add(own)
        return last[1]

    def at(self, path: Path) -> tuple[Spec, list[Any]]:
        """Return a member's spec, and states that add up to its own."""
        found = [self.spec.at(state, path) for state in self.states]
        spec = found[0][0]
        return spec, [state for _, state in found if state is not spec.empty] or [spec.empty]

    @property
    def nbytes(self) -> int:
        return sum([state.nbytes for state in self.states])

    @property
    def usage(self) -> float:
        """At least the share of its limits that the sum takes."""
        return sum([state.usage for state in self.states]) if self._usage is None else self._usage

    @property
    def room(self) -> int:
        """So many more rows cannot take it past a limit."""
        return int(max(1 - self.usage, 0) / self.spec.usage_per_row)
