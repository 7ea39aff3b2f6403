"""Text to numbers."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .chunk import Field, first

MISSING = r"(?i)^(|na|n/a|#n/a|<na>|nan|nat|null|none|\\N)$"
NUMBER = r"(?i)^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)$"
_GROUPED = r"^[+-]?\d{1,3}([.,' \x{a0}\x{202f}]\d{3})+([.,]\d+)?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def matches(text: Any, pattern: str) -> Any:
    return pc.match_substring_regex(text, pattern)


def present(text: Any) -> Any:
    """Return the text without outer spaces, and null where it spells a missing value."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(matches(text, MISSING), None, text)


def booleans_as_digits(text: Any) -> Any:
    lower = pc.ascii_lower(text)
    digit = pc.equal(lower, "true").cast(pa.int8()).cast(text.type)
    return pc.if_else(pc.is_in(lower, pa.array(["true", "false"], text.type)), digit, text)


def with_points(text: Any) -> Any:
    return pc.replace_substring(text, ",", ".").cast(pa.float64())


class Numbers:
    """Reads the numbers of one file, which has decimal points or decimal commas but not both."""

    def __init__(self, semicolons: bool = False) -> None:
        self.semicolons = semicolons
        self._seen: dict[str, str] = {}  # Each decimal mark, and where it was first seen.

    def __call__(self, cells: Field) -> Any:
        if "," not in self._seen:
            with suppress(pa.ArrowInvalid):
                numbers = cells.array.cast(pa.float64())
                self._note_mark(".", cells)
                return numbers
        text = booleans_as_digits(present(cells.array))
        if (row := first(pc.invert(matches(text, NUMBER)))) is not None:
            if matches(text[row : row + 1], _GROUPED)[0].as_py():
                raise cells.error(row, "which has thousands separators. Save the numbers without them.")
            raise cells.error(row, "which is not a number.")
        self._note_mark(".", cells)
        # Semicolons between fields are there to free the comma for decimals.
        if "," not in self._seen and not self.semicolons:
            doubtful = matches(text, _MAYBE_THOUSANDS)
            if first(pc.and_not(pc.match_substring(text, ","), doubtful)) is None:
                cells.refuse(doubtful, "where the comma may mark decimals or thousands. Write it without one.")
        self._note_mark(",", cells)
        return with_points(text)

    def _note_mark(self, mark: str, cells: Field) -> None:
        if mark in self._seen or (row := first(pc.match_substring(cells.array, mark))) is None:
            return
        for other, place in self._seen.items():
            raise cells.error(
                row,
                f"but {place} has {other!r} in its number, so one of the two may mark thousands. "
                "Save the file with one decimal mark and no thousands separators.",
            )
        self._seen[mark] = cells.place(row)
