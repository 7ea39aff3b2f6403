"""From schema 2 to schema 3, in one transaction. The pieces stay as they are, and upkeep folds them later."""

from ..storage.cells import parse_cell
from ..storage.ledger import Ledger
from ..storage.store import LABELS, VERSION, Entry
from .ids import canonical_id
from .join import Join, forget, labelled
from .write_batch import WriteBatch

_ENTRIES_A_TURN = 10_000


def upgrade(ledger: Ledger) -> None:
    transaction, posting, last = ledger.transaction, WriteBatch(ledger), None
    transaction.upgrade_tables()
    for text, predictions, labels in transaction.entries_by_cell():
        pane, _, group, model = parse_cell(text)
        posting.count_traffic(model, pane, group, predictions, labels)
    while entries := transaction.entries_after(last, _ENTRIES_A_TURN, only_odd_ids=True):
        last, join = entries[-1].id, Join(ledger)
        odd = [entry for entry in entries if canonical_id(entry.id) != entry.id]
        transaction.delete_entries([entry.id for entry in odd])
        store_respelled(ledger, join, odd)
        posting.add_pairs(join)
    ledger.agreed.version = VERSION
    posting.save()


def store_respelled(ledger: Ledger, join: Join, entries: list[Entry]) -> None:
    """Store entries under the one spelling that their ids now have, together with any that are there."""
    transaction = ledger.transaction
    moved = [Entry(canonical_id(entry.id), *entry[1:]) for entry in entries]
    held = {entry.id: entry for entry in transaction.entries([entry.id for entry in moved])}
    transaction.delete_entries([*held])
    for entry in moved:
        held[entry.id] = _merged(ledger, join, held[entry.id], entry) if entry.id in held else entry
    transaction.insert_entries([*held.values()])


def _merged(ledger: Ledger, join: Join, *entries: Entry) -> Entry:
    """Join a prediction and a label that waited for each other. Of any other two, keep the later prediction."""
    other, kept = sorted(entries, key=lambda entry: (entry.cell is not None, entry.logged))
    forget(ledger, other.logged, other.cell, other.label_type is not None)
    if kept.label_type is None and other.cell is None and abs(kept.logged - other.logged) <= ledger.rules.wait:
        forget(ledger, kept.logged, kept.cell, False)
        kept = labelled(kept, other.half(LABELS))
        delay = max(other.logged - kept.logged, 0)
        join.completed.append(kept._replace(logged=ledger.now - delay))
        return kept._replace(logged=kept.logged + delay)
    return kept
