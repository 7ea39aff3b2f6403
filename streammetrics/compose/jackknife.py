"""An interval for every key, which allows for the rows of one unit being alike."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..core.accumulator import Accumulator, rebuilt
from ..core.result import ResultItems, caveat_text
from ..core.spec import Spec, described
from ..errors import InputError
from ..inputs.batch import Batch, Rows
from ..inputs.roles import SAFE_KEYS, Safe
from ..inputs.settings import whole
from ..inputs.units import ByUnit
from ..present import Block, Note, Picture
from ..state.format import Reader, Writer, check
from ..stats.jackknife import LEAST_BUCKETS
from .buckets import SEED, Bucket, Buckets, added, tallied, total
from .replicates import Replicates
from .templates import checked_template, depth_around

MAX_BUCKETS = 1024


class JackknifeSpec(Spec):
    def __init__(self, kind: type, template: Spec, buckets: int) -> None:
        self.template, self.buckets = template, buckets
        self.leaves, self.depth = template.leaves, depth_around([template])
        self.arguments = template.arguments | {"unit"}
        self.description = described(kind, {"template": template.description, "buckets": buckets})
        self.empty = Buckets.of({}, template.empty)

    def prepare(self, batch: Batch) -> list[Rows]:
        return [_with_seeds(rows) for rows in self.template.prepare(batch.routed(ByUnit(batch)))]

    def tally(self, rows: Sequence[Rows]) -> Buckets:
        return tallied(self.template, rows, self.buckets)

    def add(self, states: Sequence[Buckets]) -> Buckets:
        filled = [state for state in states if state is not self.empty] or [self.empty]
        return filled[0] if len(filled) == 1 else added(self.template, filled)

    def write(self, state: Buckets, out: Writer) -> None:
        self.template.write(state.unplaced, out)
        out.json(list(state.in_use))
        for own, *hashes in state.in_use.values():
            out.array(np.array(hashes, np.uint64), "<u8")
            self.template.write(own, out)

    def read(self, source: Reader) -> Buckets:
        unplaced, numbers, in_use = self.template.read(source), source.json(), {}
        check(not unplaced.count and not unplaced.nbytes, "counts")
        check(isinstance(numbers, list) and all(type(number) is int for number in numbers), "buckets")
        check(all(first < second for first, second in pairwise(numbers)), "buckets")
        for number in numbers:
            hash_sum, least, greatest = source.array("<u8", 3).tolist()
            check(least <= greatest and least % self.buckets == number == greatest % self.buckets, "hashes")
            in_use[number] = Bucket(self.template.read(source), hash_sum, least, greatest)
        return Buckets.of(in_use, unplaced)

    def each_result(self, state: Buckets, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        return Replicates(self.template, state, keys, per_class).results().items()

    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        yield "unit", SAFE_KEYS
        yield from self.template.safe(rows)


def _with_seeds(rows: Rows) -> Rows:
    """The seeds come as the innermost route. As a column, they pass through other containers and the buffer."""
    if not rows.size:
        return rows
    *outer, (seeds, _) = rows.route
    return Rows(rows.size, rows.columns | {SEED: seeds}, rows.form, rows.names, tuple(outer), rows.omitted)


class Jackknife(Accumulator):
    """Has the keys of `template`, each with an interval. Two of them can be given to `compare`.

    `update(..., unit=ids)` says which example, user or document each row belongs to. A hash of the id sends the unit
    to one of `buckets` copies of the template, and intervals come from leaving each bucket out in turn.

    >>> from streammetrics import Mean
    >>> by_user = Jackknife(Mean()).update([2, 2, 6, 6] * 50, unit=[row // 2 for row in range(200)])
    >>> low, high = by_user.interval("mean")
    >>> low < by_user.total().mean() < high
    True
    """

    _spec: JackknifeSpec

    def __init__(self, template: Accumulator, buckets: int = 32) -> None:
        self._template = checked_template(template).empty()
        self._buckets = whole("buckets", buckets, LEAST_BUCKETS, MAX_BUCKETS)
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
        """A new accumulator like the template, with all the rows. Its own intervals take rows as independent."""
        return self._template._of(total(self._spec.template, self._state()))

    def _main_keys(self) -> list[str]:
        return self._template._main_keys()

    def _details(self, level: float | None) -> list[Block]:
        whole, notes = self.total(), []
        if level is not None and (used := len(self._state().in_use)) < LEAST_BUCKETS:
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
        return f"<Jackknife({type(self._template).__name__}): {state.count:,} rows in {len(state.in_use)} buckets>"
