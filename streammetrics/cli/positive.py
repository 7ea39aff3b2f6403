"""The command reads two columns of scores for the labels 0 and 1 as it reads one: class 1 is the positive one."""

from typing import Any

from ..compose.templates import with_settings
from ..inputs.classes.classified import SCORE_COLUMNS
from ..internal import spec_of, state_of, with_state

_BINARY = (None, 2, [0, 1], [1, 0])


def with_positive_class(accumulator: Any) -> Any:
    """The same state under `pos_label=1`, for reading only: saved, it would not merge with the original's kind."""
    readings = [leaf.settings for leaf in spec_of(accumulator).leaves if "pos_label" in leaf.settings]
    if not readings or any(own["pos_label"] is not None or own["classes"] not in _BINARY for own in readings):
        return accumulator
    state = state_of(accumulator)
    return (
        with_state(with_settings(accumulator, {"pos_label": 1}), state)
        if state.schema.get(SCORE_COLUMNS) == 2
        else accumulator
    )
