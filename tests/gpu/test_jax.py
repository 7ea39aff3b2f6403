"""Summaries under JAX's transformations, and plain updates of sharded arrays, on four CPU devices."""

import contextlib
import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.gpu import jax_arrays

from .batches import LOGITS, assert_agrees, cases, classifiers, softmax, tokens

jax = pytest.importorskip("jax")
jnp, P = jax.numpy, jax.sharding.PartitionSpec
ROOT = Path(__file__).parents[2]


def mesh(kind="Auto"):
    kinds = (getattr(jax.sharding.AxisType, kind),) * 2
    return jax.make_mesh((2, 2), ("data", "model"), kinds, devices=jax.devices("cpu")[:4])


def sharded(array, *axes, kind="Auto"):
    return jax.device_put(array, jax.NamedSharding(mesh(kind), P(*axes)))


@contextlib.contextmanager
def no_compiling():
    events = []

    def listen(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not [event for event in events if "compile" in event]


@pytest.mark.parametrize("case", cases())
def test_under_jit_it_agrees_with_the_host_and_compiles_once(case):
    settings, *batch = cases()[case]
    metrics, step = classifiers(**settings), jax.jit(classifiers(**settings).summarize)
    metrics.update(step(*batch))
    with no_compiling():
        metrics.update(step(*batch))
    assert_agrees(metrics, metrics.empty().update(*batch).update(*batch))


def in_scan(summarize):
    def steps(*batch):
        halves = [part.reshape(2, -1, *part.shape[1:]) for part in batch]
        return jax.lax.scan(lambda _, half: (None, summarize(*half)), None, halves)[1]

    return steps


TRANSFORMS = {
    "vmap": jax.vmap,
    "scan": in_scan,
    "vmap in scan": lambda summarize: in_scan(jax.vmap(summarize)),
    "shard_map": lambda summarize: jax.shard_map(summarize, mesh=mesh(), in_specs=P("data"), out_specs=P("data")),
    "grad": lambda summarize: lambda y, x, w: jax.grad(lambda x: (x.max(), summarize(y, x, w)), has_aux=True)(x)[1],
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_each_transformation_agrees_with_the_host_in_bfloat16(transform):
    settings, truth, logits, weights = cases()["ties, masks, padding and weights"]
    metrics, logits = classifiers(**settings), jnp.asarray(logits * 1.01, jnp.bfloat16)
    summary = jax.jit(TRANSFORMS[transform](metrics.summarize))(truth, logits, weights)
    assert_agrees(metrics.empty().update(summary), metrics.update(truth, logits, weights))


def test_each_row_has_the_loss_of_float64():
    rng, rows = np.random.default_rng(0), np.arange(8)
    logits, truth = rng.normal(0, 3, (8, 50_257)).astype(np.float32), rng.integers(50_257, size=8)
    logits[0] = 1
    for row, gap in enumerate([12, 30, -40, -500, -3e38, -np.inf], 1):  # nearly certain, and far from it
        logits[row, truth[row]] = logits[row].max() + gap
    template = sm.GroupBy(sm.LogLoss(**LOGITS))
    result = template.empty().update(jax.jit(template.summarize)(truth, logits), by=rows)
    expected = template.update(truth, logits.astype(float), by=rows)
    assert [result[row].mean() for row in rows] == pytest.approx([expected[row].mean() for row in rows], 1e-5, 1e-15)


def test_scores_that_are_rounded_inside_the_step_tie_as_they_do_outside():
    truth, logits = tokens(64, classes=300)
    metrics, noise = classifiers(ignore=-100, **LOGITS), np.random.default_rng(0).random(logits.shape, np.float32)

    def step(logits):
        rounded = (logits + noise / 500).astype(jnp.bfloat16)
        return rounded, metrics.summarize(truth, rounded)

    rounded, summary = jax.jit(step)(logits)
    assert_agrees(metrics.empty().update(summary), metrics.update(truth, rounded))


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_no_scores_are_gathered_from_a_sharded_vocabulary(kind):
    truth, logits = tokens(4, 6, classes=1000)
    logits[0, 0, 999], logits[1, 1, 0] = np.nan, np.nan
    metrics = classifiers(ignore=-100, nan_policy="omit", **LOGITS)
    given = sharded(truth, kind=kind), sharded(logits, "data", None, "model", kind=kind)
    step = jax.jit(metrics.summarize).lower(*given).compile()
    assert "all-reduce" in step.as_text()
    assert not re.search(r"all-gather|all-to-all|collective-permute|[\[,]1000[\],]", step.as_text())
    assert_agrees(metrics.empty().update(step(*given)), metrics.update(truth, logits))


def test_a_plain_update_reduces_sharded_scores_where_they_lie_and_any_batching_gives_its_bytes(monkeypatch):
    truth, logits = tokens(4, 6, classes=1000)
    metrics, sizes, download = sm.GroupBy(classifiers(ignore=-100, **LOGITS)), [], jax_arrays.Download
    monkeypatch.setattr(jax_arrays, "Download", lambda array, late: sizes.append(array.size) or download(array, late))
    keys = ["a", "b", "a", "a"]
    whole = metrics.empty().update(sharded(truth, "data"), sharded(logits, "data", None, "model"), by=keys)
    assert sum(sizes) == truth.size * 10
    parts = [(truth[at].tolist(), sharded(logits[at], None, "model"), keys[at]) for at in range(4)]
    metrics.update(*parts[0][:2], by=keys[0])
    with no_compiling():
        for labels, scores, key in parts[1:]:
            metrics.update(labels, scores, by=key, non_blocking=True)
    assert metrics == whole
    assert_agrees(whole.total(), metrics.empty().update(truth, logits, by=keys).total())


def test_small_arrays_on_the_cpu_compile_nothing_and_give_the_hosts_bytes():
    batches, metrics = [tokens(rows) for rows in (2, 4, 6)], classifiers(ignore=-100, **LOGITS)
    placed = [(jnp.asarray(truth), jnp.asarray(logits), sharded(logits, "data")) for truth, logits in batches]
    with no_compiling():
        for truth, logits, spread in placed:
            metrics.update(truth, logits).update(truth, spread)
    assert metrics == sum(metrics.empty().update(*batch) for batch in batches * 2)


def test_named_keys_keep_their_order_and_other_metrics_their_scores():
    truth, scores = np.array([0, 1, 1]), np.array([0.25, 0.5, 0.125], np.float32)
    template = sm.GroupBy(sm.Collection(sm.Curves(), sm.NormalizedEntropy()))
    summary = jax.jit(lambda y, p: template.summarize(y, p, by={"z": y, "a": 1 - y}))(truth, scores)
    assert template.empty().update(summary) == template.update(truth, scores, by={"z": truth, "a": 1 - truth})


def test_a_non_blocking_summary_may_be_donated_and_a_bad_one_is_dropped_alone():
    (truth, logits), metrics = tokens(20), classifiers(ignore=-100, **LOGITS)
    step = jax.jit(metrics.summarize)
    for scores in (logits, softmax(logits), logits):
        metrics.update(summary := step(truth, scores), non_blocking=True)
        jax.tree.map(lambda array: array.delete(), summary)
    with pytest.raises(sm.InputError, match=r"Non-blocking update 2 was refused.*rows of probabilities"):
        metrics.compute()
    assert_agrees(metrics, metrics.empty().update(truth, logits).update(truth, logits))


def test_the_hosts_refusals_hold_for_sharded_arrays_and_summaries():
    truth, logits = tokens(20, classes=256)
    with pytest.raises(sm.InputError, match="rows of probabilities"):
        sm.LogLoss(ignore=-100, **LOGITS).update(truth, sharded(softmax(logits), "data", "model"))
    ranking, ids = sm.Ranking(2), np.arange(1024, dtype=np.int32).reshape(2, -1)
    for given in [(jax.jit(ranking.summarize)(ids, ids),), (ids, sharded(ids, "data"))]:
        with pytest.raises(sm.InputError, match="holds integers, against grades over 10"):
            ranking.update(*given)


def test_an_update_inside_a_trace_says_what_to_do():
    mean = sm.Mean()
    for update in (mean.update, lambda values: mean.update(mean.summarize(values))):
        with pytest.raises(sm.InputError, match=r"Return summarize\(...\) from that function"):
            jax.jit(update)(jnp.ones(3))
    assert mean.update(jax.jit(mean.summarize)(jnp.ones(3))).count == 3


def test_with_one_process_sync_gives_a_copy():
    from streammetrics.integrations.jax import sync

    total = sync(mean := sm.Mean().update([1, 2]))
    assert (total.update(6).mean(), mean.count) == (3, 2)


def test_two_processes_count_each_row_once():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "tests.gpu.jax_process", str(port)]
    environment = os.environ | {"XLA_FLAGS": ""}
    how = {"cwd": ROOT, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen([*command, str(rank)], **how) for rank in range(2)]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0], "\n".join(outputs)
    assert all("done" in output for output in outputs)


def test_the_example_agrees_with_its_own_loss(capsys):
    runpy.run_path(str(ROOT / "examples" / "train_in_jax.py"), run_name="__main__")
    losses = [[*map(float, pair)] for pair in re.findall(r"log-loss (\S+) \(by hand (\S+)\)", capsys.readouterr().out)]
    assert all(ours == pytest.approx(theirs, abs=2e-4) for ours, theirs in losses)
    assert losses[-1][0] < losses[0][0] / 2
