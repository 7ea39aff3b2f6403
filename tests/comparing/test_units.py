"""The hash of a unit is part of the byte format. The numbers here must never change."""

import datetime as dt
import hashlib
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streammetrics as sm


def hash_of(unit):
    (bucket,) = sm.Jackknife(sm.Mean()).update(1.0, unit=unit)._state().in_use.values()
    return bucket.least


def by_the_format(unit):
    """As docs/format.md has it."""
    if isinstance(unit, str):
        unit = int.from_bytes(hashlib.blake2b(unit.encode(), digest_size=8).digest(), "little")
    z = (unit + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


PINNED = {
    0: 0xE220A8397B1DCDAF,
    1: 0x910A2DEC89025CC1,
    -1: 0xE4D971771B652C20,
    1234567: 0x599ED017FB08FC85,
    9223372036854775807: 0x2A67D7552E039EA7,
    "": 0x49DF6BF9D4874F40,
    "user-17": 0x1D604DF83BFB81D1,
    "café": 0xACBA5193142841F5,
}


@pytest.mark.parametrize("unit", PINNED)
def test_the_hash_is_fixed(unit):
    assert hash_of(unit) == PINNED[unit] == by_the_format(unit)


@pytest.mark.parametrize(
    ("canonical", "others"),
    [
        (1, [1.0, True, "1", b"1", np.uint8(1), np.float16(1), np.array([1], object)]),
        (0, [-0.0, "0"]),
        (-7, [-7.0, "-7", np.int8(-7)]),
        (2**60, [2.0**60, str(2**60), np.array([2.0**60], object)]),
        (2**63, [2.0**63, str(2**63), np.uint64(2**63)]),
        (str(2**70), [2**70, 2.0**70]),
        ("0.5", [0.5, np.float32(0.5)]),
        ("2026-03-01", [dt.date(2026, 3, 1), np.datetime64("2026-03-01"), pd.Timestamp("2026-03-01")]),
        (
            "2026-03-01T09:30:00",
            [dt.datetime(2026, 3, 1, 9, 30, tzinfo=dt.UTC), np.datetime64("2026-03-01T09:30", "ns")],
        ),
        ("00000000-0000-0000-0000-000000000005", [uuid.UUID(int=5)]),
    ],
)
def test_one_id_in_many_forms(canonical, others):
    assert {hash_of(other) for other in [canonical, *others]} == {by_the_format(canonical)}


def test_text_that_only_looks_like_a_number():
    for text in ("01", "+1", " 1", "1.0", "-0", "1\n", "\N{ARABIC-INDIC DIGIT ONE}"):
        assert hash_of(text) == by_the_format(text)


@pytest.mark.parametrize("buckets", [8, 32, 33, 1024])
def test_rows_go_to_the_bucket_of_their_hash(buckets):
    rng = np.random.default_rng(0)
    ids, values = rng.integers(-300, 300, 700), rng.normal(size=700)
    hashes = np.array([by_the_format(unit) for unit in ids.tolist()], object)
    state = sm.Jackknife(sm.Mean(), buckets).update(values, unit=ids)._state()
    assert list(state.in_use) == sorted(set(hashes % buckets))
    for number, (own, *summary) in state.in_use.items():
        mine = hashes % buckets == number
        assert sm.Mean()._of(own) == sm.Mean().update(values[mine])
        assert summary == [sum(hashes[mine]) % 2**64, min(hashes[mine]), max(hashes[mine])]


def test_any_column_and_any_batching_give_the_same_state():
    ids, values, empty = np.arange(60) // 2, np.arange(60.0), sm.Jackknife(sm.Mean())
    expected, texts = empty.copy().update(values, unit=ids), [*map(str, ids)]
    columns = ids.astype("f4"), ids.astype(">i2"), tuple(ids.tolist()), texts, tuple(texts), ids[:, None]
    for column in (*columns, pd.Series(texts, dtype="category"), pl.Series(texts), pa.array(ids)):
        assert empty.copy().update(values, unit=column) == expected
    for form in (int, str, float, lambda unit: (unit, unit), lambda unit: [str(unit)] * 2):
        pairs = empty.copy()
        for unit in range(30):
            pairs.update(values[2 * unit : 2 * unit + 2], unit=form(unit))
        assert pairs == expected


def test_square_batches_with_a_tuple_of_ids():
    values, batches = np.arange(40.0).reshape(10, 2, 2), sm.Jackknife(sm.Mean())
    for at, batch in enumerate(values):
        batches.update(batch, unit=(2 * at, 2 * at + 1))
    assert batches == batches.empty().update(values.ravel(), unit=np.arange(40) // 2)


def test_an_id_for_each_sequence_covers_its_tokens():
    tokens, empty = np.array([[1, 0, -100], [1, 1, 0]]), sm.Jackknife(sm.ConfusionMatrix(ignore=-100, one_hot=False))
    flat = empty.copy().update([1, 0, 1, 1, 0], [1] * 5, unit=list("aabbb"))
    assert empty.copy().update(tokens, np.ones((2, 3), int), unit=["a", "b"]) == flat


@pytest.mark.parametrize("ids", [[1, None], [1, np.nan], ["1", None], pa.array([1, None])])
def test_a_missing_id(ids):
    with pytest.raises(sm.InputError, match="unit row 1 has NaN or a missing value"):
        sm.Jackknife(sm.Mean()).update([1, 2], unit=ids)
    omitting = sm.Jackknife(sm.Mean(nan_policy="omit")).update([1, 2], unit=ids)
    assert (omitting.compute(), omitting.omitted, omitting.total().omitted) == ({"mean": 1}, 1, 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs unit="),
        ({"unit": [1, object()]}, "unit row 1 .* not an id"),
        ({"unit": ([1, 2], [3, 4])}, "tuple of columns"),
        ({"unit": [1, 2, 3]}, "one value for each"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(sm.InputError, match=message):
        sm.Jackknife(sm.Mean()).update([1, 2], **given)
