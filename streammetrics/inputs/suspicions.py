"""Input that is accepted, but is probably a slip. Nothing here changes a result.

Each function gives warnings by topic, or none. Each looks at names, or at a few rows, so none slows a large batch.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .column import Array
from .settings import listed

Suspicions = dict[str, str]

SAMPLE = 256  # rows, queries or documents that are looked at
_MOST_LABELS = 1000  # any more are words of a vocabulary, where "The" and "the" both belong
_PADDING = (-1, -100, "", "<pad>", "[PAD]")
_TRUTH_NAMES = {"y_true", "true", "truth", "label", "labels", "target", "actual", "gold"}
_PREDICTION_NAMES = {"y_pred", "pred", "preds", "predicted", "prediction", "predictions", "y_score", "proba"}

TWO_COLUMNS = {
    "two score columns": "y_pred has two score columns and there is no pos_label, so average precision and partial "
    "ROC-AUC are the mean of both classes'. For the positive class alone, as in scikit-learn, pass pos_label=. If the "
    'mean is meant, read it with average="macro".'
}


def of_pandas(arguments: Mapping[str, Any], pd: Any) -> Suspicions:
    """Rows are paired by position, whatever their index and name say."""
    found, indexed, kinds = {}, [], (pd.Series, pd.DataFrame)
    for argument, value in arguments.items():
        for part in value if type(value) is tuple else value.values() if type(value) is dict else (value,):
            if isinstance(part, kinds):
                indexed.append((argument, part.index))
    if len(indexed) < 2:
        return {}
    for at, (argument, index) in enumerate(indexed):
        for earlier, other in indexed[:at]:
            if len(index) == len(other) and not index.equals(other) and _same_labels(index, other):
                found["index order"] = (
                    f"The index of {argument} is that of {earlier} in another order, but rows are paired by "
                    f"position. To pair them by index, pass {argument}.loc[{earlier}.index]. "
                    "If the positions are right, pass .to_numpy()."
                )
    truth, pred = arguments.get("y_true"), arguments.get("y_pred")
    if isinstance(truth, pd.Series) and isinstance(pred, pd.Series):  # noqa: SIM102
        if str(truth.name).lower() in _PREDICTION_NAMES and str(pred.name).lower() in _TRUTH_NAMES:
            found["swapped"] = f"y_true is named {truth.name!r} and y_pred {pred.name!r}. Pass the truth first."
    return found


def _same_labels(index: Any, other: Any) -> bool:
    if index.nlevels != other.nlevels or (index.dtype == other.dtype == "int64" and index.min() != other.min()):
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def of_name_order(names: Sequence[Any] | None, wanted: Sequence[Any] | None, argument: str, of: str) -> Suspicions:
    """Names such as p_dog, p_cat on values that are read as cat, dog."""
    if names is None or wanted is None or not 1 < len(names) == len(wanted):
        return {}
    given, right = _stems(tuple(names)), _stems(tuple(wanted))
    if given == right or sorted(given) != sorted(right):
        return {}
    return {
        f"order of {argument}": f"{argument} has the names {listed(list(names))}, but is read by position, in the "
        f"order of {of}: {listed(wanted)}. Reorder it."
    }


@lru_cache(16)
def _stems(names: tuple[Any, ...]) -> list[str]:
    """Without the start and the end that all share."""
    stems = [str(name).casefold() for name in names]
    for _ in ("start", "end"):
        shared = len(shared_start(stems))
        stems = [stem[shared:][::-1] for stem in stems]
    return stems


def shared_start(names: Sequence[str]) -> str:
    first, last = min(names, default=""), max(names, default="")  # any other sorts between these two
    return next((first[:at] for at, letter in enumerate(first) if letter != last[at]), first)


def of_category_order(given: Any) -> Suspicions:
    """An ordered pandas categorical, where labels are discovered and so are sorted."""
    if getattr(getattr(given, "dtype", None), "ordered", None) is not True:
        return {}
    order = given.dtype.categories
    if order.is_monotonic_increasing or order.is_monotonic_decreasing:
        return {}
    return {
        "category order": f"The categories are ordered as {listed(list(order))}, but labels are sorted, in matrix() "
        "and for weighted kappa. Pass that order as classes=."
    }


def of_score_columns(header: Sequence[Any], labels: Sequence[Any], scores: Array) -> Suspicions:
    """Named columns that look like those of several models. `scores` are some kept rows."""
    scores = scores[np.isfinite(scores).all(1)]
    if not len(scores) or [*map(str, header)] in ([*map(str, labels)], [*map(str, range(len(header)))]):
        return {}
    if 0 <= scores.min() <= scores.max() <= 1:
        odd = np.abs(scores.sum(1) - 1).max() > 0.05
    else:  # two classes' scores rise against each other, and two models' together
        with np.errstate(all="ignore"):
            odd = len(header) == 2 and len(scores) >= 30 and np.corrcoef(scores.T)[0, 1] > 0.6
    message = (
        f"The columns {listed(header)} of y_pred are read as one model's scores for {len(header)} classes, but their "
        "rows do not sum to 1. If they are different models, evaluate each by itself. If they are classes, name "
        "each column as its class."
    )
    return {"score columns": message} if odd else {}


def of_labels(labels: Collection[str]) -> Suspicions:
    """Discovered labels that differ only in how they were typed."""
    first: dict[str, str] = {}
    for label in labels if len(labels) <= _MOST_LABELS else ():
        if (other := first.setdefault(_spelling(label), label)) != label:
            return {
                "near-duplicate labels": f"The labels {other!r} and {label!r} are counted as different classes. "
                "If they are one, correct the spelling. If not, declare the labels with classes=."
            }
    return {}


@lru_cache(4 * _MOST_LABELS)
def _spelling(label: str) -> str:
    """Signs stay, since A+ and A-, or C and C#, are different labels. So does the case of a single letter."""
    bare = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFC", label))
    bare = bare.strip().lstrip("\"'").rstrip("\"'.,;!").strip().removesuffix(".0")
    if not any(map(str.isalnum, bare)):
        return label
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", " ", bare.casefold()) if len(bare) > 1 else bare


def of_keys(by: Any, rows: int) -> Suspicions:
    """A tuple is one key in several columns, even where it has an item for each row."""
    if type(by) is not tuple or not 3 <= len(by) == rows or not np.isscalar(by[0]) or len({*map(type, by)}) > 1:
        return {}
    return {
        "tuple of keys": f"by= is a tuple of {rows} keys, so all {rows} rows go to the one group {listed(by)}. "
        "For a key for each row, pass a list."
    }


def of_true_ids(truths: Sequence[Any], ignore: Any) -> Suspicions:
    """Some queries' true ids, which may be padded to one length, or be a mask."""
    rows = [row for row in truths if isinstance(row, list | tuple) and len(row) > 1]
    if ignore is not None or len(rows) < len(truths) or len({*map(len, rows)}) != 1:
        return {}
    if not all(type(name) in (int, float, str) for row in rows for name in row):
        return {}
    repeats = Counter(name for row in rows for name, times in Counter(row).items() if times > 1)
    negative = {name for row in rows for name in row if not isinstance(name, str) and name < 0}
    ends = {row[at] for row in rows for at in (0, -1)}
    padding = [name for name in _PADDING if name in ends and negative <= {name}]
    padding += [name for name in repeats if name == 0 or (len(repeats) == 1 and repeats[name] > 2 and name in ends)]
    if not padding:
        return {}
    mask = " If y_true is a mask or has a column for each id, give it as a sparse matrix." if padding[0] == 0 else ""
    return {
        "padded ids": f"y_true holds {padding[0]!r} as padding would, but it is counted as a relevant id. "
        f"If it is padding, pass ignore={padding[0]!r}.{mask}"
    }


def of_unanswered(queries: Sequence[Any]) -> Suspicions:
    message = (
        f"y_pred lacks the judged queries {listed(queries, 3)}, so they are left out of the means. "
        "To score such a query as 0, give it an empty list."
    )
    return {"unanswered queries": message} if queries else {}


def of_grades(grades: Array, scores: Array, edges: Array) -> Suspicions:
    """Scores that are all whole numbers may be grades, or ids."""
    if len(scores) < 2 or not float(scores[0]).is_integer():
        return {}
    grades, scores = grades[:SAMPLE], scores[:SAMPLE]
    if not (np.isfinite(grades).all() and np.isfinite(scores).all()) or (scores % 1).any():
        return {}
    ranks = len(set(scores[: edges[1]])) == len(scores[: edges[1]])
    if (grades % 0.5).any() and scores.min() == 0 and (scores.max() == 1 or (0 < scores.max() <= 4 and not ranks)):
        return {"swapped": "y_true looks like scores, and y_pred like grades. Were they swapped? Pass the truth first."}
    queries = [query for query in np.split(grades, edges[1:SAMPLE]) if len(query) > 1]
    distinct = queries and all(len(set(query)) == len(query) for query in queries)
    if distinct and ranks and grades.max() > 10 and not (grades % 1).any():
        message = 'y_true and y_pred look like lists of ids, but are read as grades and scores. Pass input="ids".'
        return {"ids as scores": message}
    return {}
