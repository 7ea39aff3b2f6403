"""Several models on one stream of labels."""

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.writing import compaction

from .streams import START, counts, finished, label, one_pass, plain, started, stream, template

MODELS = (None, "v2", "canary: 50%|'x'")


def log(monitor, rows, model, part=slice(None)):
    scores = rows.scores[part] ** (1 + MODELS.index(model))
    monitor.log_predictions(rows.ids[part], scores, time=rows.time[part], by=rows.by[part], model=model)


def expected(window, rows, model, part=slice(None)):
    scores = rows.scores[part] ** (1 + MODELS.index(model))
    return window.empty().update(rows.labels[part], scores, time=rows.time[part], by=rows.by[part])


@pytest.mark.parametrize(("seed", "keep"), [(0, None), (1, "1h")])
def test_a_label_joins_every_model_in_any_order(place, monkeypatch, seed, keep):
    monkeypatch.setattr(compaction, "_ROOM", 2000)
    monitor, rows, rng = Monitor(place, template(keep)), stream(300), np.random.default_rng(seed)
    shares = dict(zip((*MODELS, "labels"), (rows.ids, rows.ids, rows.ids[::3], rows.ids[:280]), strict=True))
    calls = [(model, part) for model, ids in shares.items() for part in np.array_split(rng.permutation(ids), 5)] * 2
    for at in rng.permutation(len(calls)):
        model, part = calls[at]
        label(monitor, rows, part) if model == "labels" else log(monitor, rows, model, part)
    assert sorted(monitor.models()) == sorted(model or "default" for model in MODELS)
    for model in MODELS:
        own, name = shares[model], model or "default"
        assert monitor.snapshot(model=name) == expected(template(keep), rows, model, own[own < 280])
        scores = monitor.scores(model=name)
        assert scores.count + scores.expired == len(own)
    assert counts(monitor) == {"joined": 654, "pending_predictions": 46, "duplicates": 980}


def test_corrections_and_default_labels_reach_every_model(place, clock):
    monitor, rows = Monitor(place, template(), wait="1h", default_label=0), stream(100)
    for model in MODELS[:2]:
        log(monitor, rows, model)
    monitor.log_labels(rows.ids[:60], 1 - rows.labels[:60])
    monitor.log_labels(rows.ids[:60], rows.labels[:60], replace=True)
    clock.now += 3700
    rows.labels[60:] = 0
    for is_stored in (False, True):
        for model in MODELS[:2]:
            assert monitor.snapshot(model=model or "default") == expected(template(), rows, model)
            assert monitor._view(model or "default").traffic(0, 2**40).labels.sum() == 100
        assert counts(monitor).items() >= {"joined": 200, "defaulted": 80, "corrected": 60}.items()
        assert "unmatched" not in counts(monitor) and counts(monitor).get("pending_labels", 0) == is_stored
        monitor.log_labels(-1, 0)
    rows.labels[60:] = 1
    monitor.log_labels(rows.ids[60:], rows.labels[60:], replace=True)
    assert monitor.snapshot(model="v2") == expected(template(), rows, "v2")


def test_each_model_has_its_own_coverage_and_delays(place, clock):
    monitor = Monitor(place, plain(), wait="1h")
    for model in ("live", "shadow"):
        monitor.log_predictions([1, 2], [1, 1], time=START, model=model)
        clock.now += 100
    monitor.log_labels(1, 1)
    assert [monitor.coverage(model=model)[0][2:5] for model in monitor.models()] == [(2, 1, 200), (2, 1, 100)]
    for _ in range(7):  # so that the clock is believed, and the waiting predictions are swept
        clock.now += 3600
        monitor.log_predictions(3, 1, time=START, model="live")
    assert not monitor._store.read(lambda transaction: transaction.entries([2]))
    assert [*monitor._views()] == ["live"] and monitor.stats()["pending_predictions"] == 1


def test_a_model_must_be_named_where_there_are_several(path):
    monitor = Monitor(path, plain())
    assert monitor.models() == [] and monitor.snapshot(model="v1").count == 0
    monitor.log_predictions(1, 1, model="v1")
    monitor.log_labels(1, 1)
    assert monitor.snapshot().count == 1
    monitor.log_predictions(1, 0, model="v2")
    for read in (monitor.snapshot, monitor.scores, monitor.coverage):
        with pytest.raises(sm.InputError, match=r"model= with one of .*'v1', 'v2'"):
            read()
        with pytest.raises(sm.InputError, match="'v3', which has logged no"):
            read(model="v3")
    assert monitor.snapshot(model="v2").compute()["accuracy"] == 0
    for odd in (["v1"], 2, ""):
        with pytest.raises(sm.InputError, match="model is"):
            monitor.log_predictions(5, 1, model=odd)


def test_the_same_ids_under_two_groups_are_conflicts(place):
    monitor = Monitor(place, plain(sm.GroupBy(sm.ConfusionMatrix())))
    for version in ("v1", "v2"):
        monitor.log_predictions(range(5), [1] * 5, by=version)
    assert counts(monitor) == {"pending_predictions": 5, "conflicts": 5}
    assert [count for count, _ in monitor._view().group_conflicts.values()] == [5]


def test_models_and_labels_from_processes_of_their_own(place):
    monitor, rows = Monitor(place, template()), stream(400)
    one_pass(template(), rows)  # so that the children need not load the kernels

    def write(model):
        for part in np.split(rows.ids, 20):
            label(monitor, rows, part) if model == "labels" else log(monitor, rows, model, part)

    assert finished(*(started(write, model) for model in (*MODELS, "labels")))
    assert all(monitor.snapshot(model=model or "default") == expected(template(), rows, model) for model in MODELS)
    assert counts(monitor) == {"joined": 1200}
