"""Live members, what results declare, and costs that must not grow with what is held."""

import itertools
import math
import threading

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.core.metric_spec import MetricSpec

from .subjects import SUBJECTS, Overshoot, draw, empty, filled


def test_members_are_live_and_can_be_updated():
    groups = sm.GroupBy(sm.Collection(sm.Mean(), sm.Regression())).update([1], [1], values=[1], by="a")
    group, mean = groups["a"], groups["a"][sm.Mean]
    for _ in range(3):
        groups.update([1], [2], values=[3], by="a")
        mean.update(5)
    assert group is groups["a"] and (mean.count, group[sm.Regression].count, groups.count) == (7, 4, 7)
    assert sm.from_bytes(groups.to_bytes())["a"][sm.Mean] == mean


@pytest.mark.parametrize("replace", [sm.Collection.reset, lambda c: c.load_state_dict(c.empty().state_dict())])
def test_a_group_keeps_its_last_state_when_its_container_is_reset(replace):
    both = sm.Collection({"all": sm.Mean(), "by": sm.GroupBy(sm.Collection(sm.Mean()))}).update([1], by="a")
    overall, group = both["all"], both["by"]["a"]
    mean = group[sm.Mean]
    replace(both.update([3], by="a")).update([10], by="a")
    assert (overall.mean(), mean.mean(), both["by"]["a"][sm.Mean].mean()) == (10, 2, 10)
    assert group.update([5]).count == mean.count == 3 and both["by"].count == 1


def test_resetting_one_member_leaves_the_others():
    both = sm.Collection(sm.LogLoss(), sm.Curves()).update(1, 0.5).update(1, 0.5)
    both[sm.LogLoss].reset()
    assert (both.update(1, 0.5).count, both[sm.Curves].count) == (1, 3)


def test_a_last_nul_is_part_of_a_label():
    single = sm.ConfusionMatrix().update("a\0", "a").update("a\0", "a").update("a\0", "a")
    assert single == sm.ConfusionMatrix().update(["a\0"] * 3, ["a"] * 3) and single.accuracy() == 0


@pytest.mark.parametrize("between", [lambda inner: inner, sm.Collection])
def test_row_order_does_not_show_in_nested_windows(between):
    template, found = sm.Window(between(sm.Window(sm.Mean(), "1s", keep="1s")), "10s", keep="10s"), set()
    for times in itertools.permutations([0, 1, 2, 10, 12]):
        window = template.empty()
        for time in times:
            assert window.update(1, time=time).count
        found.add(window.to_bytes())
    assert found == {template.update([1] * 5, time=[0, 1, 2, 10, 12]).to_bytes()} and template.expired == 3


@pytest.mark.parametrize("others", [[], [sm.Regression()]])
def test_a_collections_ignore_reaches_a_metric_that_takes_none(others):
    both = sm.from_bytes(sm.Collection(Overshoot(), *others, ignore=-1).to_bytes()).update([2, -1], [2, 2])
    assert (both[Overshoot].count, both.compute()["overshoot"]) == (1, 0)


@pytest.mark.parametrize("mean_first", [False, True])
def test_ignore_goes_by_the_truth_where_the_rows_are_the_same(mean_first):
    members = [sm.LogLoss(), sm.Mean()][:: -1 if mean_first else 1]
    template, scores = sm.Collection(*members, ignore=-100), [[0.5, 0.5]] * 2
    assert template.empty().update([0, -100], scores, values=[0.7, 0]).compute()["mean"] == 0.7
    assert template.empty().update([0, 1], scores, values=[-100, 0]).compute()["mean"] == -50
    assert template.empty().update([0, -100], scores, values=[-100, 1, 2]).compute()["mean"] == 1.5


def test_worst_leaves_out_groups_where_the_metric_is_undefined():
    groups = sm.GroupBy(sm.ConfusionMatrix(threshold=0.5)).update([0, 1, 1], [0.1, 0.9, 0.1], by=["a", "b", "b"])
    assert groups.worst("recall") == [("b", 0.5)]


@pytest.mark.parametrize("keys", [np.arange(2000), np.arange(2000).astype(str)])
def test_too_many_groups_are_refused_before_any_is_tallied(keys, monkeypatch):
    monkeypatch.setattr("streammetrics.compose.keyed.MAX_CELLS", 1000)
    monkeypatch.setattr(MetricSpec, "tally", None)
    with pytest.raises(sm.InputError, match="over 1,000 groups"):
        sm.GroupBy(sm.Mean()).update(np.ones(len(keys)), by=keys)


def test_the_limit_on_nesting():
    nested = sm.Mean()
    for _ in range(250):
        nested = sm.Collection(nested)
    assert sm.from_bytes(nested.update([1, 3]).to_bytes()).compute() == {"mean": 2}
    with pytest.raises(sm.InputError, match="300 deep"):
        for _ in range(150):
            nested = sm.Collection(nested)


def test_thirty_thousand_cutoffs():
    values = sm.Collection(sm.TopK(range(1, 30000)), sm.Mean()).update([0, 2], [[3, 2, 1]] * 2, values=1).compute()
    assert [values[f"accuracy@{k}"] for k in (1, 2, 3, 29999)] == [0.5, 0.5, 1, 1]


@pytest.mark.parametrize("name", SUBJECTS)
def test_chosen_keys_and_calling_agree_with_compute(name):
    subject, rows = filled(name), draw(name, 1, 20)
    every = subject.compute()
    for key in list(every)[:: max(len(every) // 5, 1)]:
        np.testing.assert_equal(subject.compute(keys=[key], prefix="a "), {f"a {key}": every[key]})
    np.testing.assert_equal(subject(**rows), empty(name).update(**rows).compute())
    with pytest.raises(sm.InputError, match="'nothing' is not a key"):
        subject(**rows, keys=["nothing"])
    assert subject == filled(name).update(**rows)


def test_only_chosen_keys_are_worked_out(monkeypatch):
    both = sm.Collection(sm.LogLoss(), sm.Curves()).update([0, 1], [0.5, 0.5])
    monkeypatch.setattr(sm.Curves, "_values", None)
    assert both.compute(keys=["log_loss"]) == {"log_loss": pytest.approx(math.log(2))}
    with pytest.raises(TypeError, match="callable"):  # so the other keys do go that way
        both.compute()


def test_keys_for_each_class():
    matrix = sm.ConfusionMatrix(3).update([0, 1, 1, 2], [0, 1, 2, 2])
    assert matrix.compute(per_class=True).items() >= {"recall/1": 0.5, "precision/2": 0.5, "jaccard/0": 1}.items()
    for names in (["cat", "dog", "eel"], {1: "dog"}, {"1": "dog"}, np.array(["cat", "dog", "eel"])):
        assert matrix.compute(per_class=names)["recall/dog"] == 0.5
    assert matrix.compute(per_class=["crane"] * 3)["recall/crane (1)"] == 0.5
    assert matrix.interval("recall/1")[0] < 0.5 and matrix.higher_is_better("recall/1")
    groups = sm.GroupBy(sm.Curves()).update([0, 1, 2], np.eye(3), by="a")
    assert groups.compute(keys=["a/roc_auc/2"]) == {"a/roc_auc/2": 1}


def test_directions():
    members = sm.Collection({"r": sm.Regression(), "own": Overshoot(), "q": sm.Ranking(3)})
    keys = ["r/mae", "r/r2", "r/bias", "own/overshoot", "q/ndcg@3"]
    assert [*map(members.higher_is_better, keys)] == [False, True, None, None, True]


def test_a_slow_read_stalls_no_other_accumulator():
    entered, leave = threading.Event(), threading.Event()

    class Slow(Overshoot):
        def _tally(self, rows):
            if rows.size > 1:
                entered.set()
                assert leave.wait(60)
            return super()._tally(rows)

    slow = Slow().update(1, 2).update(1, 2).update(1, 2)
    reader = threading.Thread(target=slow.compute)
    reader.start()
    assert entered.wait(60)
    assert sm.Mean().update(1).update(3).mean() == 2 and reader.is_alive()
    leave.set()
    reader.join()
    assert slow.count == 3


@pytest.mark.parametrize("keep", [None, "1d"])
def test_a_small_batch_and_the_newest_window_touch_few_cells(keep, monkeypatch):
    window = sm.Window(sm.Mean(), "2s", step="1s", keep=keep).update(np.arange(50_000), time=np.arange(50_000))
    sizes, add = [], MetricSpec.add
    monkeypatch.setattr(MetricSpec, "add", lambda *given: sizes.extend(len(s.counts) for s in given[1]) or add(*given))
    for step in range(50_000, 50_020):
        assert window.update(step, time=step).compute() == window.current().compute() == {"mean": step - 0.5}
    assert 0 < max(sizes) <= 20 and window.count == 50_020
