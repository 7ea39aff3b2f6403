"""What the names on a batch say: the class of each column, and whether pandas objects line up."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ..errors import InputError
from .arrays.column import Column
from .settings import InputOptions, listed

_TRUTH_NAMES = {"y_true", "true", "truth", "label", "labels", "target", "actual", "gold"}
_PREDICTION_NAMES = {"y_pred", "pred", "preds", "predicted", "prediction", "predictions", "y_score", "proba"}
_MOST_LABELS = 1000  # any more are words of a vocabulary, where "The" and "the" both belong


def order_by_name(names: Sequence[Any] | None, wanted: Sequence[Any] | None) -> list[int] | None:
    """Return the position in `names` of each of `wanted`, or None if the names are not named for them.

    A name may have a start and an end that all share, so p_dog and p_cat are named for dog and cat.
    """
    if names is None or wanted is None or not 1 < len(names) == len(wanted):
        return None
    return _order(tuple(map(str, names)), tuple(map(str, wanted)))


@lru_cache(16)
def _order(names: tuple[str, ...], wanted: tuple[str, ...]) -> list[int] | None:
    folded = [[re.sub(r"[\s_]+", " ", name.casefold()) for name in side] for side in (names, wanted)]
    for given, right in ((names, wanted), (_stems(names), _stems(wanted)), map(_stems, folded)):
        place = {name: at for at, name in enumerate(given)}
        if len(place) == len(given) and place.keys() == set(right):
            return [place[name] for name in right]
    return None


def _stems(names: Sequence[str]) -> list[str]:
    """Return the names without the start and the end that all share."""
    for _ in ("start", "end"):
        shared = len(shared_start(names))
        names = [name[shared:][::-1] for name in names]
    return list(names)


def shared_start(names: Sequence[str]) -> str:
    first, last = min(names, default=""), max(names, default="")  # any other sorts between these two
    return next((first[:at] for at, letter in enumerate(first) if letter != last[at]), first)


def reordered(column: Column, order: list[int] | None) -> Column:
    """Return the column with its last axis in this order."""
    if order is None or order == sorted(order):
        return column
    header = column.header and [column.header[at] for at in order]
    return column.changed(lambda values: values[..., order])._replace(header=header)


def index_names(given: Any) -> list[Any] | None:
    """Return the index of a pandas Series, unless it only numbers the values."""
    index = getattr(given, "index", None)
    return list(index) if hasattr(index, "nlevels") and type(index).__name__ != "RangeIndex" else None  # type: ignore[arg-type]


def in_named_order(column: Column, given: Any, argument: str, reading: InputOptions) -> Column:
    """Put the columns of a data frame, or the values of one row as a Series, in the order of the classes."""
    shape = column.values.shape
    if len(shape) == 1:
        names = index_names(given)
    else:
        names = column.header if len(shape) == 2 and reading.class_axis in (-1, 1) else None
    if names is None:
        return column
    labels = reading.labels(shape[-1])
    if (order := order_by_name(names, labels)) is None and len(names) == len(labels):
        for at, name in enumerate(names):
            if type(name) is str and reading.place(name) not in (-1, at):
                problem = f"has the names {listed(names)}, but the classes are {listed(labels)}. Use their names."
                raise InputError(problem, argument)
    return reordered(column, order)


def check_pandas(arguments: Mapping[str, Any], pd: Any) -> None:
    """Refuse pandas objects whose indexes or names contradict their positions."""
    indexed, kinds = [], (pd.Series, pd.DataFrame)
    for argument, value in arguments.items():
        for part in value if type(value) is tuple else value.values() if type(value) is dict else (value,):
            if isinstance(part, kinds):
                indexed.append((argument, part.index))
    for at, (argument, index) in enumerate(indexed):
        for earlier, other in indexed[:at]:
            if index is not other and len(index) == len(other) and _is_reordering(index, other):
                raise InputError(
                    f"has the index of {earlier} in another order. To pair the rows by index, pass "
                    f"{argument}.loc[{earlier}.index]. To pair them by position, pass .to_numpy().",
                    argument,
                )
    truth, pred = arguments.get("y_true"), arguments.get("y_pred")
    if isinstance(truth, pd.Series) and isinstance(pred, pd.Series) and are_swapped(truth.name, pred.name):
        raise InputError(
            f"y_true is named {truth.name!r} and y_pred {pred.name!r}. Pass the truth first. "
            "If this order is right, pass .to_numpy()."
        )


def are_swapped(truth_name: Any, prediction_name: Any) -> bool:
    return str(truth_name).lower() in _PREDICTION_NAMES and str(prediction_name).lower() in _TRUTH_NAMES


def _is_reordering(index: Any, other: Any) -> bool:
    if index.equals(other) or index.nlevels != other.nlevels:
        return False
    if index.dtype == other.dtype == "int64" and index.min() != other.min():
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def two_spellings(labels: Collection[str]) -> tuple[str, str] | None:
    """Return two labels that differ only in how they were typed, if there are any."""
    first: dict[str, str] = {}
    for label in labels if len(labels) <= _MOST_LABELS else ():
        if (other := first.setdefault(spelling(label), label)) != label:
            return other, label
    return None


@lru_cache(4 * _MOST_LABELS)
def spelling(label: str) -> str:
    """Return a label without its case, spacing, width, markup and end marks.

    Signs stay, since A+ and A-, or C and C#, are different labels. So does the case of a single letter.
    """
    bare = re.sub("\x1b\\[[0-9;]*m|[\0\ufeff\u200b]", "", unicodedata.normalize("NFKC", label))
    bare = re.sub(r"^(\*\*|`)(.+)\1$", r"\2", bare.strip())
    bare = bare.strip().lstrip("\"'").rstrip("\"'.,;!").strip().removesuffix(".0")
    if not any(map(str.isalnum, bare)):
        return label
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", " ", bare.casefold()) if len(bare) > 1 else bare
