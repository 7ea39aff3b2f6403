"""Train a small language model in JAX, with the metrics inside the compiled step.

Run it with `python examples/train_in_jax.py`. It needs the extra `jax`.
"""

import jax
import jax.numpy as jnp
import numpy as np

import streammetrics as sm

VOCABULARY, WIDTH, PADDING = 64, 32, -100
metrics = sm.Collection(sm.LogLoss(), sm.TopK((1, 5)), from_logits=True, ignore=PADDING)
rng = np.random.default_rng(0)


def batch():
    """Return tokens, and targets that mostly follow from them by a rule. Sequences end in padding."""
    tokens = rng.integers(VOCABULARY, size=(16, 24))
    targets = np.where(rng.random(tokens.shape) < 0.9, (7 * tokens + 3) % VOCABULARY, rng.permutation(tokens))
    return tokens, np.where(np.arange(24) < rng.integers(12, 25, (16, 1)), targets, PADDING)


def loss_of(parameters, tokens, targets):
    logits, is_real = parameters["embedding"][tokens] @ parameters["head"], targets != PADDING
    each = -(jax.nn.log_softmax(logits) * jax.nn.one_hot(targets, VOCABULARY)).sum(-1)
    return each.sum() / is_real.sum(), metrics.summarize(targets, logits)


@jax.jit
def step(parameters, tokens, targets):
    (loss, summary), gradients = jax.value_and_grad(loss_of, has_aux=True)(parameters, tokens, targets)
    return jax.tree.map(lambda value, gradient: value - 2 * gradient, parameters, gradients), loss, summary


parameters = {
    "embedding": jnp.asarray(rng.normal(0, 0.2, (VOCABULARY, WIDTH))),
    "head": jnp.zeros((WIDTH, VOCABULARY)),
}
for epoch in range(4):
    losses, sizes = [], []
    for tokens, targets in (batch() for _ in range(25)):
        parameters, loss, summary = step(parameters, tokens, targets)
        metrics.update(summary, non_blocking=True)
        losses.append(loss)
        sizes.append((targets != PADDING).sum())
    values, by_hand = metrics.compute(), np.average(losses, weights=sizes)
    print(f"epoch {epoch}: log-loss {values['log_loss']:.4f} (by hand {by_hand:.4f}), top-1 {values['accuracy@1']:.1%}")
    np.testing.assert_allclose(values["log_loss"], by_hand, rtol=1e-5)
    metrics.reset()
