"""Ids in arrays go through kernels, and must give the bytes that the same ids give in lists."""

import numpy as np
import pytest
from scipy import sparse

import streammetrics as sm

SETTINGS = [
    {},
    {"ignore": 3, "no_relevant": "one", "map_denominator": "min_k"},
    {"ignore": 3, "no_relevant": "skip", "gain": "exponential"},
    {"min_relevance": 2, "no_relevant": "skip"},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("k", [1, (3, 40), (2, 500, None)], ids=str)
@pytest.mark.parametrize("width", [1, 7, 70])
def test_arrays_give_the_bytes_of_lists(settings, k, width):
    rng, template = np.random.default_rng(width), sm.Ranking(k, input="ids", **settings)
    top = rng.integers(width + 6, size=(64, width))
    mask = rng.random((64, width + 6)) < rng.choice([0, 0.1, 1], (64, 1))
    mask[0] = np.arange(width + 6) == 3
    truths = [(ids, ids.tolist()) for ids in (rng.integers(width + 6, size=64), rng.integers(2, 6, (64, 3)))]
    truths.append((sparse.csr_array(mask), [np.flatnonzero(row).tolist() for row in mask]))
    for truth, listed in truths:
        for weights in (None, rng.integers(3, size=64) / 3):
            assert template.empty().update(truth, top, weights) == template.empty().update(
                listed, top.tolist(), weights
            )


@pytest.mark.parametrize("dtypes", [("u1", "i8"), ("i8", "i4"), ("u4", ">i2")])
def test_any_dtypes_and_threads(dtypes):
    rng, template = np.random.default_rng(0), sm.Ranking(10, input="ids")
    truth, top = rng.integers(50, size=100), rng.integers(50, size=(100, 10))
    expected = sum([template.empty().update(truth.tolist(), top.tolist())] * 700)
    sm.set_num_threads(2)
    try:
        assert (
            template.update(np.tile(truth, 700).astype(dtypes[0]), np.tile(top, (700, 1)).astype(dtypes[1])) == expected
        )
    finally:
        sm.set_num_threads(None)


def test_ids_that_agree_in_their_low_bits_do_not_match():
    top = np.ones((64, 2), np.int32)
    assert sm.Ranking(2, input="ids").update(np.full(64, 2**32 + 1), top).hit_rate() == 0
    assert sm.Ranking(2, input="ids", ignore=2**32 + 1).update(np.full(64, 1), top).hit_rate() == 1
