"""How numbers, classes and groups are written for people."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

_LONGEST = 60  # characters of a label


def number(value: float) -> str:
    """Return four decimals, or fewer where five digits are reached. A value that is not 1 never reads as 1."""
    if isinstance(value, int):
        return f"{value:,}"
    if value and not 0.01 <= abs(value) < 1e12:
        return f"{value:#.3g}"
    if 0.99995 <= value < 1:
        return f"{value:.{-math.floor(math.log10(1 - value))}f}"
    return f"{value:,.{max(5 - len(str(int(abs(value)))), 0)}f}"


def rounded(value: float) -> str:
    """Return about three digits, for a sentence or for large type."""
    if 99.95 <= abs(value) < 1e8:
        return f"{value:,.{int(abs(value) < 999.95)}f}"
    return number(value) if 0.9995 <= value < 1 else f"{value:#.3g}" if value else "0"


def percent(share: float) -> str:
    """Return a share with the digits that it takes to tell nearly all from all, and nearly none from none."""
    rest = min(share, 1 - share)
    if rest == 0:
        return f"{share:.0%}"
    if not 0 < rest < 0.01:
        return f"{share:.1%}"
    return f"{share * 100:.{min(-math.floor(math.log10(rest)) - 1, 15)}f}".rstrip("0").rstrip(".") + "%"


def p_value(chance: float) -> str:
    return "" if math.isnan(chance) else "<0.001" if chance < 0.001 else f"{chance:.3f}"


def compact(amount: float) -> str:
    """Return about four characters, for a cell of a heat map."""
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(scale * 0.9995, 1e4) <= amount < 1e12:
            return f"{amount / scale:.3g}{suffix}"
    return f"{amount:.0f}" if 100 <= amount < 1e4 else f"{amount:.3g}"


def in_words(names: Sequence[str], most: int = 5) -> str:
    """Return "a, b and c", or the first of many names and how many more there are."""
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def text_width(text: str) -> int:
    """Return the columns that a text takes in a terminal."""
    spacing = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)


def printable(text: str) -> str:
    """Return the text with newlines, escape codes and other invisible characters written as Python writes them."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def shortened(text: str, most: int) -> str:
    # Long labels tend to differ at the end, so that is kept.
    return text if len(text) <= most else f"{text[: most // 2 - 1]}...{text[2 - most // 2 :]}"


def shortened_apart(texts: Sequence[str], most: int) -> list[str]:
    """Shorten each text. Those that would then read alike keep the part where they differ, or else get a number."""
    short = [shortened(text, most) for text in texts]
    for places in _alike(short):
        own = [texts[at] for at in places]
        if len(set(own)) > 1:
            shared = next((at for at, letters in enumerate(zip(*own, strict=False)) if len(set(letters)) > 1), None)
            start = max((min(map(len, own)) if shared is None else shared) - most // 4, 0)
            for at, text in zip(places, own, strict=True):
                head = f"{text[: most // 4]}..." if start > most // 4 + 3 else ""
                rest = text[start if head else 0 :]
                room = most - len(head)
                short[at] = head + (rest if len(rest) <= room else f"{rest[: max(room - 3, most // 2)]}...")
    for places in _alike(short):
        for nth, at in enumerate(places, 1):
            short[at] += f" #{nth}"
    return short


def _alike(texts: Sequence[str]) -> list[list[int]]:
    """Return the places of each text that occurs more than once."""
    places = defaultdict(list)
    for at, text in enumerate(texts):
        places[text].append(at)
    return [own for own in places.values() if len(own) > 1]


def whole_label(value: Any) -> str:
    """Return the name of a class or a group, quoted where its ends would not show."""
    if isinstance(value, tuple):
        return " / ".join(map(whole_label, value))
    text = "(missing)" if value is None else str(value)
    return text if text and text == text.strip() else repr(text)


def label(value: Any) -> str:
    """Return the name of a class or a group, less the middle of a long one."""
    return " / ".join(map(label, value)) if isinstance(value, tuple) else shortened(whole_label(value), _LONGEST)


def labels(values: Iterable[Any]) -> list[str]:
    """Return the names of classes or groups that are shown together, no two of them alike."""
    return shortened_apart([*map(whole_label, values)], _LONGEST)
