"""Overlap against a plain loop over images."""

import numpy as np
import pytest

import streammetrics as sm


def by_loop(truth, pred, classes, weights, ignore=None):
    dice, iou = {}, {}
    for one in range(classes):
        found = []
        for true, said, weight in zip(truth, pred, weights, strict=True):
            held, called = (true == one), (said == one) & (true != ignore)
            if union := (held | called).sum():
                found.append(
                    (2 * (held & called).sum() / (held.sum() + called.sum()), (held & called).sum() / union, weight)
                )
        dice[one], iou[one] = np.average(np.array(found)[:, :2], 0, np.array(found)[:, 2]) if found else [np.nan] * 2
    return dice, iou


@pytest.mark.parametrize("form", ["masks", "channels first", "channels last", "ragged"])
def test_against_a_loop(form):
    rng = np.random.default_rng(0)
    truth, scores, weights = rng.integers(0, 6, (30, 3, 3)), rng.normal(size=(30, 7, 3, 3)), rng.random(30)
    scores[:, 6], truth[rng.random(truth.shape) < 0.2], truth[4] = -9, 255, 255
    pred = scores.argmax(1)
    given = {
        "masks": (truth, pred),
        "channels first": (truth, scores),
        "channels last": (truth, np.moveaxis(scores, 1, -1)),
        "ragged": ([*map(list, truth.reshape(30, 9))], [*map(list, pred.reshape(30, 9))]),
    }[form]
    ours = sm.Overlap(7, ignore=255, class_axis=1 if form == "channels first" else -1).update(*given, weights)
    dice, iou = by_loop(truth, pred, 7, weights, 255)
    assert ours.dice() == pytest.approx(dice, nan_ok=True) and ours.iou() == pytest.approx(iou, nan_ok=True)
    assert ours.compute() == pytest.approx({"dice": np.nanmean([*dice.values()]), "iou": np.nanmean([*iou.values()])})
    assert ours.count == 29


def test_images_of_different_sizes_in_a_list():
    rng = np.random.default_rng(0)
    truth, pred = ([rng.integers(0, 3, shape) for shape in ((2, 3), (4, 4))] for _ in "ab")
    one_by_one = sm.Overlap(3).update(truth[0][None], pred[0][None]).update(truth[1][None], pred[1][None])
    assert sm.Overlap(3).update(truth, pred) == one_by_one
    scores = [np.moveaxis(np.eye(3)[image], -1, 0) for image in pred]
    assert sm.Overlap(3, class_axis=1).update(truth, scores).compute() == one_by_one.compute()


def test_a_threshold_and_a_positive_class():
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(0, 2, (8, 1, 4, 4)), rng.random((8, 1, 4, 4))
    ours, (dice, iou) = sm.Overlap(2, threshold=0.3, pos_label=1), by_loop(truth, scores > 0.3, 2, np.ones(8))
    assert ours.update(truth, scores).compute() == pytest.approx({"dice": dice[1], "iou": iou[1]})
    assert ours.interval("dice")[0] < dice[1] < ours.interval("dice")[1]


def test_one_hot_masks_must_say_so():
    rng = np.random.default_rng(0)
    truth, pred = rng.integers(0, 3, (2, 5, 4, 4))
    for form in (np.array, list, lambda images: [images[0], images[1, :2]]):
        with pytest.raises(sm.InputError, match="one_hot"):
            sm.Overlap(3).update(form(np.eye(3)[truth]), form(np.eye(3)[pred]))
    hot = sm.Overlap(3, one_hot=True).update(np.eye(3)[truth], np.eye(3)[pred])
    assert hot.compute() == sm.Overlap(3).update(truth, pred).compute()


def test_refusals_name_the_image():
    truth = np.zeros((3, 2, 2), int)
    truth[2, 1, 1] = 255
    with pytest.raises(sm.InputError, match=r"y_true row 2 is 255.*ignore="):
        sm.Overlap(3).update(truth, truth * 0)
    with pytest.raises(sm.InputError, match="10,000 at most"):
        sm.Overlap(2**31 - 1)
