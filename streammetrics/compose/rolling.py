"""Exactly the last so many rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..core.accumulator import Accumulator
from ..core.batches import Call, batch_of
from ..core.conflicts import Conflict, merge_schemas
from ..core.runs import Runs
from ..core.updating import settle
from ..gpu.compiling import untraced
from ..inputs.arguments import ABSENT
from ..inputs.batch import Rows, Schema
from ..inputs.settings import check_int
from ..threads import Guarded
from .pickled_rows import unpickled_rows
from .templates import checked_template

_BLOCK = 128  # batches whose total is kept, so that a read need not add them all again


@dataclass(eq=False)
class _Block:
    batches: tuple[Sequence[Rows], ...]  # each has rows for every leaf
    total: Any = None  # the state of them all, once it has been asked for


@dataclass(frozen=True)
class _Recent:
    """Replaced whole by each update, so that an interrupt leaves the old rows or the new."""

    blocks: tuple[_Block, ...]
    sizes: tuple[int, ...]  # of each leaf
    schemas: list[Schema]
    omitted: int = 0

    def with_batch(self, batch: Sequence[Rows]) -> "_Recent":
        blocks, last = self.blocks, tuple[Sequence[Rows], ...]()
        if blocks and len(blocks[-1].batches) < _BLOCK:
            blocks, last = blocks[:-1], blocks[-1].batches
        sizes = tuple(size + rows.size for size, rows in zip(self.sizes, batch, strict=True))
        return _Recent((*blocks, _Block((*last, batch))), sizes, self.schemas, self.omitted)

    def cut_to(self, most: int) -> "_Recent":
        excess, shortened, touched = [max(size - most, 0) for size in self.sizes], [], 0
        while any(excess):
            kept, batches = [], list(self.blocks[touched].batches)
            while batches and any(excess):
                batch = batches.pop(0)
                cuts = [min(over, rows.size) for over, rows in zip(excess, batch, strict=True)]
                excess = [over - cut for over, cut in zip(excess, cuts, strict=True)]
                left = [r.part(cut, r.size) if cut < r.size else Rows() for r, cut in zip(batch, cuts, strict=True)]
                if any(rows.size for rows in left):
                    kept.append(left)
            if kept or batches:
                shortened.append(_Block((*kept, *batches)))
            touched += 1
        sizes = tuple(min(size, most) for size in self.sizes)
        return _Recent((*shortened, *self.blocks[touched:]), sizes, self.schemas, self.omitted)


class Rolling(Guarded):
    """The metrics of the last `rows` rows. It depends on their order, so it cannot merge or be nested.

    Nothing is ever subtracted: it keeps what the template needs of each row, and adds those up when read.

    >>> from streammetrics import Mean
    >>> Rolling(Mean(), 2).update([100, 1, 3]).compute()
    {'mean': 2.0}
    """

    def __init__(self, template: Accumulator, rows: int) -> None:
        self._template, self._rows = checked_template(template).empty(), check_int("rows", rows, 1, 2**62)
        self.reset()

    def reset(self) -> Self:
        leaves = self._template._spec.leaves
        with self._lock:
            self._recent = _Recent((), (0,) * len(leaves), [{} for _ in leaves])
        return self

    @untraced
    def update(
        self,
        y_true: Any = ABSENT,
        y_pred: Any = ABSENT,
        sample_weight: Any = None,
        *,
        non_blocking: bool = False,
        **more: Any,
    ) -> Self:
        """As the template's `update`, but it always waits for a GPU. Rows that it drops take no place."""
        spec = self._template._spec
        given = batch_of(spec, Call(y_true, y_pred, sample_weight, more).named(spec))
        read = spec.prepare(given)
        if given.doubts:
            settle(given.doubts, Runs(spec, self.current()._state()))
        batch = [rows.part(max(rows.size - self._rows, 0), rows.size).copy() for rows in read]
        try:
            # Containers have limits and schemas of their own.
            keys = spec.tally(batch).schema if any(rows.route for rows in batch) else {}
            with self._lock:
                old = self._recent
                schemas = [
                    merge_schemas(schema, rows.schema, keys) for schema, rows in zip(old.schemas, batch, strict=True)
                ]
                new = replace(old, schemas=schemas, omitted=old.omitted + read[0].omitted)
                self._recent = new.with_batch(batch).cut_to(self._rows) if any(rows.size for rows in batch) else new
        except Conflict as conflict:
            raise conflict.of_batch() from None
        return self

    def summarize(self, *arguments: Any, **more: Any) -> dict[str, Any]:
        """As the template's `summarize`."""
        return self._template.summarize(*arguments, **more)

    def current(self) -> Any:
        """Return a new accumulator with just the last rows."""
        spec, blocks = self._template._spec, self._recent.blocks
        try:
            for block in blocks:
                if block.total is None:
                    block.total = spec.add([spec.tally(rows) for rows in Rows.joined_batches(block.batches)])
            return self._template._with_state(spec.add([spec.empty, *(block.total for block in blocks)]))
        except Conflict as conflict:
            raise conflict.of_batch() from None

    def compute(self, **options: Any) -> dict[str, float]:
        """As `current().compute()`."""
        return dict(self.current().compute(**options))

    def report(self, *, intervals: bool = False, level: float = 0.95) -> str:
        """As `current().report()`."""
        return str(self.current().report(intervals=intervals, level=level))

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """As `current().plot()`."""
        return self.current().plot(ax, **options)

    def _repr_html_(self) -> str:
        return str(self.current()._repr_html_())

    @property
    def count(self) -> int:
        """The number of rows held."""
        return self._recent.sizes[0]

    @property
    def omitted(self) -> int:
        """The number of rows that `nan_policy="omit"` has dropped since the start."""
        return self._recent.omitted

    def __getstate__(self) -> dict[str, Any]:
        """Plain values only, so that a pickle does not depend on the private classes here."""
        recent = self._recent
        batches = [
            [
                (rows.size, rows.columns, rows.schema, rows.names, [(c, k.tolist()) for c, k in rows.route])
                for rows in batch
            ]
            for block in recent.blocks
            for batch in block.batches
        ]
        settings = {"template": self._template, "rows": self._rows}
        return settings | {"batches": batches, "forms": recent.schemas, "omitted": recent.omitted}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Rolling.__init__(self, state["template"], state["rows"])
        recent = replace(self._recent, schemas=state["forms"], omitted=state["omitted"])
        for batch in state["batches"]:
            leaves = zip(self._template._spec.leaves, batch, strict=True)
            recent = recent.with_batch([unpickled_rows(leaf, *rows) for leaf, rows in leaves])
        self._recent = recent

    def __repr__(self) -> str:
        return f"<Rolling({type(self._template).__name__}): {self.count:,} of {self._rows:,} rows>"
