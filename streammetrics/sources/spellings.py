"""Text labels that differ only in how they were typed, as legit, LEGIT and "legit." do."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..inputs.names import spelling
from ..internal import spec_of, state_of
from ..state.confusion import ConfusionCounts
from .chunk import Field
from .columns import quoted

_ADVICE = (
    "If they are one class, spell them alike, or list the classes in classes=. If they are two, pass exact_labels=True."
)


class Spellings:
    """With `classes`, another spelling of just one of them is that class. Without, a second spelling is refused."""

    def __init__(self, classes: Sequence[str] = (), others: Iterable[str] = ()) -> None:
        """`others` are labels that settings name, such as the ignored one."""
        self._has_classes, self._known = bool(classes), {*classes, *others}
        self._spelt: dict[str, list[str]] = {}
        for label in sorted(self._known):
            self._spelt.setdefault(spelling(label), []).append(label)

    def __call__(self, cells: Field) -> Any:
        """Return a column of text as a dictionary array, with the classes' own spellings."""
        encoded = cells.array.dictionary_encode()
        used = pc.unique(encoded.indices).drop_null()  # Categories may include some that no row has.
        respelt: dict[int, str] = {}
        for code, word in zip(used.to_pylist(), encoded.dictionary.take(used).to_pylist(), strict=True):
            if word in self._known:
                continue
            alike = self._spelt.get(key := spelling(word), [])
            if self._has_classes:
                respelt |= {code: alike[0]} if len(alike) == 1 else {}  # `update` refuses the rest
            elif alike:
                row = pc.index(encoded.indices, code).as_py()
                raise cells.error(row, f"and another label is {quoted(alike[0])}. {_ADVICE}")
            else:
                self._known.add(word)
                self._spelt[key] = [word]
        if not respelt:
            return encoded
        words = [respelt.get(code, word) for code, word in enumerate(encoded.dictionary.to_pylist())]
        return pa.array(words, encoded.dictionary.type).dictionary_encode().take(encoded.indices)


def refuse_two_spellings(merged: Any) -> None:
    """Check the labels of a merged state, since each worker has seen only its own rows."""
    first: dict[str, str] = {}
    for _, state in spec_of(merged).walk(state_of(merged)):
        for part in getattr(state, "parts", ()):
            for label in part.labels if isinstance(part, ConfusionCounts) and part.labels.dtype == object else ():
                if (other := first.setdefault(spelling(label), label)) != label:
                    raise InputError(f"The data frame has the labels {quoted(other)} and {quoted(label)}. {_ADVICE}")
