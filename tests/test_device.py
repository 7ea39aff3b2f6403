"""The GPU path. It runs on CPU tensors that are declared remote, and on a GPU where there is one."""

import math

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.gpu import device

torch = pytest.importorskip("torch")
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def on_device(request, monkeypatch):
    """Updates an empty copy through the device path, and gives it with the bytes of each transfer."""

    def update(template, *arguments, **keywords):
        transfers, remote = [], []

        def moved(value):
            if isinstance(value, torch.Tensor):
                remote.append(value := value.to(request.param))
            return tuple(map(moved, value)) if type(value) is tuple else value

        arguments, keywords = map(moved, arguments), {name: moved(value) for name, value in keywords.items()}
        with monkeypatch.context() as patch:
            patch.setattr(device, "transfer", lambda tensor: transfers.append(tensor.nbytes) or tensor.cpu())
            if request.param == "cpu":
                patch.setattr(device, "is_remote", lambda value: any(value is tensor for tensor in remote))
            return template.empty().update(*arguments, **keywords), transfers

    return update


def reducible(**settings):
    members = sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK((1, 3)), sm.Calibration(), sm.Ranking((2, None))
    return sm.Collection(*members[: 4 if settings.get("one_hot") else 5], **settings)


def cases():
    torch.manual_seed(0)
    truth, logits = torch.randint(200, (60,)), torch.randn(60, 200)
    spoiled, padded = logits.clone(), truth.masked_fill(torch.arange(60) % 5 == 0, -100)
    spoiled[1, 3], spoiled[2, 0], spoiled[3, truth[3]], spoiled[4] = math.nan, math.inf, -math.inf, -math.inf
    names, soft = [f"c{i}" for i in range(200)], torch.randn(60, 200).softmax(1)
    soft[7] = -100
    logit_reading = {"from_logits": True}
    return {
        "logits with a graph": (logit_reading, truth, logits.clone().requires_grad_()),
        "ties in bfloat16": (logit_reading, truth, logits.round().bfloat16()),
        "probabilities": ({}, truth, logits.double().softmax(1)),
        "padding and NaN": (logit_reading | {"ignore": -100, "nan_policy": "omit"}, padded, spoiled),
        "tokens": (logit_reading, truth.reshape(6, 10)[:, 1:], logits.reshape(6, 10, 200)[:, :-1]),
        "pixels": (logit_reading | {"class_axis": 1}, truth.reshape(6, 2, 5), logits.reshape(6, 200, 2, 5)),
        "listed classes": (logit_reading | {"classes": range(700, 500, -1)}, truth + 501, logits),
        "strings on the host": (logit_reading | {"classes": names}, [names[i] for i in truth], logits),
        "integers on the host": (logit_reading, truth.numpy(), logits),
        "soft labels": (logit_reading | {"one_hot": True, "ignore": -100}, soft, logits),
        "soft labels on probabilities": ({"one_hot": True, "ignore": -100}, soft, logits.softmax(1)),
    }


@pytest.mark.parametrize("case", cases())
def test_scores_are_reduced_on_the_device_and_agree_with_the_host(on_device, case):
    settings, truth, scores = cases()[case]
    template, weights = sm.GroupBy(reducible(**settings)), torch.rand(len(truth))
    keys = torch.arange(len(truth)) % 2, torch.zeros(len(truth), dtype=torch.bool)
    result, transfers = on_device(template, truth, scores, weights, by=keys)
    expected = template.empty().update(truth, scores, weights, by=keys)
    assert result.compute() == pytest.approx(expected.compute(), rel=1e-5, abs=1e-6, nan_ok=True)
    assert (result.count, result.omitted) == (expected.count, expected.omitted)
    assert len(transfers) == 1
    assert transfers[0] <= 100 * 60  # a row of scores alone is 800 bytes


@pytest.mark.parametrize(
    ("template", "shape"),
    [(sm.Curves(), (9, 3)), (sm.Curves(), (9,)), (sm.Regression(), (9,)), (sm.ConfusionMatrix(threshold=0.3), (9, 2))],
)
def test_what_needs_every_score_gets_them_in_one_transfer(on_device, template, shape):
    truth, scores = torch.arange(9) % 2, torch.rand(shape).half()
    result, transfers = on_device(template, truth, scores)
    assert result == template.empty().update(truth, scores)
    assert len(transfers) == 1


def test_a_scalar_loss_and_an_empty_batch(on_device):
    assert on_device(sm.Mean(), torch.tensor(2.5, requires_grad=True))[0].mean() == 2.5
    assert on_device(reducible(), torch.zeros(0, dtype=torch.int64), torch.zeros(0, 5))[0].count == 0


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        ([0, 7], [[0.2, 0.3, 0.5]] * 2, "y_true row 1 is 7"),
        ([0, 1], [[0.2, 0.3, 0.5], [0.9, 0.9, 0.9]], "y_pred row 1 sums to 2.7"),
        ([0, 1], [[np.nan, 0.3, 0.5], [0.2, 0.3, 0.5]], "y_pred row 0 has NaN"),
    ],
)
def test_refusals_name_the_row(on_device, truth, scores, message):
    with pytest.raises(sm.InputError, match=message):
        on_device(reducible(), torch.tensor(truth), torch.tensor(scores))
