"""Keys that experiment trackers take. MLflow is the strictest: it allows few signs, and makes a path of each key."""

import re
import zlib
from collections import Counter
from collections.abc import Mapping

_WORDS = {"@": "_at_", "<": "lt_", ">": "gt_", "=": "eq_", "+": "_plus"}
_LONGEST = 250


def with_plain_keys(values: Mapping[str, float]) -> dict[str, float]:
    """Return the values under keys such as accuracy_at_5. Keys that would fall together get a suffix each."""
    plain = [*map(_plain, values)]
    uses = Counter(plain)
    return {
        new if new == key or (uses[new] == 1 and len(new) < _LONGEST) else _suffixed(new, key): value
        for new, (key, value) in zip(plain, values.items(), strict=True)
    }


def _plain(key: str) -> str:
    parts = re.sub(r"[^\w./ -]", lambda sign: _WORDS.get(sign[0], "_"), key).split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)[:_LONGEST]


def _suffixed(plain: str, key: str) -> str:
    return f"{plain[: _LONGEST - 9]}_{zlib.crc32(key.encode(errors='surrogatepass')):08x}"
