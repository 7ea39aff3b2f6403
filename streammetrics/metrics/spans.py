"""Entities in tagged sentences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..core.metric import Metric
from ..core.result import SHARE, Result, Results, explained, once
from ..core.sums import Parts, Sums
from ..errors import InputError
from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, Rows
from ..inputs.classes.classified import SCORE_COLUMNS
from ..inputs.roles import Inputs, Role
from ..inputs.sequences.elements import Elements, read_elements
from ..inputs.settings import Classes, InputOptions, Label, NanPolicy, choice, refuse
from ..present import Block, Picture
from ..present.class_views import per_class, per_class_picture
from ..state.confusion import ConfusionCounts
from ..state.moments import NO_MOMENTS, moments_of
from ..state.table import Table
from ..stats.per_class import HEADLINE, ClassCounts
from ..stats.tagging import SCHEMES, Tag, parsed, prefix_number, span_starts, stray_tags
from .class_reads import MatchReads, averaged

_NO_SPAN = ""  # the other side of a span that was missed or made up. No kind has this name


class Spans(MatchReads, Metric):
    """Precision, recall and F1 of whole entities, as seqeval counts them. A row is a sentence.

    Tags are strings, or ids or scores that stand for `classes`. With a `scheme`, ill-formed spans do not count.

    >>> Spans().update([["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "O", "O", "B-LOC"]]).f1()
    {'LOC': 1.0, 'PER': 0.0}
    """

    _inputs: Inputs = {"y_true": Role.SEQUENCE, "y_pred": Role.SEQUENCE}
    _needs = frozenset({"top"})
    _takes_many_cells = True
    _empty = (ConfusionCounts.empty(), NO_MOMENTS)  # spans by true and predicted kind; then whether all tags are right
    _reading_settings = frozenset({"from_logits", "ignore", "nan_policy", "class_axis"})

    def __init__(
        self,
        classes: Classes = None,
        *,
        scheme: Literal["IOB2", "IOBES", "BILOU"] | None = None,
        from_logits: bool = False,
        ignore: Any = None,
        nan_policy: NanPolicy = "raise",
        class_axis: int = -1,
    ) -> None:
        self._scheme, self._tags = choice("scheme", scheme, *SCHEMES), InputOptions({"classes": classes}).labels()
        if not all(parsed(tag, self._scheme) for tag in self._tags):
            raise refuse("classes", classes, f"the tags in the order of their ids, each {self._tag_form()}")
        reading = {"from_logits": from_logits, "ignore": ignore, "nan_policy": nan_policy, "class_axis": class_axis}
        super().__init__(reading, classes=list(self._tags) or None, scheme=self._scheme)

    def _tag_form(self) -> str:
        return f"O, or one of {', '.join(SCHEMES[self._scheme][1:])} and then a kind, as in B-PER"

    def _prepare(self, batch: Batch) -> Rows:
        sieve, tokens, sentences = elements = read_elements(batch, self._reading, None, elementwise=True)
        if not tokens.size:
            return sieve.rows()
        tags, sides = self._read_tags(elements)
        kinds = sorted({tag.kind for tag in tags})
        prefixes = np.array([*map(prefix_number, tags)], np.uint8)
        places, is_first = np.array([kinds.index(tag.kind) for tag in tags]), np.diff(sentences, prepend=-1) != 0
        true, predicted = (places[side] for side in sides)
        held, called = (span_starts(prefixes[side], places[side], is_first, self._scheme) for side in sides)
        if self._scheme is not None and not batch.is_checked:
            self._refuse_stray_tags(stray_tags(prefixes[sides[0]], held), elements, tags, sides[0])
        met = (held >= 0) & (held == called) & (true == predicted)
        outcomes = (met, true), ((held >= 0) & ~met, true), ((called >= 0) & ~met, predicted)
        cells = [(sentences[ends] * len(kinds) + kind[ends]) * 3 + at for at, (ends, kind) in enumerate(outcomes)]
        counts = np.bincount(np.concatenate(cells), minlength=sieve.size * len(kinds) * 3).reshape(sieve.size, -1)
        exact = np.bincount(sentences[sides[0] != sides[1]], minlength=sieve.size) == 0
        return sieve.rows(None, tuple(kinds), counts=counts.astype(np.int32), exact=exact)

    def _refuse_stray_tags(self, stray: Array, elements: Elements, tags: list[Tag], truth: Array) -> None:
        sieve, _, sentences = elements
        if (row := sieve.first(np.bincount(sentences[stray], minlength=sieve.size) > 0)) is not None:
            tag = tags[truth[np.flatnonzero(stray & (sentences == row))[0]]]
            raise InputError(
                f"holds {tag.prefix}-{tag.kind} in a span that breaks the scheme {self._scheme}. Correct the tags or "
                "scheme=, or leave scheme= out to count such spans too.",
                "y_true",
                row,
            )

    def _read_tags(self, elements: Elements) -> tuple[list[Tag], list[Array]]:
        """Return the tags, and each token's true and predicted place among them.

        A predicted `ignore` is the last, an O.
        """
        tokens, tags = elements.labels, self._tags
        names, sides = list(tokens.names or ()), [tokens["true"], tokens["predicted"]]
        if not names or not isinstance(names[0], str):
            if not tags or tokens.schema.get(SCORE_COLUMNS, len(tags)) != len(tags):
                raise InputError("Ids and scores need classes= with the tag of each, in order.")
            if names:
                sides = [np.array([*names, -1])[side] for side in sides]
            names = list(tags)
        found = [parsed(name, self._scheme) if not tags or name in tags else None for name in names] + [Tag("O", "_")]
        for argument, side, least in zip(("y_true", "y_pred"), sides, (0, -(tokens.names is not None)), strict=True):
            outside = (side < least) | (side >= len(names))
            if (bad := outside | np.array([tag is None for tag in found])[np.where(outside, -1, side)]).any():
                at = int(bad.argmax())
                wanted = "one of the classes, or ignore=" if tags else self._tag_form()
                value = int(side[at]) if outside[at] else names[side[at]]
                raise InputError(f"holds {value!r}, but a tag is {wanted}.", argument, int(elements.owners[at]))
        return [tag for tag in found if tag is not None], sides

    def _tally(self, rows: Rows) -> Parts:
        kinds, counts = np.array([*(rows.names or ()), _NO_SPAN], object), rows["counts"]
        sentences, outcomes = counts.nonzero()
        times = counts[sentences, outcomes]
        cells = None if rows.cells is None else rows.cells[sentences].repeat(times)
        weights = None if rows.weight is None or not len(times) else rows.weight[sentences].repeat(times)
        sums = Table.of_weights(outcomes.repeat(times), weights, counts.shape[1], cells, rows.cell_count)
        (kind, outcome), none = np.divmod(sums.keys, 3), len(kinds) - 1
        spans = ConfusionCounts.of(kinds, np.where(outcome == 2, none, kind), np.where(outcome == 1, none, kind), sums)
        return spans, moments_of(rows["exact"], rows.weight, rows.cells, rows.cell_count)

    def _is_consistent(self, state: Sums) -> bool:
        return all(isinstance(kind, str) for kind in state.parts[0].labels)

    def _class_counts(self) -> ClassCounts:
        state = self._state()
        counts = ClassCounts.of_confusion(state.parts[0], state.parts[0].labels.tolist())
        counts = counts.of([kind for kind in counts.labels if kind != _NO_SPAN])
        # Sentences with no span are rows all the same.
        return replace(counts, totals=np.where(counts.totals != 0, counts.totals, state.counts))

    def _listed_labels(self, seen: ClassCounts) -> Sequence[Label]:
        return seen.labels

    def _can_be_label(self, label: Any) -> bool:
        return isinstance(label, str) and label != _NO_SPAN

    def exact_match(self) -> float:
        """Return the share of sentences with every tag right."""
        return float(self._moments().mean())

    def _results(self) -> Results:
        counts = once(self._class_counts)
        spans = {f"span_{name}": averaged(counts, formula, "micro") for name, formula in HEADLINE.items()}
        meanings = {
            "span_precision": "of the predicted spans are exactly right",
            "span_recall": "of the true spans were found",
            "exact_match": "of sequences are right throughout",
        }
        return explained(spans | {"exact_match": Result.mean(self._moments, "higher", SHARE)}, meanings)

    def _class_results(self) -> dict[Label, Results]:
        by_kind = super()._class_results().items()
        return {kind: {f"span_{name}": results[name] for name in HEADLINE} for kind, results in by_kind}

    def _main_keys(self) -> list[str]:
        return ["span_f1", "span_precision", "span_recall", "exact_match"]

    def _details(self, level: float | None) -> list[Block]:
        return per_class(self._class_counts(), "kind")

    def _pictures(self, level: float) -> list[Picture]:
        return [per_class_picture(self._class_counts(), "kind")]
