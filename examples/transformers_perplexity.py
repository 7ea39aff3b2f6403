"""Stream distilgpt2's perplexity and top-k accuracy over padded batches. It downloads the model (350 MB)."""

import math
import tempfile

from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
)

import streammetrics as sm
from streammetrics.integrations.transformers import ComputeMetrics

MODEL = "distilbert/distilgpt2"
TEXTS = [
    "The train was late again.",
    "She put the kettle on, sat down by the window and waited for the rain to stop.",
    "Two and two make four.",
    "The committee will meet on Monday to discuss the budget for the coming year.",
    "Thank you very much.",
    "If you have any questions, please do not hesitate to contact us.",
    "The river runs through the middle of the town and out to the sea.",
]

if __name__ == "__main__":
    model, tokenizer = AutoModelForCausalLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    rows = [tokenizer(text) for text in TEXTS]
    pad = DataCollatorForLanguageModeling(tokenizer, mlm=False)  # gives padding the label -100

    template = sm.Collection(sm.LogLoss(), sm.TopK((1, 5)), from_logits=True, ignore=-100)
    metrics = ComputeMetrics(template, shift=True)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, batch_eval_metrics=True, per_device_eval_batch_size=3, report_to="none", disable_tqdm=True
        )
        logged = Trainer(model, arguments, data_collator=pad, compute_metrics=metrics).evaluate(rows)

    # The model's loss is a mean over one batch's tokens, so all the texts go in one batch for comparison.
    loss = model(**pad(rows).to(model.device)).loss.item()
    print(f"tokens: {metrics.result.count}")
    print(f"top-1 accuracy: {logged['eval_accuracy@1']:.4f}")
    print(f"top-5 accuracy: {logged['eval_accuracy@5']:.4f}")
    print(f"perplexity: {logged['eval_perplexity']:.5f}")
    print(f"from the model's loss: {math.exp(loss):.5f}")
