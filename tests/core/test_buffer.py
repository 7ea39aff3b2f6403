"""Small batches really wait, whatever their kind, and nobody can tell."""

import datetime as dt
import gc
import math
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics.compose import keyed
from streammetrics.core import shared_state
from streammetrics.core.metric_spec import MetricSpec

from .subjects import SUBJECTS, changed, draw, empty, take

STEPS = 30
# Their input has no cheap test, or their draws hold NaN, huge numbers or rows that are dropped.
CHECKED_AT_ONCE = {
    *("far labels", "ranking of ids", "mean", "distribution", "window", "omitting", "everything"),
    *("custom", "pairs of keys", "grouped jackknives", "spans", "spans of ids", "masked labels"),
    *(name for name in SUBJECTS if "worst" in name),
}


@pytest.fixture
def calls(monkeypatch):
    """How often a metric was asked to prepare and to tally."""
    counts = {"prepare": 0, "tally": 0}

    def spy(name, method):
        def counted(self, *arguments):
            counts[name] += 1
            return method(self, *arguments)

        monkeypatch.setattr(MetricSpec, name, counted)

    for name in counts:
        spy(name, getattr(MetricSpec, name))
    return counts


def general(template, batches):
    """A call that gives the batch's own values tallies it at once."""
    alone = [template.empty() for _ in batches]
    for one, batch in zip(alone, batches, strict=True):
        one(**batch, keys=[])
    return template.empty().merge(*alone)


def feed(template, batches, calls):
    """Gives the calls that all but the first few batches caused."""
    subject = template.empty()
    for at, batch in enumerate(batches):
        if at == 5:
            calls.update(prepare=0, tally=0)
        subject.update(**batch)
    made = dict(calls)
    assert subject == general(template, batches)
    return made


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", SUBJECTS)
def test_batches_of_every_subject_wait(name, weighted, calls):
    batches = [draw(name, seed, 16 + seed % 3) for seed in range(STEPS)]
    if weighted:
        batches = [batch | {"sample_weight": np.full(len(next(iter(batch.values()))), 0.3)} for batch in batches]
    made = feed(empty(name), batches, calls)
    assert made["tally"] == 0
    assert (made["prepare"] > 0) == (name in CHECKED_AT_ONCE)


@pytest.mark.parametrize("name", sorted(SUBJECTS.keys() - CHECKED_AT_ONCE - {"words", "overlap"}))
def test_single_rows_of_every_subject_wait(name, calls):
    rows = draw(name, 0, STEPS)
    assert feed(empty(name), [take(rows, row) for row in range(STEPS)], calls) == {"prepare": 0, "tally": 0}


def binary():
    return sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves())


KINDS = {
    "events": (binary(), lambda i: {"y_true": i % 2, "y_pred": i / 40}),
    "float labels": (binary(), lambda i: {"y_true": np.float32([i % 2, 1]), "y_pred": np.float16([0.1, i / 40])}),
    "lists": (binary(), lambda i: {"y_true": [True, i % 2 == 0], "y_pred": [0.1, i / 40], "sample_weight": 2}),
    "words": (sm.ConfusionMatrix(), lambda i: {"y_true": f"a{i}\0", "y_pred": "a0"}),
    "scalar keys": (sm.GroupBy(sm.Mean()), lambda i: {"values": np.arange(2.0 + i), "by": (f"k{i % 4}", i % 3)}),
    "text keys": (sm.GroupBy(sm.Mean()), lambda i: {"values": [i, 1], "by": np.array(["a" * (i % 5), "b"])}),
    "datetimes": (
        sm.Window(sm.GroupBy(binary()), "1h", keep="3h"),
        lambda i: {"y_true": 1, "y_pred": 0.3, "by": "DE", "time": dt.datetime(2025, 1, 1, i % 7)},
    ),
    "datetime64": (sm.Window(sm.Mean(), "1d"), lambda i: {"values": [1, 2], "time": np.array([i, 0], "M8[D]")}),
    "a loss beside logits": (
        sm.Collection(sm.TopK(1), sm.Mean(), ignore=-100),
        lambda i: {"y_true": np.array([[0, -100]] * 2), "y_pred": np.ones((2, 2, 3)), "values": np.array(i / 3)},
    ),
    "images": (
        sm.Overlap(3, class_axis=1),
        lambda i: {"y_true": np.full((2, 4, 4), i % 3), "y_pred": np.ones((2, 3, 4, 4))},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_argument_waits(kind, calls):
    template, batch = KINDS[kind]
    assert feed(template, [*map(batch, range(STEPS))], calls) == {"prepare": 0, "tally": 0}


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_tensors_wait(dtype, calls):
    torch = pytest.importorskip("torch")
    logits = torch.randn(STEPS, 8, 5, dtype=getattr(torch, dtype), requires_grad=True)
    batches = [{"y_true": torch.randint(5, (8,)), "y_pred": rows, "values": rows.sum()} for rows in logits]
    template = sm.Collection(sm.LogLoss(), sm.Curves(), sm.Mean(), from_logits=True)
    assert feed(template, batches, calls) == {"prepare": 0, "tally": 0}


ODD = [-1, 0, 1, 2, 5, 0.5, 1.5, -100, 101, 2000, 1e15, 1e300, -1e300, math.inf, -math.inf, math.nan]


def outcome(accumulator, batch):
    try:
        accumulator.update(**batch)
    except sm.InputError as error:
        return error.argument, error.row, error.problem


@pytest.mark.filterwarnings("ignore::streammetrics.InputWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SUBJECTS)
@settings(max_examples=8)
@given(
    random=st.randoms(use_true_random=True), rows=st.sampled_from([0, [0], [0, 1], [0, 1, 2]]), weighted=st.booleans()
)
def test_an_odd_value_is_judged_in_its_own_call(name, random, rows, weighted):
    subject, expected = empty(name), empty(name)
    for seed in range(10):
        batch = changed(take(draw(name, seed, 3) | {"sample_weight": np.ones(3)}, rows), np.array)
        batch["sample_weight"] = batch["sample_weight"] if weighted else None
        column, odd = random.choice([*batch.values()]), random.choice(ODD)
        if seed > 1 and isinstance(column, np.ndarray) and (column.dtype.kind in "fO" or type(odd) is int):
            column.flat[random.randrange(column.size)] = odd
        fresh = expected.copy()  # has no lanes
        assert outcome(subject, batch) == outcome(fresh, batch)
        expected = fresh
    assert subject == expected


def test_a_tuple_of_keys_is_not_taken_for_a_list():
    groups = sm.GroupBy(sm.Mean()).update([1, 2], by=["a", "b"]).update([1, 2], by=["a", "b"])
    with pytest.raises(sm.InputError, match="by= argument"):
        groups.update([1, 2], by=("a", "b"))


def test_a_reset_forgets_what_the_first_batch_fixed():
    subject = sm.TopK(1).update([0], [[1, 2]]).update([0], [[1, 2]]).reset().update([0], [[1, 2, 3]])
    with pytest.raises(sm.InputError, match="number of score columns"):
        subject.update([0], [[1, 2]])
    assert subject.count == 1


def test_the_batch_that_would_pass_a_limit_is_the_one_refused(monkeypatch):
    monkeypatch.setattr(keyed, "MAX_CELLS", 50)
    groups = sm.GroupBy(sm.Mean())
    for key in range(50):
        groups.update(1.0, by=key)
    with pytest.raises(sm.InputError, match="over 50 groups"):
        groups.update(1.0, by=50)
    assert groups.update(1.0, by=3).count == 51


def test_a_time_is_judged_by_the_clock_of_its_call(monkeypatch):
    now, window = time.time(), sm.Window(sm.Mean(), "1h", keep="1d")
    window.update(1.0, time=now).update(1.0, time=now)
    with pytest.raises(sm.InputError, match="ahead of the clock"):
        window.update(1.0, time=now + 2 * 86_400)
    monkeypatch.setattr(time, "time", lambda: now - 9 * 86_400)
    assert window.count == 2


def test_memory_follows_what_waits_and_is_bounded(monkeypatch):
    monkeypatch.setattr(shared_state, "MAX_PENDING_BYTES", 1 << 18)  # a fifteenth of all the batches
    truth, scores = np.zeros(8, int), np.ones((8, 3))
    sm.TopK(1).update(truth, scores).update(truth, scores).compute()
    tracemalloc.start()
    try:
        kept = [sm.TopK(1).update(truth, scores) for _ in range(200)]
        assert tracemalloc.get_traced_memory()[0] < 200 * 30_000
        tracemalloc.clear_traces()
        for _ in range(15_000):
            kept[0].update(truth, scores)
        assert tracemalloc.get_traced_memory()[1] < 4 * shared_state.MAX_PENDING_BYTES
    finally:
        tracemalloc.stop()


def test_batches_of_several_kinds_and_members_wait_side_by_side(calls):
    both, steps = sm.Collection(sm.Regression(), sm.Mean()), range(STEPS)
    for step in steps:
        if step == 3:
            calls.update(prepare=0, tally=0)
        both.update(step, 0, values=step)
        both.update([step, step], [0, 0], 2.0, values=[step, step])
        both[sm.Mean].update(float(step))
    assert calls == {"prepare": 0, "tally": 0}
    assert (both[sm.Regression].count, both[sm.Mean].count, both[sm.Mean].total()) == (90, 120, 6 * sum(steps))


def test_events_of_many_threads_all_count_while_others_read_and_merge():
    subject, one, interval = sm.Mean(), sm.Mean().update(1.0), sys.getswitchinterval()
    jobs = [lambda: subject.update(1.0)] * 3 + [lambda: subject.merge(one), lambda: subject.count]
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda job, times: [job() for _ in range(times)], jobs, [20_000] * 3 + [300] * 2))
    finally:
        sys.setswitchinterval(interval)
    assert subject.count == subject.total() == 60_300


def test_an_update_that_runs_out_of_memory_adds_nothing(monkeypatch):
    subject, added = sm.Mean().update([1.0] * 1000), 1000

    def fail(*_):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(MetricSpec, "tally", fail)
        for _ in range(10_000):
            subject.update([1.0] * 1000)
            added += 1000
    assert subject.count == added > 1000


@pytest.mark.parametrize(("first", "then"), [([0.0, 1.0], [0.5, 0.5]), (1.0, 0.99)])
def test_labels_that_happen_to_sum_to_one_are_not_taken_for_shares(first, then):
    scores = np.full((*np.shape(first), 4), 0.25)
    loss = sm.LogLoss(one_hot=True).update(first, scores)
    with pytest.raises(sm.InputError, match="not a label"):
        loss.update(then, scores)


@pytest.mark.parametrize("kind", ["events", "words", "datetimes"])
def test_a_stream_of_events_takes_one_more_tally_than_its_first(kind, calls):
    template, event = KINDS[kind]
    subject, once = template.empty(), template.empty()
    for step in range(STEPS):
        subject.update(**event(step))
    leaves = len(template._spec.leaves)
    assert calls == {"prepare": leaves, "tally": leaves}
    assert subject.count + getattr(subject, "expired", 0) == STEPS and calls["prepare"] == 2 * leaves
    assert once.update(**event(0)) == general(template, [event(0)])


def test_a_fault_in_a_tally_is_raised_by_the_first_event():
    class Faulty(sm.Mean):
        def _tally(self, rows):
            return rows["misspelt"]

    for _ in range(2):
        with pytest.raises(KeyError, match="misspelt"):
            Faulty().update(1.0)


def test_events_can_be_read_while_python_shuts_down():
    code = """if True:
        import streammetrics as sm
        class Logger:
            def __del__(self):
                print(self.mean.compute())
        logger = Logger()
        logger.mean = sm.Mean().update(1.0).update(2.0)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'mean': 1.5}\n"


def test_a_first_event_that_waits_fixes_the_form_like_any_other():
    sm.ConfusionMatrix().update(1, 1)
    for other in (lambda words: words.update(1, 1), lambda words: words.update([1, 2], [1, 2])):
        words = sm.ConfusionMatrix().update("a", "b")
        with pytest.raises(sm.InputError, match="type of labels"):
            other(words)
        assert words.labels == ["a", "b"] and words.count == 1
    with pytest.raises(sm.MergeError, match="type of labels"):
        sm.ConfusionMatrix().update("a", "b").merge(sm.ConfusionMatrix().update(1, 1))
    numbers = sm.ConfusionMatrix().update([1, 2], [1, 2])
    with pytest.raises(sm.InputError, match="type of labels"):
        numbers.update("a", "b")
    assert numbers.count == 2


@pytest.mark.parametrize(
    "template",
    [sm.Ranking(1), sm.Overlap(2), sm.LogLoss(one_hot=True), sm.Collection(sm.QueryAUC(), sm.Ranking(1))],
    ids=lambda template: type(template).__name__,
)
def test_events_are_not_joined_where_a_vector_is_one_row(template, calls):
    events = [{"y_true": step % 2, "y_pred": step // 2 % 2} for step in range(STEPS)]
    assert feed(template, events, calls)["tally"] == 0


def test_an_accumulator_is_freed_without_the_garbage_collector():
    def use():
        window = sm.Window(sm.GroupBy(binary()), "1h")
        window.update(1, 0.5, by="a", time=0).update([1, 0], [0.5, 0.1], by="a", time=0).compute()

    use()
    gc.collect()
    gc.disable()
    try:
        use()
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_pandas_batches_wait_and_are_still_read_by_name():
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.dirichlet(np.ones(3), 64), columns=["c", "a", "b"])
    frame = pd.DataFrame({"y": rng.choice(["a", "b", "c"], 64), "w": rng.random(64), "g": rng.choice(["x", "y"], 64)})
    waiting = sm.GroupBy(sm.Collection(sm.LogLoss(["a", "b", "c"]), sm.ConfusionMatrix(["a", "b", "c"])))
    whole = waiting.empty().update(frame.y.tolist(), scores[["a", "b", "c"]].to_numpy(), frame.w, by=frame.g.tolist())
    for at in range(0, 64, 8):
        part, order = frame.iloc[at : at + 8], ["c", "a", "b"] if at != 40 else ["b", "c", "a"]
        waiting.update(part.y, scores.iloc[at : at + 8][order], part.w, by=part.g)
    assert any(buffer.takes_calls for buffer in waiting._place[0].held.buffers.values())
    with pytest.raises(sm.InputError, match="in another order"):
        waiting.update(part.y, scores.iloc[-8:], part.w[::-1], by=part.g)
    assert waiting.to_bytes() == whole.to_bytes()
