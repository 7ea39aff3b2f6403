"""Whether two Jackknives measure the same thing, on the same units."""

from typing import Any

from ..core.conflicts import refuse_difference
from ..core.spec import Spec
from ..errors import MergeError, warn
from ..inputs.settings import DEFAULTS
from .buckets import Buckets

# These say how a model's output is read or stored, and not what is measured of it.
_MAY_DIFFER = (DEFAULTS.keys() - {"pos_label"}) | {"threshold", "max_bins", "input"}
_SAME_IDS = "Evaluate both on the same data, with the same ids as unit=."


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


def check_units(a: Buckets, b: Buckets, where: str = "") -> None:
    if _ends(a) != _ends(b):
        raise MergeError(f"a and b did not see the same units{where}: {_sizes(a, b)}. {_SAME_IDS}")


def check_rows(a: Buckets, b: Buckets) -> str:
    """For two that pass `check_units`. Gives the warning that it issues, if their rows differ."""
    pairs = list(zip(a.in_use.values(), b.in_use.values(), strict=True))
    if all(mine.hash_sum == theirs.hash_sum and mine.state.count == theirs.state.count for mine, theirs in pairs):
        return ""
    # Another tokenizer changes the size of nearly every bucket. A few units in the place of others change few.
    if a.count == b.count and 2 * sum(mine.state.count != theirs.state.count for mine, theirs in pairs) < len(pairs):
        raise MergeError(f"a and b did not see the same units, though each has {a.count:,} rows. {_SAME_IDS}")
    warning = (
        f"a and b did not see the same rows: {_sizes(a, b)}. That is to be expected if they split units differently, "
        "as two tokenizers do. Otherwise one of them lacks or repeats some rows."
    )
    warn(warning)
    return warning


def _ends(buckets: Buckets) -> list[tuple[int, int]]:
    return [(bucket.least, bucket.greatest) for bucket in buckets.in_use.values()]


def _sizes(a: Buckets, b: Buckets) -> str:
    omitted = f", after omitting {a.omitted:,} and {b.omitted:,}" if a.omitted or b.omitted else ""
    return f"they have {a.count:,} and {b.count:,} rows{omitted}"
