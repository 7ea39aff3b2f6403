import weakref

import pytest

import streammetrics as sm
from streammetrics.integrations.transformers import ComputeMetrics

from .rows import example

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

TEMPLATE = sm.Collection(sm.LogLoss(), sm.TopK((1, 3)), from_logits=True, ignore=-100)
generator = torch.Generator().manual_seed(0)
TEXTS = [torch.randint(11, (length,), generator=generator) for length in (5, 2, 9, 3, 7, 4, 8)]
BIGRAMS = torch.randn(11, 11, generator=generator)


class Bigrams(torch.nn.Module):
    """A lookup, so that a token's logits have the same bits in any batch."""

    def __init__(self, fail_at=None):
        super().__init__()
        self.logits = torch.nn.Embedding.from_pretrained(BIGRAMS)
        self.calls, self.fail_at = 0, fail_at

    def forward(self, input_ids, labels):
        self.calls += 1
        if self.calls == self.fail_at:
            raise KeyboardInterrupt
        return {"loss": torch.zeros(()), "logits": self.logits(input_ids), "hidden": input_ids}


def padded(texts):
    labels = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True, padding_value=-100)
    return {"input_ids": labels.clamp(min=0), "labels": labels}


def trainer(folder, metrics, model=None, streaming=True, **options):
    arguments = transformers.TrainingArguments(
        str(folder), batch_eval_metrics=streaming, per_device_eval_batch_size=2, report_to="none", use_cpu=True
    )
    return transformers.Trainer(model or Bigrams(), arguments, padded, None, TEXTS, compute_metrics=metrics, **options)


def one_pass(shift=True):
    truth = torch.cat([text[shift:] for text in TEXTS])
    return TEMPLATE.empty().update(truth, BIGRAMS[torch.cat([text[: len(text) - shift] for text in TEXTS])])


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("shift", [True, False])
def test_each_evaluation_gives_the_bytes_of_one_pass(tmp_path, shift, streaming):
    metrics = ComputeMetrics(TEMPLATE, shift=shift)
    runner = trainer(tmp_path, metrics, streaming=streaming)
    for _ in range(2):
        assert runner.evaluate().items() >= one_pass(shift).compute(prefix="eval_").items()
        assert metrics.result.to_bytes() == one_pass(shift).to_bytes()


def evaluated(rank, folder):
    metrics = ComputeMetrics(TEMPLATE, shift=True)
    runner = trainer(folder, metrics)
    runner.evaluate()
    return runner.args.world_size, metrics.result.to_bytes()


def test_three_ranks_count_each_token_once(on_ranks, tmp_path):
    assert on_ranks(evaluated, tmp_path) == [(3, one_pass().to_bytes())] * 3


def test_no_logits_outlive_their_batch(tmp_path):
    seen, alive = [], []

    def watch(outputs, labels):
        alive.append(sum(logits() is not None for logits in seen))
        seen.append(weakref.ref(outputs[0].untyped_storage()))
        return outputs

    trainer(tmp_path, ComputeMetrics(TEMPLATE, shift=True), preprocess_logits_for_metrics=watch).evaluate()
    assert alive == [0, 0, 0, 0]


def test_an_interrupted_evaluation_leaves_nothing_for_the_next(tmp_path):
    metrics = ComputeMetrics(TEMPLATE, shift=True)
    runner = trainer(tmp_path, metrics, Bigrams(fail_at=3))
    with pytest.raises(KeyboardInterrupt):
        runner.evaluate()
    runner.evaluate()
    assert metrics.result == one_pass()


def test_what_would_be_misread_is_refused():
    def call(labels, logits, shift=False):
        ComputeMetrics(sm.ConfusionMatrix(one_hot=False), shift=shift)(transformers.EvalPrediction(logits, labels))

    tokens = torch.tensor([[1, -100]])
    with pytest.raises(sm.InputError, match="ignore=-100"):
        call(tokens, tokens.abs())
    with pytest.raises(sm.InputError, match="shift=False"):
        call(torch.tensor([0, 1]), torch.zeros(2, 3), shift=True)
    with pytest.raises(sm.InputError, match="label_names"):
        call((tokens, tokens), tokens)
    with pytest.raises(sm.InputError, match="causal"):
        ComputeMetrics(TEMPLATE, shift=None)
    with pytest.raises(TypeError, match="shift"):
        ComputeMetrics(TEMPLATE)


def test_the_example_agrees_with_the_loss_of_distilgpt2(capsys):
    names = example("transformers_perplexity", "__main__")
    printed = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines()[-5:])
    assert float(printed["perplexity"]) == pytest.approx(float(printed["from the model's loss"]), rel=1e-4)
    texts = [torch.tensor(row["input_ids"], device=names["model"].device) for row in names["rows"]]
    hits = torch.cat([names["model"](text[None]).logits[0, :-1].topk(5).indices == text[1:, None] for text in texts])
    assert int(printed["tokens"]) == len(hits)
    assert printed["top-1 accuracy"] == f"{hits[:, 0].sum() / len(hits):.4f}"
    assert printed["top-5 accuracy"] == f"{hits.sum() / len(hits):.4f}"
