"""Many small updates and one read at the end, with the keywords, dtypes and containers that real loops have."""

import numpy as np
import pandas as pd
import torch
import torchmetrics
from river import metrics as river
from torch.nn.functional import binary_cross_entropy, cross_entropy

import streammetrics as sm

from .harness import Row, in_turns, median_time, race
from .scores import logits_for

STEPS, CLASSES, GROUPS = 1000, 10, 20
KEYS = ["accuracy", "log_loss", "accuracy@5"]


def classifier():
    return sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(5), from_logits=True)


def binary():
    return sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves())


def logit_steps(work, target, dtype=torch.float32, weighted=False, grouped=False):
    batches = [
        (*logits_for((64, CLASSES), dtype), torch.rand(64) if weighted else None, torch.randint(GROUPS, (64,)))
        for _ in range(STEPS)
    ]

    def ours():
        metrics = sm.GroupBy(classifier()) if grouped else classifier()
        for truth, logits, weights, groups in batches:
            if grouped:
                metrics.update(truth, logits, by=groups)
            else:
                metrics.update(truth, logits, weights)
        return [*metrics.compute(keys=KEYS).values()]

    def by_hand():
        cells, sums = torch.zeros(GROUPS * CLASSES**2 if grouped else CLASSES**2), torch.zeros(2, GROUPS)
        ones, loss, hits = torch.ones(64), torch.zeros(()), torch.zeros(())
        for truth, logits, weights, groups in batches:
            cell = truth * CLASSES + logits.max(1).indices
            found = (logits > logits.gather(1, truth[:, None])).sum(1) < 5  # quicker than topk
            if grouped:
                cells.index_add_(0, groups * CLASSES**2 + cell, ones)
                sums[0].index_add_(0, groups, cross_entropy(logits, truth, reduction="none"))
                sums[1].index_add_(0, groups, found.float())
            elif weighted:
                cells.index_add_(0, cell, weights)
                loss += cross_entropy(logits, truth, reduction="none") @ weights
                hits += found.float() @ weights
            else:
                cells.index_add_(0, cell, ones)
                loss += cross_entropy(logits, truth, reduction="sum")
                hits += found.sum()
        matrix = cells.reshape(-1, CLASSES, CLASSES).sum(0)
        return [float(total / matrix.sum()) for total in (matrix.trace(), loss + sums[0].sum(), hits + sums[1].sum())]

    tolerance = 1e-4 if dtype == torch.float32 else 1e-2  # the peer adds in bfloat16, and breaks its ties upward
    return race(work, ours, {"torch by hand": by_hand}, target, tolerance=tolerance, per=STEPS)


def pandas_steps():
    truth, logits = (tensor.numpy() for tensor in logits_for((64 * STEPS, CLASSES)))
    starts, series, frame = range(0, len(truth), 64), pd.Series(truth), pd.DataFrame(logits)
    arrays = [(truth[at : at + 64], logits[at : at + 64]) for at in starts]
    frames = [(series.iloc[at : at + 64], frame.iloc[at : at + 64]) for at in starts]

    def feed(batches):
        metrics = classifier()
        for batch in batches:
            metrics.update(*batch)
        return [*metrics.compute(keys=KEYS).values()]

    peers = {"ours from NumPy": lambda: feed(arrays)}
    return race("64 x 10 logits from pandas", lambda: feed(frames), peers, 0.25, per=STEPS)


def binary_steps():
    scores = torch.rand(STEPS, 256)
    batches = list(zip((torch.rand(STEPS, 256) < scores).long(), scores, strict=True))

    def ours():
        metrics = binary()
        for truth, score in batches:
            metrics.update(truth, score)
        return [*metrics.compute(keys=["accuracy", "log_loss", "roc_auc"]).values()]

    def by_hand():
        """Its curve has 1,024 fixed bins, where ours has up to 32,768 and a guaranteed bound."""
        cells, bins, ones, loss = torch.zeros(4), torch.zeros(2048), torch.ones(256), torch.zeros(())
        for truth, score in batches:
            cells.index_add_(0, 2 * truth + (score > 0.5), ones)
            loss += binary_cross_entropy(score, truth.float(), reduction="sum")
            bins.index_add_(0, 2 * (score * 1023).long() + truth, ones)
        negatives, positives = bins.double().reshape(-1, 2).T
        area = (positives * (negatives.cumsum(0) - negatives / 2)).sum() / (positives.sum() * negatives.sum())
        return [float((cells[0] + cells[3]) / cells.sum()), float(loss / cells.sum()), float(area)]

    work = "256 binary scores into `ConfusionMatrix`, `LogLoss` and `Curves`"
    return race(work, ours, {"torch by hand": by_hand}, 1.5, tolerance=1e-3, per=STEPS)


def events(work, target, sliced, count=STEPS):
    rng = np.random.default_rng(0)
    scores, times = rng.random(count), np.arange(count) * 3000 // count
    columns = (rng.random(count) < scores).astype(int), scores, rng.choice(["DE", "FR", "US"], count), times
    stream = list(zip(*(column.tolist() for column in columns), strict=True))

    def ours():
        metrics = sm.Window(sm.GroupBy(binary()), "1h") if sliced else binary()
        for truth, score, country, time in stream:
            if sliced:
                metrics.update(truth, score, by=country, time=time)
            else:
                metrics.update(truth, score)
        prefix = "DE/" if sliced else ""
        return [*metrics.compute(keys=[prefix + key for key in ("log_loss", "f1", "roc_auc")]).values()][:2]

    def with_river():
        """Its ROC-AUC has 10 thresholds, so that is read but not compared."""
        slices = {}
        for truth, score, country, time in stream:
            if (key := (time // 3600, country) if sliced else (0, "DE")) not in slices:
                slices[key] = river.LogLoss(), river.ROCAUC(), river.F1()
            loss, area, f1 = slices[key]
            loss.update(truth, score)
            area.update(truth, score)
            f1.update(truth, score > 0.5)
        loss, area, f1 = slices[0, "DE"]
        return [loss.get(), f1.get(), area.get()][:2]

    def with_river_sum():
        """The form that river's manual shows."""
        slices = {}
        for truth, score, country, time in stream:
            if (key := (time // 3600, country) if sliced else (0, "DE")) not in slices:
                slices[key] = river.LogLoss() + river.ROCAUC() + river.F1()
            slices[key].update(truth, {False: 1 - score, True: score})
        return slices[0, "DE"].get()[::2]

    return race(work, ours, {"river": with_river, "river's `+`": with_river_sum}, target, per=count)


def reading_every_step():
    batches = [logits_for((64, CLASSES)) for _ in range(200)]

    def ours():
        metrics = classifier()
        return [[*metrics(truth, logits, keys=KEYS).values()] for truth, logits in batches]

    def running():
        metrics = classifier()
        return [[*metrics.update(truth, logits).compute(keys=KEYS).values()] for truth, logits in batches][-1]

    def forward():
        options = {"average": "micro", "validate_args": False}
        top, five = (torchmetrics.classification.MulticlassAccuracy(CLASSES, top_k=k, **options) for k in (1, 5))
        loss = torchmetrics.MeanMetric(nan_strategy="disable")
        return [[float(top(z, y)), float(loss(cross_entropy(z, y))), float(five(z, y))] for y, z in batches]

    def means():
        return np.mean(forward(), 0)

    peer, options = "torchmetrics' forward", {"tolerance": 1e-5, "per": len(batches)}
    yield race("an update and the batch's own three keys", ours, {peer: forward}, 2, **options)
    yield race("an update and a read of three running keys", running, {peer: means}, 2, **options)


def growth():
    """Costs that must follow the job, and not what is held."""
    rng, template = np.random.default_rng(0), sm.GroupBy(sm.Mean())
    shards = [template.empty().update(rng.random(5), by=np.arange(5) + 5 * at) for at in range(10_000)]
    few, many = in_turns([lambda n=n: sum(shards[:n]).count for n in (1000, 10_000)])[1]
    note = f"{np.median(many / few):.1f} times 1,000"
    yield Row("`sum()` of 10,000 `GroupBy` states, each with 5 new groups", np.median(many), note=note)

    truth, logits = logits_for((20_000, CLASSES))
    groups = sm.GroupBy(sm.ConfusionMatrix()).update(truth, logits, by=np.arange(len(truth)) % 200)
    yield Row("`GroupBy(ConfusionMatrix).compute()` a group, 14 keys", median_time(groups.compute)[0] / 200)

    def read(days):
        window, panes = sm.Window(template, "1h", step="5m"), np.arange(days * 288).repeat(50)
        window.update(rng.random(len(panes)), by=np.tile(np.arange(50), days * 288), time=panes * 300)
        return window.compute

    day, month = in_turns([read(1), read(30)])[1]
    note = f"{np.median(month / day):.1f} times that on one day"
    yield Row("`Window.compute()` on 30 days of 50 groups", np.median(month), note=note)


def run():
    torch.manual_seed(0)
    yield logit_steps("1,000 steps of 64 x 10 logits, three metrics", 4)
    yield logit_steps("the same with weights", 3, weighted=True)
    yield logit_steps("the same in bfloat16", 3, torch.bfloat16)
    yield logit_steps("the same in 20 groups", 2, grouped=True)
    yield pandas_steps()
    yield binary_steps()
    yield events("one scalar event into those three", 8, sliced=False)
    yield events("the same inside `Window(GroupBy(...))`", 3, sliced=True)
    yield events("the three again, 100,000 events", None, sliced=False, count=100_000)
    yield events("the window again, 100,000 events", None, sliced=True, count=100_000)
    yield from reading_every_step()
    yield from growth()
