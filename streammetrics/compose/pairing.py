"""Whether two Jackknives measure the same thing, on the same units."""

from typing import Any

import numpy as np

from ..core.conflicts import refuse_difference
from ..core.spec import Spec
from ..errors import MergeError
from ..inputs.settings import DEFAULTS
from .keyed import KeyedState

# These say how a model's output is read or stored, and not what is measured of it.
_MAY_DIFFER = (DEFAULTS.keys() - {"pos_label"}) | {
    "threshold",
    "max_bins",
    "input",
    "one_vs_rest",
    "better",
    "n",
    "loss",
}
_SAME_IDS = "Evaluate both on the same data, with the same ids as unit=, or for separate samples pass paired=False."


def check_settings(a: Spec, b: Spec) -> None:
    """Metrics that only one of the two has are not compared."""
    mine, theirs = _measured(a), _measured(b)
    for kind in mine.keys() & theirs.keys():
        for one, other in zip(mine[kind], theirs[kind], strict=False):
            refuse_difference(one, other)


def _measured(spec: Spec) -> dict[type, list[dict[str, Any]]]:
    found: dict[type, list[dict[str, Any]]] = {}
    for leaf in spec.leaves:
        found.setdefault(leaf.kind, []).append({k: v for k, v in leaf.settings.items() if k not in _MAY_DIFFER})
    return found


def check_rows(a: KeyedState, b: KeyedState, modulus: int, may_differ: bool, where: str = "") -> None:
    """Refuse two Jackknives that did not see the same rows. If those `may_differ`, the units still must not."""
    omitted = f", after omitting {a.omitted:,} and {b.omitted:,}" if a.omitted or b.omitted else ""
    sizes = f"they have {a.count:,} and {b.count:,} rows{omitted}"
    mine, theirs = (np.bincount(one.keys.column() % modulus, one.members.counts, modulus) for one in (a, b))
    if np.array_equal(mine, theirs) and a.extra.item() == b.extra.item():
        return
    if not may_differ and a.count != b.count:
        raise MergeError(
            f"a and b did not see the same rows{where}: {sizes}. {_SAME_IDS} If they split the same units differently, "
            "as two tokenizers do, pass allow_different_rows=True."
        )
    if not may_differ or np.array_equal(mine, theirs) or not np.array_equal(mine > 0, theirs > 0):
        raise MergeError(f"a and b did not see the same units{where}: {sizes}. {_SAME_IDS}")
