import numpy as np
import pytest

import streammetrics as sm

from .conftest import AS_SHOWN

pytestmark = [pytest.mark.usefixtures("pyplot"), pytest.mark.filterwarnings("error")]
TRUTH, SCORES = [0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]


def names(ticks):
    return [tick.get_text() for tick in ticks]


def test_the_matrix_has_true_classes_in_rows(pyplot):
    ax = pyplot.subplots()[1]
    assert sm.ConfusionMatrix(["b", "a"]).update(list("aaaab"), list("aaabb")).plot(ax) is ax
    assert ax.images[0].get_array().tolist() == [[1, 0], [0.25, 0.75]]
    assert names(ax.get_yticklabels()) == ["b", "a"] and names(ax.texts) == ["1", "1", "3"]


def test_of_a_thousand_classes_the_most_confused_are_drawn():
    ax = sm.ConfusionMatrix().update(range(1000), range(1000)).update([700] * 3, [20] * 3).plot()
    assert "30 most confused of 1,000" in ax.get_title() and names(ax.get_yticklabels())[:2] == ["700", "20"]
    assert ax.images[0].get_array()[0, :2].tolist() == [0.25, 0.75]


def test_the_areas_under_the_drawn_curves_are_the_metrics():
    curves = sm.Curves().update(TRUTH, SCORES)
    for kind, area in ("roc", 0.75), ("pr", 5 / 6):
        x, y = curves.plot(kind=kind).lines[-1].get_data()
        assert np.sum(np.diff(x) * (y[1:] + y[:-1]) / 2) == pytest.approx(area)
    assert [ax.get_title() for ax in curves.plot().figure.axes] == ["ROC", "Precision and recall"]


def test_the_reliability_diagram_has_a_point_for_each_bin_in_use():
    ax = sm.Calibration(bins=4).update([0, 1, 1, 0], [0.125, 0.875, 0.875, 0.875]).plot()
    assert ax.lines[-1].get_xydata().tolist() == [[0.125, 0], [0.875, 2 / 3]]
    assert ax.collections[0].get_segments()[1][:, 1] == pytest.approx([0.2077, 0.9385], abs=1e-4)


def test_metrics_against_k():
    scores = [[0.5, 0.3, 0.2]] * 2
    assert sm.TopK((1, 2)).update([0, 1], scores).plot().lines[0].get_ydata().tolist() == [0.5, 1]
    ax = sm.Ranking((1, None)).update([0, 1], scores).plot()
    assert names(ax.get_xticklabels()) == ["1", "all"] and ax.lines[1].get_ydata().tolist() == [0.5, 0.75]
    assert names(ax.get_legend().get_texts())[:2] == ["ndcg", "mrr"]


def test_multilabel_has_a_row_for_each_label():
    ax = sm.Multilabel(["a", "b"]).update([[1, 1], [0, 1]], [[1, 0], [1, 1]]).plot()
    assert names(ax.get_yticklabels()) == ["a", "b"]
    assert [line.get_xdata().tolist() for line in ax.lines[:2]] == [[0.5, 1], [1, 0.5]]


def test_groups_are_drawn_worst_first_with_their_intervals():
    groups = sm.GroupBy(sm.Regression()).update([0] * 6, [1, 2, 3, 5, 6, 7], by=list("aaabbb"))
    ax = groups.plot(metric="bias")
    assert names(ax.get_yticklabels()) == ["b", "a"] and ax.lines[0].get_xdata().tolist() == [6, 2]
    assert tuple(ax.collections[0].get_segments()[0][:, 0]) == groups.interval("b/bias")
    with pytest.raises(sm.InputError, match=r"metric is 'f1'.*'mae'"):
        groups.plot(metric="f1")


def test_a_stretch_with_no_rows_breaks_the_line():
    ax = sm.Window(sm.Mean(), "1m").update([1, 2, 3], time=[0, 60, 600]).plot()
    np.testing.assert_equal(ax.lines[0].get_ydata(), [1, 2, np.nan, 3])


def test_a_collection_draws_every_member_that_has_a_picture():
    both = sm.Collection(sm.LogLoss(), sm.Calibration(), sm.Curves())
    assert len(sm.Rolling(both, 9).update(TRUTH, SCORES).plot().figure.axes) == 3


@pytest.mark.parametrize("plain", [sm.Mean(), sm.Regression(), sm.Collection(sm.LogLoss())])
def test_no_picture_is_a_clear_error(plain, pyplot):
    with pytest.raises(sm.InputError, match=r"has no picture.*report"):
        plain.plot()
    assert not pyplot.get_fignums()


def test_odd_states_draw_without_a_warning():
    for metric in (
        sm.GroupBy(sm.Mean()).update([np.inf, 1e308, -1e308, 1.0], by=["猫", "b", "c", None]),
        sm.Window(sm.Mean(), "1h").update(1, time=0),
        sm.Window(sm.Mean(), "1h"),
        sm.GroupBy(sm.Mean()),
        sm.Curves().update([1, 1], [0.2, 0.3]),
        sm.ConfusionMatrix(200_000, ignore=-1).update([5, 6], [5, -1], [1e-100, 1e100]),
    ):
        ax = metric.plot()
        ax.figure.canvas.draw()
        assert ax.get_title()


def test_labels_stay_text_in_pictures(odd):
    total = odd.total()
    groups, matrix, curves = odd.plot(), total[sm.ConfusionMatrix].plot(), total[sm.Curves].plot()
    for texts in groups.get_yticklabels(), matrix.get_xticklabels(), curves.get_legend().get_texts():
        texts[0].figure.canvas.draw()  # "$x^$" would raise if it were read as mathematics
        assert set(AS_SHOWN[:5]) <= {name.partition(" (AUC")[0] for name in names(texts)}
