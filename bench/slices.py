"""The speed of finding slices and worst rows, and how often `find_slices` gives exactly the right answer.

Each simulated sample has 20,000 rows with 6 dimensions of 5 keys. The suite draws few; `python -m bench.slices 200`
draws 200 of each kind.
"""

import math
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

import streammetrics as sm

from .harness import Row, in_turns, race

ROWS, DIMENSIONS, KEYS, TRIALS = 20_000, "abcdef", 5, 20
PAIR, ONE = {"a": 0, "b": 1}, {"c": 2}
MOST_ADDED = 0.2


def mistakes(rate, in_pair=None, in_one=None, positives=0.5):
    def draw(rng, noise, pair, one):
        truth = rng.random(len(noise)) < positives
        rates = rate + pair * ((in_pair or rate) - rate) + one * ((in_one or rate) - rate)
        return truth, truth ^ (ndtr(noise) < rates)

    return draw


def scores(in_pair=1.5, positives=0.3):
    def draw(rng, noise, pair, one):
        truth = rng.random(len(noise)) < positives
        return truth, expit((truth - 0.5) * (np.where(pair, in_pair, 1.5) + 2 * noise)).round(3)

    return draw


def amounts(in_pair=1.0):
    def draw(rng, noise, pair, one):
        return np.zeros(len(noise)), np.exp(noise) * np.where(pair, in_pair, 1)  # errors with a long tail

    return draw


class Case(NamedTuple):
    template: sm.Accumulator
    key: str
    draw: Callable
    planted: tuple = ()
    weighted: bool = False
    unit_rows: int = 1  # the rows of a unit have the same keys, and share half of their noise
    is_sound: bool = True


MATRIX, UNITS = sm.ConfusionMatrix(pos_label=1), sm.Jackknife(sm.ConfusionMatrix(pos_label=1))
CASES = {
    "accuracy, 10% errors everywhere": Case(MATRIX, "accuracy", mistakes(0.1)),
    "accuracy, 0.5% everywhere": Case(MATRIX, "accuracy", mistakes(0.005)),
    "accuracy, 20% in a pair of keys": Case(MATRIX, "accuracy", mistakes(0.1, 0.2), (PAIR,)),
    "accuracy, 14% in one key": Case(MATRIX, "accuracy", mistakes(0.1, None, 0.14), (ONE,)),
    "accuracy, one of each": Case(MATRIX, "accuracy", mistakes(0.1, 0.2, 0.14), (PAIR, ONE)),
    "accuracy with weights, no fault": Case(MATRIX, "accuracy", mistakes(0.1), weighted=True),
    "accuracy with weights, 30% in a pair": Case(MATRIX, "accuracy", mistakes(0.1, 0.3), (PAIR,), weighted=True),
    "recall of 5% positives, no fault": Case(MATRIX, "recall", mistakes(0.2, positives=0.05)),
    "recall of 0.3% positives, no fault": Case(MATRIX, "recall", mistakes(0.1, positives=0.003)),
    "recall, 70% missed in a pair": Case(MATRIX, "recall", mistakes(0.2, 0.7, positives=0.05), (PAIR,)),
    "AUC, no fault": Case(sm.Curves(), "roc_auc", scores()),
    "AUC, lower in a pair": Case(sm.Curves(), "roc_auc", scores(0.7), (PAIR,)),
    "MAE, no fault": Case(sm.Regression(), "mae", amounts()),
    "MAE with weights, no fault": Case(sm.Regression(), "mae", amounts(), weighted=True),
    "MAE, 1.5 times in a pair": Case(sm.Regression(), "mae", amounts(1.5), (PAIR,)),
    "clustered accuracy, Jackknife, no fault": Case(UNITS, "accuracy", mistakes(0.1), unit_rows=10),
    "clustered accuracy, Jackknife, 30% in a pair": Case(UNITS, "accuracy", mistakes(0.1, 0.3), (PAIR,), unit_rows=10),
    "clustered MAE, Jackknife, no fault": Case(sm.Jackknife(sm.Regression()), "mae", amounts(), unit_rows=10),
    "clustered accuracy, no Jackknife, no fault": Case(MATRIX, "accuracy", mistakes(0.1), unit_rows=10, is_sound=False),
}


def inside(by, where):
    return np.all([by[name] == key for name, key in where.items()], 0)


def sample(case, rng, rows=ROWS, dimensions=DIMENSIONS):
    units = np.arange(rows) // case.unit_rows
    by = {name: rng.integers(KEYS, size=units[-1] + 1)[units] for name in dimensions}
    noise = (rng.normal(size=rows) + rng.normal(size=rows)[units]) / math.sqrt(2)
    more = {"unit": units + rng.integers(2**40)} if isinstance(case.template, sm.Jackknife) else {}
    weights = rng.lognormal(size=rows) if case.weighted else None
    return sm.GroupBy(case.template).update(
        *case.draw(rng, noise, inside(by, PAIR), inside(by, ONE)), weights, by=by, **more
    )


def outcomes(case, trials, **size):
    """The shares of samples with exactly the right answer, and with a slice that was not planted."""
    rng, right, false = np.random.default_rng(0), 0, 0
    for _ in range(trials):
        found = [one.where for one in sample(case, rng, **size).find_slices(case.key)]
        false += (is_false := any(where not in case.planted for where in found))
        right += not is_false and len(found) == len(case.planted)
    return right / trials, false / trials


def simulations(trials=TRIALS, cases=CASES):
    for name in cases:
        start, case = time.process_time(), CASES[name]
        right, false = outcomes(case, trials)
        missed = " MISSED" if case.is_sound and false > 0.05 + 3 * math.sqrt(0.05 * 0.95 / trials) else ""
        note = f"exactly right {right:.1%}, a false finding {false:.1%}{missed}"
        yield Row(f"find_slices: {name}", (time.process_time() - start) / trials, note=note)


def against_sliceline(rows=1_000_000):
    from sliceline.slicefinder import Slicefinder

    rng = np.random.default_rng(0)
    by = {name: rng.integers(KEYS, size=rows) for name in DIMENSIONS}
    truth, pred = mistakes(0.1, 0.2)(rng, rng.normal(size=rows), inside(by, PAIR), 0)
    table = np.column_stack([*by.values()])

    def ours():
        where = sm.GroupBy(sm.ConfusionMatrix()).update(truth, pred, by=by).find_slices("accuracy")[0].where
        return [where.get(name, -1) for name in DIMENSIONS]

    def sliceline():
        found = Slicefinder(alpha=0.99, k=5, max_l=2, min_sup=30, verbose=False).fit(table, (truth != pred) * 1.0)
        return [-1 if key is None else key for key in found.top_slices_[0]]

    return race(f"from {rows:,} raw rows with 6 dimensions to the slices", ours, {"sliceline": sliceline}, 10)


def worst_rows(rows=1_000_000):
    rng = np.random.default_rng(0)
    ids, binary = rng.permutation(rows), rng.random(rows)
    works = {
        "binary scores": (rng.random(rows) < binary, binary, {}),
        "10 logits": (rng.integers(10, size=rows), rng.standard_normal((rows, 10), np.float32), {"from_logits": True}),
    }
    for name, (truth, pred, settings) in works.items():
        yield added_by_worst_rows(f"LogLoss with WorstRows, {rows:,} rows of {name}", truth, pred, ids, settings)


def added_by_worst_rows(work, truth, pred, ids, settings):
    alone, both = sm.LogLoss(**settings), sm.Collection(sm.LogLoss(), sm.WorstRows(loss="log_loss"), **settings)
    (expected, answer), times = in_turns(
        [
            lambda: alone.empty().update(truth, pred).compute(),
            lambda: both.empty().update(truth, pred, ids=ids).compute(),
        ]
    )
    assert answer.items() > expected.items()
    added = np.median(times[1] / times[0]) - 1
    note = f"adds {added:.0%} to LogLoss alone; aim: under {MOST_ADDED:.0%}{' MISSED' if added >= MOST_ADDED else ''}"
    return Row(work, np.median(times[1]), note=note)


def run():
    yield against_sliceline()
    yield from worst_rows()
    yield from simulations()


if __name__ == "__main__":
    for row in simulations(int(sys.argv[1]), [name for name in CASES if all(word in name for word in sys.argv[2:])]):
        print(row, flush=True)
