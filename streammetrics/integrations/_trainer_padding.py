"""Finding the Transformers padding value among labels, without waiting for the device that holds them."""

from typing import Any

from ..core.accumulator import Accumulator
from ..errors import InputError
from ..inputs.roles import Role
from ..internal import spec_of

_PADDING = -100
_PADDED = f"The labels are padded with {_PADDING}. Give the accumulator ignore={_PADDING}."
_WRAPPED = (
    f"The Trainer padded the labels with {_PADDING}, which their type cannot hold. "
    f"Make them signed integers, and give the accumulator ignore={_PADDING}."
)
_MAYBE_PADDED = (
    f"Some labels are {_PADDING}. If that is padding, give the accumulator ignore={_PADDING}. "
    "If they are real amounts, give ComputeMetrics padded=False."
)


class PaddingCheck:
    """The check of one evaluation's labels. What it finds on a device stays there until `settle`."""

    def __init__(self, template: Accumulator, padded: bool) -> None:
        self._padded, self._ignored = padded, _ignores_padding(spec_of(template).description)
        self._amounts = all(leaf.roles.get("y_true") in (Role.NUMBER, None) for leaf in spec_of(template).leaves)
        self._found: dict[tuple[str, Any], Any] = {}  # a flag for each message and device

    def add(self, labels: Any, logits: Any) -> None:
        if _is_unsigned(labels):
            # Two masks of an unsigned type may well agree on that value.
            if _has_positions(labels, logits) and not _is_unsigned(logits):
                self._note(_WRAPPED, _ends_padded(labels) & _ends_padded(logits))
        elif self._ignored:
            return
        elif "int" in str(labels.dtype) or not self._amounts:
            self._note(_PADDED, labels == _PADDING)
        elif _has_positions(labels, logits):
            # An amount may really be -100. The Trainer pads the predictions too, but a collator does not.
            self._note(_PADDED, _ends_padded(labels) & _ends_padded(logits))
            if self._padded:
                self._note(_MAYBE_PADDED, labels == _PADDING)

    def _note(self, message: str, mask: Any) -> None:
        found = mask.any()
        if not getattr(found, "is_cpu", True):
            place = message, found.device
            self._found[place] = found | self._found.get(place, False)
        elif found:
            raise InputError(message)

    def settle(self) -> None:
        found, self._found = {message for (message, _), flag in self._found.items() if flag}, {}
        if found:
            raise InputError(min(found - {_MAYBE_PADDED} or found))


def _ignores_padding(description: Any) -> bool:
    """At any depth, since a collection holds the setting for members that do not take it."""
    if isinstance(description, dict):
        return description.get("ignore") == _PADDING or any(map(_ignores_padding, description.values()))
    return isinstance(description, list) and any(map(_ignores_padding, description))


def _is_unsigned(array: Any) -> bool:
    return "uint" in str(array.dtype) or "bool" in str(array.dtype)


def _has_positions(labels: Any, logits: Any) -> bool:
    """Padding lengthens the second axis."""
    return bool(labels.ndim > 1 and 0 not in labels.shape and logits.shape[:2] == labels.shape[:2])


def _ends_padded(array: Any) -> Any:
    """For each row. In an unsigned type the padding wraps round."""
    last = array[:, -1].reshape(len(array), -1)
    if "bool" in str(array.dtype):
        return last.all(1)
    return (last == (_PADDING % 256**array.itemsize if _is_unsigned(array) else _PADDING)).all(1)
