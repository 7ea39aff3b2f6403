import os
import signal

import numpy as np
import pytest

import streammetrics as sm

from .rows import CASES, example, one_pass, table

dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("dask_client")


def frame(partitions=20):
    return dd.from_pandas(pd.DataFrame(table()), npartitions=partitions)


@pytest.mark.parametrize("case", CASES)
def test_it_gives_the_bytes_of_one_pass(case):
    template, columns = CASES[case]
    assert sm.evaluate(frame(), template, **columns).to_bytes() == one_pass(case).to_bytes()
    assert template.count == 0


def test_empty_partitions_and_a_used_template_add_nothing():
    rows, used = frame(), sm.Mean().update([5])
    assert sm.evaluate(rows[rows.grade > 9], used, y_true="grade") == sm.Mean()
    heaviest = table()["weight"].max()
    assert sm.evaluate(rows[rows.weight == heaviest], used, y_true=" Weight") == sm.Mean().update(heaviest)
    assert sm.evaluate(frame(1), used, y_true="weight") == one_pass("values")


def test_states_merge_on_the_workers_as_a_tree(dask_client):
    with pytest.importorskip("distributed").get_task_stream(dask_client) as stream:
        sm.evaluate(frame(), sm.Mean(), y_true="weight")
    tasks = [str(task["key"]).partition("-")[0] for task in stream.data]
    assert (tasks.count("accumulate"), tasks.count("merged")) == (20, 3 + 1)


@pytest.mark.parametrize("case", ["scores", "query"])
def test_a_worker_killed_mid_job_changes_nothing(case, tmp_path, dask_client):
    def die_once(part):
        # A worker dies at its fourth partition, so that it takes finished work with it.
        with open(tmp_path / str(os.getpid()), "a") as tally:
            if len(part) and tally.write("x") and tally.tell() == 4:
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return part
                os.kill(os.getpid(), signal.SIGKILL)
        return part

    dask_client.wait_for_workers(2)
    rows, (template, columns) = frame(), CASES[case]
    total = sm.evaluate(rows.map_partitions(die_once, meta=rows.head(0)), template, **columns)
    assert (tmp_path / "killed").exists()
    assert total.to_bytes() == one_pass(case).to_bytes()


def test_refusals_name_the_place():
    rows = pd.DataFrame({"x": [1, 2, 3, None]})
    with pytest.raises(sm.InputError, match=r"partition 1: row 1, column 'x' has NaN"):
        sm.evaluate(dd.from_pandas(rows, npartitions=2), sm.Mean(), y_true="x")
    with pytest.raises(sm.InputError, match="no column 'nope'"):
        sm.evaluate(frame(), sm.Mean(), y_true="nope")
    with pytest.raises(sm.InputError, match="Dask Series"):
        sm.evaluate(frame().grade, sm.Mean(), y_true="grade")


def test_the_example(capsys):
    example("dask_frame")["main"]()
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert sum(int(words[1]) for words in lines) == 100_000
    assert [float(words[-1]) for words in lines] == pytest.approx([0.8 + 0.2 / 3] * 2, abs=0.01)


@pytest.mark.parametrize(
    ("truth", "predicted", "settings"),
    [
        ([True, False, None, True], [1, 0, 1, 1], {"nan_policy": "omit"}),
        ([1, 0], [1.0, 0.0], {}),
        ([1, -100], [1, 0], {"ignore": -100}),
        ([1, 0], [np.array([0.25, 0.75]), np.array([0.75, 0.25])], {}),
    ],
)
def test_objects_that_dask_made_text_are_refused_with_a_cure(truth, predicted, settings):
    rows = pd.DataFrame({"y": pd.Series(truth, dtype=object), "p": pd.Series(predicted, dtype=object)})
    template = sm.ConfusionMatrix(**settings)
    with pytest.raises(sm.InputError, match="Dask made text"):
        sm.evaluate(dd.from_pandas(rows, npartitions=1), template, y_true="y", y_pred="p")
    with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):
        assert sm.evaluate(dd.from_pandas(rows, npartitions=1), template, y_true="y", y_pred="p").accuracy() == 1


def test_units():
    rows, template = pd.DataFrame({"x": range(90), "u": np.arange(90) // 3}), sm.Jackknife(sm.Mean())
    total = sm.evaluate(dd.from_pandas(rows, npartitions=4), template, y_true="x", unit="u")
    assert total == template.update(rows.x, unit=rows.u)


def test_two_spellings_of_a_label_are_refused_though_no_worker_sees_both():
    labels = ["legit"] * 10 + ["LEGIT"] * 10
    rows = dd.from_pandas(pd.DataFrame({"y": labels, "p": labels}), npartitions=2)
    with pytest.raises(sm.InputError, match="exact_labels=True"):
        sm.evaluate(rows, sm.ConfusionMatrix(), y_true="y", y_pred="p")
    exact = sm.evaluate(rows, sm.ConfusionMatrix(), y_true="y", y_pred="p", exact_labels=True)
    assert exact == sm.ConfusionMatrix().update(labels, labels)
