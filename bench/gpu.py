"""Updates on a GPU, against torchmetrics and torch by hand. Every timed round ends in a read of the results.

`python -m bench.gpu --smoke` runs it all in a tiny form on the CPU, to check the answers. Those times mean nothing.
"""

import statistics
import sys
import time
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
import torchmetrics as tm
from torchmetrics.text import Perplexity

import streammetrics as sm
from streammetrics.gpu import device

from .harness import HEADER, Row

SMOKE = "--smoke" in sys.argv
DEVICE, ROUNDS = ("cpu", 1) if SMOKE else ("cuda", 5)
UNCHECKED = {"validate_args": False}  # torchmetrics at its quickest. Our checks cannot be turned off


def size(real, tiny):
    return tiny if SMOKE else real


def seconds(work):
    """And the answer."""
    wait = (lambda: None) if SMOKE else torch.cuda.synchronize
    wait()
    start = time.perf_counter()
    answer = work()
    wait()
    return time.perf_counter() - start, answer


def timed(way, given, steps):
    """Seconds an update, and the answer. `way()` starts afresh, and gives a function to update and one to read."""

    def one_round(update, read):
        for _ in range(steps):
            update(*given)
        return [float(value) for value in read()]

    rounds = [seconds(partial(one_round, *way())) for _ in range(ROUNDS + 1)][1:]
    return statistics.median(taken for taken, _ in rounds) / steps, rounds[0][1]


def ours(template, keys, non_blocking):
    def way():
        metrics = template.empty()
        return partial(metrics.update, non_blocking=non_blocking), lambda: metrics.compute(keys=keys).values()

    return way


def of_torchmetrics(*makers, shaped=lambda truth, scores: (scores, truth)):
    def way():
        metrics = [make().to(DEVICE) for make in makers]

        def update(*given):
            for metric in metrics:
                metric.update(*shaped(*given))

        return update, lambda: [metric.compute() for metric in metrics]

    return way


def by_hand(means):
    """`means` gives a vector of a batch's own values, which is summed on the device."""

    def way():
        seen = []
        return lambda *given: seen.append(means(*given)), lambda: torch.stack(seen).double().mean(0).tolist()

    return way


def race(work, template, keys, given, steps, plain, late, tolerance=1e-4):
    """A row for each kind of update. Each has a peer: its name, its way, and the speed-up that we aim for."""
    steps = size(steps, 2)
    read = timed(lambda: (lambda _, scores: scores.sum(), list), given, steps)[0]
    for non_blocking, (peer, way, target) in enumerate([plain, late]):
        mine, answer = timed(ours(template, keys, bool(non_blocking)), given, steps)
        note = memory_note(template, given) if non_blocking else ""
        theirs, expected = timed(way, given, steps)
        np.testing.assert_allclose(answer[: len(expected)], expected, rtol=tolerance, err_msg=f"{work}: {peer}")
        yield Row(work + (", non-blocking" if non_blocking else ""), mine, peer, theirs, target, read, note)


def memory_note(template, given):
    if SMOKE:
        return ""
    torch.cuda.reset_peak_memory_stats()
    before, metrics = torch.cuda.memory_allocated(), template.empty()
    for _ in range(20):
        metrics.update(*given, non_blocking=True)
    return f"{(torch.cuda.max_memory_allocated() - before) / 1e6:.2g} MB more device memory"


def labelled(shape, classes, dtype=torch.float32):
    """Labels, and logits that favour them."""
    truth, logits = (
        torch.randint(classes, shape, device=DEVICE),
        torch.randn(*shape, classes, device=DEVICE, dtype=dtype),
    )
    return truth, logits.scatter_(-1, truth[..., None], (3 + torch.randn(*shape, 1, device=DEVICE)).to(dtype))


def classifier():
    metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(5), from_logits=True)
    return metrics, ["accuracy", "log_loss", "accuracy@5"]


class CrossEntropy(tm.MeanMetric):
    def __init__(self):
        super().__init__(nan_strategy="disable")

    def update(self, logits, truth):
        super().update(F.cross_entropy(logits.float(), truth))


def torchmetrics_classifier(classes):
    class Matrix(tm.classification.MulticlassConfusionMatrix):
        def compute(self):
            return self.confmat.trace().double() / self.confmat.sum()

    top_5 = partial(tm.classification.MulticlassAccuracy, classes, top_k=5, average="micro", **UNCHECKED)
    return partial(Matrix, classes, **UNCHECKED), CrossEntropy, top_5


def top_5_by_hand(truth, logits):
    """Ties go to the lower column, as ours do."""
    own, before = logits.gather(-1, truth[..., None]), torch.arange(logits.shape[-1], device=DEVICE) < truth[..., None]
    return (torch.where(before, logits >= own, logits > own).sum(-1) < 5).float().mean()


def three_metrics():
    for rows, classes, steps in [(64, 10, 500), (256, 1000, 500), (4096, 1000, 200), (size(10**6, 40_000), 10, 20)]:
        rows, classes = size((rows, classes), (rows, min(classes, 50)))

        def hand(classes=classes):
            matrix, sums = (torch.zeros(length, device=DEVICE).double() for length in (classes * classes, 2))

            def update(truth, logits):
                matrix.index_add_(0, truth * classes + logits.argmax(1), matrix.new_ones(1).expand(len(truth)))
                sums[0] += F.cross_entropy(logits, truth, reduction="sum")
                sums[1] += (logits > logits.gather(1, truth[:, None])).sum(1).lt(5).sum()

            return update, lambda: (torch.cat([matrix.view(classes, -1).trace()[None], sums]) / matrix.sum()).tolist()

        peers = ("torchmetrics", of_torchmetrics(*torchmetrics_classifier(classes)), 2), ("torch by hand", hand, 2)
        yield from race(
            f"three metrics, {rows:,} x {classes:,}", *classifier(), labelled((rows,), classes), steps, *peers
        )


def language_model():
    return sm.Collection(sm.LogLoss(), sm.TopK(5), from_logits=True), ["log_loss", "accuracy@5"]


class LogPerplexity(Perplexity):
    def compute(self):
        return super().compute().log()


def tokens():
    def means(truth, logits):
        return torch.stack([F.cross_entropy(logits.flatten(0, 1).float(), truth.ravel()), top_5_by_hand(truth, logits)])

    for words in size((50_257, 128_256), (300,)):
        given = labelled(size((8, 1024), (2, 8)), words, torch.bfloat16)
        plain = "torchmetrics' perplexity alone", of_torchmetrics(LogPerplexity), 1.5
        late = "compiled torch by hand", by_hand(means if SMOKE else torch.compile(means, dynamic=False)), 1.5
        work = f"log-loss and top-5, {given[0].numel():,} x {words:,}, bfloat16"
        yield from race(
            work, *language_model(), given, 20, plain, late, tolerance=2e-2
        )  # torchmetrics sums in bfloat16


def pixels():
    images, height, width = size((8, 512, 1024), (2, 128, 128))
    for name, side in [("random labels", 1), ("large regions", 64)]:
        truth, logits = labelled((images, height // side, width // side), 19)
        truth, logits = (part.repeat_interleave(side, 1).repeat_interleave(side, 2) for part in (truth, logits))
        given, peer = (truth, logits.movedim(-1, 1).contiguous()), of_torchmetrics(torchmetrics_classifier(19)[0])
        work, template = (
            f"ConfusionMatrix, {images} x 19 x {height} x {width:,}, {name}",
            sm.ConfusionMatrix(class_axis=1),
        )
        yield from race(work, template, ["accuracy"], given, 50, ("torchmetrics", peer, 1), ("torchmetrics", peer, 2))


def multilabel():
    rows, labels = size((4096, 1000), (64, 20))
    given = torch.randint(2, (rows, labels), device=DEVICE), torch.rand(rows, labels, device=DEVICE)
    peer = of_torchmetrics(partial(tm.classification.MultilabelF1Score, labels, average="macro", **UNCHECKED))
    peers = ("torchmetrics", peer, 1), ("torchmetrics", peer, 2)
    yield from race(
        f"Multilabel, {rows:,} x {labels:,}", sm.Multilabel(threshold=0.5), ["f1_macro"], given, 100, *peers
    )


def ranking():
    queries, documents = size((1024, 20_000), (16, 200))
    scores = torch.randn(queries, documents, device=DEVICE)
    grades = (scores + torch.randn_like(scores) > size(4, 2)).float()
    hits = by_hand(lambda grades, scores: grades.gather(1, scores.topk(10).indices).mean()[None])
    peer, work = ("topk and gather", hits, 0.333), f"Ranking, {queries:,} x {documents:,}"
    yield from race(work, sm.Ranking(10), ["precision@10"], (grades, scores), 50, peer, peer, tolerance=1e-3)


def models():
    """With random weights: a name, the model, its input, the labels, its logits, our metrics and torchmetrics'."""
    import transformers as hf

    widths, (images, side) = size([64, 128, 256, 512], [8] * 4), size((256, 224), (8, 32))
    config = hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=widths, num_labels=size(1000, 10))
    model = hf.ResNetForImageClassification(config).to(DEVICE, memory_format=torch.channels_last)
    inputs = torch.randn(images, 3, side, side, device=DEVICE).contiguous(memory_format=torch.channels_last)
    truth, peer = torch.randint(config.num_labels, (images,), device=DEVICE), torchmetrics_classifier(config.num_labels)
    yield f"ResNet-18, {images} images", model, (inputs, truth), lambda out: (truth, out), classifier(), peer
    config = hf.GPT2Config(**size({}, {"n_embd": 16, "n_layer": 1, "n_head": 2}))
    ids = torch.randint(config.vocab_size, size((8, 1024), (2, 8)), device=DEVICE)
    work, model = f"GPT-2, {len(ids)} x {ids.shape[1]:,} tokens", hf.GPT2LMHeadModel(config).to(DEVICE)
    yield work, model, (ids, ids), lambda out: (ids[:, 1:], out[:, :-1]), language_model(), (LogPerplexity,)


def training_step(work, model, given, shifted, metrics, peer):
    (template, _), steps = metrics, size(30, 2)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def train(update, read):
        losses = []
        for _ in range(steps):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=not SMOKE):
                out = model(given[0], labels=given[1])
            update(*shifted(out.logits.detach()))
            out.loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(out.loss.detach())
        return [*map(float, read())], float(torch.stack(losses).mean())

    ways = {"none": lambda: (lambda *_: None, list), "torchmetrics": of_torchmetrics(*peer)}
    ways |= {late: ours(template, None, late) for late in (False, True)}
    times, at = {name: [] for name in ways}, list(template.compute()).index("log_loss")
    for _ in range(ROUNDS + 1):  # in turns, so that a drift of the clock falls on all alike
        for name, way in ways.items():
            taken, (answer, loss) = seconds(partial(train, *way()))
            times[name].append(taken / steps)
            if name in (False, True):
                np.testing.assert_allclose(answer[at], loss, rtol=5e-3, err_msg=f"{work}: torch's loss disagrees")
    step = statistics.median(times["none"][1:])
    added = {name: max(statistics.median(taken[1:]) - step, 1e-9) for name, taken in times.items()}
    for late, peer, theirs in [
        (False, "torchmetrics", added["torchmetrics"]),
        (True, "1.5% of the step", 0.015 * step),
    ]:
        note = f"{added[late] / step:.2%} of a step of {step * 1e3:.1f} ms"
        yield Row(
            f"added to a step of {work}" + (", non-blocking" if late else ""), added[late], peer, theirs, 1, note=note
        )


def run():
    if not SMOKE and not torch.cuda.is_available():
        yield "| the GPU suite was NOT RUN: torch sees no CUDA device | | | | | | |"
        return
    yield f"| on {'the CPU, so these times mean nothing' if SMOKE else torch.cuda.get_device_name()} | | | | | | |"
    torch.manual_seed(0)
    with mock.patch.object(device, "is_remote", torch.is_tensor) if SMOKE else nullcontext():
        for rows in (three_metrics, tokens, pixels, multilabel, ranking):
            yield from rows()
        for setting in models():
            yield from training_step(*setting)


if __name__ == "__main__":
    print(HEADER)
    for row in run():
        print(row, flush=True)
