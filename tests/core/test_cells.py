"""States of many cells: one formula serves one or all, and containers are right by default."""

import datetime as dt
import math
import time

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import Collection, GroupBy, Mean, Regression, Window
from streammetrics.core.metric_spec import MetricSpec
from streammetrics.monitor import Alert
from streammetrics.state.segments import distinct_pairs

from .subjects import SUBJECTS, Overshoot, draw, empty, take
from .test_right_or_refused import refused

pytestmark = pytest.mark.filterwarnings("error")
UNGROUPED = [name for name in SUBJECTS if "by" not in draw(name, 0, 1)]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", UNGROUPED)
def test_all_groups_at_once_agree_with_each_alone_to_the_bit(name, weighted):
    rows, keys = draw(name, 0, 700, weighted), (np.random.default_rng(1).random(700) ** 3 * 90).astype(int)
    groups = GroupBy(empty(name)).update(**rows, by=keys)
    frame = groups.to_frame(per_class=True)
    for key in groups.keys()[::7]:
        alone = empty(name).update(**take(rows, keys == key))
        values = {"count": alone.count} | alone.compute(per_class=True)
        np.testing.assert_equal(frame.loc[key, [*values]].to_dict(), values)
        np.testing.assert_equal(groups[key].compute(per_class=True), alone.compute(per_class=True))


@pytest.mark.parametrize("width", [1, 2, 5, 16])
def test_history_is_the_sum_of_each_windows_panes(width):
    rng = np.random.default_rng(width)
    values, times = rng.normal(size=60), rng.integers(90, size=60)
    history = Window(Mean(), f"{width}s", step="1s").update(values, time=times).history()
    lasts = [last for last in range(times.max() + 1) if ((times <= last) & (times > last - width)).any()]
    assert [end.timestamp() - 1 for _, end, _ in history] == lasts
    for last, (_, _, window) in zip(lasts, history, strict=True):
        assert window == Mean().update(values[(times <= last) & (times > last - width)])


def test_a_history_that_is_too_long_is_refused():
    window = Window(Mean(), "1d", step="1s").update(np.ones(30), time=np.arange(30) * 86_400)
    with pytest.raises(sm.InputError, match="resample"):
        window.history()
    assert len(window.resample("1d").history()) == 30 and "30 rows" in window.report()


def test_a_sum_of_many_shards_adds_each_a_few_times(monkeypatch):
    rng, added, add = np.random.default_rng(0), [], MetricSpec.add
    shards = [sm.ConfusionMatrix().update(*rng.integers(3000, size=(2, 3000))) for _ in range(128)]
    monkeypatch.setattr(MetricSpec, "add", lambda *given: added.extend(s.nbytes for s in given[1]) or add(*given))
    assert sum(shards).count == 128 * 3000 and sum(added) < 10 * 128 * shards[0]._state().nbytes


def test_a_large_state_refuses_a_small_batch_of_another_form():
    groups = GroupBy(sm.TopK(1)).update(np.zeros(9000, int), np.ones((9000, 3)), by=np.arange(9000))
    refused(groups, [0], [[1, 2]], by=[1], match="score columns")
    refused(groups, [0], [[1, 2, 3]], by=["a"], match="strings")
    member = groups[5].update([0], [[1, 2, 3]])
    assert (member.count, member.accuracy(), groups.count, len(groups)) == (2, 0.5, 9001, 9000)
    assert member.reset().count == 0 and groups.count == 8999


def test_r2_is_the_mean_over_outputs():
    rows = [[0, 100], [1, 101]], [[0.5, 100.5]] * 2
    by_output = Regression().update(*rows)
    assert by_output.r2() == 0 == GroupBy(Regression()).update(*rows, by="a").to_frame()["r2"].item()
    assert Regression().update(rows[0][:1], rows[1][:1]).update(rows[0][1:], rows[1][1:]) == by_output
    pooled = Regression(multioutput=False).update(*rows)
    assert pooled.r2() == Regression().update(*np.array(rows)[:, None]).r2() == pytest.approx(0.9999, abs=1e-6)
    for other in ([[1, 2, 3]], [1, 2]):
        refused(by_output, other, other, match="outputs.*multioutput=False")
        assert pooled.copy().update(other, other).count == 4 + np.size(other)


def test_r2_by_output_is_that_of_scikit_learn():
    r2_score, rng = pytest.importorskip("sklearn.metrics").r2_score, np.random.default_rng(0)
    truth, weights = rng.normal(size=(50, 4)) * [1, 10, 0, 1] + [0, 50, 7, -9], rng.random(50)
    pred = truth + rng.normal(size=(50, 4))
    assert Regression().update(truth, pred, weights).r2() == pytest.approx(r2_score(truth, pred, sample_weight=weights))


def test_each_channel_of_nested_masks_is_a_class():
    truth = np.zeros((1, 3, 4, 4), int)
    truth[0, 0], truth[0, 1, :1], truth[0, 2, :1, :2] = 1, 1, 1
    pred = truth * np.array([1, 0, 0])[:, None, None]
    overlap = sm.Overlap(3, class_axis=1, one_hot=False).update(truth, pred)
    assert (overlap.dice("macro"), overlap.dice("macro", labels=[1, 2]), overlap.iou(labels=[0])) == (1 / 3, 0, {0: 1})
    assert (
        sm.Overlap(3, threshold=0.5).update(np.moveaxis(truth, 1, -1), np.moveaxis(pred, 1, -1) * 0.9).dice()
        == overlap.dice()
    )
    assert sm.Overlap(3, class_axis=1, one_hot=False, ignore=0).update(truth, pred).dice("macro") == 0
    refused(overlap, truth * 2, pred, match="0 or 1")
    with pytest.raises(sm.InputError, match="cannot be a class"):
        overlap.dice(labels=[3])


def test_a_regression_would_read_logits_as_they_are():
    for members, settings in [
        ((sm.LogLoss(), Regression()), {"from_logits": True}),
        ((sm.LogLoss(from_logits=True), Regression()), {}),
    ]:
        with pytest.raises(sm.InputError, match="Regression would take"):
            Collection(*members, **settings)
    assert Collection(sm.LogLoss(), Mean(), from_logits=True).update(1, 0.0, values=1).count == 1


def test_a_tuple_with_a_key_for_each_row_is_refused_while_the_dimensions_are_open():
    for template in (GroupBy(Mean()), Window(GroupBy(Mean()), "1h"), Collection(GroupBy(Mean()))):
        more = {"time": 0} if isinstance(template, Window) else {}
        refused(template, [1, 2], by=("DE", "FR"), **more, match="pass a list.*dict")
        assert template.update([1, 2, 3], by=("DE", "web"), **more).update([1, 2], by=("DE", "app"), **more).count == 5
    with pytest.raises(sm.InputError, match="pass a list"):
        sm.Rolling(GroupBy(Mean()), 9).update([1, 2], by=("DE", "FR"))
    assert GroupBy(Mean()).update([1, 2], by=["DE", "FR"]).keys() == ["DE", "FR"]
    assert (
        len(GroupBy(Mean()).update([1, 2], by={"a": "DE", "b": "FR"}))
        == len(GroupBy(Mean()).update([1, 2], by=("DE", 1)))
        == 1
    )


@pytest.mark.parametrize(
    ("template", "key"), [(Mean(), "mean"), (sm.Distribution(), "p99"), (Overshoot(), "overshoot")]
)
def test_nothing_is_ranked_without_a_direction(template, key):
    rows = ([0, 0], [1, 5]) if isinstance(template, Overshoot) else ([1, 5],)
    groups = GroupBy(template).update(*rows, by=["low", "high"])
    for read in (groups.worst, groups.gap):
        with pytest.raises(sm.InputError, match="higher_is_better="):
            read(key)
    assert (groups.worst(key, 1, higher_is_better=False), groups.gap(key, higher_is_better=True)) == ([("high", 5)], 4)
    assert "highest first" in groups.report()


def test_a_reference_needs_a_direction():
    answers = np.arange(200) % 4 > 0
    with pytest.raises(sm.InputError, match='better="higher"'):
        Alert("mean", reference=0.95).check(Mean().update(answers))
    assert Alert("mean", reference=0.95).check(Mean(better="higher").update(answers))


def test_a_mean_with_no_direction_takes_that_of_another():
    plain, scores = Collection(Mean()).update([1]), Collection(Mean(better="higher")).update([3])
    member = plain[Mean]
    assert plain + scores == scores + plain == plain.merge(scores)
    assert member.higher_is_better("mean") and member.update(2).mean() == plain.compute()["mean"] == 2
    with pytest.raises(sm.MergeError, match="better"):
        plain.merge(Collection(Mean(better="lower")))


def test_a_gap_needs_two_groups():
    groups = GroupBy(sm.ConfusionMatrix(threshold=0.5)).update([1, 1], [0.9, 0.1], by=["flagged", "never"])
    assert math.isnan(groups.gap("precision")) and groups.gap("recall") == 1


def test_the_mean_over_groups():
    groups = GroupBy(sm.ConfusionMatrix(threshold=0.5)).update(
        [1, 1, 1, 1, 0], [0.9, 0.9, 0.9, 0.1, 0.1], by=list("aaabc")
    )
    assert (groups.mean("recall"), groups.mean("recall", weighted=True), groups.mean("recall/0")) == (0.5, 0.75, 1)
    frame = groups.to_frame(keys=["accuracy"], intervals=True)
    assert list(frame) == ["count", "accuracy", "accuracy_low", "accuracy_high"]
    assert [tuple(frame.iloc[at, 2:]) for at in range(3)] == [one.interval("accuracy") for _, one in groups.items()]


@pytest.mark.parametrize(("keep", "ahead"), [("6h", 9 * 3600), ("6h", 400), ("10m", 90)])
def test_a_time_ahead_of_the_clock_erases_nothing(keep, ahead):
    window, now = Window(Mean(), "1m", keep=keep), time.time()
    for _ in range(5):
        window.update(1.0, time=now)
    refused(window, 1.0, time=now + ahead, match="ahead of the clock")
    assert window.update(1.0, time=now + 20).count == 6


def test_numbers_that_spell_dates_are_no_seconds():
    window = Window(Mean(), "1d")
    refused(window, [1, 2], time=[20240101, 20240615], match="to_datetime.*datetime64")
    refused(window.update(1, time=1.7e9).update(1, time=1.7e9), 1, time=20240101.0, match="1970")
    assert window.empty().update(1, time=np.array(20240101, "datetime64[s]")).history()[0][0].year == 1970
    assert window.empty().update([1, 2], time=[5, 6]).update([1, 2], time=[20240101, 20240615]).count == 4


def test_a_total_cannot_start_inside_a_pane_that_holds_rows():
    window = Window(Mean(), "1m").update([1, 5], time=[40, 60])
    with pytest.raises(sm.InputError, match=r"inside a pane.*00:01:00"):
        window.total(start=30)
    assert window.total(start=dt.datetime(1970, 1, 1, 0, 1)).mean() == 5 and window.total(start=-30).count == 2


@pytest.mark.parametrize("size", [2, 5000, 2**31])
def test_pairs_of_cells_and_wide_keys_are_sorted_even_where_keys_nearly_tie(size):
    rng = np.random.default_rng(size)
    keys = rng.choice([-(2**63) + 50, 0, 2**62, 2**63 - 50], 3000) + rng.integers(-40, 40, 3000)
    cells = rng.choice([0, 1, size - 1], 3000)
    expected, ranks = np.unique(np.c_[cells, keys], axis=0, return_inverse=True)
    np.testing.assert_equal(distinct_pairs(cells, keys, size), (ranks.ravel(), *expected.T))


def test_many_small_states_wait_to_be_merged_and_conflicts_do_not():
    total = sum(sm.GroupBy(sm.Mean()).update([at, 1], by=[at, -1]) for at in range(100))
    with pytest.raises(sm.MergeError):
        total.merge(sm.GroupBy(sm.Mean()).update([1], by=["a"]))
    assert (total.count, len(total), total[-1].count, total[99].mean()) == (200, 101, 100, 99)
