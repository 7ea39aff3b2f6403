"""The truth in a file of its own."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from streammetrics.sources import truth
from streammetrics.sources.formats import text

TRUTH, GUESSES = "id,label\n1,cat\n2,dog\n3,dog\n", "id,label\n3,dog\n1,cat\n2,cat\n"
JOIN = "eval guesses --truth truth --on id --true label --pred label --json"
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "semicolons": lambda frame, path: frame.to_csv(path, sep=";", decimal=","),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "float ids": lambda frame, path: frame.astype({"id": float}).to_parquet(path),
    "text ids": lambda frame, path: frame.astype({"id": str}).astype({"id": "category"}).to_parquet(path),
}


@pytest.mark.parametrize(
    ("ours", "theirs"), [*((name, "csv") for name in WRITERS), ("csv", "semicolons"), ("parquet", "text ids")]
)
def test_the_state_is_that_of_one_joined_file(run, monkeypatch, ours, theirs):
    monkeypatch.setattr(text, "BLOCK_BYTES", 512)
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": 10**15 + np.arange(60), "y": random.integers(0, 2, 60), "g": random.choice([*"ab"], 60)})
    rows = rows.assign(p=random.integers(1, 8, 60) / 8, w=random.integers(1, 8, 60) / 4)
    rows.to_parquet("whole")
    WRITERS[theirs](rows[["id", "y", "w"]].sample(frac=1, random_state=0), "truth")
    WRITERS[ours](rows[["id", "p", "g"]][:25], "part0")
    WRITERS[ours](rows[["id", "p", "g"]][25:], "part1")
    flags = "--true y --proba p --by g --weight w --unit id --json"
    run(f"eval whole {flags} --save one")
    result = run(f"eval 'part*' --truth truth --on id {flags} --save joined")
    assert (result.status, result.err) == (0, "")
    assert sm.load("joined") == sm.load("one")


def test_two_files_are_not_compared_with_themselves(run):
    for flags in ("--true label --pred label", "--true label --pred guess"):
        result = run(f"eval truth guesses {flags}", truth=TRUTH, guesses=GUESSES)
        assert (result.status, "--truth" in result.err) == (2, True)
    assert run(JOIN).metrics["accuracy"] == 2 / 3


@pytest.mark.parametrize(
    ("truths", "guesses", "flag", "count", "accuracy"),
    [
        (
            TRUTH + "4,cat\n5,cat\n",
            GUESSES,
            "unmatched",
            "2 rows with no match in the other, such as '4' at truth line 5",
            2 / 3,
        ),
        (TRUTH, GUESSES + "01,emu\n", "unmatched", "1 row with no match in the other, such as '01' at guesses", 2 / 3),
        (TRUTH + ",cat\n", GUESSES + ",cat\n", "unmatched", "1 row with no match", 2 / 3),
        (TRUTH, GUESSES + "2.0,dog\n", "repeated", "1 row whose id an earlier row has, such as '2' at guesses", 3 / 4),
        (TRUTH + "2,dog\n", GUESSES, "repeated", "1 row whose id an earlier row has, such as '2' at truth", 2 / 3),
    ],
)
def test_unmatched_and_repeated_ids_are_counted_and_need_leave(run, truths, guesses, flag, count, accuracy):
    refused = run(JOIN, truth=truths, guesses=guesses)
    assert (refused.status, count in refused.err, f"--allow-{flag}" in refused.err) == (2, True, True)
    allowed = run(f"{JOIN} --allow-{flag}")
    assert (allowed.metrics["accuracy"], count in allowed.err) == (accuracy, True)


@pytest.mark.parametrize(
    ("truths", "flags", "message"),
    [
        (TRUTH + "2,cat\n", "--allow-repeated", "truth line 5, column 'label' is 'cat', but truth line 3 has 'dog'"),
        ("id,label\nx,cat\n", "--allow-unmatched", "no id in common"),
        (TRUTH.replace("2,dog", "2,"), "", "guesses line 4 with truth line 3, column 'label'"),
        (TRUTH.replace("id", "key"), "", "truth has no column 'id'"),
        ("id,label\n", "", "guesses has 3 rows with no match"),
        (TRUTH, "--save truth", "already an input"),
    ],
)
def test_refusals(run, truths, flags, message):
    result = run(f"{JOIN} {flags}", truth=truths, guesses=GUESSES)
    assert (result.status, message in result.err) == (2, True), result.err


def test_the_limit(run, monkeypatch):
    monkeypatch.setattr(truth, "MOST_BYTES", 10)
    assert "Split both sides by id" in run(JOIN, truth=TRUTH, guesses=GUESSES).err


def test_ids_of_several_columns_and_ignored_rows(run):
    truths, scores = "q,d,grade\n1,11,0\n11,1,1\n1,2,1\n1,3,-1\n", "d,q,s\n2,1,0.1\n1,11,0.5\n11,1,0.9\n3,1,?\n"
    command = "eval scores --truth truth --on q,d --true grade --pred s --query q --ignore -1 --json"
    assert run(command, truth=truths, scores=scores).metrics["mrr"] == 0.75


def test_only_arrays_are_paired_by_position(run):
    np.save("labels.npy", [0, 1, 1])
    np.save("scores.npy", [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
    command = "eval scores.npy --truth labels.npy --true labels --proba scores --json"
    assert run(command).metrics["recall"] == 0.5
    np.save("labels.npy", [0, 1])
    assert "scores.npy has 3 rows and labels.npy has 2 rows" in run(command).err
    Path("labels.npy").write_text("labels\n0\n1\n1\n")
    assert "needs --on" in run(command).err
