"""Whether one model is really better than another, from their states alone."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..core.result import Better, caveat_text
from ..errors import MergeError, require, warn
from ..inputs.settings import listed
from ..present import draw, fragment, label, text
from .comparison_views import Findings
from .contest import Model, check_same_rows, differences_of, main_key_of
from .difference import Difference
from .group_by import GroupBy, dimensions_of
from .tasks import row_noun


class Comparison(Mapping[str, Difference]):
    """What `compare` gives: a `Difference` under each key of `compute()`."""

    def __init__(self, findings: Findings, prefixes: Mapping[str, Any]) -> None:
        self._findings, self._unsaid = findings, dict(findings.caveats)
        self.paired, self.names = findings.paired, findings.names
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
        """Return a table of all keys, and with groups another of one key, `metric`, by group."""
        return text(self._findings.blocks(metric))

    def plot(self, ax: Any = None, *, metric: str | None = None) -> Any:
        """Draw the differences and their intervals: of all keys, or with groups of `metric`. Returns the Axes."""
        return draw([self._findings.forest(metric)], ax)

    def to_frame(self) -> Any:
        """Return a pandas data frame with a row for each key, and a column for each field of `Difference`."""
        pd, found = require("pandas", "pandas"), self._differences
        frame = pd.DataFrame(list(found.values()), pd.Index(list(found), name="key"), list(Difference._fields))
        return frame.assign(better=pd.Series([one.better for one in found.values()], frame.index, object))

    def _repr_html_(self) -> str:
        return fragment(self._findings.blocks(None))

    def __repr__(self) -> str:
        wins = [one.better for one in self._differences.values()]
        return f"<Comparison: {len(wins):,} keys, a better in {wins.count('a'):,}, b in {wins.count('b'):,}>"


def comparison_of(
    a: Model, b: Model, directions: Mapping[str, Better | None], names: tuple[str, str] = ("a", "b")
) -> Comparison:
    """Return the comparison of two models that `check_pair` has accepted."""
    groups, overall = _shared_groups(a, b, list(directions)), differences_of(a, b, directions)
    judged = sum(mine.has_enough() and theirs.has_enough() for mine, theirs in groups.values())
    findings = Findings(
        level=a.terms.level,
        rows=(a.whole.count, b.whole.count),
        overall=overall,
        directions=directions,
        caveats={key: caveat_text(key, why) for key, why in _caveats(a, b, overall).items()},
        main_key=main_key_of(a, overall),
        judged=judged,
        paired=a.terms.paired,
        names=names,
        noun=row_noun(a.whole),
        dimensions=dimensions_of(a.accumulator),
    )
    for group, (mine, theirs) in groups.items():
        own = differences_of(mine, theirs, directions, max(judged, 1))
        rows = mine.whole.count + (0 if a.terms.paired else theirs.whole.count)
        findings.add_group(group, rows, own, _caveats(mine, theirs, own))
    prefixes = {}
    if isinstance(a.accumulator, GroupBy):
        state = a.accumulator._state()
        named = zip(a.accumulator._spec.prefixes(state), state.keys, strict=True)
        prefixes = {prefix: group for prefix, group in named if group in groups}
    return Comparison(findings, prefixes)


def _shared_groups(a: Model, b: Model, keys: list[str]) -> dict[Any, tuple[Model, Model]]:
    """On different rows, a group that only one model met is left out."""
    mine, theirs, names = a.groups(keys), b.groups(keys), [dimensions_of(one.accumulator) for one in (a, b)]
    shared = {group: (model, theirs[group]) for group, model in mine.items() if group in theirs}
    lone = [group for group in mine | theirs if group not in shared]
    if lone and (a.terms.paired or (mine and theirs and not shared)):
        raise MergeError(
            f"Only one of a and b has the groups {listed(lone)}. Give both the same by=, or compare their total()."
        )
    if not a.terms.paired and mine and all(names) and names[0] != names[1]:
        raise MergeError(f"a has the dimensions {listed(names[0])} and b {listed(names[1])}. Give both the same by=.")
    for group, pair in shared.items() if a.terms.paired else ():
        check_same_rows(*pair, where=f" in the group {label(group)}")
    return shared


def _caveats(a: Model, b: Model, differences: Mapping[str, Difference]) -> dict[str, str]:
    """Return why some intervals may be too narrow.

    A difference that has no interval cannot have one that is too narrow.
    """
    judged = [key for key, one in differences.items() if a.terms.paired or one.low == one.low]
    return {key: why for key in judged if (why := a.caveat(key) or b.caveat(key))}
