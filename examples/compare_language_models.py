"""Is gpt2 really better than distilgpt2 at Python's manual? It downloads both models (900 MB)."""

from pydoc_data.topics import topics  # the text of help(), which comes with Python

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import streammetrics as sm

MODELS = ("distilbert/distilgpt2", "openai-community/gpt2")
PARAGRAPHS, TOKENS = 48, 24


def paragraphs():
    """Prose from all over the manual. Code and tables are indented or start with a sign."""
    blocks = (block for text in topics.values() for block in text.split("\n\n"))
    prose = sorted({" ".join(block.split()) for block in blocks if block[:1].isupper() and len(block.split()) > 40})
    return prose[:: len(prose) // PARAGRAPHS][:PARAGRAPHS]


@torch.inference_mode()
def evaluate(name, texts):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    metrics = sm.Jackknife(sm.Collection(sm.LogLoss(), sm.TopK((1, 5)), from_logits=True))
    for start in range(0, len(texts), 8):
        batch = texts[start : start + 8]
        tokens = tokenizer(batch, truncation=True, max_length=TOKENS, return_tensors="pt").input_ids
        # A paragraph's tokens are alike, so the paragraph is the unit. Its own text serves as its id.
        metrics.update(tokens[:, 1:], model(tokens).logits[:, :-1], unit=batch)
    return metrics.to_bytes()  # all that the comparison needs, on any day and machine


if __name__ == "__main__":
    a, b = (sm.from_bytes(evaluate(name, paragraphs())) for name in MODELS)
    comparison = sm.compare(a, b)
    print(f"a is {MODELS[0]}, b is {MODELS[1]}\n")
    print(comparison.report())
