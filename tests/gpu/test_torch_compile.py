"""Updates and summaries inside a function that torch.compile has compiled, and in a CUDA graph."""

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.gpu.summary import mapped

from .batches import LOGITS, assert_agrees, cases, classifiers, tokens

torch = pytest.importorskip("torch")


def accumulators():
    classifier = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), from_logits=True)
    return classifier, sm.GroupBy(sm.TopK(2)), sm.Mean(), sm.Mean(), sm.Ranking(2), sm.Rolling(sm.Mean(), 5)


def step(metrics, inputs, truth, keys):
    classifier, groups, loss, losses, ranking, recent = metrics
    logits = inputs * 2
    each = torch.nn.functional.cross_entropy(logits, truth, reduction="none")
    classifier.update(truth, logits, non_blocking=True)
    groups.update(truth, logits, by=keys)
    loss.update(each.mean())
    losses.update(each, each)
    recent.update(each)
    ranking(truth, logits)
    return each.sum()


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_it_gives_the_same_bytes_and_never_compiles_again(name):
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)
    torch.compiler.reset()
    compiled, plain, traced = torch.compile(step, backend="eager"), accumulators(), accumulators()
    with torch._dynamo.config.patch(error_on_recompile=True):
        for _ in range(12):
            inputs = torch.randn(6, 4, device=name, requires_grad=True)
            given = inputs, torch.randint(4, (6,), device=name), torch.randint(3, (6,))
            assert compiled(traced, *given) == step(plain, *given)
        assert [metric.to_bytes() for metric in traced[:-1]] == [metric.to_bytes() for metric in plain[:-1]]
        assert traced[-1].compute() == plain[-1].compute()
        with pytest.raises(sm.InputError, match="sample_weight"):
            torch.compile(lambda values: sm.Mean.update(traced[2], values, -values), backend="eager")(torch.ones(2))


def tensors(batch):
    return [torch.from_numpy(np.ascontiguousarray(array)) for array in batch]


@pytest.mark.parametrize("case", cases())
def test_a_summary_is_one_graph_for_any_accumulator_of_the_same_settings(case):
    settings, *batch = cases()[case]
    torch.compiler.reset()
    step = torch.compile(lambda metrics, *batch: metrics.summarize(*batch), fullgraph=True, backend="eager")
    expected = classifiers(**settings).update(*batch)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for metrics in (classifiers(**settings), classifiers(**settings)):
            assert_agrees(metrics.update(step(metrics, *tensors(batch))), expected)
    assert_agrees(metrics.reset().update(metrics.summarize(*tensors(batch))), expected)


def test_other_settings_compile_again_and_other_batch_sizes_do_not():
    torch.compiler.reset()
    step = torch.compile(lambda metric, *batch: metric.summarize(*batch), fullgraph=True, backend="eager", dynamic=True)
    for metric in (sm.TopK(2, ignore=-100), sm.TopK(3, ignore=-100), sm.LogLoss(ignore=-100, **LOGITS)):
        metric.update(step(metric, *tensors(tokens(5))))
        with torch._dynamo.config.patch(error_on_recompile=True):
            metric.update(step(metric, *tensors(tokens(9))))
        expected = metric.empty().update(*tokens(5)).update(*tokens(9))
        assert metric.compute() == pytest.approx(expected.compute(), rel=1e-6)


def test_settings_that_are_floats_or_strings_and_a_rolling_window_compile():
    torch.compiler.reset()
    step = torch.compile(lambda metric, *batch: metric.summarize(*batch), fullgraph=True, backend="eager", dynamic=True)
    batch = np.array([0, 1, 1]), np.array([[0.75, 0.25], [0.625, 0.375], [0.5, 0.5]])
    for make in (
        lambda: sm.ConfusionMatrix(threshold=0.3, ignore=np.nan),
        lambda: sm.Rolling(sm.ConfusionMatrix(threshold=0.4), 2),
        lambda: sm.Collection({"a": sm.Curves(), "b": sm.Collection(sm.LogLoss(), sm.NormalizedEntropy())}),
    ):
        result = make().update(step(make(), *tensors(batch)))
        assert result.compute() == pytest.approx(make().update(*batch).compute(), nan_ok=True)


def test_inductor_compiles_a_training_step_with_several_summaries():
    metrics = sm.GroupBy(classifiers(ignore=-100, class_axis=1, **LOGITS))
    losses, expected = sm.Window(sm.Mean(), 100), metrics.empty()

    @torch.compile(fullgraph=True)
    def step(scale, inputs, truth, weights, keys):
        logits = (inputs * scale).bfloat16().transpose(1, 2)
        loss = logits.float().amax(1).mean()
        return loss, logits, metrics.summarize(truth, logits, weights, by={"key": keys}), losses.summarize(loss)

    torch.compiler.reset()
    scale, weights, keys = torch.tensor(1.001, requires_grad=True), torch.arange(4.0), torch.arange(4) % 2
    with torch._dynamo.config.patch(error_on_recompile=True):
        for at in range(3):
            truth, inputs = tensors(tokens(4, 6, classes=40, seed=at))
            loss, logits, summary, of_loss = step(scale, inputs + torch.rand(4, 6, 40) / 500, truth, weights, keys)
            metrics.update(summary, non_blocking=True)
            losses.update(of_loss, time=at)
            expected.update(truth, logits, weights, by={"key": keys})
    assert loss.requires_grad
    assert losses.count == 3
    assert_agrees(metrics.total(), expected.total())
    assert_agrees(metrics, expected)


def test_torch_vmap_gives_a_stack():
    (truth, logits), metrics = tokens(3, 5), classifiers(ignore=-100, **LOGITS)
    stack = torch.vmap(metrics.summarize)(*tensors([truth, logits]))
    assert_agrees(metrics.empty().update(stack), metrics.update(truth, logits))


@pytest.mark.parametrize("case", ["ties, masks, padding and weights", "listed classes", "soft labels"])
def test_a_summary_from_a_device_crosses_once_and_gives_the_bytes_of_a_plain_update(gpu, case):
    settings, *batch = cases()[case]
    metrics, batch = classifiers(**settings), gpu(tuple(tensors(batch)))
    with gpu.no_wait():
        summary = mapped(metrics.summarize(*batch), gpu.adopt)
        metrics.update(summary, non_blocking=True)
    mapped(summary, torch.Tensor.zero_)
    assert not gpu.transfers
    assert metrics.count and len(gpu.transfers) == 1
    assert metrics == metrics.empty().update(*batch)


def test_slices_of_tokens_on_a_device_are_read_in_place(gpu):
    truth, logits = tensors(tokens(3, 5))
    metrics = classifiers(ignore=-100, **LOGITS)
    summary = metrics.summarize(gpu(truth)[:, 1:], gpu(logits)[:, :-1])
    assert_agrees(metrics.empty().update(summary), metrics.update(truth[:, 1:], logits[:, :-1]))


def test_a_summary_is_captured_in_a_cuda_graph():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    metrics, graph = classifiers(ignore=-100, **LOGITS), torch.cuda.CUDAGraph()
    truth, logits = (tensor.cuda() for tensor in tensors(tokens(4, 6, classes=300)))
    expected = metrics.empty()
    metrics.summarize(truth, logits)  # compiles the kernel, which a capture cannot do
    with torch.cuda.graph(graph):
        summary = metrics.summarize(truth, logits)
    for seed in range(3):
        batch = tensors(tokens(4, 6, classes=300, seed=seed))
        for static, fresh in zip((truth, logits), batch, strict=True):
            static.copy_(fresh)
        graph.replay()
        metrics.update(summary, non_blocking=True)
        expected.update(*batch)
    assert_agrees(metrics, expected)
