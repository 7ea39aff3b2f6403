"""Spans and QueryAUC, against what people use for them."""

import tracemalloc

import numpy as np
import polars as pl
from seqeval.metrics import f1_score

import streammetrics as sm

from .harness import race


def spans(rng):
    tags = np.array(["O"] * 12 + [f"{prefix}-{kind}" for prefix in "BI" for kind in ("PER", "LOC", "ORG", "MISC")])
    ends = rng.integers(5, 30, 50_000).cumsum()
    truth = rng.choice(tags, ends[-1])
    pred = np.where(rng.random(len(truth)) < 0.9, truth, rng.choice(tags, len(truth)))
    truth, pred = ([row.tolist() for row in np.split(side, ends[:-1])] for side in (truth, pred))
    return race(
        "`Spans`, 50,000 sentences",
        lambda: sm.Spans().update(truth, pred).f1("micro"),
        {"seqeval": lambda: f1_score(truth, pred)},
        10,
    )


def query_auc(rng, queries=10**6, length=10, batch=50_000):
    grades = (rng.random((queries, length)) < 0.3).astype(np.int64)
    scores = rng.normal(size=grades.shape) + grades
    columns = {"query": np.arange(queries).repeat(length), "grade": grades.ravel(), "score": scores.ravel()}
    frame = pl.DataFrame(columns).set_sorted("query")

    def ours(queries=queries):
        metric = sm.QueryAUC()
        for start in range(0, queries, batch):
            metric.update(grades[start : start + batch], scores[start : start + batch])
        return metric.gauc()

    def with_polars():
        ranks, hits = pl.col("ranks"), pl.col("hits")
        sums = frame.group_by("query").agg(ranks=(pl.col("score").rank() * pl.col("grade")).sum(), hits=pl.sum("grade"))
        areas = sums.filter(hits.is_between(1, length - 1)).select(
            (ranks - hits * (hits + 1) / 2) / hits / (length - hits)
        )
        return areas.mean().item()

    def peak(queries):
        tracemalloc.start()
        ours(queries)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{most / 1e6:.1f} MB"

    ours(batch)
    note = f"working memory: {peak(queries // 10)} for a tenth of the queries, {peak(queries)} for all"
    return race("`QueryAUC`, 1M queries of 10 documents", ours, {"polars": with_polars}, 3, note=note)


def run():
    yield spans(np.random.default_rng(0))
    yield query_auc(np.random.default_rng(0))
