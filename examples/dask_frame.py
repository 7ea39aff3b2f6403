"""Evaluate a Dask data frame by region, on a cluster of two local worker processes."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import streammetrics as sm


def predictions(day, rows=10_000):
    """Stands in for reading a file, on the worker."""
    rng = np.random.default_rng(day)
    truth, guess = rng.choice(["cat", "dog", "bird"], (2, rows))
    predicted = np.where(rng.random(rows) < 0.8, truth, guess)
    return pd.DataFrame({"label": truth, "prediction": predicted, "region": rng.choice(["north", "south"], rows)})


def main():
    frame = dd.from_map(predictions, range(10))
    regions = sm.evaluate(frame, sm.GroupBy(sm.ConfusionMatrix()), y_true="label", y_pred="prediction", by="region")
    for region in regions:
        print(f"{region}: {regions[region].count} rows, accuracy {regions[region].accuracy():.3f}")


if __name__ == "__main__":
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        main()
