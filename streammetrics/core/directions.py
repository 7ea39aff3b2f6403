"""Which way is worse, for those who must rank or judge a result that may not say."""

from functools import cache

from .accumulator import Accumulator
from .metric import Metric
from .result import Better, Result
from .saving import subclasses


def direction(accumulator: Accumulator, key: str, result: Result, *, quietly: bool = False) -> Better:
    """The declared direction. Without one, that of a built-in key of the same name, or "higher", with a warning."""
    if result.better is not None:
        return result.better
    guess = _built_in().get(key.rpartition("/")[2]) or "higher"
    warning = (
        f"{key!r} declares no direction, so {guess} is taken to be better. "
        "Give its Result better=, or pass higher_is_better= to worst()."
    )
    if not quietly:
        accumulator._place[0].warn({f"direction of {key}": warning})
    return guess


@cache
def _built_in() -> dict[str, Better | None]:
    kinds = (kind for kind in subclasses(Metric) if kind.__module__.startswith("streammetrics.metrics."))
    plain = (kind() for kind in kinds if not _needs_settings(kind))
    return {key: result.better for metric in plain for key, result in metric._all_results().items()}


def _needs_settings(kind: type) -> bool:
    try:
        kind()
    except TypeError:
        return True
    return False
