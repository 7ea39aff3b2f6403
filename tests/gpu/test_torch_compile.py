"""Updates inside a function that torch.compile has compiled."""

import pytest

import streammetrics as sm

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
