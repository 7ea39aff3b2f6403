"""The laws, for everything in `SUBJECTS`."""

import copy
import math
import os
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics import threads

from .subjects import SUBJECTS, changed, draw, empty, filled, take

pytestmark = pytest.mark.parametrize("name", SUBJECTS)
seeds, sizes, few = st.integers(0, 2**32), st.integers(1, 60), settings(max_examples=6)

LAYOUTS = [
    np.asfortranarray,
    lambda column: column.repeat(2, 0)[::2],
    lambda column: column[::-1].copy()[::-1],
    lambda column: column.astype(column.dtype.newbyteorder()),
    np.ascontiguousarray,
]


@settings(max_examples=12)
@given(seed=seeds, n=sizes, weighted=st.booleans(), shards=st.integers(1, 4), random=st.randoms())
def test_same_bits_for_any_order_batches_layout_and_merge_tree(name, seed, n, weighted, shards, random):
    rows, order, parts = draw(name, seed, n, weighted), list(range(n)), [empty(name) for _ in range(shards)]
    random.shuffle(order)
    for batch in np.split(np.array(order), sorted(random.randint(0, n) for _ in range(6))):
        random.choice(parts).update(**changed(take(rows, batch), random.choice(LAYOUTS)))
    while len(parts) > 1:
        random.shuffle(parts)
        parts.append(random.choice([sum, lambda two: two[0].merge(two[1])])([parts.pop(), parts.pop()]))
    whole = empty(name).update(**rows)
    assert parts[0].to_bytes() == whole.to_bytes()
    np.testing.assert_equal(parts[0].compute(), whole.compute())


@pytest.mark.parametrize("weighted", [False, True])
def test_same_bits_row_by_row_and_inside_a_collection(name, weighted):
    rows, single, wrapped = draw(name, 0, 40, weighted), empty(name), sm.Collection({"inner": empty(name)})
    for row in range(40):
        single.update(**take(rows, row))
    assert single == wrapped.update(**rows)["inner"] == empty(name).update(**rows)


def split_whatever_the_size(patch):
    """Work is split only where that pays, which for many subjects would take millions of rows. Lists the splits."""
    in_parts, splits = threads.in_parts, []

    def eagerly(work, length, least, *others, **keywords):
        parts = in_parts(work, length, 1, *others, **keywords)
        splits.append(len(parts))
        return parts

    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("streammetrics") and vars(module).get("in_parts") is in_parts:
            patch.setattr(module, "in_parts", eagerly)
    return splits


@pytest.mark.parametrize("weighted", [False, True])
def test_same_bits_for_large_batches_on_any_number_of_threads(name, weighted, monkeypatch):
    n = {"ranking of ids": 8000, "long rows": 8000}.get(name, 70_000)
    rows, pieces = draw(name, 1, n, weighted), empty(name)
    try:
        sm.set_num_threads(3)
        with monkeypatch.context() as patch:
            splits = split_whatever_the_size(patch)
            threaded = empty(name).update(**rows)
        sm.set_num_threads(1)
        for batch in np.split(np.arange(n), [5, 900, 2000, n // 3, 2 * n // 3]):
            pieces.update(**take(rows, batch))
    finally:
        sm.set_num_threads(None)
    assert threaded == pieces and max(splits) >= 3


@few
@given(seed=seeds, n=sizes)
def test_all_or_nothing(name, seed, n):
    subject, rows = filled(name), draw(name, seed, n + 30)
    weights = np.r_[np.ones(n), -np.ones(30)]
    with pytest.raises(sm.InputError, match="sample_weight"):
        subject.update(**rows, sample_weight=weights)
    for argument in rows:
        spoiled = np.array([[{}] * (n + 30)] * 2).T
        with pytest.raises(sm.InputError, match=rf"\b{argument}\b"):
            subject.update(**rows | {argument: spoiled})
    with pytest.raises(sm.MergeError):
        subject.merge(filled(name, seed), sm.TopK(77))
    with pytest.raises(sm.FormatError):
        subject.load_state_dict({key: data[:-n] for key, data in subject.state_dict().items()})
    with pytest.raises(sm.MergeError):
        subject.load_state_dict(sm.TopK(77).state_dict())
    assert subject == filled(name)


@few
@given(seed=seeds)
def test_no_guessing_from_batches_whose_values_are_all_alike(name, seed):
    rows, alike = draw(name, seed, 4), empty(name)
    for row in range(4):
        alike.update(**take(rows, [row] * (row + 3)))  # some are square, and each has one class
    assert alike == empty(name).update(**take(rows, np.repeat(range(4), range(3, 7))))


@few
@given(seed=seeds, n=sizes, weighted=st.booleans())
def test_no_aliasing(name, seed, n, weighted):
    subject, expected = empty(name), sum(filled(name, seed, n, weighted) for _ in range(4))
    for _ in range(3):
        rows = draw(name, seed, n, weighted)
        subject.update(**rows)
        np.testing.assert_equal(rows, draw(name, seed, n, weighted))
        changed(rows, lambda column: column.fill(0))
    other = filled(name, seed, n, weighted)
    subject += other
    assert other == filled(name, seed, n, weighted)
    copies = subject.copy(), copy.copy(subject), copy.deepcopy(subject), sum([subject]), subject + empty(name)
    for relative in (other, subject.empty(), sm.Collection(subject), *copies):
        relative.update(**draw(name, 1, 9)).reset()
    subject.compute(), repr(subject)
    assert subject == expected


def test_empty_is_normal(name):
    rows, blank = draw(name, 0, 40), empty(name)
    blank.update(**take(rows, slice(0))).update(**changed(rows, lambda _: []))
    blank.update(**changed(rows, lambda _: []), sample_weight=[]).update(**rows, sample_weight=0)
    assert blank == empty(name) == filled(name).reset() == filled(name).empty() == blank + blank
    assert (blank.count, blank.omitted) == (0, 0)
    assert blank.compute() and all(map(math.isnan, blank.compute().values()))
    assert list(blank.compute()) == list(filled(name).compute())[: len(blank.compute())]
    assert blank + filled(name) == filled(name) + blank == filled(name) != blank
    assert filled(name).update(**changed(rows, lambda _: [])) == filled(name)


def test_bounded(name):
    # New rows, since a state that kept each distinct row would not grow on repeats.
    subject, batches = filled(name, n=2500), [draw(name, seed, 2000) for seed in range(1, 13)]
    size, shard = len(subject.to_bytes()), subject.copy()
    tracemalloc.start()
    try:
        for rows in batches:
            subject.update(**rows).merge(shard)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 8 * 12 * 2000  # what one number for each row would take
    for _ in range(10):
        subject += subject
    assert subject.count > 1000 * shard.count
    assert len(subject.to_bytes()) < 2 * size


def test_mismatches_are_refused_even_when_empty(name):
    for other in SUBJECTS:
        if empty(other).to_bytes() != empty(name).to_bytes():
            with pytest.raises(sm.MergeError, match=r"is .+ here and .+ there"):
                empty(name).merge(empty(other))


def test_threads_may_share(name):
    rows, shared, a, b = draw(name, 0, 40), empty(name), filled(name), filled(name)

    def work(thread):
        for batch in range(thread * 10, thread * 10 + 10, 2):
            shared.update(**take(rows, batch)).update(**take(rows, [batch + 1])).copy()
            (a.merge(b) if thread % 2 else b.merge(a))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4), timeout=120))
    finally:
        sys.setswitchinterval(interval)
    assert shared == filled(name)
    assert a.count % shared.count == 0 == b.count % shared.count


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_updates_goes_on(name):
    rows, shared, stop = draw(name, 0, 40), filled(name), threading.Event()
    each = shared.count
    assert shared == filled(name)  # this compiles the kernels, which the child's alarm leaves no time for

    def feed():
        while not stop.is_set():
            shared.update(**rows)

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        if (child := os.fork()) == 0:
            whole = False
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(30)
                whole = shared.update(**rows) == sum([filled(name)] * (shared.count // each))
            finally:
                os._exit(0 if whole else 1)
    finally:
        stop.set()
        feeder.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("off", ["first_record", "tally_large", "RowsBuffer.record"])
def test_same_bits_with_a_fast_path_off(name, off, monkeypatch):
    rows, streamed = draw(name, 2, 48, False), empty(name)
    whole = empty(name).update(**rows)
    monkeypatch.setattr(f"streammetrics.core.updating.{off}", lambda *_: None)
    for batch in np.split(np.arange(48), 6):
        streamed.update(**take(rows, batch))
    assert streamed == whole
