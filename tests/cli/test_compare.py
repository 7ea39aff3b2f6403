"""streammetrics compare, as a release gate."""

from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm

IDS = np.arange(600)
TRUTH, LUCK = IDS % 2, np.random.default_rng(0).random(600)
GROUPS = np.where(IDS < 150, "<i>x.y", "rest")


@pytest.fixture
def states(run):
    """b is better overall, and worse in one group."""
    empty, saved = sm.GroupBy(sm.Jackknife(sm.ConfusionMatrix(), 16)), {}
    for name, right in {"a": 0.7, "b": np.where(IDS < 150, 0.45, 0.95)}.items():
        saved[name] = empty.copy().update(TRUTH, TRUTH ^ (right < LUCK), by=GROUPS, unit=IDS)
        saved[name].save(f"{name}.state")
    return saved.values()


def test_json_is_what_python_gives(run, states):
    found = run("compare a.state b.state --json --level 0.9 --per-class").metrics
    assert found == {key: one._asdict() for key, one in sm.compare(*states, level=0.9, per_class=True).items()}
    assert (found["recall/1"]["better"], found["<i>x.y/accuracy"]["better"]) == ("b", "a")


def test_from_files_whose_rows_and_ids_are_written_differently(run):
    rows = [
        (f"{unit}", f"{truth},{truth ^ (luck > 0.7):d}")
        for unit, truth, luck in zip(IDS // 3, TRUTH, LUCK, strict=True)
    ]
    old = "user,label,guess\n" + "".join(f"{unit},{rest}\n" for unit, rest in rows)
    new = "".join(f'{{"user": "{unit // 3}", "label": {unit % 2}, "guess": {unit % 2}}}\n' for unit in IDS[::-1])
    for name in ("old.csv", "new.jsonl"):
        command = f"eval {name} --true label --pred guess --unit user --save {name}.state"
        assert run(command, old_csv=old, new_jsonl=new).status == 0
    found = run("compare old.csv.state new.jsonl.state --json --require 'f1_macro.low>0'").metrics["accuracy"]
    assert (found["difference"], found["better"]) == (pytest.approx(np.mean(LUCK > 0.7)), "b")


def test_gates(run, states):
    passed = run("compare a.state b.state --require 'f1_macro.low>-0.01' --require 'accuracy.p_value<0.05'")
    assert (passed.status, passed.out, passed.err) == (0, sm.compare(*states).report() + "\n", "")
    failed = run("compare a.state b.state --require '<i>x.y/f1_macro.low>-0.01'")
    assert failed.status == 1 and failed.err.startswith("Failed: <i>x.y/f1_macro.low>-0.01, since it is -0.")
    wrong = run("compare a.state b.state --require 'f1_macro>0'")
    assert wrong.status == 2 and "'f1_macro.low'" in wrong.err


def test_a_gate_fails_where_there_is_no_interval(run):
    sm.GroupBy(sm.Jackknife(sm.Mean())).update(LUCK, by=IDS < 3, unit=IDS).save("a.state")
    assert run("compare a.state a.state --json").metrics["1/mean"]["low"] is None
    assert run("compare a.state a.state --require '1/mean.low>-1'").status == 1


def test_the_page(run, states, tmp_path):
    assert run("compare a.state b.state --html page.html --metric f1_macro").status == 0
    page = (tmp_path / "page.html").read_text()
    assert "f1_macro by group" in page and "<svg" in page and "&lt;i&gt;x.y" in page and "<i>" not in page


def test_a_url_is_never_repeated(run, states, tmp_path, monkeypatch):
    url = "postgresql://me:secret@localhost/metrics"
    monkeypatch.setattr("streammetrics.cli.options.load", lambda _: sm.load("a.state"))
    assert run(f"compare {url} a.state --html page.html").status == 0
    assert "secret" not in (tmp_path / "page.html").read_text()
    monkeypatch.setattr("streammetrics.cli.options.load", lambda _: sm.Mean())
    assert run(f"compare {url} a.state").err.startswith("streammetrics: a PostgreSQL monitor has no units")


def test_a_warning_leaves_the_json_whole(run):
    for name in "ab":
        sm.Jackknife(sm.Curves()).update(IDS < 20, LUCK, unit=IDS).save(name)
    done = run("compare a b --json")
    assert done.metrics["roc_auc"]["difference"] == 0 and done.err.count("may be too narrow") == 1


def test_the_advice_for_different_rows_is_in_flags_and_works(run):
    for name, ids in {"a": IDS, "twice": IDS.repeat(2), "half": IDS[:300]}.items():
        sm.Jackknife(sm.Mean()).update(LUCK[ids], unit=ids).save(name)
    refused = run("compare a twice")
    assert refused.status == 2 and "give --allow-different-rows" in refused.err and "give --unpaired" in refused.err
    assert "=" not in refused.err
    assert run("compare a twice --allow-different-rows --json").metrics["mean"]["difference"] == 0
    found = run("compare a half --unpaired --json").metrics["mean"]
    assert found["low"] < found["difference"] == pytest.approx(LUCK[:300].mean() - LUCK.mean())


def test_a_fall_in_auc_is_named_when_accuracy_could_be_chance(run, tmp_path):
    right = np.where(TRUTH ^ (LUCK > 0.8), 1, -1)
    sureness = {"old": np.where(LUCK > 0.8, 0.1, 0.4), "new": np.where(LUCK > 0.8, 0.4, 0.1)}
    (tmp_path / "private").mkdir()
    for name, sure in sureness.items():
        both = sm.Jackknife(sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.Curves()))
        both.update(TRUTH, 0.5 + right * sure, unit=IDS).save(f"private/{name}.state")
    done = run("compare private/old.state private/new.state --html page.html --require 'roc_auc.low>0'")
    page = (tmp_path / "page.html").read_text()
    for shown in (done.out, page):
        opening = shown[shown.index("The difference in accuracy could be chance: new has") :][:330]
        assert "But old is better by" in opening and "roc_auc (-0.3" in opening
        assert "private" not in shown and "max_error" not in shown
    assert done.status == 1 and "roc_auc.low&gt;0.0, since it is -0." in page


def test_a_difference_that_has_no_interval_is_named_too(run):
    for name, sure in {"a": np.where(LUCK > 0.8, 0.1, 0.4), "b": np.where(LUCK > 0.8, 0.4, 0.1)}.items():
        both = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.Curves())
        both.update(TRUTH, 0.5 + np.where(TRUTH ^ (LUCK > 0.8), sure, -sure), 1 + IDS % 3).save(name)
    assert "no interval to judge the difference in roc_auc (-0.3" in run("compare a b --unpaired").out


def test_a_comparison_opens_with_the_groups_won_and_lost(run, states):
    assert "Of 2 groups, b wins 1 (rest) and loses 1 (<i>x.y) by accuracy." in run("compare a.state b.state").out


def test_three_states_give_a_leaderboard(run, tmp_path):
    models = {}
    for name, right in {"poor": 0.6, "good": 0.9, "fair": 0.75}.items():
        models[name] = sm.Jackknife(sm.ConfusionMatrix(), 64).update(TRUTH, TRUTH ^ (right < LUCK), unit=IDS)
        models[name].save(f"{name}.state")
    command = "compare poor.state good.state fair.state"
    assert run(f"{command} --json").metrics["accuracy"] == [one._asdict() for one in sm.compare(models)["accuracy"]]
    done = run(f"{command} --html page.html --require 'good/accuracy.worst_rank<=1'")
    assert done.status == 0 and "good is the best" in done.out and "good is the best" in Path("page.html").read_text()
    assert run(f"{command} --require 'fair/accuracy.best_rank<=1'").status == 1


def test_files_of_one_name_stay_apart(run, states, tmp_path):
    (tmp_path / "new").mkdir()
    Path("b.state").rename("new/a.state")
    assert run("compare a.state new/a.state").out.startswith("a #2 against a #1: 600 rows")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.state plain.state", "plain.state has no units"),
        ("a.state other.state", "did not see the same units"),
        ("a.state none.state", "none.state"),
        ("a.state b.state --html b.state", "already an input"),
        ("a.state b.state --level 95", "level must be a number from 0 to 1"),
        ("a.state b.state --metric f2", "Choose from"),
        ("- -", "standard input"),
    ],
)
def test_no_result(run, states, words, message):
    sm.Mean().save("plain.state")
    next(iter(states)).empty().update(TRUTH, TRUTH, by=GROUPS, unit=IDS + 600).save("other.state")
    done = run(f"compare {words}")
    assert (done.status, done.out) == (2, "") and message in done.err
