"""A monitor's settings, and what follows from them."""

import json
from typing import Any

from ..compose.keyed import MAX_CELLS
from ..compose.window import Window
from ..core.accumulator import rebuilt
from ..errors import InputError
from ..inputs.keys.times import DAY, SECOND, duration, duration_text
from ..internal import spec_of, template_of
from .storage.clock import SKEW
from .storage.store import Fact, Kind
from .storage.values import encoded
from .writing.logged_rows import LogCall
from .writing.scores import scores_template

_BLOCK = 32  # panes, or fewer where that is a large share of `keep`
_SLOTS = 400  # of recent activity that are kept
_LIFETIME = 3653 * DAY  # for which a monitor with no `keep` has room


class Settings:
    """Lengths are in microseconds."""

    def __init__(self, text: Fact) -> None:
        self.text, self.settings = text, json.loads(text)
        self.window = window = checked_template(rebuilt(self.settings["template"]))
        self.templates: dict[Kind, Window] = {"rows": window, "scores": window_like(window, scores_template(window))}
        # Those that blocks are states of.
        self.windows = {kind: window_like(own, template_of(own), keep=None) for kind, own in self.templates.items()}
        keep, step = spec_of(window).keep, spec_of(window).step
        self.block = _BLOCK if keep is None else min(max(keep // step // 8, 1), _BLOCK)
        self.wait = duration("wait", self.settings["wait"])
        self.tick = tick_of(self.wait)
        self.slot = max(min(3600 * SECOND, self.wait // 24), self.wait // 168, 1)
        self.spacing = max(min(self.wait // 10, (keep or self.wait) // 10, 3600 * SECOND), 1)
        self.default_call = self.default = None
        if "default_label" in self.settings:
            self.default_call = default_call(window, self.settings["default_label"])
            label_type, (label,) = encoded(self.default_call.values)
            self.default = label_type, label

    def cutoff(self, now: int) -> int:
        """What was logged before this is past the wait."""
        return (now - self.wait) // self.tick * self.tick

    def block_of(self, pane: int) -> int:
        """Return the first pane of the block that holds this one."""
        return pane // self.block * self.block

    def first_slot(self, now: int) -> int:
        return now // self.slot - _SLOTS

    def last_pane(self, now: int) -> int:
        """Later panes are ahead of the clock."""
        return spec_of(self.window).pane_of(now + min(SKEW, spec_of(self.window).size // 2))

    def first_pane(self, newest: int | None) -> float:
        """Earlier panes are past `keep`."""
        return -float("inf") if newest is None else spec_of(self.window).oldest_kept(newest)


def window_like(window: Window, template: Any, **changes: Any) -> Any:
    """Return an empty Window of `template`, with the settings of another but for `changes`."""
    description = spec_of(window).description
    settings = description["settings"] | {"template": spec_of(template).description} | changes
    return rebuilt(description | {"settings": settings})


def first_settings(window: Window, given: dict[str, Any]) -> str:
    """Return the fact "settings" of a new monitor, or refuse one that would lose rows or come to a stop."""
    keep, step, wait = spec_of(window).keep, spec_of(window).step, 7 * DAY
    if "wait" in given:
        wait = duration("wait", given["wait"])
    elif keep is not None and keep <= wait:
        wait = longest_wait(keep, "default_label" in given)
    if keep is not None and wait > keep:
        raise InputError(
            f"is {duration_text(wait)!r}, which is longer than keep={duration_text(keep)!r}. A label could come after "
            "its pane has expired, and no window would count it. Give a shorter wait= or a longer keep=.",
            "wait",
        )
    if (keep or _LIFETIME) // step >= MAX_CELLS:
        span = "ten years, with no keep=," if keep is None else f"keep={duration_text(keep)!r}"
        raise InputError(
            f"is {duration_text(step)!r}, so {span} would be over {MAX_CELLS:,} panes. "
            "Give the Window a longer step=, or a keep= that is shorter than that.",
            "step",
        )
    return json.dumps({"wait": duration_text(wait)} | given)


def longest_wait(keep: int, has_default_label: bool) -> int:
    """Return the wait that a short `keep` allows. A window gets its default labels after it, and must still be kept."""
    return max(keep // 2, 1) if has_default_label else keep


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
    if spec_of(template).counts_steps:
        raise InputError('A Monitor goes by the clock, so its Window cannot count steps. Give a size such as "1h".')
    if "ids" in spec_of(template).arguments:
        raise InputError("A Monitor keeps sums and no ids, so it cannot hold WorstRows. Leave that out.")
    if not all({"y_true", "y_pred"} <= leaf.roles.keys() for leaf in spec_of(template).leaves):
        raise InputError(
            "A Monitor joins y_pred to y_true, so it cannot hold a Mean, a Ratio or a Distribution. Leave that out."
        )
    return template
