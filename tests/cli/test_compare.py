"""streammetrics compare, as a release gate."""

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
    for name, ids in {"a": IDS, "b": IDS.repeat(2)}.items():
        sm.Jackknife(sm.Mean()).update(LUCK[ids], unit=ids).save(name)
    done = run("compare a b --json")
    assert done.metrics["mean"]["difference"] == 0 and done.err.count("did not see the same rows") == 1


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
