"""How the template of a copy may differ from the old one, and the old states in its terms."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...compose.collection_spec import CollectionSpec, MemberStates
from ...compose.group_spec import GroupSpec, key_schema
from ...compose.keyed import KeyedSpec, KeyedState
from ...compose.window_spec import WindowSpec
from ...core.accumulator import rebuilt
from ...core.conflicts import common_description, merge_schemas
from ...core.spec import Spec
from ...errors import InputError, MergeError
from ...inputs.keys.times import duration, duration_text
from ...internal import spec_of
from ...state.keys import Keys
from ...state.segments import Array, distinct
from ..settings import Settings, checked_template, first_settings, longest_wait
from ..storage.dimensions import group_facts
from ..storage.subtraction import pruned

Description = dict[str, Any]

_ONE_VS_REST = {"one_vs_rest": True}


def settings_of_copy(old: Settings, template: Any, wait: Any) -> str:
    """Return the fact "settings" of a copy. Its default wait is the old one, or what a shorter `keep` allows."""
    given = dict(old.settings)
    if template is not None:
        wanted = json.loads(json.dumps(spec_of(checked_template(template)).description))
        given["template"] = _like_stored(wanted, old.settings["template"])
    window = checked_template(rebuilt(given["template"]))
    keep = spec_of(window).keep
    if wait is None and keep == spec_of(old.window).keep:
        return json.dumps(given)  # even where a new monitor may not have these, since all that waits must go on waiting
    if wait is not None:
        given["wait"] = duration_text(duration("wait", wait))
    elif keep is not None and keep < old.wait:
        given["wait"] = duration_text(longest_wait(keep, "default_label" in given))
    return first_settings(window, given)


def _like_stored(wanted: Description, stored: Description) -> Description:
    """Return `wanted`, but with the buckets and the older defaults of the metrics that are stored already."""
    settings, olds = wanted["settings"], [*_descriptions(stored)]
    if wanted["type"] == "Collection":
        return wanted | {"settings": settings | {"members": [_like_stored(one, stored) for one in settings["members"]]}}
    if wanted["type"] in ("Window", "GroupBy", "Jackknife"):
        settings = settings | {"template": _like_stored(settings["template"], stored)}
        for old in olds if wanted["type"] == "Jackknife" else ():
            if old["type"] == "Jackknife" and settings["buckets"] % old["settings"]["buckets"] == 0:
                settings["buckets"] = old["settings"]["buckets"]
        return wanted | {"settings": settings}
    for old in olds:
        with suppress(MergeError):
            common_description(wanted, old, one_is_old=True)
            return old | {"settings": old["settings"] | _ONE_VS_REST} if settings.get("one_vs_rest") else old
    return wanted


def _source_of(new: Description, olds: list[Description]) -> int | None:
    """Return the place of the old metric whose history the new one takes over."""
    settings = new["settings"]
    if new not in olds and new["type"] == "Curves" and not settings["from_logits"]:
        # Scores that are not logits are ranked as they are either way. Release 0.2 took any, with no such setting.
        new = new | {"settings": {name: value for name, value in settings.items() if name not in _ONE_VS_REST}}
    return olds.index(new) if new in olds else None


def _descriptions(description: Description) -> Iterator[Description]:
    yield description
    if description["type"] in ("Collection", "Window", "GroupBy", "Jackknife"):
        for inner in description["settings"].get("members") or [description["settings"]["template"]]:
            yield from _descriptions(inner)


class Conversion:
    """Turns the states of one Window into those of another, or refuses a change that would lose history."""

    def __init__(self, old: WindowSpec, new: WindowSpec) -> None:
        self._old, self._new, self._panes = old, new, dict[int, int]()
        self.adds_groups = "by" in new.arguments - old.arguments
        self.keeps_panes = old.panes == new.panes
        if old.panes.step.unit == new.panes.step.unit and new.step % old.step:
            raise self._cuts_panes()
        (olds, old_parts), (news, new_parts) = _layers(old.template), _layers(new.template)
        kept = [one for one in news if not (self.adds_groups and isinstance(one, GroupSpec))]
        if (
            [*map(_shape, olds)] != [*map(_shape, kept)]
            or old.arguments - {"by"} != new.arguments - {"by"}
            or "by" in old.arguments - new.arguments
        ):
            raise InputError(
                "may add a GroupBy, and add or drop metrics. Its other containers must be those of the monitor, "
                "in their order and with the same buckets.",
                "template",
            )
        descriptions = [part.description for part in old_parts]
        # For each part of the new template, the place of the same one in the old.
        self._sources = [_source_of(part.description, descriptions) for part in new_parts]
        if all(source is None for source in self._sources):
            problem = "has none of the monitor's metrics, so their history would be lost. Keep one with its settings."
            raise InputError(problem, "template")
        starts = np.cumsum([0, *(len(part.leaves) for part in old_parts)]).tolist()
        self.leaves = [  # likewise, with -1 for a new one
            -1 if source is None else starts[source] + at
            for part, source in zip(new_parts, self._sources, strict=True)
            for at in range(len(part.leaves))
        ]

    def _cuts_panes(self) -> InputError:
        step = self._old.panes.step.setting()
        problem = f"would cut the monitor's panes of {step}. Give a step that is a multiple, in a zone where they fit."
        return InputError(problem, "template")

    def pane(self, old: int) -> int:
        if self.keeps_panes:
            return old
        if old not in self._panes:
            self._panes[old] = self._new.pane_of(self._old.start(old))
            if self._panes[old] != self._new.pane_of(self._old.start(old + 1) - 1):
                raise self._cuts_panes()
        return self._panes[old]

    def panes(self, old: Array) -> Array:
        codes, values = distinct(old)
        return np.array([*map(self.pane, values.tolist())], np.int64)[codes]

    def group(self, old: str) -> str:
        return "null" if self.adds_groups else old

    def state(self, state: KeyedState) -> KeyedState:
        new = self._keyed(self._old, self._new, state)
        if not len(state.keys):
            return new
        codes, values = distinct(self.panes(state.keys.column()))
        new = self._new.rekeyed(new, Keys((values,), (codes,)), new.schema)
        return pruned(self._new, new) if {*self.leaves} != {*range(len(self._old.leaves))} else new

    def _keyed(self, old: KeyedSpec, new: KeyedSpec, state: KeyedState) -> KeyedState:
        members = self._members(old.template, new.template, state.members) if len(state.keys) else new.empty.members
        omitted = np.where(np.array(self.leaves) < 0, 0, state.omitted_by_leaf[:, self.leaves])
        schema = merge_schemas(group_facts(state.schema), members.schema)
        return replace(state, members=members, omitted_by_leaf=omitted, schema=schema, total=None)

    def _members(self, old: Spec, new: Spec, state: Any) -> Any:
        zeros = np.zeros(len(state.counts), np.int64)
        if isinstance(new, GroupSpec) and self.adds_groups:
            members, keys = self._members(old, new.template, state), Keys((np.array([None]),), (zeros,))
            omitted = np.zeros((len(zeros), len(new.leaves)), np.int64)
            return KeyedState(
                np.arange(len(zeros) + 1), keys, members, omitted, zeros, key_schema(keys) | members.schema
            )
        if isinstance(old, KeyedSpec) and isinstance(new, KeyedSpec):
            return self._keyed(old, new, state)
        olds, sources = _part_states(state), iter(self._sources)

        def built(spec: Spec) -> Any:
            if isinstance(spec, CollectionSpec):
                return MemberStates([*map(built, spec.members)])
            return spec.take(spec.empty, zeros) if (source := next(sources)) is None else olds[source]

        return built(new)


def _layers(spec: Spec) -> tuple[list[KeyedSpec], list[Spec]]:
    """Return the containers around all metrics, outermost first, and the members of the Collections inside."""
    around: list[KeyedSpec] = []
    while isinstance(spec, KeyedSpec):
        around, spec = [*around, spec], spec.template
    return around, _parts(spec)


def _parts(spec: Spec) -> list[Spec]:
    return [part for member in spec.members for part in _parts(member)] if isinstance(spec, CollectionSpec) else [spec]


def _part_states(state: Any) -> list[Any]:
    return [part for one in state.members for part in _part_states(one)] if isinstance(state, MemberStates) else [state]


def _shape(spec: KeyedSpec) -> Any:
    return spec.description["type"], spec.description["settings"].get("buckets")
