"""Exactly the last so many rows."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Self

from ..errors import InputError
from ..inputs.arguments import ABSENT
from ..inputs.batch import Rows
from ..inputs.settings import whole
from ..metrics.accumulator import Accumulator
from ..metrics.conflicts import Conflict, agreed
from ..threads import LOCK
from .templates import checked_template

_BLOCK = 64  # batches whose total is kept, so that a read need not add them all again


@dataclass
class _Block:
    batches: deque[list[Rows]] = field(default_factory=deque)  # each has rows for every leaf
    total: Any = None  # the state of them all, until they change


class Rolling:
    """The metrics of the last `rows` rows. It depends on their order, so it cannot merge or be nested.

    Nothing is ever subtracted: it keeps what the template needs of each row, and adds those up when read.

    >>> from streammetrics import Mean
    >>> Rolling(Mean(), 2).update([100, 1, 3]).compute()
    {'mean': 2.0}
    """

    def __init__(self, template: Accumulator, rows: int) -> None:
        self._template, self._rows = checked_template(template).empty(), whole("rows", rows, 1, 2**62)
        self.reset()

    def reset(self) -> Self:
        with LOCK:
            self._blocks: deque[_Block] = deque()
            self._held = [0 for _ in self._template._leaves()]
            self._forms: list[Any] = [{} for _ in self._held]
            self._omitted = 0
        return self

    def update(self, y_true: Any = ABSENT, y_pred: Any = ABSENT, sample_weight: Any = None, **more: Any) -> Self:
        """As the template's `update`. Rows that it drops take no place."""
        read = self._template._read(self._template._batch(y_true, y_pred, sample_weight, more))
        batch = [rows.part(max(rows.size - self._rows, 0), rows.size).copy() for rows in read]
        trial = self._template.empty()
        if self._template._keywords & {"by", "time"}:
            trial._add_rows(batch)  # containers have limits and forms of their own
        with LOCK:
            try:
                keys = trial._summary(trial._snapshot())[2]
                self._forms = [agreed(form, rows.form, keys) for form, rows in zip(self._forms, batch, strict=True)]
            except Conflict as conflict:
                raise InputError(f"The batch cannot be added: {conflict}") from None
            self._omitted += read[0].omitted
            if any(rows.size for rows in batch):
                self._append(batch)
                self._evict()
        return self

    def _append(self, batch: list[Rows]) -> None:
        if not self._blocks or len(self._blocks[-1].batches) == _BLOCK:
            self._blocks.append(_Block())
        self._blocks[-1].batches.append(batch)
        self._blocks[-1].total = None
        self._held = [held + rows.size for held, rows in zip(self._held, batch, strict=True)]

    def _evict(self) -> None:
        for leaf in range(len(self._held)):
            oldest_first = ((block, batch) for block in self._blocks for batch in block.batches)
            while (excess := self._held[leaf] - self._rows) > 0:
                block, batch = next(oldest_first)
                rows, cut = batch[leaf], min(excess, batch[leaf].size)
                batch[leaf], block.total = rows.part(cut, rows.size) if cut < rows.size else Rows(), None
                self._held[leaf] -= cut
        while not any(rows.size for rows in self._blocks[0].batches[0]):
            self._blocks[0].batches.popleft()
            if not self._blocks[0].batches:
                self._blocks.popleft()

    def current(self) -> Any:
        """A new accumulator with just the last rows."""
        with LOCK:
            for block in self._blocks:
                if block.total is None:
                    total = self._template.empty()
                    total._add_batch([state for batch in block.batches for state in total._states_of(batch)])
                    block.total = total._snapshot()
            total = self._template.empty()
            total._add_batch([block.total for block in self._blocks])
        return total

    def compute(self, *, prefix: str = "", zero_division: float = 0.0) -> dict[str, float]:
        return self.current().compute(prefix=prefix, zero_division=zero_division)  # type: ignore[no-any-return]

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
        return self._held[0]

    @property
    def omitted(self) -> int:
        """The number of rows that `nan_policy="omit"` has dropped since the start."""
        return self._omitted

    def __getstate__(self) -> dict[str, Any]:
        """Plain values only, so that a pickle does not depend on the private classes here."""
        with LOCK:
            batches = [
                [(rows.size, rows.columns, rows.form, rows.names, rows.route) for rows in batch]
                for block in self._blocks
                for batch in block.batches
            ]
            forms, omitted = list(self._forms), self._omitted
        return {"template": self._template, "rows": self._rows, "batches": batches, "forms": forms, "omitted": omitted}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._template, self._rows = state["template"], state["rows"]
        self.reset()
        self._forms, self._omitted = state["forms"], state["omitted"]
        for batch in state["batches"]:
            self._append([Rows(*rows) for rows in batch])

    def __repr__(self) -> str:
        return f"<Rolling({type(self._template).__name__}): {self.count:,} of {self._rows:,} rows>"
