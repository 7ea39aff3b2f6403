"""An extension type's storage is never taken for its value."""

import json
import subprocess
import sys
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streammetrics as sm

VALUES = [1.0, 2.0, 6.0]
KEYS = {
    "months": pd.Series(pd.PeriodIndex(["2024-01", None, "2024-02"], freq="M")),
    "weeks": pd.Series(pd.period_range("2024-01-01", periods=3, freq="W")),
    "intervals": pd.Series(pd.interval_range(0, 3, closed="left")),
    "intervals with a gap": pd.Series(pd.arrays.IntervalArray.from_tuples([(0.5, 1), None, (0.5, 1)])),
    "cut": pd.cut(pd.Series([1, 3, 7]), [0, 5, 10]),
    "cut fractions": pd.cut(pd.Series([0.1, None, 0.7]), 2),
}


def parquet(table, folder):
    if isinstance(table, pd.DataFrame) and table.k.dtype == "category":  # Arrow cannot write these.
        keys = table.k.cat
        table = table.assign(k=keys.categories.array.take(keys.codes.to_numpy(), allow_fill=True))
    pq.write_table(pa.table(table), folder / "rows.parquet")
    return folder / "rows.parquet"


SOURCES = {
    "pandas": lambda frame, _: frame,
    "arrow": lambda frame, _: pa.table(frame),
    "stream": lambda frame, _: pa.table(frame).to_reader(2),
    "parquet": parquet,
}


def tagged(storage, name, metadata=""):
    """A table as Arrow reads it where the extension is not registered."""
    field = pa.field("k", storage.type, metadata={"ARROW:extension:name": name, "ARROW:extension:metadata": metadata})
    return pa.table([storage, pa.array(VALUES)], schema=pa.schema([field, ("v", pa.float64())]))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_periods_and_intervals_are_keys_as_in_update(tmp_path, source, keys):
    rows = source(pd.DataFrame({"v": VALUES, "k": keys}), tmp_path)
    result = sm.evaluate(rows, sm.GroupBy(sm.Mean()), y_true="v", by="k")
    assert result.keys() == sorted(set(map(str, keys.dropna().astype(object)))) + [None] * keys.hasnans
    assert result == sm.GroupBy(sm.Mean()).update(VALUES, by=keys)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("keys", ["months", "cut", "intervals"])
@pytest.mark.parametrize("role", ["y_true", "sample_weight", "time"])
def test_they_are_neither_numbers_nor_times(tmp_path, source, keys, role):
    rows = source(pd.DataFrame({"v": VALUES, "k": KEYS[keys]}), tmp_path)
    with pytest.raises(sm.InputError, match=r"column 'k' holds (periods|intervals)\. Convert"):
        sm.evaluate(rows, sm.Window(sm.Mean(), "1d"), **{"y_true": "v", "time": "v", role: "k"})


@pytest.mark.parametrize("keys", ["months", "cut"])
def test_a_process_that_has_not_registered_the_types_of_pandas(tmp_path, keys):
    path = parquet(pd.DataFrame({"v": VALUES, "k": KEYS[keys]}), tmp_path)
    code = (
        "import streammetrics as s, sys; print(s.evaluate(sys.argv[1], s.GroupBy(s.Mean()), y_true='v', by='k').keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert printed.strip() == str(sm.GroupBy(sm.Mean()).update(VALUES, by=KEYS[keys]).keys())


def test_uuids_are_keys_and_queries(tmp_path):
    ids = [UUID(int=2**127), UUID(int=1), UUID(int=2**127)]
    table = tagged(pa.array([one.bytes for one in ids], pa.binary(16)), "arrow.uuid")
    for rows in (table, parquet(table, tmp_path)):
        result = sm.evaluate(rows, sm.GroupBy(sm.Mean()), y_true="v", by="k")
        assert result.compute() == {"mean": 3, f"{ids[1]}/mean": 2, f"{ids[0]}/mean": 3.5}
    for rows in (scored := table.append_column("p", table["v"].cast(pa.float64())), parquet(scored, tmp_path)):
        assert sm.evaluate(rows, sm.Ranking(), y_true="v", y_pred="p", query="k").count == 2


def test_types_that_are_plain_values():
    assert sm.evaluate(tagged(pa.array([0, 7, -1], pa.int8()), "arrow.bool8"), sm.Mean(), y_true="k").total() == 2
    scores = pa.array([[0.25, 0.75]], pa.list_(pa.float64(), 2))
    table = pa.table({"y": [1], "p": pa.fixed_shape_tensor(pa.float64(), [2]).wrap_array(scores)})
    assert sm.evaluate(table, sm.LogLoss(), y_true="y", y_pred="p") == sm.LogLoss().update([1], [[0.25, 0.75]])


@pytest.mark.parametrize(
    "table",
    [
        tagged(pa.array([1, 2, 3]), "acme.money", json.dumps({"cents": True})),
        pa.table({"v": VALUES, "k": pa.ListArray.from_arrays([0, 1, 2, 3], pa.array(KEYS["weeks"]))}),
    ],
)
def test_other_extension_types_are_refused(table):
    with pytest.raises(sm.InputError, match="column 'k' holds"):
        sm.evaluate(table, sm.Mean(), y_true="k")


@pytest.mark.parametrize("keys", [[{"a": 1}] * 3, [[1]] * 3])
@pytest.mark.parametrize("coded", [False, True])
def test_records_and_lists_are_not_keys(keys, coded):
    column = pa.DictionaryArray.from_arrays([0, 1, 2], keys) if coded else keys
    with pytest.raises(sm.InputError, match="column 'k' holds lists or records"):
        sm.evaluate(pa.table({"v": VALUES, "k": column}), sm.GroupBy(sm.Mean()), y_true="v", by="k")
