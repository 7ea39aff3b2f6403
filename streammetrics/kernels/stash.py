"""Put a small batch aside, if it is plain that nothing in it can be refused."""

from typing import Any

from numpy.typing import NDArray

from .jit import kernel, like

Array = NDArray[Any]


@kernel
def stash(truth: Array, scores: Array, all_truth: Array, all_scores: Array, at: int, shares: bool) -> bool:
    """Copy the batch to row `at`. False on a label out of range, a huge or NaN score, or doubtful `shares`."""
    rows, classes = scores.shape
    source, target, labels = scores.reshape(scores.size), all_scores[at * classes :], all_truth[at:]
    doubts = 0
    for i in range(rows):
        labels[i] = truth[i]
        doubts |= not 0 <= truth[i] < classes
    for i in range(len(source)):
        target[i] = source[i]
        doubts |= not abs(source[i]) < like(1e30, source[i])
    for i in range(rows if shares else 0):
        total = 0.0
        for column in range(classes):
            total += scores[i, column]
            doubts |= not 0 <= scores[i, column] <= 1
        doubts |= abs(total - 1) > 0.04
    return not doubts
