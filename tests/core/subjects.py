"""Every accumulator and container, with rows to feed it. A new accumulator is one line in `SUBJECTS`."""

import numpy as np

import streammetrics as sm
from streammetrics.extend import Metric, Result, RowMetric, moments_of, read_numbers

NAMES = np.array(["pear", "apple", "fig"], object)
TAG_NAMES = np.array(["O", "B-PER", "I-PER", "B-LOC"], object)


class Overshoot(Metric):
    """An accumulator as a user would write one: the mean of the errors that exceed a margin."""

    def __init__(self, margin=0.0):
        super().__init__(margin=margin)
        self.margin = margin

    def _prepare(self, batch):
        sieve, (truth, pred) = read_numbers(batch, self._reading, "y_true", "y_pred")
        return sieve.rows(excess=np.maximum(pred - truth - self.margin, 0))

    def _tally(self, rows):
        return (moments_of(rows["excess"], rows.weight),)

    def _results(self):
        return {"overshoot": Result.mean(self._moments)}


class Pinball(RowMetric):
    """The short form of one."""

    quantile: float = 0.5

    def terms(self, y_true, y_pred):
        gap = y_true - y_pred
        return {"loss": np.maximum(self.quantile * gap, (self.quantile - 1) * gap), "above": gap > 0}

    def results(self, loss, above):
        return {"pinball": Result.mean(loss, "lower", (0, np.inf)), "spread": Result(above.std, "neither")}


def softmax(logits):
    terms = np.exp(logits - logits.max(-1, keepdims=True, initial=-np.inf))
    return terms / terms.sum(-1, keepdims=True)


def pair(true, pred):
    """Rows whose `y_true` and `y_pred` are drawn by the two functions of (rng, n)."""
    return lambda rng, n: {"y_true": true(rng, n), "y_pred": pred(rng, n)}


def below(limit, *shape):
    return lambda rng, n: rng.integers(0, limit, (n, *shape))


def normal(*shape, dtype=float, decimals=9):
    return lambda rng, n: rng.normal(0, 3, (n, *shape)).round(decimals).astype(dtype)


def uniform(*shape):
    return lambda rng, n: rng.random((n, *shape))


def shares(classes):
    return lambda rng, n: softmax(rng.normal(0, 2, (n, classes)))


def words(rng, n):
    return NAMES[rng.integers(0, 3, n)]


def tags(rng, n):
    return TAG_NAMES[rng.integers(0, 4, (n, 6))]


def padded_ids(rng, n):
    """Ids of TAG_NAMES in the scheme IOB2, and -1."""
    ids = rng.choice([-1, 0, 1, 3], (n, 6))
    ids[:, 1::2] = np.where((ids[:, ::2] == 1) & (ids[:, 1::2] == 0), 2, ids[:, 1::2])
    return ids


def holed(draw):
    def with_holes(rng, n):
        values = draw(rng, n)
        return np.where(rng.random(values.shape) < 0.1, np.nan, values)

    return with_holes


def plus(rows, **more):
    return lambda rng, n: rows(rng, n) | {name: draw(rng, n) for name, draw in more.items()}


def two_keys(rng, n):
    return words(rng, n), rng.integers(0, 2, n)


def hours(rng, n):
    return rng.uniform(-3 * 3600, 3 * 3600, n)


def values(rng, n):
    return {"values": rng.normal(size=n) * 10.0 ** rng.integers(-30, 30, n)}


def classifiers(**settings):
    members = sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(2), sm.Curves(max_bins=8), sm.Calibration()
    return sm.Collection(*members, sm.Ranking(3), **settings)


LABELS, BINARY, REALS = pair(below(4), below(4)), pair(below(2), uniform()), pair(normal(), normal())
SHARES, LOGITS = pair(below(3), shares(3)), pair(below(5), normal(5, dtype="f4"))
GRADED, TAGS = pair(below(3, 6), normal(6, decimals=0)), pair(below(2, 3), uniform(3))

SUBJECTS = {
    "labels": (sm.ConfusionMatrix(), LABELS),
    "declared labels": (sm.ConfusionMatrix([3, 0, 2, 1], ignore=2), LABELS),
    "words": (sm.ConfusionMatrix(ignore="fig"), pair(words, words)),
    "far labels": (sm.ConfusionMatrix(), pair(lambda r, n: r.integers(-2, 2, n) << 61, below(3))),
    "threshold": (sm.ConfusionMatrix(threshold=0.3), BINARY),
    "argmax": (sm.ConfusionMatrix(ignore=1), LOGITS),
    "log-loss": (sm.LogLoss(), SHARES),
    "log-loss of words": (sm.LogLoss(NAMES), pair(words, shares(3))),
    "binary log-loss": (sm.LogLoss(from_logits=True), pair(below(2), normal())),
    "soft log-loss": (sm.LogLoss(one_hot=True, from_logits=True), pair(shares(4), normal(4))),
    "long rows": (sm.LogLoss(from_logits=True), pair(below(70), normal(70, dtype="f4"))),
    "half floats": (sm.LogLoss(from_logits=True), pair(below(5), normal(5, dtype="f2"))),
    "top-k": (sm.TopK((1, 3)), pair(below(5), normal(5, decimals=0))),
    "ranking": (sm.Ranking((2, None), gain="exponential"), GRADED),
    "skipping ranking": (sm.Ranking(3, no_relevant="skip", ignore=2), pair(below(3, 3), normal(3))),
    "ranking of ids": (sm.Ranking(3, input="ids"), pair(below(6), below(6, 4))),
    "mean": (sm.Mean(), values),
    "curve": (sm.Curves(max_bins=16), BINARY),
    "class curves": (sm.Curves(max_bins=4, from_logits=True), LOGITS),
    "label curves": (sm.Curves(max_bins=16, multilabel=True), TAGS),
    "calibration": (sm.Calibration(bins=5), BINARY),
    "top calibration": (sm.Calibration(), SHARES),
    "multilabel": (sm.Multilabel(threshold=[0.2, 0.5, 0.7]), TAGS),
    "regression": (sm.Regression(), REALS),
    "relative error": (sm.RelativeError(), REALS),
    "distribution": (sm.Distribution(max_bins=16), values),
    "query auc": (sm.QueryAUC(), GRADED),
    "overlap": (sm.Overlap(3, ignore=2), pair(below(3, 5), normal(5, 3))),
    "spans": (sm.Spans(), pair(tags, tags)),
    "spans of ids": (sm.Spans(TAG_NAMES, scheme="IOB2", ignore=-1), pair(padded_ids, normal(6, 4))),
    "worst errors": (sm.WorstRows(5), plus(pair(below(3), normal(decimals=0)), ids=below(30))),
    "worst scores": (sm.WorstRows(5, classes=NAMES), plus(pair(words, shares(3)), ids=words)),
    "worst logits": (sm.WorstRows(3, from_logits=True), pair(below(2), normal(dtype="f4"))),
    "worst labels": (sm.WorstRows(5, ignore="fig"), plus(pair(words, words), ids=holed(below(30)))),
    "grouped worst rows": (
        sm.GroupBy(sm.Collection(sm.LogLoss(), sm.WorstRows(2, loss="log_loss"))),
        plus(BINARY, by=two_keys, ids=below(10**6)),
    ),
    "ratio": (
        sm.Ratio(better="lower"),
        lambda rng, n: {"numerators": normal()(rng, n), "denominators": 1 + below(9)(rng, n)},
    ),
    "normalized entropy": (sm.NormalizedEntropy(), BINARY),
    "custom": (Overshoot(0.5), REALS),
    "row metric": (Pinball(0.9), REALS),
    "raw class curves": (sm.Curves(max_bins=4, one_vs_rest=True), LOGITS),
    "masked labels": (sm.Multilabel(threshold=0.5, ignore=2), pair(below(3, 3), uniform(3))),
    "jackknife of curves": (
        sm.Jackknife(sm.Collection(sm.Curves(max_bins=8), sm.LogLoss())),
        plus(BINARY, unit=below(9)),
    ),
    "collection": (classifiers(from_logits=True), LOGITS),
    "omitting": (classifiers(from_logits=True, nan_policy="omit"), pair(holed(below(3)), holed(normal(3)))),
    "named": (sm.Collection({"a": sm.Regression(), "b": sm.Mean()}), plus(REALS, values=normal())),
    "nested": (sm.Collection(sm.Collection(sm.LogLoss(), sm.TopK(2)), sm.ConfusionMatrix()), SHARES),
    "groups": (sm.GroupBy(sm.ConfusionMatrix()), plus(LABELS, by=words)),
    "pairs of keys": (sm.GroupBy(Overshoot()), plus(REALS, by=two_keys)),
    "some grouped": (sm.Collection({"all": sm.TopK(2), "by": sm.GroupBy(sm.LogLoss())}), plus(SHARES, by=words)),
    "window": (sm.Window(sm.Mean(), "2h", step="1h"), plus(values, time=hours)),
    "expiring": (sm.Window(sm.Curves(max_bins=8), "1h", keep="2h"), plus(BINARY, time=hours)),
    "grouped windows": (sm.GroupBy(sm.Window(sm.TopK(1), "1h", keep="2h")), plus(SHARES, by=words, time=hours)),
    "jackknife": (sm.Jackknife(sm.ConfusionMatrix(), 8), plus(LABELS, unit=below(20))),
    "grouped jackknives": (
        sm.GroupBy(sm.Jackknife(sm.Collection(Overshoot(), sm.Mean(), nan_policy="omit"), 8)),
        plus(REALS, values=holed(normal()), by=below(2), unit=words),
    ),
    "everything": (
        sm.Window(sm.GroupBy(sm.Collection(sm.LogLoss(), sm.TopK(2), nan_policy="omit")), "2h", step="1h"),
        plus(SHARES, by=holed(below(2)), time=holed(hours)),
    ),
}


def draw(name, seed, n, weighted=False):
    """The keywords of one `update`, for `n` rows."""
    rng = np.random.default_rng(seed)
    rows = SUBJECTS[name][1](rng, n)
    if weighted:
        rows["sample_weight"] = rng.choice([0, 1, 1, 1e-20, 1e20], n) * rng.random(n)
    return rows


def changed(rows, change):
    return {
        name: tuple(map(change, column)) if isinstance(column, tuple) else change(column)
        for name, column in rows.items()
    }


def take(rows, index):
    return changed(rows, lambda column: column[index])


def empty(name):
    return SUBJECTS[name][0].empty()


def filled(name, seed=0, n=40, weighted=False):
    return empty(name).update(**draw(name, seed, n, weighted))
