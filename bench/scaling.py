"""Time and memory at ten times the rows, streamed in batches."""

import tracemalloc

import numpy as np

import streammetrics as sm

from .harness import Row, in_turns
from .labels import labels
from .scores import binary_scores, logits_for


def growth(work, template, batches):
    def stream(count):
        metrics = template.empty()
        for batch in batches[:count]:
            metrics.update(*batch)
        metrics.compute()
        return metrics

    def peak(count):
        tracemalloc.start()
        stream(count)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / 1e6

    few, many = len(batches) // 10, len(batches)
    (small, large), (short, long) = in_turns([lambda: stream(few), lambda: stream(many)])
    saved = " to ".join(f"{len(metrics.to_bytes()) / 1000:.3g}" for metrics in (small, large))
    note = f"from a tenth of the rows: {np.median(long / short):.1f}x the time"
    note += f", peak {peak(few):.3g} to {peak(many):.3g} MB"
    return Row(work, np.median(long), note=f"{note}, saved {saved} kB")


def run():
    rng = np.random.default_rng(0)
    yield growth("`ConfusionMatrix`, 50M labels", sm.ConfusionMatrix(), [labels(10**6, rng) for _ in range(50)])
    yield growth("`Curves`, 50M scores", sm.Curves(), [binary_scores(10**6, rng) for _ in range(50)])
    metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(5), from_logits=True)
    yield growth("the three metrics, 10M x 10 logits", metrics, [logits_for((200_000, 10)) for _ in range(50)])
