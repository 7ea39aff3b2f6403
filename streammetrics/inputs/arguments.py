"""The arguments of an `update`, by name. Which there are depends on what a container holds."""

from typing import Any

from ..errors import InputError

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "..."})()  # None is a value: a missing one


def named_arguments(
    owner: str,
    takes: frozenset[str],
    positions: tuple[str, ...],
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    more: dict[str, Any],
) -> dict[str, Any]:
    """`positions` names what the first two arguments stand for. After a single one, as in a Mean, comes the weight."""
    if "y_true" not in takes:
        if y_true is not ABSENT and positions[0] not in more:
            y_true, more = ABSENT, {positions[0]: y_true, **more}
        if len(positions) > 1:
            if y_pred is not ABSENT and positions[1] not in more:
                y_pred, more = ABSENT, {positions[1]: y_pred, **more}
        elif y_pred is None:
            y_pred = ABSENT
        elif y_pred is not ABSENT and sample_weight is None:
            y_pred, sample_weight = ABSENT, y_pred
    given = {name: value for name, value in {"y_true": y_true, "y_pred": y_pred, **more}.items() if value is not ABSENT}
    if given.keys() != takes:
        if unknown := given.keys() - takes:
            listed = ", ".join([*sorted(takes), "sample_weight"])
            raise TypeError(f"update() got {min(unknown)}=, but this {owner} takes {listed}.")
        if lacking := takes - given.keys() - {"group_sizes"}:
            hint = " Give each row's id, or that of its user or document." if max(lacking) == "unit" else ""
            raise InputError(f"This {owner} needs {max(lacking)}= in every update().{hint}")
    given["sample_weight"] = sample_weight
    return given
