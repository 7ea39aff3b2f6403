"""The states of a monitor's blocks. Each is loaded once, and again only when its version changes."""

import math
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...compose.keyed import KeyedState
from ...inputs.batch import Schema
from ..settings import Settings
from ..storage import ledger as names
from ..storage.dimensions import group_facts
from ..storage.ledger import Ledger, of_model
from ..storage.pairs import Pairs
from ..storage.states import terms_of
from ..storage.store import Shelf, StoredChunk
from .due import Due, accepted_of, runs

_MOST_BYTES = 1 << 28  # of the states that are remembered
_MOST_ANSWERS = 64  # that are remembered for one block
_BLOCKS_A_READ = 8


class Version(NamedTuple):
    """All that a block's state depends on."""

    first: int  # of its panes that are kept
    last: int  # of those that are not ahead of the clock
    content: Hashable


class Survey(NamedTuple):
    """Which blocks of a shelf have panes that are kept and not ahead of the clock, oldest first."""

    first: float
    newest: int | None
    rows: Counter[int]  # by pane
    versions: dict[int, Version]


class Fetched(NamedTuple):
    """What it takes to load a block, once the transaction has ended."""

    version: Version
    pieces: list[StoredChunk]
    due: list[Pairs]
    form: Schema


def survey(ledger: Ledger, shelf: Shelf, due: Sequence[Due]) -> Survey:
    name, rules, last = of_model(shelf.model, names.ROWS[shelf.kind]), ledger.rules, ledger.last_pane
    counts = ledger.transaction.counts([name], -math.inf, math.inf)[name]
    rows = Counter({pane: int(count) for pane, (count, _) in counts.items()})
    for accepted in accepted_of(shelf.model, due) if shelf.kind == "rows" else ():
        rows.update(accepted.rows)
    newest = max((pane for pane, count in rows.items() if count > 0 and pane <= last), default=None)
    first = rules.first_pane(newest)
    contents = _contents(ledger, shelf, due, -math.inf, math.inf)
    spans = {block: (int(max(block, first)), min(block + rules.block - 1, last)) for block in sorted(contents)}
    versions = {block: Version(start, end, contents[block]) for block, (start, end) in spans.items() if start <= end}
    return Survey(first, newest, rows, versions)


def _contents(ledger: Ledger, shelf: Shelf, due: Sequence[Due], first: float, last: float) -> dict[int, Hashable]:
    """Return for each block something that changes whenever its rows do."""
    name, marks = of_model(shelf.model, names.VERSIONS[shelf.kind]), defaultdict[int, list[Any]](list)
    for pane, count in ledger.transaction.counts([name], first, last)[name].items():
        marks[ledger.rules.block_of(pane)].append(count)
    for tick in due if shelf.kind == "rows" else ():
        for block in tick.blocks.get(shelf.model, ()):
            marks[block].append(tick.version)
    groups = tuple(sorted(group_facts(ledger.agreed.form).items()))
    return {block: (groups, *own) for block, own in marks.items()}


def due_in(shelf: Shelf, block: int, due: Sequence[Due]) -> list[Pairs]:
    ticks = due if shelf.kind == "rows" else ()
    return [pairs for tick in ticks for pairs in tick.blocks.get(shelf.model, {}).get(block, ())]


def fetch(
    ledger: Ledger, shelf: Shelf, versions: Mapping[int, Version], known: Mapping[int, Any], due: Sequence[Due]
) -> dict[int, Fetched]:
    """Read those of some blocks that are not known, as they are now."""
    rules, fetched = ledger.rules, dict[int, Fetched]()
    for first, last in runs([*versions], known):
        contents = _contents(ledger, shelf, due, first, last + rules.block - 1)
        for block in (block for block in versions if first <= block <= last):
            version = versions[block]._replace(content=contents.get(block))
            fetched[block] = Fetched(version, [], due_in(shelf, block, due), ledger.agreed.form)
        for piece in ledger.transaction.pieces(shelf, first, last + rules.block - 1):
            if (own := fetched.get(rules.block_of(piece[0]))) is not None:
                own.pieces.append(piece)
    return fetched


class Blocks:
    """Threads may share it. They load in turns, so a read that overlaps another finds what that one has loaded."""

    def __init__(
        self, rules: Settings, fetch_now: Callable[[Shelf, Mapping[int, Version]], dict[int, Fetched]]
    ) -> None:
        self._rules, self._fetch_now = rules, fetch_now
        self._locks: dict[int, Any] = {}
        self._states: dict[tuple[Shelf, int], tuple[Version, KeyedState, int]] = {}  # the last used last, with sizes
        self._bytes = 0
        self._answers: dict[tuple[Shelf, int], tuple[Version, dict[Hashable, Any]]] = {}

    @property
    def lock(self) -> Any:
        """A forked process takes a new one, since the thread that held its parent's is not there to release it."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def known(self, shelf: Shelf, versions: Mapping[int, Version]) -> dict[int, KeyedState]:
        """Return the states of those blocks that are loaded at these versions."""
        found = {}
        for block, version in versions.items():
            if (held := self._states.get((shelf, block))) is not None and held[0] == version:
                self._states[shelf, block] = self._states.pop((shelf, block))
                found[block] = held[1]
        return found

    def parse(self, shelf: Shelf, fetched: dict[int, Fetched]) -> dict[int, KeyedState]:
        states = {}
        while fetched:
            block, (version, pieces, due, form) = fetched.popitem()
            states[block] = state = terms_of(self._rules.windows[shelf.kind], pieces, form, due).kept(*version[:2])
            self._forget((shelf, block))
            self._states[shelf, block] = version, state, state.nbytes
            self._bytes += self._states[shelf, block][2]
            while self._bytes > _MOST_BYTES and self._states:
                self._forget(next(iter(self._states)))
        return states

    def _forget(self, key: tuple[Shelf, int]) -> None:
        self._bytes -= self._states.pop(key, (None, None, 0))[2]

    def forget_others(self, shelf: Shelf, kept: Mapping[int, Version]) -> None:
        """Let go of blocks that have expired, unless a load is under way."""
        if self.lock.acquire(blocking=False):
            try:
                for key in [key for key in (*self._states, *self._answers) if key[0] == shelf and key[1] not in kept]:
                    self._forget(key)
                    self._answers.pop(key, None)
            finally:
                self.lock.release()

    def states(self, shelf: Shelf, versions: Mapping[int, Version]) -> Iterator[tuple[int, KeyedState]]:
        """Give each block with its state, loading a few at a time. One that has changed since is given as it is now."""
        blocks = [*versions]
        for start in range(0, len(blocks), _BLOCKS_A_READ):
            some = {block: versions[block] for block in blocks[start : start + _BLOCKS_A_READ]}
            with self.lock:
                found = self.known(shelf, some)
                if missing := {block: version for block, version in some.items() if block not in found}:
                    found |= self.parse(shelf, self._fetch_now(shelf, missing))
            yield from ((block, found.pop(block)) for block in some)

    def answers(
        self,
        shelf: Shelf,
        versions: Mapping[int, Version],
        name_of: Callable[[int], Hashable],
        work: Callable[[KeyedState], Any],
    ) -> list[Any]:
        """Return `work(state)` for each block. An answer is remembered under its name until the block changes."""
        with self.lock:
            found, missing = {}, {}
            for block, version in versions.items():
                held = self._answers.get((shelf, block))
                if held is None or held[0] != version or len(held[1]) > _MOST_ANSWERS:
                    held = self._answers[shelf, block] = version, {}
                if name_of(block) in held[1]:
                    found[block] = held[1][name_of(block)]
                else:
                    missing[block] = held[1]
            for block, state in self.states(shelf, {block: versions[block] for block in missing}):
                found[block] = missing[block][name_of(block)] = work(state)
        return [found[block] for block in versions]
