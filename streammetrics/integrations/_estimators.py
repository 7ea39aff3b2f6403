"""The scikit-learn estimators whose answers do not mean what a classifier's do."""

from typing import Any

import numpy as np

from ..core.spec import Leaf
from ..errors import InputError
from ..inputs.arrays.column import plain
from ..inputs.roles import Role
from ..inputs.settings import listed

_DELEGATES = ("best_estimator_", "final_estimator_", "estimator_", "estimator")  # where a wrapper keeps its model


def refuse_pairwise_scores(estimator: Any) -> None:
    """Refuse a `decision_function` with a column for each pair of classes. For three, its shape does not tell."""
    while estimator is not None and not hasattr(estimator, "label_binarizer_"):  # one that trains a model a class
        if getattr(estimator, "decision_function_shape", None) == "ovo":
            raise InputError(
                f"This {type(estimator).__name__} scores each pair of classes, and not each class. "
                'Give it decision_function_shape="ovr", which trains the same model.'
            )
        if steps := getattr(estimator, "steps", None):
            estimator = steps[-1][1]
        else:
            estimator = next((getattr(estimator, name) for name in _DELEGATES if hasattr(estimator, name)), None)


def outlier_scores(estimator: Any, X: Any, y: Any, leaf: Leaf, *, wants_scores: bool) -> Any:
    """Return an outlier detector's labels, or its scores for the positive class. It calls an outlier -1, the rest 1."""
    name = type(estimator).__name__
    if others := {plain(label) for label in np.ravel(y).tolist()} - {-1, 1, leaf.reading.ignore}:
        raise InputError(
            f"holds {listed(list(others))}, but a detector such as {name} calls an outlier -1 and an inlier 1. "
            "Give np.where(is_outlier, -1, 1), and pos_label=-1 to make the outliers the positive class.",
            "y",
        )
    if not wants_scores:
        return estimator.predict(X)
    if leaf.roles["y_pred"] in (Role.PROBABILITY, Role.CLASS_SCORES):
        raise InputError(f"{leaf.kind.__name__} needs more than the one score that {name} gives. Use Curves.")
    return estimator.decision_function(X) * (-1 if leaf.reading.pos_label == -1 else 1)


def refuse_unlabelled_ridge(estimator: Any, leaf: Leaf, key: str) -> None:
    """Without `cv`, RidgeClassifierCV numbers the classes afresh, and of two it says that every row is of the first."""
    if type(estimator).__name__ != "_IdentityClassifier":
        return
    reading = leaf.reading
    names_a_class = "/" in key or any(one is not None for one in (reading.classes, reading.pos_label, reading.ignore))
    if names_a_class or len(estimator.classes_) == 1:
        raise InputError("Without cv=, RidgeClassifierCV does not give a scorer the true labels. Give it cv=5.")
