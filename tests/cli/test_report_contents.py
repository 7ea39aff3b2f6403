"""What the report says of each kind of model, against the raw rows."""

import re
import tracemalloc

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.cli import report
from streammetrics.cli.evidence import Evidence
from streammetrics.cli.truth_sizes import errors_by_size
from streammetrics.compose.task_views import task_pictures

from .test_report import words


def binary(**settings):
    return sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves(), **settings)


def page_of(template, *rows, ids=None, find=None, metric=None, **more):
    evidence = Evidence(template, metric)
    for part in np.array_split(np.arange(len(rows[0])), 1 if more else 3):
        keys = find and {name: np.asarray(column)[part] for name, column in find.items()}
        evidence.update(*(np.asarray(one)[part] for one in rows), ids=part if ids is None else ids, find=keys, **more)
    return words(report.html(template.empty().update(*rows, **more), "", {}, evidence, metric))


@pytest.fixture(scope="module")
def fraud():
    """No fraud is caught in BR, which also has the least of it and so a good accuracy."""
    rng = np.random.default_rng(0)
    country = np.array(["BR", *(f"C{at}" for at in range(59))]).repeat(1000)
    truth = np.arange(60_000) % 1000 < np.where(country == "BR", 8, 60)
    caught = truth & (country != "BR") & (rng.random(60_000) < 0.8)
    return truth.astype(int), np.where(caught, 0.6, 0.01) + rng.random(60_000) * 0.3, country


@pytest.mark.parametrize("kind", ["scores", "labels", "units"])
def test_the_country_where_no_fraud_is_caught_comes_first(fraud, kind):
    truth, score, country = fraud
    if kind == "labels":
        names = np.array(["ok", "fraud"])
        groups = sm.GroupBy(sm.ConfusionMatrix()).update(names[truth], names[1 * (score > 0.5)], by=country)
    elif kind == "units":
        groups = sm.GroupBy(sm.Jackknife(binary(), 16)).update(truth, score, by=country, unit=range(60_000))
    else:
        groups = sm.GroupBy(binary()).update(truth, score, by=country)
    assert "BR" not in dict(groups.worst("accuracy", 30))
    assert re.search(r"recall\S* by group, the 30 worst of 60\n.*\n.*\nBR +1,000 +8 +0.0000", groups.report())
    assert re.search(
        r"recall\S* by country, the 15 worst of 60 BR", words(report.html(groups, "", {}, None, None, ["country"]))
    )


def test_a_fault_is_named_by_its_simplest_slice_with_its_rows(fraud):
    truth, score, country = fraud
    find = {"country": country, "os": np.tile(["ios", "web"], 30_000)}
    text = page_of(binary(), truth, score, find=find)
    assert f"The model finds {np.mean(score[truth == 1] > 0.5):.1%}" in text and "always answering 0 gets 94.1%" in text
    assert "p country = BR 1,000 recall 0.0000" in text and "os =" not in text
    assert f"prediction country = BR {score[:8].argmin()} 1 {score[:8].min():.4f}" in text


@pytest.mark.parametrize("flags", ["--proba p_1", "--proba p_0,p_1", "--proba p_0,p_1 --metric recall"])
def test_the_command_finds_the_slice(run, fraud, flags):
    rows = "".join(f"{y},{1 - p},{p},{c}\n" for y, p, c in zip(*(column[:4000] for column in fraud), strict=True))
    done = run(f"eval rows.csv --true y {flags} --find country", rows_csv="y,p_0,p_1,country\n" + rows)
    assert re.search(r"country = BR +1,000 +recall +0.0000", done.out)


def test_the_command_names_the_worst_row_of_three_classes(run):
    rows = "y,p_0,p_1,p_2,id\n0,.8,.1,.1,a\n1,.1,.8,.1,b\n2,.9,.05,.05,c\n"
    done = run("eval rows.csv --true y --proba p_0,p_1,p_2 --id id --find id", rows_csv=rows)
    assert re.search(r"-\nc +2 +0 +0.0500", done.out)


def test_false_alarms_are_searched_for_too(fraud):
    truth, score, _ = fraud
    os = np.tile(["ios", "web", "android"], 20_000)
    text = page_of(binary(), truth, np.where((os == "web") & (score > 0.3), 0.9, score), find={"os": os})
    assert "os = web 20,000 false_positive_rate" in text


def test_a_slice_that_is_better_than_the_whole_is_no_failure():
    age = np.arange(30_000) % 3
    right = np.arange(30_000) // 3 % 100 < np.array([50, 90, 99])[age]
    truth = np.arange(30_000) % 2
    text = page_of(sm.ConfusionMatrix(), truth, truth ^ ~right, find={"age": sm.binned(age, [1, 2])})
    assert "age < 1 10,000 accuracy 0.5000" in text and "[1, 2)" not in text


def test_each_dimension_is_shown_alone(fraud):
    truth, score, country = fraud
    by = {"country": country, "os": np.tile(["ios", "web"], 30_000)}
    text = sm.GroupBy(sm.ConfusionMatrix(threshold=0.5)).update(truth, score, by=by).report()
    assert re.findall(r"recall by (.*),", text) == ["country", "os", "country / os"]


@pytest.mark.parametrize("from_logits", [False, True])
def test_each_operating_point_is_what_its_threshold_gives(from_logits):
    rng = np.random.default_rng(0)
    truth = rng.random(3000) < 0.3
    logits = rng.normal(size=3000) + 2.5 * truth - 1
    score = 1 / (1 + np.exp(-logits))
    metrics = binary(from_logits=from_logits).update(truth, logits if from_logits else score)
    table, roc, pr, _ = task_pictures(metrics, 0.95)
    assert len(table.rows) == 6 and any(row[0].endswith("in use") for row in table.rows)
    for row, on_roc, on_pr in zip(table.rows, roc.spots, pr.spots, strict=True):
        flagged = score > float(row[1])
        recall, precision = flagged[truth].mean(), truth[flagged].mean()
        assert row[2:4] == [f"{recall:.1%}", f"{precision:.1%}"] and row[0][0] == on_roc.letter == on_pr.letter
        assert (on_roc.x, on_roc.y, on_pr.x, on_pr.y) == pytest.approx(
            (flagged[~truth].mean(), recall, recall, precision)
        )


def test_the_baselines_are_those_of_the_trivial_models():
    truth = np.arange(1000) % 10 < 3
    text = page_of(binary(), truth, np.full(1000, 0.3))
    assert "Always answering 0 would be right on 70.0%, so the model is no better than that." in text
    assert "0.611 is the log-loss. Lower is better Always predicting the base rates gives 0.611." in text
    assert text.count("no better") == 1


@pytest.mark.parametrize("centre", [0, 300, 1e-4])
def test_errors_by_size_of_a_sorted_truth(centre):
    rng = np.random.default_rng(0)
    truth = np.sort(rng.normal(centre, centre / 20 or 1, 2000))
    said, evidence = truth * rng.normal(1, 0.1, 2000), Evidence(sm.Regression())
    for part in np.split(np.arange(2000), 4):
        evidence.update(truth[part], said[part])
    _, table = errors_by_size(evidence.by_size, 0.95)
    edges = [float(row[0].split()[0]) for row in table.rows[1:]]
    assert len(table.rows) == 8
    for at, (_, rows, mae, _, bias, _) in enumerate(table.rows):
        errors = (said - truth)[np.searchsorted(edges, truth, "right") == at]
        assert (rows, mae, bias) == pytest.approx((len(errors), abs(errors).mean(), errors.mean())) and rows > 150


def test_regression_has_its_baseline_and_bias_by_group():
    groups = sm.GroupBy(sm.Regression()).update([0, 10] * 50, [1, 7] * 50, by={"shop": ["a", "b"] * 50})
    text = words(report.html(groups, "", {}))
    assert "off by 2.00" in text and "Always predicting the mean would give 5.00" in text
    assert "bias by shop, worst first b -3.0000 a 1.0000" in text


def test_ranking_speaks_of_queries_and_names_the_worst():
    grades, scores = [1, 0, 0, 1, 0, 0], [0.9, 0.1, 0.9, 0.1, 0.5, 0.4]
    text = page_of(sm.Ranking(1), grades, scores, ids=["fine", "bad", "hopeless"], group_sizes=[2, 2, 2])
    assert "in a random order would earn 33.3%" in text and "queries 3" in text and " rows" not in text
    assert "precision@1 bad 0.0000 0.0000 0.0000 0.0000 fine 1.0000" in text
    assert "hopeless" not in text and "Queries with no relevant document to find: 1." in text


def test_scores_that_are_per_row_name_their_worst():
    assert "The worst rows by mean line mean 2 0.1000 0 0.5000" in page_of(sm.Mean(better="higher"), [0.5, 0.9, 0.1])


def test_multilabel_has_misses_and_false_alarms():
    labels = sm.Multilabel(["a", "b"]).update([[1, 1], [0, 1], [0, 1], [0, 0]], [[1, 0], [1, 0], [0, 1], [0, 0]])
    assert "true rows missed false alarms b 3 2 0 a 1 0 1" in words(report.html(labels, "", {}))


def test_what_changes_the_meaning_of_the_numbers_is_on_the_page():
    errors = sm.Regression(nan_policy="omit", ignore=-1).update([1, 2, 3, -1], [1, 4, np.nan, 0], [1, 3, 1, 1])
    text = words(report.html(errors, "", {}, left_out=["7 ids have no truth."], failed=["mae<1, since it is 1.5"]))
    assert text.startswith("failed mae<1, since it is 1.5") and "7 ids have no truth." in text
    assert "missing value: 1 of 3 rows" in text and "truth is -1, it is left out" in text and "sum to 4.00" in text
    assert "weight" not in words(report.html(sm.Regression().update([1, 2], [1, 4]), "", {}))


def test_a_key_without_intervals_says_how_to_search_it(fraud):
    truth, score, country = fraud
    text = page_of(binary(), truth, score, find={"country": country}, metric="average_precision")
    assert "since average_precision has no interval without --unit" in text
    with pytest.raises(sm.InputError, match=r"--metric is 'f2'.*'f1'"):
        Evidence(binary(), "f2")


@pytest.mark.parametrize(
    "leaf",
    [sm.ConfusionMatrix(), sm.ConfusionMatrix(threshold=0.5), sm.Curves(), sm.LogLoss(), sm.Regression(), binary()],
    ids=repr,
)
@pytest.mark.parametrize("truth", [[1], [0, 0, 0], [0] * 9 + [1], [1] * 9 + [0]], ids=str)
def test_odd_states_make_a_page(leaf, truth):
    said, at = [0] * len(truth), range(len(truth))
    for state in (
        leaf.empty().update(truth, said),
        sm.Window(sm.GroupBy(sm.Jackknife(leaf)), "1s").update(truth, said, by=at, time=at, unit=at),
        sm.GroupBy(sm.Window(leaf, "1s")).update(truth, said, by=at, time=at),
    ):
        assert not re.search(r"\bnan\b|None", words(report.html(state, "", {})))
        assert report.text(state)


def test_reports_of_many_groups_or_classes_stay_small():
    rng = np.random.default_rng(0)
    truth, score, by = rng.random(60_000) < 0.1, rng.random(60_000), np.arange(60_000) % 20_000
    groups = sm.GroupBy(sm.ConfusionMatrix(threshold=0.5)).update(truth, score, by=by)
    classes = sm.GroupBy(sm.ConfusionMatrix(2**31 - 1)).update([5] * 9 + [7], [5] * 10, by=[1, 2] * 5)
    tracemalloc.start()
    sizes = [len(show(one)) for one in (groups, classes) for show in (report.text, lambda it: report.html(it, "", {}))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(sizes) < 80_000 and peak < 50e6
