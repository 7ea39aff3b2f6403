"""The quick kernels for exact sums, against Python's fractions and against the NumPy that stands in for them."""

from fractions import Fraction

import numpy as np
import pytest

from streammetrics import kernels
from streammetrics.state import moments
from streammetrics.state.table import Table

DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "whole": lambda rng, n: rng.integers(-5, 5, n).astype(float),
    "full of ones": lambda rng, n: np.full(n, -np.nextafter(2.0, 0)),
    "wide": lambda rng, n: rng.normal(size=n) * 2.0 ** rng.integers(-95, 95, n),
    "at the limits": lambda rng, n: rng.choice([2.0**-249, 2.0**249, 2.0**-99, 2.0**99], n) * (1 + rng.random(n)),
    "a few beyond": lambda rng, n: rng.choice([1, 5e-324, 1e-200, 1e300], n, p=[0.997, 0.001, 0.001, 0.001]),
}


@pytest.mark.parametrize("weighing", [None, *DRAWS])
@pytest.mark.parametrize("kind", DRAWS)
def test_slices_give_the_digits_of_single_rows(kind, weighing, monkeypatch):
    rng, size = np.random.default_rng(0), moments._MANY + 77
    terms = np.stack([DRAWS[kind](rng, size) for _ in range(2)], 1)
    terms[::7, 1], terms[700, 1], terms[3] = np.nan, np.inf, -0.0
    weights = weighing and np.abs(DRAWS[weighing](rng, size)) + 5e-324 * (weighing == "whole")
    calls, sliced = [], kernels.slices.add_moments
    monkeypatch.setattr(kernels.slices, "add_moments", lambda *own: calls.append(sliced(*own)))
    quick = moments.moments_of(terms, weights)
    monkeypatch.setattr(moments, "_MANY", size + 1)
    plain = moments.moments_of(terms, weights)
    assert len(calls) == 2
    assert (quick.low, quick.digits.tolist()) == (plain.low, plain.digits.tolist())
    pairs = zip(terms[:, 0], np.ones(size) if weights is None else weights, strict=True)
    assert moments.Moments.at(quick).wxx == sum(Fraction(w) * Fraction(x) ** 2 for x, w in pairs)


def sums_of(table):
    return {key: (row * table.unit).tolist() for key, row in zip(table.keys.tolist(), table.integers(), strict=True)}


@pytest.mark.parametrize("seed", range(40))
def test_tables_add_and_carry_alike_with_and_without_numba(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    edges = [0, 0, 0, 1, -1, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**59, -(2**59)]
    shapes = [(rng.integers(6), 2, rng.integers(1, 4)) for _ in range(2)]
    raw = [(rng.integers(5, size=shape[0]), rng.choice(edges, shape), int(rng.integers(-2, 2))) for shape in shapes]
    raw.append((raw[0][0], -raw[0][1], raw[0][2]))  # the first's opposite

    def tables(with_numba):
        monkeypatch.setattr(kernels, "are_loaded", lambda: with_numba)
        first, second, opposite = (Table.of(*own) for own in raw)
        return [first, second, both := Table.add([first, second]), Table.add([both, opposite])]

    quick, plain = tables(True), tables(False)
    for one, other in zip(quick, plain, strict=True):
        assert (one.low, one.digits.shape, sums_of(one)) == (other.low, other.digits.shape, sums_of(other))
        assert np.array_equal(one.digits, other.digits)
    assert sums_of(quick[3]) == sums_of(quick[1])


@pytest.mark.parametrize("weight", [np.float32(0.3), -0.3, 2])
def test_odd_weights_give_the_same_sums_in_any_batches(weight):
    terms, weights = np.arange(4096) / 7, np.full(4096, weight)
    quarters = [*map(moments.moments_of, np.split(terms, 4), np.split(weights, 4))]
    assert sums_of(moments.moments_of(terms, weights)) == sums_of(Table.add(quarters))


def test_subnormal_terms_count_where_the_cpu_flushes_them():
    torch, terms = pytest.importorskip("torch"), np.full(4096, 1e-310)
    expected = 4096 * Fraction(1e-310)
    torch.set_flush_denormal(True)
    try:
        table = moments.moments_of(terms, None)
    finally:
        torch.set_flush_denormal(False)
    assert moments.Moments.at(table).wx == expected
