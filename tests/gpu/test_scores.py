"""Class scores on a device, against the host's path."""

import math
import sys
import warnings

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.gpu import class_scores, launch

torch = pytest.importorskip("torch")
LOGITS = {"from_logits": True}


def reducible(**settings):
    members = sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK((1, 3)), sm.Calibration(), sm.Ranking((2, None))
    return sm.Collection(*members[: 4 if settings.get("one_hot") else 5], **settings)


def countable(**settings):
    return sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK((1, 3)), **settings)


def assert_close(result, expected):
    # A perplexity magnifies the rounding of a large loss.
    ours, theirs = (
        {key: value for key, value in side.compute().items() if "perplexity" not in key} for side in (result, expected)
    )
    assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-6, nan_ok=True)
    assert (result.count, result.omitted) == (expected.count, expected.omitted)


def cases(classes=200):
    torch.manual_seed(0)
    truth, logits = torch.randint(classes, (24,)), torch.randn(24, classes)
    spoiled, padded = logits.clone(), truth.masked_fill(torch.arange(24) % 5 == 0, -100)
    spoiled[1, 3], spoiled[2, 0], spoiled[3, truth[3]], spoiled[4] = math.nan, math.inf, -math.inf, -math.inf
    names, soft = [f"c{i}" for i in range(classes)], torch.randn(24, classes).softmax(1)
    soft[7] = -100
    return {
        "logits with a graph": (LOGITS, truth, logits.clone().requires_grad_()),
        "ties in bfloat16": (LOGITS, truth.int(), logits.round().bfloat16()),
        "far apart in float16": (LOGITS, truth.to(torch.uint8), (logits * 60).half()),
        "probabilities": ({}, truth, logits.softmax(1)),
        "float64": ({}, truth.double(), logits.double().softmax(1)),
        "padding and NaN": (LOGITS | {"ignore": -100, "nan_policy": "omit"}, padded, spoiled),
        "an ignored class": (LOGITS | {"ignore": int(truth[0])}, truth, logits),
        "tokens": (LOGITS, truth.reshape(4, 6)[:, 1:], logits.reshape(4, 6, classes)[:, :-1]),
        "pixels": (LOGITS | {"class_axis": 1}, truth.reshape(4, 1, 2, 3), logits.reshape(4, classes, 2, 3)),
        "listed classes": (LOGITS | {"classes": range(500 + classes, 500, -1)}, truth + 501, logits),
        "strings on the host": (LOGITS | {"classes": names}, [names[i] for i in truth], logits),
        "integers on the host": (LOGITS | {"ignore": -100}, padded.numpy(), logits),
        "soft labels": (LOGITS | {"one_hot": True, "ignore": -100}, soft, logits),
        "soft labels on probabilities": ({"one_hot": True, "ignore": -100}, soft, logits.softmax(1)),
        "one-hot integers": (LOGITS | {"one_hot": True}, torch.nn.functional.one_hot(truth, classes), logits),
    }


@pytest.mark.parametrize("classes", [5, 200])
@pytest.mark.parametrize("case", cases())
def test_scores_are_reduced_on_the_device_and_agree_with_the_host(gpu, case, classes):
    settings, truth, scores = cases(classes)[case]
    template, weights = sm.GroupBy(reducible(**settings)), torch.rand(len(truth))
    keys = {"parity": torch.arange(len(truth)) % 2, "flag": torch.zeros(len(truth), dtype=torch.bool)}
    assert_close(
        gpu.update(template, truth, scores, weights, by=keys), template.update(truth, scores, weights, by=keys)
    )
    assert len(gpu.transfers) == 1
    assert gpu.transfers[0] <= 70 * 24


@pytest.mark.parametrize("classes", [2, 32, 33, 5001])
def test_each_row_has_the_loss_of_float64(gpu, classes):
    logits, truth = torch.randn(8, classes) * 3, torch.randint(classes, (8,))
    logits[0] = 1
    for row, gap in enumerate([12, 30, -40, -500, -3e38], 1):  # nearly certain, and wrong by more than exp() holds
        logits[row, truth[row]] = logits[row].max() + gap
    logits[6, (truth[6] + 1) % classes] = -math.inf
    template, rows = sm.GroupBy(reducible(**LOGITS)), np.arange(8)
    result, expected = gpu.update(template, truth, logits, by=rows), template.update(truth, logits.double(), by=rows)
    for row in rows:
        assert result[row][sm.LogLoss].mean() == pytest.approx(expected[row][sm.LogLoss].mean(), rel=1e-5, abs=1e-15)
        assert_close(result[row], expected[row])


@pytest.mark.parametrize(("classes", "dtype"), [(7, torch.float16), (150, torch.bfloat16), (2500, torch.float32)])
@pytest.mark.parametrize("from_logits", [True, False])
def test_any_batching_layout_and_company_give_the_same_bytes(gpu, classes, dtype, from_logits):
    truth, scores = torch.randint(classes, (2, 2, 3)), torch.randn(2, classes, 2, 3) * 20
    scores = (scores if from_logits else scores.softmax(1)).to(dtype)
    template = reducible(class_axis=1, from_logits=from_logits)
    expected = gpu.update(template, truth, scores)
    assert gpu.update(template, truth, scores.contiguous(memory_format=torch.channels_last)) == expected
    wider = torch.zeros(3, classes + 1, 3, 7, dtype=dtype)
    assert gpu.update(template, truth, wider[1:, 1:, :2, 1::2].copy_(scores)) == expected
    labels, rows = truth.ravel(), scores.movedim(1, -1).reshape(-1, classes)
    assert (
        sum(gpu.update(template, labels[part], rows[part]) for part in torch.randperm(12).split([1, 4, 7])) == expected
    )
    alone = sm.LogLoss(class_axis=1, from_logits=from_logits)
    assert gpu.update(alone, truth, scores) == expected[sm.LogLoss]
    with_curves = sm.Collection(alone, sm.Curves(class_axis=1, from_logits=from_logits))
    if classes < 10:
        assert gpu.update(with_curves, truth, scores)[sm.LogLoss] == expected[sm.LogLoss]


def test_one_pass_serves_members_that_read_differently(gpu, monkeypatch):
    passes, scan = [], launch.scan
    monkeypatch.setattr(launch, "scan", lambda scores, *rest: passes.append(scores.data_ptr()) or scan(scores, *rest))
    template = sm.Collection(sm.ConfusionMatrix(40), sm.LogLoss(from_logits=True), sm.TopK(3))
    truth, logits = torch.randint(40, (3, 5)), torch.randn(3, 6, 40)
    sliced = gpu(logits)[:, 1:]
    assert_close(template.empty().update(gpu(truth), sliced), template.update(truth, logits[:, 1:]))
    assert passes == [sliced.data_ptr()]


@pytest.mark.parametrize(
    ("template", "shape"),
    [
        (sm.Curves(one_vs_rest=True), (9, 3)),
        (sm.Curves(), (9,)),
        (sm.Regression(), (9,)),
        (sm.ConfusionMatrix(threshold=0.3), (9, 2)),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_what_needs_every_score_gets_them_in_one_transfer(quick_gpu, template, shape, dtype):
    truth, scores = torch.arange(9) % 2, torch.rand(shape).to(dtype)
    assert quick_gpu.update(template, truth, scores) == template.empty().update(truth, scores)
    assert len(quick_gpu.transfers) == 1


def test_a_scalar_loss_a_single_row_and_an_empty_batch(gpu):
    assert gpu.update(sm.Mean(), torch.tensor(2.5, requires_grad=True)).mean() == 2.5
    assert gpu.update(reducible(), torch.tensor(1), torch.tensor([0.25, 0.5, 0.25]))[sm.TopK].accuracy(1) == 1
    assert gpu.update(reducible(), torch.zeros(0, dtype=torch.int64), torch.zeros(0, 5)).count == 0


@pytest.fixture(params=["rows", "counts"])
def crossing(request, monkeypatch):
    monkeypatch.setattr(class_scores, "MANY_ROWS", 1 if request.param == "counts" else 2**31)
    monkeypatch.setattr(class_scores, "_plans", {})


@pytest.mark.parametrize(
    ("label", "scores", "message"),
    [
        (7, [0.2, 0.3, 0.5], "y_true row 11 is 7"),
        (-(2**40), [0.2, 0.3, 0.5], "y_true row 11 is -1099511627776"),
        (1, [0.9, 0.9, 0.9], "y_pred row 11 sums to 2.7"),
        (1, [-0.5, 0.9, 0.6], "y_pred row 11 holds -0.5"),
        (1, [0.0, 1.5, 0.0], "y_pred row 11 holds 1.5"),
        (1, [0.3, np.nan, 0.5], "y_pred row 11 has NaN"),
    ],
)
def test_refusals_name_the_first_bad_row(gpu, crossing, label, scores, message):
    truth, pred = torch.zeros(20, dtype=torch.int64), torch.full((20, 3), 1 / 3)
    truth[11::4], pred[11::4] = label, torch.tensor(scores)
    with pytest.raises(sm.InputError, match=message):
        gpu.update(countable(), truth, pred)
    assert len(gpu.transfers) == 1


@pytest.mark.parametrize("non_blocking", [False, True])
def test_probabilities_are_not_taken_for_logits(gpu, crossing, non_blocking):
    truth, logits = torch.randint(3, (12,)), torch.randn(12, 3)
    shares, metrics = logits.softmax(1), countable(ignore=-100, **LOGITS)
    truth[0], shares[0] = -100, 50
    taken = [logits, shares - 1, torch.eye(3)[truth.clamp(0)], torch.full((12, 3), 1 / 3)]
    with pytest.raises(sm.InputError, match="holds rows of probabilities, but from_logits=True"):
        for scores in (*taken, shares):
            metrics.update(gpu(truth), gpu(scores), non_blocking=non_blocking)
        metrics.compute()
    assert_close(metrics, sum(metrics.empty().update(truth, scores) for scores in taken))
    for _ in range(3):  # too few rows to tell, and they are not judged together
        metrics.update(gpu(truth[:4]), gpu(shares[:4]), non_blocking=non_blocking)
    assert metrics.count == 4 * 11 + 3 * 3


def test_integer_ranking_scores_are_checked_as_on_the_host(quick_gpu):
    ids = torch.arange(200).reshape(2, 100)
    with pytest.raises(sm.InputError, match="holds integers, against grades over 10"):
        quick_gpu.update(sm.Ranking(2), ids, ids)
    assert quick_gpu.update(sm.Ranking(2), ids, ids.float()).ndcg() == pytest.approx(1)


def test_keys_that_can_be_read_in_two_ways_are_refused_later_unless_earlier_rows_settle_it(quick_gpu):
    values, groups = quick_gpu(torch.ones(2)), sm.GroupBy(sm.Mean())
    with pytest.raises(sm.InputError, match="is a tuple of 2 keys, for 2 rows"):
        groups.update(values, by=("a", "b"), non_blocking=True).compute()
    groups.update(values[:1], by=("a", "b"), non_blocking=True).update(values, by=("a", "b"), non_blocking=True)
    assert groups["a", "b"].count == 3


@pytest.mark.parametrize("ignore", [None, 255, 2])
def test_counting_on_the_device_gives_the_bytes_of_its_rows(gpu, monkeypatch, ignore):
    truth, logits = torch.randint(4, (2, 30, 20)).to(torch.uint8), torch.randn(2, 4, 30, 20) * 10
    truth[0, 0], logits[1, :, 0, :3], logits[1, 1, 5] = ignore or 0, math.nan, -math.inf
    logits[1, :, 6], truth[1, 6] = torch.tensor([[95.0], [0], [0], [0]]), 0  # a loss below the least normal float32
    template = countable(ignore=ignore, class_axis=1, nan_policy="omit", **LOGITS)
    by_rows = gpu.update(template, truth, logits)
    monkeypatch.setattr(class_scores, "MANY_ROWS", 1000)
    counted = gpu.update(countable(ignore=ignore, class_axis=1, nan_policy="omit", **LOGITS), truth, logits)
    assert gpu.transfers[0] < 8 * 800
    assert counted == by_rows
    assert counted[sm.ConfusionMatrix] == template.update(truth, logits)[sm.ConfusionMatrix]


def test_a_counted_batch_with_no_row_left_is_neutral_but_still_checked(gpu, crossing):
    ignored, scores = torch.full((20,), -100), torch.full((20, 3), math.nan)
    assert gpu.update(countable(ignore=-100), ignored, scores) == countable(ignore=-100)
    assert gpu.update(countable(nan_policy="omit"), ignored, scores).omitted == 20
    with pytest.raises(sm.InputError, match="has 3 columns, but there are 4 classes"):
        gpu.update(countable(ignore=-100, classes=4), ignored, scores)


def test_a_million_rows_are_counted_with_no_overflow(quick_gpu):
    truth, logits = torch.zeros(600_000, dtype=torch.int64), torch.tensor([0.0, 7.9999]).repeat(600_000, 1)
    one = quick_gpu.update(sm.LogLoss(**LOGITS), truth[:2], logits[:2])
    many = quick_gpu.update(sm.LogLoss(**LOGITS), truth, logits)
    assert quick_gpu.transfers[0] < 8 * 800
    assert (many.count, many.mean(), many.total()) == (600_000, one.mean(), one.mean() * 600_000)


def test_sparse_scores_are_read_and_nested_ones_refused(quick_gpu):
    truth, scores = torch.tensor([0, 2]), torch.tensor([[0.0, 1, 0], [0.25, 0, 0.75]])
    expected = quick_gpu.update(reducible(), truth, scores)
    there = scores.to(quick_gpu.name)
    with warnings.catch_warnings(action="ignore"):  # torch calls them prototypes
        sparse, nested = [there.to_sparse_csr(), there.to_sparse()], torch.nested.nested_tensor([*there])
    for tensor in sparse:
        assert reducible().update(quick_gpu(truth), quick_gpu.adopt(tensor)) == expected
    with pytest.raises(sm.InputError, match="y_pred is a nested"):
        reducible().update(truth, quick_gpu.adopt(nested))


@pytest.mark.parametrize(
    "template", [sm.Spans(["O", "B-X", "I-X"], ignore=-100), sm.Overlap(3, ignore=-100), sm.QueryAUC(ignore=-100)]
)
def test_other_metrics_that_declare_their_needs_are_served_too(quick_gpu, template):
    truth, scores = torch.randint(3, (5, 7)), torch.randn(5, 7, 3)
    truth[:, 5:] = -100
    assert quick_gpu.update(template, truth, scores) == template.empty().update(truth, scores)


def test_a_dtensor_is_read_if_it_is_whole_and_refused_if_it_is_split(quick_gpu, monkeypatch):
    from torch import distributed
    from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh

    truth, scores = quick_gpu((torch.tensor([0, 2]), torch.tensor([[0.0, 1, 0], [0.25, 0, 0.75]])))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh = init_device_mesh(quick_gpu.name, (1,))
        whole, split = (quick_gpu.adopt(DTensor.from_local(scores, mesh, [how])) for how in (Replicate(), Shard(1)))
        assert reducible().update(truth, whole) == reducible().update(truth, scores)
        with pytest.raises(sm.InputError, match=r"y_pred is a DTensor.*full_tensor"):
            reducible().update(truth, split)
    finally:
        distributed.destroy_process_group()
