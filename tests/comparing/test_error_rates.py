"""Small seeded versions of the simulations in bench/."""

import numpy as np
import pytest

from bench import comparing, slices

NO_FAULT = [name for name, case in slices.CASES.items() if case.is_sound and not case.planted]


@pytest.mark.parametrize("name", NO_FAULT)
def test_noise_seldom_gives_a_slice(name):
    assert slices.outcomes(slices.CASES[name], 12, rows=3000, dimensions="abc")[1] <= 2 / 12


@pytest.mark.parametrize("name", [name for name, case in slices.CASES.items() if case.planted])
def test_a_planted_slice_is_found(name):
    assert slices.outcomes(slices.CASES[name], 3, rows=40_000, dimensions="abc")[0] >= 2 / 3


def test_clustered_rows_need_a_jackknife():
    case = slices.CASES["clustered accuracy, no Jackknife, no fault"]
    assert slices.outcomes(case, 10, rows=3000, dimensions="abc")[1] > 0.3


@pytest.mark.parametrize("paired", [True, False])
def test_equal_models_are_seldom_ranked_apart(paired):
    assert comparing.wrong_ranks([0.8] * 5, paired, 50) <= 0.12


def test_with_many_buckets_the_spelling_of_ids_hardly_matters():
    assert np.ptp(comparing.spellings(1024, 30)) < 0.03 < np.ptp(comparing.spellings(32, 30))
