import pickle

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.integrations.sklearn import scorer

sklearn = pytest.importorskip("sklearn")

from sklearn import datasets, metrics  # noqa: E402
from sklearn.ensemble import RandomForestClassifier  # noqa: E402
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier  # noqa: E402
from sklearn.model_selection import GridSearchCV, cross_validate  # noqa: E402
from sklearn.multiclass import OneVsRestClassifier  # noqa: E402
from sklearn.naive_bayes import GaussianNB  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::streammetrics.InputWarning")

X, THREE = datasets.make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
NAMES, TWO = np.array(["emu", "cat", "dog"])[THREE], THREE % 2
SEVERAL = np.column_stack([TWO, THREE > 0, X[:, 0] > 0]).astype(int)
WEIGHTS = np.random.default_rng(0).random(150)
LOGISTIC, FOREST = LogisticRegression(), RandomForestClassifier(5, random_state=0)
BOTH = sm.Collection({"a": sm.ConfusionMatrix(), "b": sm.Collection(sm.LogLoss(), sm.Mean())})


@pytest.mark.parametrize(
    ("template", "key", "twin", "estimator", "y"),
    [
        (sm.ConfusionMatrix(), "f1_macro", "f1_macro", RidgeClassifier(), NAMES),
        (sm.ConfusionMatrix(pos_label=1), "f1", "f1", LOGISTIC, TWO.astype(bool)),
        (sm.ConfusionMatrix(threshold=0.5), "f1", "f1", LOGISTIC, TWO),
        (sm.ConfusionMatrix(), "recall/1", "recall", LOGISTIC, TWO.astype(float)),
        (sm.LogLoss(), "log_loss", "neg_log_loss", make_pipeline(LOGISTIC), NAMES),
        (sm.LogLoss(["emu", "dog", "cat"]), "log_loss", "neg_log_loss", LOGISTIC, NAMES),
        (sm.LogLoss(from_logits=True), "log_loss", "neg_log_loss", LOGISTIC, NAMES),
        (sm.LogLoss(from_logits=True, pos_label=-1), "log_loss", "neg_log_loss", LOGISTIC, 2 * TWO - 1),
        (sm.Calibration(), "brier", "neg_brier_score", GaussianNB(), TWO),
        (sm.Curves(), "roc_auc", "roc_auc", RidgeClassifier(), np.array(["no", "yes"])[TWO]),
        (sm.Curves(), "average_precision", "average_precision", GaussianNB(), TWO),
        (sm.Curves(), "roc_auc", "roc_auc_ovr", LOGISTIC, NAMES),
        (sm.TopK(2), "accuracy@2", "top_k_accuracy", RidgeClassifier(), NAMES),
        (sm.TopK(1), "accuracy@1", "accuracy", RidgeClassifier(), TWO),
        (sm.Multilabel(), "f1_micro", "f1_micro", FOREST, SEVERAL),
        (sm.Curves(multilabel=True), "roc_auc", "roc_auc", FOREST, SEVERAL),
        (sm.Curves(multilabel=True), "roc_auc", "roc_auc", OneVsRestClassifier(LOGISTIC), SEVERAL),
        (sm.Regression(), "rmse", "neg_root_mean_squared_error", Ridge(), THREE),
        (sm.Regression(), "r2", "r2", Ridge(), THREE),
        (BOTH, "a/accuracy", "accuracy", RidgeClassifier(), NAMES),
        (BOTH, "b/log_loss", "neg_log_loss", LOGISTIC, NAMES),
    ],
)
def test_it_agrees_with_scikit_learn(template, key, twin, estimator, y):
    scoring = {"ours": pickle.loads(pickle.dumps(scorer(template, key))), "theirs": twin}
    scores = cross_validate(estimator, X, y, cv=2, scoring=scoring, error_score="raise")
    assert scores["test_ours"] == pytest.approx(scores["test_theirs"], rel=1e-6)


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_passes_its_weights_on(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        model, theirs = LogisticRegression(), metrics.get_scorer("neg_log_loss")
        if routing:
            model, theirs = model.set_fit_request(sample_weight=True), theirs.set_score_request(sample_weight=True)
        scoring = {"ours": scorer(sm.LogLoss(), "log_loss"), "theirs": theirs}
        search = GridSearchCV(model, {"C": [1e-4, 1]}, cv=2, scoring=scoring, refit="ours", error_score="raise")
        search.fit(X, NAMES, sample_weight=WEIGHTS)
    assert search.cv_results_["mean_test_ours"] == pytest.approx(search.cv_results_["mean_test_theirs"])
    assert search.best_params_ == {"C": 1}


def test_a_class_that_training_lacked_counts_as_missed():
    model = LogisticRegression().fit(X[NAMES != "dog"], NAMES[NAMES != "dog"])
    assert scorer(sm.ConfusionMatrix(), "accuracy")(model, X, NAMES) == model.score(X, NAMES)
    expected = metrics.log_loss(NAMES, np.insert(model.predict_proba(X), 1, 0, axis=1))
    assert scorer(sm.LogLoss(), "log_loss")(model, X, NAMES) == pytest.approx(-expected)


def test_what_cannot_be_scored_is_refused():
    for template, key, message in [
        (sm.LogLoss(), "loss", "Choose from"),
        (BOTH, "accuracy", "Choose from"),
        (sm.GroupBy(sm.LogLoss()), "log_loss", "takes by"),
        (sm.LogLoss, "log_loss", "not its class"),
    ]:
        with pytest.raises(sm.InputError, match=message):
            scorer(template, key)
    with pytest.raises(sm.InputError, match="predict_proba, which this RidgeClassifier lacks"):
        scorer(sm.LogLoss(), "log_loss")(RidgeClassifier().fit(X, TWO), X, TWO)
    with pytest.raises(sm.InputError, match="also has"):
        scorer(sm.LogLoss(["cat", "dog"]), "log_loss")(LogisticRegression().fit(X, NAMES), X, NAMES)
    with pytest.warns(sm.InputWarning, match="choose the highest"):
        scorer(sm.Regression(), "bias")
