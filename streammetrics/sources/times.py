"""Text to moments in time."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..inputs.keys.times import LAST_DATE
from .chunk import Field, first, is_text
from .numbers import NUMBER, matches, present, with_points

_NAIVE, _TIMESTAMP = pa.timestamp("us"), pa.timestamp("us", "UTC")
_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", "T%H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_ZONES = ("", "%z", " %z", " UTC")
_SLASHED = r"^\d\d?/\d\d?/\d{4}"
# Numbers that are likelier to be something else than seconds in 1970.
_DATE = "a date without dashes. If so, pass time_format='%Y%m%d'"
_LOOKALIKES = {
    "a spreadsheet's count of days. Save the column as dates": (30_000, 60_000),
    _DATE: (19_000_101, LAST_DATE),
    "a year. If so, pass time_format='%Y'": (1900, 2100),
}


class Times:
    """Reads the times of one file, whose dates have the day or the month first, but not both."""

    def __init__(self, time_format: str | None, zone: tzinfo | None) -> None:
        """Times with no offset stay naive. Beside some that have one they are put in `zone`, or refused without it."""
        self._given, self._zone = time_format, zone
        self._slashed: str | None = None
        self._formats = [time_format] if time_format else _formats(*_DAYS, "%Y-%m-%d")
        self._saw_seconds = time_format == "%s"

    def __call__(self, cells: Field, untyped: bool) -> Any:
        kind = cells.array.type
        if pa.types.is_temporal(kind):
            return cells.array
        if untyped or self._given or is_text(getattr(cells.array, "dictionary", cells.array)):
            return self._parsed(cells)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            self._refuse_lookalikes(cells.array, cells, [_DATE])
        return cells.array

    def _parsed(self, cells: Field) -> Any:
        text = cells.array if is_text(cells.array) else cells.array.cast(pa.string())
        if self._given is None:
            for iso in (_NAIVE, _TIMESTAMP):
                with suppress(pa.ArrowInvalid):
                    text[:1].cast(iso)  # A cast that fails in every row is slow.
                    return text.cast(iso)
        text = present(text)
        if self._given in (None, "%s"):
            not_number = pc.invert(matches(text, NUMBER))
            if self._given:
                cells.refuse(not_number, "which is not a number of seconds.")
            if first(not_number) is None:
                return self._seconds(with_points(text), cells)
        encoded = text.dictionary_encode()
        words = encoded.dictionary.to_pylist()
        if not (self._given or self._slashed) and (row := first(matches(text, _SLASHED))) is not None:
            self._slashed = _order(text, row, cells)
            self._formats = _formats(self._slashed) + self._formats
        moments: list[Any] = []
        for word in words:
            if (moment := self._parse(word)) is None:
                form = self._given or self._slashed or "%Y-%m-%d %H:%M:%S"
                problem = f"which is not a time of the form {form!r}. Mend it, or give its form in time_format=."
                cells.refuse(pc.equal(text, word), problem)
            moments.append(moment)
        if not any(moment.tzinfo for moment in moments):
            return pa.array(moments, _NAIVE).take(encoded.indices)
        if self._zone is None:
            naive = pa.array([moment.tzinfo is None for moment in moments]).take(encoded.indices)
            cells.refuse(naive, "which has no time zone, though other times have one.")
        aware = [moment if moment.tzinfo else moment.replace(tzinfo=self._zone) for moment in moments]
        return pa.array(aware, _TIMESTAMP).take(encoded.indices)

    def _seconds(self, seconds: Any, cells: Field) -> Any:
        self._refuse_lookalikes(seconds, cells, _LOOKALIKES)
        span = pc.min_max(seconds).as_py()
        if span["min"] is not None and 0 <= span["min"] <= span["max"] <= LAST_DATE:
            # It is settled that they are seconds, which `update` would otherwise doubt.
            return pc.round(pc.multiply(seconds, 1e6)).cast(pa.int64()).cast(_TIMESTAMP)
        return seconds

    def _refuse_lookalikes(self, seconds: Any, cells: Field, meanings: Iterable[str]) -> None:
        span = pc.min_max(seconds).as_py()
        if not self._saw_seconds and span["min"] is not None:
            for meaning in meanings:
                low, high = _LOOKALIKES[meaning]
                if low <= span["min"] and span["max"] <= high:
                    advice = "For seconds since 1970, pass time_format='%s'."
                    cells.refuse(pc.is_valid(seconds), f"which looks like {meaning}. {advice}")
            self._saw_seconds = True

    def _parse(self, word: str) -> datetime | None:
        if self._given is None and not word.isdigit():
            with suppress(ValueError):
                return datetime.fromisoformat(word)
        for index, spelling in enumerate(self._formats):
            with suppress(ValueError, re.error):
                moment = datetime.strptime(word, spelling)
                self._formats.insert(0, self._formats.pop(index))  # The next is likely spelt alike.
                return moment.replace(tzinfo=UTC) if spelling.endswith(("UTC", "Z")) else moment
        return None


def _formats(*days: str) -> list[str]:
    return ["".join(parts) for parts in product(days, _CLOCKS, _ZONES)]


def _order(text: Any, row: int, cells: Field) -> str:
    """Only a day after the 12th tells 31/01 from 01/31."""
    late_day = r"(1[3-9]|[23]\d)"
    for pattern, spelling in ((f"^{late_day}/", "%d/%m/%Y"), (rf"^\d\d?/{late_day}/", "%m/%d/%Y")):
        if first(matches(text, pattern)) is not None:
            return spelling
    raise cells.error(
        row, "where the day or the month may come first. Give its form, such as time_format='%d/%m/%Y %H:%M'."
    )
