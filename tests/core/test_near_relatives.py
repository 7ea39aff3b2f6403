"""Input that is one step away from the manual's examples."""

import math

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from streammetrics.extend import Result, RowMetric


def test_normalized_entropy_counts_soft_labels_whole():
    y, p = np.array([0.3, 0.9, 0.4, 0.8]), np.array([0.4, 0.8, 0.1, 0.7])
    found = sm.NormalizedEntropy(one_hot=True).update(np.c_[1 - y, y], np.c_[1 - p, p])
    loss = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
    assert found.normalized_entropy() == pytest.approx(loss / -(0.6 * math.log(0.6) + 0.4 * math.log(0.4)))
    assert found.calibration_ratio() == pytest.approx(2 / 2.4)


def test_soft_labels_give_normalized_entropy_the_interval_of_a_jackknife():
    rng = np.random.default_rng(0)
    y = rng.beta(1, 4, 4000)
    p = np.clip(y + rng.normal(0, 0.1, 4000), 0.01, 0.99)
    rows, metric = (np.c_[1 - y, y], np.c_[1 - p, p]), sm.NormalizedEntropy(one_hot=True)
    resampled = sm.Jackknife(metric).update(*rows, unit=np.arange(4000))
    widths = [np.ptp(one.interval("normalized_entropy")) for one in (metric.update(*rows), resampled)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", None])
def test_a_frame_of_times_keeps_its_zone(library, zone):
    module = pytest.importorskip(library)
    frame = pd.DataFrame({"time": pd.date_range("2024-07-01 22:00", periods=5, freq="1h", tz=zone)})
    if library != "pandas":
        frame = module.table(frame) if library == "pyarrow" else module.from_pandas(frame)
    days = sm.Window(sm.Mean(), "1d", tz="Europe/Berlin").update(np.ones(5), time=frame)
    assert [day.count for *_, day in days.history()] == [2, 3]


@pytest.mark.parametrize(
    ("tokens", "log_probs"), [(["a", "<pad>", "b"], [-1, -9, -3]), ([["a", "<pad>"], ["b"]], [[-1, -9], [-3]])]
)
def test_tokens_beside_log_probs_may_be_strings(tokens, log_probs):
    with pytest.raises(sm.InputError, match="Pass their labels too"):
        sm.LogLoss(ignore="<pad>").update(log_probs=log_probs)
    assert sm.LogLoss(ignore="<pad>").update(tokens, log_probs=log_probs).mean() == 2


def test_shapes_that_differ_are_named_for_their_arguments():
    with pytest.raises(sm.InputError, match=r"numerators has shape \(2,\) and denominators has shape \(3,\)"):
        sm.Ratio().update([1, 2], [1, 2, 3])


def test_terms_cannot_change_the_arrays_that_others_read():
    class InPlace(RowMetric):
        def terms(self, y_true, y_pred):
            y_true -= y_pred
            return {"gap": y_true}

        def results(self, gap):
            return {"gap": Result.mean(gap)}

    truth, both = np.array([3.0, 4.0]), sm.Collection(InPlace(), sm.Regression())
    with pytest.raises(ValueError, match="read-only"):
        both.update(truth, [1.0, 1.0])
    assert truth.tolist() == [3, 4] and both.count == 0
