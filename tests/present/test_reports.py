import re

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import extend, present
from streammetrics.core.showing import sections

from .conftest import AS_SHOWN


def lines(report):
    return [re.split(r" {2,}", line.strip()) for line in report.splitlines()]


def test_confusion_report_has_classes_averages_and_matrix():
    report = sm.ConfusionMatrix().update(list("AAAACCCBBB"), list("ABABCCCABB")).report()
    for line in (
        ["accuracy", "0.7000"],
        ["A", "0.6667", "0.5000", "0.5714", "4"],
        ["(macro)", "0.7222", "0.7222", "0.7143"],
        ["A", "2", "2", "0"],
        ["B", "1", "2", "0"],
    ):
        assert line in lines(report)
    assert "Warning" not in report and "interval" not in report


def test_the_lazy_model_is_called_out():
    report = sm.ConfusionMatrix().update(["A"] * 90 + ["B"] * 10, ["A"] * 100).report()
    assert "Warning: B is never predicted." in report
    assert "Warning: Accuracy (0.9000) is no better than always answering A (0.9000)." in report


def test_the_majority_class_goes_by_weight():
    report = sm.ConfusionMatrix().update(list("AAABB"), list("AAABA"), [1, 1, 1, 1, 9.5]).report()
    assert "always answering B" in report and "never predicted" not in report


def test_a_predicted_ignore_is_a_column_but_no_class():
    table = lines(sm.ConfusionMatrix(ignore=2).update([0, 0, 1, 1, 2], [0, 0, 1, 2, 2]).report())
    assert ["1", "0", "1", "1"] in table and ["(macro)", "1.0000", "0.7500", "0.8333"] in table


def test_many_classes_give_a_short_report():
    truth = np.arange(200_000)
    said = np.where(truth < 100, 199_999, truth)
    report = sm.ConfusionMatrix().update(truth, said).update([7] * 5, [9] * 5).report()
    assert len(report.splitlines()) < 70 and "the 20 of 200,000 with the lowest F1" in report
    assert "0, 1, 2, 3, 4 and 94 more are never predicted" in report and ["7", "9", "5"] in lines(report)


def test_report_shows_the_intervals_that_interval_gives():
    both = sm.Collection({"a": sm.ConfusionMatrix(threshold=0.5), "b": sm.Calibration()})
    both.update([0, 1, 1, 0, 1], [0.2, 0.9, 0.4, 0.1, 0.7])
    table = lines(both.report(intervals=True, level=0.9))
    assert ["metric", "value", "90% interval"] in table and ["a: By class"] in table
    for key, value in both.compute().items():
        interval = [] if key == "b/ece" else [" to ".join(map(present.number, both.interval(key, 0.9)))]
        assert [key, present.number(value), *interval] in table
    with pytest.raises(sm.InputError, match="level"):
        both.report(intervals=True, level=95)


def test_groups_come_worst_first_and_only_the_worst_of_many():
    report = sm.GroupBy(sm.Mean(better="lower")).update(np.arange(100.0), by=np.arange(100)).report()
    assert "the 30 worst of 100" in report
    assert [line[0] for line in lines(report)[-30:]] == [str(group) for group in range(99, 69, -1)]


def test_a_window_reports_the_current_window_and_the_history():
    window = sm.Window(sm.Mean(), "1d", keep="3d").update([9, 1, 5, 7], time=np.array([0, 4, 5, 5]) * 86400)
    report = window.report()
    assert "1970-01-06 to 1970-01-07 UTC. Rows in it: 2. Rows expired: 1." in report
    assert ["mean", "6.0000"] in lines(report) and ["1970-01-05 to 1970-01-06", "1", "1.0000"] in lines(report)


def test_rolling_shows_its_last_rows():
    rolling = sm.Rolling(sm.Mean(), 2).update([100, 1, 3])
    assert ["mean", "2.0000"] in lines(rolling.report()) and "2.0000" in rolling._repr_html_()
    assert sections(rolling) == sections(rolling.current())


class Total(extend.Metric):
    _inputs = {"values": extend.Role.NUMBER}

    def _prepare(self, batch):
        sieve, (values,) = extend.read_numbers(batch, self._reading, "values")
        return sieve.rows(value=values)

    def _tally(self, rows):
        return (extend.moments_of(rows["value"], rows.weight),)

    def _results(self):
        return {"total": extend.Result(lambda: self._moments().total())}


def test_a_custom_accumulator_gets_a_report_and_slices(pyplot):
    assert ["total", "3.0000"] in lines(Total().update([1, 2]).report(intervals=True))
    groups = sm.GroupBy(Total()).update([1, 2], by=["a", "b"])
    assert ["b", "1", "2.0000"] in lines(groups.report(intervals=True))
    assert groups.plot().get_xlabel() == "total"


LEAVES = [
    sm.ConfusionMatrix(),
    sm.ConfusionMatrix(3),
    sm.ConfusionMatrix(200_000),
    sm.LogLoss(),
    sm.TopK(),
    sm.Ranking(),
    sm.Mean(),
    sm.Curves(),
    sm.Curves(3),
    sm.Calibration(),
    sm.Multilabel(),
    sm.Multilabel(50),
    sm.Regression(),
]


@pytest.mark.parametrize("leaf", LEAVES, ids=lambda leaf: type(leaf).__name__)
def test_empty_accumulators_show_themselves(leaf, pyplot):
    groups = sm.GroupBy(sm.Collection(leaf))
    for empty in (leaf, groups, sm.Window(groups, "1h"), sm.Rolling(leaf, 5)):
        assert "0 rows" in empty.report(intervals=True) and ">undefined<" in empty._repr_html_()
        assert "0 rows" in present.page("Empty", sections(empty))
    if not isinstance(leaf, sm.LogLoss | sm.Mean | sm.Regression):
        assert leaf.plot().get_title()


def test_containers_nest_either_way():
    inner = sm.Collection({"all": sm.Mean(), "by": sm.GroupBy(sm.Window(sm.Mean(), "1m"))})
    table = lines(inner.update([1, 3, 8], by=["a", "a", "b"], time=[0, 60, 60]).report())
    assert ["all/mean", "4.0000"] in table and ["by/mean", "5.5000"] in table and ["a", "1", "3.0000"] in table


def test_labels_stay_text_in_a_terminal(odd):
    report = odd.report(intervals=True)
    assert all(line.isprintable() for line in report.split("\n"))
    assert set(AS_SHOWN) <= {line[0] for line in lines(report)}


def test_columns_line_up_and_blank_labels_show():
    table = present.Grid("", ["name", "n"], [[present.label(name), 1000] for name in ("猫", "", " a")])
    assert present.text([table]).splitlines()[2:] == ["猫    1,000", "''    1,000", "' a'  1,000"]


@pytest.mark.parametrize("most", [9, 14, 60])
def test_long_names_stay_distinct(most):
    names = [f"{'x' * 50}{a}{'y' * 70}{b}{'z' * 50}" for a in "ab" for b in "cd"] + ["x" * 90, "x" * 91, "short"]
    short = present.shortened_apart(names, most)
    assert len(set(short)) == len(names) and max(map(len, short)) <= most + 6 and short[-1] == "short"
    report = sm.GroupBy(sm.Mean()).update(range(7), by=names).report()
    assert len({line[0] for line in lines(report)[-7:]}) == 7


def test_numbers_have_the_digits_that_matter():
    spelt = [*map(present.number, (0.5, 0.999993, 0.00123456, 12.34567, 1234567.891, -np.inf))]
    assert spelt == ["0.5000", "0.999993", "0.00123", "12.346", "1,234,568", "-inf"]
    assert [*map(present.percent, (0, 0.000123, 0.5, 0.99999, 1))] == ["0%", "0.012%", "50.0%", "99.999%", "100%"]
