"""update(..., non_blocking=True)."""

import pickle
import threading
import time

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.core import shared_state
from streammetrics.gpu import device

torch = pytest.importorskip("torch")


def classifier():
    return sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(2), from_logits=True)


def batch(rows=6, classes=4):
    return torch.randint(classes, (rows,)), torch.randn(rows, classes)


def bad_batch():
    return torch.tensor([0, 1, 2, 3, 9, 0]), torch.randn(6, 4)


CALLS = {
    "class scores": (classifier, lambda: (batch(), {})),
    "sizes that vary": (classifier, lambda: (batch(int(torch.randint(3, ()))), {})),
    "tokens": (classifier, lambda: ((torch.randint(4, (2, 3)), torch.randn(2, 3, 4).bfloat16()), {})),
    "one sentence": (lambda: sm.Spans(["O", "B-X", "I-X", "B-Y"]), lambda: (batch(), {})),
    "images": (
        lambda: sm.Overlap(4, class_axis=1),
        lambda: ((torch.randint(4, (2, 3, 3)), torch.randn(2, 4, 3, 3)), {}),
    ),
    "units": (lambda: sm.Jackknife(classifier()), lambda: (batch(), {"unit": torch.randint(99, (6,))})),
    "classes first": (lambda: sm.TopK(2, class_axis=0), lambda: ((torch.randint(4, (4,)), torch.randn(4, 4)), {})),
    "weights and keys": (lambda: sm.GroupBy(classifier()), lambda: ((*batch(), torch.rand(6)), {"by": batch()[0]})),
    "host weights and keys": (
        lambda: sm.GroupBy(classifier()),
        lambda: ((*batch(), torch.rand(6).numpy()), {"by": {"name": list("abcabc"), "number": batch()[0]}}),
    ),
    "times": (lambda: sm.Window(classifier(), "1h"), lambda: (batch(), {"time": 1e9 + 1e4 * float(torch.rand(()))})),
    "binary scores": (lambda: sm.Collection(sm.Curves(), sm.LogLoss()), lambda: ((batch(6, 2)[0], torch.rand(6)), {})),
    "a loss": (sm.Mean, lambda: ((torch.rand((), requires_grad=True) * 2, 6), {})),
    "a loss among others": (
        lambda: sm.Collection(sm.TopK(2), sm.Mean()),
        lambda: (batch(), {"values": torch.rand(())}),
    ),
}


def overwrite(value):
    if isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            overwrite(part)
    elif isinstance(value, torch.Tensor):
        value.detach().zero_()
    elif isinstance(value, np.ndarray | list):
        value[:] = [value[0]] * len(value)


@pytest.mark.parametrize("case", CALLS)
def test_it_gives_the_same_bytes_with_no_wait_though_the_caller_reuses_its_memory(quick_gpu, case):
    make, draw = CALLS[case]
    late, plain = make(), make()
    for _ in range(8):
        arguments, keywords = quick_gpu(draw())
        plain.update(*arguments, **keywords)
        quick_gpu.transfers.clear()
        with quick_gpu.no_wait():
            late.update(*arguments, **keywords, non_blocking=True)
        assert not quick_gpu.transfers
        overwrite((arguments, keywords))
    assert late == plain
    assert late.count


@pytest.mark.parametrize(
    "read",
    [
        lambda metrics: metrics.compute(),
        lambda metrics: metrics.count,
        lambda metrics: metrics[sm.TopK].accuracy(),
        lambda metrics: metrics.copy(),
        lambda metrics: metrics.merge(classifier()),
        lambda metrics: classifier().merge(metrics),
        lambda metrics: metrics.update(*batch()),
        pickle.dumps,
    ],
)
def test_a_bad_batch_is_dropped_whole_and_raised_once(quick_gpu, read):
    metrics, expected = classifier(), classifier()
    for step in range(1, 6):
        given = quick_gpu(bad_batch() if step == 3 else batch())
        metrics.update(*given, non_blocking=True)
        if step != 3:
            expected.update(*given)
    with pytest.raises(sm.InputError, match=r"Non-blocking update 3 was refused.*y_true row 4 is 9"):
        read(metrics)
    assert metrics == expected


def test_a_later_update_raises_before_it_takes_its_batch_and_little_ever_waits(quick_gpu):
    metrics, taken, errors = classifier().update(*quick_gpu(bad_batch()), non_blocking=True), 0, []
    for _ in range(150):
        given = quick_gpu(batch())  # on a GPU this copy waits, so all before it has arrived
        try:
            with quick_gpu.no_wait():
                metrics.update(*given, non_blocking=True)
            taken += 6
        except sm.InputError as error:
            errors.append(str(error))
        assert len(metrics._place[0].held.sent) <= 64
    assert [error[:22] for error in errors] == ["Non-blocking update 1 "]
    assert metrics.count == taken == 149 * 6


def test_a_device_that_is_behind_is_not_waited_for_until_memory_is_at_stake(quick_gpu, monkeypatch):
    monkeypatch.setattr(device.Transfer, "has_arrived", lambda parcel: False)
    metrics, given = classifier(), quick_gpu(batch())
    for _ in range(100):
        metrics.update(*given, non_blocking=True)
    assert not quick_gpu.transfers
    monkeypatch.setattr(shared_state, "_MOST_BYTES_UNDER_WAY", 1000)
    metrics.update(*given, non_blocking=True)
    assert len(quick_gpu.transfers) == 100 - 1000 // quick_gpu.transfers[0]
    assert metrics.count == 606


def test_of_two_forms_the_earlier_stands(quick_gpu):
    metrics = classifier()
    for classes in (4, 5, 4):
        metrics.update(*quick_gpu(batch(6, classes)), non_blocking=True)
    with pytest.raises(sm.InputError, match=r"update 2 was refused.*score columns is 4 here and 5 there"):
        metrics.compute()
    assert metrics.count == 12
    metrics.reset().update(*quick_gpu(batch(6, 5)), non_blocking=True)
    with pytest.raises(sm.InputError, match=r"cannot be added.*score columns is 5 here and 4 there"):
        metrics.update(*batch())


def test_limits_and_the_clock_still_refuse(quick_gpu, monkeypatch):
    monkeypatch.setattr("streammetrics.compose.keyed.MAX_CELLS", 3)
    groups = sm.GroupBy(sm.Mean())
    for keys in ([1, 2], [3, 4], [2, 3]):
        groups.update(quick_gpu(torch.ones(2)), by=keys, non_blocking=True)
    with pytest.raises(sm.InputError, match=r"update 2 was refused.*over 3"):
        groups.compute()
    assert sorted(groups) == [1, 2, 3]
    window = sm.Window(sm.Mean(), "1h", keep="2h")
    window.update(quick_gpu(torch.ones(2)), time=time.time() + 10**6, non_blocking=True)
    with pytest.raises(sm.InputError, match=r"update 1 was refused.*ahead of the clock"):
        window.compute()


def test_reset_and_load_forget_what_is_under_way_with_no_wait(quick_gpu):
    saved = classifier().update(*batch())
    metrics = classifier().update(*quick_gpu(bad_batch()), non_blocking=True)
    assert metrics.reset().count == 0
    metrics.update(*quick_gpu(batch()), non_blocking=True)
    assert metrics.load_state_dict(saved.state_dict()) == saved
    assert not quick_gpu.transfers


def test_a_member_takes_it_and_a_reset_of_another_keeps_the_rest(quick_gpu):
    metrics = classifier().update(*quick_gpu(batch()), non_blocking=True)
    metrics[sm.TopK].update(*quick_gpu(batch()), non_blocking=True)
    metrics[sm.LogLoss].reset()
    assert [metrics[kind].count for kind in (sm.ConfusionMatrix, sm.LogLoss, sm.TopK)] == [6, 0, 12]


def test_with_host_input_the_flag_changes_nothing():
    with pytest.raises(sm.InputError, match=r"^y_true row 4 is 9"):
        classifier().update(*bad_batch(), non_blocking=True)


def test_threads_on_streams_of_their_own_share_an_accumulator(quick_gpu):
    metrics, given = classifier(), quick_gpu(batch(500, 40))
    expected = sum([classifier().update(*given)] * 120)

    def work():
        with torch.cuda.stream(torch.cuda.Stream() if quick_gpu.name == "cuda" else None):
            truth, scores = (quick_gpu.adopt(torch.empty_like(tensor)) for tensor in given)
            for _ in range(40):
                metrics.update(truth.copy_(given[0]), scores.copy_(given[1]), non_blocking=True)
                scores.fill_(float("nan"))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert metrics == expected


def test_counted_batches_are_added_together_and_a_bad_one_is_told_apart(quick_gpu):
    metrics, expected = classifier(), classifier()
    for step in range(1, 5):
        truth, logits = quick_gpu(batch(1 << 15))
        if step == 3:
            truth[30_000] = 4
        else:
            expected.update(truth, logits)
        metrics.update(truth, logits, non_blocking=True)
    with pytest.raises(sm.InputError, match=r"update 3 was refused.*y_true row 30000 is 4"):
        metrics.compute()
    assert metrics == expected
    assert max(quick_gpu.transfers) < 8 * 800
