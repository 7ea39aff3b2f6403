"""Shortcuts for small, scalar and large batches give the bytes and the errors of the general path."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics.core.metric import MetricSpec

from .subjects import classifiers, softmax


def outcome(accumulator, *batch):
    try:
        accumulator.update(*batch)
    except sm.InputError as error:
        return str(error)


STEPS = ["update"] * 6 + ["nan", "inf", "label", "ignored", "improbable", "wider", "dtype", "weights"]
ASIDES = {
    "member": lambda subject: subject[sm.LogLoss].mean(),
    "member count": lambda subject: subject[sm.TopK].count,
    "member copy": lambda subject: subject[sm.ConfusionMatrix].copy().matrix().tolist(),
    "pickle": pickle.dumps,
    "merge": lambda subject: subject.merge(subject).count,
    "reset": lambda subject: subject.reset().count,
    "load": lambda subject: subject.load_state_dict(subject.empty().state_dict()).count,
}


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
@pytest.mark.parametrize("logits", [False, True])
@given(st.lists(st.sampled_from([*STEPS, *ASIDES]), min_size=8, max_size=40))
def test_training_steps(logits, nan_policy, steps):
    rng = np.random.default_rng(len(steps))
    fast, general = (classifiers(from_logits=logits, nan_policy=nan_policy, ignore=-100) for _ in "ab")
    for step in steps:
        if step in ASIDES:
            np.testing.assert_equal(ASIDES[step](fast), ASIDES[step](general))
            continue
        true, scores = rng.integers(0, 4, 4), softmax(rng.normal(size=(4, 4 + (step == "wider"))))
        true[2] = {"label": 4, "ignored": -100}.get(step, true[2])
        scores[1, 1] = {"nan": math.nan, "inf": math.inf, "improbable": 1.2}.get(step, scores[1, 1])
        scores, weight = scores.astype("f8" if step == "dtype" else "f4"), 2 if step == "weights" else None
        general = general.copy()  # has no lanes
        assert outcome(fast, true, scores, weight) == outcome(general, true, scores, weight)
        scores.fill(math.nan), true.fill(-1)
    assert fast == general


def test_more_training_steps_than_are_set_aside_at_once():
    rng, steps = np.random.default_rng(0), classifiers(from_logits=True)
    true, logits = rng.integers(0, 10, (500, 64)), rng.normal(size=(500, 64, 10)).astype("f4")
    member = steps[sm.LogLoss]
    for batch in zip(true, logits, strict=True):
        steps.update(*batch)
    assert member.count == 32_000
    assert steps == steps.empty().update(true, logits)


SETTINGS = [
    {},
    {"classes": 3},
    {"classes": [2, 1, 0]},
    {"ignore": 1},
    {"ignore": -100, "classes": 300},
    {"ignore": 255, "classes": 3},
    {"ignore": 0.5, "nan_policy": "omit"},
    {"ignore": "a"},
    {"threshold": 0.5},
    {"from_logits": True},
    {"one_hot": True},
]
scalars = st.sampled_from([0, 1, 1, 1.0, True, np.int64(2), -100, 0.5, math.nan, "a", np.str_("b"), "1"])


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@given(st.lists(st.tuples(scalars, scalars, st.booleans()), min_size=3, max_size=20))
def test_scalar_pairs(settings, pairs):
    fast, general = sm.ConfusionMatrix(**settings), sm.ConfusionMatrix(**settings)
    for true, pred, read in pairs * 3:
        general = general.copy()  # has no lanes
        assert (outcome(fast, true, pred) is None) == (outcome(general, true, pred) is None)
        assert not read or fast.count == general.count
    assert fast == general
    assert fast.reset().update(1, 1, 0) == general.empty()


@pytest.mark.parametrize("settings", SETTINGS[:10], ids=str)
@pytest.mark.parametrize("dtype", ["i8", "u1"])
@pytest.mark.parametrize("weight", [None, 0.3, 0, -1, math.nan])
def test_large_batches_of_labels(settings, dtype, weight):
    rng = np.random.default_rng(0)
    for side, odd in [(0, 0), (0, -100), (1, -100), (0, 255), (1, 255), (0, 256), (1, 3), (0, 40), (1, -1)]:
        labels = rng.integers(0, 3, (2, 33_000))
        labels[side, -2] = odd
        weights = None if weight is None else np.r_[rng.random(32_999), weight]
        fast, general = sm.ConfusionMatrix(**settings), sm.ConfusionMatrix(**settings)
        labels = labels.astype(dtype)
        assert outcome(fast, *labels, weights) == outcome(general, *labels[..., None], weights)
        assert fast == general


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("settings", [{}, {"classes": 3}, {"ignore": 1}], ids=str)
def test_large_batches_of_labels_are_counted_with_no_rows_prepared(settings, weighted, monkeypatch):
    labels, subject = np.arange(33_000) % 3, sm.ConfusionMatrix(**settings)
    monkeypatch.setattr(MetricSpec, "prepare", None)
    subject.update(labels, labels, np.full(len(labels), 0.5) if weighted else None)
    assert (subject.count, subject.accuracy()) == (22_000 if "ignore" in settings else 33_000, 1)


def test_large_batches_of_many_labels_a_row_are_counted_with_no_rows_prepared(monkeypatch):
    truth, subject = np.eye(600, dtype=np.int64), sm.Multilabel(threshold=0.5)
    monkeypatch.setattr(MetricSpec, "prepare", None)
    assert subject.update(truth, truth * 0.9).f1("macro") == 1


@pytest.mark.parametrize("weighted", [False, True])
def test_large_batches_of_labels_on_threads(weighted):
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(0, 10, (2, 1_100_000)), rng.random(1_100_000) if weighted else None
    sm.set_num_threads(3)
    try:
        fast = sm.ConfusionMatrix(10).update(*labels, weights)
        assert fast == sm.ConfusionMatrix(10).update(*labels[..., None], weights)
        labels[1, -1] = 10
        assert "y_pred row 1099999 is 10" in outcome(fast, *labels, weights)
        assert fast.count == 1_100_000
    finally:
        sm.set_num_threads(None)


def test_waiting_rows_of_mixed_kinds():
    rng, waiting, shards = np.random.default_rng(0), sm.Curves(max_bins=64), []
    for step in range(600):
        batch = rng.integers(0, 2, 9), rng.random(9).astype(["f8", "f4", "f2"][step % 3]), step % 2 or None
        waiting.update(*batch)
        shards.append(sm.from_bytes(waiting.empty().update(*batch).to_bytes()))
    assert waiting == waiting.empty().merge(*shards)


@pytest.mark.parametrize("distinct", [255, 256, 257, 600])
def test_string_labels_beyond_what_a_byte_can_number(distinct):
    codes = np.arange(2 * distinct) % distinct
    truth = [f"{code:03}" for code in codes]
    matrix = sm.ConfusionMatrix().update(truth, truth[1:] + truth[:1]).matrix()
    np.testing.assert_array_equal(matrix, 2 * np.roll(np.eye(distinct), 1, axis=1))
