"""The two examples of comparing, against the usual tests on their raw rows."""

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

import streammetrics as sm
from tests.integrations.rows import example


def test_two_trec_runs(tmp_path, capfd):
    assert example("compare_trec_runs")["main"](tmp_path) == 0
    assert "By ndcg@10, bm25 is better" in capfd.readouterr().out

    def reciprocal_ranks(name):
        """trec_eval orders by score and then by name, as the example's ranks do."""
        lines = [line.split() for line in (tmp_path / f"{name}.run").read_text().splitlines()]
        found = {query: 1 / int(rank) for query, _, document, rank, *_ in lines if query == document}
        return [found.get(line.split()[0], 0) for line in (tmp_path / "qrels").read_text().splitlines()]

    classic = stats.ttest_rel(reciprocal_ranks("bm25"), reciprocal_ranks("overlap")).confidence_interval()
    found = sm.compare(sm.load(tmp_path / "overlap.state"), sm.load(tmp_path / "bm25.state"))["mrr"]
    assert found.difference == pytest.approx(np.mean(classic), abs=1e-3)
    assert found.high - found.low == pytest.approx(classic.high - classic.low, rel=0.4)


def test_two_language_models(capsys):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    names = example("compare_language_models", "__main__")
    assert "By log_loss, b is better" in capsys.readouterr().out
    assert names["a"].count == names["b"].count == names["PARAGRAPHS"] * (names["TOKENS"] - 1)
    found = names["comparison"]["log_loss"]
    assert 2 < found.b < found.a < 6
    # Pairing takes out what is hard for both.
    assert found.high - found.low < 0.7 * np.ptp(names["a"].interval("log_loss"))


def test_where_a_model_of_digits_fails(capsys):
    with threadpool_limits(1):  # on a busy machine, BLAS threads make these small fits many times slower
        names = example("find_slices", "__main__")
    losses = -np.log(names["scores"][np.arange(len(names["digits"])), names["digits"]])
    printed = capsys.readouterr().out
    assert {"digit": 8} in [one.where for one in names["found"]]
    for one in names["found"]:
        inside = np.all([names["by"][name] == key for name, key in one.where.items()], 0)
        assert one.value == pytest.approx(losses[inside].mean()) and one.value > 1.3 * one.rest
        assert f"{one.name}\n  image {np.where(inside, losses, 0).argmax()} shows" in printed
