import math

import numpy as np
import pytest

import streammetrics as sm

from .rows import CASES, CLASSES, example, one_pass, table

pyspark = pytest.importorskip("pyspark")

import pyarrow as pa  # noqa: E402

from streammetrics.integrations import spark as integration  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
LABELS = CASES["labels"][1]
FROM_WORKERS = sm.ConfusionMatrix()


@pytest.fixture(scope="module")
def frame(spark):
    rows = table()
    rows["when"] = pa.array(rows["when"], pa.timestamp("us", "UTC"))
    return spark.createDataFrame(pa.table(rows)).repartition(3).cache()


@pytest.mark.parametrize("case", CASES)
def test_it_gives_the_bytes_of_one_pass(frame, case):
    template, columns = CASES[case]
    assert sm.evaluate(frame, template, **columns).to_bytes() == one_pass(case).to_bytes()
    assert template.count == 0


def test_arrow_may_use_its_large_types(spark, frame):
    template, columns = sm.GroupBy(sm.Mean()), {"y_true": "weight", "by": "label"}
    spark.conf.set("spark.sql.execution.arrow.useLargeVarTypes", "true")
    try:
        total = sm.evaluate(frame, template, **columns)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.useLargeVarTypes")
    assert total == template.update(table()["weight"], by=table()["label"])


def test_units_give_the_bytes_of_one_pass(frame):
    template, rows = sm.Jackknife(sm.ConfusionMatrix()), table()
    total = sm.evaluate(frame, template, unit="query", **LABELS)
    assert total.to_bytes() == template.update(rows["label"], rows["guess"], unit=rows["query"]).to_bytes()


def test_plain_labels_are_counted_in_the_jvm_to_the_same_bytes(spark, monkeypatch):
    monkeypatch.setattr(integration, "_on_workers", None)
    rows = spark.range(5000).selectExpr(
        "double(id % 7) AS count", "nullif(id % 4, 3) AS guess", "nullif(string(id % 3), '0') AS region"
    )
    template = sm.GroupBy(sm.ConfusionMatrix(ignore=6, nan_policy="omit"))
    columns = {"y_true": "count", "y_pred": "guess", "by": "region"}
    total = sm.evaluate(rows, template, **columns)
    assert total.to_bytes() == sm.evaluate(rows.toArrow(), template, **columns).to_bytes()
    assert total.omitted > 0 and None in total
    assert sm.evaluate(rows.limit(0), template, **columns) == template


def test_weights_are_summed_in_the_jvm_to_the_same_bytes(spark, monkeypatch):
    monkeypatch.setattr(integration, "_on_workers", None)
    rng, powers = np.random.default_rng(0), 2.0 ** np.arange(-399, 400)
    # A logarithm may put the neighbours of a power of two on either side of it.
    weights = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), rng.random(2000), [0.0, -0.0] * 20]
    size = len(weights := np.concatenate(weights))
    guesses = pa.array(rng.integers(3, size=size), mask=rng.random(size) < 0.1)
    rows = {"label": rng.integers(3, size=size) * 1.0, "guess": guesses, "count": weights}
    rows = pa.table(rows | {"region": np.where(weights == 0, "none", rng.choice(["a", "b"], size))})
    pair = {"plain": sm.ConfusionMatrix(), "declared": sm.ConfusionMatrix([2, 1, 0])}
    template = sm.GroupBy(sm.Collection(pair, ignore=1, nan_policy="omit"))
    columns = LABELS | {"sample_weight": "count", "by": "region"}
    frame = spark.createDataFrame(rows)
    assert sm.evaluate(frame, template, **columns).to_bytes() == sm.evaluate(rows, template, **columns).to_bytes()
    assert sm.evaluate(frame.limit(0), template, **columns) == template


@pytest.mark.parametrize("weight", [5e-324, 1e200, None, math.nan, math.inf, -1.0])
def test_unusual_weights_are_left_to_the_workers(spark, weight, monkeypatch):
    monkeypatch.setattr(integration, "_on_workers", lambda *_: FROM_WORKERS)
    frame = spark.createDataFrame(pa.table({"label": [0, 1], "guess": [1, 1], "weight": [1.0, weight]}))
    assert sm.evaluate(frame, sm.ConfusionMatrix(), sample_weight="weight", **LABELS) is FROM_WORKERS


def test_labels_that_are_not_whole_are_neither_rounded_nor_omitted(spark):
    rows = spark.range(0, 2, numPartitions=1).selectExpr("id AS label", "id / 2 AS guess")
    with pytest.raises(sm.InputError, match="threshold="):
        sm.evaluate(rows, sm.ConfusionMatrix(nan_policy="omit"), **LABELS)


def test_too_many_distinct_labels_go_by_the_workers(frame, monkeypatch):
    calls, on_workers = [], integration._on_workers
    monkeypatch.setattr(integration, "_on_workers", lambda *given: calls.append(1) or on_workers(*given))
    monkeypatch.setattr(integration, "_MOST_CELLS", 5)
    assert sm.evaluate(frame, sm.ConfusionMatrix(), **LABELS) == one_pass("labels") and calls == [1]


def test_the_driver_gets_one_state_for_each_branch_of_the_tree(spark, monkeypatch):
    received, collect = [], type(spark.range(1)).collect
    monkeypatch.setattr(type(spark.range(1)), "collect", lambda rows: received.extend(collect(rows)) or received)
    rows = spark.range(0, 64, numPartitions=65)  # one is empty
    assert sm.evaluate(rows, sm.Mean().update([5]), y_true="ID") == sm.Mean().update(list(range(64)))
    assert len(received) == 2


def test_a_cell_whose_sums_could_overflow_goes_by_the_workers(frame, monkeypatch):
    monkeypatch.setattr(integration, "_on_workers", lambda *_: FROM_WORKERS)
    monkeypatch.setattr("streammetrics.integrations._spark_weights._MOST_ROWS", 2)
    assert sm.evaluate(frame, sm.ConfusionMatrix(), **CASES["weighted labels"][1]) is FROM_WORKERS


@pytest.mark.parametrize("case", ["labels", "scores", "query"])
def test_a_task_that_fails_once_changes_nothing(spark, frame, case, tmp_path):
    def fail_once(batches):
        task = pyspark.TaskContext.get()
        yield from batches
        if task.partitionId() == 1 and task.attemptNumber() == 0:
            (tmp_path / "failed").touch()
            raise OSError("disk on fire")

    renamed = frame.toDF(*(name.replace(".", "_") for name in frame.columns))
    flaky = renamed.mapInArrow(fail_once, renamed.schema).toDF(*frame.columns)
    template, columns = CASES[case]
    assert sm.evaluate(flaky, template, **columns).to_bytes() == one_pass(case).to_bytes()
    assert (tmp_path / "failed").exists()


def test_scores_may_be_arrays_or_mllib_vectors(frame):
    from pyspark.ml.functions import array_to_vector

    rows = frame.selectExpr("label", "weight", f"array({', '.join(f'`p.{name}`' for name in CLASSES)}) AS p")
    for scores in (rows, rows.withColumn("p", array_to_vector("p"))):
        total = sm.evaluate(scores, CASES["scores"][0], y_true="label", y_pred="p", sample_weight="weight")
        assert total == one_pass("scores")


def test_refusals_reach_the_driver_as_themselves(spark):
    rows = spark.range(0, 1000, numPartitions=2).selectExpr("nullif(id, 950) % 2 AS label", "1 AS guess")
    with pytest.raises(sm.InputError, match=r"^In partition 1: row 450, column 'label' has NaN"):
        sm.evaluate(rows, sm.ConfusionMatrix(), **LABELS)
    with pytest.raises(sm.InputError, match="no column 'nope'"):
        sm.evaluate(rows, sm.Mean(), y_true="nope")
    with pytest.raises(sm.InputError, match="Spark GroupedData"):
        sm.evaluate(rows.groupBy("label"), sm.Mean(), y_true="label")


def test_the_example(spark, capsys):
    example("spark_frame")["main"](spark)
    assert "1000 queries: NDCG@10 0.9" in capsys.readouterr().out
