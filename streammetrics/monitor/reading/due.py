"""Predictions whose wait has ended, but whose default label no writer has stored yet. Readers apply it themselves."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ...inputs.batch import Rows
from ..storage.cells import predictions_in
from ..storage.ledger import WAITING, Ledger
from ..storage.pairs import Pairs, read
from ..storage.store import PREDICTIONS, Count, Entry
from ..writing.join import labelled, pairs_of
from ..writing.logged_rows import schema_of
from ..writing.write_batch import Accepted, sorted_out


class Due(NamedTuple):
    """Those that were logged in one tick."""

    version: tuple[int, Count]
    size: int
    accepted: list[Accepted]
    blocks: dict[str, dict[int, list[Pairs]]]  # the same pairs, by model and block
    joined: dict[str, Counter[int]]  # by model and pane


def due_now(ledger: Ledger, known: dict[int, Due]) -> dict[int, Due]:
    """Return them by tick. Only those that differ from the `known` are read."""
    rules, name = ledger.rules, WAITING[PREDICTIONS.name]
    if rules.default is None:
        return {}
    counts = ledger.transaction.counts([name], -float("inf"), ledger.cutoff // rules.tick - 1)[name]
    versions = {tick: (tick, count) for tick, count in counts.items() if count[0] > 0}
    found = {
        tick: known[tick] for tick, version in versions.items() if tick in known and known[tick].version == version
    }
    for first, last in runs([*versions], found):
        by_tick = defaultdict(list)
        for entry in ledger.transaction.unlabelled(first * rules.tick, (last + 1) * rules.tick):
            by_tick[entry.logged // rules.tick].append(labelled(entry, rules.default))
        found |= {tick: _due(ledger, versions[tick], entries) for tick, entries in by_tick.items()}
    return dict(sorted(found.items()))


def _due(ledger: Ledger, version: tuple[int, Count], entries: list[Entry]) -> Due:
    def accept(pairs: Pairs) -> list[Rows]:
        rows = read(ledger.rules.window, pairs, grouped=False)
        schema_of(rows, ledger.agreed.form)
        return rows

    accepted = sorted_out(ledger.rules.window, accept, pairs_of(entries))
    due = Due(version, sum(predictions_in(entry.cell) for entry in entries), accepted, {}, {})
    for pairs, _, _ in accepted:
        due.joined.setdefault(pairs.model, Counter()).update(pairs.panes)
        for block, own in pairs.by_block(ledger.rules.block).items():
            due.blocks.setdefault(pairs.model, {}).setdefault(block, []).append(own)
    return due


def accepted_of(model: str, due: Sequence[Due]) -> list[Accepted]:
    return [one for tick in due for one in tick.accepted if one.pairs.model == model]


def runs(keys: Sequence[int], known: Container[int]) -> Iterator[tuple[int, int]]:
    """Give the first and last of each stretch of the sorted `keys` that are not known."""
    for is_known, stretch in groupby(keys, known.__contains__):
        if not is_known:
            first, *others = stretch
            yield first, max(others, default=first)
