"""Times, lengths and lists of groups, as reasons and pages word them."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

from ...inputs.keys.times import EPOCH, SECOND
from ...present import label

_MOST_NAMES = 5


def names_text(names: Sequence[Any]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(label, names[:_MOST_NAMES])) + more


def moment_text(moment: int | dt.datetime) -> str:
    time = moment if isinstance(moment, dt.datetime) else EPOCH + dt.timedelta(microseconds=moment)
    time = time.astimezone(dt.UTC)
    return f"{time:%Y-%m-%d %H:%M}{f':{time:%S}' if time.second else ''} UTC"


def length_text(microseconds: float) -> str:
    """Roughly, as in "3 min" or "5.2 h"."""
    seconds = microseconds / SECOND
    unit, size = next(pair for pair in (("days", 86400), ("h", 3600), ("min", 60), ("s", 0)) if seconds >= 2 * pair[1])
    amount = seconds / (size or 1)
    return f"{round(amount, 1 if amount < 10 else 0):,g} {unit}"
