"""An interval for every key, which allows for the rows of one unit being alike."""

from typing import Any, Self

from ..core.accumulator import Accumulator, rebuilt
from ..core.result import caveat_text
from ..core.spec import Spec
from ..errors import InputError
from ..inputs.settings import check_int
from ..present import Block, Note, Picture
from ..stats.jackknife import LEAST_BUCKETS
from .jackknife_spec import JackknifeSpec, buckets_in_use
from .templates import checked_template, depth_around

MAX_BUCKETS = 1024


class Jackknife(Accumulator):
    """Has the keys of `template`, each with an interval. Two of them can be given to `compare`.

    `update(..., unit=ids)` says which example, user or document each row belongs to. A hash of the id sends the unit
    to one of so many `buckets`, and intervals come from leaving each bucket out in turn.

    >>> from streammetrics import Mean
    >>> by_user = Jackknife(Mean()).update([2, 2, 6, 6] * 50, unit=[row // 2 for row in range(200)])
    >>> low, high = by_user.interval("mean")
    >>> low < by_user.total().mean() < high
    True
    """

    _spec: JackknifeSpec

    def __init__(self, template: Accumulator, buckets: int = MAX_BUCKETS) -> None:
        self._template = checked_template(template).empty()
        self._buckets = check_int("buckets", buckets, LEAST_BUCKETS, MAX_BUCKETS)
        inner = template._spec
        depth_around([inner])
        if "unit" in inner.arguments:
            raise InputError("The template takes unit= already. One Jackknife is enough: leave the inner one out.")
        if inner.arguments - {argument for leaf in inner.leaves for argument in leaf.roles}:
            raise InputError(
                "A Jackknife cannot hold a GroupBy or a Window, since each slice needs buckets of its own. "
                "Put it inside, as in GroupBy(Jackknife(template))."
            )

    def _make_spec(self) -> Spec:
        return JackknifeSpec(type(self), self._template._spec, self._buckets)

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        return cls(rebuilt(settings["template"]), settings["buckets"])

    def total(self) -> Any:
        """Return a new accumulator like the template, with all the rows. Its own intervals take rows as independent."""
        return self._template._with_state(self._spec.total(self._state()))

    def _main_keys(self) -> list[str]:
        return self._template._main_keys()

    def _details(self, level: float | None) -> list[Block]:
        whole, notes = self.total(), []
        if level is not None and (used := len(buckets_in_use(self._state()))) < LEAST_BUCKETS:
            notes = [f"Too few units for intervals: they fill {used} buckets, and {LEAST_BUCKETS} are needed."]
        elif level is not None:
            caveats = {key: result.caveat() for key, result in whole._all_results().items() if result.caveat}
            notes = [caveat_text(key, caveat) for key, caveat in caveats.items() if caveat]
        # The template's own intervals would take rows as independent, so its tables go without.
        return [*(Note(note, warning=True) for note in notes), *whole._details(None)]

    def _pictures(self, level: float) -> list[Picture]:
        return list(self.total()._pictures(level))

    def __repr__(self) -> str:
        state = self._state()
        used = len(buckets_in_use(state))
        return f"<Jackknife({type(self._template).__name__}): {state.count:,} rows in {used} buckets>"
