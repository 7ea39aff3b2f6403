"""Where the spans of a sequence of tags lie, by seqeval's rules."""

import re
from typing import NamedTuple

import numpy as np

from ..inputs.arrays.column import Array

SCHEMES = {None: "OBIESLU", "IOB2": "OBI", "IOBES": "OBIES", "BILOU": "OBILU"}  # the prefixes of each
_OUTSIDE, _BEGIN, _INSIDE, _END, _SINGLE = range(5)


class Tag(NamedTuple):
    prefix: str
    kind: str


def parsed(tag: object, scheme: str | None) -> Tag | None:
    """Return a tag's prefix and kind, or None if it is no tag of the scheme. A tag with no kind has the kind "_"."""
    match = re.fullmatch(r"(?s)O|[BIESLU](?:-(.*))?", tag) if isinstance(tag, str) else None
    return Tag(match[0][0], match[1] or "_") if match and match[0][0] in SCHEMES[scheme] else None


def prefix_number(tag: Tag) -> int:
    """BILOU's L and U are other names for E and S."""
    return "OBIES".index({"L": "E", "U": "S"}.get(tag.prefix, tag.prefix))


def span_starts(prefixes: Array, kinds: Array, is_first: Array, scheme: str | None) -> Array:
    """Return the place of each span's first token at its last, and elsewhere -1.

    `is_first` marks where sentences begin.
    """
    before = np.where(is_first, _OUTSIDE, np.roll(prefixes, 1))
    after = np.where(np.roll(is_first, -1), _OUTSIDE, np.roll(prefixes, -1))
    goes_on = _among(before, _BEGIN, _INSIDE) & (kinds == np.roll(kinds, 1))
    if scheme is None:
        # Any tag that cannot go on with the span before it opens one.
        alike = (before != _OUTSIDE) & (kinds == np.roll(kinds, 1))
        opens = (
            ~alike
            | _among(prefixes, _BEGIN, _SINGLE)
            | (_among(before, _END, _SINGLE) & _among(prefixes, _INSIDE, _END))
        )
        closes = (after == _OUTSIDE) | (kinds != np.roll(kinds, -1)) | _among(prefixes, _END, _SINGLE)
        closes |= _among(prefixes, _BEGIN, _INSIDE) & _among(after, _BEGIN, _SINGLE)
    else:
        opens = ~(goes_on & _among(prefixes, _INSIDE, _END))
        closes = np.roll(opens, -1)
    starts = np.maximum.accumulate(np.where(opens, np.arange(len(opens)), 0))
    if scheme is not None:
        closes &= _among(prefixes[starts], _BEGIN, _SINGLE)
    if scheme not in (None, "IOB2"):
        closes &= _among(prefixes, _END, _SINGLE)
    return np.where(closes & (prefixes != _OUTSIDE), starts, -1)


def stray_tags(prefixes: Array, starts: Array) -> Array:
    """Mark the tokens that are not O, and yet lie in none of the spans that `span_starts` found."""
    next_start = np.minimum.accumulate(np.where(starts >= 0, starts, len(starts))[::-1])[::-1]
    return np.asarray((prefixes != _OUTSIDE) & (next_start > np.arange(len(starts))))


def _among(prefixes: Array, *chosen: int) -> Array:
    return np.asarray((sum(1 << prefix for prefix in chosen) >> prefixes.astype(np.uint8)) & 1, bool)
