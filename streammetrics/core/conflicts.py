"""What stops two states from being added: other settings, input of another form, or a limit."""

import json
from typing import Any

from ..errors import InputError, MergeError
from ..inputs.batch import Form
from ..inputs.settings import listed


class Conflict(Exception):
    """Two states cannot be added. It reaches the user as an InputError or a MergeError."""

    def of_batch(self) -> InputError:
        return InputError(f"The batch cannot be added to this accumulator: {self}")


def agreed(known: Form, *others: Form) -> Form:
    for other in others:
        if not other.items() <= known.items():
            for fact in known.keys() & other.keys():
                if known[fact] != other[fact]:
                    raise Conflict(f"the {fact} is {known[fact]} here and {other[fact]} there. Make them the same.")
            known = known | other
    return known


def check_countable(*rows: int) -> None:
    if max(rows) >= 2**63:
        raise Conflict("together they have 2**63 rows or more, which cannot be counted.")


def as_text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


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
