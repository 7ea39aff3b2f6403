import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Alert, Monitor


def scoring(right, wrong):
    truth = np.arange(right + wrong) % 2
    return truth, np.where(np.arange(right + wrong) < right, truth, 1 - truth)


def matrix(right, wrong):
    return sm.ConfusionMatrix().update(*scoring(right, wrong))


def grouped(**groups):
    result = sm.GroupBy(sm.ConfusionMatrix())
    for name, sizes in groups.items():
        result.update(*scoring(*sizes), by=name)
    return result


def test_it_fires_only_when_the_interval_rules_out_chance():
    alert = Alert("accuracy", below=0.9)
    assert not alert.check(matrix(85, 15))
    verdict = alert.check(matrix(850, 150))
    assert verdict and verdict.reason.startswith("accuracy is 0.85 (0.8") and str(verdict).endswith("below 0.9.")
    assert not Alert("accuracy", below=0.9, tolerance=0.03).check(matrix(850, 150))
    assert Alert("accuracy", above=0.8).check(matrix(850, 150))
    assert not Alert("accuracy", below=0.8, above=0.9).check(matrix(850, 150))


def test_quiet_windows_stay_silent():
    assert "too few rows" in Alert("accuracy", below=0.9).check(matrix(0, 29)).reason
    assert Alert("accuracy", below=0.9, min_rows=10).check(matrix(0, 29))
    assert not Alert("accuracy", below=0.9, min_rows=0).check(sm.GroupBy(sm.ConfusionMatrix()))


@pytest.mark.parametrize("truth", [0, 1])
@pytest.mark.parametrize("key", ["roc_auc", "f1_macro", "balanced_accuracy", "mcc", "kappa", "precision", "f1"])
def test_one_class_windows_stay_silent(key, truth):
    metrics = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.Curves())
    assert Alert(key, below=0.99).check(metrics.update([truth] * 1000, np.linspace(0, 1, 1000))).status == "unknown"


def test_a_reference_has_a_bad_direction_and_an_uncertainty_of_its_own():
    assert Alert("accuracy", reference=matrix(9000, 1000)).check(matrix(850, 150))
    assert Alert("accuracy", reference=0.9).check(matrix(850, 150))
    assert not Alert("accuracy", reference=matrix(90, 10)).check(matrix(850, 150))
    assert not Alert("accuracy", reference=matrix(9000, 1000)).check(matrix(1000, 0))
    assert not Alert("accuracy", reference=matrix(9000, 1000), tolerance=0.04).check(matrix(850, 150))
    noise = np.random.default_rng(0).normal(size=1000)
    near, far, under = (sm.Regression().update(noise * 0, noise + shift) for shift in (0.5, 2, -2))
    for key in ("mae", "bias"):
        assert Alert(key, reference=near).check(far) and Alert(key, reference=near).check(under)
        assert not Alert(key, reference=far).check(near) and not Alert(key, reference=under).check(near)


def test_an_infinite_loss_fires():
    losses = sm.LogLoss(from_logits=True).update([1] * 50, [1.0] * 49 + [-np.inf])
    assert Alert("log_loss", above=1).check(losses) and Alert("log_loss", reference=1).check(losses)


def test_it_names_the_groups_at_fault():
    groups = grouped(DE=(9500, 500), FR=(70, 30), JP=(0, 5))
    verdict = Alert("accuracy", below=0.9).check(groups)
    assert verdict.groups == ("FR",) and verdict.reason.startswith("In group 'FR', accuracy is 0.7")
    assert Alert("FR/accuracy", below=0.9).check(groups) and not Alert("DE/accuracy", below=0.9).check(groups)
    assert not Alert("US/accuracy", below=0.9).check(groups)
    assert not Alert("accuracy", reference=groups).check(groups)
    assert Alert("accuracy", reference=groups).check(grouped(DE=(80, 20), FR=(70, 30))).groups == ("DE",)
    assert not Alert("FR/accuracy", reference=groups).check(grouped(DE=(80, 20), FR=(70, 30)))


def test_groups_are_corrected_for_their_number_and_judged_together():
    alert = Alert("accuracy", below=0.9)
    assert alert.check(matrix(82, 18))
    assert not alert.check(grouped(odd=(82, 18), **{f"g{n}": (95, 5) for n in range(50)}))
    verdict = alert.check(grouped(**{f"g{n}": (8, 2) for n in range(50)}))
    assert verdict and verdict.groups == ()


def test_windows_and_monitors_are_judged_by_their_current_window(path):
    monitor, alert = Monitor(path, sm.Window(sm.ConfusionMatrix(), "1h")), Alert("accuracy", below=0.9)
    for hour, wrong in enumerate([0, 50, 0]):
        (truth, pred), ids = scoring(100 - wrong, wrong), np.arange(100) + 100 * hour
        monitor.log_predictions(ids, pred, time=3600 * hour)
        monitor.log_labels(ids, truth)
        assert bool(alert.check(monitor)) == bool(alert.check(monitor.snapshot())) == bool(wrong)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Alert("accuracy"), "needs below="),
        (lambda: Alert("accuracy", below=0.9, level=99), "level"),
        (lambda: Alert("accuracy", below=0.9, above=0.1), "Swap"),
        (lambda: Alert("accuracy", below=float("nan")), "below"),
        (lambda: Alert("accuracy", reference=sm.ConfusionMatrix()), "reference has no accuracy"),
        (lambda: Alert("acuracy", below=0.9).check(sm.ConfusionMatrix()), "not a key"),
        (lambda: Alert("r2", below=0.9).check(sm.Regression()), "no sound interval"),
        (lambda: Alert("accuracy", below=0.9).check({"accuracy": 0.5}), "not a dict"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(sm.InputError, match=message):
        make()


def test_census_fires_on_chunks_27_and_28_alone(data_dir):
    census = pytest.importorskip("pandas").read_csv(data_dir / "census_employment.csv.gz")
    early, late = census[census.year == 2015], census[census.year > 2015]
    alert = Alert("roc_auc", reference=sm.Curves().update(early.employed, early.predicted_probability), level=0.999)
    chunks = [late[start : start + 5000] for start in range(0, len(late), 5000)]
    verdicts = [alert.check(sm.Curves().update(chunk.employed, chunk.predicted_probability)) for chunk in chunks]
    assert [at for at, verdict in enumerate(verdicts) if verdict] == [27, 28] and len(verdicts) == 42


@pytest.mark.parametrize("groups", [0, 4])
@pytest.mark.parametrize(
    ("key", "metric", "true_value"),
    [
        ("accuracy", sm.ConfusionMatrix(threshold=0.5), {"below": 0.75}),
        ("log_loss", sm.LogLoss(), {"above": 0.5}),
        ("roc_auc", sm.Curves(), {"below": 5 / 6}),
    ],
)
def test_false_alarms_on_a_steady_stream_stay_within_the_level(key, metric, true_value, groups):
    rng, trials = np.random.default_rng(0), 120

    def steady(size):
        scores = rng.random(size)
        truth = rng.random(size) < scores
        if groups:
            return sm.GroupBy(metric).update(truth, scores, by=rng.integers(groups, size=size))
        return metric.empty().update(truth, scores)

    on_the_bound = sum(bool(Alert(key, level=0.8, **true_value).check(steady(400))) for _ in range(trials))
    against_a_twin = sum(bool(Alert(key, level=0.8, reference=steady(400)).check(steady(400))) for _ in range(trials))
    assert 0 < on_the_bound <= 0.2 * trials and 0 < against_a_twin <= 0.2 * trials
