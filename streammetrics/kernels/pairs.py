"""How often a query's relevant documents outscore its others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import kernel

Array = NDArray[Any]


@kernel
def query_areas(grades: Array, scores: Array, edges: Array, most: int, out: Array) -> bool:
    """Write each query's AUC: NaN with one class, and -1 where both have over `most` documents, for the caller to sort.

    Returns False, at once, on a NaN or on a grade that is negative or infinite.
    """
    for query in range(len(edges) - 1):
        grade, score = grades[edges[query] : edges[query + 1]], scores[edges[query] : edges[query + 1]]
        size, faults, positives = len(score), 0, 0
        for i in range(size):
            faults += (score[i] != score[i]) | (not grade[i] >= 0) | (grade[i] == np.inf)
            positives += grade[i] > 0
        if faults:
            return False
        few = min(positives, size - positives)
        if not 0 < few <= most:
            out[query] = -1.0 if few else np.nan
            continue
        # Twice the ranks of the smaller class. Its pairs among themselves add few * few, whatever their order.
        halves = -few * few
        for i in range(size):
            if (grade[i] > 0) == (few == positives):
                for j in range(size):
                    halves += int(score[j] < score[i]) + int(score[j] <= score[i])
        pairs = 2 * few * (size - few)
        out[query] = (halves if few == positives else pairs - halves) / pairs
    return True
