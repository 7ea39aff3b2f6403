"""Which column plays which part, and how a name is found in a header."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from ..core.accumulator import Accumulator
from ..errors import InputError

A = TypeVar("A", bound=Accumulator)

ROLES = ("y_true", "y_pred", "sample_weight", "by", "time", "unit", "ids", "find", "query")
KEY_ROLES = ("by", "unit", "ids", "query")
# Every file has these two columns: the number of each row's line, and that after the file's name.
LINE, PLACE = "\0line", "\0place"


class MissingColumn(InputError):
    """A source lacks a column that was named."""


@dataclass(frozen=True)
class Columns:
    """The names of the columns that feed each argument of `update`; none where it is not used."""

    y_true: tuple[str, ...]
    y_pred: tuple[str, ...] = ()
    sample_weight: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    query: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    find: tuple[str, ...] = ()  # to search for slices. They go to an observer, and not to `update`
    cut: tuple[str, ...] = ()  # those of `find` that are read as numbers
    time_format: str | None = None
    exact_labels: bool = False
    header: bool = True  # without one, names are only positions, and say nothing of classes

    @classmethod
    def of(cls, time_format: str | None = None, exact_labels: bool = False, header: bool = True, **given: Any) -> Self:
        """From a name, several names or None for each role."""
        names = {role: _names(role, names) for role, names in given.items()}
        return cls(**names, time_format=time_format, exact_labels=exact_labels, header=header)

    @property
    def fields(self) -> list[tuple[str, str]]:
        """(role, name) for each array of a batch, in order. A column may play two roles."""
        return [(role, name) for role in ROLES for name in getattr(self, role)]

    @property
    def names(self) -> list[str]:
        """The columns to read, each once."""
        return list(dict.fromkeys(name for _, name in self.fields))


def _names(role: str, given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    # pandas allows integers as names.
    names = (given,) if isinstance(given, str | int) or not hasattr(given, "__len__") else tuple(given)
    if not all(isinstance(name, str | int) for name in names) or len(set(names)) < len(names):
        raise InputError("takes the names of columns, each once, and not their values.", role)
    if len(names) > 1 and role in ("sample_weight", "time", "unit", "ids", "query"):
        raise InputError(f"takes one column, but got {quoted_names(names)}.", role)
    return names


def fold(name: Any) -> str:
    """Return a name without the differences that people do not see as such: case, outer spaces, accent coding."""
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def find(names: Sequence[str], header: Sequence[Any], source: str) -> list[int]:
    """Return the position in `header` of each name. An exact match goes before a folded one."""
    exact: dict[Any, list[int]] = {}
    folded: dict[Any, list[int]] = {}
    for position, title in enumerate(header):
        exact.setdefault(title, []).append(position)
        folded.setdefault(fold(title), []).append(position)
    positions = []
    first_names: dict[int, str] = {}
    for name in names:
        matches = exact.get(name) or folded.get(fold(name), [])
        if not matches:
            raise MissingColumn(f"{source} has no column {name!r}. Its columns are {quoted_names(header)}.")
        if len(matches) > 1:
            raise InputError(f"{source} has {len(matches)} columns named {name!r}. Rename all but one.")
        if str(other := first_names.setdefault(matches[0], name)) != str(name):
            raise InputError(f"{other!r} and {name!r} are one column of {source}. If that is meant, spell them alike.")
        positions.append(matches[0])
    return positions


def find_paths(names: Sequence[str], paths: list[tuple[Any, ...]], source: str) -> list[tuple[Any, ...]]:
    """As `find`, where "a.b" may be the field b of the column a. A column that is itself named so goes first."""
    whole = {path[0] for path in paths if len(path) == 1}
    paths = [path for path in paths if len(path) == 1 or ".".join(map(str, path)) not in whole]
    return [paths[position] for position in find(names, [".".join(map(str, path)) for path in paths], source)]


def quoted(value: Any) -> str:
    """Return a value for a message: short, and with its control characters escaped."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def quoted_names(values: Sequence[Any]) -> str:
    return ", ".join(map(quoted, values[:30])) + (f" and {len(values) - 30:,} more" if len(values) > 30 else "")


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
