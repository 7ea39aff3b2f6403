"""Real predictions, against the figures that were published or computed with other tools."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm

approx = partial(pytest.approx, abs=1e-11)
CLASSES = ["VF", "F", "M", "L"]


def assert_figures(accumulator, **figures):
    """A tuple under an average's name is its precision, recall and F1."""
    values = accumulator.compute()
    for name, figure in figures.items():
        suffix = "" if name == "binary" else f"_{name}"
        scores = (values.get(score + suffix) for score in ("precision", "recall", "f1"))
        assert (tuple(scores) if isinstance(figure, tuple) else values[name]) == approx(figure), name


def sharded(template, *columns, **more):
    cuts = np.linspace(0, len(columns[0]), 8).astype(int)
    parts = (slice(*ends) for ends in itertools.pairwise(cuts))
    return sum(
        template.empty().update(*(c[part] for c in columns), **{k: c[part] for k, c in more.items()}) for part in parts
    )


def test_hpc_cv(data_dir):
    rows = pd.read_csv(data_dir / "hpc_cv.csv")
    template = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.Curves(), classes=CLASSES)
    all_of = sharded(template, rows.obs, rows[CLASSES])
    cells = [[1620, 141, 6, 2], [371, 647, 24, 36], [64, 219, 79, 50], [9, 60, 28, 111]]
    assert all_of[sm.ConfusionMatrix].matrix().tolist() == cells
    assert sm.ConfusionMatrix(CLASSES).update(rows.obs, rows.pred).matrix().tolist() == cells
    assert all_of[sm.Curves].roc_auc("weighted") == approx(0.868317867353)
    assert all_of.count == 3467
    assert_figures(
        all_of,
        accuracy=0.708681857514,
        balanced_accuracy=0.560339642528,
        mcc=0.515308135075,
        kappa=0.508248428444,
        macro=(0.631422002464, 0.560339642528, 0.570451209073),
        micro=(0.708681857514,) * 3,
        weighted=(0.691008407343, 0.708681857514, 0.68579868364),
        log_loss=0.802136750916,
        roc_auc=0.869263627712,
        average_precision=0.623566078607,
    )


def test_imdb(data_dir):
    rows = pd.read_csv(data_dir / "imdb_sentiment.csv.gz")
    matrix = sharded(sm.ConfusionMatrix(pos_label=1), rows.label, rows[["p_0", "p_1"]])
    assert matrix.matrix().tolist() == [[11156, 1344], [1262, 11238]]
    assert_figures(matrix, accuracy=0.89576, balanced_accuracy=0.89576, mcc=0.791537031527, kappa=0.79152)
    assert_figures(matrix, binary=(0.893180734382, 0.89904, 0.896100789411))
    scores = sharded(sm.Collection(sm.Curves(), sm.LogLoss(), sm.Calibration()), rows.label, rows.p_1)
    assert_figures(scores, roc_auc=0.9580490752, roc_auc_max_error=0, average_precision=0.954901312477)
    assert_figures(scores, log_loss=0.306149663113, brier=0.0794793564641)
    assert len(scores[sm.Curves].pr_curve().thresholds) == 22974


def test_ecg(data_dir):
    rows = pd.read_csv(data_dir / "ecg_multilabel.csv")
    true, pred, score = (rows.filter(like=kind) for kind in ("true_", "pred_", "score_"))
    labels = sharded(sm.Multilabel(threshold=[0.124, 0.07, 0.05, 0.278, 0.390, 0.174]), true, score)
    assert labels.compute() == sm.Multilabel().update(true, pred).compute()
    cells = [(795, 4, 2, 26), (789, 4, 0, 34), (797, 0, 0, 30), (808, 3, 1, 15), (814, 0, 3, 10), (788, 2, 1, 36)]
    assert [(c.tn, c.fp, c.fn, c.tp) for c in labels.counts().values()] == cells
    assert [*labels.precision().values()] == approx([0.867, 0.895, 1, 0.833, 1, 0.947], abs=5e-4)
    assert [*labels.recall().values()] == approx([0.929, 1, 1, 0.9375, 0.769, 0.973], abs=5e-4)
    assert [*labels.f1().values()] == approx([0.896552, 0.944444, 1, 0.882353, 0.869565, 0.96], abs=1e-6)
    assert_figures(
        labels,
        subset_accuracy=0.975816203144,
        hamming_loss=0.00403063280935,
        micro=(0.920731707317, 0.955696202532, 0.937888198758),
        macro=(0.923684210526, 0.934712528463, 0.925485721192),
        weighted=(0.924516988674, 0.955696202532, 0.937699710582),
        samples=(0.165659008464, 0.168681983071, 0.166465135026),
    )
    curves = sharded(sm.Curves(multilabel=True), true, score)
    assert_figures(curves, roc_auc=0.998188168913, average_precision=0.944134468511)
    assert (curves.roc_auc("micro"), curves.average_precision("micro")) == approx((0.998473055154, 0.953809417455))


@pytest.fixture(scope="module")
def census(data_dir):
    return pd.read_csv(data_dir / "census_employment.csv.gz")


def test_census(census):
    true, score = census.employed, census.predicted_probability
    labels = sharded(sm.GroupBy(sm.ConfusionMatrix(pos_label=1)), true, census.prediction, by=census.year)
    template = sm.Collection(sm.Curves(max_bins=100_000), sm.LogLoss(), sm.Calibration())
    scores = sharded(sm.GroupBy(template), true, score, by=census.year)
    assert labels.total().matrix().tolist() == [[109702, 28776], [19130, 120069]]
    assert_figures(labels, accuracy=0.827475808223, balanced_accuracy=0.82738444524, mcc=0.656473933363)
    assert_figures(labels, kappa=0.654887031854, binary=(0.806671369546, 0.862570851802, 0.833685131438))
    assert_figures(scores, roc_auc=0.90403509788, average_precision=0.884078921792)
    assert_figures(scores, log_loss=0.379135618655, brier=0.122383531571)
    for year, figures in {
        2015: (68785, 0.90336096906, 0.827157083666),
        2016: (69126, 0.902026439437, 0.825333449064),
        2017: (69635, 0.905075626303, 0.829166367488),
        2018: (70131, 0.905704492429, 0.828221471247),
    }.items():
        assert (labels[year].count, scores[year][sm.Curves].roc_auc(), labels[year].accuracy()) == approx(figures)
    binned = sm.Curves().update(true, score)
    (low, high), (least, most) = binned.roc_auc_bounds(), binned.average_precision_bounds()
    assert not binned.is_exact and low < 0.90403509788 < high < low + 2e-4 and least < 0.884078921792 < most


CHUNK_AUCS = [
    0.9097, 0.9071, 0.8995, 0.8991, 0.8999, 0.8982, 0.8974, 0.8956, 0.9031, 0.9023, 0.9014,
    0.9057, 0.9105, 0.901, 0.9009, 0.9055, 0.9076, 0.9007, 0.9133, 0.9135, 0.9038, 0.9067,
    0.906, 0.9003, 0.9035, 0.9011, 0.8992, 0.8035, 0.8642, 0.9042, 0.9093, 0.9073, 0.9021,
    0.9002, 0.8988, 0.9091, 0.9071, 0.9031, 0.9007, 0.9118, 0.9057, 0.9077,
]  # fmt: skip


def test_the_census_drop(census):
    rows = census[census.year >= 2016]
    chunks = sm.GroupBy(sm.Curves()).update(rows.employed, rows.predicted_probability, by=np.arange(len(rows)) // 5000)
    assert [round(chunks[chunk].roc_auc(), 4) for chunk in chunks] == CHUNK_AUCS
    assert [chunk for chunk, _ in chunks.worst("roc_auc", 2)] == [27, 28]


NDCG = {"ndcg": 0.389386632932, "ndcg@5": 0.276806632454, "ndcg@10": 0.265633038157, "ndcg@100": 0.357652569496}
TREC_KEYS = "map", "map@10", "mrr", "precision@5", "precision@10", "recall@10", "recall@100", "hit_rate@1"
TREC = {
    1: (0.177379346755, 0.0259073556542, 0.406432748538, 4 / 15, 0.3, 0.0317095000639, 0.489659250735, 1 / 3),
    2: (0.166661379848, 0.0255892255892, 0.351962969313, 4 / 15, 7 / 30, 1 / 33, 0.473484848485, 1 / 3),
}


@pytest.mark.parametrize("level", TREC)
def test_trec(data_dir, level):
    qrels = pd.read_csv(data_dir / "trec_301_303_graded.qrels", sep=r"\s+", names=["query", "_", "id", "grade"])
    run = pd.read_csv(data_dir / "trec_301_303.run", sep=r"\s+", names=["query", "_", "id", "rank", "score", "tag"])
    run = run.sort_values(["score", "id"], ascending=False)  # trec_eval's order of ties
    judged = [dict(zip(rows.id, rows.grade.clip(0), strict=True)) for _, rows in qrels.groupby("query")]
    ranking = sm.Ranking((1, 5, 10, 100, None), input="ids", min_relevance=level)
    ranking.update(judged, [list(rows.id) for _, rows in run.groupby("query")])
    assert_figures(ranking, **NDCG, **dict(zip(TREC_KEYS, TREC[level], strict=True)))
