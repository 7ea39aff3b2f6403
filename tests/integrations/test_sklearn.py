import pickle

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.integrations.sklearn import scorer

sklearn = pytest.importorskip("sklearn")

from sklearn import datasets, metrics  # noqa: E402
from sklearn.cluster import KMeans  # noqa: E402
from sklearn.ensemble import IsolationForest, RandomForestClassifier  # noqa: E402
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, RidgeClassifierCV  # noqa: E402
from sklearn.model_selection import GridSearchCV, cross_validate  # noqa: E402
from sklearn.multiclass import OneVsRestClassifier  # noqa: E402
from sklearn.naive_bayes import GaussianNB  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.svm import SVC  # noqa: E402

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
    with pytest.raises(sm.InputError, match="numbers clusters"):
        scorer(sm.Curves(), "roc_auc")(KMeans(2, random_state=0).fit(X), X, TWO)


def test_a_key_with_no_direction_needs_one():
    with pytest.raises(sm.InputError, match="greater_is_better=True"):
        scorer(sm.Regression(), "bias")
    model = Ridge().fit(X, THREE + 1)
    for greater, value in ((True, 1), (False, -1)):
        assert scorer(sm.Regression(), "bias", greater_is_better=greater)(model, X, THREE) == pytest.approx(value)


@pytest.mark.parametrize(
    "wrapped", [lambda model: model, make_pipeline, lambda model: GridSearchCV(make_pipeline(model), {}, cv=2)]
)
def test_margins_are_ranked_as_they_are_and_those_of_pairs_are_refused(wrapped):
    for template, key in ((sm.TopK(1), "accuracy@1"), (sm.Curves(), "roc_auc")):
        with pytest.raises(sm.InputError, match='decision_function_shape="ovr"'):
            scorer(template, key)(wrapped(SVC(decision_function_shape="ovo")).fit(X, THREE), X, THREE)
    auc, pairwise = scorer(sm.Curves(), "roc_auc"), SVC(decision_function_shape="ovo")
    for model, y in ((SVC(), THREE), (OneVsRestClassifier(pairwise), THREE), (pairwise, TWO)):
        model = wrapped(model).fit(X, y)
        expected = metrics.roc_auc_score(np.eye(3)[y] if y is THREE else y, model.decision_function(X))
        assert auc(model, X, y) == pytest.approx(expected)


def test_an_outlier_detector_is_scored_against_its_own_labels_only():
    is_outlier = np.arange(150) < 15
    rows = X + 3 * is_outlier[:, None]
    model, y = IsolationForest(n_estimators=10, random_state=0).fit(rows), np.where(is_outlier, -1, 1)
    for template, key in ((sm.Curves(), "roc_auc"), (sm.ConfusionMatrix(), "accuracy")):
        with pytest.raises(sm.InputError, match=r"np.where\(is_outlier, -1, 1\)"):
            scorer(template, key)(model, rows, is_outlier.astype(int))
    oddness = -model.decision_function(rows)
    assert scorer(sm.Curves(), "roc_auc")(model, rows, y) == pytest.approx(metrics.roc_auc_score(is_outlier, oddness))
    precision = scorer(sm.Curves(pos_label=-1), "average_precision")(model, rows, y)
    assert precision == pytest.approx(metrics.average_precision_score(is_outlier, oddness))
    assert scorer(sm.ConfusionMatrix(), "accuracy")(model, rows, y) == np.mean(model.predict(rows) == y)


def test_ridge_chooses_its_penalty_with_a_scorer():
    def best(scoring, y, cv=None):
        return RidgeClassifierCV([1, 1e4], scoring=scoring, cv=cv).fit(X, y).best_score_

    def one_vs_rest(model, scores, y, sample_weight):
        return metrics.roc_auc_score(np.eye(3)[y], model.decision_function(scores))

    auc = scorer(sm.Curves(), "roc_auc")
    assert best(auc, NAMES) == pytest.approx(best(one_vs_rest, NAMES))
    assert best(scorer(sm.ConfusionMatrix(), "f1_macro"), NAMES) == pytest.approx(best("f1_macro", NAMES))
    for scoring, y in ((auc, TWO), (scorer(sm.ConfusionMatrix(), "recall/1"), THREE + 1)):
        with pytest.raises(sm.InputError, match="cv=5"):
            best(scoring, y)
    assert best(auc, TWO, 5) == pytest.approx(best("roc_auc", TWO, 5))
