"""What a device makes of class scores. The Triton kernels and the scan on the array API both write these."""

import sys
from typing import Any, NamedTuple

from ..kernels.limits import IMPROBABLE

BAD_SUM = IMPROBABLE - 1  # a verdict like IMPROBABLE, which on a device stands only for a value outside 0 to 1

# What a row of supposed logits looks like. The least of a batch decides. One-hot and uniform rows could be either.
NOT_PROBABILITIES, PROBABILITIES, COULD_BE_EITHER = range(3)

# The first slots of a table of counts. Its pairs of true and top class, its ranks and its losses follow.
OMITTED, FIRST_BAD_ROW, PAIRS = 0, 1, 5
# A float32 loss is m * 2**e. Under each of the 256 exponents go the sums of m and of the two halves of m * m.
EXPONENTS, LOSS_SUMS, HALF_BITS = 256, 3, 24


class Request(NamedTuple):
    logits: bool = False
    loss: bool = False  # unless they are logits, the scores must then be probabilities
    calibration: bool = False
    rank_counts: bool = False


class Records(NamedTuple):
    """A column for each row of scores."""

    # int32: the top class or a negative verdict, the truth's rank; then the scores above it, tied, and above -inf;
    # last, for logits, whether they look like probabilities.
    order: Any
    # The loss, or what made the row improbable; then the confidence and the Brier term. None without `loss`.
    terms: Any


def empty_records(scores: Any, request: Request) -> Records:
    torch = sys.modules["torch"]
    rows, real = scores.numel() // scores.shape[-1], torch.promote_types(scores.dtype, torch.float32)
    order = scores.new_empty((2 + 3 * request.rank_counts + request.logits, rows), dtype=torch.int32)
    return Records(
        order, scores.new_empty((3 if request.calibration else 1, rows), dtype=real) if request.loss else None
    )


def count_slots(classes: int) -> tuple[int, int, int]:
    """Where the ranks and the losses start in a table of counts, and its length."""
    ranks = PAIRS + classes * classes
    return ranks, ranks + classes, ranks + classes + EXPONENTS * LOSS_SUMS


# What a device makes of rows of yes-or-no labels. It counts, for each row and for each label, the entries that are
# FOUND (true and called), CALLED, TRUE and KNOWN (not masked). A row also has a VERDICT and the bits of its EVIDENCE.
FOUND, CALLED, TRUE, KNOWN, VERDICT, EVIDENCE = range(6)
KEPT, IGNORED, NO_TRUTH, NO_PREDICTION, BAD_TRUTH, BAD_PREDICTION = range(6)  # verdicts; the first that holds stands


# What a device makes of a graded query is a row of float64. Its first FACTS are: whether it is all padding, whether a
# score is missing, its lowest grade, its relevant documents, the gain of one step, and the documents, hits and steps
# of the tie that the head ends in. The head's scores, hits and steps follow, and then as many of the best grades.
FACTS = 8
LEAST_GAIN = 2.0**-960  # so that a step of the greatest is a normal number


class Grading(NamedTuple):
    logits: bool
    exponential: bool
    least: float  # relevant grade


def steps_in_greatest_gain(documents: int) -> float:
    """Gains go in whole steps, which float64 adds exactly, so that their order cannot show."""
    return 2.0 ** (53 - documents.bit_length())
