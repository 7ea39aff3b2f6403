"""Which metrics the flags and columns give."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from streammetrics.sources.formats import text

PETS = "y,guess,p_cat,p_dog,w,t\ncat,cat,0.8,0.2,1,2024-01-01\ndog,cat,0.6,0.4,3,2024-01-02\n"
RARE = "y,p0,p1\n0,.6,.4\n1,.3,.7\n1,.8,.2\n0,.9,.1\n0,.1,.9\n"
PETS_LOSS = -math.log(0.8 * 0.4) / 2


@pytest.mark.parametrize(
    ("rows", "flags", "expected"),
    [
        (PETS, "--pred guess", {"accuracy": 0.5}),
        (PETS, "--pred guess --weight w", {"accuracy": 0.25}),
        (PETS, "--pred guess --pos-label cat", {"precision": 0.5, "recall": 1}),
        (PETS, "--pred guess --classes dog,cat,emu --ignore dog", {"accuracy": 1}),
        (PETS, "--pred guess --by w,guess", {"accuracy": 0.5}),
        (PETS, "--pred guess --by w --time t --window 1d", {"accuracy": 0.5, "1/accuracy": 1}),
        (PETS, "--pred guess --by w --time t --window 1d --last-window", {"accuracy": 0, "3/accuracy": 0}),
        (PETS, "--proba p_cat,p_dog --classes dog,cat", {"log_loss": PETS_LOSS}),
        (RARE, "--proba p0 --pos-label 1", {"accuracy": 0.4}),
        ("y,p_None,p_low\nNone,.8,.2\nlow,.6,.4", "--proba p_None,p_low", {"log_loss": PETS_LOSS}),
        (PETS, "--proba p_cat,p_dog", {"log_loss": PETS_LOSS, "roc_auc": 1}),
        (PETS, "--proba p_dog,p_cat --pos-label dog", {"log_loss": PETS_LOSS, "recall": 0}),
        (PETS, "--proba p_dog,p_cat --pos-label dog --threshold 0.3", {"log_loss": PETS_LOSS, "recall": 1}),
        (PETS, "--proba p_dog", {"log_loss": PETS_LOSS, "recall": 0}),
        (PETS, "--pred p_dog --threshold 0.3", {"accuracy": 1, "roc_auc": 1}),
        (PETS, "--proba p_cat,p_dog --task ranking --k 1", {"mrr": 0.75, "hit_rate@1": 0.5}),
        ("y,CAT,DOG\ncat,0.8,0.2\ndog,0.6,0.4", "--proba DOG,CAT", {"log_loss": PETS_LOSS}),
        ("y,a,b\ncat,0.8,0.2\ndog,0.6,0.4", "--proba a,b --classes cat,dog", {"log_loss": PETS_LOSS}),
        ("y,a,b\n0,0.8,0.2\n1,0.6,0.4", "--proba a,b", {"log_loss": PETS_LOSS}),
        ("y,p1,p2\n1,0.8,0.2\n2,0.6,0.4", "--proba p2,p1", {"log_loss": PETS_LOSS}),
        ("y,p_true,p_false\nTRUE,0.8,0.2\nFALSE,0.6,0.4", "--proba p_true,p_false", {"log_loss": PETS_LOSS}),
        ('{"y":0,"p":[0.8,0.2]}\n{"y":1,"p":[0.6,0.4]}', "--proba p", {"log_loss": PETS_LOSS}),
        ("y,p\n-1,0.2\n1,0.4", "--proba p --pos-label 1", {"log_loss": PETS_LOSS}),
        ("y,p\n1,0.2\n0,0.4", "--proba p --pos-label false", {"log_loss": PETS_LOSS}),
        ("y,p\n-1,0.2\n1,0.4", "--proba p --classes -1,1 --pos-label 1", {"log_loss": PETS_LOSS}),
        ("y,p\n-1,0.8\n1,0.6", "--proba p --classes -1,1 --pos-label -1", {"log_loss": PETS_LOSS}),
        ("y,p0\n0,0.8\n1,0.6", "--proba p0 --pos-label 0", {"log_loss": PETS_LOSS}),
        ('y,p\n0,"[0.8, 0.2]"\n1,"[0.6, 0.4]"', "--proba p", {"log_loss": PETS_LOSS}),
        ('y,p\n"[0, 1]","[0.2, 0.4]"', "--proba p --task multilabel", {"hamming_loss": 0.5}),
        ('y,p\n"[0, 1]","[0, 0]"', "--pred p --task multilabel", {"hamming_loss": 0.5}),
        ('y,p\n"[0, 1]","[2, 1]"', "--pred p --task ranking", {"mrr": 0.5}),
        (
            '{"y":"a","p":{"a":0.8,"b":0.2}}\n{"y":"b","p":{"a":0.6,"b":0.4}}',
            "--proba p.b,p.a",
            {"log_loss": PETS_LOSS},
        ),
        ("""y,p\n"['a', 'b']",['a']\n['c'],['c']""", "--pred p --task multilabel --classes a,b,c", {"f1_micro": 0.8}),
        ('y,p\n"[0, 5)",0.2\n"[5, 9]",0.4', "--proba p --pos-label '[5, 9]'", {"log_loss": PETS_LOSS}),
        (RARE, "--proba p0,p1 --pos-label 1", {"average_precision": 0.5}),
        (RARE, "--proba p0,p1 --pos-label 0", {"average_precision": (1 + 2 / 3 + 3 / 5) / 3}),
        ("y,p\n0,0.2\n1,0.4\n1,", "--proba p --nan-policy omit", {"log_loss": PETS_LOSS}),
        ("y,p\n0,0.2\n1,0.4\n-100,9", "--proba p --ignore=-100", {"log_loss": PETS_LOSS}),
        ("y,z\n0,-3\n1,0.2", "--logits z", {"accuracy": 1}),
        ("y,a,b,c\n2,0,0,0", "--logits a,b,c", {"log_loss": math.log(3), "accuracy@2": 0}),
        ("y,p\n1,2.5\n7,7", "--pred p", {"mae": 0.75}),
        ("y,p\n1,2\n7,7", "--pred p --task regression", {"mae": 0.5}),
        ("q,y,s\na,0,2\nb,1,5\na,1,1", "--pred s --query q", {"mrr": 0.75, "mrr@10": 0.75}),
        ('{"y":[0,1],"p":[0.2,0.4]}', "--proba p --task multilabel", {"hamming_loss": 0.5}),
        ('{"y":[0,1],"p":[2,1]}', "--pred p --task ranking", {"mrr": 0.5}),
        ('y,"p, final"\n1,1', "--pred 'p\\, final'", {"accuracy": 1}),
        ("y,é\n1,1", "--pred \udcc3\udca9", {"accuracy": 1}),
        ("y,p\n1,0.9", "--proba p", {"accuracy": 1, "roc_auc": None}),
    ],
)
def test_metrics(run, rows, flags, expected):
    got = run(f"eval rows --true y {flags} --json", rows=rows).metrics
    assert {key: got[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [(["0", "1", "-1"], "--classes 0,1 --ignore=-1"), (["0", "1", "-1"], "--ignore=-1"), ([0, 1, 0.5], "--ignore 0.5")],
)
def test_flags_take_the_type_of_a_parquet_column(run, labels, flags):
    pd.DataFrame({"y": labels, "p": labels[:1] * 3}).to_parquet("rows")
    assert run(f"eval rows --true y --pred p {flags} --json").metrics["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        (RARE, "--proba p1"),
        (RARE, "--proba p0,p1"),
        (PETS, "--proba p_cat,p_dog"),
        (PETS, "--proba p_cat --pos-label cat"),
        (PETS, "--pred guess"),
        ("y,p\ncat,dog", "--pred p"),
        ("y,p\n1.5,2", "--pred p"),
        ("y,p\nDE,DE\nNA,NA", "--pred p"),
        ("y,p\nNone,None\nlow,None", "--pred p --classes None,low"),
    ],
)
def test_ordinary_input_gets_no_remark(run, rows, flags):
    result = run(f"eval rows --true y {flags} --json", rows=rows)
    assert (result.status, result.err) == (0, "")


def test_the_second_class_may_come_late(run, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    run(
        "eval rows --true y --proba p --pos-label spam --save state",
        rows="y,p\n" + "spam,1\n" * 99 + "ham,0\n",
    )
    assert sm.load("state")[sm.ConfusionMatrix].matrix().tolist() == [[1, 0], [0, 99]]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (PETS, "--pred gues", "rows has no column 'gues'"),
        (PETS, "--pred p_dog", "--proba"),
        ("y,p\n0,0.2\n1,0.4", "--pred p", "holds scores"),
        (PETS, "--proba w", "--pos-label"),
        (PETS, "--proba p_dog --pos-label emu", "'emu' is not one of the labels 'cat', 'dog'"),
        (PETS, "--proba w,p_dog", "--classes"),
        ("y,p_true,p_false\n1,.8,.2", "--proba p_true,p_false --classes 0,1", "another order"),
        (PETS, "--proba p_cat,p_dog --classes cat,dog,emu", "3 labels, but a row has 2 scores"),
        (PETS, "--pred guess --classes cat,emu", "rows line 3, column 'y'"),
        (PETS, "--pred guess --time t", "--window"),
        (PETS, "--pred guess --time t --window soon", "soon"),
        (PETS, "--pred w --task regression", "rows line 2, column 'y' is 'cat', which is not a number"),
        (PETS, "--pred w --task regression --threshold 1", "--threshold has no meaning for regression"),
        (PETS, "--pred w --task ranking", "--query"),
        (RARE, "--pred p0,p1 --query y", "for each model"),
        (PETS, "--pred p_cat,p_dog --task classification", "--proba"),
        (PETS, "--pred guess --save rows", "already an input"),
        (PETS, "--pred guess --html nowhere/page.html", "no folder nowhere"),
        ("y,p\n0,0.2\n1,", "--proba p", "--nan-policy omit"),
        ("y,p\n0,0.2", "--proba p --threshold 50", "is 50, but must be a probability, from 0 to 1."),
        (RARE, "--proba p0", "'p0' is named like the score of 0, but the positive class would be 1"),
        ("y,p_0\n0,0.2", "--logits p_0", "named like the score of 0"),
        ("y,proba_false\ntrue,0.2", "--proba proba_false", "named like the score of 0"),
        ("y,Class 0 score\n1,7", "--pred 'Class 0 score' --threshold 5", "named like the score of 0"),
        ("y,p\n", "--proba p --pos-label fraud", "There are no rows"),
        ("y,p\n", "--pred p --pos-label fraud", "There are no rows"),
        (PETS, "--pred guess --on w", "--on goes with --truth"),
        (PETS, "--mean w", "--true has no meaning for --mean"),
        (PETS, "--pred guess --encoding klingon", "no encoding 'klingon'"),
        ("y,a,b,c\n0,1,0,0", "--proba a,b,c --threshold 0.5", "two classes"),
        ('{"y":1,"p":[0,1]}\n' * 4 + '{"y":1,"p":[1]}', "--proba p", "rows line 5, column 'p'"),
        ("y,p\n0,0.2\n1,3", "--proba p", "--logits"),
        ("y,p\n0,0.2\n1,0.3\n2,0.4", "--proba p", "two classes"),
        ("y,p\n0,0\n?,1\n1,1\n0,0\n1,1", "--proba p", "rows line 3, column 'y' is '?'"),
        ("id,y,p\na,1,1\nb,1,1\nTotal,2,2", "--proba p", "rows line 4 looks like a row of totals"),
        ("y,p,t\n1,1,1/2/2024", "--pred p --time t --window 1d", "--time-format '%d/%m/%Y"),
        ("y,p,t\n1,1,1704067200000", "--pred p --time t --window 1d", "milliseconds"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, rows, flags, message):
    result = run(f"eval rows --true y {flags}", rows=rows)
    assert (result.status, result.out) == (2, "")
    assert message in result.err.splitlines()[-1]
    assert "Traceback" not in result.err
    assert "-X dev" not in result.err


@pytest.mark.parametrize("flags", ["", "--by g", "--unit u", "--by g --time t --window 1d"])
@pytest.mark.parametrize("columns", ["p0,p1", "p1,p0"])
def test_two_columns_are_read_as_class_1_and_saved_as_they_were(run, columns, flags):
    rows = pd.DataFrame({"y": [0, 0, 0, 1], "p1": [0.1, 0.2, 0.6, 0.3], "g": "a", "u": range(4), "t": "2024-01-01"})
    rows.assign(p0=1 - rows.p1).to_csv("rows")
    one = run(f"eval rows --true y --proba p1 {flags} --json").metrics
    two = run(f"eval rows --true y --proba {columns} {flags} --json --save state")
    assert (two.metrics["average_precision"], two.metrics["f1"], two.err) == (0.5, one["f1"], "")
    assert run("show state --json").metrics == two.metrics
    assert all(leaf.settings["pos_label"] is None for leaf in sm.load("state")._spec.leaves)


def test_the_encoding_is_named_as_a_flag(run):
    Path("rows").write_bytes("y,p\nщи,щи\nёж,щи\n".encode("cp1251"))
    assert "The likeliest is --encoding cp1252," in run("eval rows --true y --pred p").err
    result = run("eval rows --true y --pred p --encoding cp1251")
    assert ("ёж" in result.out, result.err) == (True, "")


HARNESS = "".join(
    json.dumps({"doc_id": n, "doc": {"subject": "ab"[n % 2]}, "metrics": {"acc": n % 4 > 0}}) + "\n" for n in range(200)
)


def test_the_mean_of_logged_scores(run):
    got = run("eval log --mean metrics.acc --by doc.subject --json --save scores", log=HARNESS).metrics
    assert got == {"mean": 0.75, "a/mean": 0.5, "b/mean": 1}
    run("eval log --mean metrics.acc --by doc.subject --lower-is-better --save losses")
    run("eval log --mean metrics.acc --by doc.subject --higher-is-better --save gains")
    assert [sm.load(name).higher_is_better("mean") for name in ("scores", "losses", "gains")] == [None, False, True]
    assert "one column" in run("eval log --mean metrics.acc,doc_id").err
    assert "--true" in run("eval log --pred doc_id").err


def test_units(run):
    run("eval log --mean metrics.acc --lower-is-better --by doc.subject --unit doc_id --save state", log=HARNESS)
    n = np.arange(200)
    assert sm.load("state") == sm.GroupBy(sm.Jackknife(sm.Mean(better="lower"))).update(
        n % 4 > 0, by=["a", "b"] * 100, unit=n
    )


def test_tasks_with_gaps(run):
    rows = "a,b,p_a,p_b\n1,,.2,.5\n0,,.9,.5\n1,1,.8,.7\n0,0,.1,.3\n,1,.5,.1\n,0,.5,.8\n"
    command = "eval rows --true a,b --proba p_a,p_b --json"
    assert "--ignore nan" in run(command, rows=rows).err
    assert run(f"{command} --ignore nan").metrics["roc_auc"] == 0.375
