import numpy as np
import pytest
import pytrec_eval

import streammetrics as sm
from streammetrics.sources import queries

TWINS = {
    "ndcg": "ndcg",
    "ndcg@5": "ndcg_cut_5",
    "map": "map",
    "map@5": "map_cut_5",
    "mrr": "recip_rank",
    "precision": "set_P",
    "precision@5": "P_5",
    "recall": "set_recall",
    "recall@5": "recall_5",
    "hit_rate@5": "success_5",
}
QRELS, RUN = "q 0 a 1\nq 0 b 0\n", "q Q0 a 1 0.5 tag\nq Q0 b 2 0.7 tag\n"
BEIR, MS_MARCO = "query-id\tcorpus-id\tscore\nq\ta\t1\nq\tb\t0\n", "q\ta\t2\nq\tb\t1\n"


@pytest.mark.parametrize("level", [1, 2])
def test_ties_negative_grades_and_unjudged_queries_as_trec_eval(run, monkeypatch, level):
    monkeypatch.setattr(queries, "_QUERY_ROWS", 50)
    random = np.random.default_rng(level)

    def documents(values):
        chosen = random.choice(15, random.integers(1, 12), replace=False)
        return {f"{'dD'[number % 2]}{number}": random.choice(values).item() for number in chosen}

    qrels = {str(query): documents([-1, 0, 0, 1, 3]) | {"unseen": 0} for query in range(40)}
    scores = {str(query): documents([-2.0, 0.0, -0.0, 1.0, 1.00000001, 1.5]) for query in range(3, 45)}

    def lines(form, table):
        return "".join(random.permutation([form.format(q, *item) for q in table for item in table[q].items()]))

    result = run(
        f"trec qrels run --k 5 --min-relevance {level} --answered-only --json",
        qrels="# judged twice over\n" + lines("{} 0 {} {}\r\n", qrels),
        run=lines(" {}\tQ0  {} 0 {} my run\n\n", scores),
    )
    each = pytrec_eval.RelevanceEvaluator(qrels, set(TWINS.values()), relevance_level=level).evaluate(scores)
    for ours, theirs in TWINS.items():
        assert result.metrics[ours] == pytest.approx(np.mean([q[theirs] for q in each.values()]), abs=1e-12), ours
    by_default = run(f"trec qrels run --k 5 --min-relevance {level} --json")
    for ours, theirs in TWINS.items():
        assert by_default.metrics[ours] == pytest.approx(sum(q[theirs] for q in each.values()) / 40, abs=1e-12), ours
    assert "qrels: scored 0 for 3 queries" in by_default.err
    assert "qrels: left out 3 queries" in result.err
    assert "run: left out 5 queries" in result.err


@pytest.mark.parametrize(
    ("qrels", "scores", "message"),
    [
        (RUN, QRELS, "qrels line 1 has 6 fields"),
        (QRELS, RUN + "q Q0 c 3\n", "run line 3 has 4 fields"),
        (QRELS, RUN + "\nq Q0 a 3 0.1 tag\n", "run line 4 repeats document 'a' of query 'q' from line 1"),
        (QRELS, RUN + "q Q0 my doc 3 0.1 tag\n", "run line 3 has 7 fields"),
        (QRELS + "q 0 a 0\n", RUN, "qrels line 3 repeats document 'a'"),
        (QRELS + "q 0 c 0.5\n", RUN, "qrels line 3, column 'grade' is '0.5'"),
        (QRELS, RUN.replace("0.7", "nan"), "run line 2, column 'score' is 'nan'"),
        (QRELS, RUN.replace("q ", "r "), "no query in common"),
        ("q\ta\t1\n", BEIR, "qrels line 1 has 3 fields"),
        (BEIR, BEIR, "run line 1, column 'rank' is 'score'"),
        (QRELS, "q\ta\t0.5\n", "a rank is a whole number"),
        (QRELS, "q\ta\t1\nq\tb\t1\n", "run line 2 repeats rank 1 of query 'q' from line 1"),
        (QRELS, "q a 17\nq b 12\n", "If they are scores"),
        (QRELS, "q a 3\nq b 1\n", "the ranks of query 'q' have gaps"),
        (QRELS, "", "run is empty"),
        ("\n", RUN, "qrels is empty"),
    ],
)
def test_bad_files(run, qrels, scores, message):
    result = run("trec qrels run", qrels=qrels, run=scores)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(
    ("qrels", "ranked"),
    [
        (BEIR, RUN),
        (QRELS, MS_MARCO),
        ('"score","note","corpus-id","query-id"\n"1","","a","q"\n', RUN),
        ('{"query-id": "q", "corpus-id": "a", "score": 1}\n', RUN),
        ("qid doc rel\nq a 1\n", RUN),
        (BEIR.replace("\n", "\r\n"), "qid pid rank\nq b 0\nq a 1\n"),
        (BEIR.replace("\ta", "\tdoc a"), MS_MARCO.replace("\ta", "\tdoc a")),
    ],
)
def test_beir_and_ms_marco(run, qrels, ranked):
    result = run("trec qrels run --json", qrels=qrels, run=ranked)
    assert (result.metrics["mrr"], result.err) == (0.5, "")
    assert result.metrics == run("trec qrels run --json", qrels=QRELS, run=RUN).metrics


def test_one_answer_to_a_hundred_queries_fails_the_gate(run):
    files = {"qrels": "".join(f"{q} 0 a 1\n" for q in range(100)), "run": "0 Q0 a 1 1 t\n"}
    assert run("trec qrels run --json", **files).metrics["ndcg@10"] == 0.01
    assert run("trec qrels run --require 'ndcg@10>0.5'").status == 1
    assert run("trec qrels run --require 'ndcg@10>0.5' --answered-only").status == 0


@pytest.mark.parametrize("accented", ["\u00e9", "e\u0301"])
def test_ties_go_by_the_composed_id(run, accented):
    result = run("trec qrels run --json", qrels="q 0 \u00e9 1\n", run=f"q Q0 z 1 1 t\nq Q0 {accented} 2 1 t\n")
    assert result.metrics["mrr"] == 1


def test_the_query_as_the_unit(run, monkeypatch):
    monkeypatch.setattr(queries, "_QUERY_ROWS", 16)
    qrels = "".join(f"{q} 0 a 1\n" for q in range(40))
    ranked = "".join(f"{q} Q0 a 1 {q % 3} t\n{q} Q0 b 2 0.5 t\n" for q in range(40))
    run("trec qrels run --unit query --save state", qrels=qrels, run=ranked)
    expected = sm.Jackknife(sm.Ranking((10, None), min_relevance=1))
    assert sm.load("state") == expected.update([[1, 0]] * 40, [[q % 3, 0.5] for q in range(40)], unit=np.arange(40))
