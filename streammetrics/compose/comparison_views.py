"""The sentences, tables and forest plot of a comparison."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core.result import Better
from ..core.showing import interval_name
from ..errors import InputError
from ..inputs.settings import listed
from ..present import Answer, Block, Dots, Fold, Grid, Heading, Note, Series, in_words, labels, number, p_value, rounded
from .difference import Difference

_MOST_GROUPS, _MOST_SIZES = 30, 3
# These need no threshold, so they are named first: a new threshold can hide a worse model from the others.
_TELLING = ("roc_auc", "average_precision", "log_loss")
_VARIANTS = ("_micro", "_weighted", "_samples", "jaccard_macro", "kappa", "perplexity", "mse")


def is_variant(key: str) -> bool:
    """Whether a key says nearly what another does, so that a sentence can do without it."""
    return key.endswith(_VARIANTS) and not key.endswith("rmse")


class GroupFindings(NamedTuple):
    rows: int
    differences: dict[str, Difference]
    caveats: dict[str, str]


@dataclass
class Findings:
    level: float
    rows: tuple[int, int]
    overall: dict[str, Difference]
    directions: Mapping[str, Better | None]
    caveats: dict[str, str]
    main_key: str
    judged: int  # the groups that have enough units, and so share the chance of an error
    paired: bool = True
    names: tuple[str, str] = ("a", "b")
    noun: str = "rows"
    dimensions: Sequence[str] = ()
    groups: dict[Any, GroupFindings] = field(default_factory=dict)

    def add_group(self, group: Any, rows: int, differences: dict[str, Difference], caveats: dict[str, str]) -> None:
        self.groups[group] = GroupFindings(rows, differences, caveats)

    def warnings(self) -> list[str]:
        return [*self.caveats.values()]

    def blocks(self, metric: str | None, *, picture: bool = False) -> list[Block]:
        """With a `picture` they are for a page, where the tables are folded away."""
        key, (a, b), shown = self._checked(metric), self.names, list(self.overall.values())
        rows = " and ".join(f"{count:,}" for count in (dict.fromkeys(self.rows) if self.paired else self.rows))
        blocks: list[Block] = [Heading(f"{b} against {a}: {rows} {self.noun}")]
        blocks += [Answer(said) for said in (self._answer(key), self._others(key), self._by_group(key)) if said]
        blocks += [*self._how_paired(), *(Note(warning, warning=True) for warning in self.warnings())]
        tables = [Grid("", ["metric", *self._header()], [[k, *self._cells(k, d)] for k, d in self.overall.items()])]
        if picture:
            blocks.append(self._forest_of([k for k in self.overall if k == key or not is_variant(k)]))
        if self.groups:
            groups, title = self._clearest(key)
            table = [[name, own.rows, *self._cells(key, own.differences[key])] for name, own in groups]
            tables.append(Grid(title, [self._dimension(), self.noun, *self._header()], table))
            blocks += [self.forest(metric)] if picture else []
            shown += [own.differences[key] for _, own in groups]
        blocks += [Fold("All the numbers", tables)] if picture else tables
        blocks += self._group_notes(key)
        if any(math.isnan(one.low) for one in shown):
            why = "rests on too few units" if self.paired else "has no interval without units"
            blocks.append(Note(f"Where there is no interval, the metric is undefined or {why}."))
        if undirected := [key for key, better in self.directions.items() if better in (None, "neither")]:
            blocks.append(Note(f"No model is named for {in_words(undirected)}: neither way is known to be better."))
        return blocks

    def forest(self, metric: str | None) -> Dots:
        key = self._checked(metric)
        if not self.groups:
            return self._forest_of([k for k in self.overall if metric in (None, k)])
        groups, title = self._clearest(key)
        return self._dots(title, [("(overall)", self.overall[key]), *((n, own.differences[key]) for n, own in groups)])

    def _forest_of(self, keys: Sequence[str]) -> Dots:
        notes = {"lower": " (lower is better)", "nearer zero": " (best at 0)"}
        shown = [(key + notes.get(self.directions[key] or "", ""), self.overall[key]) for key in keys]
        return self._dots("{1} against {0}".format(*self.names), shown)

    def _dots(self, title: str, shown: Sequence[tuple[str, Difference]]) -> Dots:
        series = Series("", [one.difference for _, one in shown], None, [(one.low, one.high) for _, one in shown])
        axis = f"{self.names[1]} less {self.names[0]}, with {interval_name(self.level)}"
        names = [f"{name} (no interval)" if math.isnan(one.low) else name for name, one in shown]
        return Dots(title, axis, names, [series], 0.0, overall_name="no difference")

    def _checked(self, metric: str | None) -> str:
        if metric is not None and metric not in self.overall:
            raise InputError(f"is {metric!r}. Choose from {listed(list(self.overall), 30)}.", "metric")
        return self.main_key if metric is None else metric

    def _name(self, side: str) -> str:
        return self.names[side == "b"]

    def _dimension(self) -> str:
        return " / ".join(self.dimensions) or "group"

    def _answer(self, key: str) -> str:
        one, (a, b) = self.overall[key], self.names
        if math.isnan(one.difference):
            return f"The difference in {key} cannot be judged, since it is undefined."
        size = f"{b} has {number(one.b)} and {a} {number(one.a)}, a difference of {_signed(one.difference)}"
        if math.isnan(one.low):
            return f"The difference in {key} cannot be judged: {size}."
        size += f" ({interval_name(self.level)}: {_signed(one.low)} to {_signed(one.high)})"
        if one.low <= 0 <= one.high:
            return f"The difference in {key} could be chance: {size}."
        if one.better is None:
            return f"The difference in {key} is more than chance: {size}."
        return f"By {key}, {self._name(one.better)} is better: {size}."

    def _others(self, key: str) -> str:
        """Return a sentence for each model that another key favours, those that disagree with `key` first."""
        lead, sentences = self.overall[key].better, []
        for side in ("b", "a") if lead == "a" else ("a", "b"):
            won = [other for other, one in self.overall.items() if one.better == side and other != key]
            won = [other for other in won if not is_variant(other)] or won
            won.sort(key=lambda other: (not other.endswith(_TELLING), self.overall[other].p_value))
            if won and side == lead:
                sentences.append(f"{self._name(side)} is also better by {in_words(won)}.")
            elif won:
                sized = [f"{other} ({self._change(self.overall[other])})" for other in won[:_MOST_SIZES]]
                opening = "And" if sentences else "But"
                sentences.append(f"{opening} {self._name(side)} is better by {in_words(sized + won[_MOST_SIZES:], 8)}.")
        unjudged = [
            f"{other} ({_signed(one.difference)} for {self.names[1]})"
            for other, one in self.overall.items()
            if other != key and math.isnan(one.low) and abs(one.difference) > 0 and not is_variant(other)
        ]
        if unjudged:
            unjudged.sort(key=lambda said: not said.startswith(_TELLING))
            sentences.append(f"There is no interval to judge the difference in {in_words(unjudged)}.")
        return " ".join(sentences)

    def _change(self, one: Difference) -> str:
        return f"{_signed(one.difference)} for {self.names[1]}, from {_signed(one.low)} to {_signed(one.high)}"

    def _where_better(self, key: str, side: str) -> list[Any]:
        found = [(group, own.differences[key]) for group, own in self.groups.items() if key in own.differences]
        won = [(group, one) for group, one in found if one.better == side]
        return [group for group, _ in sorted(won, key=lambda pair: -abs(pair[1].difference))]

    def _by_group(self, key: str) -> str:
        if not self.groups or self.directions[key] in (None, "neither"):
            return ""
        won, lost = (self._where_better(key, side) for side in "ba")
        wins, loses = (f"{len(own):,} ({in_words(labels(own))})" if own else "none" for own in (won, lost))
        said = f"Of {len(self.groups):,} groups, {self.names[1]} wins {wins} and loses {loses} by {key}."
        # A group may be lost by another key alone, such as AUC.
        by_others, named = dict[tuple[Any, ...], list[str]](), set(lost)
        for other in self.overall:
            more = tuple(group for group in self._where_better(other, "a") if group not in named)
            if more and not is_variant(other):
                by_others.setdefault(tuple(sorted(more, key=str)), []).append(other)
        others = [f"{in_words(labels(groups))} by {in_words(keys, 3)}" for groups, keys in by_others.items()]
        return f"{said} It {'also ' * bool(lost)}loses {'; '.join(others)}." if others else said

    def _how_paired(self) -> list[Block]:
        if not self.paired:
            return [Note(f"The models met different {self.noun}, so a difference may also come from those.")]
        if self.rows[0] != self.rows[1]:
            return [Note(f"The models split the same units into different {self.noun}, so their means differ in kind.")]
        return []

    def _header(self) -> list[str]:
        return [*self.names, "{1} less {0}".format(*self.names), interval_name(self.level), "p", "better"]

    def _cells(self, key: str, one: Difference) -> list[Any]:
        if math.isnan(one.low):
            return [one.a, one.b, one.difference, None, None, ""]
        verdict = f"{self._name(one.better)} ({self.directions[key]})" if one.better else ""
        return [one.a, one.b, one.difference, (one.low, one.high), p_value(one.p_value), verdict]

    def _clearest(self, key: str) -> tuple[Sequence[tuple[str, GroupFindings]], str]:
        """Return the groups to show by name, and a title. Those where b loses come first: they may stop a release."""

        def rank(pair: tuple[Any, GroupFindings]) -> tuple[bool, bool, float]:
            one = pair[1].differences[key]
            return one.better != "a", one.better is None, math.inf if math.isnan(one.p_value) else one.p_value

        groups = sorted((pair for pair in self.groups.items() if key in pair[1].differences), key=rank)
        part = f": {_MOST_GROUPS} of {len(groups):,}, clearest first" if len(groups) > _MOST_GROUPS else ""
        names = labels(group for group, _ in groups[:_MOST_GROUPS])
        return [
            (name, own) for name, (_, own) in zip(names, groups, strict=False)
        ], f"{key} by {self._dimension()}{part}"

    def _group_notes(self, key: str) -> list[Block]:
        notes: list[Block] = []
        if self.judged > 1:
            notes.append(Note(f"The groups' intervals and p-values are corrected for {self.judged:,} groups."))
        if doubtful := {group: own.caveats[key] for group, own in self.groups.items() if key in own.caveats}:
            why = next(iter(doubtful.values()))
            notes.append(Note(f"The intervals of {in_words(labels(doubtful))} may be too narrow: {why}.", warning=True))
        return notes


def _signed(value: float) -> str:
    return f"+{rounded(value)}" if value > 0 else rounded(value)
