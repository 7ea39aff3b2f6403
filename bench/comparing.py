"""The cost of Jackknife and compare, how often their 95% intervals hold the truth, and their power.

Each simulated case is a fixed population of units with two models' predictions. Samples of units are drawn from it
with replacement, so its own metrics are the truth. The suite draws few; `python -m bench.comparing 300` draws 300.
"""

import math
import sys
import time
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit

import streammetrics as sm

from .harness import Row, in_turns, race

POPULATION, ROWS, TRIALS = 200_000, 2_000, 50
MOST_OVERHEAD = 4


class Case(NamedTuple):
    template: sm.Accumulator
    keys: list[str]
    truth: np.ndarray  # (units, rows of a unit, ...), as are the two models' predictions
    a: np.ndarray
    b: np.ndarray


def noise(rng, size, *more):
    """Standard normal. Half of its variance is shared by the `size` rows of a unit."""
    units = POPULATION // size
    return (rng.normal(size=(units, 1, *more)) + rng.normal(size=(units, size, *more))) / math.sqrt(2)


def binary(rng, size, gain=0.15):
    truth, shared = noise(rng, size) > 0.5, noise(rng, size)
    a, b = (expit(skill * (truth - 0.5) + 0.8 * shared + 0.6 * noise(rng, size)) for skill in (1.5, 1.5 + gain))
    template = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.Curves(), sm.LogLoss())
    return Case(template, ["accuracy", "roc_auc", "average_precision", "log_loss"], truth, a, b)


def classes(rng, size):
    truth, shared = (noise(rng, size, 3) + np.array([0.8, 0, -0.6])).argmax(-1), noise(rng, size, 3)
    a, b = (skill * np.eye(3)[truth] + 0.8 * shared + 0.6 * noise(rng, size, 3) for skill in (1.5, 1.7))
    template = sm.Collection(sm.ConfusionMatrix(), sm.Curves(), from_logits=True)
    return Case(template, ["f1_macro", "roc_auc"], truth, a, b)


def regression(rng, size):
    truth, shared = noise(rng, size), noise(rng, size)
    a, b = (truth + scale * (0.8 * shared + 0.6 * noise(rng, size)) for scale in (0.6, 0.57))
    return Case(sm.Regression(), ["mae", "r2"], truth, a, b)


def calibrated(rng, size):
    a, b = rng.random((2, POPULATION // size, size))
    return Case(sm.Calibration(), ["ece"], rng.random(a.shape) < a, a, (a + b) / 2)


CASES = {"binary": binary, "3 classes": classes, "regression": regression}


def rows_of(case, units):
    return [column[units].reshape(-1, *column.shape[2:]) for column in (case.truth, case.a, case.b)]


def samples(case, rng, trials, rows=ROWS):
    """The rows of each sample, and the two models' Jackknives."""
    (units, size), empty = case.truth.shape[:2], sm.Jackknife(case.template)
    for _ in range(trials):
        truth, *models = rows_of(case, rng.integers(units, size=rows // size))
        ids = rng.integers(2**40) + np.arange(len(truth)) // size
        yield (truth, *models), [empty.empty().update(truth, pred, unit=ids) for pred in models]


def coverage(make, size, trials=TRIALS):
    """The share of samples in which each kind of interval holds the truth, by kind and key."""
    rng = np.random.default_rng(0)
    case, covered = make(rng, size), Counter()
    truth, *models = rows_of(case, slice(None))
    first, second = (case.template.empty().update(truth, pred).compute() for pred in models)
    for _, (a, b) in samples(case, rng, trials):
        for key, found in sm.compare(a, b, keys=case.keys).items():
            covered["differences", key] += found.low <= second[key] - first[key] <= found.high
        for kind, source in (("one model", a), ("rows taken as independent", a.total())):
            for key, interval in source._intervals(case.keys, 0.95).items():
                if interval:
                    covered[kind, key] += interval[0] <= first[key] <= interval[1]
    return {name: times / trials for name, times in covered.items()}


def mcnemar(truth, a, b):
    right_a, right_b = (a > 0.5) == truth, (b > 0.5) == truth
    wins, losses = (right_b & ~right_a).sum(), (right_a & ~right_b).sum()
    return stats.chi2.sf((wins - losses) ** 2 / (wins + losses), 1)


def delong(truth, a, b):
    def placements(scores, side):
        return (stats.rankdata(scores)[side] - stats.rankdata(scores[side])) / (~side).sum()

    positives, negatives = (placements(b, side) - placements(a, side) for side in (truth, ~truth))
    return 2 * stats.norm.sf(abs(positives.mean()) / math.hypot(stats.sem(positives), stats.sem(negatives)))


def paired_t(truth, a, b):
    return stats.ttest_rel(*(np.log(np.where(truth, scores, 1 - scores)) for scores in (a, b))).pvalue


CLASSIC_TESTS = {"accuracy": mcnemar, "roc_auc": delong, "log_loss": paired_t}


def power(gain, trials=TRIALS):
    """For each key, how often compare and the classic test on the raw rows find a difference."""
    rng = np.random.default_rng(1)
    found = {key: np.zeros(2) for key in CLASSIC_TESTS}
    for rows, (a, b) in samples(binary(rng, 1, gain), rng, trials):
        for key, one in sm.compare(a, b, keys=CLASSIC_TESTS).items():
            found[key] += one.better is not None, CLASSIC_TESTS[key](*rows) < 0.05
    return {key: times / trials for key, times in found.items()}


def spellings(buckets, trials=TRIALS):
    """The p-values of one pair of models under many spellings of the ids. The paired t test gives 0.036."""
    a, b = np.zeros((2, 1319))
    a[:28] = b[28:74] = a[74:800] = b[74:800] = 1
    empty, ids = sm.Jackknife(sm.Mean(better="higher"), buckets), np.arange(1319)
    pairs = ([empty.empty().update(right, unit=ids + 2000 * at) for right in (a, b)] for at in range(trials))
    return np.array([sm.compare(*pair)["mean"].p_value for pair in pairs])


def wrong_ranks(accuracies, paired, trials=TRIALS):
    """The share of leaderboards that put some model above one that is as good or better."""
    rng, empty, wrong = np.random.default_rng(2), sm.Mean(better="higher"), 0
    empty, true = sm.Jackknife(empty) if paired else empty, dict(zip("abcdefgh", accuracies, strict=False))
    for _ in range(trials):
        shared, more = rng.normal(size=ROWS) * paired, {"unit": np.arange(ROWS) + rng.integers(2**40)} if paired else {}
        bars = {name: stats.norm.ppf(share) * math.sqrt(1 + paired) for name, share in true.items()}
        models = {name: empty.empty().update(shared + rng.normal(size=ROWS) < bars[name], **more) for name in true}
        wrong += any(
            one.best_rank > 1 + sum(share > true[one.name] for share in accuracies)
            or one.worst_rank < sum(share >= true[one.name] for share in accuracies)
            for one in sm.compare(models, paired=paired)["mean"]
        )
    return wrong / trials


def unpaired_coverage(make, size, trials=TRIALS):
    """By key, how often the interval of a difference holds the truth, where b has a tenth of a's rows."""
    rng = np.random.default_rng(3)
    case, covered = make(rng, size), Counter()
    truth, *models = rows_of(case, slice(None))
    first, second = (case.template.empty().update(truth, pred).compute() for pred in models)
    for _ in range(trials):
        pair = []
        for side, rows in ((1, ROWS), (2, ROWS // 10)):
            columns = rows_of(case, rng.integers(len(case.truth), size=rows // size))
            ids = {"unit": rng.integers(2**40) + np.arange(rows) // size} if size > 1 else {}
            empty = sm.Jackknife(case.template) if ids else case.template.empty()
            pair.append(empty.update(columns[0], columns[side], **ids))
        keys = [key for key in case.keys if key not in ("average_precision", "r2")]
        for key, found in sm.compare(*pair, keys=keys, paired=False).items():
            covered[key] += found.low <= second[key] - first[key] <= found.high
    return {key: times / trials for key, times in covered.items()}


def few_units(units, accuracy, trials=TRIALS):
    """How often an interval holds an accuracy, where each unit has 1 to 19 rows that are all right or all wrong."""
    rng, covered = np.random.default_rng(4), 0
    for _ in range(trials):
        owners = np.arange(units).repeat(rng.integers(1, 20, units))
        right = (rng.random(units) < accuracy)[owners]
        low, high = sm.Jackknife(sm.Mean()).update(right, unit=owners + rng.integers(2**40)).interval("mean")
        covered += low <= accuracy <= high
    return covered / trials


def overheads(rows=1_000_000):
    rng = np.random.default_rng(0)
    ids, labels, scores = rng.permutation(rows), rng.integers(10, size=rows), rng.random(rows)
    truth, logits = rng.random(rows) < scores, rng.standard_normal((rows, 10), np.float32)
    classifier = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(), from_logits=True)
    works = {
        "ConfusionMatrix of labels": (sm.ConfusionMatrix(), labels, logits.argmax(1)),
        "ConfusionMatrix of scores": (sm.ConfusionMatrix(threshold=0.5), truth, scores),
        "three metrics of logits": (classifier, labels, logits),
        "Regression": (sm.Regression(), scores, scores**2),
        "Curves(max_bins=1024)": (sm.Curves(max_bins=1024), truth, scores),
        "Curves": (sm.Curves(), truth, scores),
    }
    for name, (template, *columns) in works.items():
        yield overhead(f"Jackknife, {rows:,} rows, {name}", template, columns, ids)


def overhead(work, template, columns, ids):
    (expected, answer), times = in_turns(
        [
            lambda: template.empty().update(*columns).compute(),
            lambda: sm.Jackknife(template).update(*columns, unit=ids).compute(),
        ]
    )
    ours, ratio = np.median(times[1]), np.median(times[1] / times[0])
    assert answer == expected
    missed = " MISSED" if ratio > MOST_OVERHEAD else ""
    return Row(work, ours, note=f"{ratio:.1f} times its template alone; aim: at most {MOST_OVERHEAD}{missed}")


def against_bootstrap(rows=100_000, resamples=1_000):
    rng = np.random.default_rng(0)
    truth, ids = rng.integers(10, size=rows), np.arange(rows)
    a, b = (np.where(rng.random(rows) < right, truth, rng.integers(10, size=rows)) for right in (0.8, 0.81))

    def ours():
        states = (sm.Jackknife(sm.ConfusionMatrix()).update(truth, pred, unit=ids) for pred in (a, b))
        found = sm.compare(*states, keys=["f1_macro"])["f1_macro"]
        return found.low, found.high

    def macro_f1(cells):  # many times quicker than scikit-learn's
        matrix = np.bincount(cells, minlength=100).reshape(10, 10)
        return np.mean(2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1)))

    def bootstrap():
        options = {"paired": True, "n_resamples": resamples, "batch": 10, "method": "percentile", "rng": 0}
        cells = (10 * truth + a, 10 * truth + b)
        return stats.bootstrap(cells, lambda a, b: macro_f1(b) - macro_f1(a), **options).confidence_interval

    work = f"compare macro F1 from raw rows, {rows:,} rows"
    peers = {f"scipy's bootstrap of {resamples:,} resamples": bootstrap}
    return race(work, ours, peers, 20, tolerance=0.4 / math.sqrt(rows), note="both ends agree to within sampling error")


def coverage_row(name, make, size, trials=TRIALS):
    start = time.perf_counter()
    shares, notes = coverage(make, size, trials), {}
    least = 0.95 - 3 * math.sqrt(0.95 * 0.05 / trials)
    for (kind, key), share in shares.items():
        missed = " MISSED" if share < least and kind != "rows taken as independent" else ""
        notes.setdefault(kind, []).append(f"{key} {share:.1%}{missed}")
    note = "; ".join(f"{kind}: {', '.join(found)}" for kind, found in notes.items())
    return Row(f"95% intervals, {name}, units of {size}", (time.perf_counter() - start) / trials, note=note)


def power_row(gain, trials=TRIALS):
    start = time.perf_counter()
    found = power(gain, trials).items()
    note = ", ".join(f"{key} {ours:.1%} ({CLASSIC_TESTS[key].__name__} {theirs:.1%})" for key, (ours, theirs) in found)
    return Row("power of compare", (time.perf_counter() - start) / trials, note=note)


def timed_row(work, describe, simulate, *arguments):
    """The last argument is the number of trials."""
    start = time.perf_counter()
    note = describe(simulate(*arguments))
    return Row(work, (time.perf_counter() - start) / arguments[-1], note=note)


def quick_simulations(trials=TRIALS):
    """Those that cost so little that they are drawn more often."""

    def spread(p_values):
        low, high = np.quantile(p_values, [0.025, 0.975])
        return f"95% of p-values from {low:.3f} to {high:.3f}; b is named in {np.mean(p_values < 0.05):.0%}"

    for buckets in (32, 128, 256, 1024):
        yield timed_row(f"spellings of the ids, {buckets:,} buckets", spread, spellings, buckets, 5 * trials)
    for accuracies in ([0.8] * 5, [0.7, 0.8, 0.8, 0.9, 0.9]):
        for paired in (True, False):
            work = f"leaderboard of {accuracies}, paired={paired}"
            yield timed_row(work, "a wrong rank in {:.1%}".format, wrong_ranks, accuracies, paired, 2 * trials)
    for units, accuracy in ((20, 0.8), (20, 0.95), (100, 0.8), (100, 0.98)):
        work = f"95% intervals, {units} uneven units, accuracy {accuracy}"
        yield timed_row(work, "{:.1%}".format, few_units, units, accuracy, 5 * trials)


def simulations(trials=TRIALS):
    def shares(found):
        return ", ".join(f"{key} {share:.1%}" for key, share in found.items())

    yield from quick_simulations(trials)
    for name in ("binary", "regression"):
        for size in (1, 10):
            work = f"95% intervals, unpaired, {name}, units of {size}"
            yield timed_row(work, shares, unpaired_coverage, CASES[name], size, trials)
    for name, make in CASES.items():
        for size in (1, 10):
            yield coverage_row(name, make, size, trials)
    yield coverage_row("a calibrated model", calibrated, 1, trials)
    yield power_row(0.1, trials)


def run():
    yield from overheads()
    yield against_bootstrap()
    yield from simulations()


if __name__ == "__main__":
    for row in simulations(int(sys.argv[1])):
        print(row, flush=True)
