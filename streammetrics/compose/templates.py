"""Taking empty copies of the accumulators that a container is made from."""

from typing import Any

from ..core.accumulator import Accumulator, rebuilt
from ..core.spec import Spec
from ..errors import InputError
from ..inputs.settings import DEFAULTS

MAX_DEPTH = 300  # Python's stack has room for little more


def depth_around(members: list[Spec]) -> int:
    if (depth := 1 + max(member.depth for member in members)) > MAX_DEPTH:
        raise InputError(f"Containers can be nested {MAX_DEPTH} deep at most. Put the members side by side.")
    return depth


def checked_template(template: Any) -> Accumulator:
    if isinstance(template, type) and issubclass(template, Accumulator):
        raise InputError(f"Give an accumulator, not its class: {template.__name__}().")
    if not isinstance(template, Accumulator):
        hint = " Rolling must be outermost." if type(template).__name__ == "Rolling" else ""
        raise InputError(f"Expected an accumulator, such as ConfusionMatrix(), not a {type(template).__name__}.{hint}")
    return template


def with_settings(template: Accumulator, settings: dict[str, Any]) -> Accumulator:
    """Return an empty copy, in which each leaf has those of the reading `settings` that it takes."""
    if not settings:
        return template.empty()
    return rebuilt(_overridden(template._spec.description, settings))


def _overridden(description: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    own = dict(description["settings"])
    if isinstance(own.get("members"), list) and "names" in own:
        own["members"] = [_overridden(member, settings) for member in own["members"]]
    elif isinstance(own.get("template"), dict) and own["template"].keys() == {"type", "settings"}:
        own["template"] = _overridden(own["template"], settings)
    for name in own.keys() & settings.keys():
        if repr(own[name]) not in (repr(DEFAULTS[name]), repr(settings[name])):
            raise InputError(
                f"{name} is {settings[name]!r} for the Collection, but {own[name]!r} for its {description['type']}. "
                "Give it in one place."
            )
        own[name] = settings[name]
    return {"type": description["type"], "settings": own}
