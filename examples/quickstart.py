"""Train a model, evaluate it in four processes, merge their states, and compare with a single pass."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import streammetrics as sm


def evaluate(labels, logits, batch_size=50):
    metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(3), from_logits=True)
    for start in range(0, len(labels), batch_size):
        metrics.update(labels[start : start + batch_size], logits[start : start + batch_size])
    return metrics


def main():
    images, digits = load_digits(return_X_y=True)
    train_images, images, train_digits, digits = train_test_split(images / 16, digits, test_size=0.5, random_state=0)
    logits = LogisticRegression(max_iter=1000).fit(train_images, train_digits).decision_function(images)

    single_pass = evaluate(digits, logits, batch_size=len(digits))
    shards = np.array_split(np.random.default_rng(0).permutation(len(digits)), 4)
    with ProcessPoolExecutor(4) as pool:
        merged = sum(pool.map(evaluate, [digits[rows] for rows in shards], [logits[rows] for rows in shards]))

    print(merged.report())
    print(f"\nFour shuffled shards give the same bytes as a single pass: {merged.to_bytes() == single_pass.to_bytes()}")


if __name__ == "__main__":
    main()
