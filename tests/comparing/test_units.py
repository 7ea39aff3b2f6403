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
    """The low 32 bits, and the remainder by a prime, which takes all 64."""
    state = sm.Jackknife(sm.Mean(), 1021).update(1.0, unit=unit)._state()
    return state.extra.item(), state.keys[0]


def shown(hash_):
    return hash_ % 2**32, hash_ % 1021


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
    assert hash_of(unit) == shown(PINNED[unit]) and PINNED[unit] == by_the_format(unit)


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
    assert {hash_of(other) for other in [canonical, *others]} == {shown(by_the_format(canonical))}


def test_text_that_only_looks_like_a_number():
    for text in ("01", "+1", " 1", "1.0", "-0", "1\n", "\N{ARABIC-INDIC DIGIT ONE}"):
        assert hash_of(text) == shown(by_the_format(text))


@pytest.mark.parametrize("buckets", [8, 32, 33, 1024])
def test_rows_go_to_the_bucket_of_their_hash(buckets):
    rng = np.random.default_rng(0)
    ids, values = rng.integers(-300, 300, 700), rng.normal(size=700)
    hashes = np.array([by_the_format(unit) for unit in ids.tolist()], object)
    jackknife = sm.Jackknife(sm.Mean(), buckets).update(values, unit=ids)
    state = jackknife._state()
    assert list(state.keys) == sorted(set(hashes % buckets)) and state.extra.item() == sum(hashes) % 2**32
    for at, number in enumerate(state.keys):
        own = jackknife._spec.template.cell(state.members, at)
        assert sm.Mean()._with_state(own) == sm.Mean().update(values[hashes % buckets == number])


def test_no_hash_of_an_id_is_saved():
    cards = 4111_1111_1111_1111 + np.arange(40)
    for ids in (cards, cards[:1]):
        saved = sm.Jackknife(sm.Mean()).update(np.ones(len(ids)), unit=ids).to_bytes()
        assert not any(by_the_format(card).to_bytes(8, "little") in saved for card in ids.tolist())


@pytest.mark.parametrize("template", [sm.LogLoss(), sm.Collection(sm.Curves(), sm.LogLoss())])
def test_finer_buckets_fold_into_coarser_ones(template):
    rng = np.random.default_rng(0)
    rows = {"y_true": rng.integers(2, size=900), "y_pred": rng.random(900), "unit": np.arange(900)}
    fine, coarse, odd = (sm.Jackknife(template, buckets).update(**rows) for buckets in (1024, 32, 33))
    assert fine + coarse == coarse + fine == coarse + coarse == fine.copy().merge(coarse)
    assert (fine + coarse).update(**rows) == sum([coarse] * 3)
    assert fine.empty().load_state_dict(coarse.state_dict()) == coarse
    assert sm.compare(fine, coarse)["log_loss"] == sm.compare(coarse, coarse)["log_loss"]
    with pytest.raises(sm.MergeError, match="buckets is 1024 here and 33"):
        fine + odd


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
