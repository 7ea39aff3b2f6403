"""Every kind of source gives the bytes of `update` on the same rows."""

import gzip
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streammetrics as sm
from streammetrics.sources import frames, queries
from streammetrics.sources.columns import Columns

CLASSES = ["emu", "cat", "dog"]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, small_blocks):
    monkeypatch.setattr(frames, "_BATCH_BYTES", 2000)
    monkeypatch.setattr(queries, "_QUERY_ROWS", 16)


@pytest.fixture(scope="module")
def frame():
    random, rows = np.random.default_rng(0), 90
    frame = pd.DataFrame(random.dirichlet([1, 1, 1], rows), columns=CLASSES, index=np.arange(rows)[::-1])
    query = random.integers(0, 12, rows)
    return frame.assign(
        y=random.choice(CLASSES, rows),
        w=random.random(rows),
        site=random.choice(["NA", "007", None], rows),
        t=pd.to_datetime(random.integers(-9000, 9000, rows), unit="s", utc=True).tz_convert("Asia/Kolkata"),
        grade=random.integers(0, 3, rows),
        query=[f"q{number}" for number in query],
        half=query % 2,
        query_weight=query + 0.5,
    )


def saved(write, suffix=""):
    def source(frame, folder):
        for part, rows in enumerate((frame[:30], frame[30:30], frame[30:])):
            write(rows, folder / f"part{part}{suffix}")
        return str(folder / "part*")

    return source


def json_lines(frame, path):
    path.write_bytes(gzip.compress(pl.from_pandas(frame).write_ndjson().encode()))


SOURCES = {
    "pandas": lambda frame, _: frame,
    "pandas categories": lambda frame, _: frame.astype(dict.fromkeys(["y", "site", "query"], "category")),
    "pandas objects": lambda frame, _: frame.astype(dict.fromkeys(["y", "site", "query", "w"], object)),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "polars categories": lambda frame, _: pl.from_pandas(frame).cast({"y": pl.Categorical, "query": pl.Categorical}),
    "polars lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, _: pa.concat_tables([pa.table(frame[:7]), pa.table(frame[7:])]),
    "arrow stream": lambda frame, _: pa.table(frame).to_reader(11),
    "csv": saved(lambda frame, path: frame.to_csv(path)),
    "tsv.gz": saved(lambda frame, path: frame.to_csv(path, sep="\t", compression="gzip")),
    "jsonl.gz": saved(json_lines, ".jsonl.gz"),
    "parquet": saved(lambda frame, path: frame.to_parquet(path)),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_weights_groups_and_windows(frame, tmp_path, source):
    template = sm.Window(sm.GroupBy(sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), classes=CLASSES)), "1h")
    result = sm.evaluate(
        source(frame, tmp_path),
        template,
        y_true="y",
        y_pred=CLASSES,
        sample_weight="w",
        by=["site", "half"],
        time="t",
    )
    assert template.count == 0
    assert result == template.update(frame.y, frame[CLASSES], frame.w, by=(frame.site, frame.half), time=frame.t)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_query_is_gathered_wherever_its_rows_lie(frame, tmp_path, source):
    expected = sm.GroupBy(sm.Ranking(3))
    columns = {
        "y_true": "grade",
        "y_pred": "cat",
        "sample_weight": "query_weight",
        "by": "half",
        "query": "query",
    }
    result = sm.evaluate(source(frame, tmp_path), expected, **columns)
    for _, rows in frame.groupby("query"):
        expected.update([list(rows.grade)], [list(rows.cat)], rows.query_weight[:1], by=rows.half[:1])
    assert result.count == 12
    assert result == expected


@pytest.mark.parametrize("name", ["pandas", "csv", "parquet"])
def test_score_columns_are_read_by_name(frame, tmp_path, name):
    source = SOURCES[name](frame.rename(columns={label: f"p_{label}" for label in CLASSES}), tmp_path)
    result = sm.evaluate(source, sm.LogLoss(CLASSES), y_true="y", y_pred=["p_dog", "p_emu", "p_cat"])
    assert result == sm.LogLoss(CLASSES).update(frame.y, frame[CLASSES].to_numpy())


def test_metrics_of_rows_beside_metrics_of_queries():
    rows = pd.DataFrame({"q": [1, 2, 1, 2], "y": [1, 0, 0, 1], "p": [0.4, 0.5, 0.3, 0.9], "w": [1, 3, 1, 3]})
    both, columns = sm.Collection(sm.Curves(), sm.QueryAUC()), {"y_true": "y", "y_pred": "p"}
    assert sm.evaluate(rows, both, **columns, query="q").compute(keys=["roc_auc", "gauc"]) == {
        "roc_auc": 0.75,
        "gauc": 1,
    }
    with pytest.raises(sm.InputError, match="query="):
        sm.evaluate(rows, both, **columns)
    with pytest.raises(sm.InputError, match="Evaluate Curves by itself, without query="):
        sm.evaluate(rows, both, **columns, query="q", sample_weight="w")
    assert sm.evaluate(rows, sm.Curves(), **columns, sample_weight="w").roc_auc() == 13 / 16


@pytest.mark.parametrize("name", ["pandas", "polars", "arrow", "jsonl.gz", "parquet"])
def test_a_column_of_lists(frame, tmp_path, name):
    scores = frame[CLASSES].to_numpy()
    source = SOURCES[name](frame[["y"]].assign(scores=scores.tolist()), tmp_path)
    result = sm.evaluate(source, sm.LogLoss(CLASSES), y_true="y", y_pred="scores")
    assert result == sm.LogLoss(CLASSES).update(frame.y, scores)


@pytest.mark.parametrize("name", ["pandas", "polars", "csv", "parquet"])
@pytest.mark.parametrize("last", [89, "x"])
def test_the_ids_of_the_worst_rows(frame, tmp_path, name, last):
    ids = [*map(type(last), range(89)), last]
    source, template = SOURCES[name](frame.assign(id=ids), tmp_path), sm.WorstRows(5, classes=CLASSES)
    result = sm.evaluate(source, template, y_true="y", y_pred=CLASSES, ids="id")
    assert result.rows() == template.update(frame.y, frame[CLASSES], ids=ids).rows()


def test_ranked_ids(write):
    truth, lists = ["7", "2"], [["1", "7"], ["2", "x"]]
    template = sm.Ranking(2, input="ids")
    expected = template.empty().update(truth, lists)
    sources = [
        (write('{"y": "7", "p": ["1", "7"]}\n{"y": "2", "p": ["2", "x"]}\n', "ids.jsonl"), "p"),
        (write("y,a,b\n7,1,7\n2,2,x\n"), ["a", "b"]),
        (pd.DataFrame({"y": [{"7": 1}, {"2": 1}], "p": lists}), "p"),
    ]
    for source, y_pred in sources:
        assert sm.evaluate(source, template, y_true="y", y_pred=y_pred) == expected


def test_float32_scores_keep_their_type():
    frame = pd.DataFrame({"y": [0], "p": np.float32([0.3])})
    assert sm.evaluate(frame, sm.ConfusionMatrix(threshold=0.3), y_true="y", y_pred="p").accuracy() == 1


def test_feed_takes_a_pickled_record_and_mixed_tables(frame):
    columns = pickle.loads(pickle.dumps(Columns.of(y_true="w")))
    tables = iter([frame[:9], pa.RecordBatch.from_pandas(frame[9:])])
    assert frames.feed(sm.Mean(), tables, columns) == sm.Mean().update(frame.w)


@pytest.mark.parametrize(
    ("template", "columns", "message"),
    [
        (sm.Mean(), {"y_true": "nope"}, "no column 'nope'"),
        (sm.Mean(), {"y_true": [0.5, 1.5]}, "names of columns"),
        (sm.Mean(), {"y_true": "w", "y_pred": "w"}, "y_pred"),
        (sm.Regression(), {"y_true": "w"}, "y_pred"),
        (sm.Mean, {"y_true": "w"}, "must be an accumulator"),
        (sm.Mean(), {"y_true": "w", "by": "site"}, "needs a GroupBy"),
        (sm.Window(sm.Mean(), "1h"), {"y_true": "w"}, "time="),
        (sm.ConfusionMatrix(pos_label=1), {"y_true": "y", "y_pred": "query"}, "^pos_label is 1"),
        (sm.ConfusionMatrix(), {"y_true": "y", "y_pred": "y"}, "compared with itself"),
        (sm.ConfusionMatrix(), {"y_true": "y", "y_pred": "Y"}, "'y' and 'Y' are one column"),
        (sm.Multilabel(), {"y_true": ["half", "grade"], "y_pred": ["w", "half"]}, "'half' is both"),
        (sm.Regression(), {"y_true": "y_pred", "y_pred": "y_true"}, "Swap them"),
        (sm.Mean(), {"y_true": "w", "ids": "query"}, "needs a WorstRows"),
        (sm.Collection(sm.Regression(), sm.Mean()), {"y_true": "w", "y_pred": "w"}, "Evaluate the Mean apart"),
        (sm.Ranking(), {"y_true": "grade", "y_pred": "w"}, "query="),
        (sm.Ranking(), {"y_true": "grade", "y_pred": ["w", "cat"], "query": "query"}, "each model by itself"),
        (sm.Ranking(), {"y_true": "grade", "y_pred": "w", "query": "site"}, "column 'site' .*no query"),
        (
            sm.Ranking(),
            {"y_true": "grade", "y_pred": "w", "query": "query", "sample_weight": "w"},
            "one weight",
        ),
    ],
)
def test_columns_that_do_not_fit(frame, template, columns, message):
    with pytest.raises(sm.InputError, match=message):
        sm.evaluate(frame, template, **columns)


@pytest.mark.parametrize(
    ("name", "place"), [("pandas", "row 80"), ("parquet", "part2 row 51"), ("csv", "part2 line 52")]
)
@pytest.mark.parametrize("column", ["grade", "query_weight"])
def test_a_refusal_points_at_the_source(frame, tmp_path, name, place, column):
    frame = frame.reset_index(drop=True)
    frame.loc[80, [column, "query"]] = -1, "alone"
    source = SOURCES[name](frame, tmp_path)
    with pytest.raises(sm.InputError, match=f"{place}, column '{column}'"):
        sm.evaluate(source, sm.Ranking(), y_true="grade", y_pred="w", sample_weight="query_weight", query="query")


def test_a_fault_of_the_whole_call_names_the_file_and_no_line(write):
    with pytest.raises(sm.InputError, match=r"my rows\.csv: y_pred has 2 columns, but there are 3"):
        sm.evaluate(write("y,a,b\n0,1,0\n1,0,1\n", "my rows.csv"), sm.LogLoss(3), y_true="y", y_pred=["a", "b"])


def test_paths(write, tmp_path):
    path = write("x\n1\n", "run [1].csv")
    assert sm.evaluate(path, sm.Mean(), y_true="x").count == 1
    with pytest.raises(FileNotFoundError):
        sm.evaluate(tmp_path / "*.tsv", sm.Mean(), y_true="x")
    for source, message in [
        ([path, tmp_path / "*"], "twice"),
        (tmp_path, "folder"),
        ([], "empty"),
        ({}, "dict"),
    ]:
        with pytest.raises(sm.InputError, match=message):
            sm.evaluate(source, sm.Mean(), y_true="x")


def test_importing_needs_no_extra():
    code = "import sys, streammetrics.cli; print({'pyarrow', 'pandas', 'matplotlib', 'tqdm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
