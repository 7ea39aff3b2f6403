"""The arguments of an `update`, by name. Which there are depends on what a container holds."""

from collections.abc import Sequence
from typing import Any

from ..errors import InputError

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "..."})()  # None is a value: a missing one
LOG_PROBS = "log_probs"


def named_arguments(
    owner: str,
    takes: frozenset[str],
    leaves: Sequence[Any],
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    more: dict[str, Any],
) -> dict[str, Any]:
    """Return the arguments of a call by name.

    With no `y_true`, the positions stand for the first metric's inputs. After a single one comes the weight.
    """
    if "y_true" not in takes:
        positions = tuple(leaves[0].roles)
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
    if LOG_PROBS in given and LOG_PROBS not in takes:
        takes = _with_log_probs(owner, takes, given, leaves)
    if given.keys() != takes:
        if unknown := given.keys() - takes:
            listed = ", ".join([*sorted(takes), "sample_weight"])
            raise TypeError(f"update() got {min(unknown)}=, but this {owner} takes {listed}.")
        if lacking := takes - given.keys() - {"group_sizes", "ids"}:
            hint = " Give each row's id, or that of its user or document." if max(lacking) == "unit" else ""
            raise InputError(f"This {owner} needs {max(lacking)}= in every update().{hint}")
    given["sample_weight"] = sample_weight
    return given


def _with_log_probs(owner: str, takes: frozenset[str], given: dict[str, Any], leaves: Sequence[Any]) -> frozenset[str]:
    """Return the arguments of a call that has the truth's log-probabilities in place of scores."""
    others = [leaf.kind.__name__ for leaf in leaves if "y_pred" in leaf.roles and not leaf.kind._takes_log_probs]
    if others or "y_pred" not in takes:
        raise InputError(f"is only for a LogLoss, and not for {(others or [owner])[0]}. Update that apart.", LOG_PROBS)
    if "y_pred" in given:
        raise InputError("stands in the place of y_pred. Give one of the two.", LOG_PROBS)
    return takes - {"y_pred"} - ({"y_true"} - given.keys()) | {LOG_PROBS}
