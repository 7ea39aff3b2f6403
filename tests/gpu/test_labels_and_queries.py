"""Multilabel, and Ranking with grades, on a device."""

import math

import pytest

import streammetrics as sm

torch = pytest.importorskip("torch")


def label_cases():
    torch.manual_seed(0)
    truth, logits = torch.randint(2, (40, 150)), torch.randn(40, 150)
    masked, spoiled, shares = truth.masked_fill(torch.rand(40, 150) < 0.2, -1), logits.clone(), logits.sigmoid()
    masked[3], spoiled[5, 140], spoiled[6, 0], spoiled[7], shares[:, ::3] = -1, math.nan, math.inf, -math.inf, 0.3
    gaps, blank, half = masked.float().masked_fill(masked < 0, math.nan), truth.clone(), {"threshold": 0.5}
    blank[2], blank[4] = 0, 1
    omitting = half | {"nan_policy": "omit", "from_logits": True}
    return {
        "at the threshold in bfloat16": ({"threshold": 0.3}, truth.bool(), shares.bfloat16()),
        "at the threshold in float32": ({"threshold": 0.3}, truth.float(), shares),
        "float64": ({"threshold": 0.3}, truth, shares.double()),
        "a threshold each": ({"threshold": torch.rand(150).tolist(), "from_logits": True}, truth.byte(), logits.half()),
        "no threshold": ({}, truth, logits > 0),
        "masked and omitted": (omitting | {"ignore": -1}, masked, spoiled),
        "missing truth": (omitting, gaps, spoiled),
        "masked by NaN": (half | {"ignore": math.nan}, gaps, logits),
        "rows of zeros ignored": (half | {"ignore": 0}, blank, logits),
        "rows of ones ignored": (half | {"ignore": 1}, blank, logits),
        "all ignored": (half | {"ignore": -1}, -torch.ones(40, 150), logits),
        "pixels": (half | {"class_axis": 1}, truth.reshape(40, 150, 1), logits.reshape(40, 150, 1)),
        "transposed": (half, truth, logits.T.contiguous().T),
    }


@pytest.mark.parametrize("case", label_cases())
def test_multilabel_gives_the_hosts_bytes_and_its_scores_stay(gpu, case):
    settings, truth, pred = label_cases()[case]
    template, weights, keys = sm.Multilabel(**settings), torch.rand(40), torch.arange(40) % 3
    assert gpu.update(template, truth, pred) == template.empty().update(truth, pred)
    assert gpu.transfers == [24 * 40 + 16 * 150]
    groups = sm.GroupBy(template)
    assert gpu.update(groups, truth, pred, weights, by=keys) == groups.update(truth, pred, weights, by=keys)
    assert gpu.transfers == [(24 + 12 + 150) * 40]


@pytest.mark.parametrize("weight", [None, 2.0])
@pytest.mark.parametrize(
    ("settings", "side", "value"),
    [
        ({"threshold": 0.5}, 0, 2),
        ({"threshold": 0.5, "ignore": -1}, 0, 0.3),
        ({"threshold": 0.5}, 0, math.nan),
        ({"threshold": 0.5, "ignore": 0}, 1, math.nan),
        ({"threshold": 0.5, "from_logits": True}, 1, math.inf),
        ({}, 1, 0.7),
    ],
)
def test_multilabel_refuses_in_the_hosts_words(gpu, settings, side, value, weight):
    given = [torch.ones(9, 140, dtype=torch.tensor(value).dtype if at == side else None) for at in (0, 1)]
    given[side][4, 133] = given[side][7, 0] = value
    with pytest.raises(sm.InputError, match="row 4") as on_host:
        sm.Multilabel(**settings).update(*given, weight)
    with pytest.raises(sm.InputError) as on_device:
        gpu.update(sm.Multilabel(**settings), *given, weight)
    assert str(on_device.value) == str(on_host.value)


def query_cases():
    torch.manual_seed(0)
    grades, scores = torch.randint(4, (10, 100)) * (torch.rand(10, 100) < torch.rand(10, 1)), torch.randn(10, 100)
    grades[0], scores[1], scores[2, 2:], scores[3] = 0, 1, -math.inf, -math.inf
    padded, spoiled = grades.masked_fill(torch.rand(10, 100) < 0.3, -1), scores.clone()
    padded[4], padded[5, 3:], spoiled[6], spoiled[7, 5], spoiled[5, 9] = -1, -1, math.nan, math.inf, math.nan
    return {
        "grades": ({}, grades, scores),
        "ties": ({"gain": "exponential", "map_denominator": "min_k"}, grades.byte(), scores.round().bfloat16()),
        "small ties": ({"min_relevance": 3, "no_relevant": "one"}, grades, (scores * 8).round()),
        "fractions": ({"gain": "exponential", "no_relevant": "skip"}, grades * torch.rand(10, 100), scores.round()),
        "clicks": ({}, grades > 2, scores.half()),
        "padding and NaN": ({"ignore": -1, "nan_policy": "omit", "from_logits": True}, padded, spoiled),
    }


@pytest.mark.parametrize("case", query_cases())
def test_ranking_agrees_with_the_host_on_each_query_and_its_scores_stay(gpu, case):
    settings, grades, scores = query_cases()[case]
    template, keys = sm.GroupBy(sm.Ranking((1, 4, 10), **settings)), torch.arange(10)
    result, expected = gpu.update(template, grades, scores, by=keys), template.empty().update(grades, scores, by=keys)
    assert gpu.transfers[0] < 400 * 10
    assert (sorted(result), result.omitted) == (sorted(expected), expected.omitted)
    for key in expected:
        assert result[key].compute() == pytest.approx(expected[key].compute(), rel=1e-11, abs=1e-13)
        assert result[key].dcg(10) == pytest.approx(expected[key].dcg(10), rel=1e-11)
    order = torch.randperm(100)
    parts = zip(grades[:, order].split(7), scores[:, order].split(7), keys.split(7), strict=True)
    assert sum(gpu.update(template, *part[:2], by=part[2]) for part in parts) == result


def test_ties_and_best_grades_are_found_all_along_a_long_query(gpu):
    grades, scores = torch.zeros(3, 2500), torch.randn(3, 2500).clamp(max=2)
    grades[:, ::97], grades[0, -1], grades[1] = 1, 7, 1e-9 * torch.rand(2500)
    for row in range(3):
        result = gpu.update(sm.Ranking(5, gain="exponential"), grades[row], scores[row])
        expected = sm.Ranking(5, gain="exponential").update(grades[row], scores[row])
        assert result.compute() == pytest.approx(expected.compute(), rel=1e-11)


@pytest.mark.parametrize(("side", "value"), [(0, -2), (0, math.inf), (0, math.nan), (0, 2000), (1, math.nan)])
def test_ranking_refuses_in_the_hosts_words(gpu, side, value):
    given = [torch.ones(5, 100), torch.rand(5, 100)]
    given[side][3, 77] = value
    with pytest.raises(sm.InputError, match="row 3") as on_host:
        sm.Ranking(gain="exponential").update(*given)
    with pytest.raises(sm.InputError) as on_device:
        gpu.update(sm.Ranking(gain="exponential"), *given)
    assert str(on_device.value) == str(on_host.value)


def test_the_whole_list_and_other_readers_get_every_score(quick_gpu):
    grades, scores = torch.randint(2, (5, 100)), torch.rand(5, 100)
    both = quick_gpu.update(sm.Collection(sm.Ranking(3), sm.Multilabel(threshold=0.5)), grades, scores)
    assert both[sm.Ranking] == quick_gpu.update(sm.Ranking(3), grades, scores)
    assert both[sm.Multilabel] == sm.Multilabel(threshold=0.5).update(grades, scores)
    assert quick_gpu.update(sm.Ranking(None), grades, scores) == sm.Ranking(None).update(grades, scores)


@pytest.mark.parametrize("template", [sm.Multilabel(threshold=0.5), sm.Ranking(3)])
def test_neither_waits_if_told_not_to(quick_gpu, template):
    truth, scores, late = quick_gpu(torch.randint(2, (5, 100))), quick_gpu(torch.rand(5, 100)), template.empty()
    expected = template.empty().update(truth, scores).update(truth, scores)
    with quick_gpu.no_wait():
        late.update(truth, scores, non_blocking=True).update(truth, scores, non_blocking=True)
        scores[2] = math.nan
        late.update(truth, scores, non_blocking=True)
    with pytest.raises(sm.InputError, match=r"update 3 was refused.*y_pred row 2 has NaN"):
        late.compute()
    assert late == expected
