import os
import signal
import subprocess
import sys

import pytest

import streammetrics as sm

from .rows import CASES, one_pass, table

pytest.importorskip("pyspark")

import pyarrow as pa
import pyarrow.parquet as pq

from streammetrics.integrations.spark import StreamSink

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")

TEMPLATE, COLUMNS = CASES["labels"]
ROWS = pa.table(table()).select(["label", "guess", "weight"])

# It runs in the test and in a process of its own. dropDuplicates gives it a state store, which must commit too.
QUERY = """
def run(spark, folder, each_batch, checkpoint="checkpoint"):
    source = spark.readStream.schema("label string, guess string, weight double").option("maxFilesPerTrigger", 1)
    stream = source.parquet(f"{folder}/in").dropDuplicates().writeStream.foreachBatch(each_batch)
    stream.option("checkpointLocation", f"{folder}/{checkpoint}").trigger(availableNow=True).start().awaitTermination()
"""
KILLED = """
import os, signal, sys
from pyspark.sql import SparkSession
import streammetrics as sm
from streammetrics.integrations.spark import StreamSink

sink = StreamSink(sm.ConfusionMatrix(), f"{sys.argv[1]}/sink", y_true="label", y_pred="guess")

def write_and_die(batch, batch_id):
    sink(batch, batch_id)
    if batch_id == 1:
        os.killpg(0, signal.SIGKILL)  # this process and its JVM, which have a session to themselves

settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "1"}
run(SparkSession.builder.master("local[1]").config(map=settings).getOrCreate(), sys.argv[1], write_and_die)
"""


def test_a_query_killed_between_our_write_and_its_commit_counts_each_row_once(spark, tmp_path):
    from pyspark.errors import StreamingQueryException

    (tmp_path / "in").mkdir()
    for part in range(3):
        pq.write_table(ROWS.slice(500 * part, 500), tmp_path / "in" / f"{part}.parquet")
    killed = subprocess.run([sys.executable, "-c", QUERY + KILLED, tmp_path], start_new_session=True, timeout=300)
    sink = StreamSink(TEMPLATE, tmp_path / "sink", **COLUMNS)
    assert killed.returncode == -signal.SIGKILL and sink.result().count == 1000
    assert [path.name for path in (tmp_path / "checkpoint" / "commits").glob("[0-9]*")] == ["0"]

    exec(QUERY, names := {})
    seen = []
    names["run"](spark, tmp_path, lambda batch, batch_id: seen.append(batch_id) or sink(batch, batch_id))
    assert seen == [1, 2]
    assert sink.result().to_bytes() == one_pass("labels").to_bytes()

    with pytest.raises(StreamingQueryException, match="another checkpoint"):
        names["run"](spark, tmp_path, sink, "new")
    assert sink.result() == one_pass("labels")


def test_the_folder_stays_bounded_and_survives_a_write_that_was_cut_short(tmp_path):
    sizes = []
    for batch_id in range(300):
        (tmp_path / f".{os.urandom(8).hex()}.part").write_bytes(b"half")
        StreamSink(sm.Mean(), tmp_path, y_true="v")(pa.table({"v": [1]}), batch_id)
        (only,) = tmp_path.iterdir()
        sizes.append(only.stat().st_size)
    assert len(set(sizes[200:])) == 1
    assert StreamSink(sm.Mean(), tmp_path, y_true="v").result().count == 300


def test_batches_that_come_again_or_never_are_not_passed_over_in_silence(tmp_path):
    sink = StreamSink(TEMPLATE, tmp_path / "new", **COLUMNS)
    assert sink.result() == TEMPLATE
    for batch_id in (0, 1, 1, 0, 2):
        sink(ROWS.slice(500 * batch_id, 500), batch_id)
    with pytest.raises(sm.InputError, match="another checkpoint"):
        sink(ROWS.slice(0, 7), 0)
    with pytest.raises(sm.InputError, match="resume_at=3"):
        sink(ROWS.slice(0, 7), 2)
    with pytest.warns(sm.InputWarning, match="not deterministic"):
        StreamSink(TEMPLATE, tmp_path / "new", resume_at=3, **COLUMNS)(ROWS.slice(0, 7), 2)
    with pytest.raises(sm.InputError, match="row 0"):
        sink(pa.table({"label": pa.array([None], pa.string()), "guess": ["cat"]}), 3)
    with pytest.raises(sm.InputError, match=r"lacks batches 3 to 4.*resume_at=5"):
        sink(ROWS.slice(0, 0), 5)
    resumed = StreamSink(TEMPLATE, tmp_path / "new", resume_at=5, **COLUMNS)
    for batch_id in (5, 6):
        resumed(ROWS.slice(0, 0), batch_id)
    assert sink.result() == one_pass("labels")


def test_with_no_query_id_the_first_batch_of_a_new_checkpoint_is_refused(tmp_path):
    old, new = (StreamSink(TEMPLATE, tmp_path / name, **COLUMNS) for name in ("old", "new"))
    old(ROWS.slice(0, 500), 0)
    with pytest.raises(sm.InputError, match="a folder of its own"):
        old(ROWS.slice(500), 0)
    new(ROWS.slice(500), 0)
    assert old.result() + new.result() == one_pass("labels")


def test_another_spelling_of_an_earlier_batchs_label_is_refused(tmp_path):
    first, second = (pa.table({"label": [word], "guess": [word]}) for word in ("legit", "LEGIT"))
    sink = StreamSink(TEMPLATE, tmp_path, **COLUMNS)
    sink(first, 0)
    with pytest.raises(sm.InputError, match="exact_labels=True"):
        sink(second, 1)
    StreamSink(TEMPLATE, tmp_path, exact_labels=True, **COLUMNS)(second, 1)
    assert sink.result().count == 2


def test_what_cannot_work_is_refused_before_the_query_starts(tmp_path):
    StreamSink(TEMPLATE, tmp_path, **COLUMNS)(ROWS, 0)
    with pytest.raises(sm.MergeError, match="holds other metrics"):
        StreamSink(sm.LogLoss(), tmp_path, **COLUMNS)
    with pytest.raises(sm.InputError, match="by="):
        StreamSink(sm.GroupBy(TEMPLATE), tmp_path, **COLUMNS)
    with pytest.raises(sm.InputError, match="path on the driver"):
        StreamSink(TEMPLATE, "s3://bucket/metrics", **COLUMNS)
    (saved,) = tmp_path.iterdir()
    saved.write_bytes(saved.read_bytes()[:-1])
    with pytest.raises(sm.FormatError, match="damaged"):
        StreamSink(TEMPLATE, tmp_path, **COLUMNS)
