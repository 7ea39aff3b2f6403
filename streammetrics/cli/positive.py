"""The command reads two columns of scores for the labels 0 and 1 as it reads one: class 1 is the positive one."""

from typing import Any

from ..compose.templates import with_settings
from ..inputs.classes.classified import SCORE_COLUMNS

_BINARY = (None, 2, [0, 1], [1, 0])


def with_positive_class(accumulator: Any) -> Any:
    """The same state under `pos_label=1`, for reading only: saved, it would not merge with the original's kind."""
    readings = [leaf.settings for leaf in accumulator._spec.leaves if "pos_label" in leaf.settings]
    if not readings or any(own["pos_label"] is not None or own["classes"] not in _BINARY for own in readings):
        return accumulator
    state = accumulator._state()
    return (
        with_settings(accumulator, {"pos_label": 1})._of(state) if state.form.get(SCORE_COLUMNS) == 2 else accumulator
    )
