"""What stops two states from being added: other settings, input of another schema, or a limit."""

import json
from typing import Any

from ..errors import InputError, MergeError
from ..inputs.batch import Schema
from ..inputs.settings import listed

OUTPUTS = "number of outputs"  # of a Regression
# Format 1 had no such settings, so what it stored goes with either value.
_NEWER_SETTINGS = frozenset({"multioutput", "one_vs_rest", "unanswered"})


class Conflict(Exception):
    """Two states cannot be added. It reaches the user as an InputError or a MergeError."""

    def of_batch(self) -> InputError:
        return InputError(f"The batch cannot be added to this accumulator: {self}")


def merge_schemas(known: Schema, *others: Schema) -> Schema:
    for other in others:
        if not other.items() <= known.items():
            for fact in known.keys() & other.keys():
                if known[fact] != other[fact]:
                    raise Conflict(f"the {fact} is {known[fact]} here and {other[fact]} there. {_fix(fact)}")
            known = known | other
    return known


def _fix(fact: str) -> str:
    return "To pool all elements, pass multioutput=False." if fact == OUTPUTS else "Make them the same."


def check_countable(*rows: int) -> None:
    if max(rows) >= 2**63:
        raise Conflict("together they have 2**63 rows or more, which cannot be counted.")


def as_text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def common_description(mine: Any, theirs: Any, *, one_is_old: bool = False) -> Any:
    """Return the type and settings of the sum of two accumulators, or raise a MergeError that names a difference."""
    if mine is theirs or mine == theirs:
        return mine
    mine, theirs = (_yielding(*pair, one_is_old) for pair in ((mine, theirs), (theirs, mine)))
    refuse_difference(mine, theirs)
    return mine


def _yielding(mine: Any, theirs: Any, one_is_old: bool) -> Any:
    """Return `mine`, with their setting wherever mine gives way to it."""
    if isinstance(mine, list) and isinstance(theirs, list) and len(mine) == len(theirs):
        return [_yielding(one, other, one_is_old) for one, other in zip(mine, theirs, strict=True)]
    if not (isinstance(mine, dict) and isinstance(theirs, dict)):
        return mine
    found = {key: _yielding(value, theirs.get(key), one_is_old) for key, value in mine.items()}
    if mine.keys() == theirs.keys() == {"type", "settings"} and mine["type"] == theirs["type"]:
        own, other = found["settings"], theirs["settings"]
        unstated = {"better"} if mine["type"] == "Mean" else _NEWER_SETTINGS if one_is_old else set()
        own |= {key: other[key] for key in other.keys() - own.keys() if key in unstated}
        if mine["type"] == "Jackknife" and own["buckets"] % other["buckets"] == 0:
            own["buckets"] = other["buckets"]  # a bucket is the hash modulo this, so the finer ones fold
    return found


def refuse_difference(mine: Any, theirs: Any, name: str = "type") -> None:
    """Name the innermost setting in which two descriptions differ."""
    if mine is theirs or mine == theirs or as_text(mine) == as_text(theirs):  # the second for NaN
        return
    if isinstance(mine, dict) and isinstance(theirs, dict):
        for key in mine | theirs:  # a setting at its default may be left out
            refuse_difference(mine.get(key), theirs.get(key), key)
    if isinstance(mine, list) and isinstance(theirs, list) and len(mine) == len(theirs):
        for at, (one, other) in enumerate(zip(mine, theirs, strict=True)):
            if isinstance(one, dict) or len(mine) > 8:
                refuse_difference(one, other, f"{name}[{at}]")
    here, there = (_brief(value) for value in (mine, theirs))
    raise MergeError(f"Cannot combine: {name} is {here} here and {there} there. Create both with the same settings.")


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return listed([item["type"] if isinstance(item, dict) else item for item in value])
    return repr(value)
