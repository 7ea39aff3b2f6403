"""`copy_to` and `streammetrics copy`."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.cli import main
from streammetrics.monitor import Monitor
from streammetrics.monitor.copying.copier import MonitorCopier

from .streams import START, counts, finished, label, one_pass, plain, predict, started, stream, template
from .test_schemas import version_1_pass, version_1_rows


@pytest.fixture
def old_path(tmp_path):
    return tmp_path / "old.db"


def half_done(place, window, rows, **settings):
    """200 rows are joined, 50 predictions wait, and so do 50 labels."""
    monitor = Monitor(place, window, **settings)
    predict(monitor, rows, slice(250))
    label(monitor, rows, np.r_[:200, 250:300])
    return monitor


@pytest.mark.parametrize("keep", [None, "1h"])
def test_a_copy_has_everything_there_and_back(old_path, place, tmp_path, keep):
    rows = stream(300)
    rows.scores[::20] = np.nan
    window = template(keep, nan_policy="omit")
    old = half_done(old_path, window, rows)
    old.log_predictions(rows.ids, rows.scores / 2, time=rows.time, by=rows.by, model="v2")
    there = old.copy_to(place)
    for new in (there, there.copy_to(tmp_path / "back.db")):
        assert new.models() == ["default", "v2"] and new.stats() == old.stats()
        for model in new.models():
            assert new.snapshot(model=model) == old.snapshot(model=model)
            assert new.scores(model=model) == old.scores(model=model)
            assert repr(new.coverage(model=model)) == repr(old.coverage(model=model))
            views = new._view(model), old._view(model)
            assert len({repr([view.traffic(0, 2**40), view.activity, view.delays]) for view in views}) == 1
        predict(new, rows)
        label(new, rows)
        assert new.snapshot(model="default") == one_pass(window, rows) and counts(new)["joined"] == 600
    with pytest.raises(FileExistsError):
        old.copy_to(place)


@pytest.mark.parametrize(
    "changes", [{"size": "2h", "step": "1h"}, {"size": "1d", "tz": "Asia/Kolkata"}, {"size": "1h", "keep": "2h"}]
)
def test_a_copy_with_other_panes(old_path, path, changes):
    rows, window = stream(300, hours=40), sm.Window(template().current(), **changes)
    new = half_done(old_path, template(), rows).copy_to(path, window)
    assert new.snapshot() == one_pass(window, rows, slice(200))
    predict(new, rows)
    rows.labels = 1 - rows.labels
    new.log_labels(rows.ids, rows.labels, replace=True)
    assert Monitor(path, window).snapshot() == one_pass(window, rows)
    assert new.coverage()[-1].share == 1


def test_a_copy_adds_and_drops_metrics(old_path, place, clock):
    def window(*metrics):
        return plain(sm.GroupBy(sm.Jackknife(sm.Collection(*metrics), buckets=8)))

    rows, matrix = stream(300), sm.ConfusionMatrix(threshold=0.3)
    old = Monitor(old_path, window(sm.Curves(), matrix), wait="1h")
    for part in (slice(100), slice(100, 200)):  # the first are forgotten by the time of the copy
        clock.now += 7200
        predict(old, rows, part)
        label(old, rows, part)
    predict(old, rows, slice(200, 300))
    new = old.copy_to(place, window(matrix, sm.LogLoss()))
    rows.labels[100:] = 1 - rows.labels[100:]
    new.log_labels(rows.ids[100:], rows.labels[100:], replace=True)
    expected = matrix.empty().update(rows.labels, rows.scores).compute()
    expected |= sm.LogLoss().update(rows.labels[100:], rows.scores[100:]).compute()
    assert new.snapshot().total().total().compute() == expected and new.snapshot().count == 300
    assert sm.from_bytes(new.snapshot().to_bytes()) == new.snapshot()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, "country"),
        (None, ("country", "device")),
        (("country",), ("device", "country")),
        ("country", ("country", "device")),
    ],
)
def test_a_copy_gains_dimensions(old_path, place, before, after):
    rows, metric, part = stream(300), sm.LogLoss(), slice(250)
    columns = {"country": rows.by.astype(object), "device": (rows.ids % 2).astype(object)}

    def by(names, part):
        return columns[names][part] if isinstance(names, str) else names and {n: columns[n][part] for n in names}

    old = Monitor(old_path, plain(sm.GroupBy(metric) if before else metric, keep="2h"))
    old.log_predictions(rows.ids[part], rows.scores[part], time=rows.time[part], by=by(before, part))
    label(old, rows, slice(200))
    new, part = old.copy_to(place, window := plain(sm.GroupBy(metric), keep="2h")), slice(250, None)
    assert new.snapshot().total().total() == (old.snapshot().total().total() if before else old.snapshot().total())
    if before == ("country",):
        with pytest.raises(sm.InputError, match="lacks a dimension"):
            new.log_predictions(-1, 0.5, by={"device": 1})
    new.log_predictions(rows.ids[part], rows.scores[part], time=rows.time[part], by=by(after, part))
    label(new, rows)
    for name in columns.keys() - {"country" if before else ""}:
        columns[name][:250] = None
    assert new.snapshot() == window.update(rows.labels, rows.scores, time=rows.time, by=by(after, slice(None)))
    groups = set(new.snapshot().total().keys())
    assert set(new._view().traffic(0, 2**40).groups) == set(new.scores().total().keys()) == groups


def test_a_copy_changes_the_wait_and_keeps_defaults_that_were_due(old_path, path, clock):
    old = Monitor(old_path, plain(), wait="1h", default_label=0)
    old.log_predictions([1, 2], [1, 1], time=START)
    clock.now += 3000
    old.log_predictions([3], [1], time=START)
    clock.now += 1000
    new = old.copy_to(path, wait="1d")
    assert new.snapshot() == old.snapshot() and counts(new) == {"joined": 2, "defaulted": 2, "pending_predictions": 1}
    clock.now += 7200
    new.log_labels(3, 1)
    assert new.snapshot() == plain().update([0, 0, 1], [1, 1, 1], time=START)


@pytest.mark.parametrize(
    ("window", "message"),
    [
        (sm.Window(template().current(), "45m"), "would cut"),
        (sm.Window(template().current(), "1d", tz="Asia/Kathmandu"), "would cut"),
        (plain(sm.LogLoss()), "other containers"),
        (plain(sm.GroupBy(sm.Jackknife(sm.LogLoss()))), "other containers"),
        (plain(sm.GroupBy(sm.Regression())), "none of the monitor's metrics"),
        (plain(sm.GroupBy(sm.Collection(sm.LogLoss(), sm.ConfusionMatrix(["a", "b"])))), "cannot take what was logged"),
    ],
)
def test_a_copy_that_would_lose_history_is_refused(old_path, path, window, message):
    with half_done(old_path, template(), stream(300, hours=30)) as old, pytest.raises(sm.InputError, match=message):
        old.copy_to(path, window)
    assert [*path.parent.iterdir()] == [old_path]


def test_a_killed_copy_leaves_no_new_monitor(old_path, place, monkeypatch):
    with half_done(old_path, template(), stream(300)) as old:
        snapshot = old.snapshot()
    before = old_path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(MonitorCopier, "_copy_group_counts", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        assert not finished(started(old.copy_to, place))
    with pytest.raises(FileNotFoundError):
        Monitor(place)
    with old.copy_to(place) as new:
        assert new.snapshot() == snapshot and old_path.read_bytes() == before
    assert {file.name for file in old_path.parent.iterdir()} <= {"old.db", "monitor.db"}


@pytest.mark.parametrize("name", ["version_1.db", "version_2.db"])
def test_a_copy_of_an_older_schema(old_path, place, clock, name):
    shutil.copy(stored := Path(__file__).with_name(name), old_path)
    clock.now, old, rows = 1_700_100_000, Monitor(old_path, read_only=True), version_1_rows()
    new = old.copy_to(place)
    assert (new.snapshot(), new.scores(), new.stats()) == (old.snapshot(), old.scores(), old.stats())
    assert old_path.read_bytes() == stored.read_bytes()
    if name == "version_1.db":
        predict(new, rows)
        label(new, rows)
        assert new.snapshot() == version_1_pass(slice(200))


def test_the_command(old_path, place, tmp_path, capsys):
    rows = stream(300)
    half_done(old_path, template("30d"), rows)
    assert main(["copy", str(old_path), str(place), "--step", "1h", "--keep", "all", "--wait", "2d"]) == 0
    assert "Joined: 200. Waiting: 100." in capsys.readouterr().err
    assert Monitor(place, wait="2d").snapshot() == one_pass(sm.Window(template().current(), "1h"), rows, slice(200))
    assert main(["copy", str(old_path), str(tmp_path / "months.db"), "--size", "1mo", "--keep", "all"]) == 0
    monthly = one_pass(sm.Window(template().current(), "1mo"), rows, slice(200))
    assert Monitor(tmp_path / "months.db").snapshot() == monthly
    (window := plain(sm.GroupBy(sm.LogLoss()))).save(tmp_path / "template.sm")
    assert main(["copy", str(place), str(tmp_path / "new.db"), "--template", str(tmp_path / "template.sm")]) == 0
    assert Monitor(tmp_path / "new.db").snapshot() == one_pass(window, rows, slice(200))
    assert main(["copy", str(old_path), str(place)]) == 2 and "exists already" in capsys.readouterr().err


@pytest.mark.parametrize("columns", [2, 3])
def test_a_copy_can_take_scores_of_any_scale(path, tmp_path, columns):
    truth, scores = np.arange(30) % columns, np.random.default_rng(0).dirichlet([1] * columns, 30)
    scores[20:] *= 7
    old, window = Monitor(path, sm.Window(sm.Curves(), "1h")), sm.Window(sm.Curves(one_vs_rest=True), "1h")
    old.log_predictions(range(20), scores[:20])
    old.log_labels(range(10), truth[:10])
    with pytest.raises(sm.InputError, match="one_vs_rest=True"):
        old.log_predictions(range(20, 30), scores[20:])
    new = old.copy_to(tmp_path / "new.db", window)
    new.log_predictions(range(20, 30), scores[20:])
    new.log_labels(range(30), truth)
    assert new.snapshot().total() == sm.Curves(one_vs_rest=True).update(truth, scores)
