"""Ids in arrays go through kernels, and must give the bytes that the same ids give in lists."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse

import streammetrics as sm
from streammetrics import kernels
from streammetrics.inputs.id_arrays import counted

pytestmark = pytest.mark.filterwarnings("ignore::streammetrics.InputWarning")

SETTINGS = [
    {},
    {"ignore": 3, "no_relevant": "one", "map_denominator": "min_k"},
    {"ignore": 3, "no_relevant": "skip", "gain": "exponential"},
    {"min_relevance": 2, "no_relevant": "skip"},
]


@pytest.fixture
def scored(monkeypatch):
    """The number of patterns in each call that scores some."""
    sizes, score = [], kernels.ranking.score_patterns
    monkeypatch.setattr(kernels.ranking, "score_patterns", lambda *given: sizes.append(len(given[0])) or score(*given))
    return sizes


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("k", [1, (3, 40), 41, (2, 500, None)], ids=str)
@pytest.mark.parametrize("width", [1, 7, 40, 41, 70])
def test_patterns_give_the_bytes_of_lists(settings, k, width, scored):
    rng, template = np.random.default_rng(width), sm.Ranking(k, input="ids", **settings)
    top = rng.integers(width + 6, size=(64, width))
    mask = rng.random((64, width + 6)) < rng.choice([0, 0.1, 1], (64, 1))
    mask[0] = np.arange(width + 6) == 3
    truths = [(ids, ids.tolist()) for ids in (rng.integers(width + 6, size=64), rng.integers(2, 6, (64, 3)))]
    truths.append((sparse.csr_array(mask), [np.flatnonzero(row).tolist() for row in mask]))
    for truth, listed in truths:
        for weights in (None, rng.integers(3, size=64) / 3):
            scored.clear()
            assert template.empty().update(truth, top, weights) == template.empty().update(
                listed, top.tolist(), weights
            )
            assert bool(scored) == (width <= 40 or (k in (1, (3, 40)) and "ignore" not in settings))


@pytest.mark.parametrize("dtypes", [("u1", "i8"), ("i8", "i4"), ("u4", ">i2")])
def test_each_pattern_is_scored_once_whatever_the_dtypes_and_threads(dtypes, scored):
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
    assert len(scored) == 1
    assert scored[0] <= 11


def test_ids_that_agree_in_their_low_bits_do_not_match():
    top = np.ones((64, 2), np.int32)
    assert sm.Ranking(2, input="ids").update(np.full(64, 2**32 + 1), top).hit_rate() == 0
    assert sm.Ranking(2, input="ids", ignore=2**32 + 1).update(np.full(64, 1), top).hit_rate() == 1


def test_a_query_with_more_true_ids_than_a_pattern_can_count(scored):
    mask = sparse.lil_array((64, 2**17))
    mask[0] = 1
    assert sm.Ranking(1, input="ids", no_relevant="skip").update(mask.tocsr(), np.ones((64, 1), int)).recall() == 2**-17
    assert not scored


@pytest.mark.parametrize("distinct", [1, 1024, 1025])
def test_patterns_are_sorted_only_when_there_are_too_many_to_hash(distinct, monkeypatch):
    patterns = np.random.default_rng(0).integers(distinct, size=20_000) << 37
    expected, sorts, unique = Counter(patterns.tolist()), [], np.unique
    monkeypatch.setattr(np, "unique", lambda *given, **more: sorts.append(1) or unique(*given, **more))
    assert sorted(zip(*counted(patterns), strict=True)) == sorted(expected.items())
    assert bool(sorts) == (distinct > 1024)
