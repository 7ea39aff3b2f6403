"""Whole processes: import, one update and a read."""

import os
import subprocess
import sys
import tempfile

from .harness import race

DATA = """
import numpy as np
rng = np.random.default_rng(0)
truth, logits = rng.integers(10, size={rows}), rng.normal(size=({rows}, 10)).astype("float32")
"""
MATRIX = """
import streammetrics as sm
print(sm.ConfusionMatrix().update(truth, logits.argmax(1)).compute()["f1_macro"])
"""
COLLECTION = """
import streammetrics as sm
metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(5), from_logits=True)
print(metrics.update(truth, logits).compute()["f1_macro"])
"""
SKLEARN = """
from sklearn.metrics import f1_score
print(f1_score(truth, logits.argmax(1), average="macro"))
"""


def process(code, cold=False):
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def run():
    cases = [
        ("`ConfusionMatrix`, 1,000 labels (needs no kernel)", MATRIX, 1000, False, 1.3),
        ("`ConfusionMatrix`, 100,000 labels, warm cache", MATRIX, 100_000, False, 1.3),
        ("the same, empty cache", MATRIX, 100_000, True, 1 / 2),
        ("the three metrics on 64 x 10 logits, empty cache", COLLECTION, 64, True, 1 / 4),
    ]
    for work, code, rows, cold, target in cases:
        data = DATA.format(rows=rows)
        yield race(
            f"a process: {work}",
            lambda code=data + code, cold=cold: process(code, cold),
            {"scikit-learn": lambda data=data: process(data + SKLEARN)},
            target,
        )
