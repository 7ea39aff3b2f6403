"""Draw the README's picture: `python examples/pictures.py docs/images/digits.png`."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import streammetrics as sm

images, digits = load_digits(return_X_y=True)
model = LogisticRegression(max_iter=1000).fit(images[:600] / 16, digits[:600])
truth, probabilities = digits[600:], model.predict_proba(images[600:] / 16)

metrics = sm.GroupBy(sm.Collection(sm.ConfusionMatrix(), sm.Calibration(bins=10)))
metrics.update(truth, probabilities, by=truth)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
metrics.total()[sm.ConfusionMatrix].plot(left)
metrics.total()[sm.Calibration].plot(middle)
metrics.plot(right, metric="accuracy")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "digits.png", dpi=90)
