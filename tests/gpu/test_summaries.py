"""Summaries of NumPy arrays, which need no engine: what they hold, their stacks, and the checks of their updates."""

import pickle

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.gpu.summary import mapped

from ..core.subjects import SUBJECTS
from .batches import LOGITS, assert_agrees, cases, classifiers, softmax, tokens


def stacked(summaries):
    if isinstance(first := summaries[0], dict):
        return {key: stacked([one[key] for one in summaries]) for key in first}
    return tuple(map(stacked, zip(*summaries, strict=True))) if isinstance(first, tuple) else np.stack(summaries)


@pytest.mark.parametrize("case", cases())
def test_a_summary_gives_what_its_batch_does(case):
    settings, *batch = cases()[case]
    metrics = classifiers(**settings)
    summary = pickle.loads(pickle.dumps(metrics.summarize(*batch)))
    assert metrics.count == 0
    assert_agrees(metrics.empty().update(summary), metrics.empty().update(*batch))


@pytest.mark.parametrize("name", SUBJECTS)
def test_every_accumulator_takes_a_summary_and_a_stack(name):
    template, draw = SUBJECTS[name]
    batches = [draw(np.random.default_rng(seed), 5) for seed in range(3)]
    summaries, expected = [template.summarize(**batch) for batch in batches], template.empty()
    for batch in batches:
        expected.update(**batch)
    result = sum(template.empty().update(summary) for summary in summaries)
    assert result.compute() == pytest.approx(expected.compute(), rel=1e-5, nan_ok=True)
    if all(isinstance(value, np.ndarray) and value.dtype != object for value in batches[0].values()):
        assert template.empty().update(stacked(summaries)) == result


def test_a_summary_holds_a_few_numbers_a_row_and_none_of_the_callers_memory():
    truth, logits = tokens(6, classes=5000)
    metrics, sizes = classifiers(ignore=-100, **LOGITS), []
    summary, expected = metrics.summarize(truth, logits), metrics.empty().update(truth, logits)
    mapped(summary, lambda array: sizes.append(array.size))
    assert sum(sizes) == 6 * 10
    truth[:] = 0
    assert_agrees(metrics.update(summary), expected)


@pytest.mark.parametrize(
    ("template", "truth", "pred"),
    [
        (sm.Regression(), [1.0, 2, 4], [1.5, 2, 3]),
        (sm.Regression(), 1.0, 3.0),
        (sm.Ranking(2), [1, 0, 2], [0.5, 0.2, 0.1]),
        (sm.Multilabel(threshold=0.5), [1, 0, 1], [0.7, 0.2, 0.1]),
        (sm.TopK(1, one_hot=True), [0.0, 1, 0], [0.2, 0.7, 0.1]),
        (sm.TopK(1, class_axis=0), [0, 1], [[0.2, 0.7], [0.5, 0.1], [0.3, 0.2]]),
        (sm.TopK(1), 1, [0.2, 0.7, 0.1]),
        (sm.Spans(["O", "B-X", "I-X"]), [1, 2, 0], np.eye(3)[[1, 2, 2]]),
        (sm.Spans(["O", "B-X", "I-X"]), [2, 0, 1], [2, 0, 1]),
    ],
)
def test_a_stack_is_read_as_its_batches_are_whether_a_vector_is_one_row_or_many(template, truth, pred):
    template = sm.GroupBy(template)
    summary = template.summarize(np.array(truth), np.array(pred), 2.0)
    expected = sum(template.empty().update(truth, pred, 2.0, by=key) for key in "aab")
    assert template.empty().update(stacked([summary] * 3), by=["a", "a", "b"]) == expected


def test_a_stack_of_flat_queries_and_one_whose_rows_do_not_come_first():
    batch, ranking = {"y_true": [1, 0, 2], "y_pred": [0.5, 0.2, 0.1], "group_sizes": [1, 2]}, sm.GroupBy(sm.Ranking(2))
    expected = ranking.empty().update(**batch, by=0).update(**batch, by=1)
    assert ranking.empty().update(stacked([ranking.summarize(**batch)] * 2), by=[0, 1]) == expected
    curves = sm.Curves(class_axis=0)
    with pytest.raises(sm.InputError, match="rows must come first"):
        curves.update(stacked([curves.summarize([0, 1], [[0.2, 0.7], [0.8, 0.3]])] * 2))


def test_keys_times_and_units_come_with_the_summary_or_with_the_update():
    truth, logits = tokens(3, 4, 5)
    inner = sm.TopK(2, ignore=-100)
    template = sm.Window(sm.GroupBy(sm.Jackknife(inner)), 1000, step=100)
    keys, units, steps = [["en", "de", "en", "fr"]] * 3, np.arange(12).reshape(3, 4), np.array([10, 20, 150])
    expected = template.empty()
    for at in range(3):
        expected.update(truth[at], logits[at], by={"to": keys[at], "at": at}, unit=units[at], time=steps[at])
    stack = stacked([template.summarize(truth[at], logits[at], unit=units[at]) for at in range(3)])
    assert template.empty().update(stack, by={"to": keys, "at": [0, 1, 2]}, time=steps) == expected
    with pytest.raises(TypeError, match="unit=, which the summary holds already"):
        template.update(stack, by="en", time=0, unit=units)
    with pytest.raises(sm.InputError, match="needs time="):
        template.update(stack, by="en")
    summary, recent = inner.summarize(truth[0], logits[0]), sm.Rolling(inner, 7)
    assert recent.update(summary).compute() == sm.Rolling(inner, 7).update(truth[0], logits[0]).compute()
    assert inner.empty()(summary) == inner.empty()(truth[0], logits[0])


def test_metrics_of_other_arguments_take_summaries():
    losses, sizes = np.array([0.5, 1.5, 4.0]), np.array([1, 2, 3])
    for template, arguments, keywords in [
        (sm.Mean(), (losses, sizes), {}),
        (sm.Ratio(), (losses, sizes), {}),
        (sm.Ratio(), (), {"denominators": sizes, "numerators": losses}),
        (sm.LogLoss(), (), {"log_probs": -losses}),
        (sm.LogLoss(ignore=2), (sizes,), {"log_probs": -losses}),
        (sm.NormalizedEntropy(from_logits=True), (sizes % 2, losses), {}),
    ]:
        summary, once = template.summarize(*arguments, **keywords), template.empty().update(*arguments, **keywords)
        assert template.empty().update(summary) == once
        assert template.empty().update(stacked([summary] * 2)) == once + once


@pytest.mark.parametrize("other", [sm.TopK(3), sm.TopK(2, ignore=0), sm.LogLoss(), sm.Mean()])
def test_a_summary_for_other_settings_is_refused(other):
    with pytest.raises(sm.InputError, match="This summary was made for TopK"):
        other.empty().update(sm.TopK(2).summarize([0, 1], np.eye(2)))


def test_a_summary_that_was_averaged_or_cast_is_refused():
    summary = sm.TopK(2).summarize([0, 1], np.eye(2))
    for change in (lambda array: array.mean(0), lambda array: array.astype(float)):
        with pytest.raises(sm.InputError, match=r"Pass it as summarize\(\) gave it"):
            sm.TopK(2).update(mapped(summary, change))


def test_only_shapes_are_refused_at_once():
    with pytest.raises(sm.InputError, match=r"shape \(3,\) and y_pred has shape \(2, 5\)"):
        sm.LogLoss().summarize(np.zeros(3), np.zeros((2, 5)))
    assert sm.LogLoss().update(sm.LogLoss().summarize(np.zeros(0), np.zeros((0, 5)))).count == 0


@pytest.mark.parametrize(
    ("label", "scores"),
    [
        (7, [0.2, 0.3, 0.5]),
        (0.5, [0.2, 0.3, 0.5]),
        (1, [0.9, 0.9, 0.9]),
        (1, [-0.5, 0.9, 0.6]),
        (1, [0.3, np.nan, 0.5]),
    ],
)
def test_a_bad_batch_gets_the_hosts_error_and_is_dropped_whole(label, scores):
    truth, pred, metrics = np.zeros(20), np.full((20, 3), 1 / 3), classifiers()
    good = metrics.summarize(truth, pred)
    truth[11], pred[11] = label, scores
    with pytest.raises(sm.InputError) as expected:
        metrics.update(truth, pred)
    with pytest.raises(sm.InputError) as found:
        metrics.update(bad := metrics.summarize(truth, pred))
    assert str(found.value) == str(expected.value)
    with pytest.raises(sm.InputError, match="row 31"):
        metrics.update(stacked([good, bad]))
    assert metrics.count == 0


def test_probabilities_are_not_taken_for_logits():
    truth, logits = tokens(20)
    shares, metrics = softmax(logits), classifiers(ignore=-100, **LOGITS)
    shares[truth == -100] = 50
    bad, good = metrics.summarize(truth, shares), metrics.summarize(truth, logits)
    for summary in (bad, stacked([good, bad]), stacked([*map(metrics.summarize, truth, shares)])):
        with pytest.raises(sm.InputError, match="holds rows of probabilities, but from_logits=True"):
            metrics.update(summary)
    assert_agrees(
        metrics.empty().update(metrics.summarize(truth, shares - 1)), metrics.empty().update(truth, shares - 1)
    )
    for taken in (shares[:5], np.eye(12)[truth.clip(0)], np.full((20, 12), 1 / 12), np.zeros((20, 12))):
        labels = truth[: len(taken)]
        assert_agrees(metrics.empty().update(metrics.summarize(labels, taken)), metrics.empty().update(labels, taken))


def test_plain_keys_come_after_the_prefix():
    assert sm.TopK(1).update([0], [[0.7, 0.3]]).compute(prefix="a:", plain_keys=True) == {"a_accuracy_at_1": 1.0}
