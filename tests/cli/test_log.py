import datetime as dt
import io
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor

BINARY = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss())
NOON = 1_700_049_600  # 2023-11-15 12:00 UTC
SCORES = """id,p,os,country,at,w,user
1,0.9,ios,DE,2023-11-15T12:00Z,1,a
2,0.2,ios,FR,2023-11-15T13:00Z,2,a
x,0.6,android,DE,2023-11-15T13:30Z,3,b
"""


@pytest.fixture
def make(tmp_path):
    return lambda metric=BINARY, **window: Monitor(tmp_path / "m.db", sm.Window(metric, "1h", **window))


def halves(monitor):
    return {name: count for name, count in monitor.stats().items() if count}


def test_predictions_and_labels_join_and_a_repeat_counts_once(run, make, monkeypatch):
    monitor = make(metric := sm.GroupBy(sm.Jackknife(BINARY)))
    command = "log m.db s.csv --on id --proba p --by country,os --time at --weight w --unit user --model v2"
    assert run(command, s_csv=SCORES).out.startswith("Logged 3 predictions.")
    pq.write_table(pa.table({"id": [2.0, 1.0], "y": [False, True]}), "y.parquet")
    assert (
        run("log m.db y.parquet --on id --true y").out
        == "Logged 2 labels.\njoined: +2, duplicates: +0, conflicts: +0\n"
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b'{"id": "x", "y": 0}\n{"id": 1, "y": 1}\n')))
    assert "joined: +1, duplicates: +1" in run("log m.db - --on id --true y").out
    assert "joined: +0, duplicates: +3, conflicts: +0" in run(command.replace("country,os", "OS,country")).out
    by, times = {"country": ["DE", "FR", "DE"], "os": ["ios", "ios", "android"]}, [NOON, NOON + 3600, NOON + 5400]
    expected = sm.Window(metric, "1h").update([1, 0, 0], [0.9, 0.2, 0.6], [1, 2, 3], by=by, time=times, unit=[*"aab"])
    assert monitor.models() == ["v2"] and monitor.snapshot() == expected


def test_one_file_with_both_sides_two_models_and_labels_yet_to_come(run, make):
    monitor, rows = make(), "id,model,p,y\n1,a,0.9,1\n1,b,0.1,1\n2,a,0.2,\n"
    refused = run("log m.db r.csv --on id --proba p --true y --model model", r_csv=rows)
    assert refused.status == 2 and "--model-column" in refused.err
    done = run("log m.db r.csv --on id --proba p --true y --model-column model")
    assert "Logged 3 predictions and 2 labels. No label yet in 1 row." in done.out
    monitor.log_labels(2, 0)
    assert [monitor.snapshot(model=name).total().compute()["accuracy"] for name in "ab"] == [1, 0]
    assert monitor.snapshot(model="a").count == 2


def test_a_conflict_names_the_flag_that_corrects_it(run, make):
    monitor = make()
    run("log m.db r.csv --on id --proba p --true y", r_csv="id,p,y\n1,0.9,0\n")
    assert "give --replace" in run("log m.db r.csv --on id --true y", r_csv="id,y\n1,1\n").err
    assert not run("log m.db r.csv --on id --true y --replace").err
    assert monitor.snapshot().total().compute()["accuracy"] == 1


def test_a_night_of_keys_and_labels_that_look_like_numbers_stays_text(run, make):
    monitor = make(metric := sm.GroupBy(sm.ConfusionMatrix()))
    monitor.log_predictions(["a"], ["other"], by={"zip": ["SW1"]}, time=NOON)
    monitor.log_labels(["a"], ["other"])
    done = run(
        "log m.db r.csv --on id --pred p --true y --by code --time t", r_csv=f"id,p,y,code,t\n007,1,2,10115,{NOON}\n"
    )
    assert done.status == 0, done.err
    expected = metric.empty().update(["other", "2"], ["other", "1"], by={"zip": ["SW1", "10115"]})
    assert monitor.snapshot().total() == expected


def test_class_scores_go_by_their_names_and_ignored_labels_are_joined(run, make):
    monitor = make(sm.ConfusionMatrix(["cat", "dog"], ignore="skip"))
    run("log m.db r.csv --on id --proba p_dog,p_cat", r_csv="id,p_dog,p_cat\n1,0.9,0.1\n2,0.9,0.1\n")
    assert run("log m.db y.csv --on id --true y", y_csv="id,y\n1,dog\n2,skip\n").status == 0
    assert halves(monitor) == {"joined": 2} and monitor.snapshot().total().accuracy() == 1


def test_a_time_with_no_zone_is_local_to_the_window(run, make):
    monitor = make(tz="Europe/Berlin")
    run("log m.db r.csv --on id --proba p --time t", r_csv="id,p,t\n1,0.9,2023-11-15 13:00\n")
    assert monitor.coverage()[0].start == dt.datetime.fromtimestamp(NOON, dt.UTC)


@pytest.mark.parametrize("more", ["", "2,0.9,2023-11-15T17:00+05:00\n"])
def test_a_time_with_no_zone_needs_one_on_a_host_that_is_not_on_utc(run, make, monkeypatch, more):
    monitor, command = make(), "log m.db r.csv --on id --proba p --time t"
    monkeypatch.setattr(time, "timezone", 8 * 3600)
    assert "Say which with --tz" in run(command, r_csv=f"id,p,t\n1,0.9,2023-11-15 13:00\n{more}").err
    assert run(f"{command} --tz Europe/Nowhere").status == 2
    run(f"{command} --tz Europe/Berlin")
    assert [window.start for window in monitor.coverage()] == [dt.datetime.fromtimestamp(NOON, dt.UTC)]


@pytest.mark.parametrize(
    ("flags", "last", "message"),
    [
        ("--proba p", "3,1.5,1", "b.csv line 3, column 'p' is 1.5"),
        ("--proba p --true y", "3,0.5,2", "b.csv line 3, column 'y' is 2"),
        ("--true y", ",0.5,1", "b.csv line 3, column 'id' is empty"),
        ("--proba p", "3,,1", "+inf. Mend the file, or use a monitor whose template has another nan_policy."),
        ("--logits p", "3,0.5,1", "takes no logits"),
        ("--proba p --by y", "3,0.5,1", "has no groups"),
        ("--true y --time p", "3,0.5,1", "--time goes with predictions"),
        ("--true id", "3,0.5,1", "given for two things"),
        ("", "3,0.5,1", "Name the column"),
    ],
)
def test_nothing_is_stored_of_files_that_have_a_fault(run, make, flags, last, message):
    monitor = make()
    done = run(f"log m.db a.csv b.csv --on id {flags}", a_csv="id,p,y\n1,0.5,1\n", b_csv=f"id,p,y\n2,0.5,1\n{last}\n")
    assert done.status == 2 and message in done.err and halves(monitor) == {}


def test_the_score_of_the_other_class_is_refused(run, make):
    make(sm.LogLoss(["ham", "spam"], pos_label="spam"))
    assert (
        "the score of 'spam'" in run("log m.db r.csv --on id --proba p_ham", r_csv="id,p_ham,p_spam\n1,0.9,0.1\n").err
    )
    assert run("log m.db r.csv --on id --proba p_spam").status == 0


def test_a_monitor_is_never_made(run, tmp_path):
    assert "no such monitor" in run("log m.db r.csv --on id --true y", r_csv="id,y\n1,1\n").err
    assert not (tmp_path / "m.db").exists()


@pytest.mark.parametrize(
    ("metric", "flags", "rows", "truth", "pred"),
    [
        (sm.Regression(), "--true y --pred p", "id;y;p\n1;1,5;2\n2;3;2,5\n", [1.5, 3], [2, 2.5]),
        (
            sm.Multilabel(2),
            "--true a,b --pred p_a,p_b",
            "id,a,b,p_a,p_b\n1,1,0,1,1\n2,0,1,0,1\n",
            [[1, 0], [0, 1]],
            [[1, 1], [0, 1]],
        ),
        (sm.Ranking(2), "--true y --pred p", '{"id": 1, "y": [0, 1], "p": [0.9, 0.1]}\n', [[0, 1]], [[0.9, 0.1]]),
        (sm.LogLoss(from_logits=True), "--true 1 --logits 2 --no-header", "7,1,-2.5\n8,0,3\n", [1, 0], [-2.5, 3]),
    ],
)
def test_other_tasks(run, make, metric, flags, rows, truth, pred):
    monitor = make(metric)
    done = run(f"log m.db r.txt --on {0 if 'no-header' in flags else 'id'} {flags}", r_txt=rows)
    assert done.status == 0, done.err
    assert monitor.snapshot().total().compute() == metric.empty().update(truth, pred).compute()
