"""One label in two spellings, which no single partition shows."""

import pytest

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


@pytest.mark.parametrize("on_workers", [False, True])
def test_partitions_that_spell_a_label_differently(spark, on_workers):
    rows = spark.range(0, 2, numPartitions=2).selectExpr("id", "if(id = 0, 'legit', 'LEGIT') as y")
    rows, columns = rows.selectExpr("*", "y as p"), {"y_true": "y", "y_pred": "p"}
    columns |= {"unit": "id"} if on_workers else {}  # Plain labels are counted in the JVM.

    def read(*classes, **more):
        counts = sm.ConfusionMatrix(*classes)
        return sm.evaluate(rows, sm.Jackknife(counts) if on_workers else counts, **columns, **more)

    with pytest.raises(sm.InputError, match=r"('legit'.*'LEGIT'|'LEGIT'.*'legit').*exact_labels=True"):
        read()
    assert {"recall/legit", "recall/LEGIT"} <= read(exact_labels=True).compute(per_class=True).keys()
    declared = read(["legit", "fraud"])
    assert (declared.count, declared.compute(per_class=True)["recall/legit"]) == (2, 1)
