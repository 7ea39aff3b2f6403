"""`streammetrics eval` on a large CSV file against pandas plus scikit-learn, each as a whole process."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from .harness import Row, median_time, race

ROWS = 10_000_000
KEYS = ("accuracy", "f1_macro", "mcc", "log_loss", "roc_auc", "average_precision", "brier")

# At its best: the fastest reader, the needed columns only, narrow labels, and fewer metrics than ours.
PEER = """
import json, sys
import pandas as pd
from sklearn import metrics
frame = pd.read_csv(sys.argv[1], engine="pyarrow", usecols=["label", "score"], dtype={"label": "int8"})
y, score = frame.label.to_numpy(), frame.score.to_numpy()
called = (score > 0.5).view("int8")
print(json.dumps({
    "accuracy": metrics.accuracy_score(y, called),
    "f1_macro": metrics.f1_score(y, called, average="macro"),
    "mcc": metrics.matthews_corrcoef(y, called),
    "log_loss": metrics.log_loss(y, score),
    "roc_auc": metrics.roc_auc_score(y, score),
    "average_precision": metrics.average_precision_score(y, score),
    "brier": metrics.brier_score_loss(y, score),
}))
"""

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak / 1e6)
"""


class Program:
    def __init__(self, *arguments):
        self.command = [sys.executable, "-c", METER, *map(str, arguments)]

    def __call__(self):
        answer, _, usage = subprocess.check_output(self.command, text=True).rstrip().rpartition("\n")
        self.seconds, self.megabytes = map(float, usage.split())
        return [json.loads(answer)[key] for key in KEYS]


def command(path):
    return Program("-m", "streammetrics", "eval", path, "--true", "label", "--proba", "score", "--json")


def write_rows(path):
    rng = np.random.default_rng(0)
    score = rng.beta(0.8, 0.8, ROWS)
    columns = {
        "id": np.arange(ROWS),
        "country": pl.Series(["US", "DE", "NA", "FR"]).gather(rng.integers(0, 4, ROWS)),
        "label": (rng.random(ROWS) < score).astype(np.int8),
        "score": score,
    }
    pl.DataFrame(columns).write_csv(path, float_precision=6)


def repeat_rows(path, longer, times):
    with path.open("rb") as source, longer.open("wb") as target:
        target.write(header := source.readline())
        for _ in range(times):
            source.seek(len(header))
            shutil.copyfileobj(source, target)


def wide_report(folder, rows=20_000, classes=1000, groups=200):
    rng, path = np.random.default_rng(0), Path(folder, "wide.parquet")
    truth, logits = rng.integers(classes, size=rows), rng.normal(size=(rows, classes)).astype(np.float32)
    logits[np.arange(rows), truth] += 3
    pl.DataFrame({"label": truth, "logits": logits, "group": rng.integers(groups, size=rows)}).write_parquet(path)
    options = ["--true", "label", "--logits", "logits", "--by", "group", "--html", Path(folder, "wide.html")]
    arguments = [sys.executable, "-m", "streammetrics", "eval", path, *options]
    work = f"`eval --logits --by --html`, {rows:,} rows, {classes:,} classes, {groups} groups"
    return Row(work, median_time(lambda: subprocess.check_output(arguments))[0], note="aim: under 30 s")


def run():
    with TemporaryDirectory() as folder:
        yield wide_report(folder)
        path, longer = Path(folder, "rows.csv"), Path(folder, "longer.csv")
        write_rows(path)
        ours, peer = command(path), Program("-c", PEER, path)
        # The tolerance is for AUC and average precision, which come from a bounded sketch.
        row = race("`eval` on a CSV of 10M rows", ours, {"pandas + scikit-learn": peer}, 5, tolerance=1e-4)
        row.note = f"peak memory {ours.megabytes:.0f} MB (aim: under 500) against {peer.megabytes:.0f} MB"
        yield row

        repeat_rows(path, longer, 10)
        long = command(longer)
        np.testing.assert_allclose(long(), ours(), rtol=1e-9)
        yield Row("`eval` on a CSV of 100M rows", long.seconds, note=f"peak memory {long.megabytes:.0f} MB")
