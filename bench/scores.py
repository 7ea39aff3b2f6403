"""Class scores, as a training loop has them. Each run ends by reading its metrics, so no work is left waiting."""

from functools import partial

import numpy as np
import polars as pl
import rapidstats
import torch
import torchmetrics.classification as tm
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cross_entropy
from torcheval import metrics as te

import streammetrics as sm

from .harness import race
from .plain_read import plain_read


def logits_for(shape, dtype=torch.float32):
    """Logits with the classes on axis 1, and labels that they favour."""
    truth = torch.randint(shape[1], (shape[0], *shape[2:]))
    logits = torch.randn(shape)
    return truth, logits.scatter_add_(1, truth.unsqueeze(1), torch.full(truth.unsqueeze(1).shape, 3.0)).to(dtype)


def ours(batches, matrix):
    members = [sm.LogLoss(), sm.TopK(5), *[sm.ConfusionMatrix()] * matrix]
    metrics = sm.Collection(*members, from_logits=True)
    for truth, logits in batches:
        metrics.update(truth, logits)
    answer = [metrics[sm.LogLoss].mean(), metrics[sm.TopK].accuracy()]
    return [*answer, metrics[sm.ConfusionMatrix].accuracy()] if matrix else answer


def by_hand(batches, matrix, top_k=False):
    rows, classes = batches[0][1].shape
    cells, ones = torch.zeros(classes * classes * matrix, dtype=torch.int64), torch.ones(rows, dtype=torch.int64)
    loss, hits = torch.zeros((), dtype=torch.float64), torch.zeros((), dtype=torch.int64)
    for truth, logits in batches:
        loss += cross_entropy(logits, truth, reduction="sum")
        if top_k:
            hits += (logits.topk(5).indices == truth[:, None]).sum()
        else:
            hits += ((logits > logits.gather(1, truth[:, None])).sum(1, dtype=torch.int32) < 5).sum()
        if matrix and rows > len(cells):
            cells += torch.bincount(truth * classes + logits.max(1).indices, minlength=len(cells))
        elif matrix:
            cells.index_add_(0, truth * classes + logits.max(1).indices, ones)
    sums = [loss, hits, cells[:: classes + 1].sum()] if matrix else [loss, hits]
    return [float(total) / (rows * len(batches)) for total in sums]


def with_library(batches, top, cells):
    """Neither library has a multiclass log-loss on logits, so their users take torch's."""
    loss = torch.zeros((), dtype=torch.float64)
    for truth, logits in batches:
        loss += cross_entropy(logits, truth)
        top.update(logits, truth)
        if cells is not None:
            cells.update(logits, truth)
    answer = [float(loss) / len(batches), float(top.compute())]
    if cells is None:
        return answer
    matrix = cells.compute()
    return [*answer, float(matrix.trace() / matrix.sum())]


def torcheval(batches, matrix):
    top, cells = te.MulticlassAccuracy(k=5), te.MulticlassConfusionMatrix(batches[0][1].shape[1]) if matrix else None
    return with_library(batches, top, cells)


def torchmetrics(batches, matrix):
    classes = batches[0][1].shape[1]
    top = tm.MulticlassAccuracy(classes, top_k=5, average="micro", validate_args=False)
    return with_library(batches, top, tm.MulticlassConfusionMatrix(classes, validate_args=False) if matrix else None)


def steps(work, shape, count, target, matrix=True, dtype=torch.float32):
    batches = [logits_for(shape, dtype) for _ in range(count)]
    peers = {"torch by hand": by_hand, "by hand with topk": partial(by_hand, top_k=True), "torcheval": torcheval}
    if shape[0] * shape[1] < 10**7:
        peers["torchmetrics"] = torchmetrics
    bits = [array for truth, logits in batches for array in (truth, logits.view(torch.int16))]
    return race(
        work,
        lambda: ours(batches, matrix),
        {name: lambda peer=peer: peer(batches, matrix) for name, peer in peers.items()},
        target,
        read=plain_read(*bits) if shape[0] > 64 else None,
        tolerance=1e-5 if dtype == torch.float32 else 1e-2,  # the peers add in bfloat16
        per=count,
    )


def segmentation():
    truth, logits = logits_for((8, 21, 512, 512))

    def torcheval():
        rows = logits.max(1).indices.flatten()
        return te.MulticlassConfusionMatrix(21).update(rows, truth.flatten()).compute()

    def by_hand():
        # On this axis max() is several times faster than argmax().
        return torch.bincount((truth * 21 + logits.max(1).indices).flatten(), minlength=441).reshape(21, 21)

    return race(
        "`ConfusionMatrix`, 8 x 21 x 512 x 512 logits, `class_axis=1`",
        lambda: sm.ConfusionMatrix(class_axis=1).update(truth, logits).matrix(),
        {"torch by hand": by_hand, "torcheval": torcheval},
        4,
        read=plain_read(truth, logits),
    )


def binary_scores(rows, rng):
    truth = rng.random(rows) < 0.5
    return truth, 1 / (1 + np.exp(-(rng.normal(size=rows) + 2 * truth - 1)))


def auc():
    truth, scores = binary_scores(5 * 10**6, np.random.default_rng(0))
    series = pl.Series(truth), pl.Series(scores)
    error = sm.Curves().update(truth, scores).compute()["roc_auc_max_error"]
    return race(
        "update and ROC-AUC, 5M scores",
        lambda: sm.Curves().update(truth, scores).roc_auc(),
        {
            "rapidstats": lambda: rapidstats.metrics.roc_auc(*series),
            "scikit-learn": lambda: roc_auc_score(truth, scores),
        },
        20,
        read=plain_read(truth, scores),
        tolerance=error / 2,
        note=f"ours is sure to be within {error:.1g}, theirs is exact",
    )


def class_curves():
    truth, logits = logits_for((4096, 1000))
    truth[:1000], scores = torch.arange(1000), logits.softmax(1)  # every class occurs
    return race(
        "update and macro ROC-AUC, 4,096 x 1,000 classes",
        lambda: sm.Curves().update(truth, scores).roc_auc(),
        {"torcheval": lambda: float(te.MulticlassAUROC(num_classes=1000).update(scores, truth).compute())},
        3,
        tolerance=1e-3,
    )


def run():
    torch.manual_seed(0)
    yield steps("three metrics, 1M x 10", (10**6, 10), 1, 6)
    yield steps("the same, 4,096 x 1,000", (4096, 1000), 20, 6)
    yield steps("`LogLoss` and `TopK(5)`, 1,024 x 50,257 float32", (1024, 50257), 1, 10, matrix=False)
    yield steps("the same in bfloat16", (1024, 50257), 1, 10, matrix=False, dtype=torch.bfloat16)
    yield segmentation()
    yield auc()
    yield class_curves()
