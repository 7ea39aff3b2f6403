"""Input that can be read in two ways is refused, and the flags that the message advises give the right number."""

import math
import re

import pytest

ONE_HOT = "cat,dog,emu,p_cat,p_dog,p_emu\n1,0,0,.4,.3,.3\n0,1,0,.1,.8,.1\n0,0,1,.6,.1,.3\n"
ONE_HOT_LOSS = -math.log(0.4 * 0.8 * 0.3) / 3
RAW = "y,a,b,c\na,9,8,1\nb,1,9,0\nc,2,3,4\n"
MODELS = "y,old,new\n" + "0,.1,.2\n1,.9,.7\n" * 5
AMOUNTS = "y,p\n" + "".join(f"{n},{n + 1}\n" for n in range(200))
OUTPUTS = "a,b,p_b,p_a\n0,100,100.5,.5\n1,101,100.5,.5\n"
LABELS = "--true y --pred p"


@pytest.mark.parametrize(
    ("rows", "flags", "advice", "mended", "expected"),
    [
        ("y,p\nlegit,LEGIT\nfraud,legit", LABELS, "--exact-labels", "+--exact-labels", {"accuracy": 0}),
        ("y,p\nlegit,LEGIT\nfraud,legit", LABELS, "--classes", "+--classes legit,fraud", {"accuracy": 0.5}),
        ("y,p\na,a\nb,None", LABELS, "--classes", "+--classes a,b,None", {"accuracy": 0.5}),
        ("y,p\na,a\nb,null", LABELS, "--nan-policy wrong.*omit", "+--nan-policy wrong", {"accuracy": 0.5}),
        ("y,p\n1,1\n0,", LABELS, "--nan-policy wrong.*omit", "+--nan-policy wrong", {"accuracy": 0.5}),
        ("y,p\n1,1\n-100,0", LABELS, "--ignore -100", "+--ignore -100", {"accuracy": 1}),
        ("y,p\n1,.9\n-100,.9", "--true y --proba p --pos-label 1", "--ignore -100", "+--ignore -100", {"accuracy": 1}),
        ("y,a,b\n1,.1,.9\n-100,1,0", "--true y --proba a,b", "--ignore -100", "+--ignore -100", {"accuracy": 1}),
        ("y,p\nyes,1\nno,0", LABELS, "share no label", "+--classes yes,no,0,1", {"accuracy": 0}),
        ("y,p\npos,good\nneg,bad", LABELS, "--task classification", "+--task classification", {"accuracy": 0}),
        ("y,p\n100,101\n250,240", LABELS, "--task regression", "+--task regression", {"mae": 5.5}),
        (AMOUNTS, LABELS, "--task regression", "+--task regression", {"mae": 1}),
        (AMOUNTS, LABELS, "--task classification", "+--task classification", {"accuracy": 0}),
        ("y,p\n1,0", "--true y --pred y", "compared with itself", LABELS, {"accuracy": 0}),
        ("label,pred\n2,3.5", "--true pred --pred label", "Swap them", "--true label --pred pred", {"bias": 1.5}),
        (
            "y,p_ham\nham,.9\nspam,.2",
            "--true y --proba p_ham --pos-label spam",
            "--pos-label 'ham'",
            "+--pos-label ham",
            {"roc_auc": 1},
        ),
        (
            ONE_HOT,
            "--true cat,dog,emu --proba p_emu,p_cat,p_dog",
            "--task classification",
            "+--task classification",
            {"accuracy": 2 / 3, "log_loss": ONE_HOT_LOSS},
        ),
        (
            ONE_HOT,
            "--true cat,dog,emu --proba p_emu,p_cat,p_dog",
            "--task multilabel",
            "+--task multilabel",
            {"hamming_loss": 3 / 9},
        ),
        (
            "a,b,x,y\n1,0,1,0\n0,1,1,0",
            "--true a,b --pred x,y",
            "--task classification",
            "+--task classification",
            {"accuracy": 0.5},
        ),
        (
            "y,n,p,q\n.3,.7,.4,.6\n.9,.1,.8,.2",
            "--true y --proba p",
            "",
            "--true y,n --proba p,q --task classification",
            {"log_loss": 0.497},
        ),
        (RAW, "--true y --proba a,b,c", "--logits.*--one-vs-rest", "+--one-vs-rest", {"roc_auc": 1, "accuracy": 1}),
        (RAW, "--true y --pred a,b,c", "--one-vs-rest", "+--one-vs-rest", {"roc_auc": 1}),
        (
            MODELS,
            "--true y --proba old,new",
            "different models, run the command for each",
            "--true y --proba new",
            {"roc_auc": 1},
        ),
        ("y,a,b\n" + "0,.9,.1\n" * 8, "--true y --logits a,b", "--proba", "--true y --proba a,b", {"log_loss": 0.105}),
        ("1,1\n0,1\n0,0\n", "--true 0 --pred 1", "--no-header", "+--no-header", {"accuracy": 2 / 3}),
        (
            "y,p,t\n1,1,20240101\n1,0,20240615",
            f"{LABELS} --time t --window 1d --last-window",
            "--time-format '%Y%m%d'",
            "+--time-format %Y%m%d",
            {"accuracy": 0},
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_the_advice_leads_to_the_right_number(run, rows, flags, advice, mended, expected):
    refused = run(f"eval rows {flags} --json", rows=rows)
    assert (refused.status, refused.out) == (2, "")
    assert re.search(advice, refused.err), refused.err
    assert not re.search(r"\w=|y_true|y_pred|np\.", refused.err), refused.err
    got = run(f"eval rows {mended.replace('+', flags + ' ')} --json").metrics
    assert {key: got[key] for key in expected} == pytest.approx(expected, abs=5e-4)


def test_several_outputs(run):
    command = "eval rows --true a,b --pred p_b,p_a --task regression --json"
    assert run(command, rows=OUTPUTS).metrics["r2"] == 0
    assert run(f"{command} --pooled").metrics["r2"] == pytest.approx(0.9999)


def test_a_gate_sees_all_windows(run):
    command = "eval rows --true y --pred p --time t --window 1d --save state"
    rows = "y,p,t\n" + "1,0,2024-01-01\n" * 1000 + "1,1,2024-01-02\n"
    for start in (command, "show state"):
        assert run(f"{start} --require 'accuracy>=0.99'", rows=rows).status == 1
        assert run(f"{start} --require 'accuracy>=0.99' --last-window").status == 0


@pytest.mark.parametrize(
    ("rows", "flags"), [("y,p\n", ""), ("y,p\n1,\n", "--nan-policy omit"), ("y,p\n1,1", "--ignore 1")]
)
def test_no_rows_are_no_result(run, tmp_path, rows, flags):
    result = run(f"eval rows {LABELS} {flags} --save state", rows=rows)
    assert (result.status, "no rows" in result.err, (tmp_path / "state").exists()) == (2, True, False)


def test_two_files_with_no_header_pair_by_line(run):
    command = "eval guesses --truth truth --true 0 --pred 0 --json"
    files = {"truth": "New York\ncat\ncat\ndog\n\n", "guesses": "New York\ncat\ndog\ndog"}
    assert "--no-header" in run(command, **files).err
    assert run(f"{command} --no-header").metrics["accuracy"] == 0.75
    assert "guesses has 3 rows and truth has 4" in run(f"{command} --no-header", guesses="cat\ncat\ndog\n").err
    assert (
        run(f"{command} --no-header --nan-policy wrong", guesses="New York\n\ncat\ndog\n").metrics["accuracy"] == 0.75
    )


@pytest.mark.parametrize("flags", ["--proba p", "--proba q,p", "--pred p --threshold 0.5"])
def test_a_missing_score_can_count_as_wrong(run, flags):
    assert "--nan-policy wrong" in run(f"eval rows --true y {flags}", rows="y,q,p\n1,.2,.8\n0,.5,\n").err
    assert run(f"eval rows --true y {flags} --nan-policy wrong --json").metrics["accuracy"] == 0.5
    assert "no meaning for regression" in run("eval rows --true y --pred p --task regression --nan-policy wrong").err
