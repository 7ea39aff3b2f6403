"""Predicted labels into a confusion matrix."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from river.metrics import MacroF1
from sklearn.metrics import confusion_matrix
from torchmetrics.classification import MulticlassConfusionMatrix

import streammetrics as sm

from .harness import race
from .plain_read import plain_read


def labels(rows, rng):
    truth = rng.integers(10, size=rows)
    return truth, np.where(rng.random(rows) < 0.8, truth, rng.integers(10, size=rows))


def integers(rng):
    truth, pred = labels(10**7, rng)
    weights = rng.random(len(truth))

    def torchmetrics():
        metric = MulticlassConfusionMatrix(10, validate_args=False)
        metric.update(torch.from_numpy(pred), torch.from_numpy(truth))
        return metric.compute()

    def bincount(weights=None):
        cells = truth * 10
        cells += pred
        return np.bincount(cells, weights, 100).reshape(10, 10)

    yield race(
        "10M int64 labels, 10 classes",
        lambda: sm.ConfusionMatrix(10).update(truth, pred).matrix(),
        {"np.bincount": bincount, "torchmetrics": torchmetrics},
        4,
        read=plain_read(truth, pred),
    )
    yield race(
        "the same in a `Collection`, with no `classes`",
        lambda: sm.Collection(sm.ConfusionMatrix()).update(truth, pred)[sm.ConfusionMatrix].matrix(),
        {"our bare matrix": lambda: sm.ConfusionMatrix().update(truth, pred).matrix()},
        0.95,
    )
    yield race(
        "10M labels with float64 weights, summed exactly",
        lambda: sm.ConfusionMatrix(10).update(truth, pred, weights).matrix(),
        {"np.bincount": lambda: bincount(weights)},
        1,
        read=plain_read(truth, pred, weights),
    )

    groups = rng.integers(1000, size=len(truth))
    frame = pl.DataFrame({"group": groups, "truth": truth, "pred": pred})
    yield race(
        "`GroupBy(ConfusionMatrix(10))`, 10M rows in 1,000 groups",
        lambda: sm.GroupBy(sm.ConfusionMatrix(10)).update(truth, pred, by=groups)[7].matrix().trace(),
        {
            "polars group-by": lambda: (
                frame.group_by("group", "truth", "pred").len().filter(group=7, truth=pl.col("pred"))["len"].sum()
            )
        },
        2,
        read=plain_read(truth, pred, groups),
    )


def strings(rng):
    names = np.array([f"class_{i}" for i in range(10)], object)
    truth, pred = (names[side].tolist() for side in labels(10**6, rng))

    def scikit_learn(pair):
        # It is five times slower on the Python objects that it would make of a column itself.
        return confusion_matrix(*(np.asarray(side, "U7") for side in pair), labels=names)

    for form, convert in {"a list": list, "a pandas column": pd.Series, "an Arrow column": pa.array}.items():
        pair = convert(truth), convert(pred)
        yield race(
            f"1M string labels, {form}",
            lambda pair=pair: sm.ConfusionMatrix().update(*pair).matrix(),
            {"scikit-learn": lambda pair=pair: scikit_learn(pair)},
            10,
        )


def events(rng):
    pairs = list(zip(*(side.tolist() for side in labels(200_000, rng)), strict=True))

    def feed(metric):
        for truth, pred in pairs:
            metric.update(truth, pred)
        return metric

    yield race(
        "one scalar event",
        lambda: feed(sm.ConfusionMatrix()).f1("macro"),
        {"river": lambda: feed(MacroF1()).get()},
        1,
        per=len(pairs),
    )


def run():
    for part in (integers, strings, events):
        yield from part(np.random.default_rng(0))
