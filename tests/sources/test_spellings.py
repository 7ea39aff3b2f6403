"""Labels that were typed in several ways, and words that stand for a missing value."""

import pandas as pd
import polars as pl
import pytest

import streammetrics as sm

COLUMNS = {"y_true": "y", "y_pred": "p"}
SOURCES = {
    "csv": lambda rows, write: write(rows.to_csv()),
    "two files": lambda rows, write: [write(rows[:2].to_csv(), "a"), write(rows[2:].to_csv(), "b")],
    "jsonl": lambda rows, write: write(rows.to_json(orient="records", lines=True)),
    "parquet": lambda rows, write: write(rows.to_parquet()),
    "pandas": lambda rows, _: rows,
    "categories": lambda rows, _: rows.astype("category"),
    "polars": lambda rows, _: pl.from_pandas(rows),
    "dask": lambda rows, _: pytest.importorskip("dask.dataframe").from_pandas(rows, chunksize=2),
}


def rows_with(label):
    return pd.DataFrame({"y": ["legit", "fraud", label], "p": ["legit", "legit", label]})


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("label", ["LEGIT", "legit.", "\uff4c\uff45\uff47\uff49\uff54"])
def test_a_second_spelling_is_refused_and_both_mends_work(write, source, label):
    given = source(rows := rows_with(label), write)
    with pytest.raises(sm.InputError, match=r"'legit'.*classes=.*exact_labels=True") as refusal:
        sm.evaluate(given, sm.ConfusionMatrix(), **COLUMNS)
    assert repr(label) in str(refusal.value)
    exact = sm.evaluate(given, sm.ConfusionMatrix(), **COLUMNS, exact_labels=True)
    assert exact == sm.ConfusionMatrix().update(rows.y, rows.p)
    declared, clean = sm.ConfusionMatrix(["legit", "fraud"]), rows_with("legit")
    assert sm.evaluate(given, declared, **COLUMNS) == declared.empty().update(clean.y, clean.p)


def test_partitions_are_compared_inside_containers():
    rows = SOURCES["dask"](rows_with("Legit").assign(g=[1, 1, 2]), None)
    with pytest.raises(sm.InputError, match="'Legit' and 'legit'"):
        sm.evaluate(rows, sm.GroupBy(sm.Collection(sm.ConfusionMatrix())), **COLUMNS, by="g")


@pytest.mark.parametrize(("classes", "exact"), [(["legit", "Legit", "fraud"], False), (["legit", "fraud"], True)])
def test_a_spelling_of_two_classes_or_an_exact_one_is_of_none(classes, exact):
    with pytest.raises(sm.InputError, match=r"row 2, column 'y' is 'LEGIT', which is not one of the classes"):
        sm.evaluate(rows_with("LEGIT"), sm.ConfusionMatrix(classes), **COLUMNS, exact_labels=exact)


@pytest.mark.parametrize("setting", ["ignore", "pos_label"])
def test_a_label_in_the_settings_is_a_spelling_too(setting):
    with pytest.raises(sm.InputError, match="'fraud', and another label is 'Fraud'"):
        sm.evaluate(rows_with("legit"), sm.ConfusionMatrix(**{setting: "Fraud"}), **COLUMNS)


def test_labels_that_only_look_alike():
    labels = ["A+", "A-", "C", "C#", "a", "A"]
    rows = pd.DataFrame({"y": pd.Categorical([*labels, "cat"], [*labels, "cat", "CAT"]), "p": "cat"})
    assert len(sm.evaluate(rows, sm.ConfusionMatrix(), **COLUMNS).labels) == 7


@pytest.mark.parametrize("word", ["null", "NULL", "NaN", "nan", "None", "N/A", "#N/A", "<NA>", "NA", "#REF!"])
@pytest.mark.parametrize("late", [0, 40])
def test_a_word_for_a_missing_value_is_one_unless_it_is_a_class(write, small_blocks, word, late):
    path = write("y,p\n" + f"{word},{word}\n" * late + f"cat,cat\ndog,{word}\n")
    with pytest.raises(sm.InputError, match=rf"nan_policy.*The text '{word}' stands for a missing value.*classes="):
        sm.evaluate(path, sm.ConfusionMatrix(["cat", "dog"] if word in ("NA", "#REF!") else None), **COLUMNS)
    omitting = sm.evaluate(path, sm.ConfusionMatrix(nan_policy="omit"), **COLUMNS)
    assert (omitting.labels, omitting.omitted) == (["cat"], late + 1)
    assert sm.evaluate(path, sm.ConfusionMatrix(["cat", "dog", word]), **COLUMNS).accuracy() == (late + 1) / (late + 2)
    assert sm.evaluate(path, sm.ConfusionMatrix(ignore=word), **COLUMNS).accuracy() == 0.5
