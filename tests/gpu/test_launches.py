"""However a launch divides its work, the kernels give the same results."""

import math

import pytest

import streammetrics as sm
from streammetrics.gpu import launch
from streammetrics.gpu.records import COULD_BE_EITHER, NOT_PROBABILITIES, PAIRS, PROBABILITIES, Request, count_slots

torch = pytest.importorskip("torch")

with_triton = pytest.mark.parametrize("gpu", ["cpu-triton", "cuda-triton"], indirect=True)


@with_triton
@pytest.mark.parametrize(("dtype", "logits"), [(torch.float16, True), (torch.float32, True), (torch.float32, False)])
def test_a_long_row_has_the_same_bits_at_any_address(gpu, dtype, logits):
    classes = 6143  # odd, so that the rows start at every place in 16 bytes, and some end in a further tile
    scores, truth = torch.randn(9, classes).round(decimals=1), torch.randint(classes, (9,))
    truth[:2] = torch.tensor([0, classes - 1])
    if logits:
        scores[2], scores[3, truth[3]], scores[4, truth[4]], scores[5, -1] = -math.inf, -math.inf, -200, math.nan
    scores = (scores if logits else scores.softmax(1)).to(dtype).to(gpu.name)
    truth, request = truth.to(gpu.name), Request(logits, True, True, True)
    strided = launch.scan(scores.T.contiguous().T, truth, None, request)  # these are read one by one
    for first in (0, 1):
        for ours, expected in zip(launch.scan(scores[first:], truth[first:], None, request), strided, strict=True):
            assert torch.equal(ours.cpu(), expected[:, first:].cpu())


@with_triton
def test_rows_that_are_split_by_labels_are_judged_whole(gpu, monkeypatch):
    truth, scores = torch.randint(-1, 2, (20, 700)).float(), torch.rand(20, 700)
    truth[1], truth[2, :600], truth[3, [5, 690]], truth[4, 690], scores[4, 690] = (
        -1,
        -1,
        torch.tensor([7.0, 8]),
        1,
        math.nan,
    )
    whole = launch.count_labels(gpu(truth), gpu(scores), 0.5, -1, False)
    launches, launched = [], launch.launched
    monkeypatch.setattr(launch, "_LEAST_SPAN", 128)
    monkeypatch.setattr(launch, "launched", lambda *call: launches.append(call[1]) or launched(*call))
    split = launch.count_labels(gpu(truth), gpu(scores), 0.5, -1, False)
    assert launches == [10, 10]
    assert all(torch.equal(ours.cpu(), expected.cpu()) for ours, expected in zip(split, whole, strict=True))
    metric = sm.Multilabel(threshold=0.5, ignore=-1, nan_policy="omit")
    assert gpu.update(metric, truth[4:], scores[4:]) == metric.empty().update(truth[4:].numpy(), scores[4:].numpy())


@with_triton
def test_ranks_are_counted_where_the_matrix_has_one_copy(gpu):
    truth, classes = torch.randint(200, (1100,)), 200
    order, terms = torch.stack([truth.flip(0), truth % 3]).int(), torch.ones(1, 1100)
    table = launch.count(gpu(truth), gpu((order, terms)), classes, None, False, True).cpu()
    ranks_at, losses_at, _ = count_slots(classes)
    assert torch.equal(table[PAIRS:ranks_at], torch.bincount(truth * classes + order[0], minlength=classes**2))
    assert torch.equal(table[ranks_at:losses_at], torch.bincount(truth % 3, minlength=classes))
    assert table[losses_at + 3 * 127] == 1100 << 23  # 1.0 has the exponent 127


@with_triton
def test_a_kernel_that_fails_is_off_for_its_dtype_alone(gpu, monkeypatch):
    kernels, tried = launch._kernels(), []
    scan = kernels.scan

    class WithoutBfloat16:
        def __getitem__(self, grid):
            def run(scores, *arguments, **options):
                tried.append(scores.dtype)
                if scores.dtype is torch.bfloat16:
                    raise RuntimeError("Feature '.bf16' requires .target sm_80 or higher")
                scan[grid](scores, *arguments, **options)

            return run

    monkeypatch.setattr(kernels, "scan", WithoutBfloat16())
    truth, scores = gpu(torch.tensor([0, 1])), gpu(torch.eye(2, 3))
    with pytest.warns(RuntimeWarning, match=r"scan for torch\.bfloat16") as warned:
        runs = [launch.scan(scores.to(dtype), truth, None, Request()) for dtype in [torch.bfloat16, torch.float32] * 2]
    assert [records is None for records in runs] == [True, False] * 2 and len(warned) == 1
    assert tried == [torch.bfloat16, torch.float32, torch.float32]
    assert launch.count_labels(scores.bfloat16(), scores.bfloat16(), None, None, False) is not None
    launch._failed.clear()


@with_triton
@pytest.mark.parametrize("classes", [3, 100, 2049])
def test_the_scan_tells_probabilities_from_logits(gpu, classes):
    shares = torch.randn(classes).softmax(0)
    below_zero = shares + (torch.eye(classes)[1] - torch.eye(classes)[2]) * (0.1 + shares[2])
    rows = [shares, shares.log(), shares / 2, below_zero, torch.eye(classes)[1], torch.ones(classes) / classes]
    records = launch.scan(gpu(torch.stack(rows)), gpu(torch.zeros(6).long()), None, Request(logits=True))
    assert records.order[-1].tolist() == [PROBABILITIES, *[NOT_PROBABILITIES] * 3, *[COULD_BE_EITHER] * 2]
