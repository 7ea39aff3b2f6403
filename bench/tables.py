"""Large batches for `Regression` and `Multilabel`."""

import numpy as np
import torch
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
from torchmetrics.classification import MultilabelF1Score

import streammetrics as sm

from .harness import race
from .plain_read import plain_read


def run(rows=5_000_000, shape=(4096, 1000)):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=rows)
    pred = truth + rng.normal(size=rows)
    yield race(
        f"MAE, MSE and R², {rows:,} rows",
        lambda: [*sm.Regression().update(truth, pred).compute(keys=["mae", "mse", "r2"]).values()],
        {"scikit-learn": lambda: [score(truth, pred) for score in (mean_absolute_error, mean_squared_error, r2_score)]},
        1.5,
        read=plain_read(truth, pred),
    )

    labels, scores = (rng.random(shape) < 0.1).astype(np.int64), rng.random(shape, np.float32)

    def torchmetrics():
        metric = MultilabelF1Score(shape[1], validate_args=False)
        metric.update(torch.from_numpy(scores), torch.from_numpy(labels))
        return metric.compute().item()

    yield race(
        f"multilabel macro F1, {shape[0]:,} x {shape[1]:,}",
        lambda: sm.Multilabel(threshold=0.5).update(labels, scores).f1("macro"),
        {"torchmetrics": torchmetrics},
        8,
        read=plain_read(labels, scores),
        tolerance=1e-6,
    )
