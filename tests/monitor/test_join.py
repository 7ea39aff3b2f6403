import datetime as dt
import math
import pickle
import uuid
from types import SimpleNamespace

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.storage import ledger
from streammetrics.monitor.writing import compaction
from streammetrics.monitor.writing import writer as writing

from .streams import START, counts, label, one_pass, plain, predict, stream, template


def rows_in(place, table):
    return Monitor(place)._store.read(lambda transaction: transaction._one(f"SELECT count(*) FROM @{table}"))


@pytest.mark.parametrize("keep", [None, "1h"])
@pytest.mark.parametrize("seed", range(3))
def test_any_order_with_repeats_gives_the_bytes_of_one_pass(place, monkeypatch, seed, keep):
    monkeypatch.setattr(compaction, "_ROOM", 600)  # so that cells are folded many times
    monkeypatch.setattr(writing, "_ROWS_BETWEEN_UPKEEP", 200)  # and evicted
    rng, rows, window = np.random.default_rng(seed), stream(3000, seed), template(keep, nan_policy="omit", ignore=-1)
    rows.scores[::50], rows.labels[::31] = np.nan, -1
    calls = [
        (log, part)
        for log in (predict, label)
        for part in np.split(rng.permutation(3000), np.sort(rng.integers(3000, size=25)))
    ]
    calls += [(log, rng.integers(3000, size=100)) for log in (predict, label)]
    monitors = [Monitor(place, window), Monitor(place)]
    for at in rng.permutation(len(calls)):
        calls[at][0](monitors[at % 2], rows, calls[at][1])
    snapshot = Monitor(place).snapshot()
    assert snapshot.to_bytes() == one_pass(window, rows).to_bytes()
    assert snapshot.omitted and bool(snapshot.expired) == bool(keep)
    assert counts(monitors[0]) == {"joined": 3000, "duplicates": 200}


RNG = np.random.default_rng(0)
SCORES, TRUTH = RNG.dirichlet(np.ones(4), 12), RNG.integers(4, size=12)
CLASSIFIERS = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(2), sm.Calibration(), sm.Curves())
NAMES = np.array(["a", "b\0\n", "é", "'"], object)
KINDS = {
    "labels": (sm.ConfusionMatrix(), TRUTH, TRUTH[::-1] + 2**60),
    "booleans": (sm.ConfusionMatrix(), TRUTH > 1, TRUTH > 0),
    "strings": (sm.ConfusionMatrix(ignore="a"), NAMES[TRUTH], NAMES[TRUTH[::-1]]),
    "class scores": (CLASSIFIERS, TRUTH, SCORES),
    "float32 class scores": (CLASSIFIERS, TRUTH.astype(np.uint8), SCORES.astype(np.float32)),
    "float16 scores": (sm.ConfusionMatrix(threshold=0.3), TRUTH % 2, np.float16([0.3, 0.7] * 6)),
    "a column of scores": (sm.LogLoss(), TRUTH % 2, SCORES[:, :1]),
    "named columns": (sm.LogLoss(list(NAMES), from_logits=True), NAMES[TRUTH], np.log(SCORES)),
    "a named positive": (sm.LogLoss(["no", "yes"], pos_label="yes"), ["no", "yes"] * 6, SCORES[:, 0]),
    "0 ignored": (sm.LogLoss(ignore=0), TRUTH, SCORES),
    "one-hot": (sm.LogLoss(one_hot=True), SCORES[::-1], SCORES),
    "multilabel": (sm.Multilabel(threshold=0.3), SCORES[::-1] > 0.2, SCORES),
    "regression": (sm.Regression(), SCORES[:, 0].astype(np.float32), SCORES[:, 1] * 1e9),
    "missing": (sm.Regression(nan_policy="omit"), [1, None, 2.5] * 4, np.ma.masked_equal(TRUTH, 1)),
    "graded ranking": (sm.Ranking(2), RNG.integers(3, size=(12, 4)), SCORES),
    "ranking of classes": (sm.Ranking(2), TRUTH, SCORES),
    "ragged ranking": (sm.Ranking(2), [[1, 0], [0, 2, 1]] * 6, [[0.1, 0.2], [0.3, 0.2, 0.1]] * 6),
    "ranked ids": (sm.Ranking(2, input="ids"), [7, {7, 8}, {7: 1, 9: 3}] * 4, [[9, 7], [8], []] * 4),
}


@pytest.mark.parametrize("labels_first", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_row_in_batches_and_alone(place, kind, labels_first):
    metric, truth, pred = KINDS[kind]
    monitor = Monitor(place, plain(metric))
    for part, ids in [(slice(9), range(9)), (9, 9), (10, 10), (slice(11, 12), [11]), (slice(6, 12), range(6, 12))]:
        for is_label in (labels_first, not labels_first):
            if is_label:
                monitor.log_labels(ids, truth[part])
            else:
                monitor.log_predictions(ids, pred[part], time=START)
    assert counts(monitor) == {"joined": 12, "duplicates": 12}
    assert monitor.snapshot() == plain(metric).update(truth, pred, time=START)


def test_bfloat16_keeps_its_own_threshold(place):
    torch = pytest.importorskip("torch")
    scores, window = torch.tensor([0.3, 0.9], dtype=torch.bfloat16), plain(sm.ConfusionMatrix(threshold=0.3))
    monitor = Monitor(place, window)
    monitor.log_predictions(torch.arange(2), scores, time=START)
    monitor.log_labels([0, 1], torch.tensor([0, 1]))
    assert monitor.snapshot().compute()["accuracy"] == 1


def test_weights_and_keys_of_several_columns(place):
    window, weights = plain(sm.GroupBy(sm.Regression())), [0.1, 0, 1, 3]
    by, monitor = (["a|b", None, "c", "c"], [1.5, 2, None, 2**60]), Monitor(place, window)
    monitor.log_predictions(range(4), [1, 2, 3, 4], weights, time=START, by=by)
    monitor.log_predictions(4, 5, time=dt.datetime.fromtimestamp(START, dt.UTC), by=("c", 2))
    monitor.log_labels(range(5), [0] * 5)
    expected = window.update([0] * 4, [1, 2, 3, 4], weights, time=START, by=by).update(0, 5, time=START, by=("c", 2))
    assert monitor.snapshot() == expected


def test_ids_are_integers_or_strings_of_any_size(place):
    monitor, token = Monitor(place, plain()), uuid.UUID(int=5)
    monitor.log_predictions([1, "01", 2**64 - 1, 2**64 - 2, token, ""], [0] * 6)
    monitor.log_labels(np.array([1, 2**64 - 1], np.uint64), [0, 0])
    monitor.log_labels(str(token), 0)
    assert counts(monitor) == {"joined": 3, "pending_predictions": 3}


def test_the_first_stands_and_repeats_are_counted(place, clock):
    monitor = Monitor(place, plain(sm.GroupBy(sm.ConfusionMatrix())))
    monitor.log_predictions(["x", "x", "x"], [1, 1, 0], by="DE")
    clock.now += 7200
    monitor.log_predictions("x", 1.0, by="DE")  # a retry, at another time of the clock's
    assert counts(monitor) == {"pending_predictions": 1, "duplicates": 2, "conflicts": 1}
    monitor.log_predictions("x", 1, by="FR")
    monitor.log_predictions("x", 1, 2.0, by="DE")
    monitor.log_predictions("x", 1, by="DE", time=START)
    for truth in (True, 1.0, 0):
        monitor.log_labels("x", truth)
    assert counts(monitor) == {"joined": 1, "duplicates": 3, "conflicts": 5}
    assert monitor.snapshot() == monitor.snapshot().empty().update(1, 1, by="DE", time=clock.now - 7200)


def test_the_wait_runs_from_the_moment_of_logging(place, clock):
    monitor = Monitor(place, plain(), wait="1h")
    monitor.log_predictions([1, 2], [1, 1], time=0)
    monitor.log_labels(3, 1)
    clock.now += 3599
    monitor.log_labels(1, 1)
    clock.now += 2
    assert counts(monitor) == {"joined": 1, "unmatched": 2}
    monitor.log_labels([1, 2], [1, 1])
    assert counts(monitor) == {"joined": 1, "unmatched": 2, "duplicates": 1, "pending_labels": 1}
    monitor.log_predictions(2, 0, time=0)
    assert monitor.snapshot() == plain().update([1, 1], [1, 0], time=0)


@pytest.mark.parametrize("labels_first", [False, True])
def test_one_call_of_new_waiting_repeated_and_expired_ids(place, clock, labels_first):
    window, n = plain(sm.Regression()), np.arange(400)
    ids, weights, monitor = np.array([f"a\0{at}" for at in n], object), 1 + n % 3, Monitor(place, window, wait="1h")
    first, second = [
        lambda part: monitor.log_predictions(ids[part], n[part] / 7, weights[part], time=START),
        lambda part: monitor.log_labels(ids[part], n[part] ** 2),
    ][:: -1 if labels_first else 1]
    first(n % 4 == 0)
    clock.now += 3700
    second(n % 4 == 1)
    first(n % 4 == 2)
    second(n[::-1])
    assert monitor.snapshot() == window.empty().update(n[2::4] ** 2, n[2::4] / 7, weights[2::4], time=START)
    first(n % 4 != 2)
    assert counts(monitor) == {"joined": 400, "unmatched": 100, "duplicates": 100}
    assert monitor.snapshot() == window.update(n**2, n / 7, weights, time=START)


@pytest.mark.parametrize("by", ["a", None, 2**60, ("a", 1), (None, 1.5)])
def test_a_cell_is_read_in_one_go(place, monkeypatch, by):
    window, scores = plain(sm.GroupBy(sm.Regression())), np.arange(50) / 7
    monitor = Monitor(place, window)
    monitor.log_predictions(range(50), scores, time=START, by=by)
    monitor.log_labels(range(50), [1] * 50)
    monkeypatch.delattr("streammetrics.monitor.storage.pairs.picked")
    assert monitor.snapshot() == window.update([1] * 50, scores, time=START, by=by)


def test_the_store_stays_bounded(place, clock, monkeypatch):
    monkeypatch.setattr("streammetrics.monitor.settings._SLOTS", 24)
    monkeypatch.setattr(compaction, "_CHANCE", SimpleNamespace(random=lambda: 0))
    monkeypatch.setattr(compaction, "_ROOM", 600)
    monitor, sizes = Monitor(place, template("2h"), wait="1h"), []
    for hour in range(24):
        rows = stream(1000, hour, hours=1)
        rows.ids, rows.time = np.array([f"{n % 97}-{hour}-{n}" for n in rows.ids]), rows.time + 3600 * hour
        rows.by = np.char.add(rows.by, str(hour))
        predict(monitor, rows)
        label(monitor, rows, slice(None, None, 2))
        clock.now += 3601
        sizes.append([rows_in(place, table) for table in ("halves", "pieces", "score_pieces", "seen", "counts")])
    # The counts by group gather a few states between their merges.
    assert (np.max(sizes[16:], 0) <= 1.15 * np.max(sizes[:10], 0) + [0, 8, 0, 0, 0]).all() and sizes[-1][0] <= 7000
    assert counts(monitor) == {"joined": 12_000, "unmatched": 12_000}
    assert (monitor.snapshot().count, monitor.snapshot().expired) == (1000, 11_000)


def test_a_call_does_no_more_work_with_many_panes_and_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_ROOM", math.inf)  # or chance would decide which cells are looked at
    monkeypatch.setattr(writing, "_ROWS_BETWEEN_UPKEEP", 20)

    def steps(size):
        monitor, taken = Monitor(tmp_path / f"{size}.db", template("300d")), []
        monitor.log_predictions(range(size), [0.5] * size, time=np.arange(size) * 1800, by=np.arange(size))
        monitor.log_labels(range(size), [1] * size)
        monitor._opened.writer._credit = 0  # so that a round of upkeep is among the steps
        monitor._store._writer[0].set_progress_handler(lambda: taken.append(1), 1)
        monitor.log_predictions(-1, 0.5, time=size * 1800, by=-1)
        monitor.log_labels(-1, 1)
        return len(taken)

    assert 0 < steps(5000) <= 1.2 * steps(100)


def test_coverage_and_delay_by_window(place, clock):
    monitor = Monitor(place, plain(step="30m"))
    monitor.log_labels(3, 1)
    monitor.log_predictions([0, 1, 2, 3, 4, 0], [1] * 6, time=START + np.array([0, 0, 0, 1800, 7200, 0]))
    for name, delay in ((0, 10), (1, 40)):
        clock.now += delay
        monitor.log_labels(name, 1)
    first, second, third, last = monitor.coverage()
    assert first[2:] == (3, 2, 30, 50) and first.share == 2 / 3
    assert second[2:] == (4, 3, 20, 50) and third[2:] == (1, 1, 0, 0)
    assert (last.predictions, last.share) == (1, 0) and math.isnan(last.mean_delay)
    assert [entry[:2] for entry in (first, second)] == [entry[:2] for entry in monitor.snapshot().history()]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.log_predictions([1, 2], [0.5, 1.5], by="a"), "y_pred row 1 is 1.5.*from_logits"),
        (lambda m: m.log_predictions([1, 2], [0.5, np.nan], by="a"), "y_pred row 1 has NaN"),
        (lambda m: m.log_predictions([1, 2], ["a", "b"], by="a"), "y_pred row 0 is 'a'"),
        (lambda m: m.log_predictions([1, 2], [0.5], by="a"), "y_pred has 1 rows, but there are 2 ids"),
        (lambda m: m.log_predictions([1, 2], [[0.2, 0.3, 0.5]] * 2, by="a"), "y_pred has 3 scores a row"),
        (lambda m: m.log_predictions([1, None], [0.5, 0.5], by="a"), "ids row 1 is None"),
        (lambda m: m.log_predictions([1, 2.5], [0.5, 0.5], by="a"), "ids row 1 is 2.5"),
        (lambda m: m.log_predictions(["a", "\ud800"], [0.5, 0.5], by="a"), "not valid Unicode"),
        (lambda m: m.log_predictions(1, 0.5), "needs by="),
        (lambda m: m.log_predictions([1, 2], [0.5, 0.5], by=["a", 1]), "by row 1"),
        (lambda m: m.log_predictions(1, 0.5, -1, by="a"), "sample_weight row 0"),
        (lambda m: m.log_predictions(1, 0.5, by="a", time=START * 1000), "milliseconds"),
        (lambda m: m.log_predictions(1, 0.5, by="a", time=np.nan), "time row 0 is missing"),
        (lambda m: m.log_predictions(1, 0.5, by="a", time=2**33), "ahead of the clock"),
        (lambda m: m.log_labels([1, 2], [1, 7]), "y_true row 1 is 7"),
        (lambda m: m.log_labels([1, 2], [1, "yes"]), "y_true row 1 is 'yes'"),
        (lambda m: m.log_labels([1, 2], [1, None]), "y_true row 1 has NaN"),
        (lambda m: m.log_labels([1, 2], [1, 0.5]), "y_true row 1 is 0.5"),
        (lambda m: m.log_labels([1, 2], [[0, 1], [1, 0]]), r"have shape \(2, 2\)"),
        (lambda m: m.log_labels([1, 2], 1), "y_true is a scalar"),
    ],
)
def test_a_bad_half_is_refused_and_nothing_is_stored(place, call, message):
    monitor = Monitor(place, template("30d"))
    with pytest.raises(sm.InputError, match=message):
        call(monitor)
    assert counts(monitor) == {} and monitor.coverage() == [] and rows_in(place, "halves") == 0


@pytest.mark.parametrize(
    ("metric", "first", "call", "message"),
    [
        (sm.LogLoss(), [0.5, 0.2, 0.3], lambda m: m.log_predictions(2, [0.5, 0.5], by="a"), "score columns is 3"),
        (sm.LogLoss(), [0.5, 0.2, 0.3], lambda m: m.log_labels(2, 3), "stand for 0 to 2"),
        (sm.LogLoss(), 0.5, lambda m: m.log_predictions(2, 0.5, by=7), "type of keys"),
        (sm.LogLoss(), 0.5, lambda m: m.log_predictions(2, 0.5, by=("a", "b")), "by= argument"),
        (sm.ConfusionMatrix(), 1, lambda m: m.log_labels(2, "cat"), "strings"),
        (sm.ConfusionMatrix(), "cat", lambda m: m.log_labels(2, 1), "strings"),
        (sm.ConfusionMatrix(), "cat", lambda m: m.log_predictions(2, 1, by="a"), "type of labels"),
        (sm.Multilabel(), [0, 1], lambda m: m.log_labels(2, [0, 1, 1]), "label columns"),
    ],
)
def test_a_half_must_fit_the_first_prediction(place, metric, first, call, message):
    Monitor(place, plain(sm.GroupBy(metric))).log_predictions(1, first, by="a")
    with pytest.raises(sm.InputError, match=message):
        call(Monitor(place))
    assert counts(Monitor(place)) == {"pending_predictions": 1}


def test_a_half_is_judged_by_the_form_that_the_file_has_now(place, clock):
    monitor = Monitor(place, plain(sm.LogLoss()), wait="1h")
    monitor.log_labels(1, 2)
    Monitor(place).log_predictions(2, 0.5)
    with pytest.raises(sm.InputError, match="y_true row 0 is 2"):
        monitor.log_labels(3, 2)
    clock.now += 3700
    monitor.log_labels(3, 2)
    assert counts(monitor) == {"pending_labels": 1, "unmatched": 2}


def test_a_stray_first_prediction_binds_only_while_it_waits(place, clock):
    monitor = Monitor(place, plain(), wait="1h")
    monitor.log_predictions(1, "smoke test")
    clock.now += 3700
    monitor.log_predictions(2, 1)
    assert counts(monitor) == {"pending_predictions": 1, "unmatched": 1}


@pytest.mark.parametrize(
    ("metric", "stray", "pred", "weight"),
    [(sm.ConfusionMatrix(), "cat", 1, 1), (sm.LogLoss(), 7, [0.2, 0.3, 0.5], 1), (sm.Regression(), 1e150, 1, 1e100)],
)
def test_halves_that_do_not_fit_are_counted_and_block_nothing(place, metric, stray, pred, weight):
    monitor = Monitor(place, plain(metric))
    monitor.log_labels(3, stray)
    monitor.log_labels([0, 1, 2, 4], [1] * 4)
    monitor.log_predictions(range(6), [pred] * 6, weight, time=START)
    monitor.log_labels(5, 1)
    assert counts(monitor) == {"joined": 5, "refused": 1}
    assert monitor.snapshot() == plain(metric).update([1] * 5, [pred] * 5, weight, time=START)
    assert monitor.coverage()[0][2:4] == (6, 5)


def test_a_pane_of_ignored_rows_expires_without_a_trace(place):
    window = plain(sm.ConfusionMatrix(ignore=-1), keep="1h")
    monitor = Monitor(place, window)
    monitor.log_predictions(range(3), [1] * 3, time=[0, 7200, START])
    monitor.log_labels(range(3), [-1, 1, -1])
    assert monitor.snapshot() == window.update(1, 1, time=7200)


def test_rows_with_no_scores_are_refused(place):
    with pytest.raises(sm.InputError, match="shape"):
        Monitor(place, plain(sm.LogLoss(one_hot=True))).log_predictions([1, 2], [[], []])


def test_the_limits_of_a_state_never_wedge_the_file(place, monkeypatch):
    monkeypatch.setattr(ledger, "_LIMITS", dict.fromkeys(ledger._LIMITS, (3, "")))
    monitor = Monitor(place, plain(sm.GroupBy(sm.ConfusionMatrix())))
    monitor.log_predictions(range(3), [0] * 3, by=["a", "b", "c"], time=[0, 3600, 7200])
    with pytest.raises(sm.InputError, match="over 3 groups"):
        monitor.log_predictions(3, 0, by="d", time=0)
    monitor.log_labels(range(3), [1, 2, 3])
    monitor.log_predictions(3, 0, by="a", time=0)
    monitor.log_labels(3, 0)
    assert counts(monitor) == {"joined": 3, "refused": 1} and monitor.snapshot().count == 3


def test_empty_batches_and_pickling(place):
    monitor = pickle.loads(pickle.dumps(Monitor(place, template())))
    monitor.log_predictions([], [], by=[])
    monitor.log_labels([], [])
    assert monitor.snapshot() == template() and counts(monitor) == {}
