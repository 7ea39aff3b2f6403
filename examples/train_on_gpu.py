"""Train a small network on scikit-learn's digits with the metrics on, on a GPU if there is one.

No step waits for the device. The log-loss of each epoch is checked against torch's own.
"""

import math

import torch
from sklearn.datasets import load_digits
from torch import nn

import streammetrics as sm

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
pixels, digits = load_digits(return_X_y=True)
images = torch.tensor(pixels / 16, dtype=torch.float32, device=device).view(-1, 1, 8, 8)
labels = torch.tensor(digits, device=device)
training, held_out = torch.randperm(len(labels), device=device).split(1500)

model = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 6 * 6, 10)).to(device)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(3), from_logits=True)

for epoch in range(1, 4):
    total = torch.zeros((), device=device)
    for rows in training[torch.randperm(len(training), device=device)].split(64):
        logits, truth = model(images[rows]), labels[rows]
        loss = nn.functional.cross_entropy(logits, truth)
        metrics.update(truth, logits, non_blocking=True)
        total += loss.detach() * len(rows)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    values, torch_loss = metrics.compute(keys=["log_loss", "accuracy"]), total.item() / len(training)
    assert math.isclose(values["log_loss"], torch_loss, rel_tol=1e-5)
    print(
        f"epoch {epoch}: log-loss {values['log_loss']:.4f} (torch {torch_loss:.4f}), accuracy {values['accuracy']:.3f}"
    )
    metrics.reset()

with torch.inference_mode():
    metrics.update(labels[held_out], model(images[held_out]))
print(f"held out, on {device}: accuracy {metrics[sm.ConfusionMatrix].accuracy():.3f}")
