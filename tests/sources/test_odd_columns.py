"""Columns whose types Arrow, polars or Dask would turn into something else."""

from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streammetrics as sm
from streammetrics.extend import Metric, Result, moments_of, read_numbers


@pytest.mark.parametrize(
    "queries",
    [
        pl.Series([UUID(int=1), UUID(int=1)], dtype=pl.Object),
        pl.Series(["".join("ab"), "".join("ab")], dtype=pl.Object),
        pl.Series([2**100] * 2, dtype=pl.Int128),
        pl.Series([7] * 2, dtype=pl.Int128),
    ],
    ids=["UUIDs", "strings", "long", "short"],
)
def test_polars_objects_and_wide_integers_as_keys(queries):
    frame = pl.DataFrame({"q": queries, "y": [1, 0], "p": [0.1, 0.9]})
    for source in (frame, pd.DataFrame(frame.to_dict(as_series=False))):
        ranking = sm.evaluate(source, sm.Ranking(), y_true="y", y_pred="p", query="q")
        assert ranking.ndcg() == pytest.approx(1 / np.log2(3))
        assert list(map(str, sm.evaluate(source, sm.GroupBy(sm.Mean()), y_true="p", by="q").keys())) == [
            str(queries[0])
        ]


def test_polars_objects_and_wide_integers_as_values():
    for dtype in (pl.Object, pl.Int128):
        assert sm.evaluate(pl.DataFrame({"x": pl.Series([1, 2], dtype=dtype)}), sm.Mean(), y_true="x").mean() == 1.5


def test_files_with_different_categories(tmp_path):
    keys = [f"k{number}" for number in range(200)]
    for start in (0, 100):
        pd.DataFrame({"g": pd.Categorical(keys[start : start + 100]), "x": 1}).to_parquet(tmp_path / f"part{start}")
    result = sm.evaluate(tmp_path / "part*", sm.GroupBy(sm.Mean()), y_true="x", by="g")
    assert result == sm.GroupBy(sm.Mean()).update([1] * 200, by=keys)


def test_chunked_dictionaries_with_a_null():
    keys = pa.chunked_array([pa.array(part).dictionary_encode("encode") for part in (["a", None], ["b", "a"])])
    result = sm.evaluate(pa.table({"g": keys, "x": [1, 2, 3, 4]}), sm.GroupBy(sm.Mean()), y_true="x", by="g")
    assert result == sm.GroupBy(sm.Mean()).update([1, 2, 3, 4], by=["a", None, "b", "a"])


def test_units_are_the_same_in_any_file_and_any_company(write):
    template, ids = sm.Jackknife(sm.Mean()), [7, 8, "007", "x"]
    parts = [write("u,x\n7.0,1\n8,1\n", "a.csv"), write('{"u": "007", "x": 1}\n{"u": " x", "x": 1}\n', "b.jsonl")]
    apart = sum(sm.evaluate(part, template, y_true="x", unit="u") for part in parts)
    assert apart == sm.evaluate(parts, template, y_true="x", unit="u")
    assert apart == template.update([1] * 4, unit=list(map(str, ids)))
    with pytest.raises(sm.InputError, match="unit="):
        sm.evaluate(parts, template, y_true="x")


def test_a_query_has_one_unit():
    frame = pd.DataFrame({"q": [1, 2, 1, 2], "u": [5, 6, 5, 6], "y": [1, 0, 0, 1], "p": [4, 3, 2, 1.5]})
    template, columns = sm.Jackknife(sm.Ranking()), {"y_true": "y", "y_pred": "p", "query": "q", "unit": "u"}
    assert sm.evaluate(frame, template, **columns) == template.empty().update(
        [[1, 0], [0, 1]], [[4, 2], [3, 1.5]], unit=[5, 6]
    )
    with pytest.raises(sm.InputError, match="one unit"):
        sm.evaluate(frame.assign(u=range(4)), template, **columns)


class Gap(Metric):
    def __init__(self):
        super().__init__()

    def _prepare(self, batch):
        sieve, (true, pred) = read_numbers(batch, self._reading, "y_true", "y_pred")
        return sieve.rows(gap=true - pred)

    def _tally(self, rows):
        return (moments_of(rows["gap"], rows.weight),)

    def _results(self):
        return {"gap": Result.mean(self._moments)}


def test_a_metric_that_declares_no_inputs_gets_numbers_or_refuses(write):
    def gap(rows):
        return sm.evaluate(write("y;p\n" + rows), Gap(), y_true="y", y_pred="p").compute()["gap"]

    assert [gap("1000;1\n4;3\n"), gap("1,5;1\n2,5;2\n"), gap("1.5;1e-1\n3;1.4\n")] == [500, 0.5, 1.5]
    with pytest.raises(sm.InputError, match="not a number"):
        gap("1e3;1\n1000;001\n")


def test_two_models_are_not_taken_for_two_classes(write):
    frame = pd.DataFrame({"y": [0, 1], "model_a": [0.2, 0.9], "model_b": [0.3, 0.8]})
    for source in (frame, write(frame.to_csv())):
        with pytest.raises(sm.InputError, match="evaluate each by itself"):
            sm.evaluate(source, sm.Curves(), y_true="y", y_pred=["model_a", "model_b"])
        assert sm.evaluate(source, sm.Curves(), y_true="y", y_pred="model_a").roc_auc() == 1
