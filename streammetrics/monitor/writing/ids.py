"""The ids of a log call. Each has one spelling, so that 7 meets "7" and a UUID meets its text in either case."""

import re
import uuid
from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from ...inputs.settings import is_label, scalar

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
# These find, in ids that each stand between two line ends, those that may have another spelling.
_DIGITS, _CAPITALS = re.compile(r"\n[-0-9][0-9]*+\n"), re.compile(r"\n[0-9a-f-]{0,35}+[A-F]")


def canonical_id(name: int | str | bytes) -> int | str:
    """Return an integer if SQLite's 64 bits hold it, and otherwise text. Schema 2 had wider integers as bytes."""
    if isinstance(name, int):
        return name if is_label(name) else str(name)
    text = name.decode() if isinstance(name, bytes) else name
    if _INTEGER.fullmatch(text) and is_label(number := int(text)):
        return number
    return text.lower() if _UUID.fullmatch(text) else text


def checked_ids(ids: list[Any]) -> list[Any]:
    types = set(map(type, ids))
    if types == {int} and is_label(min(ids)) and is_label(max(ids)):
        return ids
    if not types <= {str}:
        check_unicode(ids)
        return [canonical_id(_checked_id(value, row)) for row, value in enumerate(ids)]
    lines = "\n".join(["", *ids, ""])
    if not lines.isascii():
        check_unicode(ids)
    may_differ = _DIGITS.search(lines) or (lines != lines.lower() and _CAPITALS.search(lines))
    return [*map(canonical_id, ids)] if may_differ else ids


def check_unicode(names: Sequence[Any]) -> None:
    try:
        "".join(names).encode()
    except (TypeError, UnicodeEncodeError):  # some are not text, or some text is not sound
        for name in names:
            if isinstance(name, str) and name.encode(errors="replace").decode() != name:
                raise InputError(f"{name!r} is not valid Unicode, so it cannot be stored. Mend it.") from None


def _checked_id(value: Any, row: int) -> Any:
    name = str(value) if isinstance(value, uuid.UUID) else scalar(value)
    if type(name) not in (int, str):
        raise InputError(f"is {value!r}, but an id must be an integer or a string.", "ids", row)
    return name
