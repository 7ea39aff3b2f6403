"""Batches of class scores as NumPy arrays, and the comparison of a summary's result with the host's own."""

import numpy as np
import pytest

import streammetrics as sm

LOGITS = {"from_logits": True}


def classifiers(**settings):
    members = sm.ConfusionMatrix(), sm.TopK((1, 3)), sm.LogLoss(), sm.Calibration(), sm.Ranking((2, None))
    return sm.Collection(*members[: 4 if settings.get("one_hot") else 5], **settings)


def assert_agrees(result, expected):
    """Counts and ranks are equal, and losses agree to float32 rounding."""
    ours, theirs = (
        {key: value for key, value in side.compute().items() if "perplexity" not in key} for side in (result, expected)
    )
    assert ours == pytest.approx(theirs, rel=2e-6, abs=1e-6, nan_ok=True)
    assert (result.count, result.omitted) == (expected.count, expected.omitted)
    if isinstance(expected, sm.Collection):
        assert result[sm.ConfusionMatrix] == expected[sm.ConfusionMatrix]
        assert result[sm.TopK] == expected[sm.TopK]


def softmax(logits):
    terms = np.exp(logits - logits.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def tokens(*rows, classes=12, seed=0):
    """Labels with padding, and logits with ties and masked classes."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, classes, rows, np.int32)
    logits = (rng.normal(0, 4, (*rows, classes)).round() / 2).astype(np.float32)
    logits[(rng.random(logits.shape) < 0.1) & (np.arange(classes) != truth[..., None])] = -np.inf
    return np.where(rng.random(rows) < 0.2, -100, truth).astype(np.int32), logits


def cases():
    """Settings, then the arguments, all with 8 steps along the first axis."""
    padded, logits = tokens(8, 4)
    truth, weights = padded.clip(0), np.arange(8, dtype=np.float32) / 4
    spoiled, soft = logits.copy(), softmax(np.random.default_rng(1).normal(size=(8, 4, 12))).astype(np.float32)
    spoiled[1, 1, 11], spoiled[2, 0, 0], spoiled[3, 2], soft[5] = np.nan, np.inf, -np.inf, -100
    return {
        "ties, masks, padding and weights": (LOGITS | {"ignore": -100}, padded, logits, weights),
        "missing scores": (LOGITS | {"nan_policy": "omit"}, truth, spoiled),
        "probabilities": ({}, truth[:, :1], softmax(logits[:, 0])),
        "classes on axis 1": (LOGITS | {"class_axis": 1, "ignore": -100}, padded, logits.swapaxes(1, 2).copy()),
        "listed classes": (LOGITS | {"classes": range(512, 500, -1)}, truth + 501, logits),
        "soft labels": (LOGITS | {"one_hot": True, "ignore": -100}, soft, logits.clip(-9)),
    }
