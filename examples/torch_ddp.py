"""Evaluate a model on three processes, and merge their metrics. Run it with `python examples/torch_ddp.py`.

Under `torchrun`, keep `evaluate` and let the launcher start the processes.
"""

import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

import streammetrics as sm
from streammetrics.integrations.torch import EvalSampler, sync

RANKS = 3


def evaluate(model, dataset):
    metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), from_logits=True)
    with torch.inference_mode():
        for features, labels in DataLoader(dataset, batch_size=64, sampler=EvalSampler(dataset)):
            metrics.update(labels, model(features))
    return sync(metrics)


def main(rank, store):
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    model, features = torch.nn.Linear(8, 4), torch.randn(1000, 8)
    labels = (model(features) + 0.3 * torch.randn(1000, 4)).argmax(1)
    total = evaluate(model, TensorDataset(features, labels))
    if rank == 0:
        print(f"{total.count} rows on {RANKS} ranks: accuracy {total.compute()['accuracy']:.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(main, (Path(folder, "store").as_uri(),), RANKS)
