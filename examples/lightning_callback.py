"""Log training and validation metrics from a Lightning module, and stop early on one of them."""

import lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping
from torch.utils.data import DataLoader, TensorDataset

import streammetrics as sm
from streammetrics.integrations.lightning import MetricsCallback
from streammetrics.integrations.torch import EvalSampler


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 3)

    def training_step(self, batch):
        features, labels = batch
        logits = self.layer(features)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "y_true": labels, "y_pred": logits}

    def validation_step(self, batch):
        features, labels = batch
        return {"y_true": labels, "y_pred": self.layer(features)}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)


def dataset(rows):
    features = torch.randn(rows, 8)
    return TensorDataset(features, features[:, :3].argmax(1))


if __name__ == "__main__":
    torch.manual_seed(0)
    train, val = dataset(1000), dataset(250)
    template = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), from_logits=True)
    metrics = MetricsCallback(template, stages=("train", "val"))
    trainer = lightning.Trainer(
        max_epochs=3,
        devices=1,
        callbacks=[metrics, EarlyStopping("val_log_loss")],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(Classifier(), DataLoader(train, 50, shuffle=True), DataLoader(val, 50, sampler=EvalSampler(val)))
    print(f"{metrics.results['val'].count} rows: accuracy {trainer.callback_metrics['val_accuracy']:.3f}")
