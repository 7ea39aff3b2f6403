"""Many groups, on 1M rows of a binary model, with the read included."""

import numpy as np
import polars as pl

import streammetrics as sm

from .harness import Row, in_turns, race

ROWS = 10**6


def rows(groups, count=ROWS):
    rng = np.random.default_rng(0)
    truth = (rng.random(count) < 0.3).astype(np.int64)
    return truth, 1 / (1 + np.exp(0.5 - truth - rng.normal(size=count))), rng.integers(groups, size=count)


def template():
    return sm.GroupBy(sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss()))


def worst(groups, target, batches=1):
    truth, scores, by = rows(groups)
    parts = list(zip(*(np.array_split(column, batches) for column in (truth, scores, by)), strict=True))
    frame, true, called = pl.DataFrame({"by": by, "y": truth, "p": scores}), pl.col("y") == 1, pl.col("p") > 0.5

    def ours():
        metrics = template()
        for own_truth, own_scores, own_by in parts:
            metrics.update(own_truth, own_scores, by=own_by)
        return [value for key in ("f1", "log_loss") for _, value in metrics.worst(key)]

    def by_polars():
        f1 = 2 * (true & called).sum() / (true.sum() + called.sum())
        loss = -pl.when(true).then(pl.col("p")).otherwise(1 - pl.col("p")).log().mean()
        found = frame.group_by("by").agg(f1=f1, loss=loss)
        return [*found["f1"].drop_nans().bottom_k(5).sort(), *found["loss"].top_k(5).sort(descending=True)]

    work = (
        f"F1 and log-loss in {groups:,} groups{f', in {batches} batches' if batches > 1 else ''}, then `worst` of each"
    )
    return race(work, ours, {"polars group-by": by_polars}, target)


def areas(groups=5000):
    truth, scores, by = rows(groups)
    frame, positives = pl.DataFrame({"by": by, "y": truth, "p": scores}), pl.col("y").sum().cast(pl.Float64)

    def ours():
        return [value for _, value in sm.GroupBy(sm.Curves()).update(truth, scores, by=by).worst("roc_auc")]

    def by_ranks():
        ranks = (pl.col("p").rank() * pl.col("y")).sum()
        area = (ranks - positives * (positives + 1) / 2) / (positives * (pl.len() - positives))
        return [*frame.group_by("by").agg(area=area)["area"].bottom_k(5).sort()]

    return race(f"ROC-AUC in each of {groups:,} groups", ours, {"polars, by ranks": by_ranks}, 0.5)


def shards(classes=3000, size=10_000):
    rng = np.random.default_rng(0)
    truths = rng.integers(classes, size=(300, size))
    wrong = np.where(rng.random(truths.shape) < 0.7, truths, rng.integers(classes, size=truths.shape))
    many = [sm.ConfusionMatrix().update(*pair) for pair in zip(truths, wrong, strict=True)]
    _, (few, every) = in_turns([lambda: sum(many[:30]).accuracy(), lambda: sum(many).accuracy()])
    return Row(
        f"`sum()` of 300 shards of {classes:,} classes", np.median(every), note=f"{np.median(every / few):.1f} times 30"
    )


def small_batch():
    def stream(groups):
        truth, scores, by = rows(groups)
        metrics = template().update(truth, scores, by=by % groups)
        return lambda: [
            metrics.update(truth[at : at + 64], scores[at : at + 64], by=by[at : at + 64])[by[at]].count
            for at in range(0, 6400, 64)
        ]

    _, (few, many) = in_turns([stream(1000), stream(ROWS)])
    note = f"{np.median(many / few):.1f} times that among 1,000"
    return Row("64 more rows and a read of one group, among 630,000 groups", np.median(many) / 100, note=note)


def run():
    yield worst(1000, 1)
    yield worst(20_000, 0.5)
    yield worst(20_000, 0.2, batches=20)
    yield worst(ROWS, 0.25)
    yield areas()
    yield shards()
    yield small_batch()
