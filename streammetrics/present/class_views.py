"""Tables, warnings and pictures by class, which stay short however many classes there are."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..inputs.arrays.column import Array
from ..stats.margins import Margins
from ..stats.per_class import AVERAGES, HEADLINE, ClassCounts, amounts, f1
from .blocks import Block, Dots, Grid, Heatmap, Note, Series
from .spelling import label, number
from .spelling import labels as names_of

_MOST_ROWS = 30
_MOST_COLUMNS = 12
_MOST_DRAWN = 30
_MOST_NAMED = 5
NO_BETTER = "is no better than always answering"


def _listed(seen: ClassCounts, noun: str) -> tuple[ClassCounts, str]:
    """All the classes, or the worst of many, and a title that says which."""
    if len(seen.labels) <= _MOST_ROWS:
        return seen, f"By {noun}"
    support = ((seen.counts.tp + seen.counts.fn) / (seen.total or 1)).astype(float)
    worst = np.lexsort((-support, seen.ratios(f1, math.nan)))[:20]
    title = f"By {noun}: the {len(worst)} of {len(seen.labels):,} with the lowest F1"
    return seen.of([seen.labels[at] for at in worst]), title


def per_class(seen: ClassCounts, noun: str) -> list[Block]:
    """Return a table with the averages at its foot, and a warning of classes that are never predicted."""
    listed, title = _listed(seen, noun)
    support = amounts(listed.counts.tp + listed.counts.fn, seen.unit).tolist()
    ratios = [listed.ratios(formula, 0.0).tolist() for formula in HEADLINE.values()]
    rows = [[*row] for row in zip(names_of(listed.labels), *ratios, support, strict=True)]
    rows += [
        [f"({average})", *(seen.average(formula, average, 0.0) for formula in HEADLINE.values()), None]
        for average in AVERAGES
    ]
    table = Grid(title, [noun, *HEADLINE, "support"], rows, prominent=noun == "class" and len(seen.labels) > 2)
    tp, fp, fn, _ = seen.counts
    if not len(missing := np.flatnonzero((tp + fp == 0) & (fn > 0))):
        return [table]
    names = ", ".join(label(seen.labels[at]) for at in missing[:_MOST_NAMED])
    more = f" and {len(missing) - _MOST_NAMED:,} more" if len(missing) > _MOST_NAMED else ""
    return [Note(f"{names}{more} {'is' if len(missing) == 1 else 'are'} never predicted.", warning=True), table]


def errors_by_label(seen: ClassCounts) -> Grid:
    """Return the misses and false alarms of each label, or of those with the most errors."""
    tp, fp, fn, _ = seen.counts
    worst = (-((fp + fn) / (seen.total or 1)).astype(float)).argsort(kind="stable")[:_MOST_ROWS]
    columns = [amounts(column[worst], seen.unit).tolist() for column in (tp + fn, fn, fp)]
    rows = [[*row] for row in zip(names_of(seen.labels[at] for at in worst.tolist()), *columns, strict=True)]
    which = "most errors first" if len(worst) == len(tp) else f"the {len(worst)} of {len(tp):,} with the most errors"
    header = ["label", "true rows", "missed", "false alarms"]
    return Grid(f"Misses and false alarms by label, {which}", header, rows, prominent=True)


def per_class_picture(seen: ClassCounts, noun: str) -> Dots:
    listed, title = _listed(seen, noun)
    series = [Series(name, np.array(listed.ratios(formula, math.nan))) for name, formula in HEADLINE.items()]
    return Dots(title, "score", names_of(listed.labels), series, limits=(0, 1))


def confusion_details(
    margins: Margins, labels: Sequence[Any], matrix: Callable[[], Array], most_confused: Callable[[], Sequence[Any]]
) -> list[Block]:
    blocks = per_class(margins.class_counts, "class")
    commonest = int(margins.rows.argmax())
    if sum(margins.hits) <= margins.rows[commonest]:
        warning = (
            f"Accuracy ({number(margins.class_counts.accuracy())}) {NO_BETTER} "
            f"{label(margins.labels[commonest])} ({number(margins.rows[commonest] / margins.total)})."
        )
        blocks.append(Note(warning, warning=True))
    if len(labels) <= _MOST_COLUMNS:
        names = names_of(labels)
        rows = [[name, *row] for name, row in zip(names, matrix().tolist(), strict=True)]
        blocks.append(Grid("Confusion matrix: rows are true, columns predicted", ["", *names], rows))
    elif pairs := [[label(true), label(said), count] for true, said, count in most_confused()]:
        blocks.append(Grid("Most confused", ["true", "predicted", "count"], pairs))
    return blocks


def confusion_picture(margins: Margins, labels: Sequence[Any], positions: Array) -> Heatmap:
    """Of many classes, only those in the largest confusions: a thousand squared cells would show nothing."""
    title = "Confusion matrix"
    chosen = np.arange(len(labels))
    if len(labels) > _MOST_DRAWN:
        chosen = positions[_most_confused_places(margins)]
        title += f": the {len(chosen)} most confused of {len(labels):,} classes"
    place = np.full(len(labels), -1)
    place[chosen] = np.arange(len(chosen))
    rows, columns = place[positions[margins.true]], place[positions[margins.predicted]]
    inside = (rows >= 0) & (columns >= 0)
    sums: Any = margins.table.integers()[inside, 0]
    counts, shares = np.zeros((2, len(chosen), len(chosen)))
    counts[rows[inside], columns[inside]] = amounts(sums, margins.table.unit)
    shares[rows[inside], columns[inside]] = sums / margins.rows[margins.true[inside]]
    names = names_of(labels[at] for at in chosen.tolist())
    return Heatmap(title, "predicted", "true", "share of the true class", names, counts, shares)


def _most_confused_places(margins: Margins) -> Array:
    """The two classes of a confusion stay side by side, so that it lies next to the diagonal."""
    cells = np.lexsort((-margins.table.shares()[:, 0], margins.true == margins.predicted))[: _MOST_DRAWN**2]
    places = np.stack([margins.true[cells], margins.predicted[cells]], 1).ravel().tolist()
    return np.array([*dict.fromkeys(places)][:_MOST_DRAWN], int)
