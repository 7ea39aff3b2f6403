"""How often 95% intervals hold the truth.

Each case is a fixed population. Samples are drawn from it with replacement, so its own metrics are the truth.
"""

import time
from collections import Counter
from functools import partial

import numpy as np

import streammetrics as sm

from .harness import Row

POPULATION, ROWS, TRIALS = 100_000, 2_000, 2_000
LEAST, MOST = 0.93, 0.97


def binary(rng, positives):
    truth = rng.random(POPULATION) < positives
    score = 1 / (1 + np.exp(-(rng.normal(size=POPULATION) + 2 * truth - 1.3)))
    metrics = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Calibration(), sm.Curves())
    return metrics, (truth, score), (score > 0.5) != truth


def classes(rng, sizes, skill):
    truth = rng.choice(len(sizes), POPULATION, p=np.divide(sizes, sum(sizes)))
    logits = rng.standard_normal((POPULATION, len(sizes)), np.float32)
    logits[np.arange(POPULATION), truth] += skill * rng.uniform(0.8, 1.2, len(sizes))[truth]
    metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.Calibration(), sm.TopK(2), from_logits=True)
    return metrics, (truth, 2 * logits), logits.argmax(1) != truth


def ranking(rng):
    grades = rng.choice(3, (POPULATION, 12), p=[0.8, 0.15, 0.05])
    scores = grades + rng.normal(size=grades.shape)
    return sm.Ranking((3, None)), (grades, scores), grades[np.arange(POPULATION), scores.argmax(1)] == 0


def multilabel(rng):
    truth = rng.random((POPULATION, 4)) < [0.5, 0.3, 0.1, 0.05]
    flipped = rng.random(truth.shape) < rng.uniform(0, 0.3, (POPULATION, 1))  # a row's errors go together
    return sm.Multilabel(), (truth, truth ^ flipped), flipped.any(1)


def regression(rng):
    truth, error = rng.normal(size=POPULATION), rng.laplace(0.2, size=POPULATION)
    return sm.Regression(), (truth, truth + error), abs(error) > 1


def latencies(rng):
    values = rng.exponential(size=POPULATION)
    return sm.Mean(), (values,), values > 1.5


# Each gives a template, the columns of its update, and which rows the model does badly on.
CASES = {
    "binary": partial(binary, positives=0.5),
    "binary, 5% positive": partial(binary, positives=0.05),
    "5 classes": partial(classes, sizes=[1] * 5, skill=1.5),
    "5 classes, 60% down to 2%": partial(classes, sizes=[60, 25, 10, 3, 2], skill=2),
    "50 classes": partial(classes, sizes=[1] * 50, skill=3),
    "ranking": ranking,
    "multilabel": multilabel,
    "regression": regression,
    "mean": latencies,
}
WEIGHTS = {
    "no weights": lambda rng, bad: None,
    "log-normal weights": lambda rng, bad: rng.lognormal(0, 0.75, POPULATION),
    "errors weigh 5 times more": lambda rng, bad: rng.uniform(0.5, 1.5, POPULATION) * (1 + 4 * bad),
}


def coverage(case, weighting, trials=TRIALS, rows=ROWS, level=0.95):
    """For each key that has an interval, the share of samples in which it holds the truth."""
    rng = np.random.default_rng(0)
    template, columns, bad = CASES[case](rng)
    weights = WEIGHTS[weighting](rng, bad)

    def filled(chosen):
        weight = None if weights is None else weights[chosen]
        return template.empty().update(*(column[chosen] for column in columns), weight)

    population, covered = filled(slice(None)), Counter()
    truth = population.compute()
    keys = [key for key, interval in population._intervals(truth, level).items() if interval]
    for _ in range(trials):
        # What interval() gives, with the work that keys share done once.
        for key, (low, high) in filled(rng.integers(POPULATION, size=rows))._intervals(keys, level).items():
            covered[key] += low <= truth[key] <= high
    return {key: covered[key] / trials for key in keys}


def run():
    for case in CASES:
        for weighting in WEIGHTS:
            start = time.perf_counter()
            shares = coverage(case, weighting)
            note = f"{len(shares)} keys covered {min(shares.values()):.1%} to {max(shares.values()):.1%}"
            missed = [f"; {key} {share:.1%} MISSED" for key, share in shares.items() if not LEAST <= share <= MOST]
            each = (time.perf_counter() - start) / TRIALS
            yield Row(f"95% intervals, {case}, {weighting}", each, note=note + "".join(missed))
