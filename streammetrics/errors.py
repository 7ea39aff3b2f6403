"""The errors and warnings that the package raises, and imports that name the extra to install."""

import sys
import warnings
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """A batch or a setting was refused, and nothing was changed.

    Where one row is at fault, the message reads "`argument` row `row` `problem`", and the three
    are attributes, so that a caller who knows where the row came from can say that instead.
    """

    def __init__(self, problem: str, argument: str | None = None, row: int | None = None) -> None:
        super().__init__(problem, argument, row)
        self.problem, self.argument, self.row = problem, argument, row

    def __str__(self) -> str:
        place = None if self.row is None else f"row {self.row}"
        return " ".join(part for part in (self.argument, place, self.problem) if part)


class MergeError(ValueError):
    """Two accumulators do not measure the same thing, and nothing was changed."""


class FormatError(ValueError):
    """The bytes are not a saved accumulator that this version can open."""


class InputWarning(UserWarning):
    """Input was accepted, but is probably a slip."""


def warn(message: str) -> None:
    """An InputWarning, pointed at the first caller outside this package."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("streammetrics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the extra '{extra}': "
            f"install streammetrics[{extra}]."
        ) from error
