"""One table for every engine, and the single pass that each must equal."""

import runpy
from pathlib import Path
from unittest import mock

import numpy as np

import streammetrics as sm

EXAMPLES = Path(__file__).parents[2] / "examples"
CLASSES = ["cat", "dog", "émeu"]


def table(rows=1500):
    rng = np.random.default_rng(5)
    scores = rng.dirichlet([1, 1, 1], rows)
    return {
        "label": rng.choice(CLASSES, rows),
        "guess": rng.choice(CLASSES, rows),
        **{f"p.{name}": column for name, column in zip(CLASSES, scores.T, strict=True)},
        "weight": 10 ** rng.uniform(-8, 8, rows),  # a float sum of these would depend on its order
        "region": rng.choice(["north", "south"], rows),
        "when": np.datetime64("2024-03-01", "us") + rng.integers(4 * 3600, size=rows).astype("m8[s]"),
        "query": np.char.add("q", (np.arange(rows) % 50).astype(str)),
        "grade": rng.integers(4, size=rows),
    }


def scored():
    return sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(2), sm.Curves(), classes=CLASSES)


SCORES = [f"p.{name}" for name in CLASSES]
CASES = {
    "labels": (sm.ConfusionMatrix(), {"y_true": "label", "y_pred": "guess"}),
    "weighted labels": (sm.ConfusionMatrix(), {"y_true": "label", "y_pred": "guess", "sample_weight": "weight"}),
    "scores": (scored(), {"y_true": "label", "y_pred": SCORES, "sample_weight": "weight"}),
    "by and time": (
        sm.Window(sm.GroupBy(sm.ConfusionMatrix()), "2h", step="1h"),
        {"y_true": "label", "y_pred": "guess", "by": ["region", "label"], "time": "when"},
    ),
    "query": (sm.Ranking(5), {"y_true": "grade", "y_pred": "p.cat", "query": "query"}),
    "values": (sm.Mean(), {"y_true": "weight"}),
}


def one_pass(case):
    """By `update` alone, so that it shares no reading of tables with the engines."""
    template, names = CASES[case]
    rows = table()
    if "query" in names:
        return template.empty().update(*(rows[names[role]].reshape(-1, 50).T for role in ("y_true", "y_pred")))
    given = {role: rows[name] if isinstance(name, str) else tuple(map(rows.get, name)) for role, name in names.items()}
    if isinstance(given.get("y_pred"), tuple):
        given["y_pred"] = np.column_stack(given["y_pred"])
    return template.empty().update(given.pop("y_true"), **given)


def pretended_gpu():
    """Within it, every tensor is taken to be on a device."""
    import torch

    return mock.patch("streammetrics.gpu.device.is_remote", torch.is_tensor)


def example(name, run_name=None):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name=run_name)
