"""Rankings, from scores and from ids."""

import math

import numpy as np
from sklearn.metrics import ndcg_score

import streammetrics as sm

from .harness import Row, median_time, race
from .plain_read import plain_read


def run():
    rng = np.random.default_rng(0)
    shape = 20_000, 100
    grades, scores = rng.integers(1, 4, shape) * (rng.random(shape) < 0.1), rng.normal(size=shape)
    learnt = (scores + grades).astype(np.float32)  # relevant documents score higher, as a real model's do
    for kind, own, target in (("random float64 scores", scores, 20), ("a model's float32 scores", learnt, 15)):
        yield race(
            f"NDCG@10 a query, 20,000 x 100, a tenth relevant, {kind}",
            lambda own=own: sm.Ranking(10).update(grades, own).ndcg(),
            {"scikit-learn": lambda own=own: ndcg_score(grades, own, k=10, ignore_ties=True)},
            target,
            read=plain_read(grades, own),
            tolerance=1e-6,
            per=len(grades),
        )

    wanted, top = rng.integers(50, size=100_000), rng.random((100_000, 50)).argsort(1)[:, :10].copy()
    discounts, reciprocals = 1 / np.log2(np.arange(2, 12)), 1 / np.arange(1, 11)

    def by_hand():
        at_rank = np.bincount(np.flatnonzero(top == wanted[:, None]) % 10, minlength=10) / len(top)
        return at_rank @ discounts, at_rank @ reciprocals, at_rank.sum()

    def ours():
        ranking = sm.Ranking(10, input="ids").update(wanted, top)
        return ranking.ndcg(), ranking.mrr(), ranking.hit_rate()

    work = "NDCG, MRR and hit rate a query, 100,000 x 10 integer ids"
    yield race(work, ours, {"NumPy by hand": by_hand}, 1, read=plain_read(wanted, top), per=len(top))

    def per_query(documents):
        grades, scores = (
            rng.integers(1, 4, (10**6 // documents, documents)),
            rng.normal(size=(10**6 // documents, documents)),
        )
        return median_time(lambda: sm.Ranking((10, None)).update(grades, scores).ndcg(None))[0] / len(grades)

    small, large = per_query(1000), per_query(10_000)
    growth = f"{large / small:.1f}x the time for 1,000 documents; n log n is {10 * math.log(10_000, 1000):.1f}x"
    yield Row("whole-list NDCG a query, all of 10,000 relevant", large, note=growth)
