"""The models that are being compared, and the differences between any two of them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..core.accumulator import Accumulator
from ..core.conflicts import refuse_difference
from ..core.result import Better, Diagnostic, Results
from ..errors import InputError, MergeError
from ..inputs.settings import choice, listed
from ..stats.jackknife import LEAST_BUCKETS
from .difference import Difference, paired_difference, unpaired_difference
from .group_by import GroupBy
from .jackknife import Jackknife
from .jackknife_spec import buckets_in_use
from .pairing import check_rows, check_settings
from .replicates import buckets_for
from .tasks import deciding_key


class ComparisonOptions(NamedTuple):
    """What the caller of `compare` asked for."""

    level: float
    keys: list[str] | None
    per_class: Any
    higher_is_better: Any
    paired: bool
    allow_different_rows: bool


class Model:
    """One side of a comparison. Its results are worked out once, however many others it is compared with."""

    def __init__(self, accumulator: Accumulator, terms: ComparisonOptions) -> None:
        self.accumulator, self.terms = accumulator, terms
        self.whole: Any = accumulator._overall()
        spec, self.state = self.whole._spec, self.whole._state()
        if terms.paired:
            self.replicates = spec.replicates(self.state, terms.keys, terms.per_class)
            results = {key: one.result() for key, one in self.replicates.items()}
        else:
            results = spec.results(self.state, terms.keys, terms.per_class)
        self.results: Results = {
            key: results[key]
            for key in (results if terms.keys is None else terms.keys)
            if key in results and not isinstance(results[key], Diagnostic)
        }

    @classmethod
    def checked(cls, given: Any, name: str, terms: ComparisonOptions) -> "Model":
        """Return the model of a copy, so that all reads are of the same rows."""
        _check_kind(given, name, terms.paired)
        model = cls(given.copy(), terms)
        for key, result in model.whole._spec.chosen(model.state, terms.keys or (), terms.per_class).items():
            if isinstance(result, Diagnostic):
                raise InputError(f"holds {key!r}, which estimates nothing and is never compared. Leave it out.", "keys")
        return model

    def groups(self, keys: list[str]) -> dict[Any, "Model"]:
        members = self.accumulator._members() if isinstance(self.accumulator, GroupBy) else {}
        return {group: Model(member, self.terms._replace(keys=keys)) for group, member in members.items()}

    def has_enough(self) -> bool:
        """Whether there are enough rows or units to judge it at all."""
        if isinstance(self.whole, Jackknife):
            return len(buckets_in_use(self.state)) >= LEAST_BUCKETS
        return bool(self.whole.count)

    def caveat(self, key: str) -> str:
        return caveat() if (caveat := self.results[key].caveat) else ""


def _check_kind(given: Any, name: str, paired: bool) -> None:
    inner = given._template if isinstance(given, GroupBy) else given
    if isinstance(inner, Jackknife if paired else Accumulator):
        return
    kind = f"GroupBy of {type(inner).__name__}" if isinstance(given, GroupBy) else type(given).__name__
    if not paired:
        raise InputError(f"is a {kind}. Give an accumulator, such as a Rolling's current().", name)
    fix = "Evaluate with Jackknife(template) and unit=, so that the two models can be paired."
    if isinstance(given, Accumulator) and "unit" in given._spec.arguments:
        fix = "Take the Jackknife out: a Collection's member, or a Window's current() or total()."
    raise InputError(
        f"is a {kind}, but only Jackknives and GroupBys of them can be compared on the same rows. {fix} "
        "If the models saw different rows, pass paired=False.",
        name,
    )


def check_pair(a: Model, b: Model) -> None:
    """Refuse two models that measure different things or, if they are paired, saw different units."""
    if isinstance(a.accumulator, GroupBy) != isinstance(b.accumulator, GroupBy):
        raise MergeError("One of a and b has groups and the other has none. Compare the GroupBy's total().")
    if a.terms.paired and max(a.whole._buckets, b.whole._buckets) % min(a.whole._buckets, b.whole._buckets):
        refuse_difference(a.whole._buckets, b.whole._buckets, "buckets")
    check_settings(a.whole._spec, b.whole._spec)
    if a.terms.paired:
        check_same_rows(a, b)
        if not a.has_enough():
            raise InputError(
                f"There are too few units to compare: they fill {len(buckets_in_use(a.state))} buckets, and "
                f"{LEAST_BUCKETS} are needed. Evaluate on more units."
            )


def check_same_rows(a: Model, b: Model, where: str = "") -> None:
    modulus = min(buckets_for(one.whole._spec.leaves[0].most_buckets, one.whole._buckets) for one in (a, b))
    check_rows(a.state, b.state, modulus, a.terms.allow_different_rows, where)


def directions_of(models: list[Model]) -> dict[str, Better | None]:
    """Return which way is better, for each key that all the models have."""
    found: dict[str, Better | None] = {}
    for key in [key for key in models[0].results if all(key in model.results for model in models)]:
        declared = [better for model in models if (better := model.results[key].better)]
        for other in declared[1:]:
            refuse_difference(declared[0], other, f"the direction of {key}")
        found[key] = declared[0] if declared else None
    if not found:
        raise MergeError("The models have no key in common. Create them with the same template.")
    if not any(all(model.results[key].interval for model in models) for key in found):
        raise InputError(
            f"There is no interval for {listed(list(found))}. Evaluate with Jackknife(template) and unit=."
        )
    return found | _overruled(models[0].terms.higher_is_better, found)


def _overruled(given: Any, known: Mapping[str, Any]) -> dict[str, Better | None]:
    if given is not None and not (isinstance(given, Mapping) and given.keys() <= known.keys()):
        problem = f"is {given!r}. Give a dict of True or False under some of the keys {listed(list(known), 30)}."
        raise InputError(problem, "higher_is_better")
    pairs = (given or {}).items()
    return {key: "higher" if choice("higher_is_better", higher, True, False) else "lower" for key, higher in pairs}


def main_key_of(model: Model, keys: Iterable[str]) -> str:
    keys = list(keys)
    return next(key for key in [*(model.terms.keys or [deciding_key(model.whole)]), *keys] if key in keys)


def differences_of(
    a: Model, b: Model, directions: Mapping[str, Better | None], tests: int = 1
) -> dict[str, Difference]:
    level, shared = a.terms.level, [key for key in directions if key in a.results and key in b.results]
    if a.terms.paired:
        return {k: paired_difference(a.replicates[k], b.replicates[k], directions[k], level, tests) for k in shared}
    return {k: unpaired_difference(a.results[k], b.results[k], directions[k], level, tests) for k in shared}
