"""A monitor's settings, and what follows from them."""

import json
from typing import Any

from ..compose.window import Window
from ..core.accumulator import rebuilt
from ..errors import InputError
from ..inputs.keys.times import SECOND, duration
from ..internal import spec_of, template_of
from .storage.clock import SKEW
from .storage.store import Fact, StateTable
from .storage.values import encoded
from .writing.logged_rows import LogCall
from .writing.scores import scores_template


class Settings:
    """Lengths are in microseconds."""

    def __init__(self, text: Fact) -> None:
        self.text, self.settings = text, json.loads(text)
        self.window = window = checked_template(rebuilt(self.settings["template"]))
        self.windows: dict[StateTable, Window] = {"pieces": window, "score_pieces": scores_template(window)}
        self.wait = duration("wait", self.settings["wait"])
        self.tick = tick_of(self.wait)
        self.spacing = max(min(self.wait // 10, (spec_of(window).keep or self.wait) // 10, 3600 * SECOND), 1)
        self.default_call = self.default = None
        if "default_label" in self.settings:
            self.default_call = default_call(window, self.settings["default_label"])
            label_type, (label,) = encoded(self.default_call.values)
            self.default = label_type, label

    def cutoff(self, now: int) -> int:
        """What was logged before this is past the wait."""
        return (now - self.wait) // self.tick * self.tick

    def last_pane(self, now: int) -> int:
        """Later panes are ahead of the clock."""
        return (now + min(SKEW, spec_of(self.window).size // 2)) // spec_of(self.window).step

    def first_pane(self, newest: int | None) -> float:
        """Earlier panes are past `keep`."""
        return -float("inf") if newest is None else spec_of(self.window).oldest_kept(newest)


def tick_of(wait: int) -> int:
    """Waiting halves are counted by the tick, so that counting them is quick however many there are."""
    return max(wait // 10_000, 1)


def default_call(window: Window, label: Any) -> LogCall:
    try:
        call = LogCall(window, 0, "y_true", label)
        call.check({})
    except InputError as error:
        raise InputError(f"is {label!r}, which is not a label for this template: {error}", "default_label") from None
    return call


def checked_template(template: Any) -> Window:
    if not isinstance(template, Window) or "time" in spec_of(template_of(template)).arguments:
        raise InputError('A Monitor needs one Window, outermost, as in Window(GroupBy(metrics), "1h").')
    if not all({"y_true", "y_pred"} <= leaf.roles.keys() for leaf in spec_of(template).leaves):
        raise InputError(
            "A Monitor joins y_pred to y_true, so it cannot hold a Mean or a Distribution. Leave that out."
        )
    return template
