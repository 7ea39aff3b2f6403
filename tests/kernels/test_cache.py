"""A process that finds its kernels on disk must get the same bytes, and leave the compiler alone."""

import json
import subprocess
import sys

PROGRAM = """
import hashlib, json, sys
import numpy as np
import streammetrics as sm
from streammetrics import kernels

rng = np.random.default_rng(0)
truth, weights, logits = rng.integers(2, size=50_000), rng.random(50_000), rng.normal(size=(50_000, 100))
scores = sm.Collection(sm.LogLoss(), sm.TopK(2), sm.Calibration(), from_logits=True)
filled = [
    sm.ConfusionMatrix().update(truth, truth[::-1].copy(), weights),
    sm.GroupBy(sm.Curves()).update(truth, weights, by=truth[::-1]),
    sm.Ranking(10).update(logits > 1, logits[::-1]),
    scores.empty().update(truth, logits),
    scores.empty().update(truth, logits[:, :5]),
]
saved = [hashlib.sha256(metric.to_bytes()).hexdigest() for metric in filled]
compiler = "numba.np.arraymath" in sys.modules
used = [name for name in kernels.__all__ if name in vars(kernels)]
print(json.dumps({"saved": saved, "compiler": compiler, "used": used}))
"""


def run():
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM]))


def test_cached_kernels_run_without_the_compiler():
    first, second = run(), run()
    assert second["saved"] == first["saved"]
    assert {"counts", "ranking", "scan", "softmax", "sums"} <= set(second["used"])
    assert not second["compiler"]
