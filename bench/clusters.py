"""Spark beside MLlib, `sync` beside torchmetrics, and merging the states of many shards."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import streammetrics as sm

from .harness import Row, duration, median_time, race

RANKS = 2


def run(rows=20_000_000, shards=10_000):
    yield from merging(shards)
    yield from syncing()
    yield from spark(rows)


def labels(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=rows)
    return truth, np.where(rng.random(rows) < 0.8, truth, rng.integers(classes, size=rows))


def merging(shards):
    template = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(5), from_logits=True)
    rng = np.random.default_rng(0)
    truth, logits = rng.integers(10, size=(shards, 100)), rng.normal(size=(shards, 100, 10)).astype("f4")
    states = [template.empty().update(*shard).to_bytes() for shard in zip(truth, logits, strict=True)]
    first = None
    for count in (shards // 100, shards // 10, shards):
        seconds, total = median_time(lambda some=states[:count]: template.empty().merge(*map(sm.from_bytes, some)))
        assert total == template.empty().update(truth[:count], logits[:count])
        first = first or seconds / count
        sizes = f"{sum(map(len, states[:count])):,} bytes in, {len(total.to_bytes()):,} out"
        note = f"{duration(seconds / count)} a state, {seconds / count / first:.2f}x that of the fewest; {sizes}"
        yield Row(f"load and merge {count:,} shard states", seconds, note=note)


def syncing():
    import torch.multiprocessing

    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    results = torch.multiprocessing.get_context("spawn").SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_rank, (Path(folder, "store").as_uri(), results), RANKS)
    yield from results.get()


def _rank(rank, store, results):
    import torch
    import torch.distributed as dist
    from torchmetrics import classification

    from streammetrics.integrations.torch import sync

    torch.set_num_threads(1)
    sm.set_num_threads(1)
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)

    def contest(work, ours, read, theirs, truth, pred):
        ours.update(truth, pred)
        theirs.update(torch.from_numpy(pred), torch.from_numpy(truth))
        np.testing.assert_allclose(read(sync(ours)), theirs.compute(), rtol=1e-4)
        times = []
        for compute in (lambda: read(sync(ours)), theirs.compute):
            laps = []
            for _ in range(15):  # a fixed number, since every rank must make the same calls
                dist.barrier()
                start = time.perf_counter()
                compute()
                laps.append(time.perf_counter() - start)
            times.append(min(laps))
        note = f"{RANKS} ranks on gloo; {len(ours.to_bytes()):,} bytes a rank"
        return Row(f"sync and read {work}", times[0], "torchmetrics", times[1], note=note)

    rows = [
        contest(
            f"macro F1, {classes:,} classes",
            sm.ConfusionMatrix(classes),
            lambda total: total.f1("macro"),
            classification.MulticlassF1Score(classes, compute_with_cache=False),
            *labels(25_000, classes, rank),
        )
        for classes in (10, 1000)
    ]
    rows.append(
        contest(
            "the confusion matrix, 1,000 classes",
            sm.ConfusionMatrix(1000),
            lambda total: total.matrix(),
            classification.MulticlassConfusionMatrix(1000, compute_with_cache=False),
            *labels(25_000, 1000, rank),
        )
    )
    rng = np.random.default_rng(rank)
    scores = rng.random(1_000_000, np.float32)
    rows.append(
        contest(
            "ROC AUC, 1M rows a rank",
            sm.Curves(),
            lambda total: total.roc_auc(),
            classification.BinaryAUROC(compute_with_cache=False),
            (rng.random(len(scores)) < scores).astype(int),
            scores,
        )
    )
    if rank == 0:
        results.put(rows)
    dist.destroy_process_group()


def spark(rows):
    from pyspark.ml.evaluation import MulticlassClassificationEvaluator
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    session = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    with session, tempfile.TemporaryDirectory() as folder:
        for part in range(2):
            truth, pred = labels(rows // 2, 10, part)
            weights = np.random.default_rng(part).exponential(size=len(truth))  # all distinct, and of many sizes
            # MLlib takes its labels as doubles.
            columns = {"label": truth * 1.0, "prediction": pred * 1.0, "weight": weights}
            pq.write_table(pa.table(columns), Path(folder, f"{part}.parquet"))
        frame = session.read.parquet(folder)

        def contest(work, target, note, weight=None):
            names = {"y_true": "label", "y_pred": "prediction", "sample_weight": weight}
            # The evaluator runs MulticlassMetrics wholly inside the JVM, which a Python RDD would not.
            evaluator = MulticlassClassificationEvaluator(weightCol=weight or "")
            return race(
                f"Spark local[2], F1 of {rows:,} {work}",
                lambda: sm.evaluate(frame, sm.ConfusionMatrix(), **names).f1("weighted"),
                {"MLlib MulticlassMetrics": lambda: evaluator.evaluate(frame)},
                target,
                note=note,
            )

        yield contest("rows of Parquet", 2, "cells counted in the JVM")
        yield contest("weighted rows of Parquet", 1, "weights summed exactly in the JVM", "weight")
