"""How an entry says where its predictions belong: the model, the pane and the group of each."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from .store import DEFAULT_MODEL, Entry

SEVERAL = "*"  # and their number, in place of the cell of an entry that holds the predictions of several models

Prediction = Sequence[Any]  # its cell's text, its value, its weight, and when it was logged


class Cell(NamedTuple):
    """What a prediction shares with many others. One column of text is quicker to store than four."""

    pane: int
    pred_type: str
    group: str  # the key as JSON, which is an object where dimensions have names. With no GroupBy it is ""
    model: str = DEFAULT_MODEL

    def __str__(self) -> str:
        model = "" if self.model == DEFAULT_MODEL else f":{quote(self.model)}"
        return f"{self.pane}{model}|{self.pred_type}|{self.group}"


@lru_cache(4096)
def parse_cell(text: str) -> Cell:
    start, pred_type, group = text.split("|", 2)
    pane, _, model = start.partition(":")
    return Cell(int(pane), pred_type, group, unquote(model) or DEFAULT_MODEL)


def group_key_of(group: str) -> Any:
    """Return a group's key from its text, with a list for a tuple."""
    key = json.loads(group or "null")
    if isinstance(key, dict):
        return [*key.values()] if len(key) > 1 else next(iter(key.values()))
    return key


@lru_cache(4096)
def dimensions_in(group: str) -> tuple[str, ...] | int:
    """Return the names of a key's dimensions, or the length of a tuple with no names, or 0 for a lone key."""
    key = json.loads(group) if group.startswith(("{", "[")) else ()
    return tuple(key) if isinstance(key, dict) else len(key)


def predictions_in(cell: str | None) -> int:
    """Return how many predictions an entry with this cell holds."""
    return 0 if cell is None else int(cell[1:]) if cell.startswith(SEVERAL) else 1


def predictions_of(entry: Entry) -> list[Prediction]:
    if predictions_in(entry.cell) > 1:
        return list(json.loads(entry.pred))
    return [] if entry.cell is None else [(entry.cell, entry.pred, entry.weight, entry.logged)]


def with_predictions(entry: Entry, predictions: Sequence[Prediction]) -> Entry:
    """All models share the id's one entry, so whoever holds it sees the label and every prediction."""
    several = f"{SEVERAL}{len(predictions)}", json.dumps(predictions), 1
    return Entry._make([*entry[:2], *(predictions[0][:3] if len(predictions) == 1 else several), *entry[5:]])
