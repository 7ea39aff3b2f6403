"""What the address of the live page says: the range, the model, the metric and the group."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

from ...errors import InputError
from ...inputs.keys.times import duration
from ...monitor.alerts.parts import WHOLE
from ...present import Link
from ...present.spelling import whole_label

ALL = "all"


class Selection(NamedTuple):
    """All rows, or one group, or with a `dimension` all groups that have `key` at that position."""

    key: Any = WHOLE
    dimension: int | None = None

    def key_of(self, group: Any) -> Any:
        """Return the part of a group's key that this selection looks at."""
        if self.dimension is not None and isinstance(group, tuple) and self.dimension < len(group):
            return group[self.dimension]
        return group

    def holds(self, group: Any) -> bool:
        return self.key is WHOLE or self.key_of(group) == self.key


class Place(NamedTuple):
    """Where the reader is. Each field is a parameter of the address, and "" is its default."""

    range: str = ""
    group: str = ""  # its key, as JSON
    by: str = ""  # the position of the one dimension that groups go by
    model: str = ""
    metric: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        place = cls(*(query.get(name, "") for name in cls._fields))
        if place.range not in ("", ALL):
            duration("range", place.range)
        if place.by and not (place.by.isdecimal() and len(place.by) < 4):
            raise InputError("is the position of a dimension, from 0.", "by")
        return place

    @property
    def href(self) -> str:
        return "?" + urlencode({name: text for name, text in self._asdict().items() if text})

    @property
    def selection(self) -> Selection:
        try:
            key = json.loads(self.group) if self.group else WHOLE
        except (ValueError, RecursionError):
            key = self.group  # It was typed without its quotes.
        parts = key if isinstance(key, list) else [key]
        if any(isinstance(part, list | dict) for part in parts):
            key = self.group  # No group has such a key.
        return Selection(tuple(key) if isinstance(key, list) else key, int(self.by) if self.by else None)

    def at(self, key: Any) -> Self:
        return self._replace(group="" if key is WHOLE else json.dumps(key))

    def link(self, group: Any) -> Link:
        """Return a link to the page of a group that has all its dimensions."""
        return Link(name_of(group), self._replace(by="").at(group).href)

    def choice(self, field: str, value: str, name: str, is_current: bool) -> Link:
        """Return an entry of a menu, which changes one field."""
        return Link(name, type(self)(**self._asdict() | {field: value}).href, is_current)


def name_of(group: Any) -> str:
    """A name is never shortened, since a banner cannot know which others it would then look like."""
    return "all rows" if group is WHOLE else whole_label(group)
