"""Which keys of `compute()` the Lightning callback logs, and under what names."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..core.accumulator import Accumulator
from ..errors import InputError
from ..inputs.settings import listed
from ..internal import results_of, spec_of, state_of
from ._training import warn

DEFAULT_NAME = "{stage}_{key}"

ChosenKeys = Iterable[str] | Mapping[str, str]


class LoggedNames:
    def __init__(
        self,
        template: Accumulator,
        stages: Sequence[str],
        prefix: str,
        name: str,
        keys: ChosenKeys | None,
        per_class: Any,
        prog_bar: bool | Iterable[str],
    ) -> None:
        self._prefix, self._name = prefix, _checked_name(name, stages)
        self._per_class = False if per_class is None else per_class
        self._renamed = None if keys is None else _checked_keys(template, keys, "keys")
        self._shown = prog_bar if isinstance(prog_bar, bool) else _checked_keys(template, prog_bar, "prog_bar")
        self._settled: set[str] = set()  # keys that have been found, or warned of
        shown = self._shown if isinstance(self._shown, dict) else {}
        if self._renamed is not None and (unlogged := [key for key in shown if key not in self._renamed]):
            raise InputError(f"has {listed(unlogged)}, which keys= leaves out. Add it there.", "prog_bar")
        # Lightning repeats a step's value until it is logged again, so groups and classes, which come and go, are not.
        self.step_keys = [key for key in results_of(template) if self._renamed is None or key in self._renamed]

    def name(self, stage: str, key: str) -> str:
        return self._prefix + self._name.format(stage=stage, key=(self._renamed or {}).get(key, key))

    def is_shown(self, key: str) -> bool:
        return self._shown if isinstance(self._shown, bool) else key in self._shown

    def values(self, total: Accumulator) -> dict[str, float]:
        """By key. A group or class that was asked for and has no rows is left out."""
        if self._renamed is None:
            return total.compute(per_class=self._per_class)
        per_class = any("/" in key for key in self._renamed) if self._per_class is False else self._per_class
        results = spec_of(total).results(state_of(total), self._renamed.keys(), per_class)
        if unseen := [key for key in self._renamed if key not in results and key not in self._settled]:
            known = list(spec_of(total).results(state_of(total), None, per_class))
            warn(
                f"keys= has {listed(unseen)}, which cannot be logged until it has rows. There are {listed(known, 30)}."
            )
        self._settled.update(self._renamed)
        return {key: results[key].value() for key in self._renamed if key in results}


def _checked_name(name: str, stages: Sequence[str]) -> str:
    try:
        names = {name.format(stage=stage, key=key) for stage in stages for key in "ab"}
    except (AttributeError, LookupError, ValueError):
        names = set()
    if len(names) < 2 * len(set(stages)):
        raise InputError(
            f'is {name!r}, but must be a pattern such as "{{stage}}/{{key}}". '
            "It may lack {stage} only if stages= has just one.",
            "name",
        )
    return name


def _checked_keys(template: Accumulator, keys: ChosenKeys, argument: str) -> dict[str, str]:
    """Return each key with its name.

    Those of groups and classes, which hold a slash, exist only once there are rows.
    """
    given = [keys] if isinstance(keys, str) else list(keys) if isinstance(keys, Iterable) else [keys]
    names = list(keys.values()) if isinstance(keys, Mapping) else given
    if not all(isinstance(text, str) for text in [*given, *names]) or len(set(names)) < len(set(given)):
        raise InputError(f"is {keys!r}. Give keys of compute(), or a dict that gives each its own name.", argument)
    template.compute(keys=[key for key in given if "/" not in key])
    return dict(zip(given, names, strict=True))
