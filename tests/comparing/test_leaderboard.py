"""Leaderboards, and comparisons of models that saw different rows."""

import math

import numpy as np
import pytest

import streammetrics as sm


def hits(right, rows, template=None, **more):
    return (template or sm.ConfusionMatrix()).empty().update(np.ones(rows, int), np.arange(rows) < right, **more)


def models(accuracies, seed=0, rows=2000):
    rng = np.random.default_rng(seed)
    truth, blank = rng.integers(0, 2, rows), sm.Jackknife(sm.ConfusionMatrix())
    return {
        name: blank.empty().update(truth, np.where(rng.random(rows) < share, truth, 1 - truth), unit=np.arange(rows))
        for name, share in accuracies.items()
    }


def test_unpaired_is_newcombes_interval_of_two_wilson_intervals():
    def wilson(right, rows, z=1.959963984540054):
        return sorted(np.roots([rows + z * z, -2 * right - z * z, right**2 / rows]))

    (a_low, a_high), (b_low, b_high) = wilson(48, 80), wilson(56, 70)
    found = sm.compare(hits(48, 80), hits(56, 70), paired=False)["accuracy"]
    assert found.low == pytest.approx(0.2 - math.hypot(0.8 - b_low, a_high - 0.6))
    assert found.high == pytest.approx(0.2 + math.hypot(b_high - 0.8, 0.6 - a_low))
    assert found.better == "b"
    edge = sm.compare(hits(48, 80), hits(56, 70), paired=False, level=1 - found.p_value)["accuracy"]
    assert edge.low == pytest.approx(0, abs=1e-4)


def test_unpaired_extremes():
    same = sm.compare(hits(50, 50), hits(9, 9), paired=False)["accuracy"]
    assert same.low < 0 < same.high and (same.p_value, same.better) == (1, None)
    far = sm.compare(hits(9000, 10_000), hits(100, 10_000), paired=False)["accuracy"]
    assert far.p_value < 1e-100 and far.better == "a"
    assert math.isnan(sm.compare(hits(5, 9), sm.ConfusionMatrix(), paired=False)["accuracy"].p_value)
    assert sm.compare(sm.Mean().update(2), sm.Mean().update([5, 6]), paired=False)["mean"].p_value == 1


def test_unpaired_bias_of_the_same_size_has_no_winner():
    noise = np.random.default_rng(0).normal(size=(3, 500))
    low, high, fair = (sm.Regression().update(np.zeros(500), e + s) for e, s in zip(noise, (-1, 1, 0), strict=True))
    assert sm.compare(low, high, paired=False)["bias"].better is None
    assert sm.compare(low, fair, paired=False)["bias"].better == "b"
    assert math.isnan(sm.compare(low, fair, paired=False)["r2"].low)


def test_unpaired_groups_are_corrected_and_a_lone_one_is_left_out():
    blank = sm.GroupBy(sm.ConfusionMatrix())
    a = hits(80, 100, blank, by="x") + hits(80, 100, blank, by="y") + hits(3, 4, blank, by="only here")
    b = hits(30, 60, blank, by="x") + hits(50, 60, blank, by="y")
    found = sm.compare(a, b, paired=False)
    assert (found["x/accuracy"].better, found["y/accuracy"].better) == ("a", None)
    alone = sm.compare(a["x"], b["x"], paired=False)["accuracy"]
    assert found["x/accuracy"].p_value == pytest.approx(2 * alone.p_value, rel=0.01)
    assert "only here/accuracy" not in found and "x" in found.report()


def test_the_refusals_lead_to_an_answer():
    with pytest.raises(sm.InputError, match="paired=False"):
        sm.compare(hits(5, 9), hits(5, 9))
    a, b = (hits(rows // 2, rows, sm.Jackknife(sm.ConfusionMatrix()), unit=range(rows)) for rows in (100, 200))
    with pytest.raises(sm.MergeError, match=r"'first' as a and 'second' as b.*paired=False"):
        sm.compare({"first": a, "second": b})
    assert [one.worst_rank for one in sm.compare({"first": a, "second": b}, paired=False)["accuracy"]] == [2, 2]
    for wrong in ({"alone": a}, a, [a, b], {1: a, 2: a}):
        with pytest.raises(sm.InputError):
            sm.compare(wrong)


def test_the_bound_on_rounding_has_no_interval_and_is_not_compared():
    rng = np.random.default_rng(0)
    curves = sm.Jackknife(sm.Curves(max_bins=16)).update(rng.integers(0, 2, 400), rng.random(400), unit=range(400))
    for found in (sm.compare(curves, curves), sm.compare(curves, curves, paired=False)):
        assert list(found) == ["roc_auc", "average_precision"]
    with pytest.raises(sm.InputError, match="never compared"):
        sm.compare(curves, curves, keys=["roc_auc_max_error"])
    with pytest.raises(sm.InputError, match="no sound interval"):
        curves.interval("roc_auc_max_error")


def test_ranks_are_ranges_where_models_cannot_be_told_apart():
    given = models({"poor": 0.6, "twin": 0.8, "best": 0.9, "other twin": 0.8})
    board = sm.compare(given)
    standings = board["accuracy"]
    assert [(one.best_rank, one.worst_rank) for one in standings] == [(1, 1), (2, 3), (2, 3), (4, 4)]
    best = given["best"]
    assert standings[0][:4] == ("best", best.compute()["accuracy"], *best.interval("accuracy"))
    assert dict(board.pair("poor", "best")) == dict(sm.compare(given["poor"], best))
    assert board.to_frame().loc["accuracy", "poor"]["best_rank"] == 4
    assert "best is the best" in board.report() and "2 to 3" in board._repr_html_()
    turned = sm.compare(given, higher_is_better={"accuracy": False})["accuracy"]
    assert (turned[0].name, turned[0].worst_rank) == ("poor", 1)


def test_holms_rule_holds_back_what_one_pair_alone_would_pass():
    given = {"a": hits(500, 1000), "b": hits(548, 1000), "c": hits(524, 1000)}
    board = sm.compare(given, paired=False, keys=["accuracy"])
    assert board.pair("a", "b")["accuracy"].better == "b"
    assert {(one.best_rank, one.worst_rank) for one in board["accuracy"]} == {(1, 3)}
    # Once two pairs have passed, the third is tested at the full level.
    board = sm.compare(given | {"c": hits(900, 1000)}, paired=False, keys=["accuracy"])
    assert [(one.name, one.best_rank, one.worst_rank) for one in board["accuracy"]] == [
        ("c", 1, 1),
        ("b", 2, 2),
        ("a", 3, 3),
    ]


def test_a_key_with_no_direction_ranks_nobody():
    board = sm.compare({name: sm.Mean().update([at, at + 0.1] * 9) for at, name in enumerate("xyz")}, paired=False)
    assert [(one.name, one.best_rank, one.worst_rank) for one in board["mean"]] == [(name, 1, 3) for name in "xyz"]
