import itertools
import weakref

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.integrations.transformers import ComputeMetrics

from .rows import example, pretended_gpu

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


def trainer(folder, metrics, model=None, streaming=True, rows=TEXTS, collator=padded, settings=None, **options):
    settings = {"batch_eval_metrics": streaming, "per_device_eval_batch_size": 2} | (settings or {})
    arguments = transformers.TrainingArguments(str(folder), report_to="none", use_cpu=True, **settings)
    return transformers.Trainer(model or Bigrams(), arguments, collator, None, rows, compute_metrics=metrics, **options)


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


@pytest.mark.parametrize("same_loader", [False, True])
def test_an_interrupted_evaluation_leaves_nothing_for_the_next(tmp_path, same_loader):
    metrics = ComputeMetrics(TEMPLATE, shift=True)
    settings = {"dataloader_persistent_workers": same_loader, "dataloader_num_workers": int(same_loader)}
    runner = trainer(tmp_path, metrics, Bigrams(fail_at=3), settings=settings)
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


LANGUAGES = ["de", "fr", "fr", "de", "it", "fr", "de"]


def by_language():
    groups = sm.GroupBy(TEMPLATE)
    for text, language in zip(TEXTS, LANGUAGES, strict=True):
        groups.update(text[1:], BIGRAMS[text[:-1]], by=language)
    return groups


def in_every_mode(rank, folder):
    """With one output and with several, which `eval_use_gather_object` lists in different ways."""
    outcomes = {}
    for streaming, concat, objects, alone in itertools.product([True, False], repeat=4):
        metrics = ComputeMetrics(sm.GroupBy(TEMPLATE), shift=True, by=LANGUAGES)
        settings = {"eval_do_concat_batches": concat, "eval_use_gather_object": objects}
        first = (lambda outputs, labels: outputs[0]) if alone else None
        runner = trainer(folder, metrics, streaming=streaming, settings=settings, preprocess_logits_for_metrics=first)
        try:
            runner.evaluate()
            outcomes[streaming, concat, objects, alone] = metrics.result == by_language()
        except (sm.InputError, RuntimeError) as error:
            outcomes[streaming, concat, objects, alone] = str(error)
    return {mode: outcome for mode, outcome in outcomes.items() if outcome is not True}


def test_every_way_of_gathering_gives_the_groups_of_one_pass(on_ranks, tmp_path):
    assert in_every_mode(0, tmp_path) == {}
    for failures in on_ranks(in_every_mode, tmp_path):
        # Here the Trainer itself loses rows, or fails.
        assert set(failures) == {(False, True, True, True), (False, True, True, False)}
        assert "eval_do_concat_batches=False" in failures[False, True, True, True]


def test_groups_may_come_from_a_function_and_keys_can_be_chosen(tmp_path):
    def lengths(prediction):
        return (prediction.label_ids != -100).sum(1) > 4

    metrics = ComputeMetrics(sm.GroupBy(TEMPLATE), shift=True, by=lengths, keys=["perplexity", "1/perplexity"])
    logged = trainer(tmp_path, metrics).evaluate()
    assert (metrics.result[0].count, metrics.result[1].count) == (6, 25)
    assert logged["eval_1/perplexity"] == metrics.result[1].compute()["perplexity"] and "eval_log_loss" not in logged


def test_each_example_may_be_a_unit(tmp_path):
    metrics, whole = ComputeMetrics(sm.Jackknife(TEMPLATE), shift=True, unit=range(7)), sm.Jackknife(TEMPLATE)
    trainer(tmp_path, metrics).evaluate()
    for unit, text in enumerate(TEXTS):
        whole.update(text[1:], BIGRAMS[text[:-1]], unit=unit)
    assert metrics.result == whole


def test_groups_that_cannot_be_matched_to_examples_are_refused(tmp_path):
    for by, message in [(LANGUAGES[:5], "more examples"), (LANGUAGES * 2, "7 examples"), (lambda _: [1], "gave 1")]:
        with pytest.raises(sm.InputError, match=message):
            trainer(tmp_path, ComputeMetrics(sm.GroupBy(TEMPLATE), shift=True, by=by)).evaluate()
    shuffling = trainer(tmp_path, ComputeMetrics(sm.GroupBy(TEMPLATE), shift=True, by=LANGUAGES))
    shuffling._get_eval_sampler = torch.utils.data.RandomSampler
    with pytest.raises(sm.InputError, match="order"):
        shuffling.evaluate()
    for template, by, message in [
        (TEMPLATE, [1], "GroupBy"),
        (by_language(), None, "by="),
        (by_language(), "x", "each"),
    ]:
        with pytest.raises(sm.InputError, match=message):
            ComputeMetrics(template, shift=True, by=by)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(TEXTS)


class SizedStream(Stream):
    def __len__(self):
        return len(TEXTS)


def streamed(rank, folder):
    outcomes = []
    for rows, streaming, dispatch in itertools.product([Stream(), SizedStream()], [True, False], [False, None]):
        metrics = ComputeMetrics(sm.TopK(1, ignore=-100), shift=False)
        settings = {"accelerator_config": {"dispatch_batches": dispatch}}
        try:
            trainer(folder, metrics, None, streaming, rows, first_two, settings).evaluate()
            outcomes.append(metrics.result)
        except sm.InputError as error:
            outcomes.append("__len__" in str(error) and "refused")
    return outcomes


def first_two(texts):
    return padded([text[:2] for text in texts])


def test_an_iterable_dataset_counts_each_row_once_or_is_refused(on_ranks, tmp_path):
    tokens = first_two(TEXTS)["labels"]
    whole = sm.TopK(1, ignore=-100).update(tokens, BIGRAMS[tokens])
    assert streamed(0, tmp_path) == [whole] * 8
    assert on_ranks(streamed, tmp_path) == [["refused", whole] * 2 + [whole] * 4] * 3


class Doubler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.factor = torch.nn.Parameter(torch.tensor(2.0))

    def forward(self, labels):
        return {"loss": torch.zeros(()), "logits": labels * self.factor}


def test_amounts_that_the_trainer_padded_are_refused_or_ignored(tmp_path):
    def evaluate(template):
        metrics, rows = ComputeMetrics(template, shift=False), [[1.0], [2.0, 3.0, 4.0]]
        collator, settings = lambda batch: {"labels": torch.tensor(batch)}, {"per_device_eval_batch_size": 1}
        trainer(tmp_path, metrics, Doubler(), False, rows, collator, settings).evaluate()
        return metrics.result

    for template in (sm.Regression(), sm.Regression(ignore=0)):
        with pytest.raises(sm.InputError, match="ignore=-100"):
            evaluate(template)
    pooled = sm.Regression(ignore=-100, multioutput=False)
    assert evaluate(pooled) == pooled.update([1, 2, 3, 4], [2, 4, 6, 8])


@pytest.mark.filterwarnings("error::streammetrics.InputWarning")
@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_only_padding_is_taken_for_padding(array):
    def count(template, labels, logits, **options):
        metrics = ComputeMetrics(template, shift=False, **options)
        metrics(transformers.EvalPrediction(logits, labels))
        return metrics.result.count

    mask = array(np.array([[0, 156]], np.uint8))
    assert count(sm.ConfusionMatrix(one_hot=False), mask, mask) == 2
    assert count(sm.ConfusionMatrix(one_hot=False), mask, array([[0, 156]])) == 2
    with pytest.raises(sm.InputError, match="signed"):
        count(sm.ConfusionMatrix(one_hot=False, ignore=-100), mask, array([[0, -100]]))
    with pytest.raises(sm.InputError, match="ignore=-100"):
        count(sm.ConfusionMatrix(one_hot=False), array([[1.0, -100.0]]), array([[1, 1]]))
    assert count(sm.Regression(), array([-100.0, 1.0]), array([-100.0, 2.0])) == 2
    for labels in (array([[1.0, -100.0]]), array([[-100.0, 1.0]])):
        with pytest.raises(sm.InputError, match=r"ignore=-100.*padded=False"):
            count(sm.Regression(), labels, array([[1.0, 2.0]]))
        assert count(sm.Regression(ignore=-100), labels, array([[1.0, 2.0]])) == 1
        assert count(sm.Regression(), labels, array([[1.0, 2.0]]), padded=False) == 2


def test_no_value_is_read_from_a_device_before_the_last_batch():
    flags = []

    class Watched(sm.TopK):
        def update(self, y_true, y_pred, sample_weight=None, *, non_blocking=False):
            flags.append(non_blocking)

    metrics = ComputeMetrics(Watched(1), shift=True)
    for kind in (torch.int64, torch.uint8, torch.float32):  # reading a meta tensor raises
        labels, logits = torch.zeros(2, 5, dtype=kind, device="meta"), torch.zeros(2, 5, 11, device="meta")
        assert metrics(transformers.EvalPrediction(logits, labels), compute_result=False) == {}
    assert flags == [True] * 3


def test_groups_on_a_device_count_every_token(tmp_path):
    metrics = ComputeMetrics(sm.GroupBy(TEMPLATE), shift=True, by=LANGUAGES)
    with pretended_gpu():
        trainer(tmp_path, metrics).evaluate()
    assert metrics.result.compute() == pytest.approx(by_language().compute(), rel=1e-5)


def test_the_example_agrees_with_the_loss_of_distilgpt2(capsys):
    names = example("transformers_perplexity", "__main__")
    printed = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines()[-5:])
    assert float(printed["perplexity"]) == pytest.approx(float(printed["from the model's loss"]), rel=1e-4)
    texts = [torch.tensor(row["input_ids"], device=names["model"].device) for row in names["rows"]]
    hits = torch.cat([names["model"](text[None]).logits[0, :-1].topk(5).indices == text[1:, None] for text in texts])
    assert int(printed["tokens"]) == len(hits)
    assert printed["top-1 accuracy"] == f"{hits[:, 0].sum() / len(hits):.4f}"
    assert printed["top-5 accuracy"] == f"{hits.sum() / len(hits):.4f}"
