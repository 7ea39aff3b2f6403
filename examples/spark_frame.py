"""Evaluate a search ranking on local Spark. The rows of each query lie in several partitions."""

import os
import sys

from pyspark.sql import SparkSession

import streammetrics as sm


def main(spark):
    results = spark.range(0, 100_000, numPartitions=4).selectExpr("id % 1000 AS query", "int(rand(0) * 4) AS grade")
    results = results.selectExpr("*", "grade + randn(1) AS score")
    ranking = sm.evaluate(results, sm.Ranking(10), y_true="grade", y_pred="score", query="query")
    print(f"{ranking.count} queries: NDCG@10 {ranking.ndcg():.3f}")


if __name__ == "__main__":
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate() as session:
        main(session)
