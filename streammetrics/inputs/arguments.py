"""The arguments of an `update`, by name. Which there are depends on what a container holds."""

from typing import Any

from ..errors import InputError

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "..."})()  # None is a value: a missing one


def named_arguments(
    owner: str, takes: frozenset[str], y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]
) -> dict[str, Any]:
    if "y_true" not in takes:  # only means inside, so this is update(values, sample_weight)
        if y_true is not ABSENT and "values" not in more:
            y_true, more = ABSENT, {"values": y_true, **more}
        if y_pred is None:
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
