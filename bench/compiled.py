"""Metrics inside a step that JAX compiles, against the same sums written by hand there."""

import jax
import jax.numpy as jnp
import numpy as np

import streammetrics as sm

from .harness import race

PADDING = -100


def top_by_argmax(logits):
    return logits.argmax(-1)


def top_by_masks(logits):
    classes = logits.shape[-1]
    return jnp.where(logits == logits.max(-1, keepdims=True), jnp.arange(classes), classes).min(-1)


def by_hand(top_of):
    @jax.jit
    def step(truth, logits):
        is_real, own = truth != PADDING, jnp.take_along_axis(logits, truth.clip(0)[..., None], -1)
        loss = jax.nn.logsumexp(logits, -1) - own[..., 0]
        terms = top_of(logits) == truth, loss, (logits > own).sum(-1) < 5
        return jnp.stack([jnp.where(is_real, term, 0).sum() for term in terms]) / is_real.sum()

    return step


def contestants(*shape):
    """Return our function and the peers', each of which gives accuracy, log-loss and top-5 accuracy."""
    rng = np.random.default_rng(0)
    truth, logits = rng.integers(shape[-1], size=shape[:-1]), rng.standard_normal(shape, np.float32)
    np.put_along_axis(logits, truth[..., None], rng.normal(4, 1, (*shape[:-1], 1)), -1)
    truth, logits = jnp.asarray(np.where(rng.random(truth.shape) < 0.1, PADDING, truth)), jnp.asarray(logits)
    metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(5), from_logits=True, ignore=PADDING)
    step, keys = jax.jit(metrics.summarize), ["accuracy", "log_loss", "accuracy@5"]

    def ours():
        values = metrics.reset().update(step(truth, logits)).compute(keys=keys)
        return [values[key] for key in keys]

    steps = {"by hand, with argmax": by_hand(top_by_argmax), "by hand, with masks": by_hand(top_by_masks)}
    return ours, {name: lambda step=step: np.asarray(step(truth, logits)) for name, step in steps.items()}


def run():
    work = "three metrics in a jitted step, with update and compute, 8 x 512 x 32,000"
    yield race(work, *contestants(8, 512, 32_000), 1 / 1.2, tolerance=1e-5)
