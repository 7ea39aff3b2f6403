"""Whether one model is really better than another, from their states alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..core.accumulator import Accumulator
from ..core.conflicts import refuse_difference
from ..core.result import Better, caveat_text
from ..core.showing import checked_level
from ..errors import InputError, MergeError, require, warn
from ..inputs.settings import choice, listed
from ..present import draw, fragment, label, text
from ..stats.jackknife import LEAST_BUCKETS
from .comparison_views import Findings
from .difference import Difference, difference_of
from .group_by import GroupBy
from .jackknife import Jackknife
from .jackknife_spec import buckets_in_use
from .pairing import check_rows, check_settings
from .replicates import Replicated, buckets_for


class Comparison(Mapping[str, Difference]):
    """What `compare` gives: a `Difference` under each key of `compute()`."""

    def __init__(self, findings: Findings, prefixes: Mapping[str, Any]) -> None:
        self._findings, self._unsaid = findings, dict(findings.caveats)
        self._differences = dict(findings.overall)
        for prefix, group in prefixes.items():
            self._differences |= {prefix + key: found for key, found in findings.groups[group].differences.items()}

    def __getitem__(self, key: str) -> Difference:
        if key not in self._differences:
            raise KeyError(f"{key!r} was not compared. Choose from {listed(list(self), 30)}.")
        if caveat := self._unsaid.pop(key, ""):
            warn(caveat)
        return self._differences[key]

    def __contains__(self, key: object) -> bool:
        return key in self._differences

    def __iter__(self) -> Iterator[str]:
        return iter(self._differences)

    def __len__(self) -> int:
        return len(self._differences)

    def report(self, *, metric: str | None = None) -> str:
        """A table of all keys, and with groups another of one key, `metric`, by group."""
        return text(self._findings.blocks(metric))

    def plot(self, ax: Any = None, *, metric: str | None = None) -> Any:
        """Draw the differences and their intervals: of all keys, or with groups of `metric`. Returns the Axes."""
        return draw([self._findings.forest(metric)], ax)

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each key, and a column for each field of `Difference`."""
        pd, found = require("pandas", "pandas"), self._differences
        frame = pd.DataFrame(list(found.values()), pd.Index(list(found), name="key"), list(Difference._fields))
        return frame.assign(better=pd.Series([one.better for one in found.values()], frame.index, object))

    def _repr_html_(self) -> str:
        return fragment(self._findings.blocks(None))

    def __repr__(self) -> str:
        wins = [one.better for one in self._differences.values()]
        return f"<Comparison: {len(wins):,} keys, a better in {wins.count('a'):,}, b in {wins.count('b'):,}>"


def compare(
    a: Accumulator,
    b: Accumulator,
    *,
    level: float = 0.95,
    keys: Iterable[str] | None = None,
    per_class: bool | Mapping[Any, Any] | Sequence[Any] = False,
    higher_is_better: Mapping[str, bool] | None = None,
    allow_different_rows: bool = False,
) -> Comparison:
    """The paired differences between two `Jackknife`s, or two `GroupBy`s of them, that saw the same units.

    `keys` and `per_class` are as in the template's `compute()`. `higher_is_better` overrules the direction of some.
    `allow_different_rows` is for models that split the same units differently, as two tokenizers do.

    >>> from streammetrics import Jackknife, Mean
    >>> losses = Jackknife(Mean(better="lower"))
    >>> old, new = (losses.empty().update(loss * 50, unit=range(100)) for loss in ([2, 9], [2, 7]))
    >>> found = compare(old, new)["mean"]
    >>> found.difference, found.better
    (-1.0, 'b')
    """
    level, a, b = checked_level(level), _checked(a, "a"), _checked(b, "b")
    if isinstance(a, GroupBy) != isinstance(b, GroupBy):
        raise MergeError("One of a and b has groups and the other has none. Compare the GroupBy's total().")
    whole_a, whole_b = (one.total() if isinstance(one, GroupBy) else one for one in (a, b))
    if max(whole_a._buckets, whole_b._buckets) % min(whole_a._buckets, whole_b._buckets):
        refuse_difference(whole_a._buckets, whole_b._buckets, "buckets")
    check_settings(a._spec, b._spec)
    modulus = min(buckets_for(one._spec.leaves[0].most_buckets, one._buckets) for one in (whole_a, whole_b))
    same_rows = partial(check_rows, modulus=modulus, may_differ=allow_different_rows)
    same_rows(whole_a._state(), whole_b._state())
    if (used := len(buckets_in_use(whole_a._state()))) < LEAST_BUCKETS:
        raise InputError(
            f"There are too few units to compare: they fill {used} buckets, and {LEAST_BUCKETS} are needed. "
            "Evaluate on more units."
        )
    groups = _paired_groups(a, b, same_rows) if isinstance(a, GroupBy) and isinstance(b, GroupBy) else {}

    per_class = False if per_class is None else per_class
    if keys is not None:
        keys = [keys] if isinstance(keys, str) else list(keys)
        for whole in (whole_a, whole_b):
            whole._spec.chosen(whole._state(), keys, per_class)  # refuses a wrong one
        per_class = True if per_class is False and any("/" in key for key in keys) else per_class
    pairs = _paired_keys(whole_a, whole_b, keys, per_class)
    if not pairs:
        raise MergeError("a and b have no key in common. Create both with the same template.")
    directions = {key: _direction(key, *pair) for key, pair in pairs.items()} | _overruled(higher_is_better, pairs)

    def differences(pairs: Mapping[str, tuple[Replicated, Replicated]], tests: int) -> dict[str, Difference]:
        return {key: difference_of(*pair, directions[key], level, tests) for key, pair in pairs.items()}

    judged = sum(len(buckets_in_use(mine._state())) >= LEAST_BUCKETS for mine, _ in groups.values())
    findings = Findings(
        level=level,
        rows=(whole_a.count, whole_b.count),
        overall=differences(pairs, 1),
        directions=directions,
        caveats={key: caveat_text(key, why) for key, pair in pairs.items() if (why := _caveat(*pair))},
        main_key=next(key for key in [*(keys or whole_a._main_keys()), *pairs] if key in pairs),
        judged=judged,
    )
    for group, (mine, theirs) in groups.items():
        own = _paired_keys(mine, theirs, list(pairs), per_class)
        doubtful = {key: why for key, pair in own.items() if (why := _caveat(*pair))}
        findings.add_group(group, mine.count, differences(own, max(judged, 1)), doubtful)
    return Comparison(findings, dict(zip(a._spec.prefixes(a._state()), groups, strict=True)) if groups else {})


def _checked(given: Any, name: str) -> Any:
    """A copy, so that all reads are of the same rows."""
    if isinstance(given._template if isinstance(given, GroupBy) else given, Jackknife):
        return given.copy()
    fix = "Evaluate with Jackknife(template) and unit=, so that the two models can be paired."
    if isinstance(given, Accumulator) and "unit" in given._spec.arguments:
        fix = "Take the Jackknife out: a Collection's member, or a Window's current() or total()."
    kind = f"GroupBy of {type(given._template).__name__}" if isinstance(given, GroupBy) else type(given).__name__
    raise InputError(f"is a {kind}, but only Jackknives and GroupBys of them can be compared. {fix}", name)


def _direction(key: str, a: Replicated, b: Replicated) -> Better | None:
    if a.whole.better and b.whole.better:
        refuse_difference(a.whole.better, b.whole.better, f"the direction of {key}")
    return a.whole.better or b.whole.better


def _paired_groups(a: GroupBy, b: GroupBy, same_rows: Callable[..., None]) -> dict[Any, tuple[Jackknife, Jackknife]]:
    mine, theirs = a._members(), b._members()
    if lone := [group for group in mine | theirs if group not in mine or group not in theirs]:
        raise MergeError(f"Only one of a and b has the groups {listed(lone)}. Give both the same by=.")
    for group in mine:
        same_rows(mine[group]._state(), theirs[group]._state(), where=f" in the group {label(group)}")
    return {group: (mine[group], theirs[group]) for group in mine}


def _paired_keys(
    a: Jackknife, b: Jackknife, keys: list[str] | None, per_class: Any
) -> dict[str, tuple[Replicated, Replicated]]:
    mine, theirs = (one._spec.replicates(one._state(), keys, per_class) for one in (a, b))
    return {key: (mine[key], theirs[key]) for key in (mine if keys is None else keys) if key in mine and key in theirs}


def _overruled(given: Any, known: Mapping[str, Any]) -> dict[str, Better | None]:
    if given is not None and not (isinstance(given, Mapping) and given.keys() <= known.keys()):
        problem = f"is {given!r}. Give a dict of True or False under some of the keys {listed(list(known), 30)}."
        raise InputError(problem, "higher_is_better")
    pairs = (given or {}).items()
    return {key: "higher" if choice("higher_is_better", higher, True, False) else "lower" for key, higher in pairs}


def _caveat(*sides: Replicated) -> str:
    return next((why for side in sides if side.whole.caveat and (why := side.whole.caveat())), "")
