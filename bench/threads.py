"""What threads gain on this machine, and two figures that foretell more cores: the serial share, and added work."""

import os
import statistics
import sys
import time
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import torch

import streammetrics as sm
from streammetrics import threads

from .harness import Row
from .labels import labels
from .scores import binary_scores, logits_for

MANY, ROUNDS = 16, 9


@contextmanager
def using(count, on_one_core=False):
    """On one core, the time that any number of threads take is their total work."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)} if on_one_core else cores)
    sm.set_num_threads(count)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        sm.set_num_threads(None)


def seconds(work, count, on_one_core=False):
    with using(count, on_one_core):
        work()  # the threads start
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def serial_share(work):
    """Of the total work with many threads, the share that is done while no other thread has a part of it."""
    in_parts, depth, shared = threads.in_parts, 0, 0.0

    def timed(*arguments):
        nonlocal depth, shared
        if depth:
            return in_parts(*arguments)
        depth, start = 1, time.perf_counter()
        with mock.patch.object(threads, "_start", lambda *task: started.append(task) or begin(*task)):
            started = []
            parts = in_parts(*arguments)
        depth, shared = 0, shared + (time.perf_counter() - start if started else 0)
        return parts

    begin = threads._start
    with ExitStack() as stack:
        stack.enter_context(using(MANY, on_one_core=True))
        work()
        for name, module in list(sys.modules.items()):
            if name.startswith("streammetrics.") and vars(module).get("in_parts") is in_parts:
                stack.enter_context(mock.patch.object(module, "in_parts", timed))
        start = time.perf_counter()
        work()
        return 1 - shared / (time.perf_counter() - start)


def scaling(name, work):
    """The settings take turns, and each ratio is of one round, since the machine's speed drifts."""
    cores = len(os.sched_getaffinity(0))
    rounds = [
        (seconds(work, cores), seconds(work, 1, True), seconds(work, MANY, True), serial_share(work))
        for _ in range(ROUNDS)
    ]
    figures = [(on_all, alone / on_all, many / alone, serial) for on_all, alone, many, serial in rounds]
    on_all, gain, added, serial = map(statistics.median, zip(*figures, strict=True))
    note = f"{gain:.2f}x one thread; serial share {serial:.0%}; {MANY} threads do {added:.2f}x the work of one"
    return Row(name, on_all, note=note)


def run():
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    three = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(5), from_logits=True)

    def fed(template, *batches, **more):
        keys = [*template.compute()][:1]

        def work():
            metrics = template.empty()
            for batch in batches:
                metrics.update(*batch, **more)
            return metrics.compute(keys=keys)

        return work

    yield scaling("10M labels", fed(sm.ConfusionMatrix(), labels(10**7, rng)))
    narrow = logits_for((10**6, 10))
    yield scaling("three metrics, 1M x 10", fed(three, narrow))
    yield scaling("the same in 20 groups", fed(sm.GroupBy(three), narrow, by=rng.integers(20, size=10**6)))
    yield scaling("three metrics, 20 batches of 4,096 x 1,000", fed(three, *[logits_for((4096, 1000))] * 20))
    yield scaling("three metrics, 1,024 x 50,257", fed(three, logits_for((1024, 50257))))
    yield scaling("ROC-AUC, 5M scores", fed(sm.Curves(), binary_scores(5 * 10**6, rng)))
    yield scaling("`Regression`, 5M rows", fed(sm.Regression(), rng.normal(size=(2, 5 * 10**6))))
    shape = 20_000, 100
    queries = rng.integers(1, 4, shape) * (rng.random(shape) < 0.1), rng.normal(size=shape)
    yield scaling("NDCG@10, 20,000 x 100", fed(sm.Ranking(10), queries))
