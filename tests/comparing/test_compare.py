"""Paired differences: against the raw rows, at each guard, by group, and as they are shown."""

import math
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.metrics import f1_score

import streammetrics as sm
from bench import comparing
from streammetrics.stats.intervals import student_tail
from tests.core.subjects import Overshoot

from .test_jackknife import margin_from_raw_rows, scored
from .test_units import by_the_format

pytestmark = pytest.mark.filterwarnings("error::streammetrics.InputWarning")
IDS = np.arange(1000)
NOISE = np.random.default_rng(0).normal(size=(3, 1000))


def means(values, units=IDS, buckets=32):
    return sm.Jackknife(sm.Mean(better="lower"), buckets).update(values, unit=units)


def errors(template, *many):
    return [sm.Jackknife(template).update(NOISE[0], NOISE[0] + error, unit=IDS) for error in many]


def test_it_agrees_with_the_raw_rows():
    rng = np.random.default_rng(0)
    truth, units = rng.integers(0, 3, 1000), IDS // 4
    a, b = (np.where(rng.random(1000) < right, truth, 0) for right in (0.6, 0.8))
    states = [sm.Jackknife(sm.ConfusionMatrix()).update(truth, pred, unit=units) for pred in (a, b)]

    def gain(rows):
        return f1_score(truth[rows], b[rows], average="macro") - f1_score(truth[rows], a[rows], average="macro")

    found, swapped = sm.compare(*states)["f1_macro"], sm.compare(*states[::-1], keys="f1_macro")["f1_macro"]
    assert found.difference == found.b - found.a == pytest.approx(gain(IDS))
    assert found.high - found.difference == pytest.approx(margin_from_raw_rows(gain, units, buckets=1024), rel=0.06)
    assert swapped == (found.b, found.a, -found.difference, -found.high, -found.low, found.p_value, "a")
    assert found.better == "b"


def test_the_p_value_is_the_level_at_which_the_interval_reaches_zero():
    a, b = means(NOISE[0]), means(NOISE[0] + NOISE[1] - NOISE[1].mean() + 0.08)
    found = sm.compare(a, b)["mean"]
    assert found.low == pytest.approx(0.08 - margin_from_raw_rows(lambda rows: NOISE[1][rows].mean(), IDS))
    assert sm.compare(a, b, level=1 - found.p_value)["mean"].low == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("freedom", [1, 2, 7, 30, 1023])
def test_students_tail(freedom):
    for t in (0, 0.5, 3, 6, 30):
        assert student_tail(t, freedom) == pytest.approx(2 * stats.t.sf(t, freedom), rel=1e-8, abs=0)


def test_pairing_finds_what_overlapping_intervals_hide():
    a, b = means(NOISE[0]), means(NOISE[0] + 0.1 * NOISE[1] - 0.03)
    assert b.interval("mean")[1] > a.interval("mean")[0]
    assert sm.compare(a, b)["mean"].better == "b"
    assert sm.compare(a, b, higher_is_better={"mean": True})["mean"].better == "a"


def test_a_model_against_itself():
    truth, scores, units = scored(500)
    template = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.Calibration(), sm.LogLoss())
    state = sm.Jackknife(template, 8).update(truth, scores, unit=units)
    found = sm.compare(state, sm.from_bytes(state.to_bytes()))
    assert {(one.difference, one.p_value, one.better) for one in found.values()} == {(0, 1, None)}
    assert found["accuracy"].high > 2 / 500  # other rows might still tell them apart


@pytest.mark.parametrize("change", [1.0, 2.5])
def test_no_winner_until_six_buckets_differ(change):
    _, apart = np.unique([by_the_format(unit) % 32 for unit in range(60)], return_index=True)
    for rows, winner in ((1, None), (5, None), (12, "a")):
        found = sm.compare(means(0.0 * IDS), means(change * np.isin(IDS, apart[:rows])))["mean"]
        assert found.better == winner
        assert (found.low > 0) == (found.p_value < 0.05) == bool(winner)


def test_a_rare_class_with_no_disagreement_is_still_uncertain():
    state = sm.Jackknife(sm.ConfusionMatrix()).update(IDS < 20, IDS < 15, unit=IDS)
    assert sm.compare(state, state, keys=["recall/1"])["recall/1"].low < -0.05


def test_a_constant_baseline_loses():
    truth, scores, units = scored(500)
    a, b = (sm.Jackknife(sm.ConfusionMatrix(), 16).update(truth, scores > cut, unit=units) for cut in (1, 0.5))
    assert {one.better for one in sm.compare(a, b, keys=["mcc", "balanced_accuracy", "f1_macro"]).values()} == {"b"}


def test_directions():
    high, low, near = errors(
        sm.Regression(), NOISE[1] - NOISE[1].mean() + 1, NOISE[2] - NOISE[2].mean() - 1.01, 0.1 * NOISE[2]
    )
    opposite = sm.compare(high, low)["bias"]
    assert opposite.high < -1.8 and opposite.better is None
    assert {one.better for worse in (high, low) for one in sm.compare(worse, near).values()} == {"b"}
    custom = sm.compare(*errors(Overshoot(), 1 + NOISE[1], NOISE[1]))
    assert custom["overshoot"].high < 0 and custom["overshoot"].better is None
    assert "No model is named" in custom.report()


def test_values_that_are_undefined_or_infinite():
    a, b = (
        sm.Jackknife(sm.Collection(sm.Curves(), sm.Mean()), 8).update(IDS < 0, NOISE[0], values=values, unit=IDS)
        for values in (IDS, np.where(IDS, IDS, np.inf))
    )
    found = sm.compare(a, b, keys=["roc_auc", "mean"])
    for one in (found["roc_auc"], found["mean"]):
        assert np.isnan([one.low, one.high, one.p_value]).all() and one.better is None


def test_few_positives_are_said():
    _, scores, units = scored(1000)
    found = sm.compare(*(sm.Jackknife(sm.Curves(), 8).update(units < 30, s, unit=units) for s in (scores, -scores)))
    assert "under 50 positives" in found.report() and found["roc_auc"].low < 0
    with pytest.warns(sm.InputWarning, match="under 50 positives"):
        found["average_precision"]


def test_models_may_be_read_differently_but_not_measured_differently():
    truth, scores, units = scored(300)

    def state(template, pred=scores):
        return sm.Jackknife(template, 8).update(truth, pred, unit=units)

    logits = state(
        sm.Collection(sm.LogLoss(from_logits=True), sm.Curves(from_logits=True)), np.log(scores / (1 - scores))
    )
    found = sm.compare(state(sm.LogLoss()), logits)
    assert list(found) == ["log_loss", "perplexity"] and found["log_loss"].difference == pytest.approx(0, abs=1e-12)
    assert sm.compare(*(state(sm.ConfusionMatrix(threshold=cut)) for cut in (0.2, 0.8)))["recall"].better == "a"
    with pytest.raises(sm.MergeError, match="bins is 15 here and 5 there"):
        sm.compare(state(sm.Calibration()), state(sm.Calibration(bins=5)))
    with pytest.raises(sm.MergeError, match="no key in common"):
        sm.compare(state(sm.LogLoss()), state(sm.Regression()))


@pytest.mark.parametrize("units", [IDS + 1000, IDS[:500], np.where(IDS == 7, 5000, IDS), IDS // 2, IDS[:0]])
def test_other_units_are_refused(units):
    with pytest.raises(sm.MergeError, match=r"did not see the same (units|rows)"):
        sm.compare(means(NOISE[0]), means(NOISE[1][: len(units)], units))


def test_other_numbers_of_rows_are_refused_unless_they_are_meant():
    tokens = IDS.repeat(1 + IDS % 3)
    pair = means(NOISE[0]), means(NOISE[0][tokens] + 1, tokens)
    with pytest.raises(sm.MergeError, match=r"1,000 and 1,999 rows.*allow_different_rows=True"):
        sm.compare(*pair)
    assert sm.compare(*pair, allow_different_rows=True)["mean"].better == "a"


def test_a_model_does_not_beat_itself_by_losing_its_wrong_rows():
    ids = np.arange(20_000)
    whole, kept = (sm.Jackknife(sm.ConfusionMatrix()).update(own >= 0, own >= 400, unit=own) for own in (ids, ids[20:]))
    with pytest.raises(sm.MergeError, match="same rows"):
        sm.compare(whole, kept)


def test_a_mean_with_no_direction_names_no_model():
    a, b = (sm.Jackknife(sm.Mean()).update(NOISE[0] > cut, unit=IDS) for cut in (0, -1))
    assert sm.compare(a, b)["mean"].low > 0 and sm.compare(a, b)["mean"].better is None
    assert sm.compare(a, b + sm.Jackknife(sm.Mean(better="higher")))["mean"].better == "b"


def test_the_spelling_of_the_ids_does_not_flip_a_clear_result():
    solved = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [900, 46, 28, 345], 0).T
    template, named = sm.Jackknife(sm.Mean(better="higher")), 0
    for spelling in range(40):
        pair = (template.empty().update(own, unit=np.arange(1319) + 10**4 * spelling) for own in solved)
        named += sm.compare(*pair)["mean"].better == "b"
    assert named >= 36


def test_refusals():
    a, groups = means(NOISE[0]), sm.GroupBy(means([], []))
    by_two, by_three, by_half = (
        groups.copy().update(NOISE[0], by=by, unit=IDS) for by in (IDS % 2, IDS % 3, IDS // 500)
    )
    for pair, options, error, message in [
        ((a, a.total()), {}, sm.InputError, r"b is a Mean.*Jackknife\(template\)"),
        ((sm.Window(a, "1h"), a), {}, sm.InputError, r"current\(\)"),
        ((a, means(NOISE[0], buckets=20)), {}, sm.MergeError, "buckets is 32 here and 20"),
        ((means(NOISE[0], IDS % 5),) * 2, {}, sm.InputError, "too few units"),
        ((a.empty(),) * 2, {}, sm.InputError, "too few units"),
        ((a, by_two), {}, sm.MergeError, "has groups"),
        ((by_two, by_three), {}, sm.MergeError, "Only one of a and b has the groups"),
        ((by_two, by_half), {}, sm.MergeError, "in the group 0"),
        ((a, a), {"level": 95}, sm.InputError, "level"),
        ((a, a), {"keys": ["men"]}, sm.InputError, "not a key"),
        ((a, a), {"higher_is_better": True}, sm.InputError, "Give a dict"),
    ]:
        with pytest.raises(error, match=message):
            sm.compare(*pair, **options)


@pytest.fixture(scope="module")
def grouped():
    """b loses in one group and wins in the others. The last has three units."""
    by = np.array(["<b>", "north", "south", "west", "tiny"])[np.where(IDS < 3, 4, IDS % 4)]
    change = 0.3 * NOISE[1] + np.where(by == "west", 0.3, -0.4)
    return [sm.GroupBy(means([], [])).update(values, by=by, unit=IDS) for values in (NOISE[0], NOISE[0] + change)]


def test_groups_share_the_chance_of_an_error(grouped):
    (a, b), found = grouped, sm.compare(*grouped)
    assert list(found) == list(a.compute())
    assert found["mean"] == sm.compare(a.total(), b.total())["mean"]
    alone = sm.compare(a["west"], b["west"], level=1 - 0.05 / 4)["mean"]
    assert found["west/mean"][:6] == pytest.approx((*alone[:5], 4 * alone.p_value), rel=1e-9, abs=0)
    assert [one.better for one in found.values()] == ["b", "b", "b", "b", None, "a"]
    assert math.isnan(found["tiny/mean"].low)


def test_as_text_frame_and_picture(grouped):
    found = pickle.loads(pickle.dumps(sm.compare(*grouped)))
    lines = found.report().splitlines()
    first = lines[lines.index("mean by group") + 3]
    assert first.startswith("west") and first.endswith("a (lower)") and "corrected for 4 groups" in found.report()
    assert "&lt;b&gt;" in found._repr_html_()
    assert tuple(found.to_frame().loc["west/mean"]) == found["west/mean"]
    assert found.to_frame().loc["tiny/mean", "better"] is None
    ax = found.plot(Figure().add_subplot())
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    assert (*names[:2], names[-1]) == ("(overall)", "west", "tiny (no interval)")
    assert ax.collections[0].get_segments()[1][:, 0].tolist() == [found["west/mean"].low, found["west/mean"].high]
    with pytest.raises(sm.InputError, match="Choose from"):
        found.report(metric="median")


def test_coverage_in_clusters():
    shares = comparing.coverage(comparing.regression, 10, 60)
    assert shares.pop(("rows taken as independent", "mae")) < 0.87 < min(shares.values())


def test_power_is_near_that_of_the_paired_t_test():
    rng, ours, theirs = np.random.default_rng(0), 0, 0
    for a, change in rng.normal(size=(60, 2, 1000)):
        b = a + 0.3 * change + 0.02
        ours += sm.compare(means(a), means(b))["mean"].better == "a"
        theirs += stats.ttest_rel(a, b).pvalue < 0.05
    assert 20 < theirs < 50 and abs(ours - theirs) <= 6
