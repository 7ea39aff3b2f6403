"""One of two JAX processes, with two CPU devices each. Run as: python -m tests.gpu.jax_process PORT RANK"""

import sys

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import streammetrics as sm
from streammetrics.integrations.jax import sync

from .batches import LOGITS, assert_agrees, tokens

port, rank = map(int, sys.argv[1:])
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(f"127.0.0.1:{port}", 2, rank, coordinator_bind_address=f"127.0.0.1:{port}")
mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("process", "local"))


def placed(array, *axes):
    return jax.make_array_from_callback(array.shape, jax.NamedSharding(mesh, P(*axes)), lambda index: array[index])


truth, logits = tokens(4, 6)
keys, rows = np.array(["a", "b", "b", "c"]), (truth != -100).sum(1)
template = sm.GroupBy(sm.Collection(sm.ConfusionMatrix(), sm.TopK(3), sm.LogLoss(), ignore=-100, **LOGITS))
expected, step = template.empty().update(truth, logits, by=keys), jax.jit(template.summarize)

# The axes of the labels and of the logits, and the sequences that each process adds.
for of_truth, of_logits, own in [
    (["process"], ["process", None, "local"], [[0, 1], [2, 3]]),
    ([], [("local", "process")], [[0, 2], [1, 3]]),
    (["local"], ["local", None, "process"], [[0, 1, 2, 3], []]),
    ([], [None, "process"], [[0, 1, 2, 3], []]),
]:
    given = placed(truth, *of_truth), placed(logits, *of_logits)
    for arguments in (given, [step(*given)]):
        metrics = template.empty().update(*arguments, by=keys, non_blocking=len(arguments) == 1)
        assert metrics.count == rows[own[rank]].sum(), (of_logits, metrics.count)
        assert_agrees(sync(metrics), expected)

given = placed(truth, "process"), placed(logits, "process")
assert_agrees(sync(template.empty().update(step(*given), by=keys[2 * rank :][:2].tolist())), expected)
halves = placed(truth.reshape(2, 2, 6), None, "process"), placed(logits.reshape(2, 2, 6, -1), None, "process")
stack = jax.jit(jax.vmap(template.summarize))(*halves)
assert_agrees(sync(template.empty().update(stack, by=keys.reshape(2, 2))), expected)

losses = sm.Mean().update(placed(np.float32(3))).update(placed(np.ones(4, np.float32), "process"))
losses.update(jax.numpy.full(2, 5.0 * rank))  # an array of this process alone
assert (sync(losses).count, sync(losses).total()) == (9, 17)

truth[3, 0] = 99
metrics = template.empty().update(step(placed(truth, "process"), given[1]), by="a", non_blocking=True)
with pytest.raises(sm.InputError, match=r"On rank 1: Non-blocking update 1 was refused.* is 99"):
    sync(metrics)
print("done")
