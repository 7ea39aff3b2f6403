"""eval --find, --id and --metric."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streammetrics.cli import find
from streammetrics.sources import files
from streammetrics.sources.formats import text

EVAL = "eval rows --true y --proba p"


@pytest.fixture
def rows():
    """The model is wrong for the oldest tenth, and worst on the row named u7."""
    random, age = np.random.default_rng(0), np.repeat(np.arange(100), 12)
    y, is_wrong = random.integers(0, 2, len(age)), random.random(len(age)) < np.where(age >= 90, 0.7, 0.05)
    p = np.where(y != is_wrong, 0.8, 0.2)
    p[7] = abs(y[7] - 0.999)
    names = [f"u{number}" for number in range(len(age))]
    return pd.DataFrame({"user": names, "y": y, "p": p, "age": age, "os": random.choice(["ios", "android"], len(age))})


def first_worst(report):
    """Return the name of the row whose prediction is surest and wrong."""
    return re.search(r"\n(\S+) +(0 +0\.9990|1 +0\.0010+)\n", report)[1]


@pytest.mark.parametrize("form", ["to_csv", "to_parquet"])
def test_a_slice_of_a_sorted_numeric_column_is_found_and_the_state_is_unchanged(run, rows, monkeypatch, form):
    monkeypatch.setattr(text, "BLOCK_BYTES", 8192)
    getattr(rows, form)("rows")
    result = run(f"{EVAL} --find age,os --id user --metric accuracy --save found")
    assert re.search(r"age (= )?>= 90 +120 ", result.out), result.out
    assert (first_worst(result.out), result.err) == ("u7", "")
    run(f"{EVAL} --save plain")
    assert Path("found").read_bytes() == Path("plain").read_bytes()


def test_rows_are_named_by_their_line(run, rows):
    lines = rows.to_csv().splitlines(keepends=True)
    assert first_worst(run(f"{EVAL} --find os", rows="Title\n\n" + "".join(lines)).out) == "11"
    Path("a").write_text("".join(lines[:5]))
    Path("b").write_text("".join(lines[:1] + lines[5:]))
    assert first_worst(run("eval a b --true y --proba p --find os").out) == "b:5"


def test_columns_from_the_truths_file_and_the_page(run, rows):
    rows[["user", "p"]].to_csv("rows")
    rows[["user", "y", "age"]][:0:-1].to_csv("truth")
    flags = "--truth truth --on user --allow-unmatched --find age --id user --html page --require 'accuracy>0.99'"
    assert run(f"{EVAL} {flags}").status == 1
    page = Path("page").read_text(encoding="utf-8")
    assert all(words in page for words in ("&gt;= 90", ">u7<", "left out 1 row", "accuracy&gt;0.99, since it is"))


def test_rows_count_once_when_the_reading_starts_over(run, rows, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(files, "_UPDATE_BYTES", 0)
    rows.assign(user=[*range(len(rows) - 1), "last"]).to_csv("rows")
    result = run(f"{EVAL} --find age --id user --metric accuracy --json")
    assert re.search(r">= 90 +120 ", result.err) and first_worst(result.err) == "7"
    assert 0.8 < result.metrics["accuracy"] < 0.95


@pytest.mark.parametrize(
    ("values", "edges"),
    [
        (np.arange(1000), [100, 250, 500, 750, 900]),
        (np.arange(1000) / 9973, [0.01, 0.025, 0.05, 0.075, 0.09]),
        ([0] * 990 + list(range(5, 25)), [10]),
        ([*range(100), "", "NA"], [10, 25, 50, 75, 90]),
        (np.arange(1000) % 12, None),
        ([f"{number:03}" for number in range(200)], None),
        ([*range(100), "unknown"], None),
    ],
)
def test_numbers_are_cut_at_round_quantiles(tmp_path, values, edges):
    pd.DataFrame({"x": values}).to_csv(tmp_path / "rows")
    with files.opened([tmp_path / "rows"]) as found:
        got = find.edges_of(found, files.as_stored, ["x"]).get("x")
    assert got == edges


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--find height", "no column 'height'"), ("--id name", "no column 'name'"), ("--metric f2", "Choose from")],
)
def test_unknown_names(run, rows, flags, message):
    result = run(f"{EVAL} {flags}", rows=rows.to_csv())
    assert (result.status, message in result.err) == (2, True)


def test_the_worst_query_is_named(run):
    rows = "q,y,s,lang\nfine,1,2.5,de\nfine,0,1,de\nbad,1,1,fr\nbad,0,2,fr\n"
    assert re.search(r"\nbad .*\nfine ", run("eval rows --true y --pred s --query q --find lang", rows=rows).out)
    run("trec qrels run --html page", qrels="lost 0 a 1\nq 0 a 1\n", run="q Q0 a 1 1 t\n")
    assert all(words in Path("page").read_text(encoding="utf-8") for words in (">lost<", "scored 0 for 1 query"))


def test_two_score_columns_have_the_keys_of_class_1(run, rows):
    rows.assign(q=1 - rows.p).to_csv("rows")
    assert re.search(r">= 90 .* recall ", run("eval rows --true y --proba q,p --find age --metric recall").out)


def test_a_mean_needs_a_direction_to_have_a_worse_slice(run, rows):
    rows.assign(right=(rows.p > 0.5) == rows.y).to_csv("rows")
    assert "--higher-is-better" in run("eval rows --mean right --find age").err
    assert re.search(r">= 90 +120 ", run("eval rows --mean right --find age --higher-is-better").out)
