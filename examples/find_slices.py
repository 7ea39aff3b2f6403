"""Where does a linear model fail on handwritten digits, and which images show it? It needs scikit-learn."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import streammetrics as sm

pixels, digits = load_digits(return_X_y=True)
scores = cross_val_predict(LogisticRegression(max_iter=500), pixels / 16, digits, method="predict_proba")

# Anything that is known of a row can be a dimension. Numbers are cut into ranges.
ink = pixels.sum(1)
centre = pixels.reshape(-1, 8, 8).sum(1) @ np.arange(8) / ink  # from 0 on the left to 7 on the right
by = {"digit": digits, "ink": sm.binned(ink, [280, 310, 340]), "centre": sm.binned(centre, [3.3, 3.8])}

groups = sm.GroupBy(sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.WorstRows(3)))
groups.update(digits, scores, by=by, ids=np.arange(len(digits)))

# From here on only the state is needed, which could have been merged from many machines.
found = groups.find_slices("log_loss")
print(found.report())
for one in found:
    print(f"\n{one.name}")
    for row in groups.total(where=one.where)[sm.WorstRows].rows():
        print(f"  image {row.id} shows {row.y_true} and was read as {row.y_pred}, at a loss of {row.loss:.2f}")
