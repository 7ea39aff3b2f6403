"""The command against published figures and scikit-learn."""

import pandas as pd
import pytest
from sklearn import metrics

import streammetrics as sm


@pytest.fixture
def run(run):
    """Real files get no remark."""

    def run_quietly(command):
        result = run(command)
        assert result.err == ""
        return result

    return run_quietly


def assert_close(got, expected):
    assert {key: got[key] for key in expected} == pytest.approx(expected, abs=1e-11)


def test_census_by_year(run, data_dir):
    columns = "--true employed --proba predicted_probability --by year"
    got = run(f"eval '{data_dir}/census_employment.csv.gz' {columns} --json").metrics
    assert_close(got, {"accuracy": 0.827475808223, "f1": 0.833685131438, "log_loss": 0.379135618655})
    for prefix, auc, accuracy in [
        ("", 0.90403509788, 0.827475808223),
        ("2015/", 0.90336096906, 0.827157083666),
        ("2016/", 0.902026439437, 0.825333449064),
        ("2017/", 0.905075626303, 0.829166367488),
        ("2018/", 0.905704492429, 0.828221471247),
    ]:
        assert got[f"{prefix}accuracy"] == pytest.approx(accuracy, abs=1e-11)
        assert abs(got[f"{prefix}roc_auc"] - auc) <= got[f"{prefix}roc_auc_max_error"] + 1e-11 < 1e-4


def test_hpc_cv_by_fold(run, data_dir):
    path = data_dir / "hpc_cv.csv"
    got = run(f"eval '{path}' --true obs --proba VF,F,M,L --by Resample --json").metrics
    frame = pd.read_csv(path, engine="pyarrow")
    for prefix, rows in [("", frame), *((f"{fold}/", rows) for fold, rows in frame.groupby("Resample"))]:
        scores = rows[["F", "L", "M", "VF"]]
        expected = {
            "accuracy": metrics.accuracy_score(rows.obs, rows.pred),
            "f1_macro": metrics.f1_score(rows.obs, rows.pred, average="macro"),
            "mcc": metrics.matthews_corrcoef(rows.obs, rows.pred),
            "log_loss": metrics.log_loss(rows.obs, scores),
            "roc_auc": metrics.roc_auc_score(rows.obs, scores, multi_class="ovr"),
            "accuracy@2": metrics.top_k_accuracy_score(rows.obs, scores, k=2),
        }
        assert_close(got, {prefix + key: value for key, value in expected.items()})


@pytest.mark.parametrize("columns", ["p_1", "p_0,p_1", "p_1,p_0", "p_1,p_0 --threshold 0.5"])
def test_imdb_sorted_by_label(run, data_dir, columns):
    got = run(f"eval '{data_dir}/imdb_sentiment.csv.gz' --true label --proba {columns} --json").metrics
    assert_close(got, {"accuracy": 0.89576, "mcc": 0.791537031527})
    assert got["roc_auc"] == pytest.approx(0.9580490752, abs=1e-6)


@pytest.mark.parametrize("flags", ["--pred {pred}", "--proba {score} --threshold .124,.07,.05,.278,.39,.174"])
def test_ecg_multilabel(run, data_dir, flags):
    labels = ["1dAVb", "RBBB", "LBBB", "SB", "AF", "ST"]
    names = {kind: ",".join(f"{kind}_{label}" for label in labels) for kind in ("true", "pred", "score")}
    flags = ("--true {true} " + flags).format(**names)
    got = run(f"eval '{data_dir}/ecg_multilabel.csv' {flags} --json --save state").metrics
    assert_close(got, {"subset_accuracy": 0.975816203144, "f1_macro": 0.925485721192})
    assert sm.load("state")[sm.Multilabel].f1()["LBBB"] == 1


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        (
            2,
            {
                "map": 0.166661379848,
                "mrr": 0.351962969313,
                "recall@100": 0.473484848485,
                "precision@10": 7 / 30,
            },
        ),
        (
            1,
            {"map": 0.177379346755, "mrr": 0.406432748538, "recall@100": 0.489659250735, "precision@10": 0.3},
        ),
    ],
)
def test_trec(run, data_dir, level, expected):
    files = f"'{data_dir}/trec_301_303_graded.qrels' '{data_dir}/trec_301_303.run'"
    got = run(f"trec {files} --k 10,100 --min-relevance {level} --json").metrics
    assert_close(got, expected | {"ndcg": 0.389386632932, "ndcg@10": 0.265633038157, "ndcg@100": 0.357652569496})
