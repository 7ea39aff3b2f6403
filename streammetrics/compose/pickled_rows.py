"""The rows in a pickled Rolling. Three metrics had other columns in version 0.2."""

import math
from typing import Any

import numpy as np

from ..core.spec import Leaf
from ..inputs.batch import Batch, Rows, Schema
from ..metrics.overlap import Overlap
from ..metrics.ranking import Ranking
from ..metrics.relative_error import RelativeError
from ..state.keys import Keys
from ..state.segments import Array


def unpickled_rows(leaf: Leaf, size: int, columns: dict[str, Array], schema: Schema, names: Any, route: Any) -> Rows:
    columns = dict(columns)
    if issubclass(leaf.kind, RelativeError) and "terms" in columns:
        columns |= zip(RelativeError._term_names, columns.pop("terms").T, strict=True)
    if issubclass(leaf.kind, Overlap) and size and "classes" not in columns:
        columns["classes"] = np.tile(np.arange(columns["terms"].shape[1]), (size, 1))
    if issubclass(leaf.kind, Ranking) and "pattern" in columns:
        columns["terms"] = _terms_of_patterns(leaf, columns.pop("pattern").tolist())
    return Rows(size, columns, schema, names, tuple((codes, Keys.of(keys)) for codes, keys in route))


def _terms_of_patterns(leaf: Leaf, patterns: list[int]) -> Array:
    """Return the terms of pickled queries.

    A pattern has 40 bits for the ranks that are hits, 6 for the ids retrieved, and then the number that are true.
    """
    grades, scores = [], []
    for pattern in patterns:
        hits = [float(pattern >> rank & 1) for rank in range(pattern >> 40 & 63)]
        missed = (pattern >> 46) - int(sum(hits))
        grades.append([*hits, *[1.0] * missed, 0.0])
        scores.append([*map(float, range(0, -len(hits), -1)), *[-math.inf] * (missed + 1)])
    own = {name: leaf.settings[name] for name in ("k", "gain", "min_relevance", "map_denominator")}
    ranking = Ranking(no_relevant="one" if leaf.settings["no_relevant"] == "one" else "zero", **own)
    return ranking._prepare(Batch({"y_true": grades, "y_pred": scores}))["terms"]
